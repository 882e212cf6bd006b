#include "codegen/spelling.h"

#include "ir/scalar.h"
#include <math.h>
#include <string.h>

const char *spell_vector(Context *ctx, const char *scalar, int lanes) {
  return lanes > 1 ? format(ctx, "%s%d", scalar, lanes) : scalar;
}

static bool is_small(Type type) { return type_is_integer(type) && type_size(type) < 4; }

const char *spell_register(Type type) {
  return type == TYPE_BOOL || is_small(type) ? "int" : type_opencl_name(value_type(type));
}

const char *spell_scalar_type(Expr e) {
  return e->type != TYPE_INDEX ? spell_register(e->type) : e->lo >= INT32_MIN && e->hi <= INT32_MAX ? "int" : "long";
}

const char *spell_memory_type(Type type) { return type == TYPE_F16 ? "ushort" : type_opencl_name(type); }

static const char *spell_float(Context *ctx, double x, bool single) {
  if (!isfinite(x))
    return format(ctx, "(%s%s)", single ? "" : "(double)", isnan(x) ? "NAN" : x < 0 ? "-INFINITY" : "INFINITY");
  const char *digits = format(ctx, "%.*g", single ? 9 : 17, x);
  digits = format(ctx, "%s%s%s", digits, strpbrk(digits, ".e") ? "" : ".0", single ? "f" : "");
  return signbit(x) ? format(ctx, "(%s)", digits) : digits;
}

const char *spell_constant(Context *ctx, Expr e) {
  if (type_is_float(e->type)) return spell_float(ctx, e->value.f, e->type == TYPE_F32);
  const char *type = spell_scalar_type(e), *suffix = strstr(type, "long") ? "L" : "";
  long long value = e->value.i;
  if (*type == 'u') return format(ctx, "%lluU%s", (unsigned long long)value, suffix);
  if (value == (*suffix ? INT64_MIN : INT32_MIN)) return format(ctx, "(%lld%s - 1)", value + 1, suffix);
  return format(ctx, value < 0 ? "(%lld%s)" : "%lld%s", value, suffix);
}

bool repeats_operands(Expr e) {
  bool integer = !type_is_float(e->type);
  return e->op == OP_MIN || e->op == OP_MAX || e->op == OP_SHL || e->op == OP_SHR || e->op == OP_FLOORDIV ||
         e->op == OP_FLOORMOD || (integer && (e->op == OP_DIV || e->op == OP_REM || e->op == OP_ABS));
}

typedef struct {
  Context *ctx;
  Expr e;
  int lanes;
  const char *a, *b;
} Spelling;

static const char *convert(const Spelling *s, const char *scalar, const char *x) {
  return s->lanes > 1 ? format(s->ctx, "convert_%s%d(%s)", scalar, s->lanes, x) : format(s->ctx, "((%s)%s)", scalar, x);
}

static const char *constant(const Spelling *s, const char *scalar, long long value) {
  return format(s->ctx, "(%s)(%lld)", spell_vector(s->ctx, scalar, s->lanes), value);
}

static const char *choose(const Spelling *s, const char *condition, const char *a, const char *b) {
  return format(s->ctx, s->lanes > 1 ? "CHOOSE(%s, %s, %s)" : "(%s ? %s : %s)", condition, a, b);
}

static const char *wrapped(const Spelling *s, const char *x) {
  int spare = 32 - 8 * type_size(s->e->type);
  if (!is_small(s->e->type)) return x;
  if (type_is_unsigned(s->e->type)) return format(s->ctx, "(%s & %u)", x, UINT32_MAX >> spare);
  return format(s->ctx, "((%s << %d) >> %d)", x, spare, spare);
}

static const char *spell_cast(const Spelling *s) {
  Expr x = s->e->arg[0];
  const char *to = spell_scalar_type(s->e), *a = s->a;
  long long limit = INDEX_SATURATION;
  if (x->type == TYPE_BOOL && s->lanes > 1) a = format(s->ctx, "(-%s)", a);
  if (s->e->type == TYPE_INDEX && x->type == TYPE_U64) return format(s->ctx, "((long)min(%s, %lldUL))", a, limit);
  if (s->e->type == TYPE_INDEX && type_is_float(x->type)) a = format(s->ctx, "convert_long_sat(%s)", a);
  if (s->e->type == TYPE_INDEX && s->e->hi == limit) return format(s->ctx, "clamp(%s, -%lldL, %lldL)", a, limit, limit);
  if (strcmp(to, spell_scalar_type(x)) != 0) a = convert(s, to, a);
  return is_small(x->type) && type_size(x->type) < type_size(s->e->type) &&
                 (type_is_unsigned(x->type) || type_is_signed(s->e->type))
             ? a
             : wrapped(s, a);
}

/* Signed overflow is undefined in C, so it is done without a sign. */
static const char *wrapping(const Spelling *s, const char *a, const char *symbol, const char *b) {
  const char *type = spell_vector(s->ctx, spell_scalar_type(s->e), s->lanes);
  if (*type == 'u' || s->e->type == TYPE_INDEX) return format(s->ctx, "(%s %s %s)", a, symbol, b);
  return wrapped(s, format(s->ctx, "as_%s(as_u%s(%s) %s as_u%s(%s))", type, type, a, symbol, type, b));
}

/* Both branches of a vector's select are computed, so the divisor itself is made safe. */
static const char *spell_integer_division(const Spelling *s) {
  Expr divisor = s->e->arg[1];
  const char *type = spell_scalar_type(s->e), *zero = constant(s, type, 0), *a = s->a, *b = s->b;
  char symbol = s->e->op == OP_DIV ? '/' : '%';
  if (ex_is_const(divisor) && divisor->value.i > 0) return format(s->ctx, "(%s %c %s)", a, symbol, b);
  const char *unsafe = format(s->ctx, *type == 'u' ? "%s == 0" : "((%s == 0) | (%s == -1))", b, b);
  const char *special = symbol == '%' || *type == 'u' ? zero : wrapping(s, a, "*", b);
  return choose(s, unsafe, special, format(s->ctx, "%s %c %s", a, symbol, choose(s, unsafe, constant(s, type, 1), b)));
}

static const char *spell_floor_division(const Spelling *s) {
  Expr x = s->e->arg[0];
  long long c = s->e->arg[1]->value.i;
  const char *type = spell_vector(s->ctx, c > INT32_MAX ? "long" : spell_scalar_type(x), s->lanes), *a = s->a;
  bool quotient = s->e->op == OP_FLOORDIV;
  if (c > INT32_MAX) a = format(s->ctx, "((long)%s)", a);
  if (!(c & (c - 1)))
    return quotient ? format(s->ctx, "(%s >> %d)", a, __builtin_ctzll((uint64_t)c))
                    : format(s->ctx, "(%s & %lld)", a, c - 1);
  if (x->lo >= 0) return format(s->ctx, "as_%s(as_u%s(%s) %c %lldU)", type, type, a, quotient ? '/' : '%', c);
  if (quotient)
    return choose(s, format(s->ctx, "%s < 0", a), format(s->ctx, "(%s + 1) / %lld - 1", a, c),
                  format(s->ctx, "%s / %lld", a, c));
  const char *rest = format(s->ctx, "%s %% %lld", a, c);
  return choose(s, format(s->ctx, "%s < 0", rest), format(s->ctx, "%s + %lld", rest, c), rest);
}

/* OpenCL takes the count modulo the width. */
static const char *spell_shift(const Spelling *s) {
  const char *type = spell_scalar_type(s->e);
  int bits = s->e->type == TYPE_INDEX && *type == 'i' ? 32 : 8 * type_size(s->e->type);
  const char *shifted = wrapped(s, format(s->ctx, "(%s %s %s)", s->a, s->e->op == OP_SHL ? "<<" : ">>", s->b));
  if (ex_is_const(s->e->arg[1]) && (uint64_t)s->e->arg[1]->value.i < (uint64_t)bits) return shifted;
  bool keeps_sign = s->e->op == OP_SHR && !type_is_unsigned(s->e->type);
  const char *beyond = keeps_sign ? format(s->ctx, "%s >> %d", s->a, bits - 1) : constant(s, type, 0);
  return choose(s, format(s->ctx, "(%s & ~%s) == 0", s->b, constant(s, type, bits - 1)), shifted, beyond);
}

static const char *spell_integer(const Spelling *s) {
  const char *zero = constant(s, spell_scalar_type(s->e), 0);
  switch (s->e->op) {
  case OP_NEG: return wrapping(s, zero, "-", s->a);
  case OP_ABS: return choose(s, format(s->ctx, "%s < 0", s->a), wrapping(s, zero, "-", s->a), s->a);
  case OP_NOT: return wrapped(s, format(s->ctx, "(%c%s)", s->e->type == TYPE_BOOL && s->lanes == 1 ? '!' : '~', s->a));
  case OP_ADD: return wrapping(s, s->a, "+", s->b);
  case OP_SUB: return wrapping(s, s->a, "-", s->b);
  case OP_MUL:
    return wrapping(s, s->e->type == TYPE_INDEX ? convert(s, spell_scalar_type(s->e), s->a) : s->a, "*", s->b);
  case OP_DIV:
  case OP_REM: return spell_integer_division(s);
  case OP_FLOORDIV:
  case OP_FLOORMOD: return spell_floor_division(s);
  case OP_MIN:
  case OP_MAX: return choose(s, format(s->ctx, "%s %c %s", s->a, s->e->op == OP_MIN ? '<' : '>', s->b), s->a, s->b);
  case OP_SHL:
  case OP_SHR: return spell_shift(s);
  default: return format(s->ctx, "(%s %c %s)", s->a, s->e->op == OP_AND ? '&' : s->e->op == OP_OR ? '|' : '^', s->b);
  }
}

/* fmin() and fmax() drop a NaN. A comparison with one fails, which picks the operand that can be it. */
static const char *spell_extreme(const Spelling *s) {
  char beats = s->e->op == OP_MIN ? '<' : '>';
  if (ex_is_const(s->e->arg[1]) && !isnan(s->e->arg[1]->value.f))
    return choose(s, format(s->ctx, "%s %c %s", s->b, beats, s->a), s->b, s->a);
  return choose(s, format(s->ctx, "((%s %c %s) | (%s != %s))", s->b, beats, s->a, s->b, s->b), s->b, s->a);
}

static const char *spell_real(const Plan *plan, const Spelling *s) {
  Op op = s->e->op;
  bool single = s->e->type == TYPE_F32;
  switch (op) {
  case OP_NEG: return format(s->ctx, "NEGATE(%s)", s->a);
  case OP_ABS: return format(s->ctx, "fabs(%s)", s->a);
  case OP_ADD:
  case OP_SUB:
  case OP_MUL: return format(s->ctx, "(%s %c %s)", s->a, op == OP_ADD ? '+' : op == OP_SUB ? '-' : '*', s->b);
  case OP_DIV: return format(s->ctx, "(%s / %s)", s->a, s->b);
  case OP_EXACT_DIV: return format(s->ctx, "exact_div_%d(%s, %s)", s->lanes, s->a, s->b);
  case OP_EXACT_SQRT: return format(s->ctx, "exact_sqrt_%d(%s)", s->lanes, s->a);
  case OP_REM:
  case OP_POW: return format(s->ctx, "%s(%s, %s)", op == OP_REM ? "fmod" : "pow", s->a, s->b);
  case OP_MIN:
  case OP_MAX:
    return single && plan->machine.capability ? format(s->ctx, "%s_%d(%s, %s)", op_name(op), s->lanes, s->a, s->b)
                                              : spell_extreme(s);
  default:
    if (single && (op == OP_EXP || op == OP_ERF || op == OP_TANH || op == OP_ROUND_HALF))
      return format(s->ctx, "%s_%d(%s)", op_name(op), s->lanes, s->a);
    return format(s->ctx, "%s(%s)", op_name(op), s->a);
  }
}

static bool is_zero(Expr e) { return ex_is_const(e) && e->value.f == 0; }

/* Where a driver knows the lane, it knows the outcome of a guard or of a choice by position. */
static bool may_fold_to_zero(Expr e) {
  if (e->op == OP_SELECT) return may_fold_to_zero(e->arg[1]) || may_fold_to_zero(e->arg[2]);
  return is_zero(e) || (e->op == OP_LOAD && !ex_is_const(load_guard(e)));
}

/* Launches have one dimension, so this changes no bit; but no compiler knows that. */
static const char *hidden(const Spelling *s, const char *x, int lanes) {
  const char *type = spell_scalar_type(s->e);
  const char *words = spell_vector(s->ctx, "uint", strcmp(type, "double") ? lanes : 2);
  return format(s->ctx, "as_%s(as_%s(%s) | (uint)get_group_id(1))", spell_vector(s->ctx, type, lanes), words, x);
}

/* Mesa takes x / 0, 0 / x and x * 0 for 0 wherever it can see the zero, though each may be infinite or NaN. And a
 * compiler turns x * -1, x / -1 and -0 - x into the negation that NEGATE avoids. */
static bool misleads_a_driver(Op op, Expr operand) {
  bool minus_one = ex_is_const(operand) && operand->value.f == -1;
  if (op == OP_DIV) return may_fold_to_zero(operand) || minus_one;
  if (op == OP_MUL) return is_zero(operand) || minus_one;
  return op == OP_SUB && is_zero(operand) && signbit(operand->value.f);
}

static void hide_constants(Spelling *s) {
  const char **operands[] = {&s->a, &s->b};
  bool stays_scalar = s->e->op != OP_DIV && s->e->type == TYPE_F32; /* as hook.c leaves such a constant */
  for (int i = 0; i < s->e->count && i < COUNT_OF(operands); i++)
    if (misleads_a_driver(s->e->op, s->e->arg[i])) *operands[i] = hidden(s, *operands[i], stays_scalar ? 1 : s->lanes);
}

const char *spell_operator(const Plan *plan, Expr e, int lanes, const char *const *operands, bool rough_division) {
  static const char *const comparisons[] = {"<", "<=", "==", "!="};
  Spelling s = {plan->graph->ctx, e, lanes, operands[0], operands[e->count > 1]};
  if (type_is_float(e->type) && !plan->machine.cpu && !plan->machine.capability) hide_constants(&s);
  if (e->op == OP_SELECT) return choose(&s, s.a, s.b, operands[2]);
  if (e->op == OP_CAST) return spell_cast(&s);
  if (e->op == OP_DIV && e->type == TYPE_F32 && rough_division)
    return format(s.ctx, "divide_%d(%s, %s)", lanes, s.a, s.b);
  if (e->op == OP_BITCAST) return format(s.ctx, "as_%s(%s)", spell_vector(s.ctx, spell_scalar_type(e), lanes), s.a);
  if (e->op >= OP_LT && e->op <= OP_NE) {
    bool masks = e->arg[0]->type == TYPE_BOOL && lanes > 1; /* where true is the lesser */
    return format(s.ctx, "(%s %s %s)", masks ? s.b : s.a, comparisons[e->op - OP_LT], masks ? s.a : s.b);
  }
  return type_is_float(e->type) ? spell_real(plan, &s) : spell_integer(&s);
}
