#!/usr/bin/env bash
# fit_costs takes timings on this computer's device, and fits to them again with no driver.
# shellcheck source=../driver/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../driver/common.sh"

cat >gemm.onnxtxt <<'END'
<ir_version: 8, opset_import: ["" : 21]>
g (float[n, 48] a, float[48, 64] b) => (y) { y = MatMul(a, b) }
END
models=(--target portable -- gemm.onnxtxt --dim n=64)

exits 1 fit_costs timings "${models[@]}"
holds err "--measure SECONDS would make it"

exits 0 fit_costs timings --measure 600 --tilings 3 "${models[@]}"
holds out "3 timings of 1 config ids on portable" "CostOverride portable_costs[]"

exits 0 env "${no_driver[@]}" fit_costs timings "${models[@]}"
holds out "3 timings of 1 config ids"

exits 1 fit_costs timings --target portable -- gemm.onnxtxt --dim n=128
holds err "has no timings for these models"

echo "portable:rows soon rows" >>timings
cp timings damaged
exits 1 fit_costs timings --measure 1 "${models[@]}"
holds err "timings:5: expected"
cmp timings damaged
