/* What the parts of spell_operator() share: integer.c spells operators on integers, and real.c those on floats. */
#ifndef CODEGEN_OPERATION_H
#define CODEGEN_OPERATION_H

#include "codegen/spelling.h"

typedef struct {
  Context *ctx;
  Expr e;
  int lanes;
  const char *a, *b; /* the text of its operands */
} Operation;

static inline const char *spell_choice(const Operation *o, const char *condition, const char *a, const char *b) {
  return format(o->ctx, o->lanes > 1 ? "CHOOSE(%s, %s, %s)" : "(%s ? %s : %s)", condition, a, b);
}

static inline const char *spell_infix(const Operation *o, const char *symbol) {
  return format(o->ctx, "(%s %s %s)", o->a, symbol, o->b);
}

const char *spell_cast(const Operation *o);
const char *spell_integer(const Operation *o);
const char *spell_real(const Plan *plan, Operation o);

#endif
