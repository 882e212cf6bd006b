#include "step/hook.h"

#include "ir/index.h"
#include "memory/address.h"

HookBuilder begin_hook(Planner *p, Step *step, const char *name, int lanes) {
  Hook *hook = NEW(p->ctx, Hook);
  *hook = (Hook){.name = name, .lanes = lanes};
  PUSH(p->ctx, step->hooks, hook);
  return (HookBuilder){p, hook, .inside = ex_bool(p->graph, true)};
}

Expr hook_index(HookBuilder *b, const char *name, Expr count) {
  int slot = b->hook->inputs.count;
  PUSH(b->planner->ctx, b->hook->inputs, (HookInput){name, slot, TYPE_INDEX, .vector = false});
  return ex_var_below(slot, count);
}

Expr hook_position(HookBuilder *b, const char *name, Expr count, Counting counting) {
  int lanes = counting == BY_VECTOR ? b->hook->lanes : 1;
  Expr first = ix_mul(hook_index(b, name, ix_ceil_div(count, lanes)), lanes);
  return ex_add(first, ex_var(b->planner->graph, SLOT_LANE, lanes));
}

void hook_padded_axes(HookBuilder *b, const char *name, const Axes *axes, Counting counting, int64_t padded) {
  Graph *graph = b->planner->graph;
  Expr count = axes_count(graph, axes);
  Expr position = hook_position(b, name, padded ? ex_index(graph, max_i64(axes_size(axes), padded)) : count, counting);
  bind_axes(&b->bindings, axes, position);
  b->inside = ex_and(b->inside, ex_lt(position, count));
}

void hook_axes(HookBuilder *b, const char *name, const Axes *axes, Counting counting) {
  hook_padded_axes(b, name, axes, counting, 0);
}

Axes axes_in_vectors(const Axes *axes, int lanes, Graph *graph) {
  Axes vectors = *axes;
  Axis last = axes_last(axes);
  if (axes->count) vectors.at[axes->count - 1] = axis_of_size(last.slot, ix_ceil_div(axis_size(graph, last), lanes));
  return vectors;
}

void hook_rows_of_vectors(HookBuilder *b, const char *name, const Axes *axes) {
  Graph *graph = b->planner->graph;
  int lanes = b->hook->lanes;
  Axes vectors = axes_in_vectors(axes, lanes, graph);
  hook_axes(b, name, &vectors, BY_ELEMENT);
  if (!axes->count) return;
  Axis last = axes_last(axes);
  Expr position = ex_add(ix_mul(b->bindings.of[last.slot], lanes), ex_var(graph, SLOT_LANE, lanes));
  b->bindings.of[last.slot] = position;
  b->inside = ex_and(b->inside, ex_lt(position, axis_size(graph, last)));
}

static Expr add_value(HookBuilder *b, HookInput input) {
  PUSH(b->planner->ctx, b->hook->inputs, input);
  return ex_value(b->planner->graph, input.slot, input.type);
}

Expr hook_scalar(HookBuilder *b, const char *name, int slot, Type type) {
  return add_value(b, (HookInput){name, slot, value_type(type), .vector = false});
}

Expr hook_vector(HookBuilder *b, const char *name, int slot, Type type) {
  return add_value(b, (HookInput){name, slot, value_type(type), .vector = b->hook->lanes > 1});
}

Expr hook_sum(HookBuilder *b, Type type) {
  int index = b->hook->sum_count++;
  CHECK(b->planner->ctx, index < MAX_HOOK_SUMS);
  return hook_vector(b, format(b->planner->ctx, "sums[%d]", index), SLOT_SUMS + index, type);
}

/* The first lane is inside if any is. So a load that is the same in all lanes asks no more, and stays a scalar. */
static Expr guard_load(void *user, Expr load) {
  Expr inside = user;
  bool varies = load->vars & ~slots_below(SLOT_LANE);
  if (!varies) inside = ex_bind(inside, SLOT_LANE, ex_index(load->graph, 0));
  return ex_load_if(ex_and(inside, load_guard(load)), load->tensor, load_coords(load));
}

Expr hook_guarded(const HookBuilder *b, Expr e, Expr outside) {
  return ex_is(b->inside, 1) ? e : ex_select(b->inside, ex_map_loads(e, guard_load, (void *)b->inside), outside);
}

Expr hook_expr(const HookBuilder *b, Expr e, Expr outside) {
  return to_memory(b->planner->memory, hook_guarded(b, ex_substitute(e, &b->bindings), outside));
}

Hook *hook_returns(const HookBuilder *b, Expr e) {
  b->hook->result = hook_expr(b, e, ex_like(e, 0));
  return b->hook;
}

/* A store's guard covers the lanes past the end, so what they hold does not matter. */
static Expr stored_expr(const HookBuilder *b, Expr e) {
  e = hook_expr(b, e, ex_like(e, 0));
  return !ex_is(b->inside, 1) && e->op == OP_SELECT && e->arg[0] == b->inside ? e->arg[1] : e;
}

void hook_store(HookBuilder *b, Buffer *buffer, Expr position, Expr guard, Expr value) {
  guard = ex_and(b->inside, to_memory(b->planner->memory, ex_substitute(guard, &b->bindings)));
  if (ex_is(guard, 0)) return;
  position = stored_expr(b, position);
  value = stored_expr(b, value);
  PUSH(b->planner->ctx, b->hook->stores, (Store){buffer, position, guard, value});
}

void hook_store_member(HookBuilder *b, const Tensor *t, Expr value) {
  const Memory *memory = b->planner->memory;
  const Fused *member = fused(b->planner->fusion, t);
  Expr guard = ex_and(member->valid, is_in_buffer(t, member->at));
  hook_store(b, buffer_of(memory, t), position_in_buffer(memory, t, member->at), guard, value);
}

void hook_stores(HookBuilder *b, const Group *group, Stores which) {
  for (int i = 0; i < group->members.count; i++) {
    const Fused *member = fused(b->planner->fusion, group->members.at[i]);
    bool wanted = which == STORE_ALL || member->per_row == (which == STORE_ROWS);
    if (member->stored && wanted) hook_store_member(b, group->members.at[i], member->value);
  }
}

int store_alignment(const Planner *p, const Group *group, const Axes *along, int lanes) {
  int least = lanes;
  for (int i = 0; i < group->members.count; i++) {
    const Fused *member = fused(p->fusion, group->members.at[i]);
    if (!member->stored) continue;
    Expr position = position_in_buffer(p->memory, group->members.at[i], member->at);
    least = (int)min_i64(least, vector_alignment(position, along, lanes));
  }
  return least;
}

int widest_vector(const Machine *machine, const Group *group) {
  return group && group->precision.small_elements ? machine->small_lanes : machine->lanes;
}

/* A vector that crosses into the next row would have to be gathered, so prefer a width that divides the row. A CPU has
 * too much to lose from narrow vectors, and takes a partial one at the row's end instead. */
int vector_lanes(const Machine *machine, const Axes *axes, int most) {
  enum { FEWEST_CPU_LANES = 4 };
  int dividing = (int)min_i64(axis_alignment(axes_last(axes)), most);
  if (!machine->cpu || (axes->count > 1 && dividing >= FEWEST_CPU_LANES)) return dividing;
  while (most > 1 && most / 2 >= axes_size(axes)) most /= 2;
  return most;
}
