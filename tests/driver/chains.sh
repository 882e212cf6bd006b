#!/bin/bash
# Steps that share a launch give the bits that they give apart, run after run, however few cores the driver gets.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

native=(layers.onnxtxt --target native --device 0)
exits 0 gpufusec "${native[@]}" -o chained.gfb --explain --dot plan.dot --verify
grep -q _chain out || skip "steps do not share a launch on this device"
holds out "0.0 " "0.1 " "blur (Conv)" "template  window"
holds plan.dot "subgraph cluster0" "unit0 -> unit1"
exits 0 gpufusec "${native[@]}" -o apart.gfb --explain --no-chains
lacks out _chain

exits 0 gpufusec gate.onnxtxt --target native --device 0 -o gate.gfb --verify --emit-cl gate
[[ $(grep -c 'size(1, 1, 1))) kernel' gate/native.cl) == $(grep -c vec_type_hint gate/native.cl) ]] ||
  die "a kernel of lone work-items may be widened"

# Bytes from 0x30 to 0x3f make floats of many sizes.
{
  printf '\x93NUMPY\x01\x00\x76\x00%-117s\n' "{'descr': '<f4', 'fortran_order': False, 'shape': (1, 32, 16, 16), }"
  seq -w 1 8192 | tr -d '\n' | tr 0-3 '<-?'
} >image.npy
exits 0 gpufuse run apart.gfb --device 0 --input image=image.npy --output-dir apart
exits 0 gpufuse run chained.gfb --device 0 --input image=image.npy --output-dir chained
cmp apart/output_0.npy chained/output_0.npy

repeat=(gpufuse bench chained.gfb --device 0 --input image=image.npy --runs 300)
exits 0 "${repeat[@]}"
core=$(taskset -cp $$ | grep -o '[0-9]*$')
exits 0 env POCL_MAX_PTHREAD_COUNT=1 "${repeat[@]}"
exits 0 env POCL_MAX_PTHREAD_COUNT=6 taskset -c "$core" "${repeat[@]}"
holds out "300 more runs gave the same bits"

# PoCL compiles the kernel of all chains once, though a binary holds it in two forms.
mkdir cache
exits 0 env POCL_CACHE_DIR="$PWD/cache" gpufusec "${native[@]}" -o chained.gfb
[[ $(find cache -name '*_chains.so' -printf '%i\n' | sort -u | wc -l) -le 1 ]] || die "a kernel was compiled twice"
