#ifndef IR_VERIFY_H
#define IR_VERIFY_H

#include "ir/graph.h"

/* Fails with an internal error, naming the node, where a tensor breaks a rule of ir/graph.h. */
void verify_graph(Graph *graph);

#endif
