/* The choice among a template's tilings. A step lists those that are valid, each with an estimate of its cost; the
 * cheapest is the default, the next ones are the tuner's candidates, and settings are valid if they are on the list. */
#include "plan/planner.h"
#include <ctype.h>

#include <stdlib.h>
#include <string.h>

enum { MOST_CANDIDATES = 64 };

static int compare_tilings(const void *left, const void *right) {
  const Tiling *a = left, *b = right;
  if (a->cost != b->cost) return a->cost < b->cost ? -1 : 1;
  for (int i = 0; i < TILING_VALUES; i++)
    if (a->value[i] != b->value[i]) return a->value[i] - b->value[i];
  return 0;
}

static const char *settings_of(Context *ctx, const char *template, const char *names, const Tiling *tiling) {
  const char *settings = tiling->template ? tiling->template : template;
  if (tiling->template) names = tiling->names;
  for (int i = 0; *names; i++) {
    int length = (int)strcspn(names, " ");
    settings = format(ctx, "%s %.*s=%d", settings, length, names, tiling->value[i]);
    names += length + (names[length] == ' ');
  }
  return settings;
}

static void define_values(Planner *p, Step *step, const char *names, const Tiling *tiling) {
  char *name = format(p->ctx, "%s ", names);
  for (char *c = name; *c; c++) *c = (char)toupper(*c);
  for (int i = 0; *name; i++) {
    char *end = strchr(name, ' ');
    *end = 0;
    if (strcmp(name, "THREADS") != 0) define(p, step, name, tiling->value[i]);
    name = end + 1;
  }
}

static int distance(const Tiling *a, const Tiling *b) {
  int different = 0;
  for (int i = 0; i < TILING_VALUES; i++) different += a->value[i] != b->value[i];
  return different;
}

/* An estimate ranks near twins side by side, so each candidate makes those like it wait. */
static void list_candidates(Planner *p, Step *step, const char *template, const char *names, const Tilings *valid,
                            int chosen) {
  double *cost = NEW_ARRAY(p->ctx, double, valid->count);
  for (int i = 0; i < valid->count; i++) cost[i] = valid->at[i].cost;
  for (int last = chosen; step->candidates.count < MOST_CANDIDATES;) {
    int next = -1;
    cost[last] = -1;
    for (int i = 0; i < valid->count; i++) {
      if (cost[i] < 0) continue;
      cost[i] *= 1 + 0.08 / (1 << distance(&valid->at[i], &valid->at[last]));
      if (next < 0 || cost[i] < cost[next]) next = i;
    }
    if ((last = next) < 0) return;
    PUSH(p->ctx, step->candidates, settings_of(p->ctx, template, names, &valid->at[next]));
  }
}

/* For a short step, a launch of its own would cost more than any other tiling saves. */
static void keep_chainable(Tilings *valid) {
  enum { LAUNCH_CYCLES = 5000 };
  int first = 0, kept = 0;
  while (first < valid->count && !valid->at[first].chains) first++;
  if (first == valid->count || valid->at[first].cost > valid->at[0].cost + LAUNCH_CYCLES) return;
  for (int i = 0; i < valid->count; i++)
    if (valid->at[i].chains) valid->at[kept++] = valid->at[i];
  valid->count = kept;
}

Tiling choose_tiling(Planner *p, Step *step, const char *work, const char *names, Tilings *valid) {
  CHECK(p->ctx, valid->count > 0);
  const char *template = step->settings;
  step->config_id = format(p->ctx, "%s:%s", step->config_id, work);
  qsort(valid->at, (size_t)valid->count, sizeof *valid->at, compare_tilings);
  keep_chainable(valid);
  const char *wanted = p->options->settings ? map_get_string(p->options->settings, step->config_id) : NULL;
  int chosen = 0;
  while (wanted && chosen < valid->count &&
         strcmp(wanted, settings_of(p->ctx, template, names, &valid->at[chosen])) != 0)
    chosen++;
  if (chosen == valid->count) {
    if (!map_get_string(&p->warned, step->config_id))
      warn(p->ctx, "the settings '%s' are not valid for %s; using the default", wanted, step->config_id);
    map_put_string(p->ctx, &p->warned, step->config_id, step);
    chosen = 0;
  }
  step->settings = settings_of(p->ctx, template, names, &valid->at[chosen]);
  if (valid->at[chosen].template) step->templates.at[0] = valid->at[chosen].template;
  define_values(p, step, valid->at[chosen].template ? valid->at[chosen].names : names, &valid->at[chosen]);
  if (p->options->tuning) list_candidates(p, step, template, names, valid, chosen);
  return valid->at[chosen];
}
