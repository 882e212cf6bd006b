#!/usr/bin/env bash
# check_page.sh must pass a true page and fail each kind of false one. Arguments: the source and build folders.
set -euo pipefail
folders=("$1" "$2")
page=$(mktemp)
trap 'rm -f "$page"' EXIT

# expect STATUS MARK LANGUAGE LINE...
expect() {
  local status=0
  printf '%s\n' "$2" '```'"$3" "${@:4}" '```' >"$page"
  bash "$(dirname "$0")/check_page.sh" "${folders[@]}" "$page" >/dev/null 2>&1 || status=$?
  ((status == $1)) || { echo "status $status, not $1, for:" && cat "$page" && exit 1; }
}

expect 0 '<!-- test: run -->' console '$ echo "a (1.5)  b c"' 'a (1.5) ... c' '$ echo no; false' 'no'
expect 1 '<!-- test: run -->' console '$ echo 125' '1.5'
expect 1 '<!-- test: run -->' console '$ false' '...'
expect 1 '<!-- test: run -->' sh 'false' 'true'
expect 0 '<!-- test: statements float x[4]; -->' c 'gfb_set_input(runtime, "x", x, sizeof x, &error);'
expect 1 '<!-- test: statements -->' c 'gfb_run(bundle, &error);'
expect 1 '<!-- test: compile -->' c 'int f(void) { return gfb_no_such_call(); }'
expect 1 '<!-- test: runs -->' sh 'true'
expect 1 'See [this](no-such-page.md).' sh 'true'
