/* The evaluator's fast way through a map that only moves elements, as most packings of weights do. */
#ifndef IR_EVAL_COPY_H
#define IR_EVAL_COPY_H

#include "ir/graph.h"

/* `data` maps each tensor that is loaded to its elements, and `out` is zeroed. Does nothing, and returns false, where t
 * is no such map or would not gain. */
bool evaluate_as_copy(const Tensor *t, const Map *data, void *out);

#endif
