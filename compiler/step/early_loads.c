#include "step/early_loads.h"

#include "ir/index.h"
#include "memory/address.h"

/* A GPU's second cache loses a state or a weight between two runs, and holds what the step before has written. */
static bool is_worth_prefetching(const Planner *p, Expr load) {
  const Buffer *buffer = buffer_of(p->memory, load->tensor);
  if (!p->machine->cpu) return buffer->kind != BUFFER_SCRATCH;
  int64_t stride;
  if (buffer->weight || buffer->bytes < p->machine->second_cache || type_size(buffer->type) < 4) return false;
  return index_stride(load->arg[0], SLOT_LANE, &stride) && stride == 1;
}

static void add_prefetch(const Planner *p, Hook *hook, Expr load) {
  if (load->arg[0]->loads || load_guard(load)->loads || load->vars & ~slots_below(SLOT_RESULT)) return;
  if (!is_worth_prefetching(p, load)) return;
  load = ex_bind(load, SLOT_LANE, ex_index(p->graph, 0));
  if (load->op == OP_LOAD) PUSH(p->ctx, hook->prefetches, load);
}

static Hook *prefetch_hook(Planner *p, const char *name, const Hook *later) {
  Hook *hook = KEEP(p->ctx, Hook, .name = name, .lanes = 1);
  for (int i = 0; i < later->inputs.count; i++)
    if (later->inputs.at[i].type == TYPE_INDEX) PUSH(p->ctx, hook->inputs, later->inputs.at[i]);

  Map seen = {0};
  Exprs nodes = {0};
  if (later->result) ex_collect(later->result, &seen, &nodes);
  for (int i = 0; i < later->stores.count; i++) {
    Store store = later->stores.at[i];
    ex_collect(store.value, &seen, &nodes);
    ex_collect(load_buffer(store.guard, store.buffer, store.position), &seen, &nodes);
  }
  map_release(p->ctx, &seen);
  for (int i = 0; i < nodes.count; i++)
    if (nodes.at[i]->op == OP_LOAD) add_prefetch(p, hook, nodes.at[i]);
  return hook;
}

bool add_prefetch_hook(Planner *p, Step *step, const char *name, const Hook *later) {
  Hook *hook = prefetch_hook(p, name, later);
  if (hook->prefetches.count) PUSH(p->ctx, step->hooks, hook);
  return hook->prefetches.count > 0;
}

void add_any_prefetch_hook(Planner *p, Step *step, const char *name, const Hook *later) {
  PUSH(p->ctx, step->hooks, prefetch_hook(p, name, later));
}

/* The last such load in its stores, which is no part of another's address. */
static Expr find_operand(const Hook *hook) {
  for (int i = 0; i < hook->stores.count; i++) {
    Store store = hook->stores.at[i];
    Exprs loads = ex_loads(store.value), places = ex_loads(store.position);
    for (int k = 0; k < places.count; k++) PUSH(store.value->graph->ctx, loads, places.at[k]);
    for (int k = loads.count - 1; k >= 0; k--) {
      Expr load = loads.at[k];
      if ((load->type == TYPE_F32 || load->type == TYPE_I32) && !(load->vars & ~slots_below(SLOT_RESULT))) return load;
    }
  }
  return NULL;
}

int load_operands_apart(HookBuilder *b, Step *step, const char *name) {
  Hook *hook = b->hook;
  HookBuilder early = begin_hook(b->planner, step, name, hook->lanes);
  for (int i = 0; i < hook->inputs.count; i++)
    if (hook->inputs.at[i].type == TYPE_INDEX) PUSH(b->planner->ctx, early.hook->inputs, hook->inputs.at[i]);
  for (Expr load; hook->sum_count < MAX_HOOK_SUMS && (load = find_operand(hook));) {
    bool is_float = load->type == TYPE_F32;
    hook_sum(&early, TYPE_F32);
    PUSH(b->planner->ctx, early.hook->sums, is_float ? load : ex_bitcast(load, TYPE_F32));
    Expr kept = hook_sum(b, TYPE_F32);
    if (!is_float) kept = ex_bitcast(kept, TYPE_I32);
    for (Store *store = hook->stores.at; store != END_OF(hook->stores); store++) {
      store->position = ex_replace(store->position, load, kept);
      store->guard = ex_replace(store->guard, load, kept);
      store->value = ex_replace(store->value, load, kept);
    }
  }
  return hook->sum_count;
}
