#ifndef OPS_BRANCH_H
#define OPS_BRANCH_H

#include "ir/graph.h"

/* How a result of an If came about. The first of each pair is for a condition that holds. */
typedef struct Choice {
  Expr condition;
  Tensor *results[2];
  const Origin *origins[2]; /* the If's, within that branch */
} Choice;

/* Reads each only if it is the one. NULL if the two are too different. */
Tensor *chosen_tensor(Expr condition, Tensor *then, Tensor *otherwise);

#endif
