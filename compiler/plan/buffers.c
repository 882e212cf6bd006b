/* Buffers for the tensors that are stored, and the addresses of loads. A tensor lies in the order in which its group
 * visits it, so that stores are contiguous and a convolution's channels come last. */
#include "ir/index.h"
#include "plan/planner.h"
#include <math.h>

enum { FEW_ELEMENTS = 256 }; /* not worth the rounding */

Buffer *new_buffer(Planner *p, BufferKind kind, Type type, Shape shape) {
  Buffer *buffer = NEW(p->ctx, Buffer);
  *buffer = (Buffer){
      .id = p->plan->buffers.count, .kind = kind, .name = "", .reason = "", .type = type, .shape = shape, .first = -1};
  buffer->layout = layout_plain(&shape);
  buffer->memory = tensor_data(p->graph, type, SHAPE(shape_elements(&shape)), NULL);
  buffer->bytes = tensor_bytes(buffer->memory);
  map_put(p->ctx, &p->buffer_of, buffer->memory, buffer);
  PUSH(p->ctx, p->plan->buffers, buffer);
  return buffer;
}

static void add_port(Planner *p, BufferKind kind, int index, Port port) {
  Buffer *buffer = new_buffer(p, kind, port.tensor->type, port.tensor->shape);
  buffer->name = port.name;
  buffer->reason = kind == BUFFER_INPUT ? "an input of the graph" : "an output of the graph";
  buffer->index = index;
  buffer->holds = port.tensor;
  map_put(p->ctx, &p->buffer_of, port.tensor, buffer);
}

void add_port_buffers(Planner *p) {
  for (int i = 0; i < p->graph->inputs.count; i++) add_port(p, BUFFER_INPUT, i, p->graph->inputs.at[i]);
  for (int i = 0; i < p->graph->outputs.count; i++) add_port(p, BUFFER_OUTPUT, i, p->graph->outputs.at[i]);
}

static Layout layout_following(const Tensor *t, Coords at, const Axes *order) {
  Layout layout = layout_plain(&t->shape);
  for (int i = 0; i < order->count; i++)
    for (int axis = 0; axis < at.rank; axis++)
      if (at.at[axis]->vars >> order->at[i].slot & 1) layout_make_fastest(&layout, axis);
  return layout;
}

static bool stays_float(const Planner *p, const Tensor *t) {
  return t->origin->keep_fp32 || (t->id < p->fusion.node_count && node_of(&p->fusion, t)->wide);
}

bool is_narrow(const Planner *p, Expr e) {
  Exprs loads = ex_loads(e);
  bool all_half = loads.count > 0;
  for (int i = 0; i < loads.count; i++) {
    if (stays_float(p, loads.at[i]->tensor) && loads.at[i]->tensor->kind == TENSOR_DATA) return false;
    all_half &= loads.at[i]->tensor->type == TYPE_F16;
  }
  return e->type == TYPE_F32 && (p->options->half || (all_half && e->op == OP_LOAD) || e->op == OP_ROUND_HALF);
}

void add_group_buffers(Planner *p, const Group *group, const Axes *order) {
  for (int i = 0; i < group->members.count; i++) {
    Tensor *t = group->members.at[i];
    const Node *node = node_of(&p->fusion, t);
    if (!node->stored || node->output) continue;
    bool is_sum =
        node->value->op == OP_VAR && t->kind != TENSOR_CONTRACT && t->kind != TENSOR_ATTENTION && t->combine == OP_ADD;
    bool narrow = p->options->half && t->type == TYPE_F32 && !stays_float(p, t) && !is_sum && !node->exact &&
                  tensor_elements(t) > FEW_ELEMENTS;
    Layout layout = layout_following(t, node->at, order);
    Buffer *buffer = new_buffer(p, BUFFER_SCRATCH, narrow ? TYPE_F16 : t->type, layout_shape(p->ctx, &layout));
    buffer->name = t->name ? t->name : t->origin->node;
    buffer->reason = node->reason;
    buffer->holds = t;
    buffer->layout = layout;
    map_put(p->ctx, &p->buffer_of, t, buffer);
  }
}

Expr load_buffer(Expr guard, const Buffer *buffer, Expr position) {
  return ex_load_if(guard, buffer->memory, (Coords){1, {position}});
}

/* A table that is looked up by data keeps its rows. */
static Layout layout_for(const Planner *p, Expr load) {
  const Buffer *buffer = map_get(&p->buffer_of, load->tensor);
  Layout layout = layout_plain(&load->tensor->shape);
  if (buffer) return load->tensor == buffer->memory ? layout : buffer->layout;
  for (int axis = 0; axis < load->count - 1; axis++)
    if (load->arg[axis]->loads) return layout;
  for (int axis = 0; axis < load->count - 1; axis++)
    if (load->arg[axis]->vars >> SLOT_LANE & 1) layout_make_fastest(&layout, axis);
  return layout;
}

static Expr address(const Planner *p, Expr load) {
  Layout layout = layout_for(p, load);
  return layout_position(p->graph, &layout, load_coords(load));
}

static Expr load_memory(void *user, Expr load) {
  enum { FEW_WEIGHTS = 4096 };
  Planner *p = user;
  Tensor *t = load->tensor;
  const Buffer *buffer = map_get(&p->buffer_of, t);
  if (!buffer) {
    Layout layout = layout_for(p, load);
    bool is_matrix = tensor_elements(t) > FEW_WEIGHTS && axes_of(&t->shape, 0).count > 1; /* no bias or scale */
    bool exact = t->id < p->fusion.node_count && node_of(&p->fusion, t)->exact;
    buffer = weight_buffer(p, t, &layout, is_matrix && !exact && !stays_float(p, t));
  }
  return load_buffer(load_guard(load), buffer, address(p, load));
}

Expr to_memory(Planner *p, Expr e) { return ex_map_loads(e, load_memory, p); }

static Expr widest_load(const Exprs *roots, const Axes *space) {
  Expr widest = NULL;
  int64_t most = 0;
  for (int i = 0; i < roots->count; i++) {
    Exprs loads = ex_loads(roots->at[i]);
    for (int j = 0; j < loads.count; j++) {
      Expr load = loads.at[j];
      Axes covered = axes_among(space, load->vars);
      int64_t reach =
          min_i64(axes_size(&covered), 16 * tensor_elements(load->tensor)) / (load->tensor->constant ? 2 : 1);
      if (reach <= most) continue;
      most = reach;
      widest = load;
    }
  }
  return widest;
}

static double mean_stride(Expr position, const Axes *space, Axis axis) {
  if (!position || !(position->vars >> axis.slot & 1)) return INFINITY;
  Bindings corner = {0};
  for (int i = 0; i < space->count; i++) corner.of[space->at[i].slot] = ex_index(position->graph, 0);
  Expr start = ex_substitute(position, &corner);
  corner.of[axis.slot] = ex_index(position->graph, axis.extent - 1);
  Expr span = ex_sub(ex_substitute(position, &corner), start);
  return ex_is_const(span) && span->lo ? fabs((double)span->lo) / (double)(axis.extent - 1) : (double)MAX_ELEMENTS;
}

double stride_along(const Planner *p, const Exprs *roots, const Axes *space, Axis axis) {
  Expr load = axis.slot < 0 ? NULL : widest_load(roots, space);
  return mean_stride(load ? address(p, load) : NULL, space, axis);
}

void sort_by_stride(const Planner *p, const Exprs *roots, const Axes *space, Axes *axes) {
  Expr load = widest_load(roots, space), position = load ? address(p, load) : NULL;
  double strides[2 * MAX_RANK];
  for (int i = 0, j; i < axes->count; i++) {
    Axis axis = axes->at[i];
    double stride = mean_stride(position, space, axis);
    for (j = i; j && strides[j - 1] < stride; j--) {
      strides[j] = strides[j - 1];
      axes->at[j] = axes->at[j - 1];
    }
    strides[j] = stride;
    axes->at[j] = axis;
  }
}

int count_gathers(const Planner *p, Expr e, const Axes *along, int lanes) {
  Bindings bindings = {0};
  Expr first = ix_mul(ex_var(p->graph, SLOT_LANE - 1, ceil_div(axes_size(along), lanes)), lanes);
  bind_axes(&bindings, along, ex_add(first, ex_var(p->graph, SLOT_LANE, lanes)));
  Exprs loads = ex_loads(ex_substitute(e, &bindings));
  int gathers = 0;
  for (int i = 0; i < loads.count; i++) {
    int64_t stride;
    gathers += !index_stride(address(p, loads.at[i]), SLOT_LANE, &stride) || (stride != 0 && stride != 1);
  }
  return gathers;
}

Tensor *buffer_expected(const Plan *plan, const Buffer *buffer) {
  if (!buffer->holds || (buffer->kind != BUFFER_SCRATCH && buffer->kind != BUFFER_OUTPUT)) return NULL;
  Expr inside;
  Coords at = layout_coords(plan->graph, &buffer->layout, &buffer->holds->shape, &inside);
  plan->graph->origin = buffer->holds->origin;
  return tensor_map(buffer->type, buffer->shape, ex_load_if(inside, buffer->holds, at));
}
