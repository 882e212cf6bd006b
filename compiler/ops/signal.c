/* DFT, STFT and MelWeightMatrix. */
#include <math.h>

#include "ir/print.h"
#include "ops/fourier.h"
#include "ops/node.h"

enum { LONGEST_TRANSFORM = 1 << 24, LARGEST_MEL_MATRIX = 1 << 26 }; /* points, and elements */

/* A spectrum spans more than halves can tell apart, so --precision fp16 leaves the node alone. */
static Tensor *read_signal(const Node *n) {
  Tensor *x = n->in[0];
  keep_in_fp32(n);
  REQUIRE(n, dim_of(x, -1) == 1 || dim_of(x, -1) == COMPLEX_PARTS,
          "the signal has shape %s, but its last axis must be 1 if it is real, or 2 if it is complex",
          shape_text(n->graph, x->shape));
  return converted(x, value_type(x->type));
}

static Expr checked_length(const Node *n, Expr length) {
  REQUIRE(n, length->hi <= LONGEST_TRANSFORM && demand_at_least(length, 1),
          "the transform has length %s, but must have from 1 to %d points", expr_string(length), LONGEST_TRANSFORM);
  return length;
}

static Expr one_side(Expr length) { return ix_add(ix_div(length, 2), 1); }

/* Along the axis before the parts. */
static Tensor *transformed(Tensor *x, Spectrum wanted) {
  int axis = rank_of(x) - 2;
  Tensor *rows = reshaped(x, SIZES(shape_span(x, 0, axis), size_of(x, axis), size_of(x, -1)));
  Shape shape = shape_with(shape_with_size(x->shape, axis, wanted.bins), axis + 1, wanted.parts);
  return reshaped(fourier_transform(rows, wanted), shape);
}

/* Cut short or filled up with zeros. With `mirror`, the second half is the conjugate of the first, as in the spectrum
 * of a real signal. */
static Tensor *at_length(Tensor *x, Expr length, bool mirror) {
  int axis = rank_of(x) - 2;
  Shape shape = shape_with_size(x->shape, axis, length);
  Coords at = coords_over(x->graph, shape);
  Expr mirrored = mirror ? ex_le(one_side(length), at.at[axis]) : ex_bool(x->graph, false);
  Expr source = ex_select(mirrored, ex_sub(length, at.at[axis]), at.at[axis]);
  Expr value = ex_load_if(ix_inside(source, size_of(x, axis)), x, coords_with(at, axis, source));
  Expr negated = ex_and(mirrored, ex_not(ix_below(at.at[axis + 1], IMAGINARY)));
  return tensor_map(x->type, shape, ex_select(negated, ex_neg(value), value));
}

static int dft_axis(const Node *n) {
  int rank = rank_of(n->in[0]);
  int axis = n->opset < 20 ? attr_axis(n, "axis", 1, rank)
                           : checked_axis(n, n->in[2] ? constant_int(n, n->in[2], "the axis") : -2, rank);
  REQUIRE(n, axis < rank - 1, "the axis must not be the last, which holds the real and imaginary parts");
  return axis;
}

void lower_dft(Node *n) {
  expect_rank(n, n->in[0], "the signal", 2, MAX_MODEL_RANK);
  int axis = dft_axis(n), last = rank_of(n->in[0]) - 2;
  Tensor *x = axis_moved(read_signal(n), axis, last);
  bool inverse = attr_flag(n, "inverse", false), onesided = attr_flag(n, "onesided", false);
  bool to_real = inverse && onesided, from_real = onesided && !inverse;
  REQUIRE(n, !from_real || is_single(x, -1), "a onesided transform needs a real signal");
  Expr length = to_real ? ix_mul(ix_add(size_of(x, last), -1), 2) : size_of(x, last);
  length = checked_length(n, n->in[1] ? size_operand(n, n->in[1], "dft_length") : length);

  Spectrum wanted = {inverse, from_real ? one_side(length) : length, to_real ? 1 : COMPLEX_PARTS};
  Tensor *y = transformed(at_length(x, length, to_real), wanted);
  Expr value = inverse ? ex_div(load_each(y), ex_cast(length, y->type)) : load_each(y);
  n->out[0] = axis_moved(tensor_map(n->in[0]->type, y->shape, value), last, axis);
}

void lower_stft(Node *n) {
  Tensor *window = n->in[2];
  expect_rank(n, n->in[0], "the signal", 2, 3);
  expect_rank(n, window, "the window", 1, 1);
  Node real = node_on(n, n->in[0], NULL, NULL); /* PyTorch leaves out the last axis of a real signal */
  if (rank_of(n->in[0]) == 2) real.in[0] = reshaped(n->in[0], shape_join(n->ctx, n->in[0]->shape, SHAPE(1)));
  Tensor *x = read_signal(&real);
  int64_t step = constant_int(n, n->in[1], "frame_step");
  REQUIRE(n, step >= 1 && step <= MAX_EXTENT, "frame_step is %" PRId64 ", but must be positive", step);
  Expr length = window ? size_of(window, 0) : size_of(x, 1);
  length = checked_length(n, n->in[3] ? size_operand(n, n->in[3], "frame_length") : length);
  expect_shape(n, window, "the window", SIZES(length));
  Expr spare = ex_sub(size_of(x, 1), length);
  REQUIRE(n, demand_at_least(spare, 0), "the signal has %s samples, fewer than a frame's %s",
          expr_string(size_of(x, 1)), expr_string(length));

  Shape shape = checked_shape(n->ctx, SIZES(size_of(x, 0), ix_add(ix_div(spare, step), 1), length, size_of(x, 2)));
  Coords at = coords_over(n->graph, shape);
  Expr sample = ex_load(x, COORDS(at.at[0], ex_add(ix_mul(at.at[1], step), at.at[2]), at.at[3]));
  if (window) sample = ex_mul(sample, ex_load(window, COORDS(at.at[2])));
  Spectrum wanted = {false, attr_flag(n, "onesided", true) ? one_side(length) : length, COMPLEX_PARTS};
  n->out[0] = converted(transformed(tensor_map(x->type, shape, sample), wanted), n->in[0]->type);
}

static double mel_of(double hertz) { return 2595 * log10(1 + hertz / 700); }
static double hertz_of(double mel) { return 700 * (pow(10, mel / 2595) - 1); }

static double constant_hertz(const Node *n, Tensor *t, const char *role) {
  expect_scalar(n, t, role);
  return constant_number(n, t, role, 0);
}

/* Each band is a triangle over whole bins, from the peak of the band before it to that of the next. */
void lower_mel_weight_matrix(Node *n) {
  int64_t bands = constant_int(n, n->in[0], "num_mel_bins"), length = constant_int(n, n->in[1], "dft_length");
  int64_t rate = constant_int(n, n->in[2], "sample_rate"), bins = length / 2 + 1;
  double low = constant_hertz(n, n->in[3], "lower_edge_hertz"), high = constant_hertz(n, n->in[4], "upper_edge_hertz");
  REQUIRE(n, bands >= 0 && length >= 1 && rate >= 1, "num_mel_bins, dft_length and sample_rate must be positive");
  REQUIRE(n, bins <= LARGEST_MEL_MATRIX / max_i64(bands, 1), "the matrix is over the limit of %d elements",
          LARGEST_MEL_MATRIX);
  double bins_per_hertz = ((double)length + 1) / (double)rate;
  REQUIRE(n, low >= 0 && low <= high && floor(high * bins_per_hertz) < (double)bins,
          "the edges are %g and %g Hz, but must rise from 0 to at most half the sample rate", low, high);
  Type type = attr_type(n, "output_datatype", type_onnx_code(TYPE_F32));
  REQUIRE(n, type != TYPE_BOOL, "the matrix cannot be boolean");

  int64_t *peaks = NEW_ARRAY(n->ctx, int64_t, bands + 2);
  double mels_apart = (mel_of(high) - mel_of(low)) / (double)(bands + 2);
  for (int64_t i = 0; i < bands + 2; i++) {
    double hertz = hertz_of(mel_of(low) + (double)i * mels_apart);
    peaks[i] = min_i64((int64_t)(((double)length + 1) * hertz / (double)rate), bins - 1);
  }
  double *weights = NEW_ARRAY(n->ctx, double, bins *bands);
  for (int64_t band = 0; band < bands; band++) {
    int64_t start = peaks[band], peak = peaks[band + 1], end = peaks[band + 2];
    for (int64_t bin = start; bin < peak; bin++)
      weights[bin * bands + band] = (double)(bin - start) / (double)(peak - start);
    for (int64_t bin = peak + 1; bin < end; bin++)
      weights[bin * bands + band] = (double)(end - bin) / (double)(end - peak);
    weights[peak * bands + band] = 1;
  }
  n->out[0] = converted(tensor_data(n->graph, TYPE_F64, SHAPE(bins, bands), weights), type);
}
