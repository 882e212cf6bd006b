/* Made-up inputs, and how far one result lies from another. */
#ifndef TARGET_SAMPLES_H
#define TARGET_SAMPLES_H

#include "ir/graph.h"

/* The same for the same seed. Floats lie between -1 and 1, bytes take any value, and wider integers are 0 or 1, which
 * is valid as an index and as a mask. */
void *random_elements(Context *ctx, Type type, int64_t count, uint64_t seed);

/* The largest difference between two elements, over the largest finite magnitude in `expected`. Infinite where only one
 * of the two is NaN or infinite, and for any difference in integers, but that bytes may be one apart: they are usually
 * floats, rounded. */
double drift(Type type, const void *actual, const void *expected, int64_t count);

/* How much of that rounding may explain in a graph's outputs; `half` is --precision fp16. */
double drift_tolerance(const Graph *graph, bool half);

#endif
