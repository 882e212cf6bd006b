/* A convolution brings its input to the tensor cores, or to a CPU's vectors, once for each tap, which a few outputs do
 * not repay. So the last axes of taps become outputs too, of a convolution with a smaller window, and a second step
 * adds them up:
 *
 *   part[j * features + f, x] = sum over c of in[c, x] w[f, c, j]
 *   y[f, x] = sum over j of part[j * features + f, x + j]
 */
#include "ir/index.h"
#include "rewrite/passes.h"
#include <math.h>

/* Costs are in elements of the input that are brought to the multipliers. */
typedef struct {
  int64_t outputs; /* that one such element serves */
  double part;     /* to store one element of `part` and to load it again */
  double step;     /* to start the second step */
} Costs;

static Costs costs_on(const Machine *machine) {
  return machine->cpu ? (Costs){machine->lanes, 1, 1 << 16} : (Costs){MAX_ELEMENTS, 6, 16 << 20};
}

enum { LEAST_GAIN = 2, PIECE = 8 }; /* a factor; and the halves in one store */
enum { FEATURE_AXIS = 1 };

/* The distance between the taps of the last but `back` axis, if its windows have a stride of 1; else 0. */
static int64_t tap_distance(const Tensor *t, int back) {
  int pixel = t->shape.rank - 1 - back, tap = t->shape.rank + t->inner.rank - 1 - back;
  Expr place = t->lhs->arg[pixel];
  int64_t stride, distance;
  if (place->vars != (one_slot(pixel) | one_slot(tap)) || t->rhs->vars & one_slot(pixel)) return 0;
  for (int i = 0; i < t->lhs->count; i++)
    if (i != pixel && t->lhs->arg[i]->vars & place->vars) return 0;
  if (!index_stride(place, pixel, &stride) || !index_stride(place, tap, &distance)) return 0;
  return stride == 1 && distance > 0 ? distance : 0;
}

static Shape last_taps(const Tensor *t, int count) {
  Shape taps = {0};
  for (int i = t->inner.rank - count; i < t->inner.rank; i++) shape_append(t->graph->ctx, &taps, t->inner.dim[i]);
  return taps;
}

static Shape shape_of_parts(const Tensor *t, int count) {
  Shape shape = t->shape, taps = last_taps(t, count);
  shape.dim[FEATURE_AXIS] = round_up(shape.dim[FEATURE_AXIS] * shape_elements(&taps), PIECE);
  for (int back = 0; back < count; back++) {
    int axis = shape.rank - 1 - back;
    int64_t reach = (taps.dim[count - 1 - back] - 1) * tap_distance(t, back);
    shape_set_size(&shape, axis, ix_add(shape_size(t->graph, &shape, axis), reach));
  }
  return shape;
}

static double cost_of_parts(const Tensor *t, int count, Costs costs) {
  Shape shape = shape_of_parts(t, count), taps = last_taps(t, count);
  int64_t pixels = shape_elements(&shape) / shape.dim[FEATURE_AXIS];
  int64_t depth = shape_elements(&t->inner) / shape_elements(&taps);
  int64_t outputs = shape.dim[FEATURE_AXIS];
  return (double)pixels * ((double)(depth * ceil_div(outputs, costs.outputs)) + costs.part * (double)outputs);
}

/* How many axes of taps to turn into outputs. */
static int count_worthwhile_axes(const Tensor *t, Costs costs) {
  if (t->shape.dim[FEATURE_AXIS] > costs.outputs) return 0;
  int64_t pixels = tensor_elements(t) / t->shape.dim[FEATURE_AXIS];
  double as_it_is = (double)pixels * (double)shape_elements(&t->inner);
  double least = fmin(as_it_is / LEAST_GAIN, as_it_is - costs.step);
  int best = 0;
  for (int count = 1; count < t->inner.rank && tap_distance(t, count - 1); count++) {
    if (cost_of_parts(t, count, costs) >= least) continue;
    least = cost_of_parts(t, count, costs);
    best = count;
  }
  return best;
}

static Tensor *convolve_parts(const Tensor *t, int count) {
  Graph *graph = t->graph;
  Shape shape = shape_of_parts(t, count), taps = last_taps(t, count), inner = t->inner;
  inner.rank -= count;
  int first_tap = shape.rank + inner.rank;
  int64_t features = t->shape.dim[FEATURE_AXIS];
  Coords at = coords_of(graph, &shape, 0);

  Bindings of_input = {0};
  bind_coords(&of_input, 0, at);
  for (int i = 0; i < count; i++) of_input.of[first_tap + i] = ex_index(graph, 0);

  Bindings of_weight = {0};
  Expr tap = ix_div(at.at[FEATURE_AXIS], features);
  of_weight.of[FEATURE_AXIS] = ix_mod(at.at[FEATURE_AXIS], features);
  bind_coords(&of_weight, first_tap, coords_unflatten(ix_mod(tap, shape_elements(&taps)), &taps));

  Axes outer = axes_of(&shape, 0), summed = axes_of(&inner, shape.rank), all = axes_join(&outer, &summed);
  Expr weights = tabulate(ex_substitute(t->rhs, &of_weight), &all);
  return tensor_contract(t->type, shape, inner, ex_substitute(t->lhs, &of_input), weights);
}

static void add_up_parts(Tensor *t, int count) {
  t->graph->origin = t->origin;
  Shape taps = last_taps(t, count);
  Coords at = tensor_coords(t), tap = coords_of(t->graph, &taps, t->shape.rank);
  Expr first_feature = ix_mul(coords_flatten(t->graph, tap, &taps), t->shape.dim[FEATURE_AXIS]);
  at.at[FEATURE_AXIS] = ex_add(first_feature, at.at[FEATURE_AXIS]);
  for (int back = 0; back < count; back++) {
    Expr *pixel = &at.at[at.rank - 1 - back];
    *pixel = ex_add(*pixel, ix_mul(tap.at[count - 1 - back], tap_distance(t, back)));
  }
  t->body = ex_load(convolve_parts(t, count), at);
  t->kind = TENSOR_REDUCE;
  t->inner = taps;
  t->lhs = t->rhs = NULL;
}

/* With no groups: [batch, features, pixels...], summed over [channels, taps...]. */
static bool is_dense_convolution(const Tensor *t) {
  if (t->kind != TENSOR_CONTRACT || t->constant || t->type != TYPE_F32) return false;
  if (t->inner.rank < 2 || t->shape.rank != t->inner.rank + 1 || !tensor_elements(t)) return false;
  if (t->lhs->op != OP_LOAD || t->lhs->tensor->shape.rank != t->shape.rank) return false;
  Slots pixels = slots_below(t->shape.rank) & ~one_slot(FEATURE_AXIS);
  return !(t->lhs->vars & one_slot(FEATURE_AXIS)) && !(t->rhs->vars & pixels) && reads_only_weights(t->rhs);
}

void spread_few_outputs(Graph *graph, const Machine *machine) {
  Tensors live = live_tensors(graph);
  for (int i = 0; i < live.count; i++) {
    Tensor *t = live.at[i];
    bool applies = machine->cpu || (machine->matrix != MATRIX_NONE && tensor_may_be_half(t));
    int count = applies && is_dense_convolution(t) ? count_worthwhile_axes(t, costs_on(machine)) : 0;
    if (count) add_up_parts(t, count);
  }
}
