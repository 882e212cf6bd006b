#!/bin/sh
# usage: dot_products.sh CHECK_KERNELS
# Products of bytes are exact through each maker's extension, with stand-ins for its functions. `amd` keeps the model's
# signs, so it reaches the forms that an extension lacks too.
set -eu
check_kernels=$1
cd "$(dirname "$0")"

# check EXTENSION SPOIL. Oclgrind's compiler defines Arm's macros of itself.
check() {
  OCLGRIND_BUILD_OPTIONS="-U$arm -U$arm_accumulating -D$1 -DMAKERS_DOT -DSPOIL=$2 -include stand_ins.h" \
    ../under_oclgrind.sh "$check_kernels" amd fp32 1 signs.onnxtxt
}

arm=cl_arm_integer_dot_product_int8 arm_accumulating=cl_arm_integer_dot_product_accumulate_int8
for extension in $arm $arm_accumulating cl_qcom_dot_product8; do
  check "$extension" 0
  check "$extension" 1 | grep -q 'is off by' || { echo "$extension is not used" && exit 1; }
done
