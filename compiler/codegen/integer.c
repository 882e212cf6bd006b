/* Integer operators and casts, with the meaning that ir/expr.h gives them where C leaves it undefined. */
#include "codegen/operation.h"

#include "ir/scalar.h"

static bool is_small(Type type) { return type_is_integer(type) && type_size(type) < 4; }

static const char *convert(const Operation *o, const char *x) {
  const char *type = spell_type(o->ctx, held_type(o->e), o->lanes);
  return format(o->ctx, o->lanes > 1 ? "convert_%s(%s)" : "((%s)%s)", type, x);
}

static const char *constant(const Operation *o, long long value) {
  return format(o->ctx, "(%s)(%lld)", spell_type(o->ctx, held_type(o->e), o->lanes), value);
}

/* An int cut down to the range of the result's type. */
static const char *wrapped(const Operation *o, const char *x) {
  if (!is_small(o->e->type)) return x;
  int spare_bits = 32 - 8 * type_size(o->e->type);
  if (type_is_unsigned(o->e->type)) return format(o->ctx, "(%s & %u)", x, UINT32_MAX >> spare_bits);
  return format(o->ctx, "((%s << %d) >> %d)", x, spare_bits, spare_bits);
}

static bool always_fits(Type from, Type to) {
  return is_small(from) && type_size(from) < type_size(to) && (type_is_unsigned(from) || type_is_signed(to));
}

const char *spell_cast(const Operation *o) {
  Expr x = o->e->arg[0];
  const char *a = o->a;
  if (x->type == TYPE_BOOL && o->lanes > 1) a = spell_zeros_and_ones(o->ctx, a, o->lanes);
  if (o->e->type == TYPE_INDEX) {
    long long limit = INDEX_SATURATION;
    if (x->type == TYPE_U64) return format(o->ctx, "((long)min(%s, %lldUL))", a, limit);
    if (type_is_float(x->type)) a = format(o->ctx, "convert_long_sat(%s)", a);
    if (o->e->hi == limit) return format(o->ctx, "clamp(%s, -%lldL, %lldL)", a, limit, limit);
  }
  if (held_type(o->e) != held_type(x)) a = convert(o, a);
  return always_fits(x->type, o->e->type) ? a : wrapped(o, a);
}

/* Signed overflow is undefined in C, so it is done without a sign. */
static const char *wrapping(const Operation *o, const char *a, const char *symbol, const char *b) {
  if (type_is_unsigned(held_type(o->e)) || o->e->type == TYPE_INDEX) return format(o->ctx, "(%s %s %s)", a, symbol, b);
  const char *type = spell_type(o->ctx, held_type(o->e), o->lanes);
  return wrapped(o, format(o->ctx, "as_%s(as_u%s(%s) %s as_u%s(%s))", type, type, a, symbol, type, b));
}

/* A divisor of 0 or -1 can trap, and both branches of a vector's select are computed, so those become 1. The quotient
 * by either is a * b, and the remainder 0. */
static const char *spell_division(const Operation *o) {
  Expr divisor = o->e->arg[1];
  const char *symbol = o->e->op == OP_DIV ? "/" : "%";
  if (ex_is_const(divisor) && divisor->value.i > 0) return spell_infix(o, symbol);
  bool is_signed = type_is_signed(held_type(o->e));
  const char *unsafe = format(o->ctx, is_signed ? "((%s == 0) | (%s == -1))" : "%s == 0", o->b, o->b);
  const char *special = o->e->op == OP_DIV && is_signed ? wrapping(o, o->a, "*", o->b) : constant(o, 0);
  const char *safe_divisor = spell_choice(o, unsafe, constant(o, 1), o->b);
  return spell_choice(o, unsafe, special, format(o->ctx, "%s %s %s", o->a, symbol, safe_divisor));
}

static const char *spell_floor_division(const Operation *o) {
  Context *ctx = o->ctx;
  Expr x = o->e->arg[0];
  long long c = o->e->arg[1]->value.i;
  bool quotient = o->e->op == OP_FLOORDIV, long_divisor = c > INT32_MAX;
  const char *a = long_divisor ? format(ctx, "((long)%s)", o->a) : o->a;
  bool power_of_two = !(c & (c - 1));
  if (power_of_two && quotient) return format(ctx, "(%s >> %d)", a, __builtin_ctzll((uint64_t)c));
  if (power_of_two) return format(ctx, "(%s & %lld)", a, c - 1);
  if (x->lo >= 0) {
    const char *type = spell_type(ctx, long_divisor ? TYPE_I64 : held_type(x), o->lanes);
    return format(ctx, "as_%s(as_u%s(%s) %c %lldU)", type, type, a, quotient ? '/' : '%', c);
  }
  if (quotient)
    return spell_choice(o, format(ctx, "%s < 0", a), format(ctx, "(%s + 1) / %lld - 1", a, c),
                        format(ctx, "%s / %lld", a, c));
  const char *rest = format(ctx, "%s %% %lld", a, c);
  return spell_choice(o, format(ctx, "%s < 0", rest), format(ctx, "%s + %lld", rest, c), rest);
}

/* OpenCL takes the count modulo the width. */
static const char *spell_shift(const Operation *o) {
  Expr count = o->e->arg[1];
  int bits = 8 * type_size(o->e->type == TYPE_INDEX ? held_type(o->e) : o->e->type);
  const char *shifted = wrapped(o, spell_infix(o, o->e->op == OP_SHL ? "<<" : ">>"));
  if (ex_is_const(count) && (uint64_t)count->value.i < (uint64_t)bits) return shifted;
  bool keeps_sign = o->e->op == OP_SHR && !type_is_unsigned(o->e->type);
  const char *beyond = keeps_sign ? format(o->ctx, "%s >> %d", o->a, bits - 1) : constant(o, 0);
  return spell_choice(o, format(o->ctx, "(%s & ~%s) == 0", o->b, constant(o, bits - 1)), shifted, beyond);
}

const char *spell_integer(const Operation *o) {
  Context *ctx = o->ctx;
  switch (o->e->op) {
  case OP_NEG: return wrapping(o, constant(o, 0), "-", o->a);
  case OP_ABS: return spell_choice(o, format(ctx, "%s < 0", o->a), wrapping(o, constant(o, 0), "-", o->a), o->a);
  case OP_NOT: return wrapped(o, format(ctx, o->e->type == TYPE_BOOL && o->lanes == 1 ? "(!%s)" : "(~%s)", o->a));
  case OP_ADD: return wrapping(o, o->a, "+", o->b);
  case OP_SUB: return wrapping(o, o->a, "-", o->b);
  case OP_MUL: return wrapping(o, o->e->type == TYPE_INDEX ? convert(o, o->a) : o->a, "*", o->b);
  case OP_DIV:
  case OP_REM: return spell_division(o);
  case OP_FLOORDIV:
  case OP_FLOORMOD: return spell_floor_division(o);
  case OP_MIN: return spell_choice(o, format(ctx, "%s < %s", o->a, o->b), o->a, o->b);
  case OP_MAX: return spell_choice(o, format(ctx, "%s > %s", o->a, o->b), o->a, o->b);
  case OP_SHL:
  case OP_SHR: return spell_shift(o);
  case OP_AND: return spell_infix(o, "&");
  case OP_OR: return spell_infix(o, "|");
  case OP_XOR: return spell_infix(o, "^");
  default: fail(ctx, "internal error: %s of integers", op_name(o->e->op));
  }
}
