/* The evaluator's fast way through a contraction of float32 or int32, which is nearly all the work in a whole network.
 */
#ifndef IR_EVAL_GEMM_H
#define IR_EVAL_GEMM_H

#include "ir/graph.h"

/* `data` maps each tensor that is loaded to its elements. Does nothing, and returns false, where t is no such
 * contraction or would not gain. */
bool evaluate_as_gemm(const Tensor *t, const Map *data, void *out);

#endif
