#!/bin/bash
# Each bad input exits with 1, names its cause, and leaves the previous bundle and no other file.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

mkdir built
echo previous >built/net.gfb
sizes=(--dim batch=1 --dim width=2)

untouched() { [[ $(ls -A built) == net.gfb && $(cat built/net.gfb) == previous ]] || die "the outputs changed"; }

bad() {
  refuses 1 "$1" "${@:2}" -o built/net.gfb --header built/net.h --depfile built/net.d --target portable
  untouched
}

bad_graph() {
  echo "<opset_import: [\"\" : 17]> g (float[2] x) => (y) $2" >graph.onnxtxt
  bad "$1" graph.onnxtxt
}

: >empty.onnx
printf '\x08\x08\x3a\x7f\x0a' >cut.onnx
echo "a shopping list" >list.onnx
bad "cannot open 'gone.onnx'" gone.onnx
bad "empty.onnx: the file is empty" empty.onnx
bad "truncated" cut.onnx
bad "not an ONNX model" list.onnx
bad "is a folder" built

bad_graph "graph.onnxtxt:1:61: expected ',' or ')'" "{ y = Neg(x x) }"
bad_graph "has a cycle" "{ y = Add(x, z) z = Neg(y) }"
bad_graph "undefined tensor 'w'" "{ y = Add(x, w) }"
bad_graph "outside the model's folder" '<float[2] w = ["location": "../w.bin"]> { y = Add(x, w) }'
bad_graph "first" "{ [first] z = ImageDecoder(x) [second] y = Frobnicate(z) }"
holds err ImageDecoder second Frobnicate
bad_graph 'a\x1b[2Jb' $'{ y = Add(x, "a\e[2Jb") }'

write_ints pair.npy 2, 1 2
bad "--dim batch=1 --dim width=1" scale.onnxtxt
bad "did you mean 'batch'?" scale.onnxtxt --dim btach=1
bad "did you mean 'counts'?" scale.onnxtxt --shape count=1x2
bad "did you mean 'factor'?" scale.onnxtxt "${sizes[@]}" --const Factor=pair.npy
bad "did you mean 'product'?" scale.onnxtxt "${sizes[@]}" --cut-to produce
bad "'factor' shape [2]" scale.onnxtxt "${sizes[@]}" --const factor=pair.npy
bad "int32" product.onnxtxt --const a=pair.npy
bad "cannot open 'gone.npy'" product.onnxtxt --const a=gone.npy
bad "no tuning file" product.onnxtxt --tuning-file gone.tuning
bad "not a tuning file" product.onnxtxt --tuning-file list.onnx
bad "no such card" product.onnxtxt --target native --device "no such card"
GPUFUSE_PTXAS='' bad "cannot compile for 'nvidia:sm_90'" product.onnxtxt --target nvidia:sm_90

exits 1 env "${no_driver[@]}" gpufusec product.onnxtxt -o built/net.gfb
holds err "--target portable"
untouched

refuses 1 "folder does not exist" product.onnxtxt -o nowhere/net.gfb
refuses 1 "will not write over" product.onnxtxt -o ./product.onnxtxt
refuses 1 "will not write over" product.onnxtxt -o net.gfb --header net.gfb
cmp product.onnxtxt "$here/models/product.onnxtxt"
