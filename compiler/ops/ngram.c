/* TfIdfVectorizer on integers: every n-gram of the pool is compared with every place in the input. */
#include "ops/node.h"

/* [rows, grams]: how often each of the n-grams [grams, length] occurs, its items up to `skips` apart. */
static Tensor *occurrences(Tensor *rows, Tensor *grams, int64_t skips) {
  Graph *g = rows->graph;
  int64_t length = dim_of(grams, 1), items = dim_of(rows, 1);
  Shape places = SHAPE(dim_of(rows, 0), dim_of(grams, 0), length > 1 ? min_i64(skips, items) + 1 : 1, items);
  Coords at = coords_over(g, places);
  Expr item = ex_var(g, places.rank, length), position = ex_add(at.at[3], ex_mul(item, ix_add(at.at[2], 1)));
  Expr inside = ix_below(position, items),
       value = ex_cast(ex_load_if(inside, rows, COORDS(at.at[0], position)), TYPE_I64);
  Expr same = ex_and(inside, ex_eq(value, ex_load(grams, COORDS(at.at[1], item))));
  Tensor *matches = tensor_reduce(TYPE_F32, places, SHAPE(length), OP_MIN, ex_cast(same, TYPE_F32));
  return reshaped(reduced(matches, axes_between(2, 4), OP_ADD), shape_part(places, 0, 2));
}

/* [rows, grams] for the whole pool, which lists the 1-grams, then the 2-grams, and so on. */
static Tensor *pool_counts(const Node *n, Tensor *rows) {
  Ints pool = attr_ints(n, "pool_int64s"), starts = attr_ints(n, "ngram_counts");
  REQUIRE(n, pool.count && !attr_find(n, "pool_strings", ONNX_ATTR_STRINGS),
          "only pool_int64s is supported, not strings");
  expect_ints(n, starts, "ngram_counts", (int)max_i64(starts.count, 1), 0, pool.count);
  int64_t shortest = attr_int(n, "min_gram_length", REQUIRED, 1, starts.count);
  int64_t longest = attr_int(n, "max_gram_length", REQUIRED, shortest, starts.count);
  int64_t skips = attr_int(n, "max_skip_count", REQUIRED, 0, MAX_EXTENT);
  Tensor **counts = NEW_ARRAY(n->ctx, Tensor *, starts.count);
  for (int length = 1; length <= starts.count; length++) {
    int64_t first = starts.at[length - 1], items = (length < starts.count ? starts.at[length] : pool.count) - first;
    REQUIRE(n, items >= 0 && items % length == 0, "ngram_counts does not cut the pool into whole n-grams");
    Tensor *grams = tensor_data(n->graph, TYPE_I64, SHAPE(items / length, length), pool.at + first);
    counts[length - 1] = length >= shortest && length <= longest
                             ? occurrences(rows, grams, skips)
                             : zeros(n->graph, TYPE_F32, SHAPE(dim_of(rows, 0), items / length));
  }
  return concatenated(counts, starts.count, 1);
}

void lower_tf_idf(Node *n) {
  enum { TF, IDF, TFIDF };
  Tensor *x = n->in[0];
  expect_rank(n, x, "the input", 1, 2);
  Tensor *counts = pool_counts(n, reshaped(x, SHAPE(rank_of(x) == 2 ? dim_of(x, 0) : 1, dim_of(x, -1))));
  Ints columns = attr_ints(n, "ngram_indexes");
  expect_ints(n, columns, "ngram_indexes", (int)dim_of(counts, 1), 0, MAX_EXTENT);
  int64_t width = 0;
  for (int i = 0; i < columns.count; i++) width = max_i64(width, columns.at[i] + 1);
  Coords at = tensor_coords(counts);
  Expr column = ex_load(tensor_data(n->graph, TYPE_I64, SHAPE(columns.count), columns.at), COORDS(at.at[1]));
  Expr target = ex_add(ix_mul(at.at[0], width), ex_cast(column, TYPE_INDEX)), value = load_each(counts);

  attr_string(n, "mode");
  int mode = attr_choice(n, "mode", "TF IDF TFIDF");
  const OnnxAttr *weights = attr_find(n, "weights", ONNX_ATTR_FLOATS);
  REQUIRE(n, !weights || weights->floats.count == columns.count, "weights must be as long as ngram_indexes");
  if (mode == IDF) value = ex_min(value, ex_like(value, 1));
  if (mode != TF && weights)
    value = ex_mul(
        value, ex_load(tensor_data(n->graph, TYPE_F32, SHAPE(columns.count), weights->floats.at), COORDS(at.at[1])));
  Tensor *y = tensor_scatter(zeros(n->graph, TYPE_F32, shape_with(counts->shape, 1, width)), counts->shape, 1, OP_ADD,
                             target, value);
  n->out[0] = reshaped(y, shape_with(x->shape, rank_of(x) - 1, width));
}
