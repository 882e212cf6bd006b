/* A stored tensor lies in the order in which its group visits it, so that stores are contiguous and a convolution's
 * channels come last. */
#include "memory/buffers.h"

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
  Buffer *buffer = new_buffer(memory, kind, port.tensor->type, port.tensor->shape);
  buffer->name = port.name;
  buffer->reason = kind == BUFFER_INPUT ? "an input of the graph" : "an output of the graph";
  buffer->index = index;
  buffer->holds = port.tensor;
  map_put(memory->ctx, &memory->buffer_of, port.tensor, buffer);
}

void add_port_buffers(Memory *memory) {
  const Graph *graph = memory->fusion->graph;
  for (int i = 0; i < graph->inputs.count; i++) add_port(memory, BUFFER_INPUT, i, graph->inputs.at[i]);
  for (int i = 0; i < graph->outputs.count; i++) add_port(memory, BUFFER_OUTPUT, i, graph->outputs.at[i]);
}

static Layout layout_following(const Tensor *t, Coords at, const Axes *order) {
  Layout layout = layout_plain(&t->shape);
  for (int i = 0; i < order->count; i++)
    for (int axis = 0; axis < at.rank; axis++)
      if (has_slot(at.at[axis]->vars, order->at[i].slot)) layout_make_fastest(&layout, axis);
  return layout;
}

void add_group_buffers(Memory *memory, const Group *group, const Axes *order) {
  for (int i = 0; i < group->members.count; i++) {
    Tensor *t = group->members.at[i];
    const Fused *member = fused(memory->fusion, t);
    if (!member->stored || member->output) continue;
    Layout layout = layout_following(t, member->at, order);
    Buffer *buffer = new_buffer(memory, BUFFER_SCRATCH, member->storage, layout_shape(memory->ctx, &layout));
    buffer->name = t->name ? t->name : t->origin->node;
    buffer->reason = member->reason;
    buffer->holds = t;
    buffer->layout = layout;
    map_put(memory->ctx, &memory->buffer_of, t, buffer);
  }
}

Expr load_buffer(Expr guard, const Buffer *buffer, Expr position) {
  return ex_load_if(guard, buffer->memory, (Coords){1, {position}});
}
