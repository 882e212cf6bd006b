/* Whole runs on the target's device, for --verify and the tests. Each takes the graph's inputs in order, and returns
 * contents that live as long as the context. */
#ifndef TARGET_EXECUTE_H
#define TARGET_EXECUTE_H

#include "target/target.h"

/* As an app would, at the sizes of `graph`, whose shapes are fixed. Returns the outputs. */
void **execute_bundle(Context *ctx, const Target *target, BundleBytes bundle, int shape_set, const Graph *graph,
                      const void *const *inputs);

/* Only loads it, which fails unless the device passes its self-test. */
void execute_self_test(Context *ctx, const Target *target, BundleBytes bundle, int shape_set);

/* With each buffer apart from the others. Returns each scratch and output buffer by its id, and NULL for the rest. */
void **trace_plan(Context *ctx, const Target *target, Plan *plan, const Weights *weights, const void *const *inputs);

#endif
