#include "ir/rewrite.h"

typedef struct {
  const Bindings *bindings;
  Slots bound; /* the slots that have a binding */
  LoadRule rule;
  void *user;
  bool everywhere;
  Map done;
} Rewriter;

static Expr rewrite(Rewriter *r, Expr e) {
  if (!r->everywhere && !(e->vars & r->bound) && !(r->rule && e->loads)) return e;
  if (e->op == OP_VAR && r->bound) return r->bindings->of[e->slot];
  Expr result = map_get(&r->done, e);
  if (result) return result;
  Expr args[MAX_RANK + 1];
  bool changed = false;
  for (int i = 0; i < e->count; i++) changed |= (args[i] = rewrite(r, e->arg[i])) != e->arg[i];
  result = changed ? ex_rebuild(e, args) : e;
  if (r->rule && e->op == OP_LOAD && result->op == OP_LOAD) result = r->rule(r->user, result);
  map_put(e->graph->ctx, &r->done, e, result);
  return result;
}

static Expr run(Rewriter *r, Expr e) {
  Expr result = rewrite(r, e);
  map_release(e->graph->ctx, &r->done);
  return result;
}

Expr ex_substitute(Expr e, const Bindings *bindings) {
  Rewriter r = {.bindings = bindings};
  for (int slot = 0; slot < MAX_SLOTS; slot++)
    if (bindings->of[slot]) r.bound |= one_slot(slot);
  return run(&r, e);
}

Expr ex_bind(Expr e, int slot, Expr value) {
  Bindings bindings = {0};
  bindings.of[slot] = value;
  return ex_substitute(e, &bindings);
}

Expr ex_map_loads(Expr e, LoadRule rule, void *user) { return run(&(Rewriter){.rule = rule, .user = user}, e); }

Expr ex_replace(Expr e, Expr old, Expr fresh) {
  Rewriter r = {.everywhere = true};
  map_put(e->graph->ctx, &r.done, old, fresh);
  return run(&r, e);
}

static Expr add_guard(void *guard, Expr load) {
  return ex_load_if(ex_and(guard, load_guard(load)), load->tensor, load_coords(load));
}

Expr ex_guarded(Expr guard, Expr e, Expr otherwise) {
  return ex_is(guard, 1) ? e : ex_select(guard, ex_map_loads(e, add_guard, (void *)guard), otherwise);
}

/* The body's loads take the guard first, through a stand-in, so that the loads in the coordinates do not. */
Expr ex_inline(Expr load) {
  Expr body = load->tensor->body;
  Bindings bindings = {0};
  bind_coords(&bindings, 0, load_coords(load));
  if (ex_is(load_guard(load), 1)) return ex_substitute(body, &bindings);
  bindings.of[SLOT_GUARD] = load_guard(load);
  Expr guard = ex_value(load->graph, SLOT_GUARD, TYPE_BOOL);
  return ex_substitute(ex_guarded(guard, body, ex_like(body, 0)), &bindings);
}

void ex_collect(Expr e, Map *seen, Exprs *nodes) {
  if (map_get(seen, e)) return;
  map_put(e->graph->ctx, seen, e, e);
  for (int i = 0; i < e->count; i++) ex_collect(e->arg[i], seen, nodes);
  PUSH(e->graph->ctx, *nodes, e);
}

Exprs ex_nodes(Expr e) {
  Map seen = {0};
  Exprs nodes = {0};
  ex_collect(e, &seen, &nodes);
  map_release(e->graph->ctx, &seen);
  return nodes;
}

static void collect_loads(Expr e, Map *seen, Exprs *loads) {
  if (!e->loads || map_get(seen, e)) return;
  map_put(e->graph->ctx, seen, e, e);
  for (int i = 0; i < e->count; i++) collect_loads(e->arg[i], seen, loads);
  if (e->op == OP_LOAD) PUSH(e->graph->ctx, *loads, e);
}

Exprs ex_loads(Expr e) {
  Map seen = {0};
  Exprs loads = {0};
  collect_loads(e, &seen, &loads);
  map_release(e->graph->ctx, &seen);
  return loads;
}

int tensor_exprs(Tensor *t, Expr *places[TENSOR_EXPRS]) {
  Expr *all[] = {&t->lhs, &t->rhs, &t->body, &t->values};
  int count = 0;
  for (int i = 0; i < TENSOR_EXPRS; i++)
    if (*all[i]) places[count++] = all[i];
  return count;
}

Exprs tensor_loads(Tensor *t) {
  Expr *places[TENSOR_EXPRS];
  Map seen = {0};
  Exprs loads = {0};
  for (int i = 0, count = tensor_exprs(t, places); i < count; i++) collect_loads(*places[i], &seen, &loads);
  for (int i = 0; t->sources && i < t->sources->count; i++)
    collect_loads(ex_load(t->sources->at[i], tensor_coords(t->sources->at[i])), &seen, &loads);
  map_release(t->graph->ctx, &seen);
  return loads;
}

Tensors tensors_needed(Graph *graph, Tensor *const *roots, int count, LeafTest is_leaf, const void *user) {
  Context *ctx = graph->ctx;
  Tensors stack = {0}, order = {0};
  Map entered = {0}, listed = {0};
  for (int i = count - 1; i >= 0; i--) PUSH(ctx, stack, roots[i]);
  while (stack.count) {
    Tensor *t = stack.at[stack.count - 1];
    if (!map_get(&entered, t)) {
      map_put(ctx, &entered, t, t);
      Exprs loads = is_leaf && is_leaf(user, t) ? (Exprs){0} : tensor_loads(t);
      for (int i = loads.count - 1; i >= 0; i--)
        if (!map_get(&entered, loads.at[i]->tensor)) PUSH(ctx, stack, loads.at[i]->tensor);
      continue;
    }
    stack.count--;
    if (map_get(&listed, t)) continue;
    map_put(ctx, &listed, t, t);
    PUSH(ctx, order, t);
  }
  map_release(ctx, &entered);
  map_release(ctx, &listed);
  return order;
}

Tensors graph_needed(Graph *graph, LeafTest is_leaf, const void *user) {
  Tensors roots = graph_results(graph);
  return tensors_needed(graph, roots.at, roots.count, is_leaf, user);
}
