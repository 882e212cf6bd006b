/* BitCast, and floats read from their bits. The IR has no reinterpreting cast, so a float is taken apart and put
 * together by scaling with powers of two, which is exact. Only a NaN's sign and payload are lost. */
#include <math.h>

#include "ops/node.h"

typedef struct {
  int fraction, bias; /* the bits after the point, and the exponent's field for 1 */
  Type bits;
} Encoding;

static Encoding encoding_of(Type type) {
  if (type == TYPE_F16) return (Encoding){10, 15, TYPE_U16};
  return type == TYPE_F32 ? (Encoding){23, 127, TYPE_U32} : (Encoding){52, 1023, TYPE_U64};
}

static Expr shifted(Op direction, Expr x, int by) { return ex_binary(direction, x, ex_like(x, by)); }
static Expr low_bits(Expr x, int count) { return ex_and(x, ex_like(x, ldexp(1, count) - 1)); }
static Expr has_bit(Expr x, int bit) { return ex_not(ex_equals(ex_and(x, ex_like(x, bit)), 0)); }

/* x times 2 to the power of `exponent`, from 0 to bias, or divided by that. */
static Expr scaled_by_bits(Expr x, Expr exponent, int bias, int sign) {
  for (int bit = 1; bit <= bias; bit *= 2) x = ex_select(has_bit(exponent, bit), ex_times(x, ldexp(1, sign * bit)), x);
  return x;
}

Expr float_from_bits(Expr bits, Type type) {
  Encoding e = encoding_of(type);
  int width = 8 * type_size(type);
  Expr field = ex_cast(shifted(OP_SHR, shifted(OP_SHL, bits, 1), e.fraction + 1), TYPE_I32);
  Expr fraction = ex_times(ex_cast(low_bits(bits, e.fraction), value_type(type)), ldexp(1, -e.fraction));
  Expr significand = ex_select(ex_equals(field, 0), fraction, ex_plus(fraction, 1));
  Expr exponent = ex_plus(ex_max(field, ex_like(field, 1)), -e.bias);
  Expr finite = ex_select(ex_negative(exponent), scaled_by_bits(significand, ex_neg(exponent), e.bias, -1),
                          scaled_by_bits(significand, exponent, e.bias, 1));
  Expr special = ex_select(ex_equals(fraction, 0), ex_like(fraction, INFINITY), ex_like(fraction, NAN));
  Expr size = ex_select(ex_equals(field, 2 * e.bias + 1), special, finite);
  return ex_select(ex_equals(shifted(OP_SHR, bits, width - 1), 0), size, ex_neg(size));
}

/* A binary search brings the size between 1 and 2, or for a subnormal as near as the exponent reaches. */
static Expr bits_of_float(Expr x, Type type) {
  Encoding e = encoding_of(type);
  Expr size = ex_abs(x), field = ex_number(x->graph, TYPE_I32, e.bias);
  for (int step = (e.bias + 1) / 2; step; step /= 2) {
    Expr large = ex_le(ex_like(x, ldexp(1, step)), size);
    Expr small = ex_and(ex_lt(size, ex_like(x, ldexp(1, 1 - step))), ex_lt(ex_like(field, step), field));
    size = ex_mul(size, ex_select(large, ex_like(x, ldexp(1, -step)),
                                  ex_select(small, ex_like(x, ldexp(1, step)), ex_like(x, 1))));
    field = ex_add(field,
                   ex_select(large, ex_like(field, step), ex_select(small, ex_like(field, -step), ex_like(field, 0))));
  }
  /* The leading 1 carries into the exponent's field, and a subnormal has none. */
  Expr is_finite = ex_lt(size, ex_like(x, 2)),
       significand = ex_select(is_finite, size, ex_select(ex_is_nan(x), ex_like(x, 2.5), ex_like(x, 2)));
  field = ex_select(is_finite, ex_plus(field, -1), ex_like(field, 2 * e.bias - 1));
  Expr bits = ex_add(shifted(OP_SHL, ex_cast(field, e.bits), e.fraction),
                     ex_cast(ex_times(significand, ldexp(1, e.fraction)), e.bits));
  Expr negative = ex_or(ex_negative(x), ex_negative(ex_inverse(x)));
  return ex_or(bits, shifted(OP_SHL, ex_cast(negative, e.bits), 8 * type_size(type) - 1));
}

void lower_bit_cast(Node *n) {
  Type from = n->in[0]->type, to = attr_type(n, "to", REQUIRED);
  REQUIRE(n, type_size(from) == type_size(to), "%s and %s differ in width", type_name(from), type_name(to));
  Expr x = load_each(n->in[0]);
  if (type_is_float(from) && !type_is_float(to)) x = bits_of_float(x, from);
  if (!type_is_float(from) && type_is_float(to)) x = float_from_bits(ex_cast(x, encoding_of(to).bits), to);
  n->out[0] = filled(to, n->in[0]->shape, x);
}
