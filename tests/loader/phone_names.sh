#!/bin/bash
# usage: phone_names.sh GPUFUSE PHONE_DRIVER
# With libraries that hold no OpenCL under its usual names, the loader finds the driver under those that phones use.
set -euo pipefail
gpufuse=$1 phone_driver=$2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
REAL_OPENCL=$(realpath "$(cc -print-file-name=libOpenCL.so.1)")
export REAL_OPENCL

for name in libOpenCL.so.1 libOpenCL.so; do cc -shared -x c /dev/null -o "$scratch/$name"; done
devices() { LD_LIBRARY_PATH=$scratch "$gpufuse" devices >"$scratch/log" 2>&1; }
if devices; then exit 1; fi
grep "the OpenCL library is missing" "$scratch/log"

# found_as NAME LIBRARY
found_as() {
  ln -s "$2" "$scratch/$1"
  devices
  rm "$scratch/$1"
}
for name in libGLES_mali.so libmali.so libmali.so.1 libPVROCL.so; do found_as $name "$REAL_OPENCL"; done
for name in libOpenCL-pixel.so libOpenCL-car.so; do found_as $name "$phone_driver"; done
