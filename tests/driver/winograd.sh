#!/bin/bash
# Winograd's method leaves a count exact, and --keep-fp32 turns it off for a node.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

exits 0 gpufusec partial.onnxtxt -o net.gfb --target cpu:avx2 --explain --verify
[[ $(grep -c "winograd patch" out) == 1 ]] || die "the features alone should use it: $(cat out)"
exits 0 gpufusec partial.onnxtxt -o net.gfb --target cpu:avx2 --explain --keep-fp32 features
lacks out winograd
