#include "cases.h"

static Case *find_case(const Cases *cases, const char *config_id) {
  for (int i = 0; i < cases->count; i++)
    if (!strcmp(cases->at[i].config_id, config_id)) return &cases->at[i];
  return NULL;
}

static Case make_case(Context *ctx, const Step *step, const Timings *timings) {
  Case made = {step->config_id, step->tilings, .uses = 1};
  for (int i = 0; i < made.valid->count; i++) {
    const Tiling *tiling = &made.valid->at[i];
    const Timing *timing = timings_find(timings, step->config_id, tiling_settings(ctx, tiling));
    if (timing && tiling->family->estimate) PUSH(ctx, made.samples, (Sample){tiling, timing->seconds});
  }
  return made;
}

void add_cases(Context *ctx, Cases *cases, const Plan *plan, const Timings *timings) {
  for (int i = 0; i < plan->units.count; i++) {
    const Step *step = plan->units.at[i]->steps.at[0];
    if (!step->tilings || !timings_have(timings, step->config_id)) continue;
    Case *known = find_case(cases, step->config_id);
    if (known) {
      known->uses++;
      continue;
    }
    Case made = make_case(ctx, step, timings);
    if (made.samples.count > 1) PUSH(ctx, *cases, made);
  }
}

int count_samples(const Cases *cases) {
  int count = 0;
  for (int i = 0; i < cases->count; i++) count += cases->at[i].samples.count;
  return count;
}
