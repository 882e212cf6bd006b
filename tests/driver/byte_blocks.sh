#!/bin/bash
# Activations that a CPU rounds to bytes: each target is checked against what it computes, and a node can opt out.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

# Rounding moves the results by several parts in 1,000.
exits 0 gpufusec byte_blocks.onnxtxt -o net.gfb --target cpu:avx2 --target portable --verify --self-test --explain
[[ $(grep -c "agrees with the host evaluator to .*e-0[678] " err) == 2 ]] || die "both should agree closely: $(cat err)"
holds err "'cpu:avx2' passes its self-test" "'portable' passes its self-test"
[[ $(grep -c "template  gemm_blocks" out) == 2 ]] || die "both products should be of bytes: $(cat out)"
[[ $(grep -c "writes .* int8" out) == 1 ]] || die "they should share their bytes: $(cat out)"

compile=(env "${no_driver[@]}" GPUFUSE_CLANG=/bin/true gpufusec -o net.gfb --explain)
exits 0 "${compile[@]}" byte_blocks.onnxtxt --target cpu:avx2 --keep-fp32 four
[[ $(grep -c "template  gemm_blocks" out) == 1 ]] || die "one product should be of floats: $(cat out)"
exits 0 "${compile[@]}" byte_blocks.onnxtxt --target cpu --target cpu:neon --target portable
lacks out " int8["
sed 's/accuracy_level = 4/accuracy_level = 3/' byte_blocks.onnxtxt >floats.onnxtxt
exits 0 "${compile[@]}" floats.onnxtxt --target cpu:avx2
lacks out " int8["
