/* Resize and Upsample. Where each output falls in the input is worked out here, in doubles, and kept as small tables
 * for each axis: the first tap and the taps' weights. So every mode is the same sum on the device. */
#include <math.h>

#include "ir/rewrite.h"
#include "ops/resize.h"

enum { MAX_TABLE_ENTRIES = 1 << 24, MAX_TAPS_IN_A_MAP = 16, MAX_AXES_IN_A_MAP = (MAX_OPERANDS - 1) / 2 };

/* A scale such as 0.6 is not exact as a float; rounding the quotient to one too puts ties where they were meant. */
static double unscaled(const Resize *r, const ResizedAxis *a, double y) {
  double x = y * a->from / a->to;
  return r->mode == NEAREST && fabs(x) < 0x1p16 ? (float)x : x;
}

static double source_position(const Resize *r, const ResizedAxis *a, int64_t output) {
  double y = (double)output, last = (double)(a->in - 1), steps = (double)(a->out - 1);
  double centred = unscaled(r, a, y + 0.5) - 0.5;
  switch (r->transform) {
  case HALF_PIXEL: return centred;
  case PYTORCH_HALF_PIXEL: return a->out > 1 ? centred : 0;
  case ALIGN_CORNERS: return a->out > 1 ? y * last / steps : 0;
  case ASYMMETRIC: return unscaled(r, a, y);
  case CROP:
    return a->out > 1 ? a->start * last + y * (a->end - a->start) * last / steps : (a->start + a->end) * last / 2;
  case TF_HALF_PIXEL: return centred + 0.5;
  default: return unscaled(r, a, y - steps / 2) + last / 2; /* from the middle, in one quotient that keeps ties */
  }
}

static int64_t within_axis(const ResizedAxis *a, double position, int64_t margin) {
  return (int64_t)fmin(fmax(position, (double)-margin), (double)(a->in - 1));
}

static int64_t nearest_source(const Resize *r, const ResizedAxis *a, int64_t output) {
  double x = source_position(r, a, output);
  Rounding rounding = r->node->opset >= 11 ? r->rounding : a->to < a->from ? CEIL : FLOOR;
  if (rounding == ROUND_PREFER_FLOOR) x -= 0.5;
  if (rounding == ROUND_PREFER_CEIL) x += 0.5;
  return within_axis(a, rounding == ROUND_PREFER_FLOOR || rounding == CEIL ? ceil(x) : floor(x), 0);
}

static double filter(const Resize *r, double distance) {
  double x = fabs(distance), a = r->cubic_a;
  if (r->mode == LINEAR) return fmax(1 - x, 0);
  if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? ((a * x - 5 * a) * x + 8 * a) * x - 4 * a : 0;
}

static void *new_table(const Resize *r, const ResizedAxis *a, int64_t width, size_t size) {
  REQUIRE(r->node, a->out <= MAX_TABLE_ENTRIES / width,
          "an axis resized to %" PRId64 " needs more weights than the limit of %d", a->out, MAX_TABLE_ENTRIES);
  return allocate(r->node->ctx, a->out * width, size);
}

/* The input that a table gives for each output. Under a whole factor it rises by even
 * steps, and then needs no table: a load less to wait for, and a view that fuses like any other. */
static Expr source_index(const Resize *r, const ResizedAxis *a, const int32_t *table, Expr output) {
  int64_t repeat = max_i64(a->out / max_i64(a->in, 1), 1), step = max_i64(a->in / max_i64(a->out, 1), 1);
  int64_t phase = repeat - 1; /* how much shorter than the others the first run of equal entries is */
  while (phase && table[repeat - phase] == table[0]) phase--;
  bool regular = true;
  for (int64_t y = 0; y < a->out; y++) regular &= table[y] == table[0] + (y + phase) / repeat * step;
  if (regular) return ix_add(ix_mul(ix_div(ix_add(output, phase), repeat), step), table[0]);
  return ex_cast(ex_load(tensor_data(r->node->graph, TYPE_I32, SHAPE(a->out), table), COORDS(output)), TYPE_INDEX);
}

/* Antialiasing stretches the filter by the factor that the axis shrinks by. */
static void make_filter_tables(const Resize *r, ResizedAxis *a) {
  double squeeze = r->antialias ? fmin(a->to / a->from, 1) : 1, reach = ceil((r->mode == LINEAR ? 1 : 2) / squeeze);
  a->taps = 2 * (int64_t)reach;
  double *weights = new_table(r, a, a->taps, sizeof *weights);
  int32_t *first = new_table(r, a, 1, sizeof *first);
  for (int64_t y = 0; y < a->out; y++) {
    double x = source_position(r, a, y), start = floor(x) - reach + 1, sum = 0, *row = weights + y * a->taps;
    first[y] = (int32_t)within_axis(a, start, a->taps);
    for (int64_t t = 0; t < a->taps; t++) {
      double tap = start + (double)t;
      sum += row[t] = r->exclude_outside && (tap < 0 || tap >= (double)a->in) ? 0 : filter(r, (tap - x) * squeeze);
    }
    for (int64_t t = 0; t < a->taps && sum != 0; t++) row[t] /= sum;
  }
  a->first = source_index(r, a, first, ex_var(r->node->graph, 0, a->out));
  a->weights = converted(tensor_data(r->node->graph, TYPE_F64, SHAPE(a->out, a->taps), weights), r->type);
}

static Expr nearest_index(const Resize *r, const ResizedAxis *a, Expr output) {
  int32_t *table = new_table(r, a, 1, sizeof *table);
  for (int64_t y = 0; y < a->out; y++) table[y] = (int32_t)nearest_source(r, a, y);
  return ix_clamp(source_index(r, a, table, output), 0, a->in - 1);
}

static Expr tap_index(const ResizedAxis *a, Expr output, Expr tap) {
  return ix_clamp(ex_add(ex_bind(a->first, 0, output), tap), 0, a->in - 1);
}

/* The weighted sum over the taps of the given axes, written out. */
static Expr sum_of_taps(const Resize *r, Tensor *x, Coords at, AxisSet axes) {
  if (!axes) return ex_cast(ex_load(x, at), r->type);
  int i = __builtin_ctz(axes);
  const ResizedAxis *a = &r->axis[i];
  Expr sum = NULL;
  for (int64_t t = 0; t < a->taps; t++) {
    Expr tap = ex_index(x->graph, t);
    Expr value = sum_of_taps(r, x, coords_with(at, i, tap_index(a, at.at[i], tap)), axes & ~one_axis(i));
    Expr term = ex_mul(value, ex_load(a->weights, COORDS(at.at[i], tap)));
    sum = sum ? ex_add(sum, term) : term;
  }
  return sum;
}

static Tensor *filtered_along(const Resize *r, Tensor *x, int axis) {
  const ResizedAxis *a = &r->axis[axis];
  Shape shape = shape_with(x->shape, axis, a->out);
  Coords at = coords_over(x->graph, shape);
  Expr tap = ex_var(x->graph, shape.rank, a->taps);
  Expr value = ex_cast(ex_load(x, coords_with(at, axis, tap_index(a, at.at[axis], tap))), r->type);
  return tensor_reduce(r->type, shape, SHAPE(a->taps), OP_ADD,
                       ex_mul(value, ex_load(a->weights, COORDS(at.at[axis], tap))));
}

static Tensor *written_out(const Resize *r, Tensor *x, AxisSet axes) {
  Shape shape = x->shape;
  for (int i = 0; i < shape.rank; i++)
    if (has_axis(axes, i)) shape.dim[i] = r->axis[i].out;
  return tensor_map(r->type, shape, sum_of_taps(r, x, coords_over(x->graph, shape), axes));
}

static Expr as_stored(Expr value, Type type) {
  if (type_is_float(type)) return value;
  int bits = 8 * type_size(type) - type_is_signed(type);
  double top = fmin(ldexp(1, bits) - 1, nextafter(ldexp(1, bits), 0));
  return ex_cast(ex_clamp(ex_unary(OP_ROUND, value), type_is_signed(type) ? -ldexp(1, bits) : 0, top), type);
}

/* Axes go into one map while it stays small; any other gets a reduction of its own first. */
static Expr filtered(Resize *r, Tensor *x, Coords at, AxisSet changed) {
  Type stored = x->type;
  REQUIRE(r->node, stored != TYPE_BOOL, "booleans can only be resized to the nearest element");
  AxisSet in_map = 0;
  int64_t taps = 1;
  for (int i = at.rank - 1; i >= 0; i--) {
    if (!has_axis(changed, i)) continue;
    make_filter_tables(r, &r->axis[i]);
    if (in_map && r->axis[i].out > r->axis[i].in) { /* it reads each element of the axes so far many times */
      x = written_out(r, x, in_map);
      in_map = 0;
      taps = 1;
    }
    if (taps * r->axis[i].taps <= MAX_TAPS_IN_A_MAP && __builtin_popcount(in_map) < MAX_AXES_IN_A_MAP)
      in_map |= one_axis(i), taps *= r->axis[i].taps;
    else
      x = filtered_along(r, x, i);
  }
  return as_stored(sum_of_taps(r, x, at, in_map), stored);
}

/* Positions move one way along an axis, so the outputs that fall inside the input are one run. */
static Tensor *extrapolated(const Resize *r, Tensor *y, AxisSet changed) {
  Coords at = tensor_coords(y);
  Expr inside = ex_bool(y->graph, true), value = load_each(y);
  for (int i = 0; i < at.rank; i++) {
    if (!has_axis(changed, i)) continue;
    const ResizedAxis *a = &r->axis[i];
    int64_t first = a->out, end = 0;
    for (int64_t o = 0; o < a->out; o++) {
      double x = source_position(r, a, o);
      if (x >= 0 && x <= (double)(a->in - 1)) first = min_i64(first, o), end = o + 1;
    }
    inside = ex_and(inside, ix_within(at.at[i], first, end));
  }
  Expr outside = ex_number(y->graph, r->type, attr_float(r->node, "extrapolation_value", 0));
  return tensor_map(y->type, y->shape, ex_select(inside, value, as_stored(outside, y->type)));
}

static bool usually_grows(const Resize *r, int axis) {
  return size_usual(r->axis[axis].ranged_out) > size_usual(size_of(r->node->in[0], axis));
}

static Tensor *resized(Resize *r, Tensor *x) {
  /* Along the last axis the lanes of a vector must be gathered, so that is done on the smaller image. */
  for (int i = 0; i < rank_of(x); i++)
    if (r->axis[i].ranged_out && !usually_grows(r, i)) x = resized_along_range(r, x, i);
  for (int i = rank_of(x) - 1; i >= 0; i--)
    if (r->axis[i].ranged_out && usually_grows(r, i)) x = resized_along_range(r, x, i);
  Shape shape = x->shape;
  AxisSet changed = 0;
  for (int i = 0; i < shape.rank; i++) {
    const ResizedAxis *a = &r->axis[i];
    if (a->ranged_out) continue;
    shape.dim[i] = a->out;
    if (a->out != a->in || a->from != a->to || a->start != 0 || a->end != 1) changed |= one_axis(i);
    REQUIRE(r->node, a->in <= MAX_EXTENT && (a->in || !a->out), "axis %d is empty or too long to be resized", i);
  }
  if (!changed) return x;
  Coords at = coords_over(x->graph, checked_shape(r->node->ctx, shape));
  if (!shape_elements(&shape)) return zeros(x->graph, x->type, shape);
  for (int i = 0; i < shape.rank && r->mode == NEAREST; i++)
    if (has_axis(changed, i)) at.at[i] = nearest_index(r, &r->axis[i], at.at[i]);
  Tensor *y = tensor_map(x->type, shape, r->mode == NEAREST ? ex_load(x, at) : filtered(r, x, at, changed));
  return r->transform == CROP ? extrapolated(r, y, changed) : y;
}

static void set_scale(const Resize *r, ResizedAxis *a, double scale) {
  double out = floorf((float)((double)a->in * scale));
  REQUIRE(r->node, scale > 0 && out <= MAX_EXTENT,
          "a scale is %g, but must be positive and give at most %" PRId64 " elements", scale, MAX_EXTENT);

  a->out = scale == 1 ? a->in : (int64_t)out;
}

static void read_scales(Resize *r, Tensor *scales, const int *axes, int count) {
  expect_shape(r->node, scales, "scales", SHAPE(count));
  for (int i = 0; i < count; i++) {
    double scale = constant_number(r->node, scales, "scales", i);
    Expr in = size_of(r->node->in[0], axes[i]);
    if (in->ranged)
      set_ranged_scale(r, &r->axis[axes[i]], in, scale);
    else
      set_scale(r, &r->axis[axes[i]], scale);
    r->axis[axes[i]].to = scale;
  }
}

static void read_sizes(Resize *r, Tensor *tensor, const int *axes, int count) {
  enum { STRETCH, NOT_LARGER, NOT_SMALLER };
  int policy = attr_choice(r->node, "keep_aspect_ratio_policy", "stretch not_larger not_smaller");
  Sizes sizes = size_operands(r->node, tensor, "sizes");
  expect_sizes(r->node, sizes, "sizes", count, 0, MAX_EXTENT);
  double common = NAN;
  for (int i = 0; i < count; i++) {
    ResizedAxis *a = &r->axis[axes[i]];
    Expr in = size_of(r->node->in[0], axes[i]), out = sizes.at[i];
    if (in->ranged || out->ranged) {
      REQUIRE(r->node, policy == STRETCH, "keep_aspect_ratio_policy is not supported with ranged sizes; %s",
              advice_on_range(in->ranged ? in : out));
      set_ranged_size(a, in, out);
    }
    a->out = out->hi, a->from = (double)max_i64(a->in, 1), a->to = (double)a->out;
    common = (policy == NOT_LARGER ? fmin : fmax)(common, a->to / a->from);
  }
  for (int i = 0; i < count && policy != STRETCH; i++) {
    ResizedAxis *a = &r->axis[axes[i]];
    a->from = 1, a->to = common, a->out = (int64_t)fmin((double)a->in * common + 0.5, (double)MAX_ELEMENTS + 1);
  }
}

static void read_region(Resize *r, Tensor *roi, const int *axes, int count) {
  REQUIRE(r->node, roi, "tf_crop_and_resize needs roi");
  expect_shape(r->node, roi, "roi", SHAPE(2 * count));
  for (int i = 0; i < count; i++) {
    ResizedAxis *a = &r->axis[axes[i]];
    a->start = constant_number(r->node, roi, "roi", i), a->end = constant_number(r->node, roi, "roi", count + i);
    REQUIRE(r->node, isfinite(a->start) && isfinite(a->end), "roi must be finite");
  }
}

/* The defaults are those of Upsample and of Resize at opset 10. */
static Resize start_resize(const Node *n) {
  Tensor *x = n->in[0];
  Resize r = {.node = n, .transform = ASYMMETRIC, .cubic_a = attr_float(n, "cubic_coeff_a", -0.75)};
  r.mode = (Mode)attr_choice(n, "mode", n->opset < 11 ? "nearest linear" : "nearest linear cubic");
  r.type = x->type == TYPE_F64 || (type_is_integer(x->type) && type_size(x->type) > 2) ? TYPE_F64 : TYPE_F32;
  for (int i = 0; i < rank_of(x); i++) {
    Expr size = size_of(x, i);
    r.axis[i] = (ResizedAxis){.in = size->hi, .out = size->hi, .from = 1, .to = 1, .end = 1};
    if (size->ranged) set_ranged_size(&r.axis[i], size, size);
  }
  return r;
}

static Tensor *unless_empty(Tensor *t) { return t && tensor_elements(t) ? t : NULL; }

void lower_resize(Node *n) {
  Resize r = start_resize(n);
  int axes[MAX_RANK], count = listed_axes(n, attr_ints(n, "axes"), rank_of(n->in[0]), axes);
  Tensor *scales = unless_empty(n->in[n->opset < 11 ? 1 : 2]), *sizes = unless_empty(n->in[3]);
  REQUIRE(n, !scales != !sizes, "exactly one of scales and sizes must be given");
  if (n->opset >= 11)
    r.transform = (Transform)attr_choice(n, "coordinate_transformation_mode",
                                         "half_pixel pytorch_half_pixel align_corners asymmetric tf_crop_and_resize "
                                         "tf_half_pixel_for_nn half_pixel_symmetric");
  r.rounding = (Rounding)attr_choice(n, "nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil");
  r.antialias = attr_flag(n, "antialias", false);
  r.exclude_outside = attr_flag(n, "exclude_outside", false);
  if (scales)
    read_scales(&r, scales, axes, count);
  else
    read_sizes(&r, sizes, axes, count);
  if (r.transform == CROP) read_region(&r, unless_empty(n->in[1]), axes, count);
  n->out[0] = resized(&r, n->in[0]);
}

void lower_upsample(Node *n) {
  Resize r = start_resize(n);
  const OnnxAttr *listed = attr_find(n, "scales", ONNX_ATTR_FLOATS);
  REQUIRE(n, n->in[1] || (listed && listed->floats.count), "scales is missing");
  Tensor *scales =
      n->in[1] ? n->in[1] : tensor_data(n->graph, TYPE_F32, SHAPE(listed->floats.count), listed->floats.at);
  int axes[MAX_RANK], count = listed_axes(n, (Ints){0}, rank_of(n->in[0]), axes);
  read_scales(&r, scales, axes, count);
  for (int i = 0; i < count; i++) REQUIRE(n, r.axis[i].to >= 1, "a scale is %g, but must be at least 1", r.axis[i].to);
  n->out[0] = resized(&r, n->in[0]);
}
