#!/bin/bash
# What each flag does, on targets that need no device.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

write_ints one_row.npy 1,2 1 2
write_ints two_rows.npy 2,3 1 2 3 4 5 6
write_ints ten.npy "" 10
compile() { exits 0 env "${no_driver[@]}" gpufusec "$@" --target portable; }

# The cross product of shapes; silence in a pipe; the same bytes from another folder.
shapes=(scale.onnxtxt --dim "batch=1,2" --dim "width=2,3" --const factor=ten.npy --target cpu)
compile "${shapes[@]}" -o "my net.gfb" --header net.h --depfile net.d --emit-cl kernels/new
[[ ! -s out ]] || die "it printed $(cat out)"
if grep -v "clang was not found" err; then die "it was not silent"; fi
gives "11 21" "my net.gfb" --input counts=one_row.npy
gives "11 21 31 41 51 61" "my net.gfb" --input counts=two_rows.npy
exits 0 gpufuse info "my net.gfb"
holds out batch=2,width=2 apples portable cpu
holds kernels/new/portable_batch_2_width_3.cl "kernel void"
holds net.d 'my\ net.gfb:' scale.onnxtxt ten.npy
holds net.h '#define MY_NET_INPUT_COUNTS_SIZE 8' '#define MY_NET_SHAPE_3_OUTPUT_TOTAL_SHAPE {2, 3}'
mkdir other && cp scale.onnxtxt ten.npy other
(cd other && compile "${shapes[@]}" -o again.gfb)
cmp "my net.gfb" other/again.gfb

compile scale.onnxtxt --shape counts=1x2 --cut-to product -o head.gfb
gives "10 20" head.gfb --input counts=one_row.npy --input factor=ten.npy
compile scale.onnxtxt --shape counts=1x2 --cut-from product -o tail.gfb
gives "2 3" tail.gfb --input product=one_row.npy

compile layers.onnxtxt --explain --dot plan.dot
holds out "Target portable" "convolve (Conv)" "rectify (Relu)" template FLOP why:
holds plan.dot digraph "Relu  rectify"
if command -v dot >/dev/null; then dot -Tsvg plan.dot -o plan.svg; fi
compile product.onnxtxt --dump-ir
holds out "# The graph" "# The plan for portable"

GPUFUSE_CLANG='' compile product.onnxtxt -o unchecked.gfb
holds err "syntax is not checked"

# A clang that finds fault with every program stops the build, and its words reach the user.
printf '#!/bin/sh\nhead -n 1 >&2\nexit 1\n' >fussy && chmod +x fussy
GPUFUSE_CLANG=./fussy refuses 1 '#line 1 "portable.cl"' product.onnxtxt -o checked.gfb --target portable
[[ ! -e checked.gfb ]] || die "the bundle was written"
