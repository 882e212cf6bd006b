/* Tensor cores are fed pieces of 8 halves. Where the summed channels are no whole number of pieces, such as 58 or 100,
 * no piece is aligned, and each is gathered half by half. A factor that is read often repays a padded copy. */
#include "ir/index.h"
#include "ir/sizes.h"
#include "rewrite/passes.h"

enum { PIECE = 8, FEWEST_CHANNELS = 5 }; /* fewer are for few_channels.c */
enum { BLOCK = 128 };                    /* of the other factor's side, which share one read */

/* Costs are in halves that are gathered. */
enum { COPY_COST = 2, LAUNCH_COST = 4 << 20 };
enum { WINDOW_COST = 2 }; /* of one that must first find its tap */

/* The axis of a load that holds just the channels, or -1. */
static int channel_axis(const Tensor *t, Expr factor) {
  if (factor->op != OP_LOAD || has_slot(load_guard(factor)->vars, t->shape.rank)) return -1;
  int found = -1;
  for (int i = 0; i < factor->tensor->shape.rank; i++) {
    if (!has_slot(factor->arg[i]->vars, t->shape.rank)) continue;
    const Shape *shape = &factor->tensor->shape;
    if (found >= 0 || factor->arg[i]->op != OP_VAR || shape->size[i] || shape->dim[i] != t->inner.dim[0]) return -1;
    found = i;
  }
  return found;
}

static bool repays_copy(const Tensor *t, Expr factor) {
  if (reads_only_weights(factor) || channel_axis(t, factor) < 0) return false;
  Axes outer = axes_of(&t->shape, 0), own = axes_among(&outer, factor->vars), other = axes_among(&outer, ~factor->vars);
  double reads = (double)axes_likely(&own) * (double)(shape_elements(&t->inner) * ceil_div(axes_likely(&other), BLOCK));
  if (shape_elements(&t->inner) > t->inner.dim[0]) reads *= WINDOW_COST;
  return reads >= COPY_COST * (double)size_likely(shape_count(t->graph, &factor->tensor->shape)) + LAUNCH_COST;
}

/* The same factor for a `channel` that goes on past the real ones, where it is 0. */
static Expr padded_factor(const Tensor *t, Expr factor, Expr channel) {
  if (!repays_copy(t, factor)) {
    Expr wider = ex_bind(factor, t->shape.rank, channel);
    return ex_guarded(ix_below(channel, t->inner.dim[0]), wider, ex_like(wider, 0));
  }
  int axis = channel_axis(t, factor);
  Coords at = {0};
  for (int i = 0; i < factor->tensor->shape.rank; i++)
    if (i != axis) at.at[at.rank++] = factor->arg[i];
  at.at[at.rank++] = channel;
  Shape padded = factor->tensor->shape;
  padded.dim[axis] = round_up(padded.dim[axis], PIECE);
  return ex_load_if(load_guard(factor), channels_last_copy(factor->tensor, axis, &padded), at);
}

static void pad_channels(Tensor *t) {
  t->graph->origin = t->origin;
  Shape inner = t->inner;
  inner.dim[0] = round_up(inner.dim[0], PIECE);
  Expr channel = ex_var(t->graph, t->shape.rank, inner.dim[0]);
  Axes outer = axes_of(&t->shape, 0), summed = axes_of(&inner, t->shape.rank), all = axes_join(&outer, &summed);
  Expr *factors[] = {&t->lhs, &t->rhs};
  for (int i = 0; i < COUNT_OF(factors); i++) {
    Expr padded = padded_factor(t, *factors[i], channel);
    *factors[i] = reads_only_weights(*factors[i]) ? tabulate(padded, &all) : padded;
  }
  t->inner = inner;
}

void pad_ragged_channels(Graph *graph) {
  Tensors live = live_tensors(graph);
  for (int i = 0; i < live.count; i++) {
    Tensor *t = live.at[i];
    if (t->kind != TENSOR_CONTRACT || t->constant || t->type != TYPE_F32 || !tensor_may_be_half(t)) continue;
    if (shape_is_ranged(&t->inner)) continue;
    bool ragged = t->inner.rank && t->inner.dim[0] >= FEWEST_CHANNELS && t->inner.dim[0] % PIECE;
    if (ragged && (repays_copy(t, t->lhs) || repays_copy(t, t->rhs))) pad_channels(t);
  }
}
