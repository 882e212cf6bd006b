#ifndef TESTS_RANDOM_GRAPH_H
#define TESTS_RANDOM_GRAPH_H

#include "ir/graph.h"

/* `parts` unrelated graphs of arithmetic, views, reductions and products, the same for the same seed. */
Graph *random_graph(Context *ctx, uint64_t seed, int parts);

#endif
