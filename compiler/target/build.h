/* From a plan to its programs, in each form that the target keeps. */
#ifndef TARGET_BUILD_H
#define TARGET_BUILD_H

#include "target/assemble.h"

typedef Vec(Source) Sources;

int count_parts(const Target *target, const Plan *plan); /* how many programs suit the target */

/* At most `parts` programs, named STEM.cl or STEM-1.cl, STEM-2.cl, ... */
Sources plan_sources(Context *ctx, Plan *plan, int parts, const char *stem);

/* One program for each source, for the bundle. */
BundleProgram *build_programs(Context *ctx, const Target *target, const Plan *plan, const Weights *weights,
                              Sources sources);

/* Where a driver keeps a cache that processes share, fills it on all cores, so that building the source is then quick.
 */
void warm_driver_cache(Context *ctx, const Target *target, const Plan *plan, const Weights *weights, Source source);

/* To run here and now, so with only the target's best code, and source in place of a driver's binary. */
Executable build_executable(Context *ctx, const Target *target, const Plan *plan, const Weights *weights,
                            Sources sources);

#endif
