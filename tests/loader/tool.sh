#!/bin/bash
# usage: tool.sh GPUFUSE CMAKE SAMPLES
# The gpufuse tool as a user meets it, on the files of write_samples. CMake serves as the reader of JSON.
set -euo pipefail
gpufuse=$1 cmake=$2 samples=$3
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
cp "$samples"/bundles/* "$samples"/tensors/* .

die() {
  echo "line ${BASH_LINENO[-2]}: $*"
  cat stdout stderr
  exit 1
}

# expect STATUS TEXT ARGUMENT...: success prints TEXT and no message; a failure prints only a message, with TEXT in it.
expect() {
  local wanted=$1 text=$2 status=0 loud=stdout quiet=stderr
  shift 2
  "$gpufuse" "$@" >stdout 2>stderr || status=$?
  [ "$wanted" = 0 ] || loud=stderr quiet=stdout
  [ "$status" = "$wanted" ] || die "exit status $status, not $wanted"
  [ ! -s $quiet ] || die "$quiet is not empty"
  [ -z "$text" ] || grep -qF -- "$text" $loud || die "$loud lacks: $text"
}

# json FILE PATTERN KEY...: the value at the keys matches the pattern.
json() {
  local file=$1 pattern=$2
  shift 2
  echo "file(READ $file text)
        string(JSON value GET \"\${text}\" $*)
        file(WRITE value \"\${value}\")" >query.cmake
  "$cmake" -P query.cmake
  grep -qxE -- "$pattern" value || die "$* is $(cat value), not $pattern"
}

number='[0-9][0-9.e+-]*'

# Usage
expect 0 'gpufuse run net.gfb --input' --help
expect 0 '--trace FILE' bench --help
expect 0 'gpufuse ' --version
expect 2 'name a command'
expect 2 "did you mean 'bench'" bnech sample.gfb
expect 2 "did you mean '--output-dir'" run sample.gfb --output_dir=out
expect 2 'needs --output-dir' run sample.gfb
expect 2 'needs a bundle' info
expect 2 'takes no --profile' info sample.gfb --profile
expect 2 'needs a value' bench sample.gfb --runs
expect 2 "not '1.5'" bench sample.gfb --runs 1.5
expect 2 'NAME=FILE' run sample.gfb --input x8.npy --output-dir out
expect 2 'given twice' run sample.gfb --input x=x8.npy x=x8.npy --output-dir out

# run
expect 0 '' run sample.gfb --input x=x64.npy --output-dir 'new folder/out'
cmp 'new folder/out/output_0.npy' y64.npy
grep -qaF "'|b1', 'fortran_order': False, 'shape': (0, 2)" 'new folder/out/output_2.npy'
expect 0 '' run --output-dir=out --input x=<(cat x8.pb) sample.gfb --from-source --device 0
cmp out/output_0.npy y8.npy
expect 0 '' run names.gfb --input spare=x=x8.npy --output-dir out
"$gpufuse" run sample.gfb --input x=x8.npy --output-dir out --verbose 2>stderr
grep -qF 'passed over nvidia:sm_90: it needs an NVIDIA device' stderr

# A failed run leaves the earlier outputs, and nothing else.
head -c 1000 sample.gfb >truncated.gfb
expect 1 'truncated' run truncated.gfb --input x=x64.npy --output-dir out
expect 1 'No such file' run absent.gfb --input x=x64.npy --output-dir out
expect 1 'absent.npy' run sample.gfb --input x=absent.npy --output-dir out
expect 1 "did you mean 'spare'" run sample.gfb --input sprae=x8.npy --output-dir out
expect 1 "holds float64, but the input 'x' is float32" run sample.gfb --input x=doubles.npy --output-dir out
expect 1 "float32[2,4] (batch=1,n=8); or 'x' float32[16,4]" run sample.gfb --input x=y8.npy --output-dir out
expect 1 'add --input x=FILE' run sample.gfb --output-dir out
expect 1 'forbidden' run sample.gfb --input x=x64.npy --output-dir out --no-source
expect 1 "no OpenCL device matches 'abacus'" run sample.gfb --input x=x64.npy --output-dir out --device abacus
expect 1 'cannot make the folder' run sample.gfb --input x=x64.npy --output-dir x8.npy/out
rm out/output_2.npy && mkdir out/output_2.npy
expect 1 'cannot write out/output_2.npy' run sample.gfb --input x=x64.npy --output-dir out
cmp out/output_0.npy y8.npy
[ "$(echo out/*)" = 'out/output_0.npy out/output_1.npy out/output_2.npy' ]

# devices and info, also with no driver
expect 0 '(default)' devices
expect 0 '' devices --json
json stdout 0 0 index
expect 0 'chosen for' info sample.gfb
expect 0 'writes output y  float32[64]' info sample.gfb --dim n=64 --units
expect 0 '' info sample.gfb --json --units
json stdout 4 dispatches
json stdout source targets 0 kind
json stdout cubin targets 1 kind
json stdout OFF targets 1 devices 0 suits
json stdout doubled targets 0 units 0 arguments 2 name
json stdout 6 targets 0 units 0 arguments 2 id
json stdout cat,dog metadata labels
mkdir no-drivers
OCL_ICD_VENDORS=no-drivers/ expect 1 'no OpenCL driver' devices
OCL_ICD_VENDORS=no-drivers/ expect 1 'no OpenCL driver' bench sample.gfb
OCL_ICD_VENDORS=no-drivers/ expect 0 'No target can run here' info sample.gfb

# Names stay text.
expect 0 '"quoted" \ \x1b[2J \xc2\x9b \xff café' info names.gfb
expect 0 '"\"quoted\" \\ \u001b[2J \u009b \ufffd café"' info names.gfb --json
json stdout spare=x inputs 0 name
json stdout bird metadata label19
expect 0 'and 13 more' info names.gfb

# bench
expect 0 'add_table' bench sample.gfb --seconds 0.01 --profile --cache-dir cache
expect 0 '' bench sample.gfb --runs 20 --json --profile --trace trace.json --cache-dir cache --no-source
for key in context_ms load_ms first_run_ms median_ms scratch_bytes; do json stdout "$number" $key; done
json stdout '.+' device
json stdout 20 identical_runs
json stdout 1 cached_programs
json stdout "$number" profile 3 flops_per_second
json stdout "$number" profile 3 floor_ms
json trace.json scale traceEvents 4 name
json trace.json "$number" traceEvents 4 dur
expect 1 "other bits than the first run in the output 'ticket'" bench counting.gfb --runs 3
expect 1 "no shape set has 'n=9'" bench sample.gfb --dim n=9
