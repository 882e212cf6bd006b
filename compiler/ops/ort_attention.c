/* ONNX Runtime's attention operators. As in attention.c, they are spelled out, and the planner fuses them. */
#include <math.h>

#include "ops/attention.h"
#include "ops/standard.h"

/* Each is [batch, heads, tokens, size]. */
typedef struct {
  Tensor *q, *k, *v;
} Heads;

/* ---- What they share ---- */

static Tensor *scores_of(const Node *n, Heads h) {
  double scale = attr_float(n, "scale", 0);
  if (scale == 0) scale = 1 / sqrt((double)dim_of(h.q, 3));
  Tensor *dots = matrix_product(TYPE_F32, h.q, false, repeat_heads(n, h.k, dim_of(h.q, 1)), true);
  return tensor_map(TYPE_F32, dots->shape, ex_times(load_each(dots), scale));
}

static Tensor *attend(const Node *n, Heads h, Tensor *shares) {
  return merge_heads(matrix_product(h.q->type, shares, false, repeat_heads(n, h.v, dim_of(h.q, 1)), false));
}

static Expr with_attention_bias(const Node *n, Expr score, Tensor *bias, Shape scores) {
  expect_rank(n, bias, "attention_bias", 4, 4);
  expect_broadcast(n, bias, "attention_bias", scores);
  return bias ? ex_add(score, load_broadcast(bias, coords_over(n->graph, scores))) : score;
}

/* An addition, and not a choice, so that the score keeps the form that exporters give it. */
static Expr hidden_unless(Expr visible, Expr score, double penalty) {
  return ex_is(visible, 1) ? score : ex_add(score, ex_select(visible, ex_like(score, 0), ex_like(score, penalty)));
}

/* The three parts of the last axis of x, which are that wide. */
static Heads split_packed(const Node *n, Tensor *x, const int64_t *widths, int64_t heads, int64_t kv_heads) {
  expect_shape(n, x, "the packed query, key and value", shape_with(x->shape, 2, widths[0] + widths[1] + widths[2]));
  return (Heads){split_heads(n, sliced(x, 2, 0, widths[0]), "the query", heads),
                 split_heads(n, sliced(x, 2, widths[0], widths[1]), "the key", kv_heads),
                 split_heads(n, sliced(x, 2, widths[0] + widths[1], widths[2]), "the value", kv_heads)};
}

/* ---- Rotation ---- */

/* x is [batch, heads, tokens, size], `caches` are the cosines and the sines, and `positions` is [batch, tokens]. */
static Tensor *rotated(const Node *n, Tensor *x, Tensor *const *caches, Tensor *positions, bool interleaved) {
  expect_rank(n, caches[0], "cos_cache", 2, 2);
  Node rotation = standard_node(n, x, caches[0], caches[1]);
  rotation.in[3] = positions;
  give_int(&rotation, "interleaved", interleaved);
  give_int(&rotation, "rotary_embedding_dim", 2 * dim_of(caches[0], 1));
  return first_result(&rotation, lower_rotary_embedding);
}

/* `first` may depend on the batch's variable, which is in slot 0. */
static Tensor *positions_from(Expr first, const Tensor *x) {
  Shape tokens = SIZES(size_of(x, 0), size_of(x, 2));
  return tensor_map(TYPE_I64, tokens, ex_cast(ex_add(first, coords_over(x->graph, tokens).at[1]), TYPE_I64));
}

void lower_ort_rotary_embedding(Node *n) {
  enum { INPUT, POSITIONS, COSINES, SINES };
  Tensor *x = n->in[INPUT], *positions = n->in[POSITIONS], *caches[] = {n->in[COSINES], n->in[SINES]};
  refuse_flag(n, "is_packed_batching");
  REQUIRE(n, attr_float(n, "scale", 1) == 1, "attribute 'scale' must be 1");
  expect_rank(n, x, "the input", 3, 4);
  expect_rank(n, caches[0], "cos_cache", 2, 2);
  expect_shape(n, caches[1], "sin_cache", caches[0]->shape);
  int64_t turned = attr_int(n, "rotary_embedding_dim", 0, 0, 2 * dim_of(caches[0], 1));
  for (int i = 0; turned && i < COUNT_OF(caches); i++) caches[i] = sliced(caches[i], 1, 0, turned / 2);

  if (rank_of(x) == 3) {
    int64_t heads = attr_int(n, "num_heads", 0, 0, MAX_EXTENT), size = max_i64(2 * dim_of(caches[0], 1), 1);
    x = split_heads(n, x, "the input", heads ? heads : max_i64(dim_of(x, 2) / size, 1));
  }
  if (rank_of(positions) < 2) {
    expect_scalar(n, positions, "position_ids");
    positions = positions_from(ex_cast(load_scalar(positions), TYPE_INDEX), x);
  }
  Tensor *y = rotated(n, x, caches, positions, attr_flag(n, "interleaved", false));
  n->out[0] = rank_of(n->in[INPUT]) == 3 ? merge_heads(y) : y;
}

/* ---- Attention and MultiHeadAttention ---- */

/* A mask holds a flag for each key, or for each query and key; or each sample's end, and after those its start. */
static Expr is_unmasked(const Node *n, Tensor *mask, Shape scores) {
  Coords at = coords_over(n->graph, scores);
  Expr batch = shape_size(n->graph, &scores, 0), key = at.at[3];
  if (!mask) return ex_bool(n->graph, true);
  expect_rank(n, mask, "the mask", 1, 3);
  if (rank_of(mask) == 1) {
    bool has_starts = size_of(mask, 0) == ix_mul(batch, 2);
    if (!has_starts) expect_shape(n, mask, "the mask", SIZES(batch));
    Expr inside = ex_lt(key, ex_cast(ex_load(mask, COORDS(at.at[0])), TYPE_INDEX));
    if (!has_starts) return inside;
    return ex_and(inside, ex_le(ex_cast(ex_load(mask, COORDS(ex_add(batch, at.at[0]))), TYPE_INDEX), key));
  }
  bool by_query = rank_of(mask) == 3;
  Expr queries = shape_size(n->graph, &scores, 2), keys = shape_size(n->graph, &scores, 3);
  expect_broadcast(n, mask, "the mask", by_query ? SIZES(batch, queries, keys) : SIZES(batch, keys));
  Expr flag = load_broadcast(mask, by_query ? COORDS(at.at[0], at.at[2], key) : COORDS(at.at[0], key));
  return ex_lt(ex_like(flag, 0), flag);
}

static Tensor *attend_masked(const Node *n, Heads h, Tensor *mask, Tensor *bias, Expr past_length) {
  Tensor *scores = scores_of(n, h);
  Coords at = tensor_coords(scores);
  Expr score = with_attention_bias(n, load_each(scores), bias, scores->shape);
  score = hidden_unless(is_unmasked(n, mask, scores->shape), score, attr_float(n, "mask_filter_value", -10000));
  if (attr_flag(n, "unidirectional", false))
    score = hidden_unless(ex_le(at.at[3], ex_add(at.at[2], past_length)), score, -INFINITY);
  return attend(n, h, softmax(tensor_map(TYPE_F32, scores->shape, score), one_axis(3), TYPE_F32));
}

static Heads after_past(const Node *n, Heads h, Tensor *past_key, Tensor *past_value) {
  REQUIRE(n, !past_key == !past_value, "past_key and past_value must be given together");
  expect_keys_and_values(n, h.q, h.k, h.v);
  if (!past_key) return h;
  expect_rank(n, past_key, "past_key", 4, 4);
  expect_shape(n, past_key, "past_key", shape_with_size(h.k->shape, 2, size_of(past_key, 2)));
  expect_shape(n, past_value, "past_value", shape_with_size(h.v->shape, 2, size_of(past_key, 2)));
  return (Heads){h.q, concatenated((Tensor *[]){past_key, h.k}, 2, 2),
                 concatenated((Tensor *[]){past_value, h.v}, 2, 2)};
}

static Tensor *without_axis(Tensor *x, int axis, int place) {
  Shape shape = shape_join(x->graph->ctx, shape_part(x->shape, 0, axis), shape_part(x->shape, axis + 1, rank_of(x)));
  return reshaped(sliced(x, axis, place, 1), shape);
}

static Tensor *with_first_axis(Tensor *x) { return reshaped(x, shape_join(x->graph->ctx, SHAPE(1), x->shape)); }

void lower_ort_attention(Node *n) {
  enum { INPUT, WEIGHTS, BIAS, MASK, PAST, ATTENTION_BIAS, PAST_LENGTH };
  refuse_flag(n, "do_rotary");
  refuse_flag(n, "past_present_share_buffer");
  refuse_input(n, PAST_LENGTH, "past_sequence_length");
  Tensor *weights = n->in[WEIGHTS], *past = n->in[PAST];
  expect_rank(n, n->in[INPUT], "the input", 3, 3);
  expect_rank(n, weights, "the weights", 2, 2);
  expect_shape(n, n->in[BIAS], "the bias", SHAPE(dim_of(weights, 1)));
  expect_rank(n, past, "the past", 5, 5);
  if (past) expect_shape(n, past, "the past", shape_with(past->shape, 0, 2));

  int64_t heads = attr_int(n, "num_heads", REQUIRED, 1, MAX_EXTENT), third = dim_of(weights, 1) / 3;
  Ints widths = attr_ints(n, "qkv_hidden_sizes");
  if (widths.at) expect_ints(n, widths, "qkv_hidden_sizes", 3, 1, MAX_EXTENT);
  Tensor *packed = added(n, matrix_product(weights->type, n->in[INPUT], false, weights, false), n->in[BIAS]);
  Heads h = split_packed(n, packed, widths.at ? widths.at : (int64_t[]){third, third, third}, heads, heads);
  h = after_past(n, h, past ? without_axis(past, 0, 0) : NULL, past ? without_axis(past, 0, 1) : NULL);
  n->out[0] = attend_masked(n, h, n->in[MASK], n->in[ATTENTION_BIAS], past ? size_of(past, 3) : ex_index(n->graph, 0));
  if (n->outputs < 2) return;
  expect_shape(n, h.v, "the value", h.k->shape);
  n->out[1] = concatenated((Tensor *[]){with_first_axis(h.k), with_first_axis(h.v)}, 2, 0);
}

/* From [batch, tokens, heads, parts, size] to [batch, tokens, heads * size]. */
static Tensor *packed_part(const Node *n, Tensor *x, int parts, int place) {
  expect_shape(n, x, "the packed operand", shape_with(x->shape, 3, parts));
  return reshaped(sliced(x, 3, place, 1), SIZES(size_of(x, 0), size_of(x, 1), shape_span(without_axis(x, 3, 0), 2, 4)));
}

/* Keys and values that already have their heads apart had their bias when they were made. */
static Heads biased_heads(const Node *n, Tensor **operands, Tensor *bias) {
  static const char *const roles[] = {"the query", "the key", "the value"};
  int64_t heads = attr_int(n, "num_heads", REQUIRED, 1, MAX_EXTENT), first = 0;
  expect_rank(n, bias, "the bias", 1, 1);
  for (int i = 0; i < COUNT_OF(roles); i++) {
    Tensor *x = operands[i];
    REQUIRE(n, x, "%s is missing", roles[i]);
    expect_rank(n, x, roles[i], 3, i ? 4 : 3);
    if (rank_of(x) == 4) continue;
    REQUIRE(n, !bias || first + dim_of(x, 2) <= dim_of(bias, 0), "the bias is too short");
    operands[i] = split_heads(n, added(n, x, bias ? sliced(bias, 0, first, dim_of(x, 2)) : NULL), roles[i], heads);
    first += dim_of(x, 2);
  }
  return (Heads){operands[0], operands[1], operands[2]};
}

void lower_multi_head_attention(Node *n) {
  enum { QUERY, KEY, VALUE, BIAS, MASK, ATTENTION_BIAS, PAST_KEY, PAST_VALUE, PAST_LENGTH, INDIRECTION };
  enum { PACKED_RANK = 5 };
  refuse_input(n, PAST_LENGTH, "past_sequence_length");
  refuse_input(n, INDIRECTION, "cache_indirection");
  Tensor *operands[] = {n->in[QUERY], n->in[KEY], n->in[VALUE]};
  int packed = rank_of(n->in[QUERY]) == PACKED_RANK || !n->in[KEY] ? QUERY : KEY;
  if (rank_of(n->in[packed]) == PACKED_RANK)
    for (int i = packed; i <= VALUE; i++) operands[i] = packed_part(n, n->in[packed], VALUE + 1 - packed, i - packed);

  Tensor *past = n->in[PAST_KEY];
  Heads h = after_past(n, biased_heads(n, operands, n->in[BIAS]), past, n->in[PAST_VALUE]);
  n->out[0] = attend_masked(n, h, n->in[MASK], n->in[ATTENTION_BIAS], past ? size_of(past, 2) : ex_index(n->graph, 0));
  n->out[1] = h.k;
  n->out[2] = h.v;
}

/* ---- GroupQueryAttention ---- */

enum {
  GQA_QUERY,
  GQA_KEY,
  GQA_VALUE,
  GQA_PAST_KEY,
  GQA_PAST_VALUE,
  GQA_LAST_POSITIONS, /* seqlens_k */
  GQA_TOTAL_LENGTH,
  GQA_COSINES,
  GQA_SINES,
  GQA_POSITIONS,
  GQA_ATTENTION_BIAS,
  GQA_HEAD_SINK,
  GQA_KEY_SCALE,
  GQA_VALUE_SCALE,
  GQA_QUERY_NORM,
  GQA_KEY_NORM,
  GQA_QUERY_LENGTHS,
};

static void refuse_other_caches(const Node *n) {
  refuse_input(n, GQA_KEY_SCALE, "k_scale");
  refuse_input(n, GQA_VALUE_SCALE, "v_scale");
  refuse_input(n, GQA_QUERY_LENGTHS, "query_seqlens");
  refuse_flag(n, "sliding_window_cache");
  refuse_flag(n, "qk_output");
  attr_choice(n, "k_quant_type", "NONE");
  attr_choice(n, "v_quant_type", "NONE");
}

static Tensor *normed_heads(const Node *n, Tensor *x, Tensor *scale, const char *epsilon) {
  if (!scale) return x;
  Node norm = standard_node(n, x, scale, NULL);
  give_float(&norm, "epsilon", attr_float(n, epsilon, attr_float(n, "qk_norm_epsilon", 1e-6F)));
  return first_result(&norm, lower_rms_norm);
}

static Heads grouped_heads(const Node *n) {
  int64_t heads = attr_int(n, "num_heads", REQUIRED, 1, MAX_EXTENT);
  int64_t kv_heads = attr_int(n, "kv_num_heads", REQUIRED, 1, MAX_EXTENT);
  Tensor *query = n->in[GQA_QUERY];
  expect_rank(n, query, "the query", 3, 3);
  REQUIRE(n, !n->in[GQA_KEY] == !n->in[GQA_VALUE], "the key and the value must be given together");
  int64_t size = dim_of(query, 2) / (heads + 2 * kv_heads), widths[] = {heads * size, kv_heads * size, kv_heads * size};
  Heads h = !n->in[GQA_KEY] ? split_packed(n, query, widths, heads, kv_heads)
                            : (Heads){split_heads(n, query, "the query", heads),
                                      split_heads(n, n->in[GQA_KEY], "the key", kv_heads),
                                      split_heads(n, n->in[GQA_VALUE], "the value", kv_heads)};
  expect_shape(n, h.k, "the key", shape_with(h.q->shape, 1, kv_heads));
  expect_shape(n, h.v, "the value", h.k->shape);
  h.q = normed_heads(n, h.q, n->in[GQA_QUERY_NORM], "q_norm_epsilon");
  h.k = normed_heads(n, h.k, n->in[GQA_KEY_NORM], "k_norm_epsilon");
  return h;
}

/* In terms of the batch's variable, which is in slot 0. */
typedef struct {
  Expr cached, keys; /* how many of a sample's keys come before the new ones, and how many it has with them */
  Expr length;       /* of the present cache */
} Lengths;

/* A first prompt is padded on its right, and so starts at 0 whatever its length. The past is as long as what it holds,
 * or else has room for all: the present is then no longer. */
static Lengths read_lengths(const Node *n, Heads h) {
  Tensor *total = n->in[GQA_TOTAL_LENGTH], *past = n->in[GQA_PAST_KEY], *last = n->in[GQA_LAST_POSITIONS];
  Expr tokens = size_of(h.q, 2), zero = ex_index(n->graph, 0), past_length = past ? size_of(past, 2) : zero;
  expect_scalar(n, total, "total_sequence_length");
  REQUIRE(n, demand_equal(shape_count(n->graph, &last->shape), size_of(h.q, 0)), "seqlens_k needs one for each sample");
  Expr place = ex_load(last, coords_unflatten(tensor_coords(h.q).at[0], &last->shape));

  Lengths lengths = {.keys = ix_add(ex_cast(place, TYPE_INDEX), 1), .length = ex_add(past_length, tokens)};
  Expr all = ex_cast(load_scalar(total), TYPE_INDEX);
  if (!total->reads_input) {
    all = size_operand(n, total, "total_sequence_length");
    REQUIRE(n, demand(ex_le(tokens, all)), "total_sequence_length is less than the number of new tokens");
    lengths.length = ex_max(all, past_length);
  }
  Expr cached = ex_select(ex_eq(all, tokens), zero, ex_sub(lengths.keys, tokens));
  lengths.cached = ex_max(ex_min(cached, ex_sub(lengths.length, tokens)), zero); /* whatever the data say */
  return lengths;
}

static Tensor *cache_with(const Node *n, Tensor *past, const char *role, Tensor *x, Lengths lengths) {
  if (!past) past = zeros(n->graph, x->type, shape_with(x->shape, 2, 0));
  expect_rank(n, past, role, 4, 4);
  expect_shape(n, past, role, shape_with_size(x->shape, 2, size_of(past, 2)));
  return spliced(past, x, 2, lengths.cached, lengths.length);
}

static Expr is_in_window(const Node *n, Coords at, Lengths lengths) {
  Expr key = at.at[3], query = ex_add(lengths.cached, at.at[2]), visible = ex_lt(key, lengths.keys);
  if (attr_flag(n, "causal", true)) visible = ex_and(visible, ex_le(key, query));
  int64_t window = attr_int(n, "local_window_size", -1, -1, MAX_EXTENT);
  if (window < 0) return visible;
  Expr newest = ex_min(query, ix_add(lengths.keys, -1)); /* so that padding sees some key, and gives no NaN */
  return ex_and(visible, ex_lt(newest, ix_add(key, window)));
}

/* A sink is a further key with no value. Its score is the head's, or 0. */
static Tensor *softmax_with_sink(const Node *n, Tensor *scores) {
  Tensor *sinks = n->in[GQA_HEAD_SINK];
  expect_shape(n, sinks, "head_sink", SHAPE(dim_of(scores, 1)));
  Coords at = tensor_coords(scores);
  Expr sink = sinks ? ex_load(sinks, COORDS(at.at[1])) : ex_number(n->graph, TYPE_F32, 0);
  Expr most = ex_max(load_broadcast(reduced(scores, one_axis(3), OP_MAX), at), sink);
  Tensor *weights = tensor_map(TYPE_F32, scores->shape, ex_exp(ex_sub(load_each(scores), most)));
  Expr total = ex_add(load_broadcast(reduced(weights, one_axis(3), OP_ADD), at), ex_exp(ex_sub(sink, most)));
  return tensor_map(TYPE_F32, scores->shape, ex_div(load_each(weights), total));
}

void lower_group_query_attention(Node *n) {
  refuse_other_caches(n);
  Heads h = grouped_heads(n);
  Lengths lengths = read_lengths(n, h);
  if (attr_flag(n, "do_rotary", false)) {
    REQUIRE(n, n->in[GQA_COSINES] && n->in[GQA_SINES], "do_rotary needs cos_cache and sin_cache");
    Tensor *positions = n->in[GQA_POSITIONS] ? n->in[GQA_POSITIONS] : positions_from(lengths.cached, h.q);
    h.q = rotated(n, h.q, &n->in[GQA_COSINES], positions, attr_flag(n, "rotary_interleaved", false));
    h.k = rotated(n, h.k, &n->in[GQA_COSINES], positions, attr_flag(n, "rotary_interleaved", false));
  }
  n->out[1] = h.k = cache_with(n, n->in[GQA_PAST_KEY], "past_key", h.k, lengths);
  n->out[2] = h.v = cache_with(n, n->in[GQA_PAST_VALUE], "past_value", h.v, lengths);

  Tensor *scores = scores_of(n, h);
  Expr score = load_each(scores);
  double cap = attr_float(n, "softcap", 0);
  if (cap > 0) score = ex_times(ex_unary(OP_TANH, ex_over(score, cap)), cap);
  score = with_attention_bias(n, score, n->in[GQA_ATTENTION_BIAS], scores->shape);
  score = ex_select(is_in_window(n, tensor_coords(scores), lengths), score, ex_like(score, -INFINITY));
  scores = tensor_map(TYPE_F32, scores->shape, score);
  bool has_sink = n->in[GQA_HEAD_SINK] || attr_int(n, "smooth_softmax", 0, -1, 1) == 1;
  n->out[0] = attend(n, h, has_sink ? softmax_with_sink(n, scores) : softmax(scores, one_axis(3), TYPE_F32));
}
