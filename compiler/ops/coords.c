/* The part of ops/build.h that makes no tensor: shapes, coordinates and expressions. */
#include <math.h>

#include "ops/build.h"

Shape shape_part(Shape shape, int first, int end) {
  Shape part = {0};
  for (int i = first; i < end; i++) part.dim[part.rank++] = shape.dim[i];
  return part;
}

Shape shape_join(Context *ctx, Shape a, Shape b) {
  for (int i = 0; i < b.rank; i++) shape_append(ctx, &a, b.dim[i]);
  return a;
}

Shape shape_with(Shape shape, int axis, int64_t dim) {
  shape.dim[axis] = dim;
  return shape;
}

/* Which axis comes to lie at `axis` when one moves and the others keep their order. */
static int moved_from(int axis, int from, int to) {
  if (axis == to) return from;
  return axis + (axis >= from && axis < to) - (axis <= from && axis > to);
}

Shape shape_moved(Shape shape, int from, int to) {
  Shape moved = shape;
  for (int i = 0; i < shape.rank; i++) moved.dim[i] = shape.dim[moved_from(i, from, to)];
  return moved;
}

Shape shape_broadcast(Context *ctx, Shape a, Shape b) {
  Shape result = a.rank >= b.rank ? a : b;
  for (int i = 1; i <= a.rank && i <= b.rank; i++) {
    int64_t x = a.dim[a.rank - i], y = b.dim[b.rank - i];
    if (x != y && x != 1 && y != 1)
      fail(ctx, "shapes %s and %s do not broadcast", shape_string(ctx, &a), shape_string(ctx, &b));
    result.dim[result.rank - i] = x == 1 ? y : x;
  }
  return result;
}

int64_t shape_span(Shape shape, int first, int end) {
  Shape part = shape_part(shape, first, end);
  return shape_elements(&part);
}

Coords coords_over(Graph *graph, Shape shape) { return coords_of(graph, &shape, 0); }
Coords coords_inner(Graph *graph, Shape shape, Shape inner) { return coords_of(graph, &inner, shape.rank); }

Coords coords_part(Coords at, int first, int end) {
  Coords part = {0};
  for (int i = first; i < end; i++) part.at[part.rank++] = at.at[i];
  return part;
}

Coords coords_join(Coords a, Coords b) {
  for (int i = 0; i < b.rank; i++) {
    CHECK(b.at[i]->graph->ctx, a.rank < MAX_RANK);
    a.at[a.rank++] = b.at[i];
  }
  return a;
}

Coords coords_with(Coords at, int axis, Expr index) {
  at.at[axis] = index;
  return at;
}

Coords coords_moved(Coords at, int from, int to) {
  Coords moved = at;
  for (int i = 0; i < at.rank; i++) moved.at[i] = at.at[moved_from(i, from, to)];
  return moved;
}

Expr load_broadcast(Tensor *t, Coords at) {
  Coords own = coords_part(at, at.rank - rank_of(t), at.rank);
  for (int i = 0; i < own.rank; i++)
    if (dim_of(t, i) == 1) own.at[i] = ex_index(t->graph, 0);
  return ex_load(t, own);
}

Expr load_scalar(Tensor *t) {
  Coords origin = {.rank = rank_of(t)};
  for (int i = 0; i < origin.rank; i++) origin.at[i] = ex_index(t->graph, 0);
  return ex_load(t, origin);
}

Expr load_or(Expr guard, Tensor *t, Coords at, Expr otherwise) {
  Expr value = ex_load_if(guard, t, at);
  return ex_is(otherwise, 0) ? value : ex_select(guard, value, otherwise);
}

Expr ex_power(Expr x, double exponent) {
  if (exponent == 1) return x;
  if (exponent == 2) return ex_square(x);
  if (exponent == 3) return ex_mul(ex_square(x), x);
  if (exponent == 4) return ex_square(ex_square(x));
  if (exponent == -1) return ex_inverse(x);
  return ex_binary(OP_POW, x, ex_like(x, exponent));
}

Expr ex_floored_mod(Expr a, Expr b) {
  Expr rest = ex_binary(OP_REM, a, b);
  if (type_is_unsigned(a->type)) return rest;
  Expr zero = type_is_float(a->type) ? ex_select(ex_negative(b), ex_like(a, -0.0), ex_like(a, 0)) : rest;
  Expr signs_differ = ex_binary(OP_XOR, ex_negative(rest), ex_negative(b));
  return ex_select(ex_equals(rest, 0), zero, ex_select(signs_differ, ex_add(rest, b), rest));
}

Expr ix_reflect(Expr x, int64_t size) {
  if (size == 1) return ex_index(x->graph, 0);
  int64_t period = 2 * (size - 1);
  bool one_bounce = x->lo > -size && x->hi <= period;
  Expr folded = one_bounce ? ex_max(x, ix_mul(x, -1)) : ix_mod(x, period);
  return ix_clamp(ex_min(folded, ix_from(period, folded)), 0, size - 1);
}

Expr ix_from_end(Expr value, int64_t size) {
  Expr index = ex_cast(value, TYPE_INDEX);
  return ex_select(ix_below(index, 0), ix_add(index, size), index);
}
