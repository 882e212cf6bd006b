/* Matrix products. */
#include <math.h>

#include "ops/node.h"

void lower_matmul(Node *n) { n->out[0] = matrix_product(n->in[0]->type, n->in[0], false, n->in[1], false); }

/* An integer times a fraction goes through a double, as in NumPy. */
static Type scaling_type(Type type, double alpha, double beta) {
  bool whole = alpha == trunc(alpha) && beta == trunc(beta) && fmax(fabs(alpha), fabs(beta)) <= INT32_MAX;
  return type_is_float(type) || whole ? value_type(type) : TYPE_F64;
}

void lower_gemm(Node *n) {
  Tensor *a = n->in[0], *b = n->in[1], *c = n->in[2];
  expect_rank(n, a, "A", n->opset < 29 ? 2 : 1, n->opset < 29 ? 2 : MAX_MODEL_RANK);
  expect_rank(n, b, "B", 2, 2);
  double alpha = attr_float(n, "alpha", 1), beta = attr_float(n, "beta", 1);
  bool adds = c && beta != 0, alone = !adds && alpha == 1;
  Tensor *product =
      matrix_product(alone ? a->type : value_type(a->type), a, attr_int(n, "transA", 0, INT64_MIN, INT64_MAX), b,
                     attr_int(n, "transB", 0, INT64_MIN, INT64_MAX));
  expect_broadcast(n, c, "C", product->shape);
  Type type = scaling_type(a->type, alpha, beta);
  Expr y = ex_times(ex_cast(load_each(product), type), alpha);
  if (adds) y = ex_add(y, ex_times(ex_cast(load_broadcast(c, tensor_coords(product)), type), beta));
  n->out[0] = alone ? product : tensor_map(a->type, product->shape, ex_cast(y, value_type(a->type)));
}

/* Each row meets other weights, so nothing is shared for a tile to reuse, and this is a reduction. */
void lower_grouped_matmul(Node *n) {
  Tensor *x = n->in[0], *weights = n->in[1], *groups = n->in[2], *bias = n->in[3];
  expect_rank(n, x, "the input", 2, 2);
  expect_rank(n, weights, "the weights", 3, 3);
  expect_rank(n, groups, "group_indices", 2, 2);
  int summed = attr_int(n, "transB", 0, INT64_MIN, INT64_MAX) ? 2 : 1;
  Shape shape = SIZES(size_of(x, 0), size_of(groups, 1), size_of(weights, 3 - summed)), inner = SHAPE(dim_of(x, 1));
  expect_shape(n, weights, "the weights", shape_with(weights->shape, summed, dim_of(x, 1)));
  expect_shape(n, groups, "group_indices", shape_part(shape, 0, 2));
  expect_shape(n, bias, "the bias", SIZES(size_of(weights, 0), size_of(weights, 3 - summed)));
  expect_indices(n, groups, "group_indices", 0, dim_of(weights, 0));
  Coords at = coords_over(n->graph, shape);
  Expr k = ex_var(n->graph, 3, inner.dim[0]), group = ex_cast(ex_load(groups, coords_part(at, 0, 2)), TYPE_INDEX);
  Expr valid = ix_within(group, 0, dim_of(weights, 0));
  Expr weight = ex_load_if(valid, weights, coords_moved(COORDS(group, k, at.at[2]), 1, summed));
  Expr y =
      load_each(tensor_reduce(weight->type, shape, inner, OP_ADD, ex_mul(ex_load(x, COORDS(at.at[0], k)), weight)));
  n->out[0] = tensor_map(x->type, shape, bias ? ex_add(y, ex_load_if(valid, bias, COORDS(group, at.at[2]))) : y);
}
