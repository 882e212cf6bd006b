#!/usr/bin/env bash
# first_release.sh TARGET: the first release's bundle, which holds `cpu` and `portable`, takes that one and is right.
set -euo pipefail
golden=$(dirname "$0")/../golden/v1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
run=(gpufuse run "$golden/classifier.gfb" --input "image=$golden/batch5/image.npy" --output-dir "$scratch")

"${run[@]}" --verbose 2>&1 | tee "$scratch/log"
grep -q "running the target $1 " "$scratch/log"
cmp "$scratch/output_0.npy" "$golden/batch5/output_0.npy"
cmp "$scratch/output_1.npy" "$golden/batch5/output_1.npy"

if [[ $1 != cpu ]]; then # asking for it by name does not get past the refusal
  if "${run[@]}" --target cpu 2>"$scratch/log"; then exit 1; fi
  grep "needs PoCL" "$scratch/log"
fi
