#!/bin/bash
# usage: control.sh GPUFUSE
# The bundle in control/ has a loop, a count and a seed, and was made with
#   gpufusec turns.onnxtxt --target cpu --target portable
# The first two expected outputs are NumPy's too. The third holds a seed to its draws.
set -euo pipefail
gpufuse=$1 folder=$(dirname "$0")/control
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

for target in cpu portable; do
  "$gpufuse" run "$folder/turns.gfb" --target $target --input "x=$folder/x.npy" --seed 1 --output-dir "$scratch"
  for i in 0 1 2; do cmp "$scratch/output_$i.npy" "$folder/output_$i.npy"; done
done
