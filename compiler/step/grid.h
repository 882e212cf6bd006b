/* Steps that end in kernels/map.cl, which runs independent results over a grid of rows and columns. */
#ifndef STEP_GRID_H
#define STEP_GRID_H

#include "step/hook.h"

int64_t grid_threads(const Machine *machine);

typedef struct {
  Expr rows, columns; /* the columns count vectors */
} Grid;

/* Begins compute(row, column) over the axes in `order`, with the vectors that suit those accesses, of which `reads` are
 * the loads. */
HookBuilder begin_grid_hook(Planner *p, Step *step, const Exprs *accesses, const Exprs *reads, const Axes *order,
                            Grid *grid);

void finish_grid_step(Planner *p, Step *step, Grid grid);

/* A step that fills a buffer with a value that runs over its shape. `group` may be NULL. */
Step *add_fill_step(Planner *p, const Group *group, Buffer *buffer, Expr value);

#endif
