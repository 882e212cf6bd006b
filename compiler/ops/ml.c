#include "ops/ml.h"

#include <math.h>

static Tensor *attr_as_given(const Node *n, const char *name) {
  const char *other_name = format(n->ctx, "%s_as_tensor", name);
  for (const OnnxAttr *a = n->attrs.at; a != END_OF(n->attrs); a++) {
    if (strcmp(a->name, name) != 0 && strcmp(a->name, other_name) != 0) continue;
    if (a->kind == ONNX_ATTR_TENSOR) return import_tensor(n->graph, n->narrow, a->tensor);
    if (a->kind == ONNX_ATTR_INTS) return tensor_data(n->graph, TYPE_I64, SHAPE(a->ints.count), a->ints.at);
    a = attr_find(n, a->name, ONNX_ATTR_FLOATS);
    return tensor_data(n->graph, TYPE_F32, SHAPE(a->floats.count), a->floats.at);
  }
  return NULL;
}

Tensor *attr_numbers(const Node *n, const char *name, Type type) {
  Tensor *given = attr_as_given(n, name);
  return given && tensor_elements(given) ? converted(reshaped(given, SHAPE(tensor_elements(given))), type) : NULL;
}

Tensor *attr_table(const Node *n, const char *name, Type type, Shape shape) {
  Tensor *list = attr_numbers(n, name, type);
  int64_t length = list ? tensor_elements(list) : 0;
  REQUIRE(n, length == shape_elements(&shape), "attribute '%s' has length %" PRId64 ", but must fill shape %s", name,
          length, shape_string(n->ctx, &shape));
  return list ? reshaped(list, shape) : zeros(n->graph, type, shape);
}

Tensor *read_samples(const Node *n, Type type) {
  Tensor *x = n->in[0];
  expect_rank(n, x, "the input", 1, 2);
  return converted(rank_of(x) == 1 ? reshaped(x, shape_join(n->ctx, SHAPE(1), x->shape)) : x, type);
}

Tensor *read_labels(const Node *n, const char *name) {
  const OnnxAttr *strings = attr_find(n, "classlabels_strings", ONNX_ATTR_STRINGS);
  REQUIRE(n, !strings || !strings->strings.count,
          "the labels are strings, which are not supported; fit the model on integer labels");
  Tensor *labels = attr_numbers(n, name, TYPE_I64);
  REQUIRE(n, labels, "attribute '%s' is missing", name);
  return labels;
}

PostTransform read_post_transform(const Node *n) {
  return (PostTransform)attr_choice(n, "post_transform", "NONE SOFTMAX LOGISTIC SOFTMAX_ZERO PROBIT");
}

void expect_plain_score(const Node *n) {
  REQUIRE(n, read_post_transform(n) == POST_NONE,
          "post_transform is '%s', which has no settled meaning for a model with one score; export the raw score",
          attr_string(n, "post_transform"));
}

/* The normal distribution's quantile, by Winitzki's approximation of the inverse of erf, as in ONNX Runtime. */
static Expr probit(Expr p) {
  const double a = 0.147;
  Expr x = ex_plus(ex_times(p, 2), -1), log = ex_unary(OP_LOG, ex_mul(ex_plus(ex_neg(x), 1), ex_plus(x, 1)));
  Expr b = ex_plus(ex_times(log, 0.5), 2 / (acos(-1) * a));
  Expr square = ex_sub(ex_sqrt(ex_sub(ex_square(b), ex_over(log, a))), b);
  Expr size = ex_sqrt(ex_times(ex_max(square, ex_like(square, 0)), 2));
  return ex_select(ex_negative(x), ex_neg(size), size);
}

/* Scores that are as good as 0 take no part, and stay 0. */
static Tensor *softmax_of_nonzero(Tensor *scores) {
  const double least = 1e-7;
  Expr x = load_each(scores);
  Expr masked = ex_select(ex_le(ex_abs(x), ex_like(x, least)), ex_lowest(x->graph, x->type), x);
  return softmax(tensor_map(scores->type, scores->shape, masked), one_axis(1), scores->type);
}

Tensor *post_transformed(Tensor *scores, PostTransform transform) {
  switch (transform) {
  case POST_SOFTMAX: return softmax(scores, one_axis(1), scores->type);
  case POST_LOGISTIC: return tensor_map(scores->type, scores->shape, ex_sigmoid(load_each(scores)));
  case POST_SOFTMAX_ZERO: return softmax_of_nonzero(scores);
  case POST_PROBIT: return tensor_map(scores->type, scores->shape, probit(load_each(scores)));
  default: return scores;
  }
}

Tensor *regression(Tensor *scores, PostTransform transform) {
  return is_single(scores, 1) && transform != POST_PROBIT ? scores : post_transformed(scores, transform);
}

Tensor *best_labels(const Node *n, Tensor *labels, Tensor *scores) {
  expect_shape(n, labels, "the list of labels", SHAPE(dim_of(scores, 1)));
  return gathered(n, labels, position_of_extreme(scores, one_axis(1), false, OP_MAX, false), 0);
}

Tensor *both_scores(Tensor *score, double total) {
  Shape shape = shape_with(score->shape, 1, 2);
  Coords at = coords_over(score->graph, shape);
  Expr second = load_broadcast(score, at);
  return tensor_map(score->type, shape, ex_select(ix_below(at.at[1], 1), ex_plus(ex_neg(second), total), second));
}

Tensor *labels_by_threshold(Tensor *labels, Tensor *score, double threshold) {
  Shape shape = shape_part(score->shape, 0, 1);
  Expr zero = ex_index(score->graph, 0), value = ex_load(score, COORDS(coords_over(score->graph, shape).at[0], zero));
  Expr first = ex_load(labels, COORDS(zero)), second = ex_load(labels, COORDS(ix_add(zero, 1)));
  return tensor_map(labels->type, shape, ex_select(ex_lt(ex_like(value, threshold), value), second, first));
}
