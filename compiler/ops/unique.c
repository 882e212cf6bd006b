/* Unique. Sorting puts equal elements in runs, and the first of each run is picked. */
#include "ops/selection.h"

typedef struct {
  Tensor *order;   /* the places of the keys, sorted; equal ones keep theirs */
  Tensor *running; /* along that order, how many runs have started */
} Runs;

static Tensor *ascending_order(Tensor *keys) {
  Expr key = load_each(keys);
  return tensor_sort(keys->shape, size_of(keys, 0), false, key->type == TYPE_BOOL ? ex_cast(key, TYPE_U8) : key);
}

/* row[places[i]] for each i. */
static Tensor *taken(Tensor *row, Tensor *places) {
  Expr place = place_at(places, tensor_coords(places), size_of(row, 0));
  return tensor_map(row->type, places->shape, ex_load(row, COORDS(place)));
}

/* The row that has value(i) at order[i]. */
static Tensor *put_back(Tensor *order, Expr value) {
  Tensor *blank = zeros(order->graph, TYPE_I64, order->shape);
  Expr target = ex_cast(load_each(order), TYPE_INDEX);
  return tensor_scatter(blank, order->shape, 0, COMBINE_REPLACE, target, ex_cast(value, TYPE_I64));
}

static Runs find_runs(Tensor *keys) {
  Tensor *order = ascending_order(keys), *sorted = taken(keys, order);
  Expr i = tensor_coords(keys).at[0];
  Expr differs = ex_ne(load_each(sorted), ex_load(sorted, COORDS(ix_at_least(ix_add(i, -1), 0))));
  return (Runs){order, running_count(keys->shape, ex_or(ix_below(i, 1), differs))};
}

/* For each key, the number of its run. */
static Tensor *run_numbers(Runs runs) { return put_back(runs.order, ex_plus(load_each(runs.running), -1)); }

/* One key for each row of a matrix, which sorts as the rows do in a dictionary. Each round replaces the elements by
 * their ranks, and joins those in pairs. */
static Tensor *keys_of_rows(Tensor *rows) {
  const double past_any_rank = 0x1p31;
  Graph *graph = rows->graph;
  Expr count = size_of(rows, 0);
  while (size_of(rows, 1)->hi > 1) {
    Tensor *all = reshaped(rows, SIZES(shape_count(graph, &rows->shape)));
    Tensor *ranks = reshaped(run_numbers(find_runs(all)), rows->shape);
    Shape pairs = SIZES(count, ix_ceil_div(size_of(rows, 1), 2));
    Coords at = coords_over(graph, pairs);
    Expr left = ix_mul(at.at[1], 2), right = ix_add(left, 1);
    Expr second = ex_load_if(ex_lt(right, size_of(rows, 1)), ranks, COORDS(at.at[0], right));
    rows = tensor_map(TYPE_I64, pairs, ex_add(ex_times(ex_load(ranks, COORDS(at.at[0], left)), past_any_rank), second));
  }
  Expr zero = ex_index(graph, 0), row = coords_over(graph, SIZES(count)).at[0];
  return tensor_map(rows->type, SIZES(count), ex_load_if(ex_lt(zero, size_of(rows, 1)), rows, COORDS(row, zero)));
}

static Tensor *run_lengths(Tensor *starts, Expr size) {
  Expr next = ix_add(tensor_coords(starts).at[0], 1);
  Expr end = load_or(ex_lt(next, size_of(starts, 0)), starts, COORDS(next), ex_cast(size, starts->type));
  return filled(TYPE_I64, starts->shape, ex_sub(end, load_each(starts)));
}

void lower_unique(Node *n) {
  Tensor *x = n->in[0];
  if (!attr_find(n, "axis", ONNX_ATTR_INT)) x = reshaped(x, SIZES(shape_count(n->graph, &x->shape)));
  int axis = attr_axis(n, "axis", 0, rank_of(x));
  Expr size = size_of(x, axis);
  Tensor *slices = axis_moved(x, axis, 0);
  Runs runs = find_runs(keys_of_rows(reshaped(slices, SIZES(size, shape_span(slices, 1, rank_of(x))))));

  Tensor *starts = select_places(n, runs.running, size);
  Tensor *firsts = taken(runs.order, starts), *inverse = run_numbers(runs), *counts = run_lengths(starts, size);
  if (!attr_flag(n, "sorted", true)) {
    Tensor *as_met = ascending_order(firsts);
    firsts = taken(firsts, as_met);
    inverse = taken(put_back(as_met, tensor_coords(as_met).at[0]), inverse);
    counts = taken(counts, as_met);
  }
  Shape shape = shape_with_size(x->shape, axis, size_of(firsts, 0));
  Coords at = coords_over(n->graph, shape);
  n->out[0] =
      tensor_map(x->type, shape, ex_load(x, coords_with(at, axis, place_at(firsts, COORDS(at.at[axis]), size))));
  n->out[1] = firsts;
  n->out[2] = inverse;
  n->out[3] = counts;
}
