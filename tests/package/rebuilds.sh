#!/usr/bin/env bash
# gpufuse_add_bundle in a C++ project, with EMBED: it rebuilds when something that it read changes, and only then.
# The third argument is the generator.
source "$(dirname "$0")/common.sh"
require c++
[[ $3 != Ninja ]] || require ninja
[[ $3 == Ninja ]] || require make

install_into prefix
cp -R "$here/embedding" app
mv app/net.onnxtxt "app/my net.onnxtxt"
: >"app/my net.tuning"
one='\x00\x00\x80\x3f' two='\x00\x00\x00\x40' # as float32
printf %b "$one$two" >"app/my weights.bin"

# expect_rebuild TEXT: the next build must compile the bundle once, after which the app prints TEXT.
expect_rebuild() {
  cmake --build build | tee built
  [[ $(grep -c 'Compiling the bundle' built) == 1 ]] || fail "the bundle was not compiled exactly once"
  [[ $(build/app) == "$1" ]] || fail "the app printed $(build/app), not $1"
  expect_idle build
  sleep 0.05 # so that the next change has a later time than the bundle
}

cmake -S app -B build -G "$3" -DCMAKE_PREFIX_PATH="$scratch/prefix"
cmake --build build --target net
[[ -s build/net.gfb ]] || fail "the target net did not make net.gfb"
rm build/net.gfb
expect_rebuild "2 shapes: 4 7"

touch app/unrelated.txt
cmake build
expect_idle build

printf %b "$two$one" >"app/my weights.bin"
expect_rebuild "2 shapes: 5 6"

sed -i s/Add/Mul/ "app/my net.onnxtxt"
expect_rebuild "2 shapes: 6 5"

echo >>"app/my net.tuning"
expect_rebuild "2 shapes: 6 5"

sed -i 's/batch=1,4/batch=1,4,8/' app/CMakeLists.txt
expect_rebuild "3 shapes: 6 5"

mv build/app alone
rm -r build prefix
[[ $(./alone) == "3 shapes: 6 5" ]] || fail "the app needs more than its own file"
