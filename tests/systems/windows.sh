#!/usr/bin/env bash
# Builds the loader and gpufuse with MinGW, and runs them under wine, whose OpenCL.dll leads to this machine's PoCL.
set -euxo pipefail
source "$(dirname "$0")/common.sh"

build_libraries x86_64-w64-mingw32-gcc x86_64-w64-mingw32-ar
cross_build Windows x86_64 x86_64-w64-mingw32-gcc "$PWD/root"

export WINEPREFIX=$PWD/prefix WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe=' LC_ALL=C.UTF-8
trap 'wineserver --kill || true' EXIT

# No code page of Windows has all of these letters.
folder='Zoë/模型'
rm -rf Zoë
mkdir -p "$folder"
cp "$golden/batch5/image.npy" "$folder/εικόνα.npy"
cp "$golden/classifier.gfb" "$folder/first.gfb"
gpufusec "$golden/classifier.onnxtxt" --dim batch=5 --target native -o "$folder/native.gfb"

# run BUNDLE OUTPUT-FOLDER [FLAG...], with Windows' separators
run() {
  local from=${folder//\//\\}
  wine build/bin/gpufuse.exe run "$from\\$1" --input "image=$from\\εικόνα.npy" --output-dir "$from\\$2" --verbose \
    "${@:3}" 2>&1 | tee log
  is_right "$folder/${2//\\//}"
}

run native.gfb "выход\\from\\binary\\" --no-source
run first.gfb "выход/from/source" --cache-dir "$folder\\кэш\\programs"
if grep -q '(cached)' log; then exit 1; fi
run first.gfb "выход/from/source" --cache-dir "$folder\\кэш\\programs" # over the last outputs
grep -q '(cached)' log

gpufusec "$golden/classifier.onnxtxt" --dim batch=5 --target native --verify -o "$folder/remote.gfb" \
  --remote "wine build/bin/gpufuse.exe serve"
run remote.gfb remote --no-source
