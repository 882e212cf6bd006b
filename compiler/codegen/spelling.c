#include "codegen/operation.h"

#include <math.h>

Type held_type(Expr e) {
  if (e->type != TYPE_INDEX) return register_type(e->type);
  return e->lo >= INT32_MIN && e->hi <= INT32_MAX ? TYPE_I32 : TYPE_I64;
}

const char *spell_type(Context *ctx, Type type, int lanes) {
  return lanes > 1 ? format(ctx, "%s%d", type_opencl_name(type), lanes) : type_opencl_name(type);
}

const char *spell_memory_type(Type type) { return type_opencl_name(type == TYPE_F16 ? TYPE_U16 : type); }

static const char *spell_float(Context *ctx, double x, Type type) {
  bool single = type == TYPE_F32;
  if (!isfinite(x)) {
    const char *name = isnan(x) ? "NAN" : "INFINITY";
    return format(ctx, "(%s%s%s)", single ? "" : "(double)", x < 0 ? "-" : "", name);
  }
  const char *digits = format(ctx, "%.*g", single ? 9 : 17, x); /* as many as tell any two apart */
  digits = format(ctx, "%s%s%s", digits, strpbrk(digits, ".e") ? "" : ".0", single ? "f" : "");
  return signbit(x) ? format(ctx, "(%s)", digits) : digits;
}

const char *spell_constant(Context *ctx, Expr e) {
  Type type = held_type(e);
  if (type_is_float(type)) return spell_float(ctx, e->value.f, type);
  const char *suffix = type_size(type) == 8 ? "L" : "";
  long long value = e->value.i;
  if (type_is_unsigned(type)) return format(ctx, "%lluU%s", (unsigned long long)value, suffix);
  bool is_lowest = value == (type == TYPE_I64 ? INT64_MIN : INT32_MIN); /* whose digits alone would not fit */
  if (is_lowest) return format(ctx, "(%lld%s - 1)", value + 1, suffix);
  return format(ctx, value < 0 ? "(%lld%s)" : "%lld%s", value, suffix);
}

/* A minus sign would do, but Oclgrind takes what clang makes of it for 255. */
const char *spell_zeros_and_ones(Context *ctx, const char *bools, int lanes) {
  return format(ctx, "CHOOSE(%s, (int%d)1, (int%d)0)", bools, lanes, lanes);
}

bool repeats_operands(Expr e) {
  switch (e->op) {
  case OP_MIN:
  case OP_MAX:
  case OP_SHL:
  case OP_SHR:
  case OP_FLOORDIV:
  case OP_FLOORMOD: return true;
  case OP_DIV:
  case OP_REM:
  case OP_ABS: return !type_is_float(e->type);
  default: return false;
  }
}

bool takes_scalar(Expr e, int operand) {
  if (e->op == OP_SELECT) return operand == 0;
  return e->type == TYPE_F32 && (e->op == OP_ADD || e->op == OP_SUB || e->op == OP_MUL);
}

static const char *spell_comparison(Operation o) {
  static const char *const symbols[] = {[OP_LT] = "<", [OP_LE] = "<=", [OP_EQ] = "==", [OP_NE] = "!="};
  bool true_is_lesser = o.e->arg[0]->type == TYPE_BOOL && o.lanes > 1;
  if (true_is_lesser) o = (Operation){o.ctx, o.e, o.lanes, o.b, o.a};
  return spell_infix(&o, symbols[o.e->op]);
}

const char *spell_operator(const Plan *plan, Expr e, int lanes, const char *const *operands) {
  Operation o = {plan->graph->ctx, e, lanes, operands[0], operands[e->count > 1]};
  if (e->op == OP_SELECT) return spell_choice(&o, o.a, o.b, operands[2]);
  if (e->op == OP_CAST) return spell_cast(&o);
  if (e->op == OP_BITCAST) return format(o.ctx, "as_%s(%s)", spell_type(o.ctx, held_type(e), lanes), o.a);
  if (op_has(e->op, TRAIT_COMPARES)) return spell_comparison(o);
  return type_is_float(e->type) ? spell_real(plan, o) : spell_integer(&o);
}
