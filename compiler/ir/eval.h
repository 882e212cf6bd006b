/* The host evaluator: folds constants, packs weights, and is the oracle for fusion and kernels. */
#ifndef IR_EVAL_H
#define IR_EVAL_H

#include "ir/graph.h"

/* The most that one tensor computed at compile time may hold, and the most elements that it may visit. */
#define MAX_FOLDED_BYTES ((int64_t)1 << 32)
#define MAX_FOLDED_WORK ((int64_t)1 << 36)

/* A tensor's elements, row-major, computed now and kept in t->data. Any input that it depends on must have been given
 * its `data`. Tensors on the way are computed and dropped. */
const void *evaluate(Tensor *t);

/* The same in a block that the caller owns, and nothing kept. */
void *evaluate_block(Tensor *t);

/* Computes those of the roots that have no `data`, in one pass, and keeps nothing. `visit` gets each tensor that is
 * computed, on the way too, before any other reads it, and may change its elements. */
typedef void (*TensorVisitor)(void *user, const Tensor *t, void *elements);
void evaluate_each(const Tensors *roots, TensorVisitor visit, void *user);

Scalar element_get(Type type, const void *data, int64_t position);
void element_set(Type type, void *data, int64_t position, Scalar value);

#endif
