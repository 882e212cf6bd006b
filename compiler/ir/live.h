/* The part of a graph that is computed at run time. */
#ifndef IR_LIVE_H
#define IR_LIVE_H

#include "ir/rewrite.h"

/* What is computed at run time, each tensor after its operands, and the constants that those read. */
Tensors live_tensors(Graph *graph);

/* How many of those read each tensor, by id; an output counts as a reader. */
int *count_readers(Graph *graph, const Tensors *live);

#endif
