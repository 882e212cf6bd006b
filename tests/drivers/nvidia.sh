#!/usr/bin/env bash
# Compiles the kernel graphs for NVIDIA with the clang in GPUFUSE_CLANG, and reads the PTX that reaches GPUFUSE_PTXAS:
# each kernel is there once and stores something, nothing is called, no load of a chain's has passed its barrier,
# partial sums are added as they come, and products use the tensor cores at full speed.
set -euo pipefail
kernels=$(cd "$(dirname "$0")/../kernels" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

cat >ptxas <<END
#!/usr/bin/env bash
tee "$scratch/ptx/\$\$.ptx" | $(printf %q "$GPUFUSE_PTXAS") "\$@" 2>>"$scratch/ptx/log"
END
chmod +x ptxas
export GPUFUSE_PTXAS=$scratch/ptxas

die() {
  echo "FAILED: $*" >&2
  exit 1
}

# check ARCHITECTURE PRECISION GRAPH [INSTRUCTION...]
check() {
  local instruction
  echo "$*"
  rm -rf ptx source && mkdir ptx
  gpufusec "$kernels/$3.onnxtxt" -o graph.gfb --target "nvidia:$1" --precision "$2" --emit-cl source ||
    die "$(cat ptx/log)"
  diff <(grep -ohP 'kernel void \K\w+' source/*.cl | sort) <(grep -ohP '\.entry \K\w+' ptx/*.ptx | sort) ||
    die "the entries are not the source's kernels"
  awk '/\.entry / { idle[name = $NF] } /st\.global/ { delete idle[name] } END { for (name in idle) print name }' \
    ptx/*.ptx | grep . && die "those kernels store nothing"
  grep -E '^\s*call|\.func' ptx/*.ptx && die "a function was not inlined"
  awk '/^[$A-Za-z_0-9]+:/ { met = 0 } /bar\.sync/ { met = 1 } /ld\.shared.*drawn\]/ && !met' ptx/*.ptx | grep . &&
    die "a chain reads its tile's number before the barrier"
  awk '/add(\.rn)?\.f32|\.entry / { held = 0 } /ld\.global\.cg/ && ++held > 48' ptx/*.ptx | grep . &&
    die "more vectors of partial sums wait to be added than registers can hold"
  grep serialized ptx/log && die "ptxas serialized the tensor instructions"
  for instruction in "${@:4}"; do grep -qE "\b$instruction" ptx/*.ptx || die "there is no $instruction"; done
}

check sm_90 fp16 products wgmma.mma_async 'ld.shared.*drawn'
check sm_90 fp16 large/ragged_channels wgmma.mma_async mbarrier
check sm_90 fp16 ../drivers/many_parts ld.global.cg
check sm_90 fp16 attention wgmma.mma_async
check sm_90 fp32 quantized 'wgmma.mma_async.*s32'
check sm_90 fp32 rows shfl.sync
check sm_90 fp32 special
check sm_90 fp32 ../drivers/library
check sm_80 fp16 products mma.sync ldmatrix cp.async
check sm_80 fp16 large/halos ldmatrix.sync.aligned.m8n8.x2
check sm_80 fp16 attention mma.sync
check sm_75 fp32 quantized dp4a # the same PTX as that of --target nvidia
check sm_75 fp32 extremes
