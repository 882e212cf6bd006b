/* Which constants are stored as weights, and which are computed where they are loaded. */
#ifndef IR_CONSTANTS_H
#define IR_CONSTANTS_H

#include "ir/axes.h"

/* A weight that is below this throughout would lose its digits as halves. It is 4 times their least normal number. */
#define TINY_WEIGHT 0x1p-12

/* Whether a constant is smaller as a formula over its sources: a broadcast, a mask, a quantized weight. */
bool better_computed(const Tensor *constant);

/* Whether e reads only constants that are worth storing. */
bool reads_only_weights(Expr e);

/* A load of a constant that only moves elements, such as a transposed weight, as a load of its source. */
Expr without_views(Expr e);

/* A load of a new constant that holds e, with one axis for each of `axes` that e depends on. */
Expr tabulate(Expr e, const Axes *axes);

#endif
