#!/bin/bash
# Tuning through a link finds what it finds without one, and tells a candidate's fault from the link's.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

exits 0 env "$mock" gpufusec "${tune[@]}" --tune none -o untuned.gfb
exits 0 env "$mock" MOCK_TIMES=times gpufusec "${tune[@]}" --tuning-file local.tuning -o local.gfb
if cmp -s local.gfb untuned.gfb; then die "tuning changed nothing"; fi
compiles 0 "${tune[@]}" --tuning-file remote.tuning -o remote.gfb --remote "$mock_server"
cmp local.tuning remote.tuning
cmp local.gfb remote.gfb

# One file serves several devices.
compiles 0 "${tune[@]}" --tuning-file both.tuning -o both.gfb --remote "env MOCK_NAME=Other $mock_server" \
  --remote "$mock_server"
[[ $(grep -c _other: both.tuning) == 2 ]] || die "the first device was not tuned: $(cat both.tuning)"
grep -v _other: both.tuning | cmp - local.tuning

# The fastest candidate kills the driver, or hangs it for longer than a link may be silent.
fastest=$(sort -n times | sed -n 1p)
exits 0 env "$mock" MOCK_CRASH="$fastest" gpufusec "${tune[@]}" --tuning-file spared.tuning -o net.gfb
if cmp -s spared.tuning local.tuning; then die "the crash changed nothing"; fi
compiles 0 "${tune[@]}" --tuning-file crash.tuning -o net.gfb --remote "env MOCK_CRASH=$fastest $mock_server"
holds err "1 passed over" "died (Killed)"
cmp crash.tuning spared.tuning
GPUFUSE_REMOTE_TIMEOUT=8 compiles 0 "${tune[@]}" --tuning-file hang.tuning -o net.gfb \
  --remote "env MOCK_HANG=$fastest $mock_server"
holds err "1 passed over" "ran out of time"
cmp hang.tuning spared.tuning
