#!/usr/bin/env bash
# Builds all the programs for aarch64 Linux, and runs them under qemu on Debian's PoCL for that processor.
set -euxo pipefail
source "$(dirname "$0")/common.sh"

root=$cache/arm64
fetch arm64 bookworm:arm64 install --download-only --no-install-recommends \
  pocl-opencl-icd ocl-icd-libopencl1 opencl-c-headers libzstd-dev libxxhash-dev libprotobuf-c-dev
cross_build Linux aarch64 aarch64-linux-gnu-gcc "$root" -DGPUFUSE_LOADER_ONLY=OFF -DCMAKE_C_FLAGS_RELEASE=-O1

# PoCL starts a linker, and qemu does not follow a program into another. So it gets this machine's cross linker.
mkdir -p linker
printf '#!/bin/sh\nexec aarch64-linux-gnu-ld "-L%s" "$@"\n' "$(dirname "$(aarch64-linux-gnu-gcc -print-libgcc-file-name)")" \
  >linker/aarch64-unknown-linux-gnu-ld
chmod +x linker/*
# It finds its own files from the path that it was loaded by, so that must be the real one.
arm=(env "PATH=$PWD/linker:$PATH" "OCL_ICD_VENDORS=$root/etc/OpenCL/vendors" "POCL_CACHE_DIR=$PWD/pocl-cache"
  qemu-aarch64 -cpu neoverse-n1 -L "$root" -E "LD_LIBRARY_PATH=$root/usr/lib/aarch64-linux-gnu")

# The compiler writes the same bytes on both processors.
compile=("$golden/classifier.onnxtxt" --dim batch=5 --target cpu:neon --target portable)
gpufusec "${compile[@]}" -o here.gfb
"${arm[@]}" build/bin/gpufusec "${compile[@]}" -o there.gfb
cmp here.gfb there.gfb

"${arm[@]}" build/bin/gpufuse run here.gfb --input "image=$golden/batch5/image.npy" --output-dir outputs --verbose 2>&1 |
  tee log
grep -q 'running the target cpu:neon ' log
is_right outputs

"${arm[@]}" build/bin/gpufusec "$source_folder/tests/systems/bytes.onnxtxt" --target native --verify --emit-cl kernels \
  -o bytes.gfb
grep -qw sdot kernels/native.cl
"${arm[@]}" build/bin/gpufusec "$source_folder/tests/driver/models/byte_blocks.onnxtxt" --target native --verify \
  --explain -o blocks.gfb | grep -c gemm_blocks

# This machine's compiler, with the far processor as its device, makes the same kernels and gets their binaries.
gpufusec "$source_folder/tests/systems/bytes.onnxtxt" --target native --verify --emit-cl remote-kernels -o remote.gfb \
  --remote "${arm[*]@Q} build/bin/gpufuse serve"
cmp kernels/native.cl remote-kernels/native.cl
"${arm[@]}" build/bin/gpufuse bench remote.gfb --no-source --runs 1
