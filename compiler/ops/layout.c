/* Operators that put all of a tensor's elements in another arrangement. */
#include <math.h>

#include "ir/interval.h"
#include "ir/polynomial.h"
#include "ops/counted.h"

/* A ranged size that turns out as 0 would stand for the input's, so it may do that only where that is 0 too. */
static void demand_plain_zero(const Tensor *x, int axis, Expr size) {
  Expr zero = ex_index(x->graph, 0), copied = axis < rank_of(x) ? size_of(x, axis) : NULL;
  if (size != copied) demand(ex_or(ex_lt(zero, size), copied ? ex_eq(copied, zero) : ex_bool(x->graph, false)));
}

/* The elements over the product of the axes. Each that cancels keeps the bound, and so the memory, from growing. */
static Expr size_left(Expr elements, const Shape *shape) {
  Expr divisor = ex_index(elements->graph, 1);
  for (int i = 0; i < shape->rank; i++) {
    Expr size = shape_size(elements->graph, shape, i), quotient = exact_quotient(elements, size);
    if (quotient)
      elements = quotient;
    else
      divisor = ex_mul(divisor, size);
  }
  return size_div(elements, divisor);
}

static bool may_be(Expr value, double number) {
  Interval possible = interval_of(value);
  return possible.lo <= number && number <= possible.hi;
}

/* What a value of the shape stands for, but for a -1. */
static Expr with_zero_copied(const Tensor *x, int axis, Expr value, bool zero_copies) {
  if (!zero_copies || !may_be(value, 0)) return value;
  return ex_select(ex_equals(value, 0), axis < rank_of(x) ? size_of(x, axis) : ex_index(x->graph, -2), value);
}

/* The size that a value from data stands for, which is negative if it is no valid one. */
static Expr meant_size(const Tensor *x, Sizes values, int axis, bool zero_copies) {
  Expr own = with_zero_copied(x, axis, values.at[axis], zero_copies), others = ex_index(x->graph, 1);
  if (!may_be(own, -1)) return own;
  for (int i = 0; i < values.count; i++)
    if (i != axis) others = ex_mul(others, ix_clamp(with_zero_copied(x, i, values.at[i], zero_copies), 0, MAX_EXTENT));
  Expr left = ex_select(ix_below(others, 1), own, ex_div(shape_count(x->graph, &x->shape), others));
  return ex_select(ex_equals(own, -1), left, own);
}

/* Any one axis may take all the elements. Memory is set aside as if all did at once, so that bounds only few. */
static Expr limit_of_axes(const Node *n, Sizes values) {
  enum { MOST_ELEMENTS_UNASKED = 1 << 22 };
  const Tensor *x = n->in[0];
  Expr limit = ex_index(n->graph, 1);
  for (int i = 0; i < rank_of(x); i++) limit = ex_mul(limit, ix_at_least(size_of(x, i), 1));
  int free_axes = 0;
  for (int i = 0; i < values.count; i++) {
    free_axes += !values.at[i]->is_size || ex_is(values.at[i], -1);
    if (ex_is_const(values.at[i]) && values.at[i]->lo > 1 && shape_count(n->graph, &x->shape)->lo)
      limit = ix_div(limit, values.at[i]->lo);
  }
  return free_axes == 1 || pow((double)limit->hi, free_axes) <= MOST_ELEMENTS_UNASKED ? limit : NULL;
}

/* `from_data` gets the axes whose 0 and -1 are dealt with already. */
static Shape asked_shape(const Node *n, bool zero_copies, AxisSet *from_data) {
  Sizes values = shape_values(n, n->in[1], "the shape");
  Shape shape = {0};
  for (int i = 0; i < values.count; i++) {
    Expr size = values.at[i];
    if (!size->is_size) {
      *from_data |= one_axis(i);
      size = meant_size(n->in[0], values, i, zero_copies);
      size = counted_size(n, size, 0, limit_of_axes(n, values), describe(n, n->in[1], "the shape"));
    }
    shape_append_size(&shape, size);
  }
  return shape;
}

void lower_reshape(Node *n) {
  Tensor *x = n->in[0];
  bool zero_copies = !attr_flag(n, "allowzero", false);
  AxisSet from_data = 0;
  Shape asked = asked_shape(n, zero_copies, &from_data), shape = asked;
  int open = -1;
  for (int i = 0; i < shape.rank; i++) {
    if (has_axis(from_data, i)) continue;
    if (shape.size[i] && zero_copies) {
      demand_plain_zero(x, i, shape.size[i]);
    } else if (shape.dim[i] == 0 && zero_copies) {
      REQUIRE(n, i < rank_of(x), "the 0 in shape %s has no axis to copy", shape_text(n->graph, asked));
      shape_copy_axis(&shape, i, &x->shape, i);
    } else if (shape.dim[i] == -1) {
      REQUIRE(n, open < 0, "shape %s has more than one -1", shape_text(n->graph, asked));
      shape.dim[open = i] = 1;
    }
  }
  checked_shape(n->ctx, shape);
  Expr elements = shape_count(n->graph, &x->shape), others = shape_count(n->graph, &shape);
  bool solvable = open < 0 || !ex_is(others, 0);
  if (open >= 0 && solvable) shape_set_size(&shape, open, size_left(elements, &shape));
  REQUIRE(n, solvable && demand_equal(shape_count(n->graph, &shape), elements), "shape %s cannot be reshaped to %s",
          shape_text(n->graph, x->shape), shape_text(n->graph, asked));
  n->out[0] = reshaped(x, shape);
}

void lower_flatten(Node *n) {
  Tensor *x = n->in[0];
  int rank = rank_of(x), axis = (int)attr_int(n, "axis", 1, -rank, rank);
  if (axis != rank) axis = checked_axis(n, axis, rank);
  n->out[0] = reshaped(x, SIZES(shape_span(x, 0, axis), shape_span(x, axis, rank)));
}

void lower_squeeze(Node *n) {
  Tensor *x = n->in[0];
  Ints list = input_or_attr(n, 1, "axes");
  AxisSet axes = checked_axes(n, list, rank_of(x));
  Expr one = ex_index(n->graph, 1);
  Shape shape = {0};
  for (int i = 0; i < rank_of(x); i++) {
    REQUIRE(n, !has_axis(axes, i) || demand_equal(size_of(x, i), one),
            "axis %d of shape %s cannot be squeezed, as its size is not 1", i, shape_text(n->graph, x->shape));
    if (!list.count && x->shape.size[i]) demand(ex_ne(size_of(x, i), one)); /* or the rank would change */
    if (list.count ? !has_axis(axes, i) : !is_single(x, i)) shape_append_size(&shape, size_of(x, i));
  }
  n->out[0] = reshaped(x, shape);
}

void lower_unsqueeze(Node *n) {
  Tensor *x = n->in[0];
  Ints list = input_or_attr(n, 1, "axes");
  REQUIRE(n, list.at, "axes is missing");
  Shape shape = {.rank = rank_of(x) + list.count};
  REQUIRE(n, shape.rank <= MAX_MODEL_RANK, "the result has %d axes, over the limit of %d", shape.rank, MAX_MODEL_RANK);
  AxisSet axes = checked_axes(n, list, shape.rank);
  for (int i = 0, next = 0; i < shape.rank; i++)
    shape_set_size(&shape, i, has_axis(axes, i) ? ex_index(n->graph, 1) : size_of(x, next++));
  n->out[0] = reshaped(x, shape);
}

void lower_transpose(Node *n) {
  int rank = rank_of(n->in[0]), from[MAX_RANK];
  Ints perm = attr_ints(n, "perm");
  if (perm.at) expect_ints(n, perm, "perm", rank, 0, rank - 1);
  checked_axes(n, perm, rank);
  for (int i = 0; i < rank; i++) from[i] = perm.at ? (int)perm.at[i] : rank - 1 - i;
  n->out[0] = transposed(n->in[0], from);
}

/* Along an axis that is longer than 1, data may ask for that size or for 1, and either leaves it as it is. */
static Expr expanded_size(const Node *n, Expr value, int axis_from_end) {
  const Tensor *x = n->in[0];
  const char *role = describe(n, n->in[1], "the shape");
  if (value->is_size || axis_from_end > rank_of(x) || is_single(x, -axis_from_end))
    return counted_size(n, value, 0, NULL, role);
  Expr size = size_of(x, -axis_from_end);
  return counted_size(n, ex_select(ex_equals(value, 1), size, value), 0, size, role);
}

void lower_expand(Node *n) {
  Tensor *x = n->in[0];
  Sizes values = shape_values(n, n->in[1], "the shape");
  Shape asked = {0};
  for (int i = 0; i < values.count; i++) shape_append_size(&asked, expanded_size(n, values.at[i], values.count - i));
  Shape shape = shape_broadcast(n->graph, x->shape, checked_shape(n->ctx, asked));
  n->out[0] = tensor_map(x->type, shape, load_broadcast(x, coords_over(n->graph, shape)));
}

void lower_tile(Node *n) {
  Tensor *x = n->in[0];
  Sizes repeats = size_operands(n, n->in[1], "repeats");
  expect_sizes(n, repeats, "repeats", rank_of(x), 0, MAX_EXTENT);
  Shape shape = x->shape;
  for (int i = 0; i < shape.rank; i++) {
    Shape copies = SIZES(repeats.at[i], size_of(x, i));
    shape_set_size(&shape, i, shape_count(n->graph, &copies));
  }
  Coords at = coords_over(n->graph, checked_shape(n->ctx, shape));
  for (int i = 0; i < shape.rank; i++) at.at[i] = size_mod(at.at[i], size_of(x, i));
  n->out[0] = tensor_map(x->type, shape, ex_load(x, at));
}

void lower_concat(Node *n) {
  Shape first = n->in[0]->shape;
  int axis = attr_axis(n, "axis", REQUIRED, first.rank);
  for (int i = 1; i < n->inputs; i++) {
    expect_rank(n, n->in[i], "an operand", first.rank, first.rank);
    expect_shape(n, n->in[i], "an operand", shape_with_size(first, axis, size_of(n->in[i], axis)));
  }
  n->out[0] = concatenated(n->in, n->inputs, axis);
}

/* DepthToSpace and SpaceToDepth: a block's cells are the outer part of the channel (DCR) or the inner part (CRD). */
typedef struct {
  int64_t size, cells;
  bool cell_first;
} Blocks;

static Blocks read_blocks(const Node *n) {
  expect_rank(n, n->in[0], "the input", 4, 4);
  int64_t size = attr_int(n, "blocksize", REQUIRED, 1, 1 << 20);
  return (Blocks){size, size * size, attr_choice(n, "mode", "DCR CRD") == 0};
}

void lower_depth_to_space(Node *n) {
  Tensor *x = n->in[0];
  Blocks b = read_blocks(n);
  REQUIRE(n, dim_of(x, 1) % b.cells == 0, "%" PRId64 " channels do not fill blocks of %" PRId64, dim_of(x, 1), b.cells);
  Shape shape = SIZES(size_of(x, 0), ix_div(size_of(x, 1), b.cells), ix_mul(size_of(x, 2), b.size),
                      ix_mul(size_of(x, 3), b.size));
  Coords o = coords_over(n->graph, checked_shape(n->ctx, shape));
  Expr cell = ex_add(ix_mul(ix_mod(o.at[2], b.size), b.size), ix_mod(o.at[3], b.size));
  Expr channel = b.cell_first ? ex_add(ix_mul(cell, shape.dim[1]), o.at[1]) : ex_add(ix_mul(o.at[1], b.cells), cell);
  Coords source = COORDS(o.at[0], channel, ix_div(o.at[2], b.size), ix_div(o.at[3], b.size));
  n->out[0] = tensor_map(x->type, shape, ex_load(x, source));
}

void lower_space_to_depth(Node *n) {
  Tensor *x = n->in[0];
  Blocks b = read_blocks(n);
  REQUIRE(n, demand_multiple(size_of(x, 2), b.size) && demand_multiple(size_of(x, 3), b.size),
          "blocksize %" PRId64 " does not divide the height and width of shape %s", b.size,
          shape_text(n->graph, x->shape));
  int64_t channels = max_i64(dim_of(x, 1), 1);
  Expr depth = shape_count(n->graph, &SHAPE(dim_of(x, 1), b.cells));
  Shape shape = SIZES(size_of(x, 0), depth, ix_div(size_of(x, 2), b.size), ix_div(size_of(x, 3), b.size));
  Coords o = coords_over(n->graph, checked_shape(n->ctx, shape));
  Expr cell = b.cell_first ? ix_div(o.at[1], channels) : ix_mod(o.at[1], b.cells);
  Expr channel = b.cell_first ? ix_mod(o.at[1], channels) : ix_div(o.at[1], b.cells);
  Expr row = ex_add(ix_mul(o.at[2], b.size), ix_div(cell, b.size));
  Expr column = ex_add(ix_mul(o.at[3], b.size), ix_mod(cell, b.size));
  n->out[0] = tensor_map(x->type, shape, ex_load(x, COORDS(o.at[0], channel, row, column)));
}

void lower_reverse_sequence(Node *n) {
  Tensor *x = n->in[0], *lengths = n->in[1];
  expect_rank(n, x, "the input", 2, MAX_MODEL_RANK);
  int batch = (int)attr_int(n, "batch_axis", 1, 0, 1), time = (int)attr_int(n, "time_axis", 0, 0, 1);
  REQUIRE(n, batch != time, "batch_axis and time_axis are the same");
  expect_shape(n, lengths, "sequence_lens", SIZES(size_of(x, batch)));
  expect_indices(n, lengths, "sequence_lens", 0, size_of(x, time)->hi + 1);
  Coords at = tensor_coords(x);
  Expr length = ex_cast(ex_load(lengths, COORDS(at.at[batch])), TYPE_INDEX), t = at.at[time];
  Expr source = ex_select(ex_lt(t, length), ix_add(ex_sub(length, t), -1), t);
  n->out[0] =
      tensor_map(x->type, x->shape, ex_load_if(ix_inside(source, size_of(x, time)), x, coords_with(at, time, source)));
}
