#!/bin/bash
# usage: checks.sh GPUFUSE TARGET...
# The bundles in checks/ have a self-test and overflow flags, and were made with
#   gpufusec MODEL --target cpu --target portable --precision fp16 --self-test
set -euo pipefail
gpufuse=$1 folder=$(dirname "$0")/checks
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# run TARGET FILE
run() {
  "$gpufuse" run "$folder/halves.gfb" --target "$1" --input "x=$folder/zeros.npy" --input "added=$folder/$2" \
    --output-dir "$scratch" --cache-dir "$scratch/cache" --verbose 2>&1 | tee "$scratch/log"
}

for target in "${@:2}"; do
  run "$target" masked.npy
  grep -qx "gpufuse: it passed its self-test" "$scratch/log"
  if grep -q overflow "$scratch/log"; then exit 1; fi

  run "$target" masked_and_large.npy
  grep -qF "self-test (cached)" "$scratch/log"
  grep -q "overflowed float16 in the launch .*, at 'add'" "$scratch/log"

  # An input and an output of each type, since the answers fit only the very inputs that they were made for.
  "$gpufuse" bench "$folder/types.gfb" --target "$target" --self-test --runs 1
done
