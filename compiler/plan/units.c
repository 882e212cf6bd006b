/* Steps become launches. Where the machine allows it, consecutive short steps form a chain that shares one: its groups
 * draw tiles from a queue, in order, and each waits until the tiles of all earlier phases are done. */
#include "plan/planner.h"
#include <ctype.h>
#include <string.h>

/* Two groups of a chain fit on a multiprocessor. A longer chain would only take longer to compile. */
enum { CHAIN_THREADS = 128, CHAIN_LOCAL_MEMORY = 110 << 10, CHAIN_STEPS = 14, CHAIN_GROUPS_A_CORE = 3 };
enum { SHORT_FLOPS = 500000000, SHORT_TILES_A_CORE = 4 };

/* On a processor: a row of the queue has a counter for each step; spare groups serve a computer with more cores than
 * the one that compiles; and no tile may outlast the patience of those that wait for it. */
enum { QUEUE_ROW = 32, SPARE_GROUPS = 16, SHORT_TILE_FLOPS = 32 << 20, FLOPS_AN_ELEMENT = 64 };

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

enum { MOST_WORDS = 4 };

static void add_word(const char **words, int *count, const char *word) {
  for (int i = 0; i < *count; i++)
    if (!strcmp(words[i], word)) return;
  if (*word && *count < MOST_WORDS) words[(*count)++] = word;
}

/* The first few kinds of operator that it computes, such as conv_add_relu. */
static const char *unit_name(Planner *p, const Unit *unit) {
  const char *words[MOST_WORDS];
  int count = 0;
  for (int s = 0; s < unit->steps.count; s++) {
    const Group *group = unit->steps.at[s]->group;
    for (int i = 0; group && i < group->members.count; i++) {
      const Tensor *t = group->members.at[i];
      if (!node_of(&p->fusion, t)->view)
        add_word(words, &count, t->kind == TENSOR_ATTENTION ? "attention" : t->origin->op);
    }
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
    bool gathers = step->group && !step->group->root; /* and so may read only a part of a table */
    int64_t elements =
        min_i64(tensor_elements(argument.buffer->memory), gathers ? axes_size(&step->group->domain) : INT64_MAX);
    if (argument.buffer->holds || argument.buffer->kind != BUFFER_SCRATCH)
      unit->bytes += elements * type_size(argument.buffer->type);
  }
  unit->groups += step->tiles;
  unit->local_memory = max_i64(unit->local_memory, step->local_memory);
  unit->flops += step->flops;
  unit->loop_turns += step->loop_turns;
}

static Unit *new_unit(Planner *p, const Step *step) {
  Unit *unit = NEW(p->ctx, Unit);
  *unit = (Unit){.prepare = step->prepare,
                 .group_size = step->threads,
                 .config_id = step->config_id,
                 .settings = step->settings,
                 .candidates = step->candidates};
  return unit;
}

static void name_unit(Planner *p, Unit *unit) {
  Map seen = {0};
  for (int i = 0; i < unit->steps.count; i++) add_nodes(p, unit, &seen, unit->steps.at[i]->group);
  map_release(p->ctx, &seen);
  unit->name = unit_name(p, unit);
}

static int64_t chain_groups(const Machine *machine, const Unit *unit) {
  int64_t resident = min_i64(2 * CHAIN_LOCAL_MEMORY / (unit->local_memory + 1), CHAIN_GROUPS_A_CORE), widest = 1;
  if (!machine->cpu) return min_i64(unit->groups, machine->cores * max_i64(resident, 2));
  for (int i = 0; i < unit->steps.count; i++) widest = max_i64(widest, unit->steps.at[i]->tiles);
  return min_i64(widest, max_i64(machine->cores, SPARE_GROUPS));
}

static void finish_chain(Planner *p, Unit *unit) {
  for (int i = 0; i < unit->steps.count; i++) {
    Unit *link = new_unit(p, unit->steps.at[i]);
    add_step(p, link, unit->steps.at[i]);
    name_unit(p, link);
    PUSH(p->ctx, unit->links, link);
  }
  unit->name = format(p->ctx, "%s_chain", unit->name);
  unit->groups = chain_groups(p->machine, unit);
  unit->queue =
      new_buffer(p, BUFFER_COUNTERS, TYPE_U32, p->machine->cpu ? SHAPE(unit->groups + 1, QUEUE_ROW) : SHAPE(2, 128));
  unit->queue->name = unit->name;
  unit->queue->reason = "counts the tiles of a chain that were drawn, and those that are done";
  add_argument(p->ctx, &unit->arguments, (Argument){unit->queue, .read = true, .written = true});
}

bool can_chain(const Planner *p, int64_t flops, int64_t threads, int64_t local_memory) {
  return p->machine->chains && flops < SHORT_FLOPS && threads == CHAIN_THREADS && local_memory <= CHAIN_LOCAL_MEMORY;
}

static bool has_short_tiles(const Step *step) {
  const Tensor *root = step->group->root;
  if (root && root->kind != TENSOR_CONTRACT && root->kind != TENSOR_ATTENTION) return false; /* its time is unknown */
  return step->flops / FLOPS_AN_ELEMENT + axes_size(&step->group->domain) <
         step->tiles * (SHORT_TILE_FLOPS / FLOPS_AN_ELEMENT);
}

/* On a GPU, a long step is better off with the registers and the scheduling of a kernel of its own. */
static bool is_link(const Planner *p, const Step *step) {
  if (p->options->tuning || step->prepare || !p->machine->chains) return false;
  if (p->machine->cpu) return has_short_tiles(step);
  return can_chain(p, step->flops, step->threads, step->local_memory) &&
         step->tiles <= SHORT_TILES_A_CORE * p->machine->cores;
}

static bool depends_on_last_phase(const Unit *unit, const Step *step) {
  int phase = unit->steps.at[unit->steps.count - 1]->phase;
  for (int s = unit->steps.count - 1; s >= 0 && unit->steps.at[s]->phase == phase; s--)
    for (int i = 0; i < unit->steps.at[s]->arguments.count; i++)
      for (int j = 0; j < step->arguments.count; j++) {
        Argument earlier = unit->steps.at[s]->arguments.at[i], later = step->arguments.at[j];
        if (earlier.buffer == later.buffer && (earlier.written || later.written)) return true;
      }
  return false;
}

void form_units(Planner *p) {
  int phase = -1;
  Unit *open = NULL;
  for (int stage = 0; stage < 2; stage++)
    for (int i = 0; i < p->steps.count; i++) {
      Step *step = p->steps.at[i];
      if (step->prepare != (stage == 0)) continue;
      bool joins = open && is_link(p, step) && open->steps.count < (p->machine->cpu ? QUEUE_ROW : CHAIN_STEPS) &&
                   open->arguments.count + step->arguments.count < p->machine->arguments;
      step->phase = phase += !joins || depends_on_last_phase(open, step);
      Unit *unit = joins ? open : new_unit(p, step);
      if (!joins) PUSH(p->ctx, p->plan->units, unit);
      add_step(p, unit, step);
      open = is_link(p, step) ? unit : NULL;
    }
  for (int i = 0; i < p->plan->units.count; i++) {
    name_unit(p, p->plan->units.at[i]);
    if (p->plan->units.at[i]->steps.count > 1) finish_chain(p, p->plan->units.at[i]);
  }
}

bool same_pool(const Unit *unit, Argument a, Argument b) {
  return a.buffer->kind == b.buffer->kind && a.buffer->pool == b.buffer->pool &&
         (a.written == b.written || (unit->queue && a.buffer->kind != BUFFER_WEIGHT));
}

void write_signature(Planner *p, Unit *unit) {
  Arguments *signature = &unit->signature, offsets = {0};
  for (int i = 0; i < unit->arguments.count; i++) {
    Argument argument = unit->arguments.at[i];
    bool pooled = p->plan->pooled && argument.buffer->kind >= BUFFER_WEIGHT;
    int j = 0;
    while (pooled && j < signature->count && !same_pool(unit, signature->at[j], argument)) j++;
    argument.passing = pooled ? PASS_POOL : PASS_POINTER;
    if (!pooled || j == signature->count)
      PUSH(p->ctx, *signature, argument);
    else if (argument.written)
      signature->at[j] = argument;
    argument.passing = PASS_OFFSET;
    if (pooled) PUSH(p->ctx, offsets, argument);
  }
  int words = 2 * signature->count + offsets.count;
  if (words > 2 * p->machine->arguments)
    fail(p->ctx, "the kernel %s needs %d bytes of arguments, and the target allows %d", unit->name, 4 * words,
         8 * p->machine->arguments);
  for (int i = 0; i < offsets.count; i++) PUSH(p->ctx, *signature, offsets.at[i]);
}
