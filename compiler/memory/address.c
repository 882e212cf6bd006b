#include "memory/address.h"

#include "ir/index.h"
#include "memory/weights.h"
#include <math.h>

static Layout layout_for_weight(Expr load) {
  Layout layout = layout_plain(&load->tensor->shape);
  for (int axis = 0; axis < load->count - 1; axis++)
    if (load->arg[axis]->loads) return layout; /* a table that is looked up by data keeps its rows */
  for (int axis = 0; axis < load->count - 1; axis++)
    if (has_slot(load->arg[axis]->vars, SLOT_LANE)) layout_make_fastest(&layout, axis);
  return layout;
}

static Expr address_of(const Memory *memory, Expr load) {
  if (load->tensor->kind == TENSOR_MEMORY) return load->arg[0];
  if (buffer_of(memory, load->tensor)) return position_in_buffer(memory, load->tensor, load_coords(load));
  Layout layout = layout_for_weight(load);
  return layout_position(load->graph, &layout, load_coords(load));
}

static Expr load_memory(void *user, Expr load) {
  Memory *memory = user;
  const Buffer *buffer = buffer_of(memory, load->tensor);
  if (buffer) return load_buffer(load_guard(load), buffer, address_of(memory, load));
  Layout wanted = layout_for_weight(load);
  buffer = weight_buffer(memory, load->tensor, fused(memory->fusion, load->tensor)->storage, &wanted);
  return load_buffer(load_guard(load), buffer, layout_position(load->graph, &buffer->layout, load_coords(load)));
}

Expr to_memory(Memory *memory, Expr e) { return ex_map_loads(e, load_memory, memory); }

/* How much a load's pattern matters. A small tensor stays in a cache, and a weight's layout can follow the others. */
static int64_t importance(Expr load, const Axes *space) {
  enum { MOST_REUSE = 16 };
  Axes covered = axes_among(space, load->vars);
  int64_t reads = min_i64(axes_size(&covered), MOST_REUSE * tensor_elements(load->tensor));
  return load->tensor->constant ? reads / 2 : reads;
}

Expr main_address(const Memory *memory, const Exprs *roots, const Axes *space) {
  Expr best = NULL;
  int64_t most = 0;
  for (int i = 0; i < roots->count; i++) {
    Exprs loads = ex_loads(roots->at[i]);
    for (int j = 0; j < loads.count; j++) {
      if (importance(loads.at[j], space) <= most) continue;
      best = loads.at[j];
      most = importance(best, space);
    }
  }
  return best ? address_of(memory, best) : NULL;
}

/* A coordinate that is looked up, as a resize's is, is taken to move by about one. */
static double stride_of_looked_up(Expr address, Axis axis) {
  Sum sum;
  sum_of(&sum, address);
  double stride = (double)MAX_ELEMENTS; /* it moves, but not in a way that we can tell */
  for (int i = 0; i < sum.count; i++)
    if (sum.terms[i].atom->loads && sum.terms[i].atom->vars == one_slot(axis.slot))
      stride = fmin(stride, fabs((double)sum.terms[i].factor));
  return stride;
}

double stride_along(Expr address, const Axes *space, Axis axis) {
  if (!address || axis.slot < 0 || !has_slot(address->vars, axis.slot)) return INFINITY;
  address = ex_at_largest(address);
  if (axis.size) axis.extent = max_i64(axis.size->samples[SAMPLE_LARGEST], 2);
  Bindings corner = {0};
  for (int i = 0; i < space->count; i++) corner.of[space->at[i].slot] = ex_index(address->graph, 0);
  Expr start = ex_substitute(address, &corner);
  corner.of[axis.slot] = ex_index(address->graph, axis.extent - 1);
  Expr span = ex_sub(ex_substitute(address, &corner), start);
  if (!ex_is_const(span) || !span->lo) return stride_of_looked_up(address, axis);
  return fabs((double)span->lo) / (double)(axis.extent - 1);
}

void sort_by_stride(Expr address, const Axes *space, Axes *axes) {
  double strides[AXIS_SLOTS];
  for (int i = 0; i < axes->count; i++) { /* by insertion, so that equal strides keep their order */
    Axis axis = axes->at[i];
    double stride = stride_along(address, space, axis);
    int place = i;
    for (; place && strides[place - 1] < stride; place--) {
      strides[place] = strides[place - 1];
      axes->at[place] = axes->at[place - 1];
    }
    strides[place] = stride;
    axes->at[place] = axis;
  }
}

static Expr in_vectors(Expr e, const Axes *along, int lanes) {
  Bindings bindings = {0};
  Expr first = ix_mul(ex_var_below(SLOT_VECTOR, ix_ceil_div(axes_count(e->graph, along), lanes)), lanes);
  bind_axes(&bindings, along, ex_add(first, ex_var(e->graph, SLOT_LANE, lanes)));
  return ex_substitute(e, &bindings);
}

int count_gathers(const Memory *memory, Expr e, const Axes *along, int lanes) {
  Exprs loads = ex_loads(in_vectors(e, along, lanes));
  int gathers = 0;
  for (int i = 0; i < loads.count; i++) {
    int64_t stride;
    bool even = index_stride(address_of(memory, loads.at[i]), SLOT_LANE, &stride);
    gathers += !even || (stride != 0 && stride != 1);
  }
  return gathers;
}

int64_t vector_alignment(Expr address, const Axes *along, int lanes) {
  address = in_vectors(address, along, lanes);
  int64_t stride;
  if (!index_stride(address, SLOT_LANE, &stride) || stride != 1) return 0;
  return index_alignment(ex_bind(address, SLOT_LANE, ex_index(address->graph, 0)));
}

int64_t load_alignment(const Memory *memory, Expr load, const Axes *along, int lanes) {
  return vector_alignment(address_of(memory, load), along, lanes);
}
