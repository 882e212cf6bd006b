#ifndef TESTS_KERNELS_RANDOM_RANGES_H
#define TESTS_KERNELS_RANDOM_RANGES_H

#include "onnx/model.h"

/* A model of `parts` random chains of operators that take any sizes. Its dimensions are named as check_kernels wants.
 */
OnnxModel *random_ranges(Context *ctx, uint64_t seed, int parts);

#endif
