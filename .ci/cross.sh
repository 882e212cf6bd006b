#!/usr/bin/env bash
# Cross-builds the loader and the gpufuse tool: cross.sh FOLDER SYSTEM TRIPLE. The result is built, not run.
#
# Debian has no zstd or xxHash for MinGW. So we link to import libraries, which name what the host's copies export and
# hold none of their code; the programs would find the real libraries on the machine that runs them.
set -euo pipefail
mkdir -p "$1"/sysroot/{include,lib}
folder=$(realpath "$1") system=$2 triple=$3
sysroot=$folder/sysroot

import_library() {
  local name=$1 host output
  host=$(gcc -print-file-name="lib$name.so")
  if [[ $system == Windows ]]; then
    output=(-o "$sysroot/lib/lib$name.dll" "-Wl,--out-implib,$sysroot/lib/lib$name.dll.a")
  else
    output=(-o "$sysroot/lib/lib$name.so" "-Wl,-soname,$(objdump -p "$host" | awk '$1 == "SONAME" {print $2}')")
  fi
  nm -D --defined-only "$host" | awk '$2 == "T" {print "void " $3 "(void) {}"}' |
    "$triple-gcc" -x c -shared -fPIC - "${output[@]}"
}

cp -pR /usr/include/{CL,zstd*.h,xxh*.h} "$sysroot/include"
import_library zstd
import_library xxhash

cmake -S "$(dirname "${BASH_SOURCE[0]}")/.." -B "$folder" -G Ninja --log-level=WARNING \
  -DGPUFUSE_LOADER_ONLY=ON -DGPUFUSE_WERROR=ON \
  -DCMAKE_SYSTEM_NAME="$system" -DCMAKE_SYSTEM_PROCESSOR="${triple%%-*}" -DCMAKE_C_COMPILER="$triple-gcc" \
  -DCMAKE_FIND_ROOT_PATH="$sysroot" -DCMAKE_PREFIX_PATH=/ \
  -DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY -DCMAKE_FIND_ROOT_PATH_MODE_LIBRARY=ONLY
cmake --build "$folder"
