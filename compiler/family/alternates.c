#include "family/alternates.h"

#include "family/tilings.h"
#include <math.h>

/* The loader must know which of the two runs, and other kinds of work may take several steps. */
static bool may_have_alternate(const Planner *p, const Work *work) {
  const Group *group = work->group;
  if (!work->flops->ranged || work->flops->counted || group->region || group->branch) return false;
  return p->machine->cpu && work->gemm;
}

/* The cheapest at the smallest sample, if it is much faster there than the chosen one; else NULL. */
static const Tiling *find_rival(const Planner *p, const Tilings *valid, const Tiling *chosen) {
  const double least_gain = 1.25;
  const Tiling *best = NULL;
  double least = (cycles_at(p, chosen, 0) - UNNOTICED_CYCLES) / least_gain;
  for (const Tiling *tiling = valid->at; tiling != END_OF(*valid); tiling++) {
    double cycles = cycles_at(p, tiling, 0);
    if (cycles < least) best = tiling;
    least = fmin(least, cycles);
  }
  return best;
}

/* Halfway from the last sample at which the rival wins to the next. */
static int64_t most_flops(const Planner *p, const Work *work, const Tiling *rival, const Tiling *chosen) {
  int next = 1;
  while (next < SAMPLE_MIDDLE && cycles_at(p, rival, next) < cycles_at(p, chosen, next)) next++;
  return (int64_t)sqrt((double)work->flops->samples[next - 1] * (double)work->flops->samples[next]);
}

void add_alternate(Planner *p, const Work *work, Step *step, const Tiling *chosen) {
  if (!may_have_alternate(p, work)) return;
  Tilings valid = {.ctx = p->ctx};
  p->for_small_sizes = true;
  const char *work_id = list_all_tilings(p, work, &valid);
  p->for_small_sizes = false;
  const Tiling *rival = find_rival(p, &valid, chosen);
  if (!rival) return;
  int64_t limit = most_flops(p, work, rival, chosen);
  if (limit >= size_usual(work->flops)) return;

  Step *alternate = new_step(p, work->group, format(p->ctx, "%s:small", work_id));
  build_step(p, alternate, work, rival);
  Expr is_small = ex_le(work->flops, ex_index(p->graph, limit));
  run_only_if(alternate, is_small);
  run_only_if(step, ex_not(is_small));
}
