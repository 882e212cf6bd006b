/* Operators that take part of a tensor, or put a border around it. */
#include "ops/node.h"

typedef struct {
  int64_t start, step, count;
} Stride;

static int64_t clamped_position(int64_t position, int64_t size, int64_t lowest, int64_t highest) {
  return min_i64(max_i64(position < 0 ? position + size : position, lowest), highest);
}

static Stride stride_through(int64_t size, int64_t start, int64_t end, int64_t step) {
  step = min_i64(max_i64(step, -size - 1), size + 1); /* a longer one takes one element too, and might overflow */
  int64_t last = step > 0 ? size : size - 1;
  start = clamped_position(start, size, 0, last);
  end = clamped_position(end, size, step > 0 ? 0 : -1, last);
  return (Stride){start, step, max_i64(step > 0 ? ceil_div(end - start, step) : ceil_div(start - end, -step), 0)};
}

void lower_slice(Node *n) {
  Tensor *x = n->in[0];
  Ints starts = input_or_attr(n, 1, "starts"), ends = input_or_attr(n, 2, "ends");
  Ints listed = input_or_attr(n, 3, "axes"), steps = constant_ints(n, n->in[4], "steps");
  int axes[MAX_RANK], count = listed_axes(n, listed, rank_of(x), axes);
  if (!listed.at) count = (int)min_i64(count, starts.count);
  expect_ints(n, starts, "starts", count, INT64_MIN, INT64_MAX);
  expect_ints(n, ends, "ends", count, INT64_MIN, INT64_MAX);
  if (steps.at) expect_ints(n, steps, "steps", count, INT64_MIN, INT64_MAX);

  Shape shape = x->shape;
  Stride strides[MAX_RANK];
  for (int i = 0; i < count; i++) {
    REQUIRE(n, !steps.at || steps.at[i], "a step must not be 0");
    strides[i] = stride_through(dim_of(x, axes[i]), starts.at[i], ends.at[i], steps.at ? steps.at[i] : 1);
    shape.dim[axes[i]] = strides[i].count;
  }
  Coords at = coords_over(n->graph, shape);
  for (int i = 0; i < count; i++) at.at[axes[i]] = ix_add(ix_mul(at.at[axes[i]], strides[i].step), strides[i].start);
  n->out[0] = shape_elements(&shape) ? tensor_map(x->type, shape, ex_load(x, at)) : zeros(n->graph, x->type, shape);
}

/* Before opset 18 the parts must be equal; since then the last may be smaller. */
static Ints even_split(const Node *n, int64_t size) {
  int64_t part = ceil_div(size, n->outputs), *sizes = NEW_ARRAY(n->ctx, int64_t, n->outputs);
  REQUIRE(n, n->opset < 18 ? size % n->outputs == 0 : part * (n->outputs - 1) <= size,
          "an axis of size %" PRId64 " does not split into %d parts", size, n->outputs);
  for (int i = 0; i < n->outputs; i++) sizes[i] = min_i64(part, size - i * part);
  return (Ints){sizes, n->outputs};
}

void lower_split(Node *n) {
  Tensor *x = n->in[0];
  int axis = attr_axis(n, "axis", 0, rank_of(x));
  int64_t size = dim_of(x, axis), start = 0, parts = attr_int(n, "num_outputs", 0, n->outputs, n->outputs);
  Ints sizes = input_or_attr(n, 1, "split");
  REQUIRE(n, n->opset < 18 || !sizes.at != !parts, "exactly one of split and num_outputs must be given");
  if (!sizes.count) sizes = even_split(n, size);
  expect_ints(n, sizes, "split", n->outputs, 0, size);
  for (int i = 0; i < sizes.count; i++) start += sizes.at[i];
  REQUIRE(n, start == size, "split adds up to %" PRId64 ", but the axis has size %" PRId64, start, size);
  start = 0;
  for (int i = 0; i < sizes.count; start += sizes.at[i++]) n->out[i] = sliced(x, axis, start, sizes.at[i]);
}

enum { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP };

/* Negative pads crop first, and the border is made from what is left. */
static Tensor *padded_from_itself(const Node *n, int mode, const int64_t *before, const int64_t *after, Shape shape) {
  Tensor *x = n->in[0];
  if (!shape_elements(&shape)) return zeros(n->graph, x->type, shape);
  Coords at = coords_over(n->graph, shape);
  for (int i = 0; i < shape.rank; i++) {
    int64_t cropped = max_i64(-before[i], 0), size = dim_of(x, i) - cropped - max_i64(-after[i], 0);
    REQUIRE(n, size > 0, "axis %d has no elements to pad with", i);
    Expr p = ix_add(at.at[i], -max_i64(before[i], 0));
    if (shape.dim[i] > size)
      p = mode == PAD_EDGE ? ix_clamp(p, 0, size - 1) : mode == PAD_WRAP ? ix_mod(p, size) : ix_reflect(p, size);
    at.at[i] = ix_add(p, cropped);
  }
  return tensor_map(x->type, shape, ex_load(x, at));
}

void lower_pad(Node *n) {
  Tensor *x = n->in[0];
  int axes[MAX_RANK], count = listed_axes(n, constant_ints(n, n->in[3], "axes"), rank_of(x), axes);
  Ints pads = input_or_attr(n, 1, "pads");
  expect_ints(n, pads, "pads", 2 * count, -MAX_EXTENT, MAX_EXTENT);
  int64_t before[MAX_RANK] = {0}, after[MAX_RANK] = {0};
  Shape shape = x->shape;
  for (int i = 0; i < count; i++) {
    before[axes[i]] = pads.at[i], after[axes[i]] = pads.at[count + i];
    shape.dim[axes[i]] += pads.at[i] + pads.at[count + i];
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
  Ints sizes = constant_ints(n, n->in[1], "the shape");
  expect_ints(n, sizes, "the shape", count, 0, MAX_EXTENT);
  int64_t before[MAX_RANK] = {0}, after[MAX_RANK] = {0};
  for (int i = 0; i < count; i++) {
    int64_t growth = sizes.at[i] - dim_of(x, axes[i]);
    before[axes[i]] = growth / 2;
    after[axes[i]] = growth - growth / 2;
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
