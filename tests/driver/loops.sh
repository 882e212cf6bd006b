#!/bin/bash
# Loops and branches as a user meets them.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

model() { echo "<ir_version: 10, opset_import: [\"\" : 21]> $1" >net.onnxtxt; }

# ---- The code does not grow with the turns ----
model 'g (float[n, 1, 8] x, float[2, 512, 8] w, float[2, 512, 128] r) => (y) {
  [layer] y = LSTM <hidden_size = 128, direction = "bidirectional"> (x, w, r) }'
exits 0 gpufusec net.onnxtxt --target portable --dim n=50 --emit-cl short
exits 0 gpufusec net.onnxtxt --target portable --dim n=5000 --emit-cl long --explain
holds out "turns     5000, of layer (LSTM)"
[[ $(grep -c ' kernel ' short/portable.cl) == $(grep -c ' kernel ' long/portable.cl) ]] || die "more turns took more kernels"

# ---- A chain that takes all turns gives the bits of separate launches, however few cores it gets ----
model 'g (int32[n] x) => (y) <int64[2] square = {384, 384}, int64[2] row = {1, 384}, int32 prime = {251}> {
  places = ConstantOfShape <value = int32[1] {1}> (square)
  none = ConstantOfShape <value = int32[1] {0}> (row)
  last, y = Scan(none, x) <num_scan_inputs = 1, body = turn (h, item) => (next, most) {
    raised = Add(h, item)
    real = Cast <to = 1> (raised)
    ones = Cast <to = 1> (places)
    sums = MatMul(real, ones)
    whole = Cast <to = 6> (sums)
    next = Mod(whole, prime)
    most = ReduceMax <keepdims = 0> (next)
  }>
}'
mapfile -t items < <(seq 200)
write_ints x.npy 200, "${items[@]}"
wanted=$(h=0 && for item in "${items[@]}"; do echo $((h = (h + item) * 384 % 251)); done | xargs)
exits 0 gpufusec net.onnxtxt --target native --device 0 --dim n=1..300 -o net.gfb --explain
mv out plan
gives "$wanted" net.gfb --device 0 --input x=x.npy
if grep -q _chain plan; then
  holds plan "for all turns of the next"
  repeat=(gpufuse bench net.gfb --device 0 --input x=x.npy --runs 20)
  exits 0 "${repeat[@]}"
  exits 0 env POCL_MAX_PTHREAD_COUNT=6 taskset -c "$(taskset -cp $$ | grep -o '[0-9]*$')" "${repeat[@]}"
  holds out "20 more runs gave the same bits"
fi

# ---- A run that passes the bound fails ----
model 'g (int32[1] x) => (y) <bool yes = {1}, int32[1] hundred = {100}> {
  [doubling] y = Loop(, yes, x) <body = turn (i, c, v) => (again, twice) { twice = Add(v, v)  again = Less(twice, hundred) }>
}'
refuses 1 "add --bound doubling=N" net.onnxtxt --target portable -o net.gfb
exits 0 gpufusec net.onnxtxt --target portable -o net.gfb --bound doubling=5
write_ints x.npy 1, 4
gives 128 net.gfb --input x=x.npy
write_ints x.npy 1, 3
exits 1 gpufuse run net.gfb --input x=x.npy --output-dir results
holds err "node 'doubling' (Loop)" "bound of 5"

# ---- A window that moves with the turn must stay inside its axis ----
model 'g (int32[n] x) => (y) <int64 six = {6}, int64[1] two = {2}> {
  y = Loop(six) <body = turn (i, c) => (again, sum) {
    again = Identity(c)
    start = Mul(i, two)
    end = Add(start, two)
    [window] pair = Slice(x, start, end)
    sum = ReduceSum <keepdims = 0> (pair)
  }>
}'
exits 0 gpufusec net.onnxtxt --target portable -o net.gfb --dim n=1..20
write_ints x.npy 12, {1..12}
gives "3 7 11 15 19 23" net.gfb --input x=x.npy
write_ints x.npy 11, {1..11}
exits 1 gpufuse run net.gfb --input x=x.npy --output-dir results
holds err "node 'window' (Slice) needs"
