/* Reductions, searches, scans and softmax. */
#include <math.h>

#include "ir/print.h"
#include "ops/counted.h"

static AxisSet reduced_axes(const Node *n) {
  int rank = rank_of(n->in[0]);
  AxisSet axes = checked_axes(n, input_or_attr(n, 1, "axes"), rank);
  return attr_flag(n, "noop_with_empty_axes", false) || axes ? axes : axes_between(0, rank);
}

static Reduction read_reduction(const Node *n) {
  return reduction_over(n->graph, n->in[0]->shape, reduced_axes(n), attr_flag(n, "keepdims", true));
}

static void set_reduced(Node *n, const Reduction *r, Op combine, Expr body) {
  n->out[0] = tensor_reduce(n->in[0]->type, r->shape, r->inner, combine, body);
}

static Expr as_float(Expr x) { return type_is_float(x->type) ? x : ex_cast(x, TYPE_F32); }

static void set_function_of_sum(Node *n, const Reduction *r, Op function, Expr body) {
  Tensor *sum = reduce(r, OP_ADD, body);
  n->out[0] = filled(n->in[0]->type, r->shape, ex_unary(function, load_each(sum)));
}

void lower_reduce(Node *n) {
  Reduction r = read_reduction(n);
  Expr x = ex_load(n->in[0], r.at);
  if (x->type == TYPE_BOOL)
    n->out[0] = converted(reduce(&r, (Op)n->variant, ex_cast(x, TYPE_U8)), TYPE_BOOL);
  else
    set_reduced(n, &r, (Op)n->variant, x);
}

void lower_reduce_l1(Node *n) {
  Reduction r = read_reduction(n);
  set_reduced(n, &r, OP_ADD, ex_abs(ex_load(n->in[0], r.at)));
}

void lower_reduce_sum_square(Node *n) {
  Reduction r = read_reduction(n);
  set_reduced(n, &r, OP_ADD, ex_square(ex_load(n->in[0], r.at)));
}

void lower_reduce_l2(Node *n) {
  Reduction r = read_reduction(n);
  set_function_of_sum(n, &r, OP_SQRT, ex_square(as_float(ex_load(n->in[0], r.at))));
}

void lower_reduce_log_sum(Node *n) {
  Reduction r = read_reduction(n);
  set_function_of_sum(n, &r, OP_LOG, as_float(ex_load(n->in[0], r.at)));
}

void lower_reduce_mean(Node *n) {
  Reduction r = read_reduction(n);
  Expr x = ex_load(n->in[0], r.at);
  if (type_is_integer(x->type)) x = ex_cast(x, type_is_signed(x->type) ? TYPE_I64 : TYPE_U64);
  n->out[0] = reduce_mean(&r, n->in[0]->type, x);
}

/* What to subtract before exp so that it cannot overflow. Subtracting an infinity would give NaN. */
static Expr finite_shift(Expr maximum) {
  return ex_select(ex_lt(ex_abs(maximum), ex_like(maximum, INFINITY)), maximum, ex_like(maximum, 0));
}

void lower_reduce_log_sum_exp(Node *n) {
  Reduction r = read_reduction(n);
  Expr x = as_float(ex_load(n->in[0], r.at)), shift = finite_shift(load_each(reduce(&r, OP_MAX, x)));
  Tensor *sum = reduce(&r, OP_ADD, ex_exp(ex_sub(x, shift)));
  n->out[0] = filled(n->in[0]->type, r.shape, ex_add(ex_unary(OP_LOG, load_each(sum)), shift));
}

/* The extreme, then the first or last position that holds it. NaN is more extreme than any number. */
Tensor *position_of_extreme(Tensor *x, AxisSet axes, bool keep_axes, Op extreme, bool last) {
  Reduction r = reduction_over(x->graph, x->shape, axes, keep_axes);
  Expr value = ex_load(x, r.at), found = ex_eq(value, load_each(reduce(&r, extreme, value)));
  if (type_is_float(x->type)) found = ex_or(found, ex_is_nan(value));
  Expr position = coords_flatten(x->graph, coords_inner(x->graph, r.shape, r.inner), &r.inner);
  Expr none = last ? ex_index(x->graph, 0) : shape_count(x->graph, &r.inner);
  return reduce(&r, last ? OP_MAX : OP_MIN, ex_cast(ex_select(found, position, none), TYPE_I64));
}

void lower_arg_extreme(Node *n) {
  int axis = attr_axis(n, "axis", 0, rank_of(n->in[0]));
  REQUIRE(n, demand_at_least(size_of(n->in[0], axis), 1), "axis %d is empty", axis);
  n->out[0] = position_of_extreme(n->in[0], one_axis(axis), attr_flag(n, "keepdims", true), (Op)n->variant,
                                  attr_flag(n, "select_last_index", false));
}

/* Before opset 13 the input is taken as a matrix whose rows start at the axis. */
static AxisSet softmax_axes(const Node *n) {
  int rank = rank_of(n->in[0]);
  if (n->opset >= 13) return one_axis(attr_axis(n, "axis", -1, rank));
  return axes_between(attr_axis(n, "axis", 1, rank), rank);
}

void lower_softmax(Node *n) { n->out[0] = softmax(n->in[0], softmax_axes(n), n->in[0]->type); }
void lower_log_softmax(Node *n) { n->out[0] = log_softmax(n->in[0], softmax_axes(n), n->in[0]->type); }

void lower_hardmax(Node *n) {
  Tensor *x = n->in[0];
  AxisSet axes = softmax_axes(n);
  Tensor *first = position_of_extreme(x, axes, true, OP_MAX, false);
  Coords at = tensor_coords(x);
  Expr position = ex_index(n->graph, 0);
  for (int i = 0; i < at.rank; i++)
    if (has_axis(axes, i)) position = ex_add(ex_mul(position, size_of(x, i)), at.at[i]);
  n->out[0] = filled(x->type, x->shape, ex_eq(ex_cast(position, TYPE_I64), load_broadcast(first, at)));
}

void lower_cumulative(Node *n) {
  Tensor *x = n->in[0];
  int axis = checked_axis(n, constant_int(n, n->in[1], "the axis"), rank_of(x)), last = rank_of(x) - 1;
  Expr size = size_of(x, axis), end = ix_add(size, -1);
  bool reverse = attr_flag(n, "reverse", false);
  Shape rows = shape_moved(x->shape, axis, last);
  Coords at = coords_moved(coords_over(n->graph, rows), last, axis);
  Expr step = ix_add(at.at[axis], attr_flag(n, "exclusive", false) ? -1 : 0);
  Expr body = load_or(ix_inside(step, size), x, coords_with(at, axis, reverse ? ex_sub(end, step) : step),
                      ex_identity(n->graph, (Op)n->variant, value_type(x->type)));
  Tensor *scan = tensor_scan(x->type, rows, (Op)n->variant, body);
  at = tensor_coords(x);
  if (reverse) at.at[axis] = ex_sub(end, at.at[axis]);
  n->out[0] =
      axis == last && !reverse ? scan : tensor_map(x->type, x->shape, ex_load(scan, coords_moved(at, axis, last)));
}

static Expr log_add_exp(Expr a, Expr b) {
  Expr larger = ex_max(a, b), gap = ex_sub(ex_min(a, b), larger);
  return ex_select(ex_is_nan(gap), larger, ex_add(larger, ex_unary(OP_LOG1P, ex_exp(gap))));
}

/* No one shift suits every prefix, so prefixes double in length, each step a stable sum of two. */
void lower_log_cum_sum_exp(Node *n) {
  Tensor *x = n->in[0];
  int axis = attr_axis(n, "axis", 0, rank_of(x));
  Coords at = tensor_coords(x);
  for (int64_t reach = 1; reach < size_of(x, axis)->hi; reach *= 2) {
    Expr here = load_each(x), back = ix_add(at.at[axis], -reach);
    Expr earlier = load_or(ix_inside(back, size_of(x, axis)), x, coords_with(at, axis, back), ex_like(here, -INFINITY));
    x = tensor_map(here->type, x->shape, log_add_exp(earlier, here));
  }
  n->out[0] = converted(x, n->in[0]->type);
}

void lower_top_k(Node *n) {
  Tensor *x = n->in[0];
  int axis = attr_axis(n, "axis", -1, rank_of(x)), last = rank_of(x) - 1;
  Expr size = size_of(x, axis);
  Expr k = n->in[1] ? counted_size(n, value_operand(n, n->in[1], "K"), 0, size, "K")
                    : ex_index(n->graph, attr_int(n, "k", REQUIRED, 0, size->hi));
  REQUIRE(n, k->hi >= 0 && k->lo <= size->hi && demand_at_least(k, 0) && demand(ex_le(k, size)),
          "K is %s, but the axis has size %s", expr_string(k), expr_string(size));
  attr_flag(n, "sorted", true);
  Shape rows = shape_moved(x->shape, axis, last);
  Expr body = ex_load(x, coords_moved(coords_over(n->graph, rows), last, axis));
  Tensor *positions = axis_moved(tensor_sort(rows, k, attr_flag(n, "largest", true), body), last, axis);
  Expr position = ix_nearest(ex_cast(load_each(positions), TYPE_INDEX), ix_at_least(size, 1));
  n->out[0] = tensor_map(x->type, positions->shape, ex_load(x, coords_with(tensor_coords(positions), axis, position)));
  n->out[1] = positions;
}
