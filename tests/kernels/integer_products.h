/* MatMulInteger and ConvInteger at random sizes and types, with both operands and their zero points as inputs. */
#ifndef TESTS_INTEGER_PRODUCTS_H
#define TESTS_INTEGER_PRODUCTS_H

#include "ir/graph.h"
#include "onnx/model.h"

const OnnxModel *integer_products(Context *ctx, uint64_t seed, int parts);

/* Bytes named low_..., high_... or either_... become their type's least or greatest value. Others stay as they are. */
void push_to_extremes(const Tensor *input, void *data);

#endif
