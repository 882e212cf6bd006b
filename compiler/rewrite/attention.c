/* Finds attention by what it computes, whatever its spelling: with the maps inlined, one factor of a product is
 * exp(s - max s) / sum exp(s - max s) over the summed axis, and the score s reads another product. */
#include "rewrite/passes.h"

enum { MOST_ROUNDS = 32, MOST_NODES = 600, MOST_DEPTH = 256, MOST_BIAS_MAPS = 32 };

typedef struct {
  Tensor *product;
  int64_t scores; /* how many there are */
  Expr key;       /* the summed variable */
  int64_t width;  /* of a value */
  const Machine *machine;
} Match;

static Expr inline_scores(void *user, Expr load) {
  const Match *match = user;
  const Tensor *t = load->tensor;
  return t->kind == TENSOR_MAP && !t->constant && tensor_elements(t) == match->scores ? ex_inline(load) : load;
}

/* NULL when it grows too large to be a softmax. */
static Expr unfold(Match *match, Expr e) {
  for (int round = 0; round < MOST_ROUNDS && ex_nodes(e).count < MOST_NODES; round++) {
    Expr next = ex_map_loads(e, inline_scores, match);
    if (next == e) return e;
    e = next;
  }
  return NULL;
}

static Expr unrounded(Expr e) { return e->op == OP_ROUND_HALF ? e->arg[0] : e; }

/* An expression of the tensor that `load` reads, at that place, with `inner` for its one summed axis. */
static Expr seen_through(Expr load, Expr e, Expr inner) {
  Axes axes = axes_of(&load->tensor->inner, load->tensor->shape.rank);
  Bindings bindings = {0};
  bind_coords(&bindings, 0, load_coords(load));
  bind_axes(&bindings, &axes, inner);
  return ex_substitute(e, &bindings);
}

static bool is_plain_load(Expr e, TensorKind kind) {
  return e->op == OP_LOAD && e->tensor->kind == kind && ex_is(load_guard(e), 1);
}

static bool reduces_keys(Match *match, Expr e, Op combine, Expr term) {
  while (is_plain_load(e, TENSOR_MAP) && e->tensor->body->op == OP_LOAD) e = ex_inline(e);
  return is_plain_load(e, TENSOR_REDUCE) && e->tensor->combine == combine && !(e->vars & match->key->vars) &&
         shape_count(e->graph, &e->tensor->inner) == shape_count(e->graph, &match->product->inner) &&
         unfold(match, seen_through(e, e->tensor->body, match->key)) == term;
}

static Expr score_of_softmax(Match *match, Expr share) {
  if (share->op != OP_DIV || share->arg[0]->op != OP_EXP || share->arg[0]->arg[0]->op != OP_SUB) return NULL;
  Expr weight = share->arg[0], score = weight->arg[0]->arg[0], most = weight->arg[0]->arg[1];
  return reduces_keys(match, most, OP_MAX, score) && reduces_keys(match, share->arg[1], OP_ADD, weight) ? score : NULL;
}

/* A work-item of a GPU's template keeps one query and its results in registers, and takes the keys from local memory.
 * Where that would spill or be slow, two products and a softmax are better, so long as a buffer can hold the scores. */
static bool suits_machine(const Match *match, int64_t depth) {
  enum { OTHER_REGISTERS = 48 }; /* for a block of scores, the operands on their way, and addresses */
  const Machine *machine = match->machine;
  bool spills = machine->item_registers && depth + match->width + OTHER_REGISTERS > machine->item_registers;
  return !(spills || machine->slow_local_memory) || match->scores > machine->buffer_bytes / (int64_t)sizeof(float);
}

static bool take_dot(const Match *match, Expr score, Expr dot) {
  Tensor *t = match->product;
  if (!is_plain_load(dot, TENSOR_CONTRACT) || dot->type != TYPE_F32 || dot->vars != score->vars) return false;
  if (shape_is_ranged(&dot->tensor->inner)) return false;
  int64_t depth = shape_elements(&dot->tensor->inner);
  Expr along = ex_var(t->graph, t->shape.rank + 1, depth);
  Expr query = seen_through(dot, dot->tensor->lhs, along), key = seen_through(dot, dot->tensor->rhs, along);
  if (query->vars & match->key->vars) {
    Expr swapped = query;
    query = key;
    key = swapped;
  }
  if (depth > MOST_DEPTH || query->vars & match->key->vars || query->type != TYPE_F32 || key->type != TYPE_F32)
    return false;
  if (!suits_machine(match, depth)) return false;
  t->kind = TENSOR_ATTENTION;
  shape_append(t->graph->ctx, &t->inner, depth);
  t->combine = OP_CONST;
  t->values = t->rhs;
  t->query = query;
  t->key = key;
  t->body = ex_replace(score, dot, ex_value(t->graph, SLOT_DOT, TYPE_F32));
  return true;
}

/* Most templates for attention give a tile many queries and all the keys. Without attention_split, one query, as in
 * decoding, is better off as the three steps that it is: their work is spread along the keys, and its scores are few.
 * On a CPU it would use one lane of each vector. */
static bool is_better_split(const Tensor *t, const Machine *machine) {
  enum { MANY_KEYS = 256 };
  if (machine_can_split_keys(machine)) return false;
  Axes outer = axes_of(&t->shape, 0), queries = axes_among(&outer, t->lhs->vars & ~t->rhs->vars);
  Axes heads = axes_among(&outer, t->lhs->vars & t->rhs->vars);
  bool fills_device = axes_likely(&heads) >= machine->cores;
  bool many_keys = t->inner.size[0] || t->inner.dim[0] >= MANY_KEYS;
  return axes_size(&queries) == 1 && (machine->cpu || (many_keys && !fills_device));
}

static bool is_look_up(Expr load) {
  for (int i = 0; i < load->count - 1; i++)
    if (load->arg[i]->loads) return true;
  return false;
}

/* A bias by relative positions is smaller as its look-up, but that would be two waits for memory for each score. */
static void store_looked_up_biases(Expr e, int *budget) {
  enum { MOST_BYTES = 8 << 20 };
  Exprs loads = ex_loads(e);
  for (int i = 0; i < loads.count; i++) {
    Tensor *t = loads.at[i]->tensor;
    if (t->kind != TENSOR_MAP || --*budget < 0) continue;
    Exprs sources = ex_loads(t->body);
    for (int j = 0; j < sources.count; j++)
      t->pinned |= t->constant && is_look_up(sources.at[j]) && tensor_bytes(t) <= MOST_BYTES;
    if (!t->pinned) store_looked_up_biases(t->body, budget);
  }
}

static void recognise(Tensor *t, const Machine *machine) {
  Axes outer = axes_of(&t->shape, 0), rows = axes_among(&outer, t->lhs->vars),
       width = axes_among(&outer, ~t->lhs->vars);
  if (t->inner.rank != 1 || t->inner.dim[0] < 2 || axes_size(&width) > MOST_DEPTH || t->rhs->type != TYPE_F32) return;
  if (axes_are_ranged(&width) || is_better_split(t, machine)) return;
  Match match = {t, axes_size(&rows) * t->inner.dim[0], coords_of(t->graph, &t->inner, t->shape.rank).at[0],
                 axes_size(&width), machine};
  Expr share = unfold(&match, t->lhs);
  if (!share || share->type != TYPE_F32) return;
  share = unrounded(share);
  bool nan_is_0 =
      share->op == OP_SELECT && ex_is(share->arg[1], 0) && share->arg[0] == ex_ne(share->arg[2], share->arg[2]);
  Expr score = score_of_softmax(&match, unrounded(nan_is_0 ? share->arg[2] : share));
  Exprs loads = score ? ex_loads(score) : (Exprs){0};
  for (int i = 0; i < loads.count && t->kind == TENSOR_CONTRACT; i++)
    if (take_dot(&match, score, loads.at[i])) t->nan_is_0 = nan_is_0;
  if (t->kind == TENSOR_ATTENTION) store_looked_up_biases(t->body, &(int){MOST_BIAS_MAPS});
}

void recognise_attention(Graph *graph, const Machine *machine) {
  Tensors live = live_tensors(graph);
  bool *after_sum = NEW_ARRAY(graph->ctx, bool, graph->tensors.count); /* through maps alone */
  for (int i = 0; i < live.count; i++) {
    Tensor *t = live.at[i];
    if (t->constant || !tensor_elements(t)) continue;
    after_sum[t->id] = t->kind == TENSOR_REDUCE;
    Exprs loads = t->kind == TENSOR_MAP ? tensor_loads(t) : (Exprs){0};
    for (int j = 0; j < loads.count; j++) after_sum[t->id] |= after_sum[loads.at[j]->tensor->id];
    if (t->kind == TENSOR_CONTRACT && t->lhs->op == OP_LOAD && after_sum[t->lhs->tensor->id]) recognise(t, machine);
  }
}
