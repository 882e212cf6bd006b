#!/bin/bash
# Sizes at run time, as a user of the two commands meets them.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

model() { printf '<ir_version: 8, opset_import: ["" : 21]>\n%s\n' "$1" >net.onnxtxt; }
target=(--target portable -o net.gfb)

# A dimension that is named by a formula needs no flag, and shape arithmetic may end up in a tensor.
model 'g (int32[past] old, int32[new] x, int32["past + new"] mask) => (y) {
  all = Concat <axis = 0> (old, x)  masked = Mul(all, mask)
  size = Size(all)  count = Cast <to = 6> (size)  y = Add(masked, count) }'
refuses 1 "add --dim past=1 --dim new=1" net.onnxtxt "${target[@]}"
lacks err "--dim 'past"
exits 0 gpufusec net.onnxtxt "${target[@]}" --dim past=0..8/2 --dim new=1,2..4 --header net.h --explain --verify
holds out "y: int32[past + new]" ":ranged"
holds err "'portable' at past=4,new=3 agrees" "'portable' at past=4,new=1 agrees"
holds net.h "NET_DIMENSION_PAST_MAX 8" "NET_DIMENSION_NEW_MIN 1" "NET_OUTPUT_Y_SIZE 48 "
write_ints none.npy "0,"
write_ints one.npy "1," 7
write_ints two.npy "2," 1 2
write_ints three.npy "3," 1 0 1
gives "4 3 10" net.gfb --input old=two.npy --input x=one.npy --input mask=three.npy
gives "3 6" net.gfb --input old=none.npy --input x=two.npy --input mask=two.npy
exits 1 gpufuse run net.gfb --input old=two.npy --input x=two.npy --input mask=three.npy --output-dir results
holds err "'mask' is int32[past + new], which makes int32[4], but its file holds int32[3]"
exits 1 gpufuse run net.gfb --input old=one.npy --input x=one.npy --input mask=two.npy --output-dir results
holds err "no compiled shape fits" "past=0..8/2,new=2..4"

exits 0 gpufuse info net.gfb --dim new=3
holds out "past=0..8/2,new=2..4 (shown below)" "x  int32[new]"
exits 0 gpufuse info net.gfb --dim new=3 --json
holds out '"dimensions"' '"past + new"'
exits 0 gpufuse bench net.gfb --dim past=6 --dim new=4 --runs 2 --profile
holds out "sizes      past=6,new=4"
exits 1 gpufuse bench net.gfb --dim past=5
holds err "not compiled for past=5"
exits 1 gpufuse bench net.gfb --dim pasta=2
holds err "there is no dimension 'pasta'; the bundle has 'past', 'new'"
exits 2 gpufuse bench net.gfb --dim past=two

# A sample gives --verify and fp16 their sizes.
exits 0 gpufusec net.onnxtxt "${target[@]}" --dim past=0..8 --dim new=1..4 --precision fp16 --verify \
  --input old=two.npy --input x=one.npy --input mask=three.npy
holds err "at past=2,new=1 agrees"

for range in 4..2 1..8/0 1..8/2 1.. ..4 1..4/ 1...4 1..4294967296; do
  refuses 2 "$range" net.onnxtxt "${target[@]}" --dim "past=$range"
done

# Two branches that agree only at even sizes.
model 'g (float[1, 1, ?] x) => (y) <float[3] twice = {1, 1, 2}> {
  half = MaxPool <kernel_shape = [2], strides = [2]> (x)  back = Resize(half, "", twice)  [join] y = Add(x, back) }'
exits 0 gpufusec net.onnxtxt "${target[@]}" --shape x=1x1x2..64
exits 0 gpufuse bench net.gfb --dim x.2=10 --runs 1
exits 1 gpufuse bench net.gfb --dim x.2=11
holds err "does not take x.2=11: node 'join' (Add) needs x.2 to equal (x.2 // 2) * 2, but they are 11 and 10"
refuses 1 "node 'join' (Add)" net.onnxtxt "${target[@]}" --shape x=1x1x3..63/2

# refused TEXT MODEL
refused() {
  model "$2"
  refuses 1 "$1" net.onnxtxt "${target[@]}" --dim n=1..8
  holds err "node 'y'" "give 'n' single sizes in place of a range"
}
refused "the kernel has shape [n]" 'g (float[1, 1, 9] x, float[1, 1, n] w) => (y) { y = Conv(x, w) }'
refused "a scale is 0.6001" 'g (float[n] x) => (y) <float[1] by = {0.6001}> { y = Resize(x, "", by) }'
refused "output 1 is float32[n] in one branch, and int64[] in the other" 'g (float[n] x) => (y) <int64 four = {4}> {
  size = Size(x)  big = Greater(size, four)
  y = If(big) <then_branch = a () => (z) { z = Neg(x) }, else_branch = b () => (z) { z = Size(x) }> }'

# Arithmetic that is not exact in whole numbers is left to the device.
model 'g (int32[n] x) => (y) {
  shape = Shape(x)  real = Cast <to = 1> (shape)  root = Sqrt(real)  side = Cast <to = 7> (root)  y = Tile(x, side) }'
exits 0 gpufusec net.onnxtxt "${target[@]}" --dim n=1..8
write_ints four.npy "4," 1 2 3 4
gives "1 2 3 4 1 2 3 4" net.gfb --input x=four.npy
holds results/output_0.npy "(8,"
gives "1 0 1" net.gfb --input x=three.npy
holds results/output_0.npy "(3,"

model 'g (float[n, 48] a, float[48, 40] b) => (y) { y = MatMul(a, b) }'
if ! gpufusec net.onnxtxt -o net.gfb --dim n=1..200 --target cpu --device 0 --tune rapid --tuning-file net.tuning --verify 2>err; then
  grep -q "no target runs on this device" err && skip "device 0 is no CPU"
  die "$(cat err)"
fi
holds err "candidates timed, 0 passed over" agrees
holds net.tuning ":m200:n40:k48:" ":ranged rapid"
