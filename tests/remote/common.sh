# shellcheck shell=bash
# These tests take the folder of the tools, and that of the mock driver.
mock=LD_LIBRARY_PATH=$(cd "$2" && pwd)
# shellcheck source=../driver/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../driver/common.sh"

export GPUFUSE_CLANG= # the syntax check would take most of the time
# shellcheck disable=SC2034
mock_server="env $(printf %q "$mock") gpufuse serve"

# compiles STATUS ARGUMENT...: on a computer that has no driver of its own.
compiles() { exits "$1" env "${no_driver[@]}" gpufusec "${@:2}"; }

# says TEXT...: the last command gave one error, which has all of these.
says() {
  [[ $(grep -c error: err) == 1 ]] || die "not one error: $(cat err)"
  grep error: err >sentence
  holds sentence "$@"
}

# Two sets of shapes, which are tuned one after the other.
sed 's/\[48,/[rows,/g' product.onnxtxt >rows.onnxtxt
# shellcheck disable=SC2034
tune=(rows.onnxtxt --dim "rows=96,200" --target native --tune rapid)
