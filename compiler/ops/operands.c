/* Checking a node's operands, and reading those that must be known at compile time. */
#include <math.h>

#include "ir/eval.h"
#include "ops/counted.h"
#include "ops/shape_values.h"

const char *describe(const Node *n, const Tensor *t, const char *role) {
  return t->name ? format(n->ctx, "%s ('%s')", role, t->name) : role;
}

static _Noreturn void wrong_shape(const Node *n, const Tensor *t, const char *role, const char *rule) {
  fail(n->ctx, "%s has shape %s, but must %s", describe(n, t, role), shape_text(n->graph, t->shape), rule);
}

void expect_rank(const Node *n, const Tensor *t, const char *role, int lowest, int highest) {
  if (!t || (rank_of(t) >= lowest && rank_of(t) <= highest)) return;
  wrong_shape(n, t, role,
              lowest == highest ? format(n->ctx, "have rank %d", lowest)
                                : format(n->ctx, "have a rank from %d to %d", lowest, highest));
}

void expect_shape(const Node *n, const Tensor *t, const char *role, Shape shape) {
  if (!t) return;
  bool fits = rank_of(t) == shape.rank;
  for (int i = 0; fits && i < shape.rank; i++) fits = demand_equal(size_of(t, i), shape_size(n->graph, &shape, i));
  if (!fits) wrong_shape(n, t, role, format(n->ctx, "have shape %s", shape_text(n->graph, shape)));
}

void expect_scalar(const Node *n, const Tensor *t, const char *role) {
  if (t && tensor_elements(t) != 1) wrong_shape(n, t, role, "have one element");
}

void expect_list(const Node *n, const Tensor *t, const char *role) {
  expect_rank(n, t, role, 0, 1);
  if (t && tensor_elements(t) > ONNX_MAX_NODES) wrong_shape(n, t, role, "be far shorter");
}

void expect_broadcast(const Node *n, const Tensor *t, const char *role, Shape to) {
  if (!t) return;
  bool fits = rank_of(t) <= to.rank;
  for (int i = 1; fits && i <= rank_of(t); i++)
    fits = is_single(t, -i) || demand_equal(size_of(t, -i), shape_size(n->graph, &to, to.rank - i));
  if (!fits) wrong_shape(n, t, role, format(n->ctx, "broadcast to %s", shape_text(n->graph, to)));
}

void expect_type(const Node *n, const Tensor *t, const char *role, Type type) {
  REQUIRE(n, !t || t->type == type, "%s has type %s, but must have type %s", describe(n, t, role), type_name(t->type),
          type_name(type));
}

static void expect_within(const Node *n, int64_t value, const char *role, int64_t lowest, int64_t highest) {
  REQUIRE(n, value >= lowest && value <= highest,
          "%s holds %" PRId64 ", outside the range from %" PRId64 " to %" PRId64, role, value, lowest, highest);
}

void expect_indices(const Node *n, Tensor *t, const char *role, int64_t lowest, int64_t end) {
  if (!t || !t->constant) return;
  const void *data = evaluate(t);
  role = describe(n, t, role);
  for (int64_t i = 0, count = tensor_elements(t); i < count; i++)
    expect_within(n, element_get(t->type, data, i).i, role, lowest, end - 1);
}

void expect_places(const Node *n, Tensor *t, const char *role, Expr size) {
  expect_indices(n, t, role, -size->hi, size->hi);
  if (!t || !t->constant || ex_is_const(size)) return;
  int64_t least_size = 0;
  for (int64_t i = 0; i < tensor_elements(t); i++) {
    int64_t index = element_get(t->type, evaluate(t), i).i;
    least_size = max_i64(least_size, index < 0 ? -index : index + 1);
  }
  demand_at_least(size, least_size);
}

void expect_sizes(const Node *n, Sizes list, const char *role, int count, int64_t lowest, int64_t highest) {
  REQUIRE(n, list.at, "%s is missing", role);
  REQUIRE(n, list.count == count, "%s has length %d, but must have length %d", role, list.count, count);
  for (int i = 0; i < count; i++) {
    Expr size = list.at[i];
    expect_within(n, size->hi, role, lowest, highest);
    if (size->lo < lowest) demand_at_least(size, lowest);
  }
}

void expect_ints(const Node *n, Ints list, const char *role, int count, int64_t lowest, int64_t highest) {
  REQUIRE(n, list.at, "%s is missing", role);
  REQUIRE(n, list.count == count, "%s has length %d, but must have length %d", role, list.count, count);
  for (int i = 0; i < count; i++) expect_within(n, list.at[i], role, lowest, highest);
}

/* An empty axis counts as 1 here, so that no product of some of a tensor's sizes can overflow. */
Shape checked_shape(Context *ctx, Shape shape) {
  if (shape.rank > MAX_MODEL_RANK)
    fail(ctx, "shape %s has more axes than the limit of %d", shape_string(ctx, &shape), MAX_MODEL_RANK);
  Shape occupied = shape;
  for (int i = 0; i < shape.rank; i++) {
    if (shape.dim[i] < 0 || (shape.size[i] && !demand_at_least(shape.size[i], 0)))
      fail(ctx, "shape %s has a negative size", shape_string(ctx, &shape));
    occupied.dim[i] = max_i64(shape.dim[i], 1);
  }
  if (shape_elements(&occupied) > MAX_ELEMENTS)
    fail(ctx, "shape %s is over the limit of %" PRId64 " elements", shape_string(ctx, &shape), MAX_ELEMENTS);
  return shape;
}

static const void *constant_data(const Node *n, Tensor *t, const char *role) {
  if (t->constant) return evaluate(t);
  REQUIRE(n, t->reads_input, "%s must be known at compile time, but depends on a ranged size; %s", describe(n, t, role),
          advice_on_range(ranged_source(t)));
  fail(n->ctx, "%s must be known at compile time, but depends on %s", describe(n, t, role), advice_on_input(t));
}

double constant_number(const Node *n, Tensor *t, const char *role, int64_t position) {
  Scalar value = element_get(t->type, constant_data(n, t, role), position);
  if (type_is_float(t->type)) return value.f;
  return t->type == TYPE_U64 ? (double)(uint64_t)value.i : (double)value.i;
}

int64_t constant_int(const Node *n, Tensor *t, const char *role) {
  expect_scalar(n, t, role);
  Scalar value = element_get(t->type, constant_data(n, t, role), 0);
  if (!type_is_float(t->type)) return value.i;
  REQUIRE(n, fabs(value.f) < 0x1p62, "%s is %g, which is out of range", describe(n, t, role), value.f);
  return (int64_t)value.f;
}

Ints constant_ints(const Node *n, Tensor *t, const char *role) {
  if (!t) return (Ints){0};
  expect_list(n, t, role);
  const void *data = constant_data(n, t, role);
  int count = (int)tensor_elements(t);
  int64_t *values = NEW_ARRAY(n->ctx, int64_t, count);
  for (int i = 0; i < count; i++) values[i] = element_get(t->type, data, i).i;
  return (Ints){values, count};
}

Ints input_or_attr(const Node *n, int input, const char *name) {
  return n->in[input] ? constant_ints(n, n->in[input], name) : attr_ints(n, name);
}

Expr size_operand(const Node *n, Tensor *t, const char *role) {
  return counted_size(n, value_operand(n, t, role), 0, NULL, describe(n, t, role));
}

Sizes size_operands(const Node *n, Tensor *t, const char *role) {
  return t ? counted_sizes(n, value_operands(n, t, role), 0, NULL, describe(n, t, role)) : (Sizes){0};
}

Sizes sizes_or_attr(const Node *n, int input, const char *name) {
  if (n->in[input]) return size_operands(n, n->in[input], name);
  Ints list = attr_ints(n, name);
  Expr *sizes = NEW_ARRAY(n->ctx, Expr, list.count);
  for (int i = 0; i < list.count; i++) sizes[i] = ex_index(n->graph, list.at[i]);
  return (Sizes){list.at ? sizes : NULL, list.count};
}

Sizes shape_values(const Node *n, Tensor *t, const char *role) {
  expect_rank(n, t, role, 1, 1);
  Sizes values = value_operands(n, t, role);
  REQUIRE(n, values.count <= MAX_MODEL_RANK, "%s has %d axes, over the limit of %d", describe(n, t, role), values.count,
          MAX_MODEL_RANK);
  return values;
}

Shape shape_operand(const Node *n, Tensor *t, const char *role) {
  Sizes sizes = counted_sizes(n, shape_values(n, t, role), 0, NULL, describe(n, t, role));
  return shape_of_sizes(sizes.at, sizes.count);
}

int checked_axis(const Node *n, int64_t axis, int rank) {
  REQUIRE(n, axis >= -rank && axis < rank, "axis %" PRId64 " is out of range for rank %d", axis, rank);
  return (int)(axis < 0 ? axis + rank : axis);
}

AxisSet checked_axes(const Node *n, Ints list, int rank) {
  AxisSet axes = 0;
  for (int i = 0; i < list.count; i++) {
    int axis = checked_axis(n, list.at[i], rank);
    REQUIRE(n, !has_axis(axes, axis), "axis %d is listed twice", axis);
    axes |= one_axis(axis);
  }
  return axes;
}

int listed_axes(const Node *n, Ints list, int rank, int axes[MAX_RANK]) {
  checked_axes(n, list, rank);
  int count = list.at ? list.count : rank;
  for (int i = 0; i < count; i++) axes[i] = list.at ? checked_axis(n, list.at[i], rank) : i;
  return count;
}

Shape common_shape(const Node *n) {
  Shape shape = n->in[0]->shape;
  for (int i = 1; i < n->inputs; i++)
    if (n->in[i]) shape = shape_broadcast(n->graph, shape, n->in[i]->shape);
  return shape;
}

Expr element(const Node *n, int input) { return load_broadcast(n->in[input], coords_over(n->graph, common_shape(n))); }

void set_elements(Node *n, Expr body) { n->out[0] = tensor_map(n->in[0]->type, common_shape(n), body); }

Node node_on(const Node *n, Tensor *a, Tensor *b, Tensor *c) {
  Node other = *n;
  other.in = NEW_ARRAY(n->ctx, Tensor *, NODE_PORTS);
  other.out = NEW_ARRAY(n->ctx, Tensor *, NODE_PORTS);
  other.in[0] = a, other.in[1] = b, other.in[2] = c;
  other.inputs = 3, other.outputs = 1;
  return other;
}

void keep_in_fp32(const Node *n) {
  Origin *origin = NEW(n->ctx, Origin);
  *origin = *n->graph->origin;
  origin->keep_fp32 = true;
  n->graph->origin = origin;
}
