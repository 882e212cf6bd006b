/* Building steps and their hooks. */
#include "plan/planner.h"

Step *new_step(Planner *p, const Group *group, const char *template, int64_t threads) {
  Step *step = NEW(p->ctx, Step);
  *step = (Step){.group = group, .threads = threads, .settings = template};
  step->config_id = format(p->ctx, "%s:%s", p->machine->name, template);
  PUSH(p->ctx, step->templates, template);
  return step;
}

void define_text(Planner *p, Step *step, const char *name, const char *value) {
  PUSH(p->ctx, step->parameters, (Parameter){name, value});
}

static void check_fits(Planner *p, const Step *step, int64_t count) {
  if (count <= INT32_MAX - (1 << 20)) return;
  const Origin *origin = step->group ? step->group->members.at[0]->origin : p->graph->origin;
  fail(p->ctx, "node '%s' (%s) runs over %lld rows or columns; the limit is 2^31", origin->node, origin->op,
       (long long)count);
}

void define(Planner *p, Step *step, const char *name, int64_t value) {
  check_fits(p, step, value);
  define_text(p, step, name, format(p->ctx, "%lld", (long long)value));
}

void define_type(Planner *p, Step *step, const char *name, Type type, int lanes) {
  const char *scalar =
      type == TYPE_BOOL || (type_is_integer(type) && type_size(type) < 4) ? "int" : type_opencl_name(type);
  define_text(p, step, name, lanes > 1 ? format(p->ctx, "%s%d", scalar, lanes) : scalar);
}

static int argument_index(const Arguments *arguments, const Buffer *buffer) {
  int i = 0;
  while (i < arguments->count && arguments->at[i].buffer != buffer) i++;
  return i;
}

void add_argument(Context *ctx, Arguments *arguments, Argument argument) {
  for (int i = 0; i < arguments->count; i++) {
    if (arguments->at[i].buffer != argument.buffer) continue;
    arguments->at[i].read |= argument.read;
    arguments->at[i].written |= argument.written;
    return;
  }
  PUSH(ctx, *arguments, argument);
}

void define_buffer(Planner *p, Step *step, const char *name, Buffer *buffer) {
  bool own = buffer->kind == BUFFER_COUNTERS || (buffer->kind == BUFFER_SCRATCH && !buffer->holds);
  step->communicates |= own;
  add_argument(p->ctx, &step->arguments, (Argument){buffer, .read = true, .written = own});
  define_text(p, step, name, format(p->ctx, "b%d", argument_index(&step->arguments, buffer)));
}

/* In one call of the hooks. Of the library's functions only fmod loops, once for each bit between its exponents. */
static int64_t library_turns(const Exprs *nodes) {
  enum { FMOD_TURNS = 280, GPU_LANES = 4 };
  int64_t turns = 0;
  for (int i = 0; i < nodes->count; i++)
    if (nodes->at[i]->op == OP_REM && type_is_float(nodes->at[i]->type)) turns += FMOD_TURNS * GPU_LANES;
  return turns;
}

void finish_step(Planner *p, Step *step, int64_t tiles) {
  Map seen = {0};
  Exprs nodes = {0};
  for (int i = 0; i < step->hooks.count; i++) {
    const Hook *hook = step->hooks.at[i];
    if (hook->result) ex_collect(hook->result, &seen, &nodes);
    for (int j = 0; j < hook->sums.count; j++) ex_collect(hook->sums.at[j], &seen, &nodes);
    for (int s = 0; s < hook->stores.count; s++) {
      const Store *store = &hook->stores.at[s];
      Expr parts[] = {store->position, store->guard, store->value};
      for (int j = 0; j < COUNT_OF(parts); j++) ex_collect(parts[j], &seen, &nodes);
    }
  }
  map_release(p->ctx, &seen);
  for (int i = 0; i < nodes.count; i++)
    if (nodes.at[i]->op == OP_LOAD)
      add_argument(p->ctx, &step->arguments, (Argument){map_get(&p->buffer_of, nodes.at[i]->tensor), .read = true});
  for (int i = 0; i < step->hooks.count; i++)
    for (int j = 0; j < step->hooks.at[i]->stores.count; j++)
      add_argument(p->ctx, &step->arguments, (Argument){step->hooks.at[i]->stores.at[j].buffer, .written = true});
  step->loop_turns *= 1 + library_turns(&nodes);
  check_fits(p, step, step->tiles = tiles);
  define(p, step, "THREADS", step->threads);
  PUSH(p->ctx, p->steps, step);
}

Builder begin_hook(Planner *p, Step *step, const char *name, int lanes) {
  Hook *hook = NEW(p->ctx, Hook);
  *hook = (Hook){.name = name, .lanes = lanes};
  PUSH(p->ctx, step->hooks, hook);
  return (Builder){p, hook, .inside = ex_bool(p->graph, true)};
}

Expr hook_index(Builder *b, const char *name, int64_t extent) {
  int slot = b->hook->inputs.count;
  PUSH(b->planner->ctx, b->hook->inputs, (HookInput){name, slot, TYPE_INDEX, false});
  return ex_var(b->planner->graph, slot, extent);
}

Expr hook_value(Builder *b, const char *name, int slot, Type type, bool vector) {
  PUSH(b->planner->ctx, b->hook->inputs, (HookInput){name, slot, value_type(type), vector && b->hook->lanes > 1});
  return ex_value(b->planner->graph, slot, type);
}

Expr hook_sum(Builder *b, int slot, Type type) {
  return hook_value(b, format(b->planner->ctx, "sums[%d]", b->hook->sum_count++), slot, type, true);
}

Expr hook_position(Builder *b, const char *name, int64_t extent, bool vector) {
  int lanes = vector ? b->hook->lanes : 1;
  Expr first = ix_mul(hook_index(b, name, ceil_div(extent, lanes)), lanes);
  return ex_add(first, ex_var(b->planner->graph, SLOT_LANE, lanes));
}

void hook_axes(Builder *b, const char *name, const Axes *axes, bool vector, int64_t padded) {
  Expr position = hook_position(b, name, max_i64(axes_size(axes), padded), vector);
  bind_axes(&b->bindings, axes, position);
  b->inside = ex_and(b->inside, ix_below(position, axes_size(axes)));
}

Expr hook_expr(const Builder *b, Expr e, Expr outside) {
  return to_memory(b->planner, ex_guarded(b->inside, ex_substitute(e, &b->bindings), outside));
}

void hook_store(Builder *b, Buffer *buffer, Expr position, Expr guard, Expr value) {
  guard = ex_and(b->inside, to_memory(b->planner, ex_substitute(guard, &b->bindings)));
  if (ex_is(guard, 0)) return;
  Expr zero = ex_like(value, 0);
  position = hook_expr(b, position, ex_like(position, 0));
  value = hook_expr(b, value, zero);
  /* The store's guard covers the lanes past the end. */
  if (!ex_is(b->inside, 1) && value->op == OP_SELECT && value->arg[0] == b->inside) value = value->arg[1];
  if (!ex_is(b->inside, 1) && position->op == OP_SELECT && position->arg[0] == b->inside) position = position->arg[1];
  PUSH(b->planner->ctx, b->hook->stores, (Store){buffer, position, guard, value});
}

void hook_stores(Builder *b, const Group *group, Stores which) {
  for (int i = 0; i < group->members.count; i++) {
    const Node *node = node_of(&b->planner->fusion, group->members.at[i]);
    if (!node->stored || (which != STORE_ALL && node->per_row != (which == STORE_ROWS))) continue;
    Buffer *buffer = map_get(&b->planner->buffer_of, group->members.at[i]);
    hook_store(b, buffer, layout_position(b->planner->graph, &buffer->layout, node->at), node->valid, node->value);
  }
}

Exprs group_exprs(Planner *p, const Group *group) {
  Exprs exprs = {0};
  for (int i = 0; i < group->passes.count; i++) PUSH(p->ctx, exprs, group->passes.at[i].term);
  for (int i = 0; i < group->members.count; i++) {
    const Node *node = node_of(&p->fusion, group->members.at[i]);
    if (node->stored) PUSH(p->ctx, exprs, node->value);
  }
  return exprs;
}

/* On NVIDIA, 16 bytes of halves. */
int widest_vector(const Planner *p) { return p->machine->capability && p->narrow ? 8 : p->machine->lanes; }

/* A vector that crosses into the next row would have to be gathered, so prefer a width that divides the row. */
int vector_lanes(const Planner *p, const Axes *axes, int most) {
  int64_t last = axes_last(axes).extent, even = min_i64(last & -last, most);
  while (most > 1 && most / 2 >= axes_size(axes)) most /= 2;
  if (!p->machine->cpu) return (int)even;
  return axes->count > 1 && even >= 4 ? (int)even : most;
}
