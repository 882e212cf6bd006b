#!/bin/bash
# State and several graphs, as a user of the two commands and of the example meets them.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

cp "$here"/../golden/state/*.onnxtxt .
graphs=(--graph start=start.onnxtxt --graph step=step.onnxtxt --target portable -o net.gfb)
sizes=(--dim 'new=1,2..3' --dim past=0..6)
refuses 2 "two graphs are named 'step'" "${graphs[@]}" --graph step=start.onnxtxt
refuses 2 "--graph takes NAME=MODEL" --graph step.onnxtxt -o net.gfb
refuses 2 "are for one graph" "${graphs[@]}" --cut-to total
refuses 1 "no symbolic dimension 'old'" "${graphs[@]}" "${sizes[@]}" --dim old=1
refuses 1 "no graph's outputs depend on a node named 'sum_of_all'" "${graphs[@]}" "${sizes[@]}" --keep-fp32 sum_of_all
refuses 1 "output 'sums' has shape [2], which input 'runs', of shape [1], can never take" "${graphs[@]}" "${sizes[@]}" \
  --state sums=runs

exits 0 gpufusec "${graphs[@]}" "${sizes[@]}" --state 'next_*=*' --state twice=offset --header net.h --explain --verify
holds out "a state" "graph=step,new=2..3,past=0..6"
holds net.h 'NET_GRAPH_STEP_NAME "step"' "NET_GRAPH_STEP_INPUT_X_SIZE 24 " "NET_GRAPH_START_INPUT_SEED_SIZE 4 "
exits 0 gpufuse info net.gfb --graph step
holds out "output       sums" "state        log  int32[2,past]"
exits 0 gpufuse info net.gfb --json
holds out '"states"' '"graphs"'

write_ints x.npy "2, 2" 1 2 3 4
gives "3 7" net.gfb --graph step --input x=x.npy
exits 1 gpufuse run net.gfb --graph stop --output-dir results
holds err "no graph 'stop'; it has 'start', 'step'"
exits 0 gpufuse bench net.gfb --graph step --dim past=5 --dim new=3 --runs 20 --profile
holds out "new=3,past=5" "20 more runs gave the same bits"

# A decoder whose likeliest word is the sum of all tokens so far, modulo 7.
cat >decoder.onnxtxt <<'END'
<ir_version: 8, opset_import: ["" : 17]>
decoder (int64[1, sequence_length] input_ids, int64[1, total_sequence_length] attention_mask, int64[1, past] tokens)
    => (logits, all_tokens) <int64[1] last = {1}, int64 words = {7}, float[2] scores = {0, 1}> {
  all_tokens = Concat <axis = 1> (tokens, input_ids)
  seen = Mul(all_tokens, attention_mask)
  sum = ReduceSum(seen, last)
  word = Mod(sum, words)
  logits = OneHot(word, words, scores)
}
END
decoder=(--target portable --state all_tokens=tokens --dim sequence_length=1..4 --dim past=0..6
  --dim total_sequence_length=1..10)
exits 0 gpufusec decoder.onnxtxt -o decoder.gfb "${decoder[@]}"
exits 0 generate decoder.gfb 5 1 2 5
holds out "1 2 4 1 2"
exits 1 generate decoder.gfb 6 1 2 5
holds err "the state 'tokens' is full"

# The same tokens from negative logits in halves, and from a graph that picks them on the device.
sed 's/float\[2\] scores = {0, 1}/float[2] scores = {-3, -2}/; s/logits = OneHot(word, words, scores)/wide = OneHot(word, words, scores) logits = Cast <to = 10> (wide)/' \
  decoder.onnxtxt >halves.onnxtxt
exits 0 gpufusec halves.onnxtxt -o halves.gfb "${decoder[@]}"
exits 0 generate halves.gfb 5 1 2 5
holds out "1 2 4 1 2"
cat >pick.onnxtxt <<'END'
<ir_version: 8, opset_import: ["" : 17]>
pick (float[1, 1, 7] scores) => (token) { token = ArgMax <axis = 2> (scores) }
END
exits 0 gpufusec --graph decoder=decoder.onnxtxt --graph pick=pick.onnxtxt -o picking.gfb --state logits=scores "${decoder[@]}"
exits 0 generate picking.gfb 5 1 2 5
holds out "1 2 4 1 2"

# What is appended need not be computed from any input, and must still be there before it is read.
model() { printf '<ir_version: 10, opset_import: ["" : 24]>\n%s\n' "$1" >net.onnxtxt; }
write_ints x.npy "2, 1" 10 20
for part in "Range(one, end, one)=10 20 20 40" "ConstantOfShape <value = int32[1] {7}> (rows)=70 70 140 140"; do
  model "g (int32[n, 1] x, int32[p] past) => (y, present) <int32 one = {1}> {
    rows = Shape <end = 1> (x)  wide = Squeeze(rows)  count = Cast <to = 6> (wide)  end = Add(count, one)
    part = ${part%=*}  present = Concat <axis = 0> (past, part)  y = Mul(x, present) }"
  exits 0 gpufusec net.onnxtxt -o net.gfb --target portable --dim n=1..4 --dim p=0..8 --state present=past
  gives "${part##*=}" net.gfb --input x=x.npy
done

# Nor need its place.
for rows in 2 1..2; do
  model 'g (int32[n, 1] x, int32[1, 4, 1] past) => (y, present) <int64[1] batch = {0}, int64[1] place = {1}> {
    rows = Unsqueeze(x, batch)  present = TensorScatter(past, rows, place)  y = Neg(present) }'
  exits 0 gpufusec net.onnxtxt -o net.gfb --target portable --dim "n=$rows" --state present=past
  gives "0 -10 -20 0" net.gfb --input x=x.npy
done

model 'g (int32[2, 1] x, int32[1, 4, 2] past) => (y, present) <int64[3] shape = {1, 2, 2}, int32 one = {1}> {
  least = ReduceMin <keepdims = 0> (x)  unit = Div(least, least)  wide = Cast <to = 7> (unit)
  axis = Constant <value_ints = [0]> ()  place = Unsqueeze(wide, axis)
  zeros = ConstantOfShape <value = int32[1] {0}> (shape)  present = TensorScatter(past, zeros, place)  y = Add(present, one) }'
exits 0 gpufusec net.onnxtxt -o net.gfb --target portable --state present=past
gives "1 1 1 1 1 1 1 1" net.gfb --input x=x.npy
