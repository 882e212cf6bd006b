#include "schedule/unit.h"

#include "ir/counts.h"
#include "memory/arenas.h"
#include "schedule/chains.h"
#include "schedule/inner_loops.h"
#include "schedule/long_chains.h"
#include "schedule/names.h"
#include "schedule/repeats.h"

static Unit *new_unit(Context *ctx, const Step *first) {
  Unit *unit = NEW(ctx, Unit);
  *unit = (Unit){.prepare = first->prepare,
                 .region = step_region(first),
                 .group_size = first->threads,
                 .config_id = first->config_id,
                 .settings = first->settings,
                 .candidates = first->candidates};
  return unit;
}

/* What a step puts in, or else what is filled. */
static Expr state_elements_moved(const Step *step, const Buffer *buffer) {
  Graph *graph = buffer->memory->graph;
  const StateUse *use = graph->states.at;
  while (use->store != buffer->holds) use++;
  if (step->arguments.at[find_argument(&step->arguments, buffer)].written)
    return shape_count(graph, &use->written->shape);
  return shape_count(graph, use->written ? &use->after : &use->before);
}

/* The least that it must move. A step's own scratch does not count, and a map may read only a part of a table. */
Expr bytes_moved(const Step *step, const Buffer *buffer) {
  Graph *graph = buffer->memory->graph;
  if ((buffer->kind == BUFFER_SCRATCH && !buffer->holds) || buffer == step->read_ahead) return ex_index(graph, 0);
  Expr elements = shape_count(graph, &buffer->shape);
  if (buffer->kind == BUFFER_STATE) elements = state_elements_moved(step, buffer);
  if (step->group && !step->group->root)
    elements = ex_min(elements, ix_mul(axes_count(graph, &step->group->domain), max_i64(step->group->passes.count, 1)));
  if (step->only_if) elements = ex_select(step->only_if, elements, ex_index(graph, 0));
  return ix_mul(elements, type_size(buffer->type));
}

/* Where counts decide the tiles, groups take them in turn, so any number would do. This gives each group about one. */
static Expr count_groups(const Step *step) {
  Expr tiles = step->ranged_tiles;
  if (!tiles || !tiles->counted) return tiles;
  if (step->taken_tiles) tiles = step->taken_tiles;
  return ix_at_least(ex_max(with_counts_at(tiles, COUNTS_AT_LEAST), with_counts_at(tiles, COUNTS_AT_LIMITS)), 1);
}

static void add_step(Context *ctx, Unit *unit, Step *step) {
  PUSH(ctx, unit->steps, step);
  int64_t turns = likely_turns(step_region(step));
  for (int i = 0; i < step->arguments.count; i++) {
    add_argument(ctx, &unit->arguments, step->arguments.at[i]);
    unit->bytes += turns * size_usual(bytes_moved(step, step->arguments.at[i].buffer));
  }
  for (int i = 0; i < step->sizes.count; i++)
    if (!step->sizes.at[i].size->counted && !step->sizes.at[i].size->has_turn)
      add_size_argument(ctx, &unit->sizes, step->sizes.at[i]);
  Expr groups = count_groups(step);
  bool fixed_by_bounds = groups && ex_is_const(groups);
  unit->ranged_groups = fixed_by_bounds ? NULL : groups;
  unit->groups += fixed_by_bounds ? groups->lo : step->tiles;
  unit->local_memory = max_i64(unit->local_memory, step->local_memory);
  unit->flops += turns * size_usual(step->flops);
  unit->loop_turns += step->loop_turns;
}

static void pass_counts_of_tiles(Context *ctx, Unit *unit) {
  unit->ranged_groups = NULL;
  for (int i = 0; i < unit->steps.count; i++) {
    Expr tiles = unit->steps.at[i]->ranged_tiles;
    if (tiles && !unit->steps.at[i]->size_table)
      add_size_argument(ctx, &unit->sizes, (SizeArgument){tiles, .form = SIZE_ITSELF});
  }
}

static void finish_unit(Memory *memory, Unit *unit, bool is_solo) {
  name_unit(memory->fusion, unit);
  add_limits(memory, unit);
  if (is_lone_step(unit)) return;
  for (int i = 0; i < unit->steps.count; i++) {
    Unit *link = new_unit(memory->ctx, unit->steps.at[i]);
    add_step(memory->ctx, link, unit->steps.at[i]);
    name_unit(memory->fusion, link);
    PUSH(memory->ctx, unit->links, link);
  }
  pass_counts_of_tiles(memory->ctx, unit);
  if (is_solo) {
    unit->name = format(memory->ctx, "%s_loop", unit->name);
    unit->groups = 1;
  } else {
    finish_chain(memory, unit);
  }
}

static bool is_whole_region(const Units *units, int index) {
  const Region *region = units->at[index]->region;
  bool starts = !index || !region_encloses(region, units->at[index - 1]->region);
  return starts && (index + 1 == units->count || !region_encloses(region, units->at[index + 1]->region));
}

static void finish_units(Memory *memory, const Units *units, bool chains) {
  for (int i = 0; i < units->count; i++) {
    Unit *unit = units->at[i];
    bool is_solo = unit->loop;
    if (chains && !is_solo && is_whole_region(units, i) && can_take_turns(memory->machine, unit))
      move_loop_inside(memory->ctx, unit);
    finish_unit(memory, unit, is_solo);
  }
}

static Unit *solo_loop(Context *ctx, Step *const *steps, int count, int *phase) {
  Unit *unit = new_unit(ctx, steps[0]);
  for (int i = 0; i < count; i++) {
    steps[i]->phase = ++*phase;
    add_step(ctx, unit, steps[i]);
  }
  move_loop_inside(ctx, unit);
  return unit;
}

static Unit *long_chain(Context *ctx, Step *const *steps, int count, int *phase) {
  Unit *unit = new_unit(ctx, steps[0]);
  unit->is_long = true;
  for (int i = 0; i < count; i++) {
    if (!i || depends_on_last_phase(unit, steps[i])) ++*phase;
    steps[i]->phase = *phase;
    add_step(ctx, unit, steps[i]);
  }
  return unit;
}

static Steps in_stage_order(Context *ctx, const Steps *steps) {
  Steps ordered = {0};
  for (int i = 0; i < steps->count; i++)
    if (steps->at[i]->prepare) PUSH(ctx, ordered, steps->at[i]);
  for (int i = 0; i < steps->count; i++)
    if (!steps->at[i]->prepare) PUSH(ctx, ordered, steps->at[i]);
  return ordered;
}

Units form_units(Memory *memory, const Steps *steps, bool chains) {
  Steps ordered = in_stage_order(memory->ctx, steps);
  Units units = {0};
  int arenas = most_arenas(memory);
  Unit *chain = NULL; /* the last unit, while more steps may join it */
  int phase = -1;
  for (int i = 0; i < ordered.count; i++) {
    int solo = chains ? count_solo_steps(memory->machine, &ordered, i) : 0;
    int whole = chains && !solo ? count_long_chain(memory, &ordered, i) : solo;
    if (whole) {
      PUSH(memory->ctx, units, (solo ? solo_loop : long_chain)(memory->ctx, &ordered.at[i], whole, &phase));
      i += whole - 1;
      chain = NULL;
      continue;
    }
    Step *step = ordered.at[i];
    bool is_link = chains && can_be_link(memory->machine, step);
    bool joins =
        chain && is_link && chain->region == step_region(step) && chain_has_room(memory->machine, chain, step, arenas);
    if (!joins || depends_on_last_phase(chain, step)) phase++;
    step->phase = phase;
    if (!joins) PUSH(memory->ctx, units, new_unit(memory->ctx, step));
    Unit *unit = units.at[units.count - 1];
    add_step(memory->ctx, unit, step);
    chain = is_link && !step->ends_level ? unit : NULL;
  }
  finish_units(memory, &units, chains);
  return units;
}

int mark_lifetimes(const Memory *memory, const Units *units) {
  int phases = 0;
  for (int u = 0; u < units->count; u++) {
    for (int s = 0; s < units->at[u]->steps.count; s++) {
      const Step *step = units->at[u]->steps.at[s];
      phases = step->phase + 1;
      for (int i = 0; i < step->arguments.count; i++) {
        Buffer *buffer = step->arguments.at[i].buffer;
        if (buffer->first < 0) buffer->first = step->phase;
        buffer->last = step->phase;
      }
      /* A build launches some kernels without the step that writes their sizes, so those must start as zeros. */
      if (step->size_table) step->size_table->first = 0;
    }
  }
  widen_lifetimes(memory, units);
  return phases;
}
