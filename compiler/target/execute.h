/* Whole runs on the host's device, for --verify. Each takes the graph's inputs in order, and returns contents that live
 * as long as the context. */
#ifndef TARGET_EXECUTE_H
#define TARGET_EXECUTE_H

#include "target/target.h"

/* As an app would, through the loader. Returns the outputs. */
void **execute_bundle(Context *ctx, const Target *target, const char *path, int shape_set, const Graph *graph,
                      const void *const *inputs);

/* Returns each scratch and output buffer by its id, and NULL for the others. */
void **execute_plan(Context *ctx, const Target *target, Plan *plan, const Weights *weights, const void *const *inputs);

#endif
