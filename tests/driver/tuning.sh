#!/bin/bash
# A tuning file is made, replayed with no device, and extended.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

replay() { exits 0 env "${no_driver[@]}" gpufusec product.onnxtxt --target portable --explain --tuning-file "$@"; }

# Every later release must read this file, and use its entry.
replay version1.tuning -o golden.gfb
holds out "$(grep '^portable' version1.tuning | cut -d' ' -f3-)"
lacks err version1.tuning
exits 0 gpufusec product.onnxtxt --target portable -o default.gfb
if cmp -s golden.gfb default.gfb; then die "the entry changed nothing"; fi

{ printf '\xef\xbb\xbf' && sed 's/$/\r/' version1.tuning; } >windows.tuning
replay windows.tuning -o windows.gfb
cmp golden.gfb windows.gfb

{ sed -E '/^portable/s/=[0-9]+/=100000/' version1.tuning && printf 'gone rapid gemm\nnonsense\n'; } >stale.tuning
replay stale.tuning -o stale.gfb
holds err "=100000" "'gone'" "skipping this entry"
cmp default.gfb stale.gfb

: >empty.tuning
replay empty.tuning
holds err "has no entries"

cp version1.tuning net.tuning
tune=(product.onnxtxt --target cpu --device 0 --tuning-file net.tuning --tune rapid)
if ! gpufusec "${tune[@]}" -o tuned.gfb --verify 2>err; then
  grep -q "no target runs on this device" err && skip "device 0 is no CPU"
  die "$(cat err)"
fi
holds err "candidates timed, 0 passed over" agrees
holds net.tuning "$(grep '^portable' version1.tuning)" cpu256
tail -n +2 net.tuning | LC_ALL=C sort -c
cp net.tuning first.tuning
exits 0 gpufusec "${tune[@]}" -o twice.gfb
lacks err "candidates timed"
cmp net.tuning first.tuning
exits 0 env "${no_driver[@]}" gpufusec product.onnxtxt --target cpu --tuning-file net.tuning -o replayed.gfb
cmp tuned.gfb replayed.gfb
