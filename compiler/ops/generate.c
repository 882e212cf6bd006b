/* Operators that read no elements at run time: constants, shapes, ranges and windows. */
#include <math.h>
#include <string.h>

#include "ops/counted.h"
#include "ops/shape_values.h"
#include <stdlib.h>

static Tensor *copied(const Node *n, Type type, Shape shape, const void *values) {
  int64_t count = shape_elements(&shape);
  void *data = allocate(n->ctx, count, (size_t)type_size(type));
  if (count) memcpy(data, values, (size_t)(count * type_size(type)));
  return tensor_data(n->graph, type, shape, data);
}

static Tensor *constant_value(const Node *n) {
  const OnnxAttr *a;
  if ((a = attr_find(n, "value", ONNX_ATTR_TENSOR))) return import_tensor(n->graph, n->narrow, a->tensor);
  if ((a = attr_find(n, "sparse_value", ONNX_ATTR_TENSOR))) return import_tensor(n->graph, n->narrow, a->tensor);
  if ((a = attr_find(n, "value_float", ONNX_ATTR_FLOAT))) return copied(n, TYPE_F32, (Shape){0}, &a->f);
  if ((a = attr_find(n, "value_int", ONNX_ATTR_INT))) return copied(n, TYPE_I64, (Shape){0}, &a->i);
  if ((a = attr_find(n, "value_floats", ONNX_ATTR_FLOATS)))
    return copied(n, TYPE_F32, SHAPE(a->floats.count), a->floats.at);
  if ((a = attr_find(n, "value_ints", ONNX_ATTR_INTS))) return copied(n, TYPE_I64, SHAPE(a->ints.count), a->ints.at);
  fail(n->ctx, "strings are not supported");
}

void lower_constant(Node *n) {
  REQUIRE(n, n->attrs.count == 1, "there must be exactly one attribute, the value");
  n->out[0] = constant_value(n);
}

void lower_constant_of_shape(Node *n) {
  Shape shape = checked_shape(n->ctx, shape_operand(n, n->in[0], "the shape"));
  const OnnxAttr *given = attr_find(n, "value", ONNX_ATTR_TENSOR);
  Tensor *value = given ? import_tensor(n->graph, n->narrow, given->tensor) : zeros(n->graph, TYPE_F32, (Shape){0});
  expect_scalar(n, value, "the value");
  n->out[0] = tensor_map(value->type, shape, load_scalar(value));
  if (narrow_type(n->narrow, value)) mark_narrow(n->narrow, n->out[0], narrow_type(n->narrow, value));
}

static int clamped_axis(const Node *n, const char *name, int fallback, int rank) {
  int64_t axis = attr_int(n, name, fallback, INT64_MIN, INT64_MAX);
  return (int)min_i64(max_i64(axis < 0 ? axis + rank : axis, 0), rank);
}

void lower_shape(Node *n) {
  int rank = rank_of(n->in[0]);
  Shape part = shape_part(n->in[0]->shape, clamped_axis(n, "start", 0, rank), clamped_axis(n, "end", rank, rank));
  Expr sizes[MAX_RANK];
  for (int i = 0; i < part.rank; i++) sizes[i] = shape_size(n->graph, &part, i);
  n->out[0] = tensor_of_sizes(n->graph, TYPE_I64, SHAPE(part.rank), sizes);
}

void lower_size(Node *n) {
  Expr count = shape_count(n->graph, &n->in[0]->shape);
  n->out[0] = tensor_of_sizes(n->graph, TYPE_I64, (Shape){0}, &count);
}

/* Integers are counted exactly, and as unsigned, since their distance may not fit in an int64. */
static double range_length(const Node *n) {
  if (type_is_float(n->in[0]->type)) {
    double start = constant_number(n, n->in[0], "start", 0), limit = constant_number(n, n->in[1], "limit", 0);
    double delta = constant_number(n, n->in[2], "delta", 0);
    if (n->in[0]->type == TYPE_F64) return ceil((limit - start) / delta);
    return ceil((float)(limit - start) / delta);
  }
  int64_t start = constant_int(n, n->in[0], "start"), limit = constant_int(n, n->in[1], "limit");
  int64_t delta = constant_int(n, n->in[2], "delta");
  if (delta > 0 ? limit <= start : limit >= start) return 0;
  uint64_t distance = (uint64_t)max_i64(start, limit) - (uint64_t)min_i64(start, limit);
  uint64_t steps = (distance - 1) / (delta > 0 ? (uint64_t)delta : -(uint64_t)delta);
  return (double)steps + 1;
}

static Shape fixed_range_shape(const Node *n) {
  double length = range_length(n);
  REQUIRE(n, length <= (double)MAX_ELEMENTS, "the range has %g elements, over the limit of %" PRId64, length,
          MAX_ELEMENTS);
  return SHAPE((int64_t)fmax(length, 0));
}

/* NULL unless it is a size, and so a whole number. */
static Expr range_size(Tensor *t) {
  Expr size = element_as_size(t, 0);
  return size && size->lo >= -MAX_ELEMENTS && size->hi <= MAX_ELEMENTS ? size : NULL;
}

static Expr steps_between(Expr start, Expr limit, Expr delta) {
  Expr distance = ex_sub(limit, start);
  if (ex_is_const(delta)) return ix_ceil_div(delta->lo > 0 ? distance : ex_neg(distance), llabs(delta->lo));
  distance = ex_select(ix_below(delta, 0), ex_neg(distance), distance);
  return ex_div(ix_add(ex_add(distance, ex_abs(delta)), -1), ex_abs(delta));
}

/* As range_length(). A quotient by a power of two is exact, and needs no doubles. */
static Expr steps_between_floats(const Node *n) {
  int exponent;
  bool exact = n->in[2]->constant && fabs(frexp(constant_number(n, n->in[2], "delta", 0), &exponent)) == 0.5;
  Expr distance = ex_sub(load_scalar(n->in[1]), load_scalar(n->in[0])), steps;
  if (exact)
    steps = ex_times(distance, 1 / constant_number(n, n->in[2], "delta", 0));
  else
    steps = ex_div(ex_cast(distance, TYPE_F64), ex_cast(load_scalar(n->in[2]), TYPE_F64));
  return ex_cast(ex_unary(OP_CEIL, steps), TYPE_INDEX);
}

static Shape ranged_range_shape(const Node *n) {
  Expr ends[3], steps;
  for (int i = 0; i < 3; i++) {
    ends[i] = range_size(n->in[i]);
    if (!ends[i] && !type_is_float(n->in[i]->type))
      ends[i] = ix_clamp(element_as_index(n->in[i], 0), -MAX_ELEMENTS, MAX_ELEMENTS);
  }
  if (ends[0] && ends[1] && ends[2])
    steps = steps_between(ends[0], ends[1], ends[2]);
  else
    steps = steps_between_floats(n);
  Expr length = ix_at_least(steps, 0), invalid = ex_index(n->graph, -1);
  if (!n->in[2]->constant) length = ex_select(ex_equals(load_scalar(n->in[2]), 0), invalid, length);
  return SIZES(counted_size(n, length, 0, NULL, "the length of the range"));
}

void lower_range(Node *n) {
  for (int i = 0; i < 3; i++) expect_scalar(n, n->in[i], "an operand");
  REQUIRE(n, !n->in[2]->constant || constant_number(n, n->in[2], "delta", 0) != 0, "delta must not be 0");
  attr_type(n, "stash_type", 1);
  bool fixed = n->in[0]->constant && n->in[1]->constant && n->in[2]->constant;
  Shape shape = fixed ? fixed_range_shape(n) : ranged_range_shape(n);
  Expr start = load_scalar(n->in[0]), i = ex_cast(coords_over(n->graph, shape).at[0], start->type);
  n->out[0] = tensor_map(n->in[0]->type, shape, ex_add(start, ex_mul(i, load_scalar(n->in[2]))));
}

void lower_eye_like(Node *n) {
  Tensor *x = n->in[0];
  expect_rank(n, x, "the input", 2, 2);
  Coords at = tensor_coords(x);
  int64_t k = min_i64(max_i64(attr_int(n, "k", 0, INT64_MIN, INT64_MAX), -MAX_ELEMENTS), MAX_ELEMENTS);
  n->out[0] = filled(attr_type(n, "dtype", type_onnx_code(x->type)), x->shape, ex_eq(ix_add(at.at[0], k), at.at[1]));
}

/* a0 - a1 cos(t) + a2 cos(2t), over one turn. */
static void cosine_window(Node *n, double a0, double a1, double a2) {
  int64_t size = constant_int(n, n->in[0], "the size"), period = size - (size > 0 && !attr_flag(n, "periodic", true));
  Type type = attr_type(n, "output_datatype", 1);
  REQUIRE(n, type != TYPE_BOOL, "a window cannot be boolean");
  Coords at = coords_over(n->graph, checked_shape(n->ctx, SHAPE(size)));
  Expr t = ex_times(ex_cast(at.at[0], type == TYPE_F64 ? type : TYPE_F32), 2 * acos(-1) / (double)period);
  Expr value = ex_plus(ex_times(ex_unary(OP_COS, t), -a1), a0);
  if (a2 != 0) value = ex_add(value, ex_times(ex_unary(OP_COS, ex_times(t, 2)), a2));
  n->out[0] = filled(type, SHAPE(size), value);
}

void lower_hann_window(Node *n) { cosine_window(n, 0.5, 0.5, 0); }
void lower_blackman_window(Node *n) { cosine_window(n, 0.42, 0.5, 0.08); }

void lower_hamming_window(Node *n) {
  if (n->opset < 29)
    cosine_window(n, 25.0 / 46, 21.0 / 46, 0);
  else
    cosine_window(n, attr_float(n, "alpha", 0.54F), attr_float(n, "beta", 0.46F), 0);
}
