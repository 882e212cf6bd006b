#include "plan/tiers.h"

#include <math.h>

/* ---- Cutting ---- */

/* A run's terms, or elements where a step sums none. It is the one number by which sizes are told apart. */
static Expr work_of_run(const Fusion *fusion) {
  Graph *graph = fusion->graph;
  Expr work = ex_index(graph, 0);
  for (int i = 0; i < fusion->groups.count; i++) {
    const Group *group = fusion->groups.at[i];
    if (!group->live) continue;
    Expr terms = group->root ? shape_count(graph, &group->root->inner) : ex_index(graph, 1);
    work = ex_add(work, ex_mul(axes_count(graph, &group->domain), terms));
  }
  return work;
}

/* Loops and size tables number the launches in one sequence. */
static bool is_straight(const Fusion *fusion) {
  for (int i = 0; i < fusion->groups.count; i++)
    if (fusion->groups.at[i]->region) return false;
  return !fusion->graph->counts.count;
}

static bool is_wide(const Machine *machine, Expr work) {
  enum { LEAST_GROWTH = 16 };
  int64_t most = work->samples[SAMPLE_LARGEST];
  return most >= machine->tiered_work && most / LEAST_GROWTH >= work->samples[0];
}

/* More tiers would be faster between the samples, but each costs as much code as a fixed size does. */
Tiers cut_into_tiers(const Fusion *fusion, const Machine *machine, bool only_initial) {
  Graph *graph = fusion->graph;
  Tiers tiers = {0};
  Expr work = machine->tiered_work && graph_is_ranged(graph) && is_straight(fusion) ? work_of_run(fusion) : NULL;
  if (!work || !is_wide(machine, work)) {
    PUSH(graph->ctx, tiers, (Tier){.samples = graph->samples});
    return tiers;
  }
  Tier small = {.first = 0, SAMPLE_MIDDLE, .samples = {SAMPLE_SMALL, SAMPLE_MIDDLE - 1, SAMPLE_MIDDLE}};
  Tier large = {.first = SAMPLE_MIDDLE + 1,
                SAMPLE_LARGEST,
                .samples = {SAMPLE_MIDDLE + 1, SAMPLE_LARGEST, SAMPLE_LARGEST},
                .name = "large"};
  double halfway = sqrt((double)work->samples[small.last] * (double)work->samples[large.first]);
  if (!only_initial) small.fits = ex_le(work, ex_index(graph, (int64_t)halfway));
  PUSH(graph->ctx, tiers, small);
  if (!only_initial) PUSH(graph->ctx, tiers, large);
  return tiers;
}

void enter_tier(Planner *p, Tier *tier) {
  p->tier = tier;
  p->graph->samples = tier->samples;
  p->graph->sample = tier->samples.usual;
}

/* ---- Launches ---- */

static int count_phases(const Units *units) {
  if (!units->count) return 0;
  const Steps *steps = &units->at[units->count - 1]->steps;
  return steps->at[steps->count - 1]->phase + 1;
}

static void join_tier(Unit *unit, const Tier *tier) {
  Graph *graph = tier->taken->graph;
  Expr groups = unit->ranged_groups ? unit->ranged_groups : ex_index(graph, unit->groups);
  unit->ranged_groups = ex_select(tier->taken, groups, ex_index(graph, 0));
  unit->tier = tier;
}

/* The first tier that the sizes fit takes them. */
Units form_tiered_units(Planner *p, const Tiers *tiers, bool chains) {
  Units units = form_units(p->memory, &p->steps, chains);
  Expr left = ex_bool(p->graph, true);
  for (Tier *tier = tiers->at; tier != END_OF(*tiers); tier++) {
    enter_tier(p, tier);
    tier->taken = tier->fits ? ex_and(left, tier->fits) : left;
    if (tier->fits) left = ex_and(left, ex_not(tier->fits));
    Units own = form_units(p->memory, &tier->steps, chains);
    for (int i = 0, before = count_phases(&units); i < tier->steps.count; i++) tier->steps.at[i]->phase += before;
    for (int i = 0; i < own.count; i++) {
      join_tier(own.at[i], tier);
      PUSH(p->ctx, units, own.at[i]);
    }
  }
  return units;
}

/* ---- Lifetimes ---- */

static void keep_alive(const Step *step, int first, int last) {
  for (int i = 0; i < step->arguments.count; i++) {
    Buffer *buffer = step->arguments.at[i].buffer;
    if (buffer->first < 0 || first < buffer->first) buffer->first = first;
    if (last > buffer->last) buffer->last = last;
  }
}

int mark_tiered_lifetimes(const Memory *memory, const Units *units) {
  const Fusion *fusion = memory->fusion;
  Map places = {0};
  for (int i = 0; i < fusion->groups.count; i++)
    map_put(memory->ctx, &places, fusion->groups.at[i], KEEP(memory->ctx, int, i));
  for (int u = 0; u < units->count; u++) {
    if (units->at[u]->prepare) continue;
    const Steps *steps = &units->at[u]->steps;
    for (int start = 0, end = 0; start < steps->count; start = end) {
      while (end < steps->count && steps->at[end]->phase == steps->at[start]->phase) end++;
      const int *first = map_get(&places, steps->at[start]->group), *last = map_get(&places, steps->at[end - 1]->group);
      for (int i = start; i < end; i++) keep_alive(steps->at[i], *first, *last);
    }
  }
  return fusion->groups.count;
}
