/* The two losses, as a model computes them going forward. */
#include "ops/node.h"

static void expect_targets(const Node *n) {
  Tensor *x = n->in[0], *targets = n->in[1];
  expect_rank(n, x, "the input", 2, MAX_MODEL_RANK);
  expect_shape(n, targets, "the target", shape_part(shape_moved(x->shape, 1, 0), 1, rank_of(x)));
  expect_shape(n, n->in[2], "the weight", SIZES(size_of(x, 1)));
  if (!attr_find(n, "ignore_index", ONNX_ATTR_INT)) expect_indices(n, targets, "the target", 0, size_of(x, 1)->hi);
}

static Tensor *negative_log_likelihood(const Node *n, Tensor *log_probabilities) {
  enum { MEAN, SUM, NONE };
  Tensor *targets = n->in[1], *weights = n->in[2];
  int reduction = attr_choice(n, "reduction", "mean sum none");
  Reduction r =
      reduction_over(n->graph, targets->shape, reduction == NONE ? 0 : axes_between(0, rank_of(targets)), false);
  Expr target = ex_cast(ex_load(targets, r.at), TYPE_INDEX), counts = ix_inside(target, size_of(n->in[0], 1));
  int64_t ignored = attr_int(n, "ignore_index", -1, INT64_MIN, INT64_MAX);
  if (ignored >= 0 && ignored < size_of(n->in[0], 1)->hi)
    counts = ex_and(counts, ex_ne(target, ex_index(n->graph, ignored)));
  Expr picked = ex_load_if(counts, log_probabilities, coords_moved(coords_join(COORDS(target), r.at), 0, 1));
  Expr weight = weights ? ex_load_if(counts, weights, COORDS(target)) : ex_cast(counts, picked->type);
  Expr loss = load_each(reduce(&r, OP_ADD, ex_mul(ex_neg(picked), weight)));
  if (reduction == MEAN) loss = ex_div(loss, load_each(reduce(&r, OP_ADD, weight)));
  return tensor_map(n->in[0]->type, r.shape, loss);
}

void lower_nll_loss(Node *n) {
  expect_targets(n);
  n->out[0] = negative_log_likelihood(n, n->in[0]);
}

void lower_cross_entropy_loss(Node *n) {
  expect_targets(n);
  Tensor *log_probabilities = log_softmax(n->in[0], one_axis(1), value_type(n->in[0]->type));
  n->out[0] = negative_log_likelihood(n, log_probabilities);
  n->out[1] = converted(log_probabilities, n->in[0]->type);
}
