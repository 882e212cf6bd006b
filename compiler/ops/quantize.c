#include "ops/quantize.h"

#include <math.h>

#include "ir/eval.h"

void expect_scales(const Node *n, Tensor *scale, ScaleRule rule) {
  static const char *const rules[] = {"positive and finite", "finite and not negative", "finite"};
  if (!scale || !scale->constant) return;
  const void *data = evaluate(scale);
  for (int64_t i = 0, count = tensor_elements(scale); i < count; i++) {
    Scalar entry = element_get(scale->type, data, i);
    double value = type_is_float(scale->type) ? entry.f : (double)entry.i;
    REQUIRE(n, isfinite(value) && (value > 0 || rule == SCALE_FINITE || (value == 0 && rule == SCALE_NOT_NEGATIVE)),
            "%s holds %g, but a scale must be %s", describe(n, scale, "the scale"), value, rules[rule]);
  }
}

static Expr load_parameter(const Node *n, const Tensor *x, Quantization p, Tensor *parameter, const char *role) {
  Coords at = tensor_coords(x);
  if (p.block) {
    expect_shape(n, parameter, role, shape_with_size(x->shape, p.axis, ix_ceil_div(size_of(x, p.axis), p.block)));
    return ex_load(parameter, coords_with(at, p.axis, ix_div(at.at[p.axis], p.block)));
  }
  if (p.axis == PER_TENSOR) expect_scalar(n, parameter, role);
  if (tensor_elements(parameter) == 1) return load_scalar(parameter);
  if (p.axis == BROADCAST)
    expect_broadcast(n, parameter, role, x->shape);
  else
    expect_shape(n, parameter, role, SIZES(size_of(x, p.axis)));
  return load_broadcast(parameter, p.axis == BROADCAST ? at : COORDS(at.at[p.axis]));
}

/* Weight quantizers give a block the sign of its extreme, and 0 to a block or a channel that is all zeros. */
static Expr load_scale(const Node *n, const Tensor *x, Quantization p, bool dequantizing) {
  ScaleRule rule = dequantizing || tensor_elements(p.scale) > 1 ? SCALE_NOT_NEGATIVE : SCALE_POSITIVE;
  expect_scales(n, p.scale, p.block && dequantizing ? SCALE_FINITE : rule);
  return ex_cast(load_parameter(n, x, p, p.scale, "the scale"), TYPE_F32);
}

static void expect_zero_point(const Node *n, const Tensor *zero, int code) {
  REQUIRE(n, !zero || onnx_type_of(n->narrow, zero) == code, "%s has type %s, but must have type %s",
          describe(n, zero, "the zero point"), onnx_type_name(onnx_type_of(n->narrow, zero)), onnx_type_name(code));
}

static Expr centred_integer(const Node *n, Tensor *q, Quantization p) {
  expect_zero_point(n, p.zero, onnx_type_of(n->narrow, q));
  Expr value = ex_cast(load_each(q), TYPE_I32);
  return p.zero ? ex_sub(value, ex_cast(load_parameter(n, q, p, p.zero, "the zero point"), TYPE_I32)) : value;
}

Tensor *without_zero_point(const Node *n, Tensor *q, Quantization p) {
  return tensor_map(TYPE_I32, q->shape, centred_integer(n, q, p));
}

Tensor *dequantized(const Node *n, Tensor *q, Quantization p, Type type) {
  Expr scale = load_scale(n, q, p, true);
  return tensor_map(type, q->shape,
                    ex_cast(ex_mul(ex_cast(centred_integer(n, q, p), TYPE_F32), scale), value_type(type)));
}

static bool holds_zero(Tensor *scale) {
  for (int64_t i = 0; scale->constant && i < tensor_elements(scale); i++)
    if (element_get(scale->type, evaluate(scale), i).f == 0) return true;
  return false;
}

static Tensor *quantized_in(const Node *n, Tensor *x, Quantization p, int code, Type precision) {
  Type type;
  bool narrow = narrow_storage(code, &type);
  REQUIRE(n, narrow || (type_from_onnx_code(code, &type) && type_is_integer(type) && type_size(type) <= 2),
          "quantizing to %s is not supported", onnx_type_name(code));
  expect_zero_point(n, p.zero, code);
  Expr ratio = ex_div(ex_cast(ex_cast(load_each(x), precision), TYPE_F32), load_scale(n, x, p, false));
  Expr value = ex_unary(OP_ROUND, precision == TYPE_F16 ? ex_cast(ratio, TYPE_F16) : ratio);
  if (p.zero) value = ex_add(value, ex_cast(load_parameter(n, x, p, p.zero, "the zero point"), TYPE_F32));
  double levels = ldexp(1, onnx_type_bits(code)), lowest = type_is_signed(type) ? -levels / 2 : 0;
  if (holds_zero(p.scale)) value = ex_select(ex_is_nan(value), ex_like(value, lowest), value); /* from 0 / 0 */
  Tensor *q = filled(type, x->shape, ex_clamp(value, lowest, lowest + levels - 1));
  return narrow ? mark_narrow(n->narrow, q, code) : q;
}

Tensor *quantized(const Node *n, Tensor *x, Quantization p, int onnx_type) {
  return quantized_in(n, x, p, onnx_type, TYPE_F32);
}

static Quantization read_quantization(const Node *n) {
  Quantization p = {n->in[1], n->in[2], PER_TENSOR, attr_int(n, "block_size", 0, 0, MAX_ELEMENTS)};
  if (tensor_elements(p.scale) == 1 && rank_of(p.scale) != rank_of(n->in[0])) p.block = 0;
  bool has_axis = n->opset >= 13 || n->variant;
  if (has_axis && (p.block || tensor_elements(p.scale) != 1)) p.axis = attr_axis(n, "axis", 1, rank_of(n->in[0]));
  return p;
}

void lower_quantize(Node *n) {
  Quantization p = read_quantization(n);
  attr_flag(n, "saturate", true); /* concerns only 8-bit floats */
  int code = (int)attr_int(n, "output_dtype", 0, 0, INT32_MAX);
  if (!code) code = p.zero ? onnx_type_of(n->narrow, p.zero) : type_onnx_code(TYPE_U8);
  Type precision = attr_int(n, "precision", 0, 0, INT32_MAX) ? attr_type(n, "precision", 0) : p.scale->type;
  n->out[0] = quantized_in(n, n->in[0], p, code, precision == TYPE_F16 ? TYPE_F16 : TYPE_F32);
}

void lower_dequantize(Node *n) {
  Type type = attr_int(n, "output_dtype", 0, 0, INT32_MAX) ? attr_type(n, "output_dtype", 0) : n->in[1]->type;
  REQUIRE(n, type_is_float(type), "attribute 'output_dtype' must name a float type");
  n->out[0] = dequantized(n, n->in[0], read_quantization(n), type);
}

Quantization dynamic_quantization(const Node *n, Tensor *x) {
  Reduction r = reduction_over(n->graph, x->shape, axes_between(0, rank_of(x)), false);
  Expr value = ex_load(x, r.at), zero = ex_like(value, 0);
  Expr lowest = ex_min(load_each(reduce(&r, OP_MIN, value)), zero);
  Expr range = ex_sub(ex_max(load_each(reduce(&r, OP_MAX, value)), zero), lowest);
  Quantization p = {.axis = PER_TENSOR};
  p.scale = tensor_map(TYPE_F32, r.shape, ex_select(ex_equals(range, 0), ex_like(range, 1), ex_over(range, 255)));
  p.zero = filled(TYPE_U8, r.shape, ex_unary(OP_ROUND, ex_clamp(ex_neg(ex_div(lowest, load_each(p.scale))), 0, 255)));
  return p;
}

void lower_dynamic_quantize(Node *n) {
  Quantization p = dynamic_quantization(n, n->in[0]);
  n->out[0] = quantized(n, n->in[0], p, type_onnx_code(TYPE_U8));
  n->out[1] = p.scale;
  n->out[2] = p.zero;
}
