/* NonZero and Compress. A running count of the picked elements gives each its place in the result, and the last of
 * those is the result's length. */
#include "ops/selection.h"

#include "ops/counted.h"
#include "ops/walk.h"

Tensor *running_count(Shape shape, Expr picked) {
  return tensor_scan(TYPE_I32, shape, OP_ADD, ex_cast(picked, TYPE_I32));
}

static Expr picked_before(Tensor *running, Coords row, Expr end) {
  Expr last = ix_add(end, -1), any = ex_le(ex_index(end->graph, 0), last);
  return ex_cast(ex_load_if(any, running, coords_join(row, COORDS(last))), TYPE_INDEX);
}

Expr picked_in_row(Tensor *running, Coords row) { return picked_before(running, row, size_of(running, -1)); }

Tensor *picked_places(Tensor *running, Expr length) {
  Graph *graph = running->graph;
  int last = rank_of(running) - 1;
  Shape shape = shape_with_size(running->shape, last, length);
  Coords at = tensor_coords(running);
  Expr before = picked_before(running, coords_part(at, 0, last), at.at[last]);
  Expr is_picked = ex_lt(before, ex_cast(load_each(running), TYPE_INDEX));
  Expr target = ex_select(is_picked, coords_flatten(graph, coords_with(at, last, before), &shape), ex_index(graph, -1));
  Expr place = ex_cast(at.at[last], TYPE_I32);
  return tensor_scatter(zeros(graph, TYPE_I32, shape), running->shape, 0, COMBINE_REPLACE, target, place);
}

Tensor *select_places(const Node *n, Tensor *running, Expr limit) {
  Expr length = counted_size(n, picked_in_row(running, (Coords){0}), 0, limit, "the length of the result");
  return picked_places(running, length);
}

Expr place_at(Tensor *places, Coords at, Expr size) {
  return ix_nearest(ex_cast(ex_load(places, at), TYPE_INDEX), ix_at_least(size, 1));
}

static Tensor *flattened(Tensor *x) { return reshaped(x, SIZES(shape_count(x->graph, &x->shape))); }

/* Exporters repeat NonZero for each use of a mask. With one count for all, their results are known to be as long. */
static Tensor *places_of_non_zeros(const Node *n, Tensor *mask) {
  Map *picked = &n->scope->lowering->picked;
  Tensor *places = map_get(picked, mask);
  if (places) return places;
  Tensor *row = flattened(mask);
  places = select_places(n, running_count(row->shape, ex_cast(load_each(row), TYPE_BOOL)), size_of(row, 0));
  if (!n->scope->outer) map_put(n->ctx, picked, mask, places); /* a branch may not be taken */
  return places;
}

void lower_non_zero(Node *n) {
  Tensor *x = n->in[0], *places = places_of_non_zeros(n, x);
  Expr size = shape_count(n->graph, &x->shape);
  Shape shape = SIZES(ex_index(n->graph, rank_of(x)), size_of(places, 0));
  Coords at = coords_over(n->graph, shape);
  Coords found = coords_unflatten(place_at(places, COORDS(at.at[1]), size), &x->shape);
  Expr body = ex_index(n->graph, 0);
  for (int i = rank_of(x) - 1; i >= 0; i--) body = ex_select(ix_below(at.at[0], i + 1), found.at[i], body);
  n->out[0] = filled(TYPE_I64, shape, body);
}

/* A condition that is shorter than the axis leaves the rest out. */
void lower_compress(Node *n) {
  Tensor *x = n->in[0], *condition = n->in[1];
  expect_rank(n, x, "the input", 1, MAX_MODEL_RANK);
  expect_rank(n, condition, "the condition", 1, 1);
  if (!attr_find(n, "axis", ONNX_ATTR_INT)) x = flattened(x);
  int axis = attr_axis(n, "axis", 0, rank_of(x));
  Expr size = ex_min(size_of(x, axis), size_of(condition, 0));
  if (size != size_of(condition, 0)) condition = sliced_by_sizes(condition, 0, ex_index(n->graph, 0), size);
  Tensor *places = places_of_non_zeros(n, condition);
  Shape shape = shape_with_size(x->shape, axis, size_of(places, 0));
  Coords at = coords_over(n->graph, shape);
  n->out[0] =
      tensor_map(x->type, shape, ex_load(x, coords_with(at, axis, place_at(places, COORDS(at.at[axis]), size))));
}
