#!/usr/bin/env bash
# Builds the loader and gpufuse for macOS with zig's clang. Nothing here can run them.
set -euxo pipefail
source "$(dirname "$0")/common.sh"

zig=$(python3 -c 'import ziglang; print(ziglang.__path__[0])')/zig
for tool in 'cc -target aarch64-macos' ar ranlib; do
  printf '#!/bin/sh\nexec "%s" %s "$@"\n' "$zig" "$tool" >"zig-${tool%% *}"
done
chmod +x zig-*

build_libraries "$PWD/zig-cc" "$PWD/zig-ar"
cross_build Darwin arm64 "$PWD/zig-cc" "$PWD/root" -DCMAKE_AR="$PWD/zig-ar" -DCMAKE_RANLIB="$PWD/zig-ranlib" \
  -DCMAKE_INSTALL_NAME_TOOL=/bin/false
