/* Resize along an axis whose size is ranged, and so can have no table. An output's position in the input is a fraction
 * of whole numbers, from which the kernel gets its taps and their weights. */
#include <math.h>

#include "ir/polynomial.h"
#include "ops/counted.h"
#include "ops/resize.h"

enum { MOST_DENOMINATOR = 1 << 10, MOST_SCALE = 1 << 10 };

/* Of the simplest fraction that rounds to the scale, as 3/5 does to 0.6; or 0. */
static int64_t denominator_of(double scale) {
  for (int64_t from = 1; from <= MOST_DENOMINATOR && scale > 0 && scale <= MOST_SCALE; from++)
    if ((float)(rint(scale * (double)from) / (double)from) == (float)scale) return from;
  return 0;
}

/* ONNX Runtime multiplies floats, which may fall just short of a whole number that the fraction reaches. */
static bool fraction_gives_sizes(Expr in, double scale, int64_t to, int64_t from) {
  enum { MOST_TRIED = 1 << 24 };
  if ((double)to == scale * (double)from) return true;
  if (in->hi > MOST_TRIED) return false;
  int64_t step = ex_is(ix_mod(in, from), 0) ? from : 1;
  for (int64_t size = 0; size <= in->hi; size += step)
    if ((int64_t)(float)((double)size * scale) != size * to / from) return false;
  return true;
}

void set_ranged_scale(const Resize *r, ResizedAxis *a, Expr in, double scale) {
  int64_t from = denominator_of(scale);
  REQUIRE(
      r->node, from,
      "a scale is %g, but that of a ranged axis must be a fraction with a denominator up to %d, above 0 and at most "
      "%d; %s",
      scale, MOST_DENOMINATOR, MOST_SCALE, advice_on_range(in));
  int64_t to = llrint(scale * (double)from);
  a->ranged_from = ex_index(in->graph, from);
  a->ranged_to = ex_index(in->graph, to);
  a->ranged_out = ix_div(ex_mul(in, a->ranged_to), from);
  if (fraction_gives_sizes(in, scale, to, from)) return;
  Expr product = ex_cast(ex_times(ex_cast(in, TYPE_F32), scale), TYPE_INDEX);
  a->ranged_out = counted_within(r->node, product, ix_add(a->ranged_out, 1));
}

/* A whole factor is cancelled, so that the kernel divides by a constant. */
void set_ranged_size(ResizedAxis *a, Expr in, Expr out) {
  Expr one = ex_index(in->graph, 1), growth = exact_quotient(out, in), shrinkage = exact_quotient(in, out);
  a->ranged_out = out;
  a->ranged_from = growth ? one : shrinkage ? shrinkage : in;
  a->ranged_to = growth ? growth : shrinkage ? one : out;
}

typedef struct {
  Expr numerator, denominator;
} Fraction;

static Fraction source_position(const Resize *r, const ResizedAxis *a, Expr in, Expr y) {
  Expr from = a->ranged_from, to = a->ranged_to, steps = ix_add(a->ranged_out, -1);
  Fraction centre = {ex_mul(ix_add(ix_mul(y, 2), 1), from), ix_mul(to, 2)};
  Expr centred = ex_sub(centre.numerator, to);
  switch (r->transform) {
  case HALF_PIXEL: return (Fraction){centred, centre.denominator};
  case PYTORCH_HALF_PIXEL: return (Fraction){ex_mul(centred, ix_clamp(steps, 0, 1)), centre.denominator};
  case ALIGN_CORNERS: return (Fraction){ex_mul(y, ix_add(in, -1)), ix_at_least(steps, 1)};
  case ASYMMETRIC: return (Fraction){ex_mul(y, from), to};
  case TF_HALF_PIXEL: return centre;
  default: return (Fraction){ex_add(centred, ex_sub(ex_mul(in, to), ex_mul(a->ranged_out, from))), centre.denominator};
  }
}

/* No position is below -1, and a kernel divides faster what is never negative. */
static Expr floor_of(Fraction x) { return ix_add(size_div(ex_add(x.numerator, x.denominator), x.denominator), -1); }

static Expr nearest_source(const Resize *r, const ResizedAxis *a, Fraction x) {
  Rounding rounding = r->node->opset >= 11 ? r->rounding : a->ranged_to->lo < a->ranged_from->lo ? CEIL : FLOOR;
  if (rounding == FLOOR) return floor_of(x);
  if (rounding == CEIL) return size_ceil_div(x.numerator, x.denominator);
  Expr halves = ex_add(ix_mul(x.numerator, 2), x.denominator);
  return size_div(ix_add(halves, -(rounding == ROUND_PREFER_FLOOR)), ix_mul(x.denominator, 2));
}

/* Of the tap that lies so many elements after the one at or before the position. */
static Expr tap_weight(const Resize *r, int offset, Expr fraction) {
  Expr rest = ex_sub(ex_like(fraction, 1), fraction);
  if (r->mode == LINEAR) return offset ? fraction : rest;
  Expr x = offset < 1 ? fraction : rest;
  double a = r->cubic_a;
  if (offset == 0 || offset == 1) return ex_plus(ex_mul(ex_plus(ex_times(x, a + 2), -(a + 3)), ex_square(x)), 1);
  return ex_times(ex_mul(x, ex_square(ex_plus(x, -1))), a);
}

static Expr filtered(const Resize *r, Tensor *x, Coords at, int axis, Fraction position) {
  int reach = r->mode == LINEAR ? 1 : 2;
  Expr whole = floor_of(position), sum = NULL, weights = NULL;
  Expr remainder = size_mod(ex_add(position.numerator, position.denominator), position.denominator);
  Expr fraction = ex_div(ex_cast(remainder, r->type), ex_cast(position.denominator, r->type));
  for (int offset = 1 - reach; offset <= reach; offset++) {
    Expr tap = ix_add(whole, offset), weight = tap_weight(r, offset, fraction);
    if (r->exclude_outside) weight = ex_select(ix_inside(tap, size_of(x, axis)), weight, ex_like(weight, 0));
    Expr term = ex_mul(ex_load(x, coords_with(at, axis, ix_nearest(tap, size_of(x, axis)))), weight);
    sum = sum ? ex_add(sum, term) : term;
    weights = weights ? ex_add(weights, weight) : weight;
  }
  return r->exclude_outside ? ex_div(sum, weights) : sum;
}

static const char *find_obstacle(const Resize *r, const Tensor *x) {
  if (r->transform == CROP) return "tf_crop_and_resize";
  if (r->mode == NEAREST) return NULL;
  if (r->antialias) return "antialias";
  return type_is_float(x->type) ? NULL : "interpolation of integers";
}

Tensor *resized_along_range(const Resize *r, Tensor *x, int axis) {
  const ResizedAxis *a = &r->axis[axis];
  Expr in = size_of(x, axis);
  bool whole_axis = a->start == 0 && a->end == 1;
  if (a->ranged_out == in && a->ranged_from == a->ranged_to && whole_axis) return x;
  const char *obstacle = find_obstacle(r, x);
  REQUIRE(r->node, !obstacle, "%s is not supported along axis %d, whose size is ranged; %s", obstacle, axis,
          advice_on_range(in->ranged ? in : a->ranged_out));
  REQUIRE(r->node, demand(ex_or(ex_not(ix_below(in, 1)), ix_below(a->ranged_out, 1))), "axis %d is empty", axis);
  Shape shape = checked_shape(r->node->ctx, shape_with_size(x->shape, axis, a->ranged_out));
  Coords at = coords_over(x->graph, shape);
  Fraction position = source_position(r, a, in, at.at[axis]);
  if (r->mode != NEAREST) return tensor_map(x->type, shape, filtered(r, x, at, axis, position));
  return tensor_map(x->type, shape, ex_load(x, coords_with(at, axis, ix_nearest(nearest_source(r, a, position), in))));
}
