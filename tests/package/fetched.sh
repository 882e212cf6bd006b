#!/usr/bin/env bash
# The example app through FetchContent from a git URL: first whole, then as a cross build with only the loader.
source "$(dirname "$0")/common.sh"
require git

mkdir upstream app
cp -R "$source_dir"/{CMakeLists.txt,cli,cmake,compiler,include,kernels,loader,toolkit} upstream
git -C upstream init --quiet --initial-branch=main
git -C upstream add .
git -C upstream -c user.name=test -c user.email=test@example.com -c commit.gpgsign=false commit --quiet -m gpufuse

cp "$source_dir"/bundles/outline.{c,onnxtxt} app
cat >app/CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.21)
project(app C)
include(CTest)
include(FetchContent)
FetchContent_Declare(gpufuse GIT_REPOSITORY "file://$scratch/upstream" GIT_TAG main)
FetchContent_MakeAvailable(gpufuse)
gpufuse_add_bundle(net MODEL outline.onnxtxt)
add_executable(app outline.c)
target_link_libraries(app PRIVATE gpufuse::loader net)
END

cmake -S app -B whole -DCMAKE_BUILD_TYPE=Debug
cmake --build whole
expect_outline whole/app whole/net.gfb
expect_idle whole

# Naming the system makes it a cross build, and yet the result runs here.
cross=(-S app -B cross -DCMAKE_BUILD_TYPE=Debug -DCMAKE_SYSTEM_NAME="$(uname -s)" -DGPUFUSE_LOADER_ONLY=ON)
if cmake "${cross[@]}" -DGPUFUSE_COMPILER="$scratch/missing" 2>refusal; then fail "a missing gpufusec went unnoticed"; fi
grep -q GPUFUSE_COMPILER refusal || fail "the refusal does not name the setting"
cmake "${cross[@]}" -DGPUFUSE_COMPILER="$build_dir/bin/gpufusec"
if grep -iE 'protobuf|protoc|cmocka' cross/CMakeCache.txt; then fail "the loader looked for the compiler's libraries"; fi
cmake --build cross
expect_outline cross/app cross/net.gfb
