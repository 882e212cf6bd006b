/* A group of maps as a batch of matrices that it reads column by column, and writes row by row. */
#ifndef STEP_TRANSPOSITION_H
#define STEP_TRANSPOSITION_H

#include "step/hook.h"

typedef struct {
  const Tensor *result;
  Axes batch, rows, columns;
  Expr loaded;  /* the part of the result that reads such operands */
  Expr rest;    /* the result, with that part in SLOT_RESULT */
  int64_t area; /* the elements that a work-group takes through local memory at a time */
} Transposition;

/* NULL unless the group is one, and the device gains by knowing that. `order` is that of its result. */
const Transposition *transposition_of(Planner *p, const Group *group, const Axes *order);

#endif
