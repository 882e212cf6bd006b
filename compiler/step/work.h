/* A group as the families see it. Its results get one layout, whichever family then computes them. */
#ifndef STEP_WORK_H
#define STEP_WORK_H

#include "step/attention.h"
#include "step/gemm.h"
#include "step/transposition.h"

/* Passes over the columns of each row. */
typedef struct {
  const Group *group;
  Axes rows, columns; /* each in the order in which the main load lies in memory */
  const Pass *passes;
  int pass_count;
  bool along_rows; /* vectors run along the rows, as they do for a pool over channels-last data */
} RowReduction;

/* The most terms of a reduction that still count as a window. */
enum { LARGEST_WINDOW = 64 };

/* Whether a sum of that type can be a vector. */
static inline bool sums_in_vectors(Type type) {
  return type == TYPE_F32 || (type_is_integer(type) && register_type(type) == TYPE_I32);
}

/* Each view is NULL where the group cannot be seen that way. A thin contraction is both a GEMM and a reduction. */
typedef struct {
  const Group *group;
  const Gemm *gemm;
  const RowReduction *reduction;
  const Attention *attention;
  const Transposition *transposition;
  const Exprs *accesses; /* of a group of maps alone: its values, and each output as a load of itself */
  Axes order;            /* of the domain, in which results lie in memory */
  Expr flops;
} Work;

const Work *work_of(Planner *p, const Group *group);
bool work_is_ranged(const Work *work); /* whether any axis that it runs over is */

static inline bool has_root(const Work *work, TensorKind kind) {
  return work->group->root && work->group->root->kind == kind;
}

#endif
