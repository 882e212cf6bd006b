/* Operators that sample an image at positions known only at run time. */
#include <math.h>

#include "ops/window.h"

enum { MAX_SAMPLE_TAPS = 256 };

typedef enum { LINEAR, NEAREST, CUBIC } Filter;
typedef enum { ZEROS, BORDER, MIRROR_CENTRES, MIRROR_EDGES } Outside;

typedef struct {
  Tensor *image;
  Filter filter;
  Outside outside;
  Expr position[MAX_RANK]; /* in pixels, for each spatial axis */
} Sampler;

static int tap_count(Filter filter) { return filter == NEAREST ? 1 : filter == LINEAR ? 2 : 4; }

static Expr tap_weight(Filter filter, int tap, Expr fraction) {
  const double a = -0.75;
  Expr rest = ex_sub(ex_like(fraction, 1), fraction);
  if (filter == LINEAR) return tap ? fraction : rest;
  Expr x = tap < 2 ? fraction : rest;
  if (tap == 1 || tap == 2) return ex_plus(ex_mul(ex_plus(ex_times(x, a + 2), -(a + 3)), ex_square(x)), 1);
  return ex_times(ex_mul(x, ex_square(ex_plus(x, -1))), a);
}

static Expr brought_inside(Outside outside, Expr index, Expr size) {
  if (outside == ZEROS) return index;
  if (outside == BORDER) return ix_nearest(index, size);
  if (outside == MIRROR_CENTRES) return ix_reflect(index, size);
  Expr period = ix_mul(size, 2), folded = size_mod(index, period);
  return ix_nearest(ex_min(folded, ex_sub(ix_add(period, -1), folded)), size);
}

/* `at` holds the coordinates chosen so far: the batch, the channel, and a tap of each earlier spatial axis. */
static Expr sample(const Sampler *s, Coords at, Expr inside) {
  if (at.rank == rank_of(s->image)) return ex_load_if(inside, s->image, at);
  Expr size = size_of(s->image, at.rank);
  Expr position = s->position[at.rank - 2], sum = NULL;
  Expr whole = ex_unary(s->filter == NEAREST ? OP_ROUND : OP_FLOOR, position);
  for (int tap = 0; tap < tap_count(s->filter); tap++) {
    Expr index = brought_inside(s->outside, ix_add(ex_cast(whole, TYPE_INDEX), tap - (s->filter == CUBIC)), size);
    Expr term = sample(s, coords_join(at, COORDS(index)), ex_and(inside, ix_inside(index, size)));
    if (s->filter == NEAREST) return term;
    term = ex_mul(ex_cast(term, whole->type), tap_weight(s->filter, tap, ex_sub(position, whole)));
    sum = sum ? ex_add(sum, term) : term;
  }
  return sum;
}

static void expect_image(const Node *n, Filter filter) {
  Tensor *x = n->in[0];
  REQUIRE(n, demand_at_least(shape_span(x, 2, rank_of(x)), 1), "the input has no pixels to sample");
  REQUIRE(n, pow(tap_count(filter), rank_of(x) - 2) <= MAX_SAMPLE_TAPS, "a sample has more taps than the limit of %d",
          MAX_SAMPLE_TAPS);
}

void lower_grid_sample(Node *n) {
  Tensor *x = n->in[0], *grid = n->in[1];
  expect_rank(n, x, "the input", n->opset < 20 ? 4 : 3, n->opset < 20 ? 4 : MAX_MODEL_RANK);
  expect_rank(n, grid, "the grid", rank_of(x), rank_of(x));
  int axes = rank_of(x) - 2;
  expect_shape(n, grid, "the grid", shape_with(shape_with_size(grid->shape, 0, size_of(x, 0)), axes + 1, axes));
  bool corners = attr_flag(n, "align_corners", false);
  Sampler s = {.image = x, .outside = (Outside)attr_choice(n, "padding_mode", "zeros border reflection")};
  s.filter = (Filter)attr_choice(n, "mode", n->opset < 20 ? "bilinear nearest bicubic" : "linear nearest cubic");
  if (s.outside == MIRROR_CENTRES && !corners) s.outside = MIRROR_EDGES;
  expect_image(n, s.filter);

  Shape shape = shape_join(n->ctx, shape_part(x->shape, 0, 2), shape_part(grid->shape, 1, axes + 1));
  Coords at = coords_over(n->graph, shape), point = coords_join(COORDS(at.at[0]), coords_part(at, 2, at.rank));
  for (int i = 0; i < axes; i++) {
    Expr g = ex_load(grid, coords_join(point, COORDS(ex_index(n->graph, axes - 1 - i))));
    g = ex_plus(x->type == TYPE_F64 ? ex_cast(g, TYPE_F64) : g, 1);
    Expr size = ex_cast(size_of(x, 2 + i), g->type);
    s.position[i] = corners ? ex_mul(g, ex_times(ex_plus(size, -1), 0.5)) : ex_times(ex_plus(ex_mul(g, size), -1), 0.5);
  }
  Expr y = sample(&s, coords_part(at, 0, 2), ex_bool(n->graph, true));
  n->out[0] = tensor_map(x->type, shape, ex_cast(y, value_type(x->type)));
}

void lower_affine_grid(Node *n) {
  Tensor *theta = n->in[0];
  Shape size = checked_shape(n->ctx, shape_operand(n, n->in[1], "the size"));
  REQUIRE(n, size.rank == 4 || size.rank == 5, "the size must have 4 or 5 elements");
  int axes = size.rank - 2;
  expect_shape(n, theta, "theta", shape_join(n->ctx, shape_part(size, 0, 1), SHAPE(axes, axes + 1)));
  bool corners = attr_flag(n, "align_corners", false);
  Shape shape = shape_moved(shape_with(size, 1, axes), 1, axes + 1);
  Coords at = coords_over(n->graph, shape), row = COORDS(at.at[0], at.at[axes + 1]);
  Expr y = ex_load(theta, coords_join(row, COORDS(ex_index(n->graph, axes))));
  for (int i = 0; i < axes; i++) {
    Expr steps = ix_at_least(ix_add(shape_size(n->graph, &shape, axes - i), -corners), 1);
    Expr twice = ex_cast(ix_add(ix_mul(at.at[axes - i], 2), !corners), y->type);
    Expr unit = ex_plus(ex_div(twice, ex_cast(steps, y->type)), -1);
    y = ex_add(y, ex_mul(unit, ex_load(theta, coords_join(row, COORDS(ex_index(n->graph, i))))));
  }
  n->out[0] = tensor_map(theta->type, shape, y);
}

/* The samples under every tap, as [N, C * taps, out...], which leaves a pointwise convolution to do. */
static Tensor *deformed_columns(const Node *n, const Window *w) {
  Tensor *x = n->in[0], *offsets = n->in[2], *mask = n->in[4];
  int64_t groups = attr_int(n, "offset_group", 1, 1, max_i64(dim_of(x, 1), 1)), taps = shape_elements(&w->kernel);
  REQUIRE(n, dim_of(x, 1) % groups == 0, "offset_group does not divide the %" PRId64 " channels", dim_of(x, 1));
  Shape shape = shape_join(n->ctx, SIZES(size_of(x, 0), shape_count(n->graph, &SHAPE(dim_of(x, 1), taps))), w->out);
  checked_shape(n->ctx, shape);
  expect_shape(n, offsets, "the offset", shape_with(shape, 1, groups * taps * w->rank));
  expect_shape(n, mask, "the mask", shape_with(shape, 1, groups * taps));
  Coords at = coords_over(n->graph, shape);
  Expr channel = ix_div(at.at[1], taps), tap = ix_mod(at.at[1], taps);
  Expr point = ex_add(ix_mul(ix_div(channel, max_i64(dim_of(x, 1) / groups, 1)), taps), tap);
  Coords k = coords_unflatten(tap, &w->kernel);
  Sampler s = {.image = x, .filter = LINEAR, .outside = ZEROS};
  for (int i = 0; i < w->rank; i++) {
    Expr offset = ex_load(offsets, coords_with(at, 1, ix_add(ix_mul(point, w->rank), i)));
    s.position[i] = ex_add(ex_cast(window_tap(w, i, at.at[2 + i], k.at[i]), offset->type), offset);
  }
  Expr value = sample(&s, COORDS(at.at[0], channel), ex_bool(n->graph, true));
  return tensor_map(x->type, shape, mask ? ex_mul(value, ex_load(mask, coords_with(at, 1, point))) : value);
}

void lower_deform_conv(Node *n) {
  Tensor *x = n->in[0], *weights = n->in[1];
  Window w = window_over(n, read_kernel(n, weights), spatial_shape(x)),
         point = {.rank = w.rank, .kernel = w.kernel, .out = w.out};
  expect_image(n, LINEAR);
  for (int i = 0; i < w.rank; i++) {
    point.kernel.dim[i] = point.stride[i] = point.dilation[i] = 1;
    point.before[i] = point.after[i] = ex_index(n->graph, 0);
  }
  Tensor *columns = deformed_columns(n, &w);
  Shape rows = SIZES(size_of(weights, 0), shape_span(weights, 1, rank_of(weights)));
  Tensor *flat = reshaped(weights, shape_join(n->ctx, rows, point.kernel));
  n->out[0] = with_bias(n, convolve(value_type(x->type), columns, flat, convolution_groups(n, weights), &point),
                        n->in[3], x->type);
}

/* One axis of one bin of RoiAlign: `count` samples, `step` apart. Of those, `window` from `first` on include all that
 * touch the image, and one beyond it at either end where there is one. */
typedef struct {
  Expr start, step, count, first;
  Expr size, window;
} Bin;

static Bin roi_bin(const Node *n, int axis, int64_t bins, Expr roi, Expr which) {
  bool centred =
      n->opset >= 16 && attr_choice(n, "coordinate_transformation_mode", "half_pixel output_half_pixel") == 0;
  Expr edge[2];
  for (int i = 0; i < 2; i++) {
    Expr given = ex_load(n->in[1], COORDS(roi, ex_index(n->graph, 2 * i + 1 - axis)));
    edge[i] = ex_plus(ex_times(given, attr_float(n, "spatial_scale", 1)), centred ? -0.5 : 0);
  }
  Expr extent = ex_sub(edge[1], edge[0]), zero = ex_like(extent, 0);
  Expr width = ex_over(centred ? extent : ex_max(extent, ex_like(extent, 1)), (double)bins);
  int64_t ratio = attr_int(n, "sampling_ratio", 0, 0, MAX_EXTENT);
  Bin b = {.size = size_of(n->in[0], 2 + axis), .first = zero};
  b.start = ex_add(edge[0], ex_mul(ex_cast(which, width->type), width));
  b.count = ratio ? ex_like(width, (double)ratio) : ex_max(ex_unary(OP_CEIL, width), zero);
  b.step = ex_div(width, ex_max(b.count, ex_like(width, 1)));
  b.window = ratio ? ex_index(n->graph, ratio) : ix_add(b.size, 7);
  if (!ratio) {
    Expr skipped = ex_floor(ex_plus(ex_div(ex_sub(ex_like(width, -1), b.start), b.step), -1.5));
    b.first = ex_select(ex_lt(zero, skipped), ex_min(skipped, ex_max(ex_plus(b.count, -1), zero)), zero);
  }
  return b;
}

/* A sample's two pixels along one axis. Both weights are 0 outside the image. */
typedef struct {
  Expr exists, pixel[2], weight[2];
} BinSample;

static BinSample bin_sample(const Bin *b, Expr slot) {
  Expr i = ex_add(b->first, ex_cast(slot, b->step->type)), zero = ex_like(i, 0);
  Expr position = ex_add(b->start, ex_mul(ex_plus(i, 0.5), b->step));
  Expr near = ex_and(ex_le(ex_like(i, -1), position), ex_le(position, ex_cast(b->size, i->type)));
  position = ex_min(ex_max(position, zero), ex_cast(ix_add(b->size, -1), i->type));
  BinSample s = {.exists = ex_lt(i, b->count)};
  for (int tap = 0; tap < 2; tap++) {
    s.pixel[tap] = ix_nearest(ix_add(ex_cast(position, TYPE_INDEX), tap), b->size);
    s.weight[tap] = ex_select(near, tap_weight(LINEAR, tap, ex_sub(position, ex_floor(position))), zero);
  }
  return s;
}

static Expr roi_pixel(const Node *n, Coords at) {
  Expr image = ex_cast(ex_load(n->in[2], coords_part(at, 0, 1)), TYPE_INDEX);
  return ex_load_if(ix_inside(image, size_of(n->in[0], 0)), n->in[0], coords_with(at, 0, image));
}

/* ONNX's maximum is over the four weighted pixels of each sample, not over their sum. */
static Tensor *roi_by_samples(const Node *n, Shape shape, Op combine) {
  Coords at = coords_over(n->graph, shape);
  Bin rows = roi_bin(n, 0, shape.dim[2], at.at[0], at.at[2]), columns = roi_bin(n, 1, shape.dim[3], at.at[0], at.at[3]);
  Reduction r = {.shape = shape, .inner = SIZES(rows.window, columns.window)};
  Coords slots = coords_inner(n->graph, shape, r.inner);
  BinSample y = bin_sample(&rows, slots.at[0]), x = bin_sample(&columns, slots.at[1]);
  Expr value = NULL;
  for (int i = 0; i < 4; i++) {
    Expr pixel = roi_pixel(n, COORDS(at.at[0], at.at[1], y.pixel[i / 2], x.pixel[i % 2]));
    Expr term = ex_mul(ex_mul(y.weight[i / 2], x.weight[i % 2]), pixel);
    value = value ? ex_binary(combine, value, term) : term;
  }
  value = ex_select(ex_and(y.exists, x.exists), value, ex_identity(n->graph, combine, value->type));
  Expr result = load_each(reduce(&r, combine, value)), count = ex_mul(rows.count, columns.count);
  if (combine == OP_ADD) result = ex_div(result, count);
  return tensor_map(n->in[0]->type, shape, ex_select(ex_equals(count, 0), count, result));
}

/* [rois, 1, bins, pixels]: each pixel's share in the mean of each bin along an axis. */
static Tensor *roi_shares(const Node *n, int axis, int64_t bins) {
  Shape shape =
      SIZES(size_of(n->in[1], 0), ex_index(n->graph, 1), ex_index(n->graph, bins), size_of(n->in[0], 2 + axis));
  Coords at = coords_over(n->graph, shape);
  Bin b = roi_bin(n, axis, bins, at.at[0], at.at[2]);
  BinSample s = bin_sample(&b, ex_var_below(shape.rank, b.window));
  Expr zero = ex_like(b.step, 0), share = zero;
  for (int tap = 0; tap < 2; tap++)
    share = ex_add(share, ex_select(ex_eq(s.pixel[tap], at.at[3]), s.weight[tap], zero));
  return tensor_reduce(zero->type, shape, SIZES(b.window), OP_ADD, ex_select(s.exists, ex_div(share, b.count), zero));
}

/* With sampling_ratio 0 a bin's samples may cover the image, and the mean is cheaper as a product along each axis. */
static Tensor *roi_by_shares(const Node *n, Shape shape) {
  Tensor *x = n->in[0];
  Shape each = shape_with_size(x->shape, 0, size_of(n->in[1], 0));
  Tensor *images = is_single(x, 0) ? x : tensor_map(x->type, each, roi_pixel(n, coords_over(n->graph, each)));
  Tensor *rows = matrix_product(value_type(x->type), roi_shares(n, 0, shape.dim[2]), false, images, false);
  return matrix_product(x->type, rows, false, roi_shares(n, 1, shape.dim[3]), true);
}

static void expect_rois(const Node *n, int columns) {
  expect_rank(n, n->in[0], "the input", 4, 4);
  expect_image(n, LINEAR);
  expect_rank(n, n->in[1], "rois", 2, 2);
  expect_shape(n, n->in[1], "rois", shape_with(n->in[1]->shape, 1, columns));
}

/* [rois, channels, bins...] */
static Shape pooled_shape(const Node *n, Shape bins) {
  return shape_join(n->ctx, SIZES(size_of(n->in[1], 0), size_of(n->in[0], 1)), bins);
}

void lower_roi_align(Node *n) {
  expect_rois(n, 4);
  Shape shape = pooled_shape(
      n, SHAPE(attr_int(n, "output_height", 1, 1, MAX_EXTENT), attr_int(n, "output_width", 1, 1, MAX_EXTENT)));
  expect_shape(n, n->in[2], "batch_indices", shape_part(shape, 0, 1));
  expect_indices(n, n->in[2], "batch_indices", 0, size_of(n->in[0], 0)->hi);
  bool mean = attr_choice(n, "mode", "avg max") == 0, adaptive = !attr_int(n, "sampling_ratio", 0, 0, MAX_EXTENT);
  n->out[0] = mean && adaptive ? roi_by_shares(n, shape) : roi_by_samples(n, shape, mean ? OP_ADD : OP_MAX);
}

static Expr rounded_corner(const Node *n, Expr roi, int column) {
  Expr x = ex_times(ex_load(n->in[1], COORDS(roi, ex_index(n->graph, column))), attr_float(n, "spatial_scale", 1));
  return ex_select(ex_negative(x), ex_unary(OP_CEIL, ex_plus(x, -0.5)), ex_floor(ex_plus(x, 0.5)));
}

/* A bin's size is not known until run time, so each looks at the whole image. An empty one gives 0. */
void lower_max_roi_pool(Node *n) {
  Tensor *x = n->in[0];
  expect_rois(n, 5);
  Ints bins = attr_ints(n, "pooled_shape");
  expect_ints(n, bins, "pooled_shape", 2, 1, MAX_EXTENT);
  Reduction r = {.shape = pooled_shape(n, SHAPE(bins.at[0], bins.at[1])), .inner = spatial_shape(x)};
  Coords at = coords_over(n->graph, r.shape), pixel = coords_inner(n->graph, r.shape, r.inner);
  Expr image = ex_cast(ex_load(n->in[1], COORDS(at.at[0], ex_index(n->graph, 0))), TYPE_INDEX);
  Expr inside = ix_inside(image, size_of(x, 0)), occupied = inside;
  for (int i = 0; i < 2; i++) {
    Expr start = rounded_corner(n, at.at[0], 2 - i), bin = ex_cast(at.at[2 + i], start->type);
    Expr extent = ex_max(ex_plus(ex_sub(rounded_corner(n, at.at[0], 4 - i), start), 1), ex_like(start, 1));
    Expr first = ex_add(start, ex_floor(ex_over(ex_mul(bin, extent), (double)bins.at[i])));
    Expr end = ex_add(start, ex_unary(OP_CEIL, ex_over(ex_mul(ex_plus(bin, 1), extent), (double)bins.at[i])));
    Expr p = ex_cast(pixel.at[i], start->type);
    inside = ex_and(inside, ex_and(ex_le(first, p), ex_lt(p, end)));
    occupied = ex_and(occupied, ex_lt(ex_max(first, ex_like(p, 0)), ex_min(end, ex_cast(size_of(x, 2 + i), p->type))));
  }
  Expr body = load_or(inside, x, coords_join(COORDS(image, at.at[1]), pixel), ex_lowest(n->graph, value_type(x->type)));
  n->out[0] = tensor_map(x->type, r.shape, ex_select(occupied, load_each(reduce(&r, OP_MAX, body)), ex_like(body, 0)));
}
