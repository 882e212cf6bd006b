/* How OpenCL C spells a type, a constant and an operator, on one lane or on several.
 *
 * Integers narrower than int are held in int. A bool is an int that is 0 or 1, and in a vector 0 or -1. An index is an
 * int where its range proves that enough, else a long. */
#ifndef CODEGEN_SPELLING_H
#define CODEGEN_SPELLING_H

#include "plan/plan.h"

const char *spell_vector(Context *ctx, const char *scalar, int lanes);
const char *spell_register(Type type); /* of any type but an index */
const char *spell_scalar_type(Expr e);
const char *spell_memory_type(Type type);
const char *spell_constant(Context *ctx, Expr e);

/* Whether its text names an operand twice, so that operands should be variables. */
bool repeats_operands(Expr e);

/* e on operands that are already `lanes` wide; for a select, that is its condition's width. */
const char *spell_operator(const Plan *plan, Expr e, int lanes, const char *const *operands, bool rough_division);

#endif
