/* Tensor cores are fed 16 bytes at a time, and a convolution over a few channels, such as an image's three, has no such
 * run in its input. When it is large, a copy with the channels last and padded pays: neighbouring pixels then make one.
 */
#include "ir/index.h"
#include "rewrite/passes.h"

enum { PIECE_BYTES = 16, FEW_CHANNELS = 4, WORTHWHILE_LOADS = 1 << 22 };

typedef struct {
  int channel_axis; /* of the input */
  int64_t stride;   /* of its last axis */
} Geometry;

static bool read_geometry(const Tensor *t, Geometry *g) {
  int first = t->shape.rank, last = first + t->inner.rank - 1, rank = t->lhs->count - 1;
  Expr channel = ex_var(t->graph, first, t->inner.dim[0]);
  Slots elsewhere = 0;
  g->channel_axis = -1;
  for (int i = 0; i + 1 < rank; i++) {
    bool is_channel = t->lhs->arg[i] == channel && (t->inner.dim[0] > 1 || t->lhs->tensor->shape.dim[i] == 1);
    if (is_channel) g->channel_axis = i;
    elsewhere |= is_channel ? 0 : t->lhs->arg[i]->vars;
  }
  if (g->channel_axis < 0 || elsewhere & (one_slot(first) | one_slot(last))) return false;
  Expr start = ex_sub(t->lhs->arg[rank - 1], ex_var(t->graph, last, t->inner.dim[t->inner.rank - 1]));
  g->stride = index_alignment(start);
  return !(start->vars & ~slots_below(first));
}

static Tensor *channels_last(Tensor *input, Geometry g, int64_t channels, Expr width) {
  Shape padded = input->shape;
  shape_set_size(&padded, padded.rank - 1, width);
  shape_set_size(&padded, g.channel_axis, ex_index(input->graph, channels));
  return channels_last_copy(input, g.channel_axis, &padded);
}

static void widen(Tensor *t, Geometry g, int64_t lanes) {
  Graph *graph = t->graph;
  Tensor *input = t->lhs->tensor;
  int first = t->shape.rank, last = t->inner.rank - 1, rank = input->shape.rank;
  int64_t channels = 2;
  while (channels < t->inner.dim[0] || channels * g.stride < lanes) channels *= 2;
  int64_t pixels = max_i64(lanes / channels, 1), taps = t->inner.dim[last];
  Shape inner = t->inner;
  inner.dim[0] = channels;
  inner.dim[last] = round_up(taps, pixels);
  Bindings wider = {0};
  Coords summed = coords_of(graph, &inner, first), at = {0};
  bind_coords(&wider, first, summed);
  for (int i = 0; i < rank; i++)
    if (i != g.channel_axis) at.at[at.rank++] = ex_substitute(t->lhs->arg[i], &wider);
  at.at[at.rank++] = summed.at[0];

  graph->origin = t->origin;
  Expr width = ix_add(shape_size(graph, &input->shape, rank - 1), inner.dim[last] - taps);
  Tensor *copy = channels_last(input, g, channels, ix_mul(ix_ceil_div(width, pixels), pixels));
  /* A pixel past the window meets a weight of 0, which is not enough if it is infinite. */
  Expr in_window = ix_below(summed.at[last], taps), real = ex_and(in_window, ix_below(summed.at[0], t->inner.dim[0]));
  t->lhs = ex_load_if(type_is_float(copy->type) ? in_window : ex_bool(graph, true), copy, at);
  Axes outer = axes_of(&t->shape, 0), inner_axes = axes_of(&inner, first), all = axes_join(&outer, &inner_axes);
  Expr weights = ex_substitute(t->rhs, &wider);
  t->rhs = tabulate(ex_guarded(real, weights, ex_like(weights, 0)), &all);
  t->inner = inner;
}

void widen_few_channels(Graph *graph) {
  Tensors live = live_tensors(graph);
  for (int i = 0; i < live.count; i++) {
    Tensor *t = live.at[i];
    if (t->kind != TENSOR_CONTRACT || t->constant || t->inner.rank < 2 || t->inner.dim[0] > FEW_CHANNELS) continue;
    if (t->lhs->op != OP_LOAD || !ex_is(load_guard(t->lhs), 1) || !reads_only_weights(t->rhs)) continue;
    Type type = t->lhs->tensor->type;
    int size = type == TYPE_F32 && tensor_may_be_half(t) ? 2 : type_size(type);
    Axes outer = axes_of(&t->shape, 0), rows = axes_among(&outer, t->lhs->vars);
    bool large = axes_likely(&rows) >= WORTHWHILE_LOADS / shape_elements(&t->inner),
         batched = t->rhs->vars & axes_slots(&rows);
    int64_t taps = t->inner.dim[t->inner.rank - 1];
    Geometry g;
    if (size == (type_is_float(type) ? 2 : 1) && large && !batched && taps > 1 && taps * size % PIECE_BYTES &&
        read_geometry(t, &g))
      widen(t, g, PIECE_BYTES / size);
  }
}
