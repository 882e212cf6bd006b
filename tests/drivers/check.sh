#!/usr/bin/env bash
# check.sh WORK-FOLDER [NAME...]: runs the checks on those drivers and compilers of tools.sh, or on all, side by side.
# The programs are on PATH, and so is a Python with requirements.txt. Each check leaves its log in the work folder.
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
tools=$here/tools.sh
mkdir -p "$1"
work=$(cd "$1" && pwd)
names=("${@:2}")
((${#names[@]})) || mapfile -t names < <("$tools" list drivers && "$tools" list compilers)
graphs=("$here"/../kernels/*.onnxtxt "$here"/graphs/*.onnxtxt)
makers=$here/../kernels/makers
cores=$(nproc)
GPUFUSE_PTXAS=$(python3 -c 'import nvidia.cu13 as package; print(package.__path__[0])')/bin/ptxas
export GPUFUSE_PTXAS

# check NAME TITLE COMMAND...: starts it once a core is free.
check() {
  while (($(jobs -pr | wc -l) >= cores)); do wait -n || true; done
  (
    log=$work/logs/$1-$2.log started=$SECONDS verdict=passed
    timeout 900 "$tools" run "$1" "${@:3}" >"$log" 2>&1 || verdict=FAILED
    printf '%-9s %-10s %s in %d s\n' "$1" "$2" "$verdict" $((SECONDS - started))
    [[ $verdict == passed ]] || mv "$log" "$log.failed"
  ) &
}

check_driver() {
  local chosen=cpu
  check "$1" native check_kernels native fp32 1 "${graphs[@]}" "$here"/../kernels/cpu/*.onnxtxt random:4:12 \
    integers:4:8
  check "$1" portable check_kernels portable fp32 1 "${graphs[@]}" "$here/../kernels/gpu/channels_last.onnxtxt" \
    random:5:12 integers:5:8
  if [[ $1 == mesa-* ]]; then
    chosen=portable
    check "$1" loops python3 "$here/long_loops.py"
  else
    check "$1" cpu check_kernels cpu fp16 1 "${graphs[@]}"
  fi
  # Images on each, and on Intel's runtime half arithmetic too.
  [[ $1 == pocl-3 ]] || check "$1" adreno check_kernels adreno fp16 1 "$makers/in_registers.onnxtxt"
  [[ $1 != intel ]] || check "$1" mali check_kernels mali fp16 2 "$makers"/{in_registers,ranged}.onnxtxt
  [[ $1 == pocl-3 ]] || check "$1" subgroups check_kernels mali fp32 1 "$here/../kernels/subgroups/rows.onnxtxt"
  check "$1" ranges check_kernels $chosen fp32 1 "$here"/../kernels/ranged/*.onnxtxt ranges:4:4
  check "$1" models python3 "$here/two_models.py" run "$work/models" $chosen
  check "$1" checks "$here/../golden/checks.sh" gpufuse $chosen
  [[ $1 != pocl-7 ]] || check "$1" self-test python3 "$here/miscompiled.py"
  check "$1" release-1 "$here/first_release.sh" $chosen
}

check_compiler() {
  check "$1" nvidia "$here/nvidia.sh"
  [[ $1 != clang-14 ]] || check "$1" sweep python3 "$here/../bench/layer_check.py"
}

"$tools" install "${names[@]}"
rm -rf "$work/logs"
mkdir "$work/logs"
export POCL_CACHE_DIR=${POCL_CACHE_DIR:-$work/pocl-cache} MESA_SHADER_CACHE_DIR=$work/mesa-cache
if printf '%s\n' "${names[@]}" | grep -qv '^clang-'; then python3 "$here/two_models.py" compile "$work/models"; fi
for name in "${names[@]}"; do
  case $name in
  clang-*) check_compiler "$name" ;;
  *) check_driver "$name" ;;
  esac
done
wait

shopt -s nullglob
failures=("$work"/logs/*.failed)
((${#failures[@]})) || exit 0
tail --verbose --lines 40 "${failures[@]}" >&2
exit 1
