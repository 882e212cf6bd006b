#!/bin/bash
# Sizes that the data decides, as a user of the two commands meets them.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

model() { printf '<ir_version: 8, opset_import: ["" : 21]>\n%s\n' "$1" >net.onnxtxt; }
target=(--target portable -o net.gfb)

# fails TEXT ARGUMENT...: also on a simulated GPU, where a stray access after the failure would show.
fails() {
  exits 1 gpufuse run net.gfb "${@:2}" --output-dir none
  holds err "the model does not take this data" "$1"
  [[ ! -e none ]] || die "a failed run has left outputs"
  command -v oclgrind >/dev/null || return 0
  exits 1 env ASAN_OPTIONS=verify_asan_link_order=0 oclgrind --log strays gpufuse run net.gfb "${@:2}" --output-dir none
  holds err "$1"
  [[ ! -s strays ]] || die "$(head strays)"
}

write_ints zeros.npy "4," 0 0 0 0
write_ints one.npy "4," 0 0 3 0
write_ints two.npy "4," 2 0 0 3
write_ints all.npy "4," 1 2 3 4

# A bound that only the user knows.
model 'g (int32[4] x) => (y, z) <int32 zero = {0}, int32 one = {1}> {
  total = ReduceSum <keepdims = 0> (x)  [steps] all = Range(zero, total, one)  y = Mul(all, all)  z = Neg(x) }'
refuses 1 "node 'steps' (Range): the data decides the length of the range" net.onnxtxt "${target[@]}" --bound other=5
holds err "add --bound steps=N" "--const x=VALUE"
for bound in -1 x 5x =5 steps= 4294967296; do refuses 2 "$bound" net.onnxtxt "${target[@]}" --bound "$bound"; done
refuses 2 "given twice" net.onnxtxt "${target[@]}" --bound 4 --bound 5
exits 0 gpufusec net.onnxtxt "${target[@]}" --bound 100 --bound steps=5 --header net.h --self-test --verify --input x=two.npy
holds err "'portable' agrees" "leaves out the output 'y'" "passes its self-test"
holds net.h "NET_OUTPUT_Y_SIZE 20 "
gives "0 1 4 9 16" net.gfb --input x=two.npy
gives "0 1 4" net.gfb --input x=one.npy
holds results/output_0.npy "(3,"
gives "" net.gfb --input x=zeros.npy
holds results/output_0.npy "(0,"
fails "node 'steps' (Range) needs its size to be from 0 to its bound of 5, but it is 10" --input x=all.npy
exits 0 gpufuse bench net.gfb --input x=one.npy --runs 2 --profile

# On a constant it folds, and needs no bound.
exits 0 gpufusec net.onnxtxt "${target[@]}" --const x=all.npy
exits 0 gpufuse info net.gfb
holds out "y  int32[10]"

# Two counts that a node needs to be equal. A bound for all nodes leaves an operand's as it is.
model 'g (int32[4] x, int32[n] other) => (y) {
  a = Cast <to = 9> (x)  [left] p = Compress(x, a)  b = Cast <to = 9> (other)  [right] q = Compress(other, b)
  [join] y = Add(p, q) }'
exits 0 gpufusec net.onnxtxt "${target[@]}" --dim n=0..8 --bound 1 --precision fp16 --verify --input x=two.npy --input other=two.npy
gives "2 4 6 8" net.gfb --input x=all.npy --input other=all.npy
fails "node 'join' (Add) needs count(left) to equal count(right), but they are 4 and 2" --input x=all.npy --input other=two.npy
exits 0 gpufusec net.onnxtxt "${target[@]}" --dim n=0..8 --bound right=2
gives "4 6" net.gfb --input x=two.npy --input other=two.npy
fails "node 'right' (Compress) needs its size to be from 0 to its bound of 2, but it is 4" --input x=all.npy --input other=all.npy

model 'g (int32[n] x) => (y) { keep = Cast <to = 9> (x)  y = Compress(x, keep) }'
refuses 1 "which the data decides" net.onnxtxt "${target[@]}" --dim n=0..8 --state y=x
