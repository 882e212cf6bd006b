#!/usr/bin/env bash
# CPack's archive, unpacked and moved: through find_package, and through pkg-config both shared and static.
source "$(dirname "$0")/common.sh"
require pkg-config

cpack --config "$build_dir/CPackConfig.cmake" -B packed
mkdir moved
tar -xf packed/gpufuse-*.tar.gz -C moved --strip-components=1
rm -r packed
if grep -rIlF -e "$build_dir/" -e "$source_dir/" moved; then fail "the archive holds paths of the build machine"; fi

cp -R moved/share/doc/gpufuse/bundles app
cmake -S app -B app/build -DCMAKE_PREFIX_PATH="$scratch/moved"
cmake --build app/build
expect_outline app/build/demo app/build/outline.gfb

libraries=$(dirname "$(find moved -name libgpufuse.a)")
export PKG_CONFIG_PATH=$libraries/pkgconfig
read -ra shared <<<"${CFLAGS-} $(pkg-config --cflags --libs gpufuse)"
"$CC" app/outline.c "${shared[@]}" -o shared
LD_LIBRARY_PATH=$libraries expect_outline ./shared app/build/outline.gfb

rm "$libraries"/libgpufuse.so*
read -ra static <<<"${CFLAGS-} $(pkg-config --static --cflags --libs gpufuse)"
"$CC" app/outline.c "${static[@]}" -o static
expect_outline ./static app/build/outline.gfb
