/* A CPU's convolution reads its input in place, as runs of consecutive elements. Inside a model those are a pixel's
 * channels. But an image comes in as planes, and would be packed anew for each tap, so it gets one copy:
 *
 * - With a few channels it stays planes, and has its padding, so that the taps along a row are a run. Bytes get more
 *   taps, with weights of 0, until those fill whole words.
 * - With more, it has its channels last. */
#include "ir/index.h"
#include "rewrite/passes.h"

enum { FEW_CHANNELS = 4, WORTHWHILE_LOADS = 1 << 16 };
enum { CHANNEL_AXIS = 1 };

/* Of an image [batch, channels, pixels...], summed over [channels of a group, taps...]. Not a depthwise one. */
static bool is_convolution(const Tensor *t) {
  if (t->kind != TENSOR_CONTRACT || t->constant || t->inner.rank < 2 || shape_is_ranged(&t->inner)) return false;
  if (t->lhs->op != OP_LOAD || !ex_is(load_guard(t->lhs), 1) || t->lhs->tensor->shape.rank != t->inner.rank + 1)
    return false;
  bool has_features = t->rhs->vars & ~t->lhs->vars & slots_below(t->shape.rank);
  bool sums_channels = t->inner.dim[0] == 1 || has_slot(t->lhs->arg[CHANNEL_AXIS]->vars, t->shape.rank);
  return has_features && sums_channels && !t->lhs->tensor->constant && reads_only_weights(t->rhs);
}

/* Whether it is made by maps from one of the graph's inputs, in which a row's pixels are neighbours. */
static bool comes_in_planes(Tensor *image) {
  enum { MOST_MAPS = 12 };
  Slots across = one_slot(image->shape.rank - 1);
  Expr load = ex_load(image, tensor_coords(image));
  for (int i = 0; i < MOST_MAPS && load->tensor->kind == TENSOR_MAP; i++) {
    Exprs loads = ex_loads(ex_inline(load));
    int next = 0;
    while (next < loads.count && !(loads.at[next]->vars & across && loads.at[next]->tensor->reads_input)) next++;
    if (next == loads.count) return false;
    load = loads.at[next];
  }
  return load->tensor->kind == TENSOR_INPUT && load->count > 1 && load->arg[load->count - 2]->vars & across;
}

static void put_channels_last(Tensor *t) {
  Tensor *image = t->lhs->tensor;
  Coords from = load_coords(t->lhs), at = {0};
  for (int i = 0; i < from.rank; i++)
    if (i != CHANNEL_AXIS) at.at[at.rank++] = from.at[i];
  at.at[at.rank++] = from.at[CHANNEL_AXIS];
  t->lhs = ex_load(channels_last_copy(image, CHANNEL_AXIS, &image->shape), at);
}

/* With so many more elements in each row. */
static Tensor *planar_copy(Tensor *image, int64_t more) {
  int last = image->shape.rank - 1;
  Expr width = shape_size(image->graph, &image->shape, last);
  Shape shape = image->shape;
  shape_set_size(&shape, last, ix_add(width, more));
  Coords at = coords_of(image->graph, &shape, 0);
  Tensor *copy = tensor_map(image->type, shape, ex_load_if(ex_lt(at.at[last], width), image, at));
  copy->pinned = true;
  return copy;
}

/* The taps along a row are rounded up to a multiple of `terms`. */
static void read_planes_in_runs(Tensor *t, int terms) {
  Tensor *image = t->lhs->tensor;
  int last = t->inner.rank - 1, tap = t->shape.rank + last;
  int64_t taps = t->inner.dim[last], more = round_up(taps, terms) - taps, distance;
  if (!index_stride(t->lhs->arg[image->shape.rank - 1], tap, &distance) || distance != 1) return;
  for (int i = 0; i + 1 < image->shape.rank; i++)
    if (has_slot(t->lhs->arg[i]->vars, tap)) return;
  if (image->kind == TENSOR_INPUT && !more) return;

  t->inner.dim[last] += more;
  Expr wider = ex_var(t->graph, tap, t->inner.dim[last]);
  Coords at = load_coords(t->lhs);
  at.at[at.rank - 1] = ex_bind(at.at[at.rank - 1], tap, wider);
  t->lhs = ex_load(planar_copy(image, more), at);
  if (!more) return;
  Axes all = axes_of_domain(t);
  t->rhs = tabulate(ex_guarded(ix_below(wider, taps), ex_bind(t->rhs, tap, wider), ex_like(t->rhs, 0)), &all);
}

void copy_planar_images(Graph *graph, const Machine *machine) {
  if (!machine->cpu) return;
  Tensors live = live_tensors(graph);
  for (int i = 0; i < live.count; i++) {
    Tensor *t = live.at[i];
    if (!is_convolution(t) || !tensor_elements(t) || t->inner.dim[t->inner.rank - 1] == 1) continue;
    Axes all = axes_of_domain(t), loads = axes_among(&all, t->lhs->vars);
    if (axes_size(&loads) < WORTHWHILE_LOADS || !comes_in_planes(t->lhs->tensor)) continue;
    graph->origin = t->origin;
    bool in_words = t->type == TYPE_I32 && type_is_byte(t->lhs->type) && machine->word_product;
    if (t->inner.dim[0] > FEW_CHANNELS)
      put_channels_last(t);
    else
      read_planes_in_runs(t, in_words && machine->word_product->terms == 4 ? 4 : 1);
  }
}
