/* What scans and sorts share: both work on lines along the last axis of their root. */
#ifndef STEP_LINE_H
#define STEP_LINE_H

#include "step/hook.h"

static inline int64_t line_length(const Tensor *t) { return t->shape.rank ? t->shape.dim[t->shape.rank - 1] : 1; }
static inline int64_t count_lines(const Tensor *t) { return tensor_elements(t) / line_length(t); }

Expr real_line_length(const Tensor *t);
Expr count_real_lines(const Tensor *t); /* 0 where they are empty */

/* load(row, column) for lines of `loaded` elements, store(row, column, result), and their Number and LENGTH. */
void add_line_hooks(Planner *p, Step *step, Expr loaded);
void add_line_load(Planner *p, Step *step, const char *name, Expr loaded, int lanes); /* another such load */
void add_line_store(Planner *p, Step *step, int lanes);                               /* that store alone */

HookBuilder begin_line(Planner *p, Step *step, const char *name, Expr length, int lanes); /* name(row, column) */

typedef struct {
  Hook *hook;
  Expr left, right;
} PairHook;

PairHook begin_pair_hook(Planner *p, Step *step, const char *name, Type type, int lanes); /* name(left, right) */

/* name(left, right): whether a sort puts left strictly first. NaN is the largest. */
void add_comparison(Planner *p, Step *step, const char *name, int lanes);

Buffer *new_sorting_space(Planner *p, const Tensor *sort, Type type, int64_t length); /* so long for each line */

#endif
