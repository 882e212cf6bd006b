/* What values an expression can have, whatever the inputs hold. It finds a bound for the sum of a mask, or a clipped
 * length, which the user then need not give. */
#ifndef IR_INTERVAL_H
#define IR_INTERVAL_H

#include "ir/graph.h"

typedef struct {
  double lo, hi; /* either may be infinite. NaN is left out of account. */
} Interval;

Interval interval_of(Expr e);

#endif
