#ifndef FUSE_ORDER_H
#define FUSE_ORDER_H

#include "ir/rewrite.h"

/* The tensors that fusion visits, by how many kernels must come before each, so that the other operands of an epilogue
 * are ready when its contraction runs. Weights are listed, but not what they are made from. Each level (ir/counts.h)
 * comes whole before the next, and `levels` gets each tensor's, by id. */
Tensors fusion_order(Graph *graph, const int **levels);

bool is_weight_or_empty(const Tensor *t);

#endif
