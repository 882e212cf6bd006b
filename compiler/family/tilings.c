#include "family/tilings.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static void add_family(const Family *family, const void *problem, Tilings *valid) {
  int first = valid->count;
  family->list_tilings(problem, valid);
  for (int i = first; i < valid->count; i++) {
    valid->at[i].family = family;
    valid->at[i].problem = problem;
  }
}

/* At the likely sizes. Returns the least. */
static double estimate_all(const Machine *machine, Tilings *valid) {
  double costs[MAX_COST_TERMS], least = INFINITY;
  for (int i = 0; i < valid->count; i++) {
    Tiling *tiling = &valid->at[i];
    const Family *family = tiling->family;
    if (!i || family != valid->at[i - 1].family) family_costs(family, machine, costs);
    tiling->cycles = family->estimate ? family->estimate(tiling->problem, tiling->tile, costs) : 0;
    least = fmin(least, tiling->cycles);
  }
  return least;
}

double cycles_at(const Planner *p, const Tiling *tiling, int sample) {
  Tiling copy = *tiling;
  p->graph->sample = sample;
  double cycles = estimate_all(p->machine, &(Tilings){.at = &copy, .count = 1});
  p->graph->sample = p->graph->samples.usual;
  return cycles;
}

/* Only a long sum has much to gain from tilings that suit the smallest sizes. Other steps gain little from those, and
 * lose much at the top of their tier, where a chain pays for each small tile. So they are weighed past that top. */
static bool has_long_sums(const Work *work) {
  enum { MANY_TERMS = 256 };
  const Gemm *gemm = work->reduction ? NULL : work->gemm;
  return work->attention || (gemm && gemm->k.count == 1 && axes_size(&gemm->k) >= MANY_TERMS);
}

/* One tiling serves all of a tier's sizes, so it is judged by how far it lags behind the best one at three samples. The
 * result is in the cycles of the usual one. */
static void estimate_over_ranges(const Planner *p, const Work *work, Tilings *valid) {
  double *lags = NEW_ARRAY(p->ctx, double, valid->count), unit = 0;
  WeighedSamples of_tier = p->graph->samples;
  int top = has_long_sums(work) ? of_tier.large : (int)min_i64(of_tier.large + 1, SAMPLE_LARGEST);
  const int samples[] = {of_tier.small, of_tier.usual, top};
  for (int k = 0; k < COUNT_OF(samples); k++) {
    p->graph->sample = samples[k];
    double least = estimate_all(p->machine, valid) + UNNOTICED_CYCLES;
    for (int i = 0; i < valid->count; i++) lags[i] += (valid->at[i].cycles + UNNOTICED_CYCLES) / least;
    if (samples[k] == of_tier.usual) unit = least;
  }
  p->graph->sample = of_tier.usual;
  for (int i = 0; i < valid->count; i++) valid->at[i].cycles = unit * lags[i] / COUNT_OF(samples);
}

static int cheaper_first(const void *left, const void *right) {
  const Tiling *a = left, *b = right;
  if (a->cycles != b->cycles) return a->cycles < b->cycles ? -1 : 1;
  for (int i = 0; i < MAX_TILE_PARAMETERS; i++)
    if (a->tile[i] != b->tile[i]) return a->tile[i] - b->tile[i];
  return strcmp(a->family->name, b->family->name);
}

static const char *name_work(const Planner *p, const Family *family, const void *problem) {
  if (!family->describe) return family->name;
  const char *description = family->describe(p, problem);
  return description ? format(p->ctx, "%s:%s", family->name, description) : NULL;
}

static bool is_offered(const Family *family, const Work *work) {
  bool is_paired = work->gemm && work->gemm->sides > 1;
  return (family->takes_ranges || !work_is_ranged(work)) && (family->takes_pairs || !is_paired);
}

const char *list_all_tilings(Planner *p, const Work *work, Tilings *valid) {
  const char *id = NULL;
  bool ranged = work_is_ranged(work);
  for (const Family *const *row = families; *row; row++) {
    const Family *family = *row;
    const void *problem = is_offered(family, work) ? family->analyse(p, work) : NULL;
    if (!problem) continue;
    add_family(family, problem, valid);
    if (!id)
      id = name_work(p, family, problem);
    else if (family->qualify)
      id = format(p->ctx, "%s:%s", id, family->qualify(p, problem));
  }
  CHECK(p->ctx, valid->count > 0);
  if (ranged)
    estimate_over_ranges(p, work, valid);
  else
    estimate_all(p->machine, valid);
  qsort(valid->at, (size_t)valid->count, sizeof *valid->at, cheaper_first);
  if (!ranged) return id;
  return p->tier->name ? format(p->ctx, "%s:ranged:%s", id, p->tier->name) : format(p->ctx, "%s:ranged", id);
}

static void define_tile(Planner *p, Step *step, const Tiling *tiling) {
  const char *const *names = tiling->family->parameters;
  for (int i = 0; names && names[i]; i++) {
    char *name = format(p->ctx, "%s", names[i]);
    for (char *c = name; *c; c++) *c = (char)toupper(*c);
    define(p, step, name, tiling->tile[i]);
  }
}

void build_step(Planner *p, Step *step, const Work *work, const Tiling *tiling) {
  step->settings = tiling_settings(p->ctx, tiling);
  step->threads = tiling->shape.threads;
  step->local_memory = tiling->shape.local_memory;
  step->flops = work->flops;
  define_tile(p, step, tiling);
  tiling->family->build(p, step, tiling->problem, tiling->tile);
}
