/* From a plan to its programs, in each form that the target keeps. */
#ifndef TARGET_BUILD_H
#define TARGET_BUILD_H

#include "target/target.h"

typedef Vec(Source) Sources;

int count_parts(const Target *target, const Plan *plan); /* how many programs suit the target */

/* At most `parts` programs, named STEM.cl or STEM-1.cl, STEM-2.cl, ... */
Sources plan_sources(Context *ctx, Plan *plan, int parts, const char *stem);

/* One program for each source, for the bundle. */
BundleProgram *build_programs(Context *ctx, const Target *target, const Plan *plan, const Weights *weights,
                              Sources sources);

/* Where a driver keeps a cache that processes share, fills it on all cores, so that building the source is then quick.
 */
void warm_driver_cache(Context *ctx, const Target *target, const Plan *plan, const Weights *weights, Source source,
                       bool for_binary);

/* For each source, the code that a session should load to run what the bundle would. */
BundleCode *build_for_session(Context *ctx, const Target *target, const Plan *plan, Sources sources);

#endif
