#!/bin/sh
# usage: any_size.sh CHECK_KERNELS
# Rows are right with several sub-groups to each, and with a size of those that divides neither a row nor a group.
set -eu
check_kernels=$1
cd "$(dirname "$0")"

# check SIZE SPOIL
check() {
  OCLGRIND_BUILD_OPTIONS="-DSUBGROUPS -D__opencl_c_subgroups -DSIZE=$1 -DSPOIL=$2 -include stand_ins.h" \
    ../under_oclgrind.sh "$check_kernels" mali fp32 1 rows.onnxtxt
}

for size in 8 12; do check $size 0; done
check 8 1 | grep -q 'is off by' || { echo 'sub-groups are not used' && exit 1; }
