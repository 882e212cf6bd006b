/* Linear models, and support vector machines, which are linear in a kernel's values. */
#include "ir/eval.h"
#include "ops/ml.h"

/* x times each row of the weights, plus an optional bias. */
static Tensor *linear_scores(Tensor *x, Tensor *weights, Tensor *bias) {
  Tensor *product = matrix_product(TYPE_F32, x, false, weights, true);
  if (!bias) return product;
  return tensor_map(TYPE_F32, product->shape, ex_add(load_each(product), load_broadcast(bias, tensor_coords(product))));
}

static Tensor *scores_of_samples(const Node *n, int64_t targets) {
  Tensor *x = read_samples(n, TYPE_F32), *intercepts = attr_numbers(n, "intercepts", TYPE_F32);
  expect_shape(n, intercepts, "attribute 'intercepts'", SHAPE(targets));
  return linear_scores(x, attr_table(n, "coefficients", TYPE_F32, SHAPE(targets, dim_of(x, 1))), intercepts);
}

void lower_linear_regressor(Node *n) {
  n->out[0] = regression(scores_of_samples(n, attr_int(n, "targets", 1, 1, MAX_EXTENT)), read_post_transform(n));
}

void lower_linear_classifier(Node *n) {
  Tensor *labels = read_labels(n, "classlabels_ints"), *intercepts = attr_numbers(n, "intercepts", TYPE_F32);
  Tensor *scores = scores_of_samples(n, dim_of(intercepts ? intercepts : labels, 0));
  if (is_single(scores, 1) && dim_of(labels, 0) == 2) {
    PostTransform transform = read_post_transform(n);
    if (transform != POST_LOGISTIC) expect_plain_score(n);
    n->out[0] = labels_by_threshold(labels, scores, 0);
    n->out[1] = post_transformed(both_scores(scores, transform == POST_NONE), transform);
  } else {
    n->out[0] = best_labels(n, labels, scores);
    n->out[1] = post_transformed(scores, read_post_transform(n));
  }
}

/* From differences, which lose less to rounding than an expansion into products would. */
static Tensor *squared_distances(Tensor *x, Tensor *vectors) {
  Shape pairs = SIZES(size_of(x, 0), size_of(vectors, 0), size_of(x, 1));
  Reduction r = reduction_over(x->graph, pairs, one_axis(2), false);
  Expr apart = ex_sub(ex_load(x, COORDS(r.at.at[0], r.at.at[2])), ex_load(vectors, coords_part(r.at, 1, 3)));
  return reduce(&r, OP_ADD, ex_square(apart));
}

/* [samples, support vectors] */
static Tensor *kernel_values(const Node *n, int64_t count) {
  enum { LINEAR, POLYNOMIAL, RADIAL, SIGMOID };
  Tensor *x = read_samples(n, TYPE_F32);
  Tensor *vectors = attr_table(n, "support_vectors", TYPE_F32, SHAPE(count, dim_of(x, 1)));
  int kind = attr_choice(n, "kernel_type", "LINEAR POLY RBF SIGMOID");
  Tensor *pairs = kind == RADIAL ? squared_distances(x, vectors) : linear_scores(x, vectors, NULL);
  if (kind == LINEAR) return pairs;
  const float *parameters = evaluate(attr_table(n, "kernel_params", TYPE_F32, SHAPE(3)));
  double gamma = parameters[0], offset = parameters[1], degree = parameters[2];
  Expr scaled = ex_times(load_each(pairs), gamma), value = ex_exp(ex_neg(scaled));
  if (kind == POLYNOMIAL) value = ex_power(ex_plus(scaled, offset), degree);
  if (kind == SIGMOID) value = ex_unary(OP_TANH, ex_plus(scaled, offset));
  return tensor_map(TYPE_F32, pairs->shape, value);
}

void lower_svm_regressor(Node *n) {
  int64_t count = attr_int(n, "n_supports", 0, 0, MAX_EXTENT);
  Tensor *x = count ? kernel_values(n, count) : read_samples(n, TYPE_F32);
  Tensor *weights = attr_table(n, "coefficients", TYPE_F32, SHAPE(1, dim_of(x, 1)));
  Tensor *y = linear_scores(x, weights, attr_table(n, "rho", TYPE_F32, SHAPE(1)));
  Expr score = load_each(y), side = ex_select(ex_lt(ex_like(score, 0), score), ex_like(score, 1), ex_like(score, -1));
  expect_plain_score(n);
  n->out[0] = attr_flag(n, "one_class", false) ? tensor_map(TYPE_F32, y->shape, side) : y;
}

/* A classifier has a contest for each pair of classes, in which only their own support vectors have a weight. */
typedef struct {
  Tensor *weights; /* [contests, vectors] */
  Tensor *sides;   /* [classes, contests]: 1 for the class that wins with a positive score, and -1 for the other */
} Contests;

static Contests read_contests(const Node *n, Ints per_class, int64_t vectors) {
  enum { MOST_WEIGHTS = 1 << 28 };
  int64_t classes = per_class.count, contests = classes * (classes - 1) / 2;
  REQUIRE(n, (double)contests * (double)max_i64(vectors, classes) <= MOST_WEIGHTS,
          "the pairs of classes need more than %d weights", MOST_WEIGHTS);
  const float *given = evaluate(attr_table(n, "coefficients", TYPE_F32, SHAPE(classes - 1, vectors)));
  float *weights = NEW_ARRAY(n->ctx, float, contests *vectors), *sides = NEW_ARRAY(n->ctx, float, classes *contests);
  for (int64_t own = 0, start = 0; own < classes; start += per_class.at[own++]) {
    for (int64_t row = 0; row < classes - 1; row++) { /* of the coefficients: one for each other class */
      int64_t other = row + (row >= own), first = min_i64(own, other), second = max_i64(own, other);
      int64_t contest = first * (2 * classes - first - 1) / 2 + second - first - 1;
      memcpy(weights + contest * vectors + start, given + row * vectors + start,
             (size_t)per_class.at[own] * sizeof *weights);
      sides[own * contests + contest] = own == first ? 1 : -1;
    }
  }
  return (Contests){tensor_data(n->graph, TYPE_F32, SHAPE(contests, vectors), weights),
                    tensor_data(n->graph, TYPE_F32, SHAPE(classes, contests), sides)};
}

void lower_svm_classifier(Node *n) {
  Tensor *labels = read_labels(n, "classlabels_ints");
  REQUIRE(n, !attr_numbers(n, "prob_a", TYPE_F32),
          "probabilities from pairs of classes are not supported; fit the model with probability=False");
  REQUIRE(n, dim_of(labels, 0) >= 2, "there must be at least two labels");
  Ints per_class = attr_ints(n, "vectors_per_class");
  expect_ints(n, per_class, "vectors_per_class", (int)dim_of(labels, 0), 1, MAX_EXTENT);
  int64_t vectors = 0;
  for (int i = 0; i < per_class.count; i++) vectors += per_class.at[i];
  Contests contests = read_contests(n, per_class, vectors);
  Tensor *rho = attr_table(n, "rho", TYPE_F32, SHAPE(dim_of(contests.weights, 0)));
  Tensor *scores = linear_scores(kernel_values(n, vectors), contests.weights, rho);

  Expr score = load_each(scores),
       won = ex_select(ex_lt(ex_like(score, 0), score), ex_like(score, 1), ex_like(score, -1));
  n->out[0] = best_labels(n, labels, linear_scores(tensor_map(TYPE_F32, scores->shape, won), contests.sides, NULL));
  if (is_single(scores, 1)) expect_plain_score(n);
  n->out[1] = is_single(scores, 1) ? both_scores(scores, 0) : post_transformed(scores, read_post_transform(n));
}
