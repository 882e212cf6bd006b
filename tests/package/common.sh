# shellcheck shell=bash
# What the package tests share. Each acts as a new user, in a folder outside the checkout whose name holds a space.
# Arguments: the source folder and the build folder.
set -euo pipefail
source_dir=$1 build_dir=$2
here=$source_dir/tests/package
scratch=$(mktemp -d "${TMPDIR:-/tmp}/gpufuse package.XXXXXX")
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

require() {
  command -v "$1" >/dev/null || { echo "skipped: needs $1" && exit 77; }
}

install_into() {
  cmake --install "$build_dir" --prefix "$scratch/$1" >/dev/null
}

# expect_outline COMMAND...: it must print the example's drawing.
expect_outline() {
  "$@" >printed
  tail -n 16 printed | sed 's/^/[/; s/$/]/' | diff "$here/outline.txt" - || fail "$* printed another drawing"
}

# expect_idle FOLDER: building it again must compile and link nothing.
expect_idle() {
  cmake --build "$1" >built
  if grep -E 'Compiling|Building|Linking' built; then fail "a build of $1 had work to do, with nothing changed"; fi
}
