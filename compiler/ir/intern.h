/* Raw nodes, for the simplifying constructors alone. */
#ifndef IR_INTERN_H
#define IR_INTERN_H

#include "ir/expr.h"

typedef struct {
  int64_t lo, hi;
} Range;

/* `payload` is the node's union. An index whose range is one number becomes that constant. */
Expr intern(Graph *graph, Op op, Type type, Scalar payload, int64_t lo, int64_t hi, int count, const Expr *args);

/* The same for an operator on its operands, with the range that follows from theirs. */
Expr intern_op(Op op, Type type, int count, const Expr *args);

static inline Expr intern_binary(Op op, Type type, Expr a, Expr b) { return intern_op(op, type, 2, (Expr[]){a, b}); }

Expr intern_turn(Region *region, int64_t hi);
Expr intern_limited(int slot, int64_t hi, Expr limit); /* a variable that stays below a size */

#endif
