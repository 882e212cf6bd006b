/* A stored tensor lies in the order in which its group visits it, so that stores are contiguous and a convolution's
 * channels come last. */
#include "memory/buffers.h"

#include "ir/region.h"

Buffer *new_buffer(Memory *memory, BufferKind kind, Type type, Shape shape) {
  Buffer *buffer = NEW(memory->ctx, Buffer);
  *buffer = (Buffer){
      .id = memory->buffers.count, .kind = kind, .name = "", .reason = "", .type = type, .shape = shape, .first = -1};
  buffer->layout = layout_plain(&shape);
  buffer->memory = tensor_memory(memory->fusion->graph, type, shape_elements(&shape));
  buffer->bytes = tensor_bytes(buffer->memory);
  map_put(memory->ctx, &memory->buffer_of, buffer->memory, buffer);
  PUSH(memory->ctx, memory->buffers, buffer);
  return buffer;
}

static void add_port(Memory *memory, BufferKind kind, int index, Port port) {
  static const char *const reasons[] = {[BUFFER_INPUT] = "an input of the graph",
                                        [BUFFER_OUTPUT] = "an output of the graph",
                                        [BUFFER_STATE] = "it is kept for the next run",
                                        [BUFFER_RANDOM_KEY] = "the loader changes it for each run"};
  Buffer *buffer = new_buffer(memory, kind, port.tensor->type, port.tensor->shape);
  buffer->name = port.name;
  buffer->reason = reasons[kind];
  buffer->index = index;
  buffer->holds = port.tensor;
  map_put(memory->ctx, &memory->buffer_of, port.tensor, buffer);
}

void add_port_buffers(Memory *memory) {
  const Graph *graph = memory->fusion->graph;
  for (int i = 0; i < graph->inputs.count; i++) add_port(memory, BUFFER_INPUT, i, graph->inputs.at[i]);
  for (int i = 0; i < graph->outputs.count; i++) add_port(memory, BUFFER_OUTPUT, i, graph->outputs.at[i]);
  for (int i = 0; i < graph->states.count; i++) {
    const StateUse *use = &graph->states.at[i];
    add_port(memory, BUFFER_STATE, use->index, (Port){use->store->name, use->store});
  }
  if (graph->random_key) add_port(memory, BUFFER_RANDOM_KEY, 0, (Port){graph->random_key->name, graph->random_key});
}

/* Whether a coordinate changes with the first step along an axis, as a remainder does and a quotient does not. */
static bool moves_at_once(Expr coordinate, int slot) {
  return ex_bind(coordinate, slot, ex_index(coordinate->graph, 0)) !=
         ex_bind(coordinate, slot, ex_index(coordinate->graph, 1));
}

static Layout layout_following(const Tensor *t, Coords at, const Axes *order) {
  Layout layout = layout_plain(&t->shape);
  for (int i = 0; i < order->count; i++) {
    int slot = order->at[i].slot;
    for (int axis = 0; axis < at.rank; axis++)
      if (has_slot(at.at[axis]->vars, slot)) layout_make_fastest(&layout, axis);
    for (int axis = 0; axis < at.rank; axis++)
      if (moves_at_once(at.at[axis], slot)) layout_make_fastest(&layout, axis);
  }
  return layout;
}

static Buffer *new_scratch(Memory *memory, Tensor *t, Type type, Layout layout, const char *reason) {
  Buffer *buffer = new_buffer(memory, BUFFER_SCRATCH, type, layout_shape(memory->ctx, &layout));
  buffer->name = t->name ? t->name : t->origin->node;
  buffer->reason = reason;
  buffer->holds = t;
  buffer->layout = layout;
  map_put(memory->ctx, &memory->buffer_of, t, buffer);
  return buffer;
}

/* Its parts lie side by side in each pixel, as halves only if all of them may. */
static void add_concatenation_buffer(Memory *memory, Tensor *whole) {
  Exprs parts = ex_loads(whole->body);
  Type type = fused(memory->fusion, parts.at[0]->tensor)->storage;
  for (int i = 0; i < parts.count; i++)
    if (fused(memory->fusion, parts.at[i]->tensor)->storage != type) type = whole->type;
  Layout layout = layout_plain(&whole->shape);
  layout_make_fastest(&layout, whole->home.axis);
  new_scratch(memory, whole, type, layout, "a concatenation, into which each part is written");
}

static void add_store_buffer(Memory *memory, Tensor *store) {
  new_scratch(memory, store, store->type, layout_plain(&store->shape), "it outlasts a turn of a loop, or a branch");
}

void add_group_buffers(Memory *memory, const Group *group, const Axes *order) {
  for (int i = 0; i < group->members.count; i++) {
    Tensor *t = group->members.at[i];
    const Fused *member = fused(memory->fusion, t);
    if (!member->stored || buffer_of(memory, t)) continue;
    if (is_store_part(t))
      add_store_buffer(memory, t->home.whole);
    else if (t->home.whole)
      add_concatenation_buffer(memory, t->home.whole);
    else
      new_scratch(memory, t, member->storage, layout_following(t, member->at, order), member->reason);
  }
}

static Expr seen_at(Expr e, Coords at) {
  Bindings bindings = {0};
  bind_coords(&bindings, 0, at);
  return ex_substitute(e, &bindings);
}

Expr is_in_buffer(const Tensor *t, Coords at) {
  return t->home.inside ? seen_at(t->home.inside, at) : ex_bool(t->graph, true);
}

Expr position_in_buffer(const Memory *memory, const Tensor *t, Coords at) {
  if (t->home.place)
    at.at[t->home.axis] = seen_at(t->home.place, at);
  else if (t->home.offset)
    at.at[t->home.axis] = ix_add(at.at[t->home.axis], t->home.offset);
  return layout_position(t->graph, &buffer_of(memory, t)->layout, at);
}

Expr load_buffer(Expr guard, const Buffer *buffer, Expr position) {
  return ex_load_if(guard, buffer->memory, (Coords){1, {position}});
}
