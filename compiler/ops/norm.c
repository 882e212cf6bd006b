/* Normalizations. Statistics are never rounded to float16, and a variance is the mean of squared differences. */
#include <math.h>

#include "ops/node.h"

static double read_epsilon(const Node *n, double fallback) {
  double epsilon = attr_float(n, "epsilon", fallback);
  REQUIRE(n, epsilon >= 0 && isfinite(epsilon), "attribute 'epsilon' is %g, but must be finite and not negative",
          epsilon);
  return epsilon;
}

static Type read_stash_type(const Node *n) {
  Type type = attr_type(n, "stash_type", 1);
  REQUIRE(n, type_is_float(type), "attribute 'stash_type' must name a float type");
  return type;
}

typedef struct {
  Tensor *mean, *variance;
} Moments;

static Moments moments(Tensor *x, AxisSet axes) {
  Reduction r = reduction_over(x->graph, x->shape, axes, true);
  Expr value = ex_load(x, r.at);
  Tensor *mean = reduce_mean(&r, value->type, value);
  return (Moments){mean, reduce_mean(&r, value->type, ex_square(ex_sub(value, load_each(mean))))};
}

static Tensor *inverse_root(const Node *n, Tensor *variance) {
  return tensor_map(variance->type, variance->shape,
                    ex_inverse(ex_sqrt(ex_plus(load_each(variance), read_epsilon(n, 1e-5F)))));
}

static Expr centred(Tensor *x, Tensor *mean) { return ex_sub(load_each(x), load_broadcast(mean, tensor_coords(x))); }

static Expr standardized(const Node *n, Tensor *x, AxisSet axes) {
  Moments m = moments(x, axes);
  return ex_mul(centred(x, m.mean), load_broadcast(inverse_root(n, m.variance), tensor_coords(x)));
}

/* With the node's scale and bias, its second and third operands. */
static Expr affine(const Node *n, Expr x, Coords at) {
  x = ex_mul(x, ex_cast(load_broadcast(n->in[1], at), x->type));
  return n->in[2] ? ex_add(x, load_broadcast(n->in[2], at)) : x;
}

static AxisSet trailing_axes(const Node *n) {
  Tensor *x = n->in[0];
  expect_broadcast(n, n->in[1], "the scale", x->shape);
  expect_broadcast(n, n->in[2], "the bias", x->shape);
  return axes_between(attr_axis(n, "axis", -1, rank_of(x)), rank_of(x));
}

void lower_layer_norm(Node *n) {
  Tensor *x = n->in[0];
  Moments m = moments(x, trailing_axes(n));
  Tensor *factor = inverse_root(n, m.variance);
  Coords at = tensor_coords(x);
  n->out[0] = tensor_map(x->type, x->shape, affine(n, ex_mul(centred(x, m.mean), load_broadcast(factor, at)), at));
  n->out[1] = converted(m.mean, read_stash_type(n));
  n->out[2] = converted(factor, read_stash_type(n));
}

void lower_rms_norm(Node *n) {
  Tensor *x = n->in[0];
  read_stash_type(n);
  Reduction r = reduction_over(n->graph, x->shape, trailing_axes(n), true);
  Tensor *factor = inverse_root(n, reduce_mean(&r, value_type(x->type), ex_square(ex_load(x, r.at))));
  Coords at = tensor_coords(x);
  Expr y = affine(n, ex_mul(load_each(x), load_broadcast(factor, at)), at);
  n->out[0] = tensor_map(n->in[1]->type, x->shape, ex_cast(y, value_type(n->in[1]->type)));
  n->out[1] = converted(factor, read_stash_type(n)); /* which ONNX Runtime's forms have */
}

static void expect_scale_and_bias(const Node *n, Shape shape) {
  expect_shape(n, n->in[1], "the scale", shape);
  expect_shape(n, n->in[2], "the bias", shape);
}

void lower_instance_norm(Node *n) {
  Tensor *x = n->in[0];
  expect_rank(n, x, "the input", 3, MAX_MODEL_RANK);
  expect_scale_and_bias(n, SIZES(size_of(x, 1)));
  Expr y = standardized(n, x, axes_between(2, rank_of(x)));
  n->out[0] = tensor_map(x->type, x->shape, affine(n, y, coords_part(tensor_coords(x), 1, 2)));
}

/* Before opset 21 the scale and the bias are per group. */
void lower_group_norm(Node *n) {
  Tensor *x = n->in[0];
  expect_rank(n, x, "the input", 2, MAX_MODEL_RANK);
  read_stash_type(n);
  int64_t groups = attr_int(n, "num_groups", REQUIRED, 1, MAX_EXTENT), channels = dim_of(x, 1);
  REQUIRE(n, channels % groups == 0, "%" PRId64 " channels do not divide into %" PRId64 " groups", channels, groups);
  expect_scale_and_bias(n, SHAPE(n->opset < 21 ? groups : channels));
  Shape leading = shape_with_size(SHAPE(0, groups, channels / groups), 0, size_of(x, 0));
  Shape shape = shape_join(n->ctx, leading, shape_part(x->shape, 2, rank_of(x)));
  Coords at = coords_over(n->graph, shape);
  Expr channel = n->opset < 21 ? at.at[1] : ex_add(ix_mul(at.at[1], channels / groups), at.at[2]);
  Expr y = standardized(n, reshaped(x, shape), axes_between(2, shape.rank));
  n->out[0] = reshaped(tensor_map(x->type, shape, affine(n, y, COORDS(channel))), x->shape);
}

static Tensor *running_average(const Node *n, Tensor *old, Tensor *of_batch) {
  double momentum = attr_float(n, "momentum", 0.9F);
  Expr kept = ex_times(load_each(old), momentum);
  return tensor_map(old->type, old->shape,
                    ex_add(kept, ex_times(ex_cast(load_each(of_batch), kept->type), 1 - momentum)));
}

/* The training form normalizes by the batch's own moments, and gives the running ones as further outputs. */
static Moments moments_of_batch(Node *n, AxisSet axes, Shape per) {
  if (first_mention(n->ctx, "BatchNormalization in training form"))
    warn(n->ctx, "it is in training form, so it normalizes by each batch's own statistics" EXPORT_FOR_INFERENCE);
  Moments m = moments(n->in[0], axes);
  m = (Moments){reshaped(m.mean, per), reshaped(m.variance, per)};
  n->out[1] = running_average(n, n->in[3], m.mean);
  n->out[2] = running_average(n, n->in[4], m.variance);
  n->out[3] = converted(m.mean, n->in[0]->type); /* these two went with opset 14 */
  n->out[4] = converted(inverse_root(n, m.variance), n->in[0]->type);
  return m;
}

void lower_batch_norm(Node *n) {
  Tensor *x = n->in[0];
  expect_rank(n, x, "the input", 1, MAX_MODEL_RANK);
  int end = attr_flag(n, "spatial", true) ? 2 : rank_of(x);
  Shape per = rank_of(x) == 1 ? SHAPE(1) : shape_part(x->shape, 1, end);
  expect_scale_and_bias(n, per);
  expect_shape(n, n->in[3], "the mean", per);
  expect_shape(n, n->in[4], "the variance", per);
  Type type = value_type(x->type);
  Moments m = {n->in[3], n->in[4]};
  if (n->opset < 14 ? n->outputs > 1 : attr_flag(n, "training_mode", false))
    m = moments_of_batch(n, axes_between(0, rank_of(x)) & ~axes_between(1, end), per);
  Expr gain = ex_cast(load_each(n->in[1]), type), bias = ex_cast(load_each(n->in[2]), type);
  Expr mean = ex_cast(load_each(m.mean), type), variance = ex_cast(load_each(m.variance), type);
  Tensor *scale = tensor_map(type, per, ex_div(gain, ex_sqrt(ex_plus(variance, read_epsilon(n, 1e-5F)))));
  Tensor *shift = tensor_map(type, per, ex_sub(bias, ex_mul(mean, load_each(scale))));
  Coords at = coords_part(tensor_coords(x), 0, (int)min_i64(end, rank_of(x)));
  n->out[0] =
      tensor_map(x->type, x->shape, ex_add(ex_mul(load_each(x), load_broadcast(scale, at)), load_broadcast(shift, at)));
}

void lower_mean_variance_norm(Node *n) {
  Tensor *x = n->in[0];
  Ints list = attr_ints(n, "axes");
  AxisSet axes = checked_axes(n, list.at ? list : (Ints){(const int64_t[]){0, 2, 3}, 3}, rank_of(x));
  if (attr_flag(n, "across_channels", false)) axes |= one_axis(1); /* the experimental form's, as is the next */
  Moments m = moments(x, axes ? axes : axes_between(0, rank_of(x)));
  Expr deviation = ex_plus(ex_sqrt(load_broadcast(m.variance, tensor_coords(x))), read_epsilon(n, 1e-9F));
  set_elements(n,
               attr_flag(n, "normalize_variance", true) ? ex_div(centred(x, m.mean), deviation) : centred(x, m.mean));
}

/* Elements are divided by the largest first, so that their squares neither overflow nor vanish. */
void lower_lp_norm(Node *n) {
  Tensor *x = n->in[0];
  int64_t p = attr_int(n, "p", 2, 1, 2);
  Reduction r = reduction_over(n->graph, x->shape, one_axis(attr_axis(n, "axis", -1, rank_of(x))), true);
  Expr size = ex_abs(ex_load(x, r.at)), largest = load_each(reduce(&r, OP_MAX, size));
  Expr usable = ex_and(ex_lt(ex_like(size, 0), largest), ex_lt(largest, ex_like(size, INFINITY)));
  Tensor *unit = tensor_map(size->type, r.shape, ex_select(usable, largest, ex_like(size, 1)));
  Tensor *sum = reduce(&r, OP_ADD, ex_power(ex_div(size, load_each(unit)), (double)p));
  Coords at = tensor_coords(x);
  Expr norm = p == 2 ? ex_sqrt(load_broadcast(sum, at)) : load_broadcast(sum, at);
  Expr y = ex_div(ex_div(load_each(x), load_broadcast(unit, at)), norm);
  set_elements(n, ex_select(ex_equals(norm, 0), norm, y));
}

void lower_lrn(Node *n) {
  Tensor *x = n->in[0];
  expect_rank(n, x, "the input", 3, MAX_MODEL_RANK);
  int64_t size = attr_int(n, "size", REQUIRED, 1, MAX_EXTENT);
  Coords at = tensor_coords(x);
  Expr channel = ix_add(ex_add(at.at[1], ex_var(n->graph, at.rank, size)), -((size - 1) / 2));
  Expr neighbour = ex_load_if(ix_inside(channel, size_of(x, 1)), x, coords_with(at, 1, channel));
  Tensor *sum = tensor_reduce(neighbour->type, x->shape, SHAPE(size), OP_ADD, ex_square(neighbour));
  Expr base = ex_plus(ex_times(load_each(sum), attr_float(n, "alpha", 1e-4F) / (double)size), attr_float(n, "bias", 1));
  set_elements(n, ex_div(load_each(x), ex_power(base, attr_float(n, "beta", 0.75))));
}
