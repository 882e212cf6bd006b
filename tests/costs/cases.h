/* Timings, joined with the planner's tilings so that each can be estimated again with other terms. */
#ifndef COSTS_CASES_H
#define COSTS_CASES_H

#include "family/family.h"
#include "plan/plan.h"
#include "timings.h"

typedef struct {
  const Tiling *tiling;
  double seconds;
} Sample;

/* A config id with at least two timings. */
typedef struct {
  const char *config_id;
  const Tilings *valid; /* of its first step, which is the one that was timed */
  Vec(Sample) samples;
  int uses;
} Case;

typedef Vec(Case) Cases;

/* From a plan that was made with PlanOptions.tuning, and which must outlive the cases. */
void add_cases(Context *ctx, Cases *cases, const Plan *plan, const Timings *timings);

int count_samples(const Cases *cases);

#endif
