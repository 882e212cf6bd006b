/* Every family that applies lists its valid tilings, each with an estimate of its time. The cheapest of them all is the
 * default, the next ones are the tuner's candidates, and settings are valid if they are on the list. */
#include "family/choice.h"
#include <math.h>

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_CANDIDATES = 64 };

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
  enum { UNNOTICED_CYCLES = 5000 }; /* a step is never over sooner, so less than this decides nothing */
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

/* Fills `valid`, the cheapest first. Returns the config id without its machine. */
static const char *list_all_tilings(Planner *p, const Work *work, Tilings *valid) {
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

/* For a short step, a launch of its own would cost more than any tiling that needs one saves. */
static Tilings worth_trying(const Machine *machine, const Work *work, const Tilings *valid) {
  Tilings links = {.ctx = valid->ctx};
  for (int i = 0; i < valid->count; i++)
    if (machine_can_chain(machine, size_usual(work->flops), valid->at[i].shape.threads,
                          valid->at[i].shape.local_memory))
      PUSH(valid->ctx, links, valid->at[i]);
  return links.count && links.at[0].cycles <= valid->at[0].cycles + machine->launch_cycles ? links : *valid;
}

/* ---- Settings that are asked for ---- */

static const char *wanted_settings(const Planner *p, Step *step, const char *work_id, const Map *settings) {
  if (!settings) return NULL;
  const char *wanted = map_get_string(settings, step->config_id);
  if (wanted || !p->machine->former_name) return wanted;
  step->tuning_id = format(p->ctx, "%s:%s", p->machine->former_name, work_id);
  return map_get_string(settings, step->tuning_id);
}

static bool names_family(const char *settings, const Family *family) {
  return strcspn(settings, " ") == strlen(family->name) && !strncmp(settings, family->name, strlen(family->name));
}

/* Steps with one id need not have the same rivals: a matrix-vector product has some that a plain sum lacks. */
static bool is_for_absent_rival(const char *settings, const Tilings *valid) {
  for (int i = 0; i < valid->count; i++)
    if (names_family(settings, valid->at[i].family)) return false;
  for (const Family *const *row = families; *row; row++)
    if (names_family(settings, *row)) return true;
  return false;
}

static const Tiling *find_tiling(Context *ctx, const Step *step, const Tilings *valid, const char *wanted,
                                 Choices *choices) {
  for (int i = 0; i < valid->count; i++)
    if (names_family(wanted, valid->at[i].family) && !strcmp(wanted, tiling_settings(ctx, &valid->at[i])))
      return &valid->at[i];
  if (is_for_absent_rival(wanted, valid) || map_get_string(&choices->warned, step->config_id)) return NULL;
  warn(ctx, "the settings '%s' are not valid for %s; using the default", wanted, step->config_id);
  map_put_string(ctx, &choices->warned, step->config_id, step);
  return NULL;
}

/* ---- The tuner's candidates ---- */

/* In how many parameters they differ. */
static int distance(const Tiling *a, const Tiling *b) {
  if (a->family != b->family) return MAX_TILE_PARAMETERS + 1;
  int different = 0;
  for (int i = 0; i < MAX_TILE_PARAMETERS; i++) different += a->tile[i] != b->tile[i];
  return different;
}

/* Tilings that differ in one parameter get nearly one estimate, and would fill the list with more of the same. So each
 * time that one is taken, the estimates of those like it are raised: by 4% at a distance of 1, 2% at 2, and so on. */
static Strings list_candidates(Context *ctx, const Tilings *tilings, const Tiling *chosen) {
  const double twin_penalty = 0.08;
  double *cycles = NEW_ARRAY(ctx, double, tilings->count);
  bool *taken = NEW_ARRAY(ctx, bool, tilings->count);
  for (int i = 0; i < tilings->count; i++) cycles[i] = tilings->at[i].cycles;
  Strings candidates = {0};
  for (const Tiling *last = chosen; candidates.count < MOST_CANDIDATES;) {
    int next = -1;
    for (int i = 0; i < tilings->count; i++) {
      int differences = distance(&tilings->at[i], last);
      taken[i] |= differences == 0;
      if (taken[i]) continue;
      cycles[i] *= 1 + twin_penalty / (1 << differences);
      if (next < 0 || cycles[i] < cycles[next]) next = i;
    }
    if (next < 0) break;
    last = &tilings->at[next];
    PUSH(ctx, candidates, tiling_settings(ctx, last));
  }
  return candidates;
}

/* ---- The step ---- */

static void define_tile(Planner *p, Step *step, const Tiling *tiling) {
  const char *const *names = tiling->family->parameters;
  for (int i = 0; names && names[i]; i++) {
    char *name = format(p->ctx, "%s", names[i]);
    for (char *c = name; *c; c++) *c = (char)toupper(*c);
    define(p, step, name, tiling->tile[i]);
  }
}

void build_best_family(Planner *p, const Work *work, Choices *choices) {
  Tilings *valid = NEW(p->ctx, Tilings);
  valid->ctx = p->ctx;
  const char *work_id = list_all_tilings(p, work, valid);
  Tilings likely = worth_trying(p->machine, work, valid);

  Step *step = new_step(p, work->group, work_id);
  const char *wanted = wanted_settings(p, step, work_id, choices->settings);
  const Tiling *tiling = wanted ? find_tiling(p->ctx, step, valid, wanted, choices) : NULL;
  if (!tiling) tiling = &likely.at[0];
  if (choices->lists_candidates) {
    step->candidates = list_candidates(p->ctx, &likely, tiling);
    step->tilings = valid;
  }

  step->settings = tiling_settings(p->ctx, tiling);
  step->threads = tiling->shape.threads;
  step->local_memory = tiling->shape.local_memory;
  step->flops = work->flops;
  define_tile(p, step, tiling);
  tiling->family->build(p, step, tiling->problem, tiling->tile);
}
