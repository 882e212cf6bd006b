/* Steps on kernels/attention.cl and kernels/attention_tensor.cl. */
#include "plan/planner.h"

typedef struct {
  const Group *group;
  const Tensor *root;
  Axes batch, queries, keys, depth, width;
} Attention;

/* name(batch, outer, inner), with the lanes along one of the two. */
static Builder begin_matrix(Planner *p, Step *step, const Attention *a, const char *name, int lanes, const Axes *outer,
                            const Axes *inner, bool along_outer, int64_t padded_inner) {
  Builder b = begin_hook(p, step, name, lanes);
  hook_axes(&b, "batch", &a->batch, false, 0);
  hook_axes(&b, outer == &a->keys ? "key" : "query", outer, along_outer, 0);
  hook_axes(&b, inner == &a->keys ? "key" : "column", inner, !along_outer, padded_inner);
  return b;
}

static Hook *give(Builder b, Expr e) {
  b.hook->result = hook_expr(&b, e, ex_like(e, 0));
  return b.hook;
}

static void add_score_and_store(Planner *p, Step *step, const Attention *a, int score_lanes, int store_lanes) {
  Builder b = begin_matrix(p, step, a, "score", score_lanes, &a->queries, &a->keys, true, 0);
  hook_value(&b, "dot", SLOT_DOT, TYPE_F32, true);
  give(b, a->root->body);
  b = begin_matrix(p, step, a, "store", store_lanes, &a->queries, &a->width, false, 0);
  hook_value(&b, "sum", SLOT_RESULT, TYPE_F32, true);
  hook_stores(&b, a->group, STORE_ALL);
}

static void finish_attention(Planner *p, Step *step, const Attention *a, int64_t queries_a_tile) {
  int64_t batch = axes_size(&a->batch), queries = axes_size(&a->queries), keys = axes_size(&a->keys);
  define(p, step, "QUERIES", queries);
  define(p, step, "KEYS", keys);
  define(p, step, "DEPTH", axes_size(&a->depth));
  define(p, step, "WIDTH", axes_size(&a->width));
  define(p, step, "NAN_IS_0", a->root->nan_is_0);
  step->flops = 2 * batch * queries * keys * (axes_size(&a->depth) + axes_size(&a->width));
  finish_step(p, step, batch * ceil_div(queries, queries_a_tile));
}

static const char *attention_work(Planner *p, const Attention *a) {
  return format(p->ctx, "b%lld:q%lld:k%lld:d%lld:w%lld", (long long)axes_size(&a->batch),
                (long long)axes_size(&a->queries), (long long)axes_size(&a->keys), (long long)axes_size(&a->depth),
                (long long)axes_size(&a->width));
}

static void plan_plain_attention(Planner *p, const Attention *a) {
  enum { QV, K0 };
  const Machine *machine = p->machine;
  int lanes = machine->cpu ? machine->lanes : 1;
  int64_t vectors = ceil_div(axes_size(&a->queries), lanes);
  Step *step = new_step(p, a->group, "attention", min_i64(machine->group_size, machine->chains ? 128 : 64));
  Tilings valid = {0};
  for (int qv = 1; qv <= (machine->cpu ? min_i64(vectors, 4) : 1); qv++) {
    int k0 = machine->cpu ? (machine->registers >= 32 && qv < 4 ? 8 : qv < 3 || machine->registers >= 32 ? 4 : 2) : 4;
    PUSH(p->ctx, valid, (Tiling){{qv, k0}, .cost = (double)round_up(vectors, qv) * (1 + 0.5 / qv + 0.5 / k0)});
  }
  Tiling t = choose_tiling(p, step, attention_work(p, a), "qv k0", &valid);
  int value_lanes = vector_lanes(p, &a->width, machine->lanes), key_lanes = vector_lanes(p, &a->depth, machine->lanes);
  int64_t row_bytes = 4 * (round_up(axes_size(&a->depth), key_lanes) + round_up(axes_size(&a->width), value_lanes));
  int64_t block = machine->cpu ? 64 : 8;
  step->local_memory = step->threads > 1 ? block * row_bytes : 0;
  give(begin_matrix(p, step, a, "load_query", lanes, &a->queries, &a->depth, true, 0), a->root->lhs);
  give(begin_matrix(p, step, a, "load_key", key_lanes, &a->keys, &a->depth, false, 0), a->root->rhs);
  give(begin_matrix(p, step, a, "load_value", value_lanes, &a->keys, &a->width, false, 0), a->root->values);
  add_score_and_store(p, step, a, lanes, value_lanes);
  define(p, step, "LANES", lanes);
  define(p, step, "KEY_LANES", key_lanes);
  define(p, step, "VALUE_LANES", value_lanes);
  define(p, step, "BLOCK", block);
  define_type(p, step, "Vector", TYPE_F32, lanes);
  define_type(p, step, "Key", TYPE_F32, key_lanes);
  define_type(p, step, "Value", TYPE_F32, value_lanes);
  define_text(p, step, "EXP", format(p->ctx, "exp_%d", lanes));
  int64_t copied = block * (ceil_div(axes_size(&a->depth), key_lanes) + ceil_div(axes_size(&a->width), value_lanes));
  step->loop_turns = ceil_div(axes_size(&a->keys), block) * (copied / step->threads + 5) + t.value[QV] * lanes + 2;
  finish_attention(p, step, a, step->threads * t.value[QV] * lanes);
}

static bool plan_tensor_attention(Planner *p, const Attention *a) {
  enum { BLOCK, STAGES, QUERIES_A_TILE = 64, MOST_DEPTH = 128 };
  const Tensor *root = a->root;
  int64_t depth = round_up(axes_size(&a->depth), 16), width = round_up(axes_size(&a->width), 16),
          keys = axes_size(&a->keys);
  bool halves = root->type == TYPE_F16 || (p->options->half && !root->origin->keep_fp32 && is_narrow(p, root->lhs) &&
                                           is_narrow(p, root->rhs) && is_narrow(p, root->values));
  halves &= !node_of(&p->fusion, a->group->members.at[0])->wide;
  if (p->machine->capability < 80 || !halves || depth > MOST_DEPTH || width > MOST_DEPTH) return false;

  int64_t query_bytes = QUERIES_A_TILE * (2 * depth + 16), key_bytes = 2 * (depth + width) + 32;
  Tilings valid = {0};
  for (int block = 16; block <= 128; block += 16) {
    int64_t blocks = ceil_div(keys, block), stages = min_i64(blocks, 2);
    double spill = block + width > 176 ? 1.3 : 1,
           waves = 1 + (double)(axes_size(&a->batch) * ceil_div(axes_size(&a->queries), QUERIES_A_TILE)) /
                           (4 * p->machine->cores);
    if (query_bytes + stages * block * key_bytes <= min_i64(p->machine->local_memory, 96 << 10) - 64)
      PUSH(p->ctx, valid,
           (Tiling){{block, (int)stages},
                    .cost = 2000 + (double)blocks * (block + 24) * (double)(depth + width) / 8 * spill * waves});
  }
  Step *step = new_step(p, a->group, "attention_tensor", 128);
  Tiling t = choose_tiling(p, step, attention_work(p, a), "block stages", &valid);
  step->local_memory = query_bytes + t.value[STAGES] * t.value[BLOCK] * key_bytes;
  give(begin_matrix(p, step, a, "load_query", 8, &a->queries, &a->depth, false, depth), root->lhs)->staged = true;
  give(begin_matrix(p, step, a, "load_key", 8, &a->keys, &a->depth, false, depth), root->rhs)->staged = true;
  give(begin_matrix(p, step, a, "load_value", 8, &a->keys, &a->width, false, width), root->values)->staged = true;
  add_score_and_store(p, step, a, 1, 2);
  finish_attention(p, step, a, QUERIES_A_TILE);
  return true;
}

void plan_attention(Planner *p, const Group *group) {
  const Tensor *root = group->root;
  uint32_t scored = root->lhs->vars | root->rhs->vars | root->body->vars, shared = root->rhs->vars | root->values->vars;
  Axes inner = axes_of(&root->inner, root->shape.rank);
  Attention a = {group,
                 root,
                 .batch = axes_among(&group->domain, scored & shared),
                 .queries = axes_among(&group->domain, scored & ~shared),
                 .keys = axes_among(&inner, 1U << root->shape.rank),
                 .depth = axes_among(&inner, 2U << root->shape.rank),
                 .width = axes_among(&group->domain, ~scored)};
  /* Heads lie beside one another, which is how the next product reads them. */
  Axes outer = axes_among(&a.batch, a.batch.count > 1 ? 1U << a.batch.at[0].slot : 0),
       heads = axes_among(&a.batch, ~axes_slots(&outer));
  Axes slow = axes_join(&outer, &a.queries), fast = axes_join(&heads, &a.width), order = axes_join(&slow, &fast);
  add_group_buffers(p, group, &order);
  if (!plan_tensor_attention(p, &a)) plan_plain_attention(p, &a);
}
