#!/bin/bash
# usage: bundles.sh GPUFUSE FOLDER
# Runs each target of FOLDER/classifier.gfb on each batch. The expected outputs are ONNX Runtime's.
set -euo pipefail
gpufuse=$1 folder=$2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

for target in cpu portable; do
  for batch in "$folder"/batch*; do
    "$gpufuse" run "$folder/classifier.gfb" --target $target --input "image=$batch/image.npy" --output-dir "$scratch"
    cmp "$scratch/output_0.npy" "$batch/output_0.npy"
    cmp "$scratch/output_1.npy" "$batch/output_1.npy"
  done
done
