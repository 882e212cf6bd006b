#include "step/attention.h"

Attention attention_of(const Group *group) {
  const Tensor *root = group->root;
  Slots scored = root->query->vars | root->key->vars | root->body->vars;
  Slots shared = root->key->vars | root->values->vars;
  Axes inner = axes_of(&root->inner, root->shape.rank);
  Attention a = {group,
                 root,
                 .batch = axes_among(&group->domain, scored & shared),
                 .queries = axes_among(&group->domain, scored & ~shared),
                 .keys = axes_among(&inner, one_slot(root->shape.rank)),
                 .depth = axes_among(&inner, one_slot(root->shape.rank + 1)),
                 .width = axes_among(&group->domain, ~scored)};
  Axes rows = axes_join(&a.batch, &a.queries), scores = axes_join(&rows, &a.keys);
  a.flops = ix_mul(axes_count(root->graph, &scores), 2 * (axes_size(&a.depth) + axes_size(&a.width)));
  return a;
}

/* Heads lie beside one another, which is how the next GEMM reads them. */
Axes attention_store_order(const Attention *a) {
  Axes samples = axes_among(&a->batch, a->batch.count > 1 ? one_slot(a->batch.at[0].slot) : 0);
  Axes heads = axes_among(&a->batch, ~axes_slots(&samples));
  Axes slow = axes_join(&samples, &a->queries), fast = axes_join(&heads, &a->width);
  return axes_join(&slow, &fast);
}

const char *describe_attention(const Planner *p, const Attention *a) {
  return format(p->ctx, "b%lld:q%lld:k%lld:d%lld:w%lld", (long long)axes_size(&a->batch),
                (long long)axes_size(&a->queries), (long long)axes_size(&a->keys), (long long)axes_size(&a->depth),
                (long long)axes_size(&a->width));
}

static HookBuilder begin_matrix(Planner *p, Step *step, const Attention *a, MatrixHook how) {
  HookBuilder b = begin_hook(p, step, how.name, how.lanes);
  hook_axes(&b, "batch", &a->batch, BY_ELEMENT);
  hook_axes(&b, how.rows == &a->keys ? "key" : "query", how.rows, by_vector_if(how.along_rows));
  hook_padded_axes(&b, how.columns == &a->keys ? "key" : "column", how.columns, by_vector_if(!how.along_rows),
                   how.padded_columns);
  return b;
}

Hook *add_matrix_hook(Planner *p, Step *step, const Attention *a, MatrixHook how, Expr e) {
  HookBuilder b = begin_matrix(p, step, a, how);
  return hook_returns(&b, e);
}

void add_score_hook(Planner *p, Step *step, const Attention *a, const char *name, int lanes, Expr score) {
  HookBuilder b = begin_matrix(p, step, a, (MatrixHook){name, lanes, &a->queries, &a->keys, .along_rows = true});
  hook_vector(&b, "dot", SLOT_DOT, TYPE_F32);
  hook_returns(&b, score);
}

void add_score_and_store(Planner *p, Step *step, const Attention *a, int score_lanes, int store_lanes) {
  add_score_hook(p, step, a, "score", score_lanes, a->root->body);
  HookBuilder b =
      begin_matrix(p, step, a, (MatrixHook){"store", store_lanes, &a->queries, &a->width, .along_rows = false});
  hook_vector(&b, "sum", SLOT_RESULT, TYPE_F32);
  hook_stores(&b, a->group, STORE_ALL);
  add_seen_keys(p, step, a);
}

void add_online_softmax(Planner *p, Step *step, const Attention *a, PaddedHead head, int group_queries) {
  enum { PIECE_HALVES = 8 };
  MatrixHook query = {"load_query", PIECE_HALVES, &a->queries, &a->depth, .padded_columns = head.depth};
  MatrixHook key = {"load_key", PIECE_HALVES, &a->keys, &a->depth, .padded_columns = head.depth};
  MatrixHook value = {"load_value", PIECE_HALVES, &a->keys, &a->width, .padded_columns = head.width};
  add_template(p, step, "online_softmax");
  add_matrix_hook(p, step, a, query, a->root->query)->staged = true;
  add_matrix_hook(p, step, a, key, a->root->key)->staged = true;
  add_matrix_hook(p, step, a, value, a->root->values)->staged = true;
  add_score_and_store(p, step, a, 1, 2);
  add_open_keys(p, step, a);
  define(p, step, "CAUSAL", is_causal(a));
  if (is_causal(a)) define_size(p, step, "BATCH", axes_count(p->graph, &a->batch));
  define(p, step, "D_PIECES", head.depth / PIECE_HALVES);
  define(p, step, "W_PIECES", head.width / PIECE_HALVES);
  define(p, step, "GROUP_QUERIES", group_queries);
}

Expr define_attention(Planner *p, Step *step, const Attention *a, int64_t queries_a_tile) {
  Expr queries = axes_count(p->graph, &a->queries), keys = axes_count(p->graph, &a->keys);
  define_size(p, step, "QUERIES", queries);
  define_size(p, step, "KEYS", keys);
  define(p, step, "DEPTH", axes_size(&a->depth));
  define(p, step, "WIDTH", axes_size(&a->width));
  if (a->root->nan_is_0 || keys->lo > 0)
    define(p, step, "NAN_IS_0", a->root->nan_is_0);
  else
    define_text(p, step, "NAN_IS_0", "(KEYS == 0)"); /* a sum over no keys */
  return ex_mul(axes_count(p->graph, &a->batch), ix_ceil_div(queries, queries_a_tile));
}

void finish_attention(Planner *p, Step *step, const Attention *a, int64_t queries_a_tile) {
  finish_sized_step(p, step, define_attention(p, step, a, queries_a_tile));
}
