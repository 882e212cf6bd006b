#!/bin/sh
# Runs a command on a simulated GPU with the portable target's limits, or groups of $GROUP_SIZE. Any
# race or stray access fails it.
set -eu
command -v oclgrind >/dev/null || { echo 'skipped: Oclgrind is not installed' && exit 77; }
log=$(mktemp)
trap 'rm -f "$log"' EXIT
ASAN_OPTIONS=verify_asan_link_order=0 oclgrind --data-races --max-wgsize "${GROUP_SIZE-64}" \
  --local-mem-size 16384 --log "$log" "$@"
head -n 40 "$log"
test ! -s "$log"
