#!/bin/bash
# fp16 does not overflow in silence: a run says so, and a sample keeps the tensor in float.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

# Floats, as their bytes.
zero='\0\0\0\0' one='\0\0\x80\x3f' near='\0\0\xa0\x46' minus_million='\0\x24\x74\xc9'
last_to_fit='\xff\xef\x7f\x47' first_to_overflow='\0\xf0\x7f\x47' largest='\xff\xff\x7f\x7f'
infinity='\0\0\x80\x7f' minus_infinity='\0\0\x80\xff' nan='\0\0\xc0\x7f'

# write_floats FILE MOST [LAST]: 32 x 20 floats, all alike but the last.
write_floats() {
  {
    printf '\x93NUMPY\x01\x00\x76\x00%-117s\n' "{'descr': '<f4', 'fortran_order': False, 'shape': (32, 20), }"
    for _ in {2..640}; do printf %b "$2"; done
    printf %b "${3-$2}"
  } >"$1"
}

write_floats zeros.npy "$zero"
write_floats ones.npy "$one"

# run BUNDLE MOST [LAST]
run() {
  write_floats added.npy "${@:2}"
  exits 0 gpufuse run "$1" --input x=zeros.npy --input added=added.npy --output-dir results
}

for flags in "--target native" "--target native --no-chains" "--target portable"; do
  read -ra flags <<<"$flags"
  exits 0 gpufusec halves.onnxtxt -o plain.gfb --precision fp16 "${flags[@]}"
  for value in "$last_to_fit" "$infinity" "$minus_infinity" "$nan"; do
    run plain.gfb "$value"
    lacks err overflow
  done
  for value in "$first_to_overflow" "$minus_million" "$largest"; do
    run plain.gfb "$zero" "$value"
    holds err "warning: a value overflowed float16 in the launch matmul_add" "at 'add',"
  done
  run plain.gfb "$minus_infinity" "$minus_million" # a mask does not hide its neighbour
  holds err "at 'add',"
done

compile=(env "${no_driver[@]}" gpufusec --precision fp16 --target portable)
write_floats near.npy "$zero" "$near"
write_floats mask.npy "$one" "$minus_infinity"
exits 0 "${compile[@]}" halves.onnxtxt -o calm.gfb --input x=zeros.npy --input added=mask.npy
lacks err float32
cmp calm.gfb plain.gfb

# The second sample needs it, and the note's flags give the same bundle.
exits 0 "${compile[@]}" halves.onnxtxt -o sampled.gfb --input x=zeros.npy --input added=ones.npy --input added=near.npy
holds err "tensor 'sum' reaches 2.05e+04 on sample 2" "--keep-fp32 add" "an operand of 'second'" "--keep-fp32 second"
lacks err "'first'"
exits 0 "${compile[@]}" halves.onnxtxt -o named.gfb --keep-fp32 add --keep-fp32 second
cmp sampled.gfb named.gfb
run sampled.gfb "$minus_million"
lacks err overflow

exits 0 gpufusec siblings.onnxtxt -o siblings.gfb --precision fp16 --target native --input x=ones.npy --verify
holds err "--keep-fp32 loud" agrees

write_ints ints.npy 1 1
refuses 1 "the sample fits no set of shapes: input 'x' is float32[32,20]" \
  halves.onnxtxt -o bad.gfb --precision fp16 --target portable --input x=ints.npy
refuses 1 "--input gives 2 files for 'x' and 3 for another input" halves.onnxtxt -o bad.gfb --precision fp16 \
  --target portable --input=x={zeros,ones}.npy --input=added={zeros,ones,near}.npy
