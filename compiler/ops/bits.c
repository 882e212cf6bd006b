/* BitCast, and floats read from their bits. A float16 is a float32 in expressions, so its fields are moved by hand. */
#include "ops/bits.h"

#include "ops/node.h"

enum {
  HALF_SIGN = 0x8000,
  HALF_INFINITY = 0x7c00,
  HALF_SMALLEST_NORMAL = 0x400,
  FRACTION_GAP = 13,
  BIAS_GAP = 127 - 15
};

static Expr shifted(Op direction, Expr x, int by) { return ex_binary(direction, x, ex_like(x, by)); }
static Expr masked(Expr x, int mask) { return ex_and(x, ex_like(x, mask)); }
static Expr is_below(Expr x, double bound) { return ex_lt(x, ex_like(x, bound)); }

static Expr half_from_bits(Expr half) {
  Expr bits = ex_cast(half, TYPE_U32), size = masked(bits, HALF_SIGN - 1);
  Expr rebias =
      ex_select(is_below(size, HALF_INFINITY), ex_like(size, BIAS_GAP << 23), ex_like(size, 2 * BIAS_GAP << 23));
  Expr subnormal = ex_bitcast(ex_times(ex_cast(size, TYPE_F32), 0x1p-24), TYPE_U32);
  Expr wide =
      ex_select(is_below(size, HALF_SMALLEST_NORMAL), subnormal, ex_add(shifted(OP_SHL, size, FRACTION_GAP), rebias));
  return ex_bitcast(ex_or(wide, shifted(OP_SHL, masked(bits, HALF_SIGN), 16)), TYPE_F32);
}

static Expr bits_of_half(Expr x) {
  Expr bits = ex_bitcast(x, TYPE_U32), size = ex_abs(x);
  Expr rebias = ex_select(is_below(size, 0x1p16), ex_like(bits, BIAS_GAP << 10), ex_like(bits, 2 * BIAS_GAP << 10));
  Expr normal = ex_sub(shifted(OP_SHR, masked(bits, INT32_MAX), FRACTION_GAP), rebias), tiny = is_below(size, 0x1p-14);
  Expr subnormal = ex_cast(ex_times(ex_select(tiny, size, ex_like(x, 0)), 0x1p24), TYPE_U32);
  return ex_or(ex_select(tiny, subnormal, normal), masked(shifted(OP_SHR, bits, 16), HALF_SIGN));
}

Expr float_from_bits(Expr bits, Type type) { return type == TYPE_F16 ? half_from_bits(bits) : ex_bitcast(bits, type); }

enum { BFLOAT_GAP = 16 }; /* the bits that it lacks */

Expr bfloat_from_bits(Expr bits) { return ex_bitcast(shifted(OP_SHL, ex_cast(bits, TYPE_I32), BFLOAT_GAP), TYPE_F32); }

Expr rounded_to_bfloat(Expr x) {
  Expr bits = ex_bitcast(x, TYPE_I32), is_odd = masked(shifted(OP_SHR, bits, BFLOAT_GAP), 1);
  Expr raised = ex_add(ex_plus(bits, (1 << (BFLOAT_GAP - 1)) - 1), is_odd);
  return ex_select(ex_is_nan(x), x, ex_bitcast(masked(raised, -(1 << BFLOAT_GAP)), TYPE_F32));
}

void lower_bit_cast(Node *n) {
  Type from = n->in[0]->type, to = attr_type(n, "to", REQUIRED);
  REQUIRE(n, type_size(from) == type_size(to), "%s and %s differ in width", type_name(from), type_name(to));
  Expr x = load_each(n->in[0]);
  if (type_is_float(from) && !type_is_float(to)) x = from == TYPE_F16 ? bits_of_half(x) : ex_bitcast(x, to);
  if (!type_is_float(from) && type_is_float(to)) x = float_from_bits(x, to);
  n->out[0] = filled(to, n->in[0]->shape, x);
}
