/* An ordered set of variables, slowest first: the rows of a GEMM, say, or the columns of a reduction. */
#ifndef IR_AXES_H
#define IR_AXES_H

#include "ir/rewrite.h"

typedef struct {
  int slot;
  int64_t extent;
} Axis;

/* Axes of extent 1 are left out. */
typedef struct {
  int count;
  Axis at[AXIS_SLOTS];
} Axes;

Axes axes_of(const Shape *shape, int first_slot);
Axes axes_of_domain(const Tensor *t); /* its own, and then those that it sums */
Axes axes_among(const Axes *axes, Slots slots);
Axes axes_trailing(const Axes *axes, int count);
Axes axes_join(const Axes *first, const Axes *second);
bool axes_equal(const Axes *a, const Axes *b);
Slots axes_slots(const Axes *axes);
int64_t axes_size(const Axes *axes);
static inline Axis axes_last(const Axes *axes) { return axes->count ? axes->at[axes->count - 1] : (Axis){-1, 1}; }

/* The row-major position of the variables, and the bindings that undo it. */
Expr axes_position(Graph *graph, const Axes *axes);
void bind_axes(Bindings *bindings, const Axes *axes, Expr position);

#endif
