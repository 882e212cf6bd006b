#!/bin/bash
# A portable product of bytes calls cl_khr_integer_dot_product exactly where the compiler offers it.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

cat >bytes.onnxtxt <<'END'
<ir_version: 8, opset_import: ["" : 17]>
bytes (uint8[20, 40] a, int8[40, 24] b) => (int32[20, 24] c) { c = MatMulInteger(a, b) }
END
exits 0 gpufusec bytes.onnxtxt -o bytes.gfb --target portable --emit-cl source
command -v clang >/dev/null || skip "clang is not installed"
translate() { clang -target spir64 "$@" -cl-no-stdinc -include opencl-c.h -S -emit-llvm -o - source/portable.cl; }
exits 0 translate -cl-std=CL2.0 -DINTEGER_DOT
holds out dot_4x8packed_us_int
exits 0 translate -cl-std=CL1.2 -DINTEGER_DOT
lacks out dot_4x8packed
exits 0 translate -cl-std=CL2.0
lacks out dot_4x8packed
