/* Plans, in the bundle writer's terms. A buffer's id is its tensor's, and launches keep their order. */
#ifndef TARGET_ASSEMBLE_H
#define TARGET_ASSEMBLE_H

#include "target/target.h"

/* A plan with all that it takes to run it. The plan is a copy, so that it may be narrowed to some of its launches. */
typedef struct {
  const Target *target;
  Plan plan;
  const Weights *weights;
  const BundleProgram *programs;
  int program_count;
} Executable;

BundleShapeSet assemble_ports(Context *ctx, const Graph *graph, const char *label);

/* Adds the plan and its programs to the target. The result is valid until the next one is added. */
BundleWorkload *assemble_workload(Context *ctx, BundleTarget *target, const Plan *plan, const BundleProgram *programs,
                                  int count);

void assemble_weights(Context *ctx, Bundle *bundle, const Weights *weights); /* those that it lacks so far */

/* With one target and one shape set. */
Bundle *assemble_bundle(Context *ctx, const Executable *executable);

#endif
