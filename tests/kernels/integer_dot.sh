#!/bin/sh
# Products of bytes through cl_khr_integer_dot_product, where the only device has it, as Intel's CPU runtime does.
set -eu
"$1/gpufuse" devices | grep -q integer-dot || { echo 'skipped: no device has cl_khr_integer_dot_product' && exit 77; }
"$1/check_kernels" portable fp32 2 integers:4:16 "$(dirname "$0")/quantized.onnxtxt"
