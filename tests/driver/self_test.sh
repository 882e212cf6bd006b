#!/bin/bash
# --self-test, from the compiler to the tool. tests/loader has the drivers that fail it.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

compile=(env "${no_driver[@]}" gpufusec --target portable)
start=(gpufuse bench --runs 1 --verbose)

exits 0 "${compile[@]}" unsteady.onnxtxt --dim batch=1,2 -o tested.gfb --self-test
holds err "leaves out the output 'noise' at batch=1" "leaves out the output 'best' at batch=2"
lacks err "'root'"
lacks err "'totals'"
exits 0 gpufuse info tested.gfb --json
holds out '"self_tests": 2'
exits 0 "${start[@]}" tested.gfb --dim batch=2 --cache-dir cache
holds err "it passed its self-test"
lacks err "self-test (cached)"
exits 0 "${start[@]}" tested.gfb --dim batch=2 --cache-dir cache
holds err "self-test (cached)"
exits 0 "${start[@]}" tested.gfb --dim batch=2 --no-self-test
lacks err self-test

# However many outputs and shapes there are, it stays small.
many=(unsteady.onnxtxt --cut-to root --dim "batch=$(seq -s, 120)")
exits 0 env GPUFUSE_CLANG=/bin/true "${compile[@]}" "${many[@]}" -o plain.gfb
exits 0 env GPUFUSE_CLANG=/bin/true "${compile[@]}" "${many[@]}" -o many.gfb --self-test
holds err "in 112 of the 120 sets of shapes"
added=$(($(stat -c %s many.gfb) - $(stat -c %s plain.gfb)))
((added > 0 && added < 16000)) || die "the self-test adds $added bytes"
exits 1 "${start[@]}" plain.gfb --dim batch=1 --self-test
holds err "has no self-test"

# Its own input must not overflow, or a sound driver would take the blame.
exits 0 gpufusec overflow.onnxtxt -o half.gfb --precision fp16 --self-test --verify
holds err "on the self-test's input" "--keep-fp32 amplify" "'native' passes its self-test" "'portable' passes"
