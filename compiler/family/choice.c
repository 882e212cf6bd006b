/* The cheapest of all valid tilings is the default, the next ones are the tuner's candidates, and settings are valid if
 * they are on the list. */
#include "family/choice.h"

#include "family/alternates.h"
#include "family/tilings.h"
#include <string.h>

enum { MOST_CANDIDATES = 64 };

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
  build_step(p, step, work, tiling);
  if (choices->adds_alternates) add_alternate(p, work, step, tiling);
}
