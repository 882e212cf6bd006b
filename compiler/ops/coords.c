/* The part of ops/build.h that makes no tensor: shapes, coordinates and expressions. */
#include <math.h>

#include "ir/polynomial.h"
#include "ir/print.h"
#include "ir/rewrite.h"
#include "ops/counted.h"
#include "ops/shape_values.h"

Expr size_of(const Tensor *t, int axis) { return shape_size(t->graph, &t->shape, axis < 0 ? axis + rank_of(t) : axis); }

const char *advice_on_range(Expr size) {
  Context *ctx = size->graph->ctx;
  Text names = {.ctx = ctx};
  if (size->has_turn) return "it must not change with the turn of a loop";
  Exprs nodes = ex_nodes(size);
  for (int i = 0; i < nodes.count; i++) {
    if (nodes.at[i]->op != OP_COUNT) continue;
    Tensor *value = size->graph->counts.at[nodes.at[i]->slot].value;
    if (!value->reads_input) return advice_on_range(ranged_source(value));
    return format(ctx, "node '%s' takes that size from %s", value->origin->node, advice_on_input(value));
  }
  for (int i = 0; i < nodes.count; i++)
    if (nodes.at[i]->op == OP_DIM)
      text_printf(&names, "%s'%s'", names.length ? " and " : "", size->graph->dimensions.at[nodes.at[i]->slot].name);
  return format(ctx, "give %s single sizes in place of a range", names.length ? text_string(&names) : "the dimensions");
}

int64_t dim_of(const Tensor *t, int axis) {
  Expr size = size_of(t, axis);
  if (ex_is_const(size)) return size->lo;
  fail(t->graph->ctx, "axis %d of '%s', of shape %s, must have a fixed size here; %s",
       axis < 0 ? axis + rank_of(t) : axis, t->name ? t->name : t->origin->node, shape_text(t->graph, t->shape),
       advice_on_range(size));
}

Expr common_size(Expr a, Expr b) {
  if (!demand_equal(a, b)) return NULL;
  return ex_is_const(b) ? b : a;
}

const char *shape_text(Graph *graph, Shape shape) { return shape_formula(graph->ctx, &shape); }

Shape shape_part(Shape shape, int first, int end) {
  Shape part = {0};
  for (int i = first; i < end; i++) shape_copy_axis(&part, part.rank++, &shape, i);
  return part;
}

Shape shape_join(Context *ctx, Shape a, Shape b) {
  for (int i = 0; i < b.rank; i++) shape_append_axis(ctx, &a, &b, i);
  return a;
}

Shape shape_with(Shape shape, int axis, int64_t dim) {
  shape.dim[axis] = dim;
  shape.size[axis] = NULL;
  return shape;
}

Shape shape_with_size(Shape shape, int axis, Expr size) {
  shape_set_size(&shape, axis, size);
  return shape;
}

/* Which axis comes to lie at `axis` when one moves and the others keep their order. */
static int moved_from(int axis, int from, int to) {
  if (axis == to) return from;
  return axis + (axis >= from && axis < to) - (axis <= from && axis > to);
}

Shape shape_moved(Shape shape, int from, int to) {
  Shape moved = shape;
  for (int i = 0; i < shape.rank; i++) shape_copy_axis(&moved, i, &shape, moved_from(i, from, to));
  return moved;
}

Shape shape_broadcast(Graph *graph, Shape a, Shape b) {
  Shape result = a.rank >= b.rank ? a : b;
  for (int i = 1; i <= a.rank && i <= b.rank; i++) {
    Expr x = shape_size(graph, &a, a.rank - i), y = shape_size(graph, &b, b.rank - i);
    Expr size = ex_is(x, 1) ? y : ex_is(y, 1) ? x : common_size(x, y);
    if (!size) fail(graph->ctx, "shapes %s and %s do not broadcast", shape_text(graph, a), shape_text(graph, b));
    shape_set_size(&result, result.rank - i, size);
  }
  return result;
}

Expr shape_span(const Tensor *t, int first, int end) {
  Shape part = shape_part(t->shape, first, end);
  return shape_count(t->graph, &part);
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
    if (is_single(t, i)) own.at[i] = ex_index(t->graph, 0);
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

/* A root is much faster than a power, and can be exact where a size is made of it. They differ at -0 and -infinity. */
static Expr power_of_a_half(Expr x) {
  Expr is_lowest = ex_le(x, ex_lowest(x->graph, x->type));
  return ex_abs(ex_sqrt(ex_select(is_lowest, ex_abs(x), x)));
}

Expr ex_power(Expr x, double exponent) {
  if (exponent == 0.5) return power_of_a_half(x);
  if (exponent == -0.5) return ex_inverse(power_of_a_half(x));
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

Expr ix_nearest(Expr x, Expr size) { return ex_min(ix_at_least(x, 0), ix_add(size, -1)); }

Expr ix_reflect(Expr x, Expr size) {
  if (ex_is(size, 1)) return ex_index(x->graph, 0);
  Expr period = ix_mul(ix_add(size, -1), 2);
  bool one_bounce = never_negative(ix_add(ex_add(x, size), -1)) && never_negative(ex_sub(period, x));
  Expr folded = one_bounce ? ex_max(x, ix_mul(x, -1)) : size_mod(x, period);
  return ix_nearest(ex_min(folded, ex_sub(period, folded)), size);
}

Expr ix_from_end(Expr value, Expr size) {
  Expr index = ex_cast(value, TYPE_INDEX);
  return ex_select(ix_below(index, 0), ex_add(index, size), index);
}
