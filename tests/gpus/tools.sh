#!/usr/bin/env bash
# The compilers for four families of GPUs, each in a folder of its own in the user's cache. They need no such device.
#
#   tools.sh install COMPILER                       prints its package and version, and the GPU that it compiles for
#   tools.sh compile COMPILER OPTIONS FILE.cl...    leaves what it says of each in FILE.cl.log; the kernel is named k
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=../drivers/debian.sh
source "$here/../drivers/debian.sh"

cache=${XDG_CACHE_HOME:-$HOME/.cache}/gpufuse/gpus
mesa=(mesa-opencl-icd mesa-drm-shim ocl-icd-libopencl1 python3)

die() {
  echo "gpus: $*" >&2
  exit 1
}

# unpack NAME RELEASE PACKAGE...: with all that they depend on.
unpack() {
  from_debian "$cache/$1" debian "$2" install --download-only --no-install-recommends "${@:3}"
  # Mesa 26 cannot link fma() or cos() from the libclc that comes with it.
  [[ $1 != mesa* ]] || from_debian "$cache/$1" debian trixie download libclc-19
}

fetch() { install_once "$cache/$1" unpack "$@"; }

# version_of NAME PACKAGE
version_of() {
  gzip --decompress --stdout "$cache/$1/usr/share/doc/$2/changelog.Debian.gz" | sed -nE '1s/^(\S+) \(([^)]+)\).*/\1 \2/p'
}

# inside NAME COMMAND...: in a private mount namespace, where that folder's /usr stands in for the system's.
inside() {
  local namespace=(unshare --mount)
  ((!EUID)) || namespace+=(--map-root-user)
  # shellcheck disable=SC2016
  "${namespace[@]}" sh -ec 'mount --bind "$0/usr" /usr && exec "$@"' "$cache/$1" "${@:2}"
}

install() {
  case $1 in
  panfrost) # which Debian builds for Arm alone
    fetch mesa-arm64 sid:arm64 "${mesa[@]}"
    fetch qemu trixie qemu-user
    echo "$(version_of mesa-arm64 mesa-opencl-icd), Mali-G610"
    ;;
  freedreno)
    fetch mesa sid "${mesa[@]}"
    echo "$(version_of mesa mesa-opencl-icd), Adreno 660"
    ;;
  ocloc)
    fetch ocloc sid intel-ocloc libigc2 libigdfcl2
    echo "$(version_of ocloc libigc2), Tiger Lake"
    ;;
  amdgpu)
    fetch rocm trixie clang-17 rocm-device-libs-17
    echo "$(version_of rocm clang-17), gfx1030"
    ;;
  *) die "'$1' is none of: panfrost freedreno ocloc amdgpu" ;;
  esac
}

# A shim stands in for the kernel's driver. Mesa prints no code that it finds in its cache.
compile_with_mesa() {
  export MESA_SHADER_CACHE_DISABLE=true RUSTICL_ENABLE=$1
  unset OCL_ICD_FILENAMES
  local build=(/usr/bin/python3 "$here/mesa_build.py" "${@:2}") shim=lib$1_noop_drm_shim.so
  if [[ $1 == panfrost ]]; then
    OCL_ICD_VENDORS=$cache/mesa-arm64/etc/OpenCL/vendors PAN_GPU_ID=a867 BIFROST_MESA_DEBUG=shaders,shaderdb \
      inside mesa-arm64 "$cache/qemu/usr/bin/qemu-aarch64" -cpu cortex-a72 -E "LD_PRELOAD=$shim" "${build[@]}"
  else
    OCL_ICD_VENDORS=$cache/mesa/etc/OpenCL/vendors FD_GPU_ID=660 FD_MESA_DEBUG=serialc IR3_SHADER_DEBUG=cs \
      inside mesa /lib64/ld-linux-x86-64.so.2 --preload "$shim" "${build[@]}"
  fi
}

# Each of these two takes OPTIONS FILE.cl, and prints the code.
compile_with_ocloc() {
  local ocloc
  ocloc=/usr/bin/$(basename "$cache"/ocloc/usr/bin/ocloc-*)
  inside ocloc "$ocloc" compile -q -file "$2" -options "$1" -device tgllp -output "$2" -output_no_suffix \
    -out_dir / >&2
  inside ocloc "$ocloc" disasm -q -file "$2.bin" -device tgllp -dump "$2.parts" >&2
  cat "$2.parts/.ze_info" "$2.parts/.text.k.asm"
}

compile_with_amdgpu() {
  # shellcheck disable=SC2086
  inside rocm /usr/bin/clang-17 -x cl $1 -target amdgcn-amd-amdhsa -mcpu=gfx1030 -O3 -S -o - "$2" \
    --rocm-device-lib-path=/usr/lib/llvm-17/lib/clang/17/amdgcn/bitcode
}

case "${1-} ${2-}" in
install\ ?*) install "$2" ;;
"compile panfrost" | "compile freedreno") compile_with_mesa "${@:2}" ;;
"compile ocloc" | "compile amdgpu")
  for file in "${@:4}"; do
    "compile_with_$2" "$3" "$file" >"$file.part"
    mv "$file.part" "$file.log"
  done
  ;;
*) die "usage: tools.sh install COMPILER, or compile COMPILER OPTIONS FILE.cl..." ;;
esac
