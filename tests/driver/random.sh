#!/bin/bash
# Random numbers on a device: the evaluator's draws at any size, and the same again for the same seed.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

cat >noise.onnxtxt <<'END'
<ir_version: 8, opset_import: ["" : 17]>
noise (int32[n] x) => (normal, uniform, hit, rows) <int64 turns = {5}> {
  normal = RandomNormalLike <dtype = 1> (x)
  uniform = RandomUniform <shape = [3, 32]> ()
  hit = Bernoulli(uniform)
  rows = Loop <body = turn (int64 i, bool go) => (on, row) { on = Identity(go) row = RandomUniform <shape = [8]> () }>
      (turns, "")
}
END
exits 0 gpufusec noise.onnxtxt -o noise.gfb --target portable --dim n=1..100 --verify --self-test
holds err "agrees with the host evaluator" "passes its self-test"

write_ints x.npy "3," 1 2 3
exits 0 gpufuse run noise.gfb --input x=x.npy --output-dir first --seed 7
exits 0 gpufuse run noise.gfb --input x=x.npy --output-dir again --seed 7 --no-self-test
exits 0 gpufuse run noise.gfb --input x=x.npy --output-dir other --seed 18446744073709551615
exits 0 diff -r first again
exits 1 cmp first/output_0.npy other/output_0.npy
exits 0 gpufuse bench noise.gfb --seed 7 --runs 3
holds out "3 more runs gave the same bits"
exits 2 gpufuse run noise.gfb --seed -1
holds err "--seed takes a whole number"
