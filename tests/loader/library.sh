#!/bin/bash
# usage: library.sh LIBRARY INCLUDE_DIR [MOST_BYTES]
# The shared library exports just what its header declares, needs no OpenCL to load and is small; the header is clean
# as C99 and as C++.
set -euo pipefail
library=$1 header=$2/gpufuse/gpufuse.h most=${3-}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

diff <(sed -nE 's/^GFB_API [^(]*(gfb_[a-z_]+)\(.*/\1/p' "$header" | sort) \
  <(nm -D --defined-only "$library" | awk '{print $3}' | sort)

if nm -D --undefined-only "$library" | grep -E ' (cl[A-Z]|_?exit@|abort@|(__)?f?printf|f?puts@)'; then
  echo "the loader must not link to OpenCL, print or exit"
  exit 1
fi

strict=(-fsyntax-only -pedantic -Wall -Wextra -Werror)
cc -x c -std=c99 "${strict[@]}" "$header"
c++ -x c++ -std=c++11 "${strict[@]}" "$header"

strip -o "$scratch/stripped" "$library"
size=$(wc -c <"$scratch/stripped")
echo "$size bytes, stripped"
[ -z "$most" ] || [ "$size" -le "$most" ]
