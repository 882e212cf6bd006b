#!/bin/bash
# Each refusal names a next step, and that step works when it is pasted.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

target=(-o net.gfb --target portable)
model() { echo "<opset_import: [\"\" : 17]> $1" >net.onnxtxt; }
refused() { refuses 1 "$1" "${@:2}" "${target[@]}"; }
compiles() { exits 0 gpufusec "$@" "${target[@]}"; }

# advice_works FLAGS ARGUMENT...: the message ends with those flags, and with them the model compiles.
advice_works() {
  [[ $(tail -n 1 err) == *" $1" ]] || die "the advice is not '$1': $(cat err)"
  local flags
  eval "flags=($1)"
  compiles "${@:2}" "${flags[@]}"
}

# ports TEXT...: each is a line of the bundle's description, such as "x int64[1,5]".
ports() {
  gpufuse info net.gfb | tr -s ' ' >described
  holds described "$@"
}

# ---- Other formats, whatever the file's name ----
foreign() {
  printf '%b' "$2" | tee other.onnx >other.onnxtxt
  refused "$1" other.onnx
  refused "$1" other.onnxtxt
}
foreign "tf2onnx.convert --tflite" '\x1c\0\0\0TFL3\x14\0\x20\0'
foreign "ORT format; use the .onnx file" '\x14\0\0\0ORTM\0\0\0\0'
foreign "GGUF file" 'GGUF\x03\0\0\0'
foreign "safetensors file" '\x08\x01\0\0\0\0\0\0{"w":{}}' # starts as an ONNX model does
foreign "/resolve/" '\xef\xbb\xbf\r\n<!DOCTYPE HTML>\n<html>'
foreign "git lfs pull" 'version https://git-lfs.github.com/spec/v1\n'
foreign "gzip" '\x1f\x8b\x08\0'
printf 'GGUF\x03\0\0\0' >large.gguf
truncate -s 3G large.gguf
refused "GGUF file" large.gguf

model 'g (float[2] x) => (y) <float[2] w = ["location": "w.bin"]> { y = Add(x, w) }'
printf 'version https://git-lfs.github.com/spec/v1\nsize 8\n' >w.bin
refused "'w.bin', the external data of tensor 'w', is a Git LFS pointer" net.onnxtxt
echo '<!doctype html><title>Not found</title>' >w.bin
refused "is an HTML page" net.onnxtxt

# ---- Folders ----
mkdir -p "my hub/onnx"
touch "my hub/model.safetensors" "my hub/onnx/._a.onnx"
refused "optimum-cli export onnx" "my hub"
cp product.onnxtxt "my hub/onnx/a.onnxtxt"
compiles "my hub/" --depfile net.d
holds net.d 'my\ hub/onnx/a.onnxtxt'
touch "my hub/onnx/b.ONNX"
refused "2 models" "my hub"
holds err "'my hub/onnx/a.onnxtxt'" "'my hub/onnx/b.ONNX'"

# ---- Literals ----
# constant TYPE VALUE NUMBERS: the input's elements come out as those int32 numbers.
constant() {
  model "g ($1 c) => (y) { y = Cast <to = 6> (c) }"
  compiles net.onnxtxt --const "c=$2"
  gives "$3" net.gfb
}
constant int64 16000 16000
constant 'float[3]' '-1.0, 2e2,3' '-1 200 3'
constant 'bool[2]' true,0 '1 0'
constant 'int8[n,2]' -128,127,1e1,4 '-128 127 10 4'
ports "[2,2]"
constant 'float16[a,b]' '[[1,2,3], [4,5,6]]' '1 2 3 4 5 6'
ports "[2,3]"
model 'g (int64 c) => (y) <int64 two = {2}> { m = Mod(c, two) y = Cast <to = 6> (m) }'
compiles net.onnxtxt --const c=9007199254740993 # a double would make it even
gives 1 net.gfb
write_ints 5 '' 7
constant int32 5 7 # a file of that name comes first

bad_constant() {
  model "g ($1 c) => (y) { y = Identity(c) }"
  refused "$3" net.onnxtxt --const "c=$2"
}
bad_constant int64 1.5 "int64, which cannot hold 1.5"
bad_constant int64 9223372036854775808 "cannot hold"
bad_constant uint64 -1 "cannot hold"
bad_constant uint8 256 "cannot hold"
bad_constant bool 2 "cannot hold"
bad_constant float16 70000 "cannot hold"
bad_constant double 1e999 "cannot hold"
bad_constant float 0,5 "needs 1 value, not 2"
bad_constant 'float[3]' 1,2,x "'x' is not a number"
bad_constant 'float[3]' '1 2 3' "',' between the numbers"
bad_constant 'float[a,b]' 1,2 "brackets"
bad_constant 'float[a,b]' '[[1,2],[3]]' "differ in length"
bad_constant 'float[a,b]' '[[1],2]' "differ in depth"
bad_constant 'float[3,2]' '[[1,2,3],[4,5,6]]' "the model declares [3,2]"
bad_constant float 1.npy "cannot open '1.npy'"

# ---- Open sizes ----
model "g (float[batch,4] a, float[\"?\",3,\"?\",\"?\"] image, float[?] \"it's\", float[batch,\"n + 1\"] b)
  => (a, image, \"it's\", b) {}"
refused "input 'image' is [?,3,?,?]" net.onnxtxt
advice_works "--dim batch=1 --shape image=1x3x1x1 --shape 'it'\\''s=1' --dim 'n + 1=1'" net.onnxtxt

model 'g (float[0,3] x) => (y) { y = Relu(x) }'
compiles net.onnxtxt
holds err "always empty"
advice_works "--shape x=1x3" net.onnxtxt
[[ ! -s err ]] || die "the warning stays: $(cat err)"

# ---- Several sets of shapes ----
model 'g (float[n] x) => (float[1] y, z) <int64[2] s = {2, -1}> { y = Relu(x) [pairs] z = Reshape(x, s) }'
refused "error: with n=7: node 'pairs'" net.onnxtxt --dim n=2,4,6,7,8
[[ $(grep -c warning err) == 1 ]] || die "not one warning: $(cat err)"

# ---- Unsupported operators ----
model 'g (float[2] x, bool c) => (y, z, free) {
  "a b" = Relu(x)  size = Size(x)  twice = Cast <to = 1> (size)  free = Neg(x)  e = Exp(x)
  found = ImageDecoder("a b")  f = Cast <to = 1> (found)  y = Mul(f, twice)
  [choice] z = If(c) <then_branch = t () => (p) { [inner] p = StringSplit(e) }, else_branch = o () => (q) { q = Abs(e) }>
}'
refused "StringSplit, in node 'inner' (inside the If 'choice')" net.onnxtxt
holds err "ImageDecoder, in node 'found'"
advice_works "--cut-to 'a b' --cut-to e --cut-to free" net.onnxtxt
refused "--const c=VALUE" net.onnxtxt --cut-to z
holds err "StringSplit, in node 'inner'"
compiles net.onnxtxt --cut-to z --const c=false

# ---- Cuts below them ----
model 'g (float[4] x) => (y) <float[4] noise, float[n] small> { noise = com.example.Noise(x) small = Tanh(noise) y = Add(x, small) }'
refused "not a known operator" net.onnxtxt
advice_works "--cut-from noise" net.onnxtxt
ports "noise float32[4]"
compiles net.onnxtxt --cut-from small --shape small=1
ports "small float32[1]"
[[ ! -s err ]] || die "a type was guessed: $(cat err)"

model 'g (int32[4] x) => (y) { at = com.example.Choose(x) y = Gather(x, at) }'
refused "--shape at=AxBx..." net.onnxtxt --cut-from at
compiles net.onnxtxt --cut-from at --shape at=2
holds err "so it becomes int64"
ports "at int64[2]"
