#ifndef REWRITE_BRANCHES_H
#define REWRITE_BRANCHES_H

#include "ir/graph.h"

/* After the passes, whose tensors have ids from `first_new` on. */
void share_between_branches(Graph *graph, int first_new);

#endif
