/* Arithmetic, comparison, logic and casts: one map each. */
#include <float.h>
#include <math.h>

#include "ops/bits.h"
#include "ops/node.h"

static void set_booleans(Node *n, Expr body) { n->out[0] = tensor_map(TYPE_BOOL, common_shape(n), body); }

void lower_unary(Node *n) { set_elements(n, ex_unary((Op)n->variant, element(n, 0))); }
void lower_binary(Node *n) { set_elements(n, ex_binary((Op)n->variant, element(n, 0), element(n, 1))); }
void lower_compare(Node *n) { set_booleans(n, ex_binary((Op)n->variant, element(n, 0), element(n, 1))); }
void lower_compare_swapped(Node *n) { set_booleans(n, ex_binary((Op)n->variant, element(n, 1), element(n, 0))); }
void lower_reciprocal(Node *n) { set_elements(n, ex_inverse(element(n, 0))); }
void lower_is_nan(Node *n) { set_booleans(n, ex_is_nan(element(n, 0))); }
void lower_identity(Node *n) { n->out[0] = n->in[0]; }

void lower_is_inf(Node *n) {
  Expr x = element(n, 0), found = ex_bool(n->graph, false);
  if (attr_flag(n, "detect_negative", true)) found = ex_or(found, ex_equals(x, -INFINITY));
  if (attr_flag(n, "detect_positive", true)) found = ex_or(found, ex_equals(x, INFINITY));
  set_booleans(n, found);
}

void lower_erf(Node *n) {
  Expr x = element(n, 0);
  set_elements(n, ex_cast(ex_unary(OP_ERF, type_is_float(x->type) ? x : ex_cast(x, TYPE_F32)), x->type));
}

void lower_sign(Node *n) {
  Expr x = element(n, 0);
  Expr not_positive = type_is_unsigned(x->type) ? x : ex_select(ex_negative(x), ex_like(x, -1), x);
  set_elements(n, ex_select(ex_lt(ex_like(x, 0), x), ex_like(x, 1), not_positive));
}

void lower_where(Node *n) {
  n->out[0] = tensor_map(n->in[1]->type, common_shape(n), ex_select(element(n, 0), element(n, 1), element(n, 2)));
}

void lower_mod(Node *n) {
  Expr a = element(n, 0), b = element(n, 1);
  bool truncates = attr_flag(n, "fmod", false);
  REQUIRE(n, truncates || !type_is_float(a->type) || n->opset >= 28, "before opset 28, floats need fmod = 1");
  set_elements(n, truncates ? ex_binary(OP_REM, a, b) : ex_floored_mod(a, b));
}

void lower_bit_shift(Node *n) {
  attr_string(n, "direction");
  Expr x = element(n, 0), amount = element(n, 1);
  if (type_is_signed(x->type)) amount = ex_select(ex_negative(amount), ex_like(amount, 64), amount);
  set_elements(n, ex_binary(attr_choice(n, "direction", "LEFT RIGHT") ? OP_SHR : OP_SHL, x, amount));
}

void lower_clip(Node *n) {
  expect_scalar(n, n->in[1], "the minimum");
  expect_scalar(n, n->in[2], "the maximum");
  Expr x = load_each(n->in[0]);
  if (n->opset < 11) x = ex_clamp(x, attr_float(n, "min", -FLT_MAX), attr_float(n, "max", FLT_MAX));
  if (n->in[1]) x = ex_max(x, load_scalar(n->in[1]));
  if (n->in[2]) x = ex_min(x, load_scalar(n->in[2]));
  n->out[0] = tensor_map(n->in[0]->type, n->in[0]->shape, x);
}

/* By squaring, since a float's pow is not exact. Past 63 only 0, 1 and -1 have a power that fits, so parity is enough.
 */
static Expr integer_power(Expr base, Expr exponent) {
  Expr odd = ex_and(exponent, ex_like(exponent, 1)), result = ex_like(base, 1), square = base;
  Expr small = ex_and(ex_not(ex_negative(exponent)), ex_lt(exponent, ex_like(exponent, 64)));
  Expr bits = ex_select(small, exponent, ex_plus(odd, 62));
  for (int bit = 1; bit < 64; bit *= 2, square = ex_square(square))
    result = ex_select(ex_equals(ex_and(bits, ex_like(bits, bit)), 0), result, ex_mul(result, square));
  Expr fraction = ex_and(ex_negative(exponent), ex_not(ex_equals(ex_abs(base), 1)));
  return ex_select(fraction, ex_like(base, 0), result);
}

static Expr power(Expr base, Expr exponent) {
  if (type_is_float(base->type)) return ex_binary(OP_POW, base, ex_cast(exponent, base->type));
  if (!type_is_float(exponent->type)) return integer_power(base, exponent);
  Expr whole = integer_power(base, ex_cast(ex_cast(exponent, TYPE_INDEX), TYPE_I64));
  Expr other = ex_cast(ex_binary(OP_POW, ex_cast(base, exponent->type), exponent), base->type);
  return ex_select(ex_eq(exponent, ex_floor(exponent)), whole, other);
}

void lower_pow(Node *n) {
  Expr base = element(n, 0);
  bool fixed = type_is_float(base->type) && n->in[1]->constant && tensor_elements(n->in[1]) == 1;
  set_elements(n, fixed ? ex_power(base, constant_number(n, n->in[1], "the exponent", 0)) : power(base, element(n, 1)));
}

/* Any number of operands, as a tree of maps. */
static Expr combine_all(Tensor *const *parts, int count, Op op, Shape shape) {
  Coords at = coords_over(parts[0]->graph, shape);
  int group = (int)ceil_div(count, MAX_OPERANDS);
  Expr result = NULL;
  for (int i = 0; i < count; i += group) {
    Tensor *part = parts[i];
    if (group > 1)
      part =
          tensor_map(value_type(part->type), shape, combine_all(parts + i, (int)min_i64(group, count - i), op, shape));
    result = result ? ex_binary(op, result, load_broadcast(part, at)) : load_broadcast(part, at);
  }
  return result;
}

static Expr combine_operands(const Node *n, Op op) {
  for (int i = 1; n->opset < 8 && i < n->inputs; i++) expect_shape(n, n->in[i], "an operand", n->in[0]->shape);
  return combine_all(n->in, n->inputs, op, common_shape(n));
}

void lower_variadic(Node *n) { set_elements(n, combine_operands(n, (Op)n->variant)); }
void lower_mean(Node *n) { set_elements(n, ex_over(combine_operands(n, OP_ADD), n->inputs)); }

/* Both attributes concern only 8-bit floats. The map is made even for the same type, as x may be marked narrow. */
static void cast_to(Node *n, Type type) {
  attr_flag(n, "saturate", true);
  attr_choice(n, "round_mode", "up down nearest");
  Tensor *x = n->in[0];
  n->out[0] = narrow_type(n->narrow, x) ? filled(type, x->shape, load_each(x)) : converted(x, type);
}

void lower_cast(Node *n) {
  bool to_bfloat = attr_int(n, "to", REQUIRED, 0, INT32_MAX) == ONNX_BFLOAT16;
  cast_to(n, to_bfloat ? TYPE_F32 : attr_type(n, "to", REQUIRED));
  if (to_bfloat) n->out[0] = tensor_map(TYPE_F32, n->out[0]->shape, rounded_to_bfloat(load_each(n->out[0])));
}

void lower_cast_like(Node *n) { cast_to(n, n->in[1]->type); }

void lower_dropout(Node *n) {
  expect_scalar(n, n->in[1], "the ratio");
  double ratio = attr_float(n, "ratio", 0.5);
  bool training = n->in[2] && constant_int(n, n->in[2], "training_mode");
  if (n->in[1] && (training || n->in[1]->constant)) ratio = constant_number(n, n->in[1], "the ratio", 0);
  REQUIRE(n, !training || ratio == 0, "training mode is not supported" EXPORT_FOR_INFERENCE);
  REQUIRE(n, ratio >= 0 && ratio <= 1, "the ratio is %g, but must be from 0 to 1", ratio);
  n->out[0] = n->in[0];
  if (n->outputs > 1)
    n->out[1] = filled(n->opset < 10 ? n->in[0]->type : TYPE_BOOL, n->in[0]->shape, ex_bool(n->graph, true));
}
