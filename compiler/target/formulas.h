/* Sizes, as the formulas that the loader computes. */
#ifndef TARGET_FORMULAS_H
#define TARGET_FORMULAS_H

#include "bundle/bundle.h"
#include "plan/plan.h"

void assemble_sizes(const Graph *graph, BundleShapeSet *set); /* its dimensions, demands and ranged axes */
void assemble_ranged_units(const Plan *plan, BundleWorkload *workload);

#endif
