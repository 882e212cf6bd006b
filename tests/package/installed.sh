#!/usr/bin/env bash
# The example app against an installed package, through find_package.
source "$(dirname "$0")/common.sh"

install_into prefix
cp -R "$source_dir/bundles" app
cmake -S app -B app/build -DCMAKE_PREFIX_PATH="$scratch/prefix"
cmake --build app/build
expect_outline app/build/demo app/build/outline.gfb
expect_idle app/build
objdump -p app/build/demo >headers
grep -q 'NEEDED *libgpufuse\.so\.0$' headers || fail "the app does not name a versioned soname"
