/* Det, by Gaussian elimination with partial pivoting. Each step leaves a matrix with one row and one column less. */
#include "ops/node.h"

enum { LARGEST_MATRIX = 256 }; /* rows, since the steps are unrolled */

/* An element of the matrix that the leading coordinates of `at` pick. */
static Expr entry(Tensor *matrices, Coords at, Expr row, Expr column) {
  return ex_load(matrices, coords_join(coords_part(at, 0, rank_of(matrices) - 2), COORDS(row, column)));
}

/* For each matrix, the row that starts with the greatest magnitude. */
static Tensor *pivot_rows(Tensor *matrices) {
  int rows = rank_of(matrices) - 2;
  Shape shape = shape_part(matrices->shape, 0, rows + 1);
  Coords at = coords_over(matrices->graph, shape);
  Expr size = ex_abs(entry(matrices, at, at.at[rows], ex_index(matrices->graph, 0)));
  return position_of_extreme(tensor_map(matrices->type, shape, size), one_axis(rows), false, OP_MAX, false);
}

static Expr pivot_row(Tensor *pivots, const Tensor *matrices, Coords at) {
  Expr row = ex_cast(ex_load(pivots, coords_part(at, 0, rank_of(pivots))), TYPE_INDEX);
  return ix_clamp(row, 0, dim_of(matrices, -1) - 1);
}

/* The first row takes the pivot's place, and each row loses its multiple of the pivot's. A pivot of 0 has only zeros
 * below it. */
static Tensor *eliminated(Tensor *matrices, Tensor *pivots) {
  int rows = rank_of(pivots);
  int64_t left = dim_of(matrices, -1) - 1;
  Shape shape = shape_with(shape_with(matrices->shape, rows, left), rows + 1, left);
  Coords at = coords_over(matrices->graph, shape);
  Expr first = ex_index(matrices->graph, 0), top = pivot_row(pivots, matrices, at);
  Expr row = ix_add(at.at[rows], 1), column = ix_add(at.at[rows + 1], 1), pivot = entry(matrices, at, top, first);
  row = ex_select(ex_eq(row, top), first, row);
  Expr multiple = ex_div(entry(matrices, at, row, first), ex_select(ex_equals(pivot, 0), ex_like(pivot, 1), pivot));
  Expr rest = ex_sub(entry(matrices, at, row, column), ex_mul(multiple, entry(matrices, at, top, column)));
  Tensor *smaller = tensor_map(matrices->type, shape, rest);
  smaller->pinned = true; /* or the next step would compute each element four times, and so on */
  return smaller;
}

void lower_det(Node *n) {
  expect_rank(n, n->in[0], "the input", 2, MAX_MODEL_RANK);
  keep_in_fp32(n);
  Tensor *matrices = converted(n->in[0], value_type(n->in[0]->type));
  int64_t size = dim_of(matrices, -1);
  REQUIRE(n, dim_of(matrices, -2) == size && size <= LARGEST_MATRIX,
          "the input has shape %s, but must hold square matrices of at most %d rows",
          shape_text(n->graph, matrices->shape), LARGEST_MATRIX);
  Shape batch = shape_part(matrices->shape, 0, rank_of(matrices) - 2);
  Coords at = coords_over(n->graph, batch);
  Tensor *product = filled(matrices->type, batch, ex_index(n->graph, 1));
  for (int64_t step = 0; step < size; step++) {
    Tensor *pivots = pivot_rows(matrices);
    Expr row = pivot_row(pivots, matrices, at), pivot = entry(matrices, at, row, ex_index(n->graph, 0));
    Expr factor = ex_select(ix_below(row, 1), pivot, ex_neg(pivot)); /* a swap changes the sign */
    product = tensor_map(product->type, batch, ex_mul(load_each(product), factor));
    if (step + 1 < size) matrices = eliminated(matrices, pivots);
  }
  n->out[0] = converted(product, n->in[0]->type);
}
