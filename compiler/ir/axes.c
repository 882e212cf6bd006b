#include "ir/axes.h"

#include "ir/polynomial.h"

Axes axes_of(const Shape *shape, int first_slot) {
  Axes axes = {0};
  for (int i = 0; i < shape->rank; i++)
    if (shape->dim[i] != 1) axes.at[axes.count++] = (Axis){first_slot + i, shape->dim[i], shape->size[i]};
  return axes;
}

Axes axes_of_domain(const Tensor *t) {
  Axes outer = axes_of(&t->shape, 0), inner = axes_of(&t->inner, t->shape.rank);
  return axes_join(&outer, &inner);
}

Axes axes_among(const Axes *axes, Slots slots) {
  Axes some = {0};
  for (int i = 0; i < axes->count; i++)
    if (has_slot(slots, axes->at[i].slot)) some.at[some.count++] = axes->at[i];
  return some;
}

Axes axes_trailing(const Axes *axes, int count) {
  Axes last = {0};
  for (int i = axes->count - count; i < axes->count; i++) last.at[last.count++] = axes->at[i];
  return last;
}

Axes axes_join(const Axes *first, const Axes *second) {
  Axes both = *first;
  for (int i = 0; i < second->count; i++) both.at[both.count++] = second->at[i];
  return both;
}

bool axes_equal(const Axes *a, const Axes *b) {
  for (int i = 0; i < a->count && i < b->count; i++)
    if (a->at[i].slot != b->at[i].slot || a->at[i].extent != b->at[i].extent || a->at[i].size != b->at[i].size)
      return false;
  return a->count == b->count;
}

Slots axes_slots(const Axes *axes) {
  Slots slots = 0;
  for (int i = 0; i < axes->count; i++) slots |= one_slot(axes->at[i].slot);
  return slots;
}

int64_t axes_size(const Axes *axes) {
  int64_t size = 1;
  for (int i = 0; i < axes->count; i++)
    if (__builtin_mul_overflow(size, axes->at[i].extent, &size)) return INT64_MAX;
  return size;
}

Expr axes_count(Graph *graph, const Axes *axes) {
  if (!axes_are_ranged(axes)) return ex_index(graph, axes_size(axes));
  Expr count = ex_index(graph, 1);
  for (int i = 0; i < axes->count; i++) count = ex_mul(count, axis_size(graph, axes->at[i]));
  return count;
}

bool axes_are_ranged(const Axes *axes) {
  for (int i = 0; i < axes->count; i++)
    if (axes->at[i].size) return true;
  return false;
}

int64_t axes_likely(const Axes *axes) {
  if (!axes_are_ranged(axes)) return axes_size(axes);
  int64_t size = 1;
  for (int i = 0; i < axes->count; i++) size *= axis_likely(axes->at[i]);
  return size;
}

int64_t axis_alignment(Axis axis) { return axis.size ? index_alignment(axis.size) : axis.extent & -axis.extent; }

Expr axes_position(Graph *graph, const Axes *axes) {
  Expr position = ex_index(graph, 0);
  for (int i = 0; i < axes->count; i++) {
    position = ex_mul(position, axis_size(graph, axes->at[i]));
    position = ex_add(position, axis_var(graph, axes->at[i]));
  }
  return position;
}

void bind_axes(Bindings *bindings, const Axes *axes, Expr position) {
  for (int i = axes->count - 1; i >= 0; i--) {
    Axis axis = axes->at[i];
    if (axis.size) {
      Axes slower = *axes;
      slower.count = i;
      bindings->of[axis.slot] = i ? modulo_by_size(position, axis.size) : position;
      if (i) position = divide_by_size(position, axis.size, axes_size(&slower) - 1);
    } else {
      bindings->of[axis.slot] = i ? ix_mod(position, axis.extent) : position;
      position = ix_div(position, axis.extent);
    }
  }
}
