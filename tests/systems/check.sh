#!/usr/bin/env bash
# check.sh WORK-FOLDER [SYSTEM...]: runs the script of each of those systems, or of all, side by side. This machine's
# gpufusec and gpufuse are on PATH, and so is a Python with requirements.txt. Each leaves its log in the work folder.
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
mkdir -p "$1"
cd "$1"
systems=("${@:2}")
((${#systems[@]})) || systems=(aarch64 windows macos)
rm -f ./*.log ./*.failed

for system in "${systems[@]}"; do
  (
    verdict=passed
    mkdir -p "$system"
    (cd "$system" && timeout 1200 "$here/$system.sh") >"$system.log" 2>&1 || verdict=FAILED
    printf '%-8s %s in %d s\n' "$system" $verdict $SECONDS
    [[ $verdict == passed ]] || mv "$system.log" "$system.failed"
  ) &
done
wait

shopt -s nullglob
failures=(./*.failed)
((${#failures[@]})) || exit 0
tail --verbose --lines 40 "${failures[@]}" >&2
exit 1
