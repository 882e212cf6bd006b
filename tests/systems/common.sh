# shellcheck shell=bash
# What the systems' scripts share. Each runs in a work folder of its own.
source_folder=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
golden=$source_folder/tests/golden/v1
cache=${XDG_CACHE_HOME:-$HOME/.cache}/gpufuse/systems
# shellcheck source=../drivers/debian.sh
source "$source_folder/tests/drivers/debian.sh"

die() {
  echo "systems: $*" >&2
  exit 1
}

# fetch NAME RELEASE APT-ARGUMENT...: unpacks that into $cache/NAME, once.
fetch() { install_once "$cache/$1" from_debian "$cache/$1" debian "${@:2}"; }

# build_libraries CC AR: zstd's decoder and xxHash in ./root, for a system that Debian has no packages for.
build_libraries() {
  [[ ! -e root/lib/libzstd.a ]] || return 0
  fetch zstd bookworm source --download-only libzstd
  mkdir -p root/{include,lib,objects}
  cp -R /usr/include/{CL,xxhash.h} "$cache"/zstd/lib/zstd{,_errors}.h root/include
  (
    cd root/objects || exit
    "$1" -O2 -c -x c -DXXH_STATIC_LINKING_ONLY -DXXH_IMPLEMENTATION ../include/xxhash.h -o ../xxhash.o
    "$2" rcs ../lib/libxxhash.a ../xxhash.o
    for file in "$cache"/zstd/lib/{common,decompress}/*.c; do
      "$1" -O2 -c -DZSTD_DISABLE_ASM "$file" -o "$(basename "$file" .c).o"
    done
    "$2" rcs ../lib/libzstd.a ./*.o
  )
}

# cross_build SYSTEM PROCESSOR CC ROOT [CMAKE-FLAG...]: builds into ./build, on the libraries under ROOT.
cross_build() {
  CC=$3 cmake -S "$source_folder" -B build -G Ninja --log-level=WARNING -DGPUFUSE_WERROR=ON -DBUILD_TESTING=OFF \
    -DCMAKE_SYSTEM_NAME="$1" -DCMAKE_SYSTEM_PROCESSOR="$2" -DCMAKE_FIND_ROOT_PATH="$4" \
    -DCMAKE_PREFIX_PATH=/ -DCMAKE_FIND_ROOT_PATH_MODE_{INCLUDE=ONLY,LIBRARY=ONLY,PROGRAM=NEVER} "${@:5}"
  cmake --build build --parallel "$(nproc)"
}

# is_right FOLDER: it holds the outputs of the first release's classifier for a batch of 5, which are exact.
is_right() {
  cmp "$1/output_0.npy" "$golden/batch5/output_0.npy"
  cmp "$1/output_1.npy" "$golden/batch5/output_1.npy"
}
