# shellcheck shell=bash
# What the command-line tests share. Each takes the folder of the tools, and runs in a scratch folder with the models.
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
PATH="$(cd "$1" && pwd):$PATH"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
cp "$here"/models/* "$here"/golden/* .

die() {
  echo "FAILED at line ${BASH_LINENO[-2]}: $*" >&2
  exit 1
}

skip() {
  echo "SKIPPED: $*"
  exit 77
}

# holds FILE TEXT...
holds() {
  local text
  for text in "${@:2}"; do grep -qF -- "$text" "$1" || die "no '$text' in $1: $(head -c 3000 "$1")"; done
}

lacks() { ! grep -qF -- "$2" "$1" || die "'$2' is in $1: $(head -c 3000 "$1")"; }

# exits STATUS COMMAND...: leaves what it printed in the files `out` and `err`.
exits() {
  local status=0
  "${@:2}" >out 2>err || status=$?
  [[ $status == "$1" ]] || die "status $status, not $1, from ${*:2}: $(cat err)"
}

# refuses STATUS TEXT ARGUMENT...
refuses() {
  exits "$1" gpufusec "${@:3}"
  holds err "$2"
  [[ ! -s out ]] || die "an error went to standard output"
}

# write_ints FILE SHAPE NUMBER...: a .npy file of int32 values below 256.
write_ints() {
  local number
  {
    printf '\x93NUMPY\x01\x00\x76\x00%-117s\n' "{'descr': '<i4', 'fortran_order': False, 'shape': ($2), }"
    for number in "${@:3}"; do printf '%b\0\0\0' "\\0$(printf %o "$number")"; done
  } >"$1"
}

# gives NUMBERS BUNDLE ARGUMENT...: the first output's int32 values.
gives() {
  exits 0 gpufuse run "${@:2}" --output-dir results
  local values
  values=$(tail -c $((4 * $(wc -w <<<"$1"))) results/output_0.npy | od -An -v -td4 | xargs)
  [[ $values == "$1" ]] || die "the output is '$values', not '$1'"
}

# The arguments of `env` for a computer with no OpenCL driver.
mkdir no-drivers
# shellcheck disable=SC2034
no_driver=(-u OCL_ICD_FILENAMES "OCL_ICD_VENDORS=$scratch/no-drivers")
