/* Attention, spelled out as exporters spell it: a product, maps, softmax and a product. The planner fuses that. */
#include "ops/attention.h"

#include <math.h>

Tensor *split_heads(const Node *n, Tensor *x, const char *role, int64_t heads) {
  expect_rank(n, x, role, 3, 3);
  REQUIRE(n, dim_of(x, 2) % heads == 0, "%s has shape %s, which does not divide into %" PRId64 " heads",
          describe(n, x, role), shape_text(n->graph, x->shape), heads);
  Shape shape = shape_join(n->ctx, shape_part(x->shape, 0, 2), SHAPE(heads, dim_of(x, 2) / heads));
  return axis_moved(reshaped(x, shape), 2, 1);
}

Tensor *merge_heads(Tensor *x) {
  return reshaped(axis_moved(x, 1, 2), SIZES(size_of(x, 0), size_of(x, 2), ex_mul(size_of(x, 1), size_of(x, 3))));
}

Tensor *repeat_heads(const Node *n, Tensor *x, int64_t heads) {
  if (dim_of(x, 1) == heads) return x;
  REQUIRE(n, dim_of(x, 1) && heads > dim_of(x, 1) && heads % dim_of(x, 1) == 0,
          "%" PRId64 " heads are not a multiple of the %" PRId64 " that they share", heads, dim_of(x, 1));
  Shape shape = shape_with(x->shape, 1, heads);
  Coords at = coords_over(n->graph, shape);
  return tensor_map(x->type, shape, ex_load(x, coords_with(at, 1, ix_div(at.at[1], heads / dim_of(x, 1)))));
}

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };

static Tensor *with_heads(const Node *n, int input, const char *role, const char *attribute) {
  Tensor *x = n->in[input];
  if (rank_of(n->in[QUERY]) == 3) return split_heads(n, x, role, attr_int(n, attribute, REQUIRED, 1, MAX_EXTENT));
  expect_rank(n, x, role, 4, 4);
  attr_int(n, attribute, 0, dim_of(x, 1), dim_of(x, 1));
  return x;
}

void expect_keys_and_values(const Node *n, const Tensor *q, const Tensor *k, const Tensor *v) {
  expect_shape(n, k, "the key", SIZES(size_of(q, 0), size_of(k, 1), size_of(k, 2), size_of(q, 3)));
  expect_shape(n, v, "the value", shape_with_size(k->shape, 3, size_of(v, 3)));
}

static Tensor *after_past(const Node *n, Tensor *past, const char *role, Tensor *x) {
  if (!past) return x;
  expect_rank(n, past, role, 4, 4);
  expect_type(n, past, role, x->type);
  expect_shape(n, past, role, shape_with_size(x->shape, 2, size_of(n->in[PAST_KEY], 2)));
  return concatenated((Tensor *[]){past, x}, 2, 2);
}

static Tensor *scaled_scores(const Node *n, Type type, Tensor *q, Tensor *k) {
  Tensor *dots = matrix_product(type, q, false, repeat_heads(n, k, dim_of(q, 1)), true);
  return tensor_map(type, dots->shape,
                    ex_times(load_each(dots), attr_float(n, "scale", 1 / sqrt((double)dim_of(q, 3)))));
}

/* Whether the causal rule, the window and the count of keys let a query see a key. */
static Expr is_visible(const Node *n, Coords at) {
  Expr query = at.at[2], key = at.at[3], visible = ex_bool(n->graph, true);
  if (n->in[PAST_KEY]) query = ex_add(query, size_of(n->in[PAST_KEY], 2));
  if (n->in[KEY_COUNTS]) {
    Expr count = ex_cast(ex_load(n->in[KEY_COUNTS], COORDS(at.at[0])), TYPE_INDEX);
    query = ex_sub(ex_add(query, count), size_of(n->in[QUERY], -2));
    visible = ex_lt(key, count);
  }
  int64_t left = attr_int(n, "left_window_size", -1, -1, INT64_MAX),
          right = attr_int(n, "right_window_size", -1, -1, INT64_MAX);
  if (attr_flag(n, "is_causal", false)) right = 0;
  if (left >= 0) visible = ex_and(visible, ex_le(query, ix_add(key, min_i64(left, MAX_ELEMENTS))));
  if (right >= 0) visible = ex_and(visible, ex_le(key, ix_add(query, min_i64(right, MAX_ELEMENTS))));
  return visible;
}

/* What is added to a score. A mask may be shorter than the keys, and then hides the rest. */
static Expr attention_bias(const Node *n, Type type, Coords at) {
  Tensor *mask = n->in[MASK];
  Expr visible = is_visible(n, at), bias = ex_number(n->graph, type, 0);
  if (mask) {
    Expr length = rank_of(mask) ? size_of(mask, -1) : ex_index(n->graph, 1);
    if (n->opset >= 24 ? rank_of(mask) > 0 : !ex_is(length, 1)) {
      visible = ex_and(visible, ex_lt(at.at[3], length));
      at.at[3] = ix_nearest(at.at[3], length);
    }
    if (mask->type == TYPE_BOOL)
      visible = ex_and(visible, load_broadcast(mask, at));
    else
      bias = ex_cast(load_broadcast(mask, at), type);
  }
  return ex_select(visible, bias, ex_like(bias, -INFINITY));
}

static void expect_masks(const Node *n, Shape scores) {
  Tensor *mask = n->in[MASK];
  REQUIRE(n, !n->in[KEY_COUNTS] || !n->in[PAST_KEY], "nonpad_kv_seqlen and past_key cannot both be given");
  expect_shape(n, n->in[KEY_COUNTS], "nonpad_kv_seqlen", shape_part(scores, 0, 1));
  Expr keys = shape_size(n->graph, &scores, 3), length = mask && rank_of(mask) ? size_of(mask, -1) : keys;
  if (length != keys && demand_at_least(length, 1) && demand(ex_le(length, keys))) shape_set_size(&scores, 3, length);
  if (length != keys && length->ranged && n->opset < 24) demand_at_least(length, 2); /* where 1 would broadcast */
  expect_broadcast(n, mask, "the mask", scores);
}

/* A query that sees no key gives zeros, where softmax gives NaN. x is [batch, heads, queries, anything]. */
static Tensor *without_blind_queries(const Node *n, Tensor *x, Shape scores) {
  if (!n->in[MASK] && !n->in[KEY_COUNTS] && attr_int(n, "left_window_size", -1, -1, INT64_MAX) < 0) return x;
  Expr bias = attention_bias(n, value_type(x->type), coords_over(n->graph, scores));
  for (int i = 0; i < 3; i++)
    if (!has_slot(bias->vars, i)) scores = shape_with(scores, i, 1);
  Tensor *best = reduced(tensor_map(bias->type, scores, bias), one_axis(3), OP_MAX);
  Expr blind = ex_equals(load_broadcast(best, tensor_coords(x)), -INFINITY);
  return tensor_map(x->type, x->shape, ex_select(blind, ex_like(bias, 0), load_each(x)));
}

/* Never less than float32, whatever is asked. */
static Type softmax_type(const Node *n) {
  enum { ONNX_FLOAT = 1, ONNX_FLOAT16 = 10, ONNX_DOUBLE = 11, ONNX_BFLOAT16 = 16 };
  int64_t code = attr_int(n, "softmax_precision", ONNX_FLOAT, INT64_MIN, INT64_MAX);
  REQUIRE(n, code == ONNX_FLOAT || code == ONNX_FLOAT16 || code == ONNX_DOUBLE || code == ONNX_BFLOAT16,
          "attribute 'softmax_precision' must name a float type");
  return code == ONNX_DOUBLE ? TYPE_F64 : value_type(n->in[QUERY]->type);
}

void lower_attention(Node *n) {
  enum { SCALED, CAPPED, BIASED, PROBABILITIES };
  expect_rank(n, n->in[QUERY], "the query", 3, 4);
  REQUIRE(n, !n->in[PAST_KEY] == !n->in[PAST_VALUE], "past_key and past_value must be given together");
  Tensor *q = with_heads(n, QUERY, "the query", "q_num_heads"), *k = with_heads(n, KEY, "the key", "kv_num_heads");
  Tensor *v = with_heads(n, VALUE, "the value", "kv_num_heads"), *stage[4];
  expect_keys_and_values(n, q, k, v);
  n->out[1] = k = after_past(n, n->in[PAST_KEY], "past_key", k);
  n->out[2] = v = after_past(n, n->in[PAST_VALUE], "past_value", v);

  Type type = value_type(q->type);
  stage[SCALED] = stage[CAPPED] = scaled_scores(n, type, q, k);
  Shape shape = stage[SCALED]->shape;
  expect_masks(n, shape);
  double cap = attr_float(n, "softcap", 0);
  if (cap > 0)
    stage[CAPPED] = tensor_map(type, shape, ex_times(ex_unary(OP_TANH, ex_over(load_each(stage[SCALED]), cap)), cap));
  Expr bias = attention_bias(n, type, coords_over(n->graph, shape));
  stage[BIASED] = ex_is(bias, 0) ? stage[CAPPED] : tensor_map(type, shape, ex_add(load_each(stage[CAPPED]), bias));
  stage[PROBABILITIES] =
      converted(softmax(converted(stage[BIASED], softmax_type(n)), one_axis(3), softmax_type(n)), type);
  Tensor *y = matrix_product(q->type, stage[PROBABILITIES], false, repeat_heads(n, v, dim_of(q, 1)), false);
  y = without_blind_queries(n, y, shape);
  n->out[0] = rank_of(n->in[QUERY]) == 3 ? merge_heads(y) : y;

  int64_t shown = attr_int(n, "qk_matmul_output_mode", SCALED, SCALED, PROBABILITIES);
  if (n->outputs > 3)
    n->out[3] =
        converted(shown == PROBABILITIES ? without_blind_queries(n, stage[shown], shape) : stage[shown], q->type);
}

void lower_flex_attention(Node *n) {
  Tensor *q = n->in[QUERY], *k = n->in[KEY], *v = n->in[VALUE];
  for (int i = 0; i < 3; i++) expect_rank(n, n->in[i], "an operand", 4, 4);
  expect_keys_and_values(n, q, k, v);
  Type type = attr_type(n, "softmax_precision", type_onnx_code(value_type(q->type)));
  REQUIRE(n, type_is_float(type), "attribute 'softmax_precision' must name a float type");
  Tensor *scores = through_subgraph(n, "score_mod", converted(scaled_scores(n, value_type(q->type), q, k), type));
  Tensor *probabilities = through_subgraph(n, "prob_mod", softmax(scores, one_axis(3), type));
  n->out[0] = matrix_product(q->type, probabilities, false, repeat_heads(n, v, dim_of(q, 1)), false);
}

/* A cache has a row for each position, or without position_ids one for each token. */
static Expr rotation_entry(const Node *n, Tensor *cache, Expr batch, Expr token, Expr pair) {
  if (!n->in[3]) return ex_load(cache, COORDS(batch, token, pair));
  Expr position = ex_cast(ex_load(n->in[3], COORDS(batch, token)), TYPE_INDEX);
  return ex_load_if(ix_inside(position, size_of(cache, 0)), cache, COORDS(position, pair));
}

static void expect_caches(const Node *n, Shape tokens, int64_t pairs) {
  Tensor *cosines = n->in[1], *positions = n->in[3];
  expect_rank(n, cosines, "cos_cache", positions ? 2 : 3, positions ? 2 : 3);
  Shape rows = positions ? SIZES(size_of(cosines, 0)) : tokens;
  if (ex_is(size_of(cosines, 0), 1))
    shape_set_size(&rows, 0, size_of(cosines, 0)); /* as PyTorch's, for all the batch */
  expect_shape(n, cosines, "cos_cache", shape_join(n->ctx, rows, SHAPE(pairs)));
  expect_shape(n, n->in[2], "sin_cache", cosines->shape);
  expect_shape(n, positions, "position_ids", tokens);
  expect_indices(n, positions, "position_ids", 0, size_of(cosines, 0)->hi);
}

void lower_rotary_embedding(Node *n) {
  expect_rank(n, n->in[0], "the input", 3, 4);
  bool packed = rank_of(n->in[0]) == 3, interleaved = attr_flag(n, "interleaved", false);
  Tensor *x =
      packed ? split_heads(n, n->in[0], "the input", attr_int(n, "num_heads", REQUIRED, 1, MAX_EXTENT)) : n->in[0];
  int64_t asked = attr_int(n, "rotary_embedding_dim", 0, 0, dim_of(x, 3)), turned = asked ? asked : dim_of(x, 3),
          pairs = turned / 2;
  REQUIRE(n, pairs && turned % 2 == 0, "%" PRId64 " elements of a head cannot be rotated in pairs", turned);
  expect_caches(n, SIZES(size_of(x, 0), size_of(x, 2)), pairs);

  Coords at = tensor_coords(x);
  Expr d = ix_mod(at.at[3], turned);
  Expr pair = interleaved ? ix_div(d, 2) : ix_mod(d, pairs), side = interleaved ? ix_mod(d, 2) : ix_div(d, pairs);
  Expr partner =
      interleaved ? ex_add(ix_mul(pair, 2), ix_from(1, side)) : ex_add(pair, ix_mul(ix_from(1, side), pairs));
  Expr own = ex_mul(load_each(x), rotation_entry(n, n->in[1], at.at[0], at.at[2], pair));
  Expr other = ex_mul(ex_load(x, coords_with(at, 3, partner)), rotation_entry(n, n->in[2], at.at[0], at.at[2], pair));
  Expr rotated = ex_add(own, ex_select(ix_below(side, 1), ex_neg(other), other));
  Tensor *y = tensor_map(x->type, x->shape, ex_select(ix_below(at.at[3], turned), rotated, load_each(x)));
  n->out[0] = packed ? merge_heads(y) : y;
}
