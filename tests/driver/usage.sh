#!/bin/bash
# Wrong usage exits with 2, and says what was probably meant.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

exits 0 gpufusec --help
holds out "Usage: gpufusec MODEL" --tuning-file Examples
exits 0 gpufusec --version
grep -qE '^gpufusec [0-9]+\.[0-9]+\.[0-9]+$' out || die "the version is '$(cat out)'"
exits 0 gpufusec --list-ops
holds out Conv Softmax

refuses 2 "no model"
refuses 2 "add -o" m.onnx
refuses 2 "-o needs a value" m.onnx -o
refuses 2 "--dim needs a value" m.onnx --dim -o m.gfb

wrong() { refuses 2 "$1" m.onnx -o m.gfb "${@:2}"; }
wrong "two models" n.onnx
wrong "-o is given twice" -o n.gfb
wrong "did you mean '--precision'?" --percision fp16
wrong "did you mean 'portable'?" --target=portabel
wrong "'nvidia:sm_50'" --target nvidia:sm_50
wrong "'fp32', 'fp16'" --precision half
wrong "did you mean 'rapid'?" --tune rapd
wrong "takes no value" --explain=yes
wrong "--input is for --verify" --input x=x.npy
for value in batch batch= =1 batch=-1 'batch=1,' batch=1.5 batch=1,,2; do wrong "--dim takes NAME=N" --dim "$value"; done
wrong "at least 1" --dim batch=0
wrong "a value twice" --dim batch=1,1
wrong "'batch' twice" --dim batch=1 --dim batch=2
wrong "past the limit" --dim batch=99999999999999999999
wrong "2500 sets" --dim "a=$(seq -s, 50)" --dim "b=$(seq -s, 50)"
wrong "--shape takes INPUT=1x3x224x224" --shape x=1,3
wrong "--const takes INPUT=VALUE" --const x.npy
