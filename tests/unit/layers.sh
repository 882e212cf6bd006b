#!/usr/bin/env bash
# layers.sh COMPILER COMPILER-FOLDER STAGE=FOLDER:FOLDER:... ...
#
# With the include path that the build gives it, a stage finds its own headers and none of a later stage.
set -euo pipefail
cc=$1 root=$2
shift 2

die() {
  echo "FAILED: $*" >&2
  exit 1
}

# finds STAGE FOLDERS: whether a header of that stage can be included. It is only looked for, and not read.
finds() {
  local headers=("$root/$1"/*.h) path
  IFS=: read -ra path <<<"$2"
  printf '#if !__has_include("%s")\n#error\n#endif\n' "$1/${headers[0]##*/}" |
    "$cc" "${path[@]/#/-I}" -E -x c -o /dev/null - 2>/dev/null
}

stage_folders=("$root"/*/)
(($# == ${#stage_folders[@]})) || die "there are ${#stage_folders[@]} folders, but $# stages"
! grep -rnE '#include "(.*\.\./|compiler/)' "$root" || die "these includes go around the include path"

cd /
while (($#)); do
  stage=${1%%=*} folders=${1#*=}
  shift
  finds "$stage" "$folders" || die "$stage does not find its own headers"
  for later in "${@%%=*}"; do
    ! finds "$later" "$folders" || die "$stage can include from $later, which comes after it"
  done
done
