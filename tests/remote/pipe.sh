#!/bin/bash
# Through a plain pipe, to the default device and to several.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

# The far end gets back the drivers that `compiles` hides.
server="env -u OCL_ICD_VENDORS"
for name in OCL_ICD_VENDORS OCL_ICD_FILENAMES; do
  [[ ! -v $name ]] || server+=" $(printf %q "$name=${!name}")"
done
server+=" gpufuse serve"

write_ints counts.npy 1,2 1 2
write_ints ten.npy "" 10
inputs=(--input counts=counts.npy --input factor=ten.npy)
scale=(scale.onnxtxt --dim batch=1..3 --dim width=2)

compiles 0 "${scale[@]}" -o net.gfb --remote "$server" --verify --self-test
holds err "behind --remote" "'native' at batch=1,width=2 agrees" "'portable' at batch=1,width=2 agrees" "'native' passes its self-test"
lacks err "may never meet"
gives "11 21" net.gfb "${inputs[@]}" --no-source

# A wrong answer comes back as one, though the mock driver prints among the replies.
compiles 1 "${scale[@]}" -o wrong.gfb --remote "$mock_server" --verify
holds err "fails --verify" "The first tensor to drift is 'total'"

# Each device gets a `native` of its own, and finds it. The mock driver refuses binaries that it did not make.
compiles 0 "${scale[@]}" -o all.gfb --target native --emit-cl cl --remote "env MOCK_NAME=Alpha $mock_server" \
  --remote "$server" --remote "env 'MOCK_NAME=Beta 2' $mock_server" --remote "env MOCK_NAME=Alpha $mock_server"
holds err "'native' is Alpha" "'native' is Beta 2" "is left out"
[[ $(echo cl/*) == *native_2*native_3* ]] || die "the sources are $(echo cl/*)"
gives "11 21" all.gfb "${inputs[@]}" --no-source
for name in Alpha "Beta 2"; do
  exits 0 env "$mock" MOCK_NAME="$name" gpufuse run all.gfb "${inputs[@]}" --no-source --output-dir results
done
exits 1 env "$mock" MOCK_NAME=Gamma gpufuse run all.gfb "${inputs[@]}" --no-source --output-dir results
holds err "another device or driver"

# The server's --device overrules the compiler's.
compiles 1 "${scale[@]}" -o net.gfb --remote "$mock_server" --device absent
says "no OpenCL device matches 'absent'" "see 'gpufuse devices' behind --remote"
compiles 0 "${scale[@]}" -o net.gfb --remote "$mock_server --device mock" --device absent

mkdir app
cat >app/CMakeLists.txt <<EOF
cmake_minimum_required(VERSION 3.21)
project(app NONE)
include("$here/../../cmake/AddBundle.cmake")
gpufuse_add_bundle(net MODEL ../product.onnxtxt REMOTES [[env 'MOCK_NAME=Beta 2' $mock_server]] [[$mock_server]])
EOF
exits 0 cmake -S app -B app/build -DGPUFUSE_COMPILER="$(command -v gpufusec)"
exits 0 cmake --build app/build
exits 0 gpufuse info app/build/net.gfb --json
holds out "Beta 2" "Mock GPU"
