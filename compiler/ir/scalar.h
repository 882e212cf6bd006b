/* What each operator means on numbers: the one definition behind constant folding and the evaluator. */
#ifndef IR_SCALAR_H
#define IR_SCALAR_H

#include "ir/expr.h"

#define INDEX_SATURATION ((int64_t)1 << 40)

/* Rounds a float, or wraps an integer, to its type. */
Scalar scalar_fit(Type type, Scalar x);
Scalar scalar_cast(Type to, Type from, Scalar x);
Scalar scalar_bitcast(Type to, Type from, Scalar x);

/* A unary or binary operator on operands of `type`; a unary one ignores b. */
Scalar scalar_apply(Op op, Type type, Scalar a, Scalar b);

#endif
