/* An ordered set of variables, slowest first: the rows of a GEMM, say, or the columns of a reduction. */
#ifndef IR_AXES_H
#define IR_AXES_H

#include "ir/rewrite.h"
#include "ir/sizes.h"

typedef struct {
  int slot;
  int64_t extent; /* at most */
  Expr size;      /* NULL where it is fixed */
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
int64_t axes_size(const Axes *axes);             /* at most */
Expr axes_count(Graph *graph, const Axes *axes); /* the same at the real sizes */
bool axes_are_ranged(const Axes *axes);
int64_t axes_likely(const Axes *axes); /* for estimates: at the likely sizes, and at least 1 */

static inline Axis axis_of_size(int slot, Expr size) {
  return (Axis){slot, size_bound(size), ex_is_const(size) ? NULL : size};
}
static inline Expr axis_size(Graph *graph, Axis axis) { return axis.size ? axis.size : ex_index(graph, axis.extent); }
static inline int64_t axis_likely(Axis axis) { return axis.size ? size_likely(axis.size) : axis.extent; }
static inline Expr axis_var(Graph *graph, Axis axis) { return ex_var_below(axis.slot, axis_size(graph, axis)); }
int64_t axis_alignment(Axis axis); /* the largest power of two that always divides its size */

static inline Axis axes_last(const Axes *axes) {
  return axes->count ? axes->at[axes->count - 1] : (Axis){-1, .extent = 1};
}

/* The row-major position of the variables, and the bindings that undo it. */
Expr axes_position(Graph *graph, const Axes *axes);
void bind_axes(Bindings *bindings, const Axes *axes, Expr position);

#endif
