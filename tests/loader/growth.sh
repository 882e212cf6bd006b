#!/bin/bash
# usage: growth.sh SOURCE_DIR APP
# Holds the format to its rules of growth, with real loaders on both sides of today's, which APP has:
#   first   the first release's, from the repository's history
#   later   today's writer and loader, after a field is added to each record, and two tables to the format
set -euo pipefail
source=$1 today=$2
first_release=f6015f3
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# build_loader FOLDER [FLAG...]: from FOLDER/loader and FOLDER/include.
build_loader() {
  rm "$1/loader/platform_windows.c"
  cc -D_POSIX_C_SOURCE=200809L '-DGFB_VERSION_STRING="0"' -I"$1/include" "$1"/loader/*.c "${@:2}" \
    -lzstd -lxxhash -ldl -lpthread -lm
}

build_later() {
  mkdir later
  cp -r "$source"/{include,loader,compiler/bundle} later
  sed -i -E -e '/^\} gfb_file_(header|section|operation)/! s/^\} gfb_file_[a-z_]+;/  uint32_t added[2];\n&/' \
    -e 's/^#define GFB_FILE_TABLES\(X\).*/& X(HINTS, char, 1, GFB_SECTION_OPTIONAL) X(RULES, char, 1, GFB_SECTION_REQUIRED)/' \
    later/include/gpufuse/format.h
  sed -i 's/^  add_model(w, bundle);/& ADD_RECORD(w, HINTS, "h"); if (!strcmp(bundle->producer, "required")) ADD_RECORD(w, RULES, "r");/' \
    later/bundle/tables.c
  # The later loader stops at any added field that is not 0.
  sed -i 's/^  Unit \*units = reader->units + tables/  if (record->added[0] || record->added[1]) __builtin_trap();\n&/' \
    later/loader/workload.c
  grep -q __builtin_trap later/loader/workload.c
  build_loader later -o later/app -Ilater -I"$source/compiler" later/bundle/*.c "$source"/compiler/base/*.c \
    "$source"/tests/loader/{sample,growth_app}.c
}

# expect PATTERN COMMAND...
expect() {
  local got
  got=$("${@:2}")
  grep -qx -- "$1" <<<"$got" || { echo "${*:2} gave '$got', not '$1'" && exit 1; }
}

# reads_later_bundles COMMAND...
reads_later_bundles() {
  expect portable "$@" run later-plain.gfb
  expect portable "$@" run later-target.gfb
  expect 'status 4: .* requires a section of kind .*' "$@" run later-required.gfb
}

build_later
for addition in plain target required; do later/app write "later-$addition.gfb" $addition; done
"$today" write today.gfb plain
for bundle in today.gfb later-required.gfb "$source/tests/golden/v1/sample.gfb"; do
  expect portable later/app run "$bundle"
done
reads_later_bundles "$today"

if ! git -C "$source" cat-file -e "$first_release^{commit}" 2>/dev/null; then
  echo "the first release is not in this copy's history"
  exit 77
fi
mkdir first
git -C "$source" archive "$first_release" include loader | tar -x -C first
build_loader first -shared -fPIC -o first/libgpufuse.so
first=(env LD_PRELOAD="$PWD/first/libgpufuse.so" "$today")
expect 'loader 0' "${first[@]}" version
expect portable "${first[@]}" run today.gfb
reads_later_bundles "${first[@]}"
expect 'status 4: .* requires a section of kind .*' "${first[@]}" run "$source/tests/golden/sizes/pairs.gfb"
expect 'status 4: .* requires a section of kind .*' "${first[@]}" run "$source/tests/golden/state/log.gfb"
