/* Shape arithmetic. A model computes sizes in small tensors, from the result of Shape. Where that has a ranged size,
 * they cannot be evaluated, but their elements are formulas. */
#ifndef OPS_SHAPE_VALUES_H
#define OPS_SHAPE_VALUES_H

#include "ir/graph.h"

/* An integer tensor with those elements, row-major: a constant if they all are. */
Tensor *tensor_of_sizes(Graph *graph, Type type, Shape shape, const Expr *sizes);

/* NULL unless the element is a whole number that the loader can compute from the dimensions. */
Expr element_as_size(Tensor *t, int64_t position);

/* That size, or else the element as an index with loads in it. */
Expr element_as_index(Tensor *t, int64_t position);

/* The same tensor with its arithmetic done as far as it can be, so that one that only has fixed sizes is constant. */
Tensor *with_sizes_folded(Tensor *t);

/* A ranged size that a tensor depends on, if it is not constant and reads no input. */
Expr ranged_source(Tensor *t);

#endif
