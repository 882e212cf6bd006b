/* Steps become launches. */
#include "plan/planner.h"
#include <ctype.h>
#include <string.h>

static void add_origin(Planner *p, Unit *unit, Map *seen, const Origin *origin) {
  if (!*origin->op || map_get(seen, origin)) return;
  map_put(p->ctx, seen, origin, origin);
  PUSH(p->ctx, unit->nodes, origin);
}

static bool is_not_inlined(const void *user, const Tensor *t) { return node_of(user, t)->role != ROLE_INLINE; }

static void add_nodes(Planner *p, Unit *unit, Map *seen, const Group *group) {
  for (int i = 0; group && i < group->members.count; i++) {
    Exprs loads = tensor_loads(group->members.at[i]);
    for (int j = 0; j < loads.count; j++) {
      if (is_not_inlined(&p->fusion, loads.at[j]->tensor)) continue;
      Tensors inlined = tensors_needed(p->graph, &loads.at[j]->tensor, 1, is_not_inlined, &p->fusion);
      for (int k = 0; k < inlined.count; k++)
        if (!is_not_inlined(&p->fusion, inlined.at[k])) add_origin(p, unit, seen, inlined.at[k]->origin);
    }
    add_origin(p, unit, seen, group->members.at[i]->origin);
  }
}

/* Its first few kinds of operator, such as conv_add_relu. */
static const char *unit_name(Planner *p, const Unit *unit) {
  enum { MOST_WORDS = 4 };
  const char *words[MOST_WORDS];
  int count = 0;
  for (int i = 0; i < unit->nodes.count && count < MOST_WORDS; i++) {
    int known = 0;
    while (known < count && strcmp(words[known], unit->nodes.at[i]->op) != 0) known++;
    if (known == count) words[count++] = unit->nodes.at[i]->op;
  }
  char *name = format(p->ctx, "%s", count ? words[0] : unit->prepare ? "repack" : "copy");
  for (int i = 1; i < count; i++) name = format(p->ctx, "%s_%s", name, words[i]);
  for (char *c = name; *c; c++) *c = isalnum((unsigned char)*c) ? (char)tolower(*c) : '_';
  return name;
}

static void add_step(Planner *p, Unit *unit, Step *step) {
  PUSH(p->ctx, unit->steps, step);
  for (int i = 0; i < step->arguments.count; i++) {
    Argument argument = step->arguments.at[i];
    add_argument(p->ctx, &unit->arguments, argument);
    if (argument.buffer->holds || argument.buffer->kind != BUFFER_SCRATCH) unit->bytes += argument.buffer->bytes;
  }
  unit->groups = max_i64(unit->groups, step->tiles);
  unit->local_memory = max_i64(unit->local_memory, step->local_memory);
  unit->flops += step->flops;
}

static Unit *start_unit(Planner *p, const Step *step) {
  Unit *unit = NEW(p->ctx, Unit);
  *unit = (Unit){.prepare = step->prepare,
                 .group_size = step->threads,
                 .config_id = step->config_id,
                 .settings = step->settings,
                 .candidates = step->candidates};
  PUSH(p->ctx, p->plan->units, unit);
  return unit;
}

static void finish_unit(Planner *p, Unit *unit) {
  Map seen = {0};
  for (int i = 0; i < unit->steps.count; i++) add_nodes(p, unit, &seen, unit->steps.at[i]->group);
  map_release(p->ctx, &seen);
  unit->name = unit_name(p, unit);
  if (unit->arguments.count > p->machine->arguments)
    fail(p->ctx, "the kernel %s needs %d buffers, and the target allows %d", unit->name, unit->arguments.count,
         p->machine->arguments);
}

void form_units(Planner *p) {
  int phase = 0;
  for (int stage = 0; stage < 2; stage++)
    for (int i = 0; i < p->steps.count; i++) {
      Step *step = p->steps.at[i];
      if (step->prepare != (stage == 0)) continue;
      step->phase = phase++;
      add_step(p, start_unit(p, step), step);
    }
  for (int i = 0; i < p->plan->units.count; i++) finish_unit(p, p->plan->units.at[i]);
}
