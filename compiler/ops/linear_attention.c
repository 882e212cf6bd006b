/* LinearAttention, as a loop over the tokens. Each head's state is a matrix [keys, values] in float32. */
#include <math.h>

#include "ops/attention.h"
#include "ops/recurrence.h"

enum { QUERY, KEY, VALUE, PAST_STATE, DECAY, BETA };

/* Sequences are [batch, heads, tokens, size]. The query has the output's heads, and the others the state's. */
typedef struct {
  const Node *node;
  Tensor *query, *key, *value, *decay, *beta;
} Sequences;

/* An operand with one of two widths, the first of which is split into heads. */
static Tensor *gate(const Node *n, int input, const char *role, bool wanted, int64_t heads, int64_t width,
                    int64_t other) {
  Tensor *x = n->in[input];
  REQUIRE(n, !x == !wanted, "update_rule %s %s", wanted ? "needs" : "takes no", role);
  if (!x) return NULL;
  expect_rank(n, x, role, 3, 3);
  expect_shape(n, x, role, shape_with(n->in[QUERY]->shape, 2, dim_of(x, 2) == other ? other : width));
  return split_heads(n, x, role, min_i64(heads, dim_of(x, 2)));
}

static Sequences read_sequences(const Node *n) {
  enum { GATED_DELTA, GATED, DELTA, LINEAR };
  int rule = attr_choice(n, "update_rule", "gated_delta gated delta linear");
  int64_t queries = attr_int(n, "q_num_heads", REQUIRED, 1, MAX_EXTENT),
          keys = attr_int(n, "kv_num_heads", REQUIRED, 1, MAX_EXTENT);
  int64_t values = attr_int(n, "v_num_heads", 0, 0, MAX_EXTENT), heads = values ? values : keys;
  REQUIRE(n, !values || queries == keys, "with v_num_heads, q_num_heads and kv_num_heads must be equal");
  Sequences s = {.node = n};
  s.query = repeat_heads(n, split_heads(n, n->in[QUERY], "the query", queries), values ? values : queries);
  s.key = repeat_heads(n, split_heads(n, n->in[KEY], "the key", keys), heads);
  s.value = split_heads(n, n->in[VALUE], "the value", heads);
  expect_shape(n, s.key, "the key", shape_with(s.query->shape, 1, heads));
  expect_shape(n, s.value, "the value", shape_with(s.key->shape, 3, dim_of(s.value, 3)));
  REQUIRE(n, dim_of(s.key, 3) && dim_of(s.value, 3), "heads must not be empty");
  s.decay = gate(n, DECAY, "decay", rule == GATED || rule == GATED_DELTA, heads, heads * dim_of(s.key, 3), heads);
  s.beta = gate(n, BETA, "beta", rule == DELTA || rule == GATED_DELTA, heads, heads, 1);
  return s;
}

static Expr token_element(Tensor *x, Expr token, Coords at, int axis) {
  return load_broadcast(x, COORDS(at.at[0], at.at[1], token, at.at[axis]));
}

static Tensor *one_token(Tensor *x, Expr token) { return sliced_by_sizes(x, 2, token, ex_index(x->graph, 1)); }

static Tensor *next_state(const Sequences *s, Tensor *state, Expr token) {
  Coords at = tensor_coords(state);
  if (s->decay)
    state = tensor_map(TYPE_F32, state->shape, ex_mul(load_each(state), ex_exp(token_element(s->decay, token, at, 2))));
  Expr update = token_element(s->value, token, at, 3);
  if (s->beta) {
    Tensor *recalled = matrix_product(TYPE_F32, one_token(s->key, token), false, state, false);
    update = ex_mul(token_element(s->beta, token, at, 3), ex_sub(update, load_broadcast(recalled, at)));
  }
  return tensor_map(TYPE_F32, state->shape,
                    ex_add(load_each(state), ex_mul(token_element(s->key, token, at, 2), update)));
}

enum { READS, STATES, STACKS };

static void take_token(void *user, Expr token, Tensor **state, Tensor **rows) {
  const Sequences *s = user;
  rows[STATES] = *state = next_state(s, *state, token);
  Tensor *shared = repeat_heads(s->node, *state, dim_of(s->query, 1));
  Tensor *read = matrix_product(TYPE_F32, one_token(s->query, token), false, shared, false);
  rows[READS] = reshaped(read, shape_join(s->node->ctx, shape_part(read->shape, 0, 2), shape_part(read->shape, 3, 4)));
}

void lower_linear_attention(Node *n) {
  Sequences s = read_sequences(n);
  Shape shape = shape_join(n->ctx, shape_part(s.key->shape, 0, 2), SHAPE(dim_of(s.key, 3), dim_of(s.value, 3)));
  Tensor *past = n->in[PAST_STATE] ? n->in[PAST_STATE] : zeros(n->graph, s.query->type, shape);
  expect_shape(n, past, "past_state", shape);
  Tensor *state = converted(past, TYPE_F32);
  Stack stacks[STACKS] = {0};
  take_turns(&(Recurrence){size_of(s.query, 2), take_token, &s, 1, STACKS, &state, .stacks = stacks});

  Tensor *y = axis_moved(stacks[READS].rows, 0, 2);
  double scale = attr_float(n, "scale", 0);
  n->out[0] = merge_heads(
      tensor_map(s.query->type, y->shape, ex_times(load_each(y), scale != 0 ? scale : 1 / sqrt((double)shape.dim[2]))));
  n->out[1] = converted(state, past->type);
  if (n->opset >= 29 && n->outputs > 2) n->out[2] = converted(axis_moved(stacks[STATES].rows, 0, 1), past->type);
}
