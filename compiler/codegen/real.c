/* Operators on floats. */
#include "codegen/operation.h"

#include <math.h>

/* ---- Constants that mislead a driver ---- */

static bool is_zero(Expr e) { return ex_is_const(e) && e->value.f == 0; }

/* Where a driver knows the lane, it knows the outcome of a guard or of a choice by position. */
static bool may_fold_to_zero(Expr e) {
  if (e->op == OP_SELECT) return may_fold_to_zero(e->arg[1]) || may_fold_to_zero(e->arg[2]);
  return is_zero(e) || (e->op == OP_LOAD && !ex_is_const(load_guard(e)));
}

/* Mesa takes x / 0, 0 / x and x * 0 for 0 wherever it can see the zero, though each may be infinite or NaN. And a
 * compiler turns x * -1, x / -1 and -0 - x into the negation that NEGATE avoids. */
static bool misleads_a_driver(Op op, Expr operand) {
  if (op == OP_DIV) return may_fold_to_zero(operand) || ex_is(operand, -1);
  if (op == OP_MUL) return is_zero(operand) || ex_is(operand, -1);
  return op == OP_SUB && ex_is(operand, -0.0);
}

/* Launches have one dimension, so this changes no bit; but no compiler knows that. */
static const char *hidden(const Operation *o, int operand, const char *text) {
  if (operand >= o->e->count || !misleads_a_driver(o->e->op, o->e->arg[operand])) return text;
  int lanes = takes_scalar(o->e, operand) ? 1 : o->lanes;
  const char *words = spell_type(o->ctx, TYPE_U32, lanes * type_size(o->e->type) / 4);
  return format(o->ctx, "as_%s(as_%s(%s) | (uint)get_group_id(1))", spell_type(o->ctx, o->e->type, lanes), words, text);
}

/* ---- Operators ---- */

static const char *call(const Operation *o, const char *function) {
  if (o->e->count == 1) return format(o->ctx, "%s(%s)", function, o->a);
  return format(o->ctx, "%s(%s, %s)", function, o->a, o->b);
}

/* The prelude has its own for float32, with a name for each width. */
static const char *call_prelude(const Operation *o, const char *function) {
  return call(o, o->e->type == TYPE_F32 ? format(o->ctx, "%s_%d", function, o->lanes) : function);
}

/* fmin() and fmax() drop a NaN. A comparison with one fails, which picks the operand that can be it. */
static const char *spell_extreme(const Operation *o) {
  const char *b_wins = format(o->ctx, "%s %c %s", o->b, o->e->op == OP_MIN ? '<' : '>', o->a);
  bool b_is_number = ex_is_const(o->e->arg[1]) && !isnan(o->e->arg[1]->value.f);
  if (!b_is_number) b_wins = format(o->ctx, "((%s) | (%s != %s))", b_wins, o->b, o->b);
  return spell_choice(o, b_wins, o->b, o->a);
}

const char *spell_real(const Plan *plan, Operation o) {
  const Machine *machine = &plan->machine;
  Op op = o.e->op;
  bool single = o.e->type == TYPE_F32;
  bool approximate = single && plan->half && machine->fast_functions;
  if (machine->hides_constants) {
    o.a = hidden(&o, 0, o.a);
    o.b = hidden(&o, 1, o.b);
  }
  switch (op) {
  case OP_NEG: return call(&o, "NEGATE");
  case OP_ABS: return call(&o, "fabs");
  case OP_REM: return call(&o, "fmod");
  case OP_ADD: return spell_infix(&o, "+");
  case OP_SUB: return spell_infix(&o, "-");
  case OP_MUL: return spell_infix(&o, "*");
  case OP_DIV: return approximate ? call_prelude(&o, "divide") : spell_infix(&o, "/");
  case OP_ERF: return call_prelude(&o, approximate ? "fast_erf" : "erf");
  case OP_TANH: return call_prelude(&o, approximate ? "fast_tanh" : "tanh");
  case OP_SIN: return approximate ? call_prelude(&o, "fast_sin") : call(&o, "sin");
  case OP_COS: return approximate ? call_prelude(&o, "fast_cos") : call(&o, "cos");
  case OP_MIN:
  case OP_MAX: return single && machine->nan_extremes ? call_prelude(&o, op_name(op)) : spell_extreme(&o);
  case OP_EXACT_DIV:
  case OP_EXACT_SQRT:
  case OP_EXP:
  case OP_ROUND_HALF: return call_prelude(&o, op_name(op));
  default: return call(&o, op_name(op));
  }
}
