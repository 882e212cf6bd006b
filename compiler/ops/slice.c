/* Operators that take part of a tensor, or put a border around it. */
#include <stdlib.h>

#include "ir/print.h"
#include "ops/counted.h"

typedef struct {
  Expr start, count;
  int64_t step;
} Stride;

static Expr clamped_position(Expr position, Expr size, int64_t lowest, Expr highest) {
  position = ix_clamp(position, -2 * MAX_ELEMENTS, 2 * MAX_ELEMENTS); /* "to the end" is written as INT64_MAX */
  position = ex_select(ix_below(position, 0), ex_add(position, size), position);
  return ex_min(ix_at_least(position, lowest), highest);
}

/* A loop's turns have the same shapes, so a window that moves with them must never be cut short. */
static bool is_moving_window(Expr size, Expr start, Expr end) {
  Expr length = ex_sub(end, start);
  if (!start->is_size || !start->has_turn || !length->is_size || length->has_turn) return false;
  return start->hi > 0 && length->lo >= 0 && demand_at_least(start, 0) && demand(ex_le(end, size));
}

static Stride stride_through(const Node *n, Expr size, Expr start, Expr end, int64_t step) {
  step =
      min_i64(max_i64(step, -size->hi - 1), size->hi + 1); /* a longer one takes one element too, and might overflow */
  if (step > 0 && is_moving_window(size, start, end))
    return (Stride){start, ix_ceil_div(ex_sub(end, start), step), step};
  Expr last = step > 0 ? size : ix_add(size, -1);
  start = clamped_position(start, size, 0, last);
  end = clamped_position(end, size, step > 0 ? 0 : -1, last);
  Expr count = step > 0 ? ix_ceil_div(ex_sub(end, start), step) : ix_ceil_div(ex_sub(start, end), -step);
  Expr limit = ix_ceil_div(size, llabs(step));
  return (Stride){start, counted_size(n, ix_at_least(count, 0), 0, limit, "the length of the slice"), step};
}

void lower_slice(Node *n) {
  Tensor *x = n->in[0];
  Sizes starts = values_or_attr(n, 1, "starts"), ends = values_or_attr(n, 2, "ends");
  Ints listed = input_or_attr(n, 3, "axes"), steps = constant_ints(n, n->in[4], "steps");
  int axes[MAX_RANK], count = listed_axes(n, listed, rank_of(x), axes);
  if (!listed.at) count = (int)min_i64(count, starts.count);
  expect_sizes(n, starts, "starts", count, INT64_MIN, INT64_MAX);
  expect_sizes(n, ends, "ends", count, INT64_MIN, INT64_MAX);
  if (steps.at) expect_ints(n, steps, "steps", count, INT64_MIN, INT64_MAX);

  Shape shape = x->shape;
  Stride strides[MAX_RANK];
  for (int i = 0; i < count; i++) {
    REQUIRE(n, !steps.at || steps.at[i], "a step must not be 0");
    strides[i] = stride_through(n, size_of(x, axes[i]), starts.at[i], ends.at[i], steps.at ? steps.at[i] : 1);
    shape_set_size(&shape, axes[i], strides[i].count);
  }
  Coords at = coords_over(n->graph, shape);
  for (int i = 0; i < count; i++) {
    Expr place = ex_add(ix_mul(at.at[axes[i]], strides[i].step), strides[i].start);
    at.at[axes[i]] = place->loads ? ix_nearest(place, ix_at_least(size_of(x, axes[i]), 1)) : place;
  }
  n->out[0] = shape_elements(&shape) ? tensor_map(x->type, shape, ex_load(x, at)) : zeros(n->graph, x->type, shape);
}

/* Before opset 18 the parts must be equal; since then the last may be smaller. */
static Sizes even_split(const Node *n, Expr size) {
  Expr part = ix_ceil_div(size, n->outputs), last = ex_sub(size, ix_mul(part, n->outputs - 1));
  REQUIRE(n, n->opset < 18 ? demand_multiple(size, n->outputs) : demand_at_least(last, 0),
          "an axis of size %s does not split into %d parts", expr_string(size), n->outputs);
  Expr *sizes = NEW_ARRAY(n->ctx, Expr, n->outputs);
  for (int i = 0; i < n->outputs; i++) sizes[i] = i + 1 < n->outputs || n->opset < 18 ? part : last;
  return (Sizes){sizes, n->outputs};
}

void lower_split(Node *n) {
  Tensor *x = n->in[0];
  int axis = attr_axis(n, "axis", 0, rank_of(x));
  Expr size = size_of(x, axis), start = ex_index(n->graph, 0);
  int64_t parts = attr_int(n, "num_outputs", 0, n->outputs, n->outputs);
  Sizes sizes = counted_sizes(n, values_or_attr(n, 1, "split"), 0, size, "the length of a part");
  REQUIRE(n, n->opset < 18 || !sizes.at != !parts, "exactly one of split and num_outputs must be given");
  if (!sizes.count) sizes = even_split(n, size);
  expect_sizes(n, sizes, "split", n->outputs, 0, size->ranged ? MAX_ELEMENTS : size->hi);
  for (int i = 0; i < sizes.count; i++) start = ex_add(start, sizes.at[i]);
  REQUIRE(n, demand_equal(start, size), "split adds up to %s, but the axis has size %s", expr_string(start),
          expr_string(size));
  start = ex_index(n->graph, 0);
  for (int i = 0; i < sizes.count; i++) {
    n->out[i] = sliced_by_sizes(x, axis, start, sizes.at[i]);
    start = ex_add(start, sizes.at[i]);
  }
}

enum { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP };

/* Negative pads crop first, and the border is made from what is left. */
static Tensor *padded_from_itself(const Node *n, int mode, const Expr *before, const Expr *after, Shape shape) {
  Tensor *x = n->in[0];
  if (!shape_elements(&shape)) return zeros(n->graph, x->type, shape);
  Coords at = coords_over(n->graph, shape);
  for (int i = 0; i < shape.rank; i++) {
    Expr cropped = ix_at_least(ex_neg(before[i]), 0);
    Expr size = ex_sub(ex_sub(size_of(x, i), cropped), ix_at_least(ex_neg(after[i]), 0));
    Expr p = ex_sub(at.at[i], ix_at_least(before[i], 0));
    if (shape_size(n->graph, &shape, i) != size) {
      REQUIRE(n, demand_at_least(size, 1), "axis %d has no elements to pad with", i);
      p = mode == PAD_EDGE ? ix_nearest(p, size) : mode == PAD_WRAP ? size_mod(p, size) : ix_reflect(p, size);
    }
    at.at[i] = ex_add(p, cropped);
  }
  return tensor_map(x->type, shape, ex_load(x, at));
}

void lower_pad(Node *n) {
  Tensor *x = n->in[0];
  int axes[MAX_RANK], count = listed_axes(n, constant_ints(n, n->in[3], "axes"), rank_of(x), axes);
  int64_t longest = 0; /* data may crop no more; a constant may, where the other side pads */
  for (int i = 0; i < count; i++) longest = max_i64(longest, x->shape.dim[axes[i]]);
  if (n->in[1] && n->in[1]->constant) longest = MAX_EXTENT;
  Sizes pads = counted_sizes(n, values_or_attr(n, 1, "pads"), -longest, NULL, "the width of a pad");
  expect_sizes(n, pads, "pads", 2 * count, -MAX_EXTENT, MAX_EXTENT);
  Expr before[MAX_RANK], after[MAX_RANK];
  for (int i = 0; i < MAX_RANK; i++) before[i] = after[i] = ex_index(n->graph, 0);
  Shape shape = x->shape;
  for (int i = 0; i < count; i++) {
    before[axes[i]] = pads.at[i], after[axes[i]] = pads.at[count + i];
    shape_set_size(&shape, axes[i], ex_add(size_of(x, axes[i]), ex_add(pads.at[i], pads.at[count + i])));
  }
  checked_shape(n->ctx, shape);
  int mode = attr_choice(n, "mode", n->opset < 19 ? "constant reflect edge" : "constant reflect edge wrap");
  Tensor *given = n->in[2] && tensor_elements(n->in[2]) ? n->in[2] : NULL;
  expect_scalar(n, given, "constant_value");
  Expr value = given ? load_scalar(given) : ex_number(n->graph, value_type(x->type), attr_float(n, "value", 0));
  n->out[0] =
      mode == PAD_CONSTANT ? padded(x, before, after, value) : padded_from_itself(n, mode, before, after, shape);
}

void lower_center_crop_pad(Node *n) {
  Tensor *x = n->in[0];
  int axes[MAX_RANK], count = listed_axes(n, attr_ints(n, "axes"), rank_of(x), axes);
  Sizes sizes = size_operands(n, n->in[1], "the shape");
  expect_sizes(n, sizes, "the shape", count, 0, MAX_EXTENT);
  Expr before[MAX_RANK], after[MAX_RANK];
  for (int i = 0; i < MAX_RANK; i++) before[i] = after[i] = ex_index(n->graph, 0);
  for (int i = 0; i < count; i++) {
    Expr growth = ex_sub(sizes.at[i], size_of(x, axes[i]));
    before[axes[i]] = ex_select(ix_below(growth, 0), ix_ceil_div(growth, 2), ix_div(growth, 2));
    after[axes[i]] = ex_sub(growth, before[axes[i]]);
  }
  n->out[0] = padded(x, before, after, ex_number(n->graph, value_type(x->type), 0));
}

void lower_trilu(Node *n) {
  Tensor *x = n->in[0];
  expect_rank(n, x, "the input", 2, MAX_MODEL_RANK);
  expect_scalar(n, n->in[1], "k");
  Coords at = tensor_coords(x);
  Expr k = n->in[1] ? ex_cast(load_scalar(n->in[1]), TYPE_INDEX) : ex_index(n->graph, 0);
  Expr diagonal = ex_sub(at.at[at.rank - 1], at.at[at.rank - 2]), value = load_each(x);
  Expr kept = attr_flag(n, "upper", true) ? ex_le(k, diagonal) : ex_le(diagonal, k);
  n->out[0] = tensor_map(x->type, x->shape, ex_select(kept, value, ex_like(value, 0)));
}
