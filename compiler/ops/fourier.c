/* A short transform is one GEMM with a table of sines and cosines. A long one is factored into short ones, as by Cooley
 * and Tukey. One whose length is a large prime, or is set at run time, becomes a convolution, as by Bluestein, and so
 * transforms of a length that does factor. All take n log n steps. */
#include "ops/fourier.h"

#include <math.h>

#include "ir/eval.h"

enum { LONGEST_DIRECT = 128 }; /* points of a transform that is one GEMM */
enum { USUAL_RADIX = 32 };     /* the most that a stage takes when it has the choice */

typedef struct {
  double part[COMPLEX_PARTS];
} Complex;

/* That many steps around the unit circle, clockwise unless inverse. Quarter turns are exact, so that the transform of a
 * real signal has no imaginary part where it should have none. */
static Complex root_of_unity(int64_t steps, int64_t period, bool inverse) {
  steps = floor_mod(inverse ? steps : -steps, period);
  double angle = 2 * acos(-1) * (double)steps / (double)period;
  if (4 * steps % period) return (Complex){{cos(angle), sin(angle)}};
  return (Complex){{round(cos(angle)), round(sin(angle))}};
}

static Tensor *new_table(const Tensor *like, Shape shape, void **data) {
  *data = allocate(like->graph->ctx, shape_elements(&shape), (size_t)type_size(like->type));
  return tensor_data(like->graph, like->type, shape, *data);
}

/* What each part of each point adds to each part of each bin. */
static Tensor *transform_matrix(const Tensor *x, int64_t length, int64_t bins, Spectrum wanted) {
  void *data;
  Tensor *table = new_table(x, SHAPE(length, dim_of(x, -1), bins, wanted.parts), &data);
  for (int64_t point = 0, i = 0; point < length; point++) {
    for (int from = 0; from < dim_of(x, -1); from++) {
      for (int64_t bin = 0; bin < bins; bin++) {
        Complex w = root_of_unity(point * bin, length, wanted.inverse);
        if (from == IMAGINARY) w = (Complex){{-w.part[IMAGINARY], w.part[REAL]}};
        for (int to = 0; to < wanted.parts; to++) element_set(x->type, data, i++, (Scalar){.f = w.part[to]});
      }
    }
  }
  return table;
}

/* Transforms each of `stride` interleaved signals, into [rows, stride, bins, parts]. */
static Tensor *interleaved_transforms(Tensor *x, int64_t stride, Spectrum wanted) {
  int64_t length = dim_of(x, 1) / stride, bins = wanted.bins->hi;
  Shape shape = shape_with_size(SHAPE(0, stride, bins, wanted.parts), 0, size_of(x, 0));
  Shape inner = SHAPE(length, dim_of(x, -1));
  Coords at = coords_over(x->graph, shape), term = coords_inner(x->graph, shape, inner);
  Expr point = ex_load(x, COORDS(at.at[0], ex_add(ix_mul(term.at[0], stride), at.at[1]), term.at[1]));
  Expr weight = ex_load(transform_matrix(x, length, bins, wanted), coords_join(term, coords_part(at, 2, 4)));
  return tensor_contract(x->type, shape, inner, point, weight);
}

/* An element of a real or complex tensor, at coordinates that leave out the part. */
typedef struct {
  Tensor *tensor;
  Coords at;
} Point;

static Expr part_of(Point p, int part) {
  Graph *graph = p.tensor->graph;
  if (part >= dim_of(p.tensor, -1)) return ex_number(graph, p.tensor->type, 0);
  return ex_load(p.tensor, coords_join(p.at, COORDS(ex_index(graph, part))));
}

/* The map of a times b, over a shape whose last axis is the part. */
static Tensor *complex_product(Shape shape, Point a, Point b) {
  Expr re = ex_sub(ex_mul(part_of(a, REAL), part_of(b, REAL)), ex_mul(part_of(a, IMAGINARY), part_of(b, IMAGINARY)));
  Expr im = ex_add(ex_mul(part_of(a, REAL), part_of(b, IMAGINARY)), ex_mul(part_of(a, IMAGINARY), part_of(b, REAL)));
  Expr part = coords_over(re->graph, shape).at[shape.rank - 1];
  return tensor_map(re->type, shape, ex_select(ix_below(part, IMAGINARY), re, im));
}

static Tensor *twiddle_factors(const Tensor *x, int64_t radix, int64_t rest, bool inverse) {
  void *data;
  Tensor *table = new_table(x, SHAPE(radix, rest, COMPLEX_PARTS), &data);
  for (int64_t i = 0; i < radix * rest; i++) {
    Complex w = root_of_unity(i / rest * (i % rest), radix * rest, inverse);
    for (int part = 0; part < COMPLEX_PARTS; part++)
      element_set(x->type, data, i * COMPLEX_PARTS + part, (Scalar){.f = w.part[part]});
  }
  return table;
}

/* The signal is read as a matrix of `radix` rows. Its columns are transformed, and turned by the twiddle factors. Then
 * its rows are transformed, and bin k is in row k % radix and column k / radix. */
static Tensor *factored_transform(Tensor *x, int64_t radix, Spectrum wanted) {
  Graph *graph = x->graph;
  int64_t rest = dim_of(x, 1) / radix;
  Tensor *columns = interleaved_transforms(x, rest, (Spectrum){wanted.inverse, ex_index(graph, radix), COMPLEX_PARTS});

  Shape matrix = shape_moved(columns->shape, 2, 1);
  Coords at = coords_over(graph, matrix);
  Point twiddle = {twiddle_factors(x, radix, rest, wanted.inverse), COORDS(at.at[1], at.at[2])};
  Tensor *turned = complex_product(matrix, (Point){columns, COORDS(at.at[0], at.at[2], at.at[1])}, twiddle);
  turned = reshaped(turned, shape_with_size(SHAPE(0, rest, COMPLEX_PARTS), 0, ix_mul(size_of(x, 0), radix)));
  Tensor *rows = fourier_transform(turned, (Spectrum){wanted.inverse, ix_ceil_div(wanted.bins, radix), wanted.parts});

  Shape by_row = shape_join(graph->ctx, shape_part(matrix, 0, 2), shape_part(rows->shape, 1, 3));
  Tensor *by_column = axis_moved(reshaped(rows, by_row), 1, 2);
  Tensor *in_order = reshaped(by_column, SIZES(size_of(x, 0), shape_span(by_column, 1, 3), size_of(rows, 2)));
  return sliced_by_sizes(in_order, 1, ex_index(graph, 0), wanted.bins);
}

/* The divisor that comes nearest to making all stages alike; or 0 if none is short enough. */
static int64_t choose_radix(int64_t length) {
  double stages = ceil(log2((double)length) / log2(USUAL_RADIX)), ideal = log2((double)length) / stages;
  int64_t best = 0;
  for (int64_t radix = 2; radix <= LONGEST_DIRECT; radix++)
    if (length % radix == 0 && (!best || fabs(log2((double)radix) - ideal) < fabs(log2((double)best) - ideal)))
      best = radix;
  return best;
}

/* A table of `count` points, each turned by place^2 / (2 length) of a circle. Whole turns are taken off in integers,
 * since a float could not hold the square. */
static Tensor *chirp(Type type, int64_t count, Expr place, Expr length, bool inverse) {
  Shape shape = SHAPE(count, COMPLEX_PARTS);
  Expr half_turn = ex_cast(length, TYPE_I64), square = ex_square(ex_cast(place, TYPE_I64));
  Expr steps = ex_sub(ex_binary(OP_REM, ex_add(square, half_turn), ex_times(half_turn, 2)), half_turn);
  Expr angle = ex_times(ex_div(ex_cast(steps, type), ex_cast(length, type)), inverse ? acos(-1) : -acos(-1));
  Expr is_real = ix_below(coords_over(place->graph, shape).at[1], IMAGINARY);
  return tensor_map(type, shape, ex_select(is_real, ex_unary(OP_COS, angle), ex_unary(OP_SIN, angle)));
}

/* Each row of x times the same row of factors, as far as the shape reaches. */
static Tensor *each_row_times(Tensor *x, Tensor *factors, Expr points, int parts) {
  Shape shape = SIZES(size_of(x, 0), points, ex_index(x->graph, parts));
  Coords at = coords_over(x->graph, shape);
  return complex_product(shape, (Point){x, coords_part(at, 0, 2)}, (Point){factors, COORDS(at.at[1])});
}

/* The first and the middle bin of a real signal are real. Rounding would otherwise decide the sign of their phase. */
static Tensor *with_real_ends(Tensor *spectrum, Expr length) {
  Coords at = coords_over(spectrum->graph, spectrum->shape);
  Expr is_end = ex_or(ix_below(at.at[1], 1), ex_eq(ix_mul(at.at[1], 2), length));
  Expr is_kept = ex_or(ix_below(at.at[2], IMAGINARY), ex_not(is_end));
  Expr value = load_each(spectrum);
  return tensor_map(spectrum->type, spectrum->shape, ex_select(is_kept, value, ex_like(value, 0)));
}

/* As 2jk = j^2 + k^2 - (k - j)^2, the transform is a product with a chirp, a convolution with the opposite chirp, and
 * a product again. The convolution is circular, with a period so long that its ends do not meet. */
static Tensor *transform_by_convolution(Tensor *x, Spectrum wanted) {
  Graph *graph = x->graph;
  Expr length = size_of(x, 1), zero = ex_index(graph, 0);
  int64_t period = 2;
  while (period < size_bound(length) + size_bound(wanted.bins) - 1) period *= 2;
  Spectrum whole = {false, ex_index(graph, period), COMPLEX_PARTS};

  Tensor *turns = chirp(x->type, size_bound(length), ex_var(graph, 0, size_bound(length)), length, wanted.inverse);
  Expr before[] = {zero, zero, zero}, after[] = {zero, ix_from(period, length), zero};
  Tensor *signal = padded(each_row_times(x, turns, length, COMPLEX_PARTS), before, after, ex_number(graph, x->type, 0));

  Expr tap = ex_var(graph, 0, period), lag = ex_select(ex_lt(tap, wanted.bins), tap, ix_from(period, tap));
  Tensor *filter = reshaped(chirp(x->type, period, lag, length, !wanted.inverse), SHAPE(1, period, COMPLEX_PARTS));
  Tensor *gains = reshaped(fourier_transform(filter, whole), SHAPE(period, COMPLEX_PARTS));
  gains = tensor_map(x->type, gains->shape, ex_over(load_each(gains), (double)period));

  Tensor *filtered = each_row_times(fourier_transform(signal, whole), gains, whole.bins, COMPLEX_PARTS);
  filtered = fourier_transform(filtered, (Spectrum){true, ex_index(graph, size_bound(wanted.bins)), COMPLEX_PARTS});
  Tensor *spectrum = each_row_times(filtered, turns, wanted.bins, wanted.parts);
  return dim_of(x, -1) < COMPLEX_PARTS ? with_real_ends(spectrum, length) : spectrum;
}

Tensor *fourier_transform(Tensor *x, Spectrum wanted) {
  Expr length = size_of(x, 1);
  if (!ex_is_const(length)) return transform_by_convolution(x, wanted);
  if (length->hi <= LONGEST_DIRECT)
    return reshaped(interleaved_transforms(x, 1, wanted),
                    SIZES(size_of(x, 0), wanted.bins, ex_index(x->graph, wanted.parts)));
  int64_t radix = choose_radix(length->hi);
  return radix ? factored_transform(x, radix, wanted) : transform_by_convolution(x, wanted);
}
