/* Operators on quantized tensors. The QLinear ones are exactly DequantizeLinear, the float operator and
 * QuantizeLinear, so both ways to write a model reach the same graph. */
#include "ops/quantize.h"
#include "ops/window.h"

/* The scale at that input, with its zero point at the next. */
static Quantization parameters_at(const Node *n, int input, int axis) {
  return (Quantization){.scale = n->in[input], .zero = input + 1 < n->inputs ? n->in[input + 1] : NULL, .axis = axis};
}

static Tensor *real_operand(const Node *n, int input, int axis) {
  return dequantized(n, n->in[input], parameters_at(n, input + 1, axis), TYPE_F32);
}

static Tensor *applied(void (*lowering)(Node *), Node node) {
  lowering(&node);
  return node.out[0];
}

/* With no zero point, the result has the type of `like`. */
static void set_quantized(Node *n, Tensor *y, int scale_input, const Tensor *like) {
  Quantization p = parameters_at(n, scale_input, PER_TENSOR);
  n->out[0] = quantized(n, y, p, onnx_type_of(n->narrow, p.zero ? p.zero : like));
}

/* A vector of parameters is per row of the left factor, and per column of the right. Any other shape broadcasts. */
static Quantization factor_parameters(const Node *n, const Tensor *x, bool left, Tensor *scale, Tensor *zero) {
  const Tensor *given = scale ? scale : zero;
  if (!given || rank_of(x) < 2) return (Quantization){scale, zero, PER_TENSOR, 0};
  if (rank_of(given) < 2) return (Quantization){scale, zero, rank_of(x) - 1 - left, 0};
  expect_broadcast(n, given, "a quantization parameter", shape_with(x->shape, rank_of(x) - 2 + left, 1));
  return (Quantization){scale, zero, BROADCAST, 0};
}

static Tensor *integer_product(const Node *n, Tensor *a, Tensor *a_zero, Tensor *b, Tensor *b_zero) {
  a = without_zero_point(n, a, factor_parameters(n, a, true, NULL, a_zero));
  b = without_zero_point(n, b, factor_parameters(n, b, false, NULL, b_zero));
  return matrix_product(TYPE_I32, a, false, b, false);
}

void lower_matmul_integer(Node *n) { n->out[0] = integer_product(n, n->in[0], n->in[2], n->in[1], n->in[3]); }

void lower_conv_integer(Node *n) {
  expect_rank(n, n->in[1], "the weight", 3, MAX_MODEL_RANK);
  Tensor *x = without_zero_point(n, n->in[0], (Quantization){.zero = n->in[2], .axis = PER_TENSOR});
  Tensor *weights = without_zero_point(n, n->in[1], (Quantization){.zero = n->in[3], .axis = 0});
  Node conv = node_on(n, x, weights, NULL);
  n->out[0] = checked_convolution(&conv, TYPE_I32);
}

void lower_qlinear_matmul(Node *n) {
  Tensor *a = dequantized(n, n->in[0], factor_parameters(n, n->in[0], true, n->in[1], n->in[2]), TYPE_F32);
  Tensor *b = dequantized(n, n->in[3], factor_parameters(n, n->in[3], false, n->in[4], n->in[5]), TYPE_F32);
  set_quantized(n, matrix_product(TYPE_F32, a, false, b, false), 6, n->in[0]);
}

/* A bias counts in units of the product of the factors' scales, inputs 1 and 4. The second may be per feature. */
static Tensor *real_bias(const Node *n, Tensor *bias, double alpha) {
  if (!bias) return NULL;
  Expr unit = ex_times(ex_mul(load_scalar(n->in[1]), load_each(n->in[4])), alpha);
  Tensor *scale = tensor_map(TYPE_F32, n->in[4]->shape, unit);
  Shape shape = tensor_elements(scale) == 1 ? bias->shape : shape_broadcast(n->graph, bias->shape, scale->shape);
  Coords at = coords_over(n->graph, shape);
  unit = tensor_elements(scale) == 1 ? load_scalar(scale) : load_broadcast(scale, at);
  return tensor_map(TYPE_F32, shape, ex_mul(ex_cast(load_broadcast(bias, at), TYPE_F32), unit));
}

/* ONNX Runtime's forms of the image operators may have their channels last. */
static Tensor *real_image(const Node *n) {
  expect_rank(n, n->in[0], "the input", 3, MAX_MODEL_RANK);
  Tensor *x = real_operand(n, 0, PER_TENSOR);
  return attr_flag(n, "channels_last", false) ? axis_moved(x, rank_of(x) - 1, 1) : x;
}

static void set_quantized_image(Node *n, Tensor *y, int scale_input) {
  set_quantized(n, attr_flag(n, "channels_last", false) ? axis_moved(y, 1, rank_of(y) - 1) : y, scale_input, n->in[0]);
}

void lower_qlinear_conv(Node *n) {
  expect_rank(n, n->in[3], "the weight", 3, MAX_MODEL_RANK);
  expect_shape(n, n->in[8], "the bias", SHAPE(dim_of(n->in[3], 0)));
  Tensor *x = real_image(n), *weights = real_operand(n, 3, 0), *bias = real_bias(n, n->in[8], 1);
  set_quantized_image(n, applied(lower_conv, node_on(n, x, weights, bias)), 6);
}

void lower_qgemm(Node *n) {
  expect_rank(n, n->in[3], "B", 2, 2);
  Tensor *a = real_operand(n, 0, PER_TENSOR), *b = real_operand(n, 3, !attr_int(n, "transB", 0, INT64_MIN, INT64_MAX));
  Tensor *y = applied(lower_gemm, node_on(n, a, b, real_bias(n, n->in[6], attr_float(n, "alpha", 1))));
  REQUIRE(n, !n->in[7] == !n->in[8], "y_scale and y_zero_point must be given together");
  if (n->in[7])
    set_quantized(n, y, 7, n->in[0]);
  else
    n->out[0] = y;
}

void lower_qlinear_binary(Node *n) {
  Tensor *a = real_operand(n, 0, PER_TENSOR), *b = real_operand(n, 3, PER_TENSOR);
  set_quantized(n, applied(lower_binary, node_on(n, a, b, NULL)), 6, n->in[0]);
}

static void lower_quantized_unary(Node *n, void (*lowering)(Node *), int opset) {
  Node real = node_on(n, real_operand(n, 0, PER_TENSOR), NULL, NULL);
  real.opset = opset;
  set_quantized(n, applied(lowering, real), 3, n->in[0]);
}

void lower_qlinear_activation(Node *n) { lower_quantized_unary(n, lower_activation, 13); }
void lower_qlinear_reduce_mean(Node *n) { lower_quantized_unary(n, lower_reduce_mean, 13); }

/* Unlike Softmax's, its default axis is the last at every opset, which is all that Softmax does from opset 13 on. */
void lower_qlinear_softmax(Node *n) {
  int opset = (int)attr_int(n, "opset", REQUIRED, 1, INT32_MAX);
  lower_quantized_unary(n, lower_softmax, attr_find(n, "axis", ONNX_ATTR_INT) ? opset : 13);
}

void lower_qlinear_average_pool(Node *n) {
  Node real = node_on(n, real_image(n), NULL, NULL);
  set_quantized_image(n, window_averages(&real, true), 3);
}

void lower_qlinear_global_average_pool(Node *n) {
  set_quantized_image(n, applied(lower_global_average_pool, node_on(n, real_image(n), NULL, NULL)), 3);
}

void lower_channels_last_max_pool(Node *n) {
  expect_rank(n, n->in[0], "the input", 3, MAX_MODEL_RANK);
  int last = rank_of(n->in[0]) - 1;
  n->out[0] = axis_moved(applied(lower_max_pool, node_on(n, axis_moved(n->in[0], last, 1), NULL, NULL)), 1, last);
}

void lower_qlinear_where(Node *n) {
  Tensor *then = real_operand(n, 1, PER_TENSOR), *otherwise = real_operand(n, 4, PER_TENSOR);
  set_quantized(n, applied(lower_where, node_on(n, n->in[0], then, otherwise)), 7, n->in[1]);
}

void lower_qlinear_concat(Node *n) {
  REQUIRE(n, n->inputs % 3 == 2, "each operand needs a scale and a zero point");
  Node real = node_on(n, NULL, NULL, NULL);
  real.inputs = n->inputs / 3;
  real.in = NEW_ARRAY(n->ctx, Tensor *, real.inputs + NODE_PORTS);
  for (int i = 0; i < real.inputs; i++) {
    expect_type(n, n->in[2 + 3 * i], "an operand", n->in[1]->type);
    expect_type(n, n->in[3 + 3 * i], "a scale", TYPE_F32);
    real.in[i] = real_operand(n, 2 + 3 * i, PER_TENSOR);
  }
  set_quantized(n, applied(lower_concat, real), 0, n->in[1]);
}

/* MatMulInteger, Cast, Mul and Add, as the dynamic quantizer writes them. */
static void set_scaled_product(Node *n, Tensor *a, Quantization of_a, Tensor *b, Quantization of_b, Tensor *bias) {
  expect_rank(n, b, "B", 2, MAX_MODEL_RANK);
  Tensor *sums = integer_product(n, a, of_a.zero, b, of_b.zero);
  expect_scalar(n, of_a.scale, "A's scale");
  expect_broadcast(n, of_b.scale, "B's scale", sums->shape);
  expect_scales(n, of_a.scale, SCALE_NOT_NEGATIVE);
  expect_scales(n, of_b.scale, SCALE_NOT_NEGATIVE);
  expect_shape(n, bias, "the bias", SHAPE(dim_of(sums, -1)));
  Coords at = tensor_coords(sums);
  Expr y = ex_mul(ex_cast(load_each(sums), TYPE_F32), ex_mul(load_scalar(of_a.scale), load_broadcast(of_b.scale, at)));
  n->out[0] = tensor_map(of_b.scale->type, sums->shape, bias ? ex_add(y, load_broadcast(bias, at)) : y);
}

void lower_matmul_integer_to_float(Node *n) {
  set_scaled_product(n, n->in[0], (Quantization){.scale = n->in[2], .zero = n->in[4]}, n->in[1],
                     (Quantization){.scale = n->in[3], .zero = n->in[5]}, n->in[6]);
}

void lower_dynamic_quantize_matmul(Node *n) {
  Quantization p = dynamic_quantization(n, n->in[0]);
  set_scaled_product(n, quantized(n, n->in[0], p, type_onnx_code(TYPE_U8)), p, n->in[1],
                     parameters_at(n, 2, PER_TENSOR), n->in[4]);
}

/* [directions, inputs, gates * hidden], with parameters for each direction or for each of its columns too. */
static Tensor *real_lstm_weights(const Node *n, int input, int scale_input) {
  Tensor *q = n->in[input];
  Quantization p = parameters_at(n, scale_input, BROADCAST);
  expect_rank(n, q, "a weight", 3, 3);
  expect_rank(n, p.scale, "a scale", 1, 2);
  expect_shape(n, p.zero, "a zero point", p.scale->shape);
  Shape shape = SIZES(size_of(p.scale, 0), ex_index(n->graph, 1), shape_span(p.scale, 1, rank_of(p.scale)));
  p.scale = reshaped(p.scale, shape);
  p.zero = reshaped(p.zero, shape);
  return axis_moved(dequantized(n, q, p, TYPE_F32), 1, 2);
}

/* Only the weights are quantized here. The activations stay floats, which is nearer the original model. */
void lower_quantized_lstm(Node *n) {
  Tensor *w = real_lstm_weights(n, 1, 8), *r = real_lstm_weights(n, 2, 10);
  Node real = node_on(n, n->in[0], w, r);
  for (real.inputs = 3; real.inputs < 8; real.inputs++) real.in[real.inputs] = n->in[real.inputs];
  real.out = n->out;
  lower_recurrent(&real);
}
