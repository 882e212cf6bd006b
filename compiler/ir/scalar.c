#include "ir/scalar.h"

#include <math.h>

static Scalar integer(int64_t i) { return (Scalar){.i = i}; }

Scalar scalar_fit(Type type, Scalar x) {
  switch (type) {
  case TYPE_BOOL: return integer(x.i != 0);
  case TYPE_I8: return integer((int8_t)x.i);
  case TYPE_I16: return integer((int16_t)x.i);
  case TYPE_I32: return integer((int32_t)x.i);
  case TYPE_U8: return integer((uint8_t)x.i);
  case TYPE_U16: return integer((uint16_t)x.i);
  case TYPE_U32: return integer((uint32_t)x.i);
  case TYPE_F16: return (Scalar){.f = half_to_float(half_from_float((float)x.f))};
  case TYPE_F32: return (Scalar){.f = (float)x.f};
  default: return x;
  }
}

static int64_t truncate_float(double x, Type to) {
  if (to == TYPE_BOOL) return x != 0;
  if (isnan(x)) return 0;
  if (to == TYPE_U64 && x >= 0x1p63) return x >= 0x1p64 ? -1 : (int64_t)(uint64_t)x;
  return x >= 0x1p63 ? INT64_MAX : x < -0x1p63 ? INT64_MIN : (int64_t)x;
}

Scalar scalar_cast(Type to, Type from, Scalar x) {
  if (type_is_float(from) && !type_is_float(to)) x.i = truncate_float(x.f, to);
  if (!type_is_float(from) && to == TYPE_F64) x.f = from == TYPE_U64 ? (double)(uint64_t)x.i : (double)x.i;
  if (!type_is_float(from) && type_is_float(to) && to != TYPE_F64)
    x.f = from == TYPE_U64 ? (float)(uint64_t)x.i : (float)x.i;
  if (to != TYPE_INDEX) return scalar_fit(to, x);
  if (from == TYPE_U64 && x.i < 0) return integer(INDEX_SATURATION);
  return integer(max_i64(-INDEX_SATURATION, min_i64(x.i, INDEX_SATURATION)));
}

Scalar scalar_bitcast(Type to, Type from, Scalar x) {
  union {
    float f;
    uint32_t bits;
  } word = {.bits = (uint32_t)x.i};
  if (to == TYPE_F32) return (Scalar){.f = word.f};
  if (from != TYPE_F32) return x;
  word.f = (float)x.f;
  return scalar_fit(to, integer(word.bits));
}

static double float_apply(Op op, double a, double b) {
  static double (*const library[])(double) = {
      [OP_ABS] = fabs,    [OP_FLOOR] = floor, [OP_CEIL] = ceil,   [OP_ROUND] = rint, [OP_SQRT] = sqrt, [OP_EXP] = exp,
      [OP_EXPM1] = expm1, [OP_LOG] = log,     [OP_LOG1P] = log1p, [OP_ERF] = erf,    [OP_SIN] = sin,   [OP_COS] = cos,
      [OP_TAN] = tan,     [OP_ASIN] = asin,   [OP_ACOS] = acos,   [OP_ATAN] = atan,  [OP_SINH] = sinh, [OP_COSH] = cosh,
      [OP_TANH] = tanh,   [OP_ASINH] = asinh, [OP_ACOSH] = acosh, [OP_ATANH] = atanh};
  switch (op) {
  case OP_ROUND_HALF: return half_to_float(half_from_float((float)a));
  case OP_NEG: return -a;
  case OP_ADD: return a + b;
  case OP_SUB: return a - b;
  case OP_MUL: return a * b;
  case OP_DIV:
  case OP_EXACT_DIV: return a / b;
  case OP_EXACT_SQRT: return sqrt(a);
  case OP_REM: return fmod(a, b);
  case OP_POW: return pow(a, b);
  case OP_MIN: return a < b || isnan(a) ? a : b;
  case OP_MAX: return a > b || isnan(a) ? a : b;
  default: return (int)op < COUNT_OF(library) && library[op] ? library[op](a) : NAN;
  }
}

static bool integer_less(Type type, int64_t a, int64_t b) {
  return type == TYPE_U64 ? (uint64_t)a < (uint64_t)b : a < b;
}

/* In unsigned arithmetic, which wraps. */
static uint64_t integer_apply(Op op, Type type, int64_t a, int64_t b) {
  uint64_t x = (uint64_t)a, y = (uint64_t)b, bits = 8 * (uint64_t)type_size(type);
  bool is_unsigned = type_is_unsigned(type);
  switch (op) {
  case OP_NEG: return -x;
  case OP_NOT: return type == TYPE_BOOL ? !x : ~x;
  case OP_ABS: return !is_unsigned && a < 0 ? -x : x;
  case OP_ADD: return x + y;
  case OP_SUB: return x - y;
  case OP_MUL: return x * y;
  case OP_DIV: return !b ? 0 : is_unsigned ? x / y : b == -1 ? -x : (uint64_t)(a / b);
  case OP_REM: return !b ? 0 : is_unsigned ? x % y : b == -1 ? 0 : (uint64_t)(a % b);
  case OP_FLOORDIV: return (uint64_t)floor_div(a, b);
  case OP_FLOORMOD: return (uint64_t)floor_mod(a, b);
  case OP_SIZE_DIV: return (uint64_t)floor_div(a, max_i64(b, 1));
  case OP_SIZE_MOD: return (uint64_t)floor_mod(a, max_i64(b, 1));
  case OP_MIN: return integer_less(type, a, b) ? x : y;
  case OP_MAX: return integer_less(type, a, b) ? y : x;
  case OP_AND: return x & y;
  case OP_OR: return x | y;
  case OP_XOR: return x ^ y;
  case OP_SHL: return y < bits ? x << y : 0;
  case OP_SHR: return is_unsigned ? (y < bits ? x >> y : 0) : (uint64_t)(a >> (y < bits ? y : bits - 1));
  default: return x; /* rounding an integer */
  }
}

Scalar scalar_apply(Op op, Type type, Scalar a, Scalar b) {
  bool real = type_is_float(type);
  switch (op) {
  case OP_LT: return integer(real ? a.f < b.f : integer_less(type, a.i, b.i));
  case OP_LE: return integer(real ? a.f <= b.f : !integer_less(type, b.i, a.i));
  case OP_EQ: return integer(real ? a.f == b.f : a.i == b.i);
  case OP_NE: return integer(real ? a.f != b.f : a.i != b.i);
  default:
    return scalar_fit(type, real ? (Scalar){.f = float_apply(op, a.f, b.f)}
                                 : integer((int64_t)integer_apply(op, type, a.i, b.i)));
  }
}
