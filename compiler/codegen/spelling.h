/* How OpenCL C spells a type, a constant and an operator, on one lane or on several.
 *
 * Integers narrower than int are held in int. A bool is an int that is 0 or 1, and in a vector 0 or -1. An index is an
 * int where its range proves that enough, else a long. */
#ifndef CODEGEN_SPELLING_H
#define CODEGEN_SPELLING_H

#include "plan/plan.h"

Type held_type(Expr e); /* a 32- or 64-bit integer, float32 or float64 */

/* Whether vectors of its type are used. Other types go lane by lane, since drivers are slow or wrong with them. */
static inline bool fits_vector(Expr e) { return held_type(e) == TYPE_I32 || held_type(e) == TYPE_F32; }

const char *spell_type(Context *ctx, Type type, int lanes);
const char *spell_memory_type(Type type);
const char *spell_constant(Context *ctx, Expr e);
const char *spell_zeros_and_ones(Context *ctx, const char *bools, int lanes); /* a vector of those, as ints */

/* Whether its text names an operand twice, so that operands should be variables. */
bool repeats_operands(Expr e);

/* Whether OpenCL widens that operand by itself, so that it may be a scalar in an operation on vectors. */
bool takes_scalar(Expr e, int operand);

/* e on operands that are already `lanes` wide; for a select, that is its condition's width. */
const char *spell_operator(const Plan *plan, Expr e, int lanes, const char *const *operands);

#endif
