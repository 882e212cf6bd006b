#!/usr/bin/env bash
# Other drivers and compilers than the system's, each in a folder of its own in the user's cache.
#
#   tools.sh list drivers|compilers
#   tools.sh install NAME...
#   tools.sh run NAME COMMAND...   installs it if need be; the command then sees that driver alone, or uses that clang
set -euo pipefail
# shellcheck source=debian.sh
source "$(dirname "${BASH_SOURCE[0]}")/debian.sh"

drivers=(pocl-3 pocl-7 intel mesa-25)
compilers=(clang-14 clang-20 clang-21 clang-22 clang-23)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/gpufuse/drivers

die() {
  echo "drivers: $*" >&2
  exit 1
}

# from_conda FOLDER PACKAGE
from_conda() {
  command -v micromamba >/dev/null || die "$2 comes from conda-forge: install micromamba, then try again"
  micromamba create --yes --quiet --root-prefix "$cache/conda" --prefix "$1" --override-channels --channel conda-forge "$2"
}

unpack() {
  local folder=$cache/$1
  case $1 in
  pocl-7) from_conda "$folder" pocl-cpu=7.1 ;;
  intel) from_conda "$folder" intel-opencl-rt ;;
  clang-20 | clang-21) from_conda "$folder" "$1" ;;
  clang-*) # with a libclc of their age, where LLVM 23 keeps it
    from_conda "$folder" "$1"
    from_debian "$folder/debian" debian-security bookworm-security download libclc-22
    install -D "$folder/debian/usr/lib/clc/nvptx64--nvidiacl.bc" \
      "$("$folder/bin/$1" -print-resource-dir)/lib/nvptx64-unknown-nvidiacl/libclc.bc"
    rm -r "$folder/debian"
    ;;
  mesa-25)
    from_debian "$folder" debian trixie install --download-only --no-install-recommends mesa-opencl-icd
    ln -s llvm-19/lib "$folder/usr/lib/lib" # where Mesa looks for clang's headers, starting from libclang's place
    ;;
  esac
}

fetch() {
  [[ " ${drivers[*]} ${compilers[*]} " == *" $1 "* ]] || die "'$1' is none of: ${drivers[*]} ${compilers[*]}"
  [[ $1 != pocl-3 && $1 != clang-14 ]] || return 0 # Debian 12's own
  install_once "$cache/$1" unpack "$1"
}

# Mesa needs the C library of its own release, and reads libclc from a fixed path. In a private mount namespace those
# two files stand in for the system's, whose programs all run on the newer library too.
run_on_mesa() {
  local root=$cache/mesa-25 libraries=$cache/mesa-25/usr/lib/x86_64-linux-gnu
  export RUSTICL_ENABLE=llvmpipe OCL_ICD_VENDORS=$root/etc/OpenCL/vendors/rusticl.icd
  local namespace=(unshare --mount)
  ((!EUID)) || namespace+=(--map-root-user)
  # shellcheck disable=SC2016
  exec "${namespace[@]}" sh -ec '
    mount --bind "$1/usr/lib/clc/spirv64-mesa3d-.spv" /usr/lib/clc/spirv64-mesa3d-.spv
    mount --bind "$2/ld-linux-x86-64.so.2" /lib64/ld-linux-x86-64.so.2
    export LD_LIBRARY_PATH="$2"
    shift 2
    exec "$@"' sh "$root" "$libraries" "$@"
}

run() {
  (($# > 1)) || die "name a driver or a compiler, and then a command"
  fetch "$1"
  [[ $1 == clang-* ]] || unset OCL_ICD_FILENAMES
  case $1 in
  pocl-3) export OCL_ICD_VENDORS=/etc/OpenCL/vendors/pocl.icd ;;
  pocl-7 | intel) export OCL_ICD_VENDORS=$cache/$1/etc/OpenCL/vendors ;;
  mesa-25) run_on_mesa "${@:2}" ;;
  clang-14) export GPUFUSE_CLANG=clang-14 ;;
  clang-*) export GPUFUSE_CLANG=$cache/$1/bin/$1 ;;
  esac
  exec "${@:2}"
}

case "${1-} ${2-}" in
"list drivers") printf '%s\n' "${drivers[@]}" ;;
"list compilers") printf '%s\n' "${compilers[@]}" ;;
install\ *) for name in "${@:2}"; do fetch "$name"; done ;;
run\ *) run "${@:2}" ;;
*) die "usage: tools.sh list drivers|compilers, install NAME..., or run NAME COMMAND..." ;;
esac
