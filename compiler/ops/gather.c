/* Operators that read or write at indices from a tensor. A constant index out of range is refused; at run time such
 * an index reads 0 and writes nothing. */
#include "ir/eval.h"
#include "ops/node.h"

/* Coordinates in the data, and whether they lie inside it. */
typedef struct {
  Coords at;
  Expr inside;
} Address;

static void address_axis(Address *a, const Tensor *data, int axis, Expr value) {
  a->at.at[axis] = ix_from_end(value, size_of(data, axis));
  a->inside = ex_and(a->inside, ix_inside(a->at.at[axis], size_of(data, axis)));
}

static Address address_along(const Tensor *data, Coords at, int axis, Expr value) {
  Address a = {at, ex_bool(data->graph, true)};
  address_axis(&a, data, axis, value);
  return a;
}

/* Constant indices in even steps, a single one above all, are a slice, which fuses further than a look-up. */
static Expr even_steps(Tensor *indices, Expr size, Coords at) {
  int64_t count = tensor_elements(indices), first = 0, step = 0;
  if (!indices->constant || !count) return NULL;
  const void *data = evaluate(indices);
  for (int64_t i = 0; i < count; i++) {
    int64_t index = element_get(indices->type, data, i).i;
    if (ex_is_const(size)) index = floor_mod(index, size->lo);
    if (i == 0) first = index;
    if (i == 1) step = index - first;
    if (index != first + i * step || (index < 0) != (first < 0)) return NULL;
  }
  Expr index = ix_add(ix_mul(coords_flatten(indices->graph, at, &indices->shape), step), first);
  return first < 0 ? ex_add(index, size) : index;
}

Tensor *gathered(const Node *n, Tensor *data, Tensor *indices, int axis) {
  int end = axis + rank_of(indices);
  expect_places(n, indices, "indices", size_of(data, axis));
  Shape shape = shape_join(n->ctx, shape_part(data->shape, 0, axis), indices->shape);
  shape = shape_join(n->ctx, shape, shape_part(data->shape, axis + 1, rank_of(data)));
  Coords at = coords_over(n->graph, shape), which = coords_part(at, axis, end);
  Expr slice = even_steps(indices, size_of(data, axis), which);
  Coords source = coords_join(coords_join(coords_part(at, 0, axis), COORDS(slice ? slice : ex_index(n->graph, 0))),
                              coords_part(at, end, at.rank));
  Address a =
      slice ? (Address){source, ex_bool(n->graph, true)} : address_along(data, source, axis, ex_load(indices, which));
  return tensor_map(data->type, shape, ex_load_if(a.inside, data, a.at));
}

void lower_gather(Node *n) { n->out[0] = gathered(n, n->in[0], n->in[1], attr_axis(n, "axis", 0, rank_of(n->in[0]))); }

static int elements_axis(const Node *n) {
  Tensor *data = n->in[0], *indices = n->in[1];
  int axis = attr_axis(n, "axis", 0, rank_of(data));
  expect_rank(n, indices, "indices", rank_of(data), rank_of(data));
  for (int i = 0; i < rank_of(data); i++)
    REQUIRE(n, i == axis || demand(ex_le(size_of(indices, i), size_of(data, i))),
            "indices of shape %s reach outside data of shape %s", shape_text(n->graph, indices->shape),
            shape_text(n->graph, data->shape));
  expect_places(n, indices, "indices", size_of(data, axis));
  return axis;
}

void lower_gather_elements(Node *n) {
  Tensor *data = n->in[0], *indices = n->in[1];
  Address a = address_along(data, tensor_coords(indices), elements_axis(n), load_each(indices));
  n->out[0] = tensor_map(data->type, indices->shape, ex_load_if(a.inside, data, a.at));
}

/* The length of the tuples in the last axis of the indices, which address the data from axis `first` on. */
static int tuple_length(const Node *n, int first) {
  Tensor *data = n->in[0], *indices = n->in[1];
  int64_t length = dim_of(indices, -1);
  REQUIRE(n, length <= rank_of(data) - first, "tuples of %" PRId64 " indices are too long for data of shape %s", length,
          shape_text(n->graph, data->shape));
  for (int i = 0; i < length && indices->constant; i++)
    expect_places(n, sliced(indices, rank_of(indices) - 1, i, 1), "indices", size_of(data, first + i));
  return (int)length;
}

static Address address_by_tuple(const Node *n, int batch_axes, Coords tuple, Coords slice) {
  Address a = {coords_part(tuple, 0, batch_axes), ex_bool(n->graph, true)};
  for (int i = 0; i < dim_of(n->in[1], -1); i++)
    address_axis(&a, n->in[0], a.at.rank++, ex_load(n->in[1], coords_join(tuple, COORDS(ex_index(n->graph, i)))));
  a.at = coords_join(a.at, slice);
  return a;
}

void lower_gather_nd(Node *n) {
  Tensor *data = n->in[0], *indices = n->in[1];
  expect_rank(n, data, "data", 1, MAX_MODEL_RANK);
  expect_rank(n, indices, "indices", 1, MAX_MODEL_RANK);
  int outer = rank_of(indices) - 1, batch = (int)attr_int(n, "batch_dims", 0, 0, min_i64(outer, rank_of(data) - 1));
  Shape tuples = shape_part(indices->shape, 0, outer);
  expect_shape(n, data, "data",
               shape_join(n->ctx, shape_part(tuples, 0, batch), shape_part(data->shape, batch, rank_of(data))));
  Shape shape = shape_join(n->ctx, tuples, shape_part(data->shape, batch + tuple_length(n, batch), rank_of(data)));
  Coords at = coords_over(n->graph, shape);
  Address a = address_by_tuple(n, batch, coords_part(at, 0, outer), coords_part(at, outer, at.rank));
  n->out[0] = tensor_map(data->type, shape, ex_load_if(a.inside, data, a.at));
}

/* The mean includes the element that was there, and rounds integers down. */
static Tensor *scattered_mean(Tensor *data, Shape over, int serial, Expr target, Expr update) {
  Type wide = type_is_float(data->type) ? update->type : type_is_signed(data->type) ? TYPE_I64 : TYPE_U64;
  Expr one = ex_number(data->graph, wide, 1);
  Tensor *sums = tensor_scatter(converted(data, wide), over, serial, OP_ADD, target, ex_cast(update, wide));
  Tensor *counts = tensor_scatter(filled(wide, data->shape, one), over, serial, OP_ADD, target, one);
  Expr sum = load_each(sums), count = load_each(counts), mean = ex_div(sum, count);
  if (wide == TYPE_I64) mean = ex_sub(mean, ex_cast(ex_negative(ex_binary(OP_REM, sum, count)), wide));
  return filled(data->type, data->shape, mean);
}

enum { REPLACE, MEAN = 5 };

static int read_reduction(const Node *n) {
  return attr_choice(n, "reduction",
                     n->opset < 18   ? "none add mul"
                     : n->opset < 29 ? "none add mul max min"
                                     : "none add mul max min mean");
}

static Tensor *scattered(const Node *n, Shape over, int serial, Address a, Expr update) {
  static const Op combine[] = {COMBINE_REPLACE, OP_ADD, OP_MUL, OP_MAX, OP_MIN};
  Tensor *data = n->in[0];
  int reduction = read_reduction(n);
  Expr target = ex_select(a.inside, coords_flatten(n->graph, a.at, &data->shape), ex_index(n->graph, -1));
  REQUIRE(n, reduction != MEAN || data->type != TYPE_BOOL, "booleans have no mean");
  if (reduction == MEAN) return scattered_mean(data, over, serial, target, update);
  Op op = combine[reduction];
  if (data->type != TYPE_BOOL || reduction == REPLACE) return tensor_scatter(data, over, serial, op, target, update);
  Tensor *bytes = converted(data, TYPE_U8);
  return converted(tensor_scatter(bytes, over, serial, op == OP_ADD ? OP_MAX : op, target, ex_cast(update, TYPE_U8)),
                   TYPE_BOOL);
}

void lower_scatter_elements(Node *n) {
  Tensor *indices = n->in[1], *updates = n->in[2];
  int axis = elements_axis(n), last = rank_of(indices) - 1;
  expect_shape(n, updates, "updates", indices->shape);
  Shape over = shape_moved(indices->shape, axis, last);
  Coords at = coords_moved(coords_over(n->graph, over), last, axis);
  n->out[0] = scattered(n, over, 1, address_along(n->in[0], at, axis, ex_load(indices, at)), ex_load(updates, at));
}

/* Without a reduction ONNX forbids equal tuples, so all updates are independent. */
void lower_scatter_nd(Node *n) {
  Tensor *data = n->in[0], *indices = n->in[1], *updates = n->in[2];
  expect_rank(n, data, "data", 1, MAX_MODEL_RANK);
  expect_rank(n, indices, "indices", 1, MAX_MODEL_RANK);
  Shape tuples = shape_part(indices->shape, 0, rank_of(indices) - 1);
  Shape slice = shape_part(data->shape, tuple_length(n, 0), rank_of(data));
  expect_shape(n, updates, "updates", shape_join(n->ctx, tuples, slice));
  bool in_order = read_reduction(n) != REPLACE;
  Shape over = in_order ? shape_join(n->ctx, slice, tuples) : updates->shape;
  Coords at = coords_over(n->graph, over);
  if (in_order) at = coords_join(coords_part(at, slice.rank, at.rank), coords_part(at, 0, slice.rank));
  Address a = address_by_tuple(n, 0, coords_part(at, 0, tuples.rank), coords_part(at, tuples.rank, at.rank));
  n->out[0] = scattered(n, over, in_order ? tuples.rank : 0, a, ex_load(updates, at));
}

void lower_tensor_scatter(Node *n) {
  Tensor *cache = n->in[0], *update = n->in[1], *starts = n->in[2];
  int axis = attr_axis(n, "axis", -2, rank_of(cache));
  REQUIRE(n, axis > 0, "the axis must not be the batch's");
  Expr capacity = size_of(cache, axis);
  expect_rank(n, update, "the update", rank_of(cache), rank_of(cache));
  Expr length = size_of(update, axis);
  if (!demand(ex_le(length, capacity))) length = capacity; /* for the message */
  expect_shape(n, update, "the update", shape_with_size(cache->shape, axis, length));
  expect_shape(n, starts, "write_indices", SIZES(size_of(cache, 0)));
  bool circular = attr_choice(n, "mode", "linear circular");
  if (!circular) expect_indices(n, starts, "write_indices", 0, capacity->hi - length->lo + 1);
  Coords at = tensor_coords(cache);
  Expr start = starts ? ex_cast(ex_load(starts, COORDS(at.at[0])), TYPE_INDEX) : ex_index(n->graph, 0);
  if (!circular) {
    n->out[0] = spliced(cache, update, axis, start, capacity);
    return;
  }
  Expr step = size_mod(ex_sub(at.at[axis], start), capacity);
  Expr body = load_or(ix_inside(step, length), update, coords_with(at, axis, step), load_each(cache));
  Expr place = size_mod(ex_add(start, tensor_coords(update).at[axis]), capacity);
  n->out[0] = tensor_map(cache->type, cache->shape, body);
  n->out[0]->splice = KEEP(n->ctx, Splice, cache, update, axis, place);
}

void lower_one_hot(Node *n) {
  Tensor *indices = n->in[0], *values = n->in[2];
  int rank = rank_of(indices), axis = attr_axis(n, "axis", -1, rank + 1);
  Expr depth = size_operand(n, n->in[1], "the depth");
  REQUIRE(n, demand_at_least(depth, 1), "the depth is %" PRId64 ", but must be positive", depth->hi);
  expect_shape(n, values, "values", SHAPE(2));
  Shape shape = checked_shape(n->ctx, shape_moved(shape_join(n->ctx, indices->shape, SIZES(depth)), rank, axis));
  Coords at = coords_moved(coords_over(n->graph, shape), axis, rank);
  Expr index = ex_load(indices, coords_part(at, 0, rank));
  Expr hot = ex_eq(n->opset < 11 ? ex_cast(index, TYPE_INDEX) : ix_from_end(index, depth), at.at[rank]);
  Expr off = ex_load(values, COORDS(ex_index(n->graph, 0))), on = ex_load(values, COORDS(ex_index(n->graph, 1)));
  n->out[0] = tensor_map(values->type, shape, ex_select(hot, on, off));
}
