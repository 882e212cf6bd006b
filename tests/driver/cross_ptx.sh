#!/bin/bash
# PTX with no device and no ptxas.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

compile() { env "${no_driver[@]}" GPUFUSE_PTXAS= gpufusec layers.onnxtxt --target nvidia "$@"; }
compile --explain >out 2>err || { grep -q "was not found" err && skip "$(cat err)"; }

for precision in fp32 fp16; do
  exits 0 compile --precision $precision -o $precision.gfb
  exits 0 gpufuse info $precision.gfb --json
  holds out '"ptx"'
  lacks out '"cubin"'
done
exits 0 compile -o again.gfb
cmp fp32.gfb again.gfb
