#!/usr/bin/env bash
# Two faults that the drivers here would not show. A name that a template tests with #if, and that its family forgot to
# define, silently counts as 0. A private vector that is reached through a cast pointer is slow or wrong on some GPUs.
# shellcheck source=common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
clang=${GPUFUSE_CLANG-clang}
command -v "$clang" >/dev/null || skip "there is no clang"

# The prelude turns all warnings off, for the app's sake.
check() {
  sed '/^#pragma clang diagnostic ignored/d' "$1" |
    "$clang" -x cl -cl-std=CL1.2 -cl-no-stdinc -target spir64 -Wno-everything -Werror=undef -E -o "$1.expanded" -
}

# Prints the casts to private pointers, but for an address as a number, and for ushorts as the halves that they hold.
private_casts() {
  grep -ohE '\([[:alnum:]_# ]+(\*+|\(\*\)[^()]*)\)[^,;]{0,12}' "$@" |
    grep -vE '^[^*]*\b(global|local)\b|void \*\)\(size_t\)|half \*\)(&scalar|halves\.each)'
}

# Winograd's method takes only weights that it can look at.
cat >conv.onnxtxt <<'END'
<ir_version: 8, opset_import: ["" : 21]>
g (float[1, 28, 28, 64] x) => (y) <float from = {0}, float to = {36864}, float by = {1}, int64[4] size = {64, 64, 3, 3}> {
  r = Range(from, to, by) s = Sin(r) w = Reshape(s, size)
  t = Transpose <perm = [0, 3, 1, 2]> (x) y = Conv <pads = [1, 1, 1, 1]> (t, w)
}
END

# So do the products of weights of a few bits.
cat >few_bits.onnxtxt <<'END'
<ir_version: 8, opset_import: ["" : 21, "com.microsoft" : 1]>
g (float[1, 64] x) => (y) <int32 from = {0}, int32 to = {2048}, int32 by = {1}, int64[3] size = {64, 2, 16}, int64[2] blocks = {64, 2}> {
  r = Range(from, to, by) b = Cast <to = 2> (r) w = Reshape(b, size)
  s = ConstantOfShape <value = float[1] {0.5}> (blocks)
  y = com.microsoft.MatMulNBits <K = 64, N = 64, block_size = 32> (x, w, s)
}
END

cat >product.onnxtxt <<'END'
<ir_version: 8, opset_import: ["" : 21]>
g (float16[4096, 4096] a, float16[4096, 4096] rows) => (y) { y = Gemm <transB = 1> (a, rows) }
END

cat >grouped.onnxtxt <<'END'
<ir_version: 8, opset_import: ["" : 21]>
g (float[8, 64, 64, 16] x) => (y) <float from = {0}, float to = {576}, float by = {1}, int64[4] size = {16, 4, 3, 3}> {
  r = Range(from, to, by) w = Reshape(r, size)
  image = Transpose <perm = [0, 3, 1, 2]> (x)
  y = Conv <group = 4> (image, w)
}
END

# Nothing is assembled, so any program will do as ptxas.
targets=(--target={native,portable,adreno,cpu,nvidia,nvidia:sm_80,nvidia:sm_90})
for model in {conv,few_bits,product,grouped}.onnxtxt "$here"/../kernels/{*,gpu/*,large/{transformer,halos}}.onnxtxt; do
  for precision in fp32 fp16; do
    exits 0 env GPUFUSE_PTXAS=true gpufusec "$model" "${targets[@]}" --precision $precision \
      --emit-cl "cl/$(basename "$model" .onnxtxt)_$precision"
  done
done

exits 0 gpufusec byte_blocks.onnxtxt --target=cpu:{avx2,avx512-vnni,neon-dot} --emit-cl cl/byte_blocks

# A CPU gathers only where lanes have elements of their own, which is once here.
exits 0 gpufusec "$here"/../kernels/cpu/repeats.onnxtxt --dim n_1_3=1..3 --target=cpu:avx512 --emit-cl cl/repeats
[[ $(cat cl/repeats/*.cl | grep -cF 'each[lane] = v') == 1 ]] || die "lanes that share an element gather it"

# It unrolls a gather only where that drops whole lanes, since its driver is slow to compile.
exits 0 gpufusec "$here"/../kernels/cpu/shuffle.onnxtxt --target=cpu:avx512 --emit-cl cl/shuffle
unrolled_gathers() { cat "cl/$1"/*.cl | grep -A1 'NEW_LANES(float, 16, each);' | grep -c UNROLL; }
[[ $(unrolled_gathers shuffle) == 2 && $(unrolled_gathers repeats) == 0 ]] || die "the wrong gathers are unrolled"

# No template may test a size that is only known at run time.
for model in "$here"/../kernels/{ranged/*,counted/boxes}.onnxtxt; do
  mapfile -t ranges < <(grep -oE '\b[a-z]+_[0-9]+_[0-9]+\b' "$model" | sort -u | sed -E 's/.*_(.*)_(.*)/--dim=&=\1..\2/')
  exits 0 env GPUFUSE_PTXAS=true gpufusec "$model" "${targets[@]}" "${ranges[@]}" --precision fp16 \
    --emit-cl "cl/$(basename "$model" .onnxtxt)"
done
for program in cl/*/*.cl; do check "$program" || die "$program tests a name that is not defined"; done
! private_casts cl/*/* "$here"/../../kernels/*.cl >casts || die "private memory is cast: $(sort -u casts)"

# Each template was among those. Only some computers have a CPU's chains.
for template in "$here"/../../kernels/*.cl; do
  [[ $template == */cpu_chains.cl ]] || grep -rqF -- "$(head -n 1 "$template")" cl || die "no graph uses $template"
done

grep -v '^#define SPLIT ' cl/conv_fp32/portable.cl >forgetful.cl
exits 1 check forgetful.cl
holds err "'SPLIT' is not defined"

for cast in '((type *)&(vector))[lane]' '*(Result##n *)&sum' '(const half *)&bits' 'f((float (*)[4])sums)'; do
  private_casts <<<"$cast" >casts || die "$cast would pass"
done
