/* Runs expressions over a space of coordinates on the host, a row at a time, so that interpreting costs little. */
#ifndef IR_SWEEP_H
#define IR_SWEEP_H

#include "ir/graph.h"

enum { SWEEP_ROOTS = 2 };

/* `count` values: at[0], at[step], ... */
typedef struct {
  const Scalar *at;
  int step;
} Row;

typedef struct {
  int rank; /* the variables in slots 0 to rank - 1 */
  int64_t extent[AXIS_SLOTS];
  bool in_order; /* row-major, where any order will not do */
  Expr roots[SWEEP_ROOTS];
  const Map *data; /* from each tensor that is loaded to its elements */
  void (*visit)(void *user, const Row rows[SWEEP_ROOTS], int count);
  void *user;
} Sweep;

void sweep(const Sweep *sweep);

#endif
