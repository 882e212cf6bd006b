/* Which constants are stored as weights, and which are computed where they are loaded. */
#ifndef IR_CONSTANTS_H
#define IR_CONSTANTS_H

#include "ir/axes.h"

float largest_finite(const void *floats, int64_t count); /* by magnitude, and with its sign */
float largest_finite_element(Tensor *t);                 /* of a constant in float32 */

/* Whether a weight with that largest element would lose its digits as halves. */
bool is_tiny_weight(double largest);

/* Whether a constant is smaller as a formula over its sources: a broadcast, a mask, a quantized weight. */
bool better_computed(const Tensor *constant);

/* Whether e reads only constants that are worth storing. */
bool reads_only_weights(Expr e);

/* A load of a constant that only moves elements, such as a transposed weight, as a load of its source. */
Expr without_views(Expr e);

/* A load of a new constant that holds e, with one axis for each of `axes` that e depends on. */
Expr tabulate(Expr e, const Axes *axes);

#endif
