#include "schedule/chains.h"

#include "schedule/long_chains.h"
#include "schedule/repeats.h"

typedef struct {
  bool (*takes)(const Machine *machine, const Step *step);
  bool (*is_long_enough)(const Machine *machine, const Unit *chain);
  int64_t (*count_arguments)(const Unit *chain, const Step *step, int arenas); /* with that step, in pointers */
  int64_t (*count_groups)(const Machine *machine, const Unit *chain);
  Shape (*queue_shape)(const Machine *machine, const Unit *chain);
} Policy;

/* Those that the loader passes. */
static int count_own_sizes(const Step *step) {
  int count = 0;
  for (int i = 0; i < step->sizes.count; i++) count += !step->sizes.at[i].size->counted;
  return count;
}

static int64_t most_tiles_of(const Step *step) {
  return step->ranged_tiles ? max_i64(step->ranged_tiles->samples[SAMPLE_LARGEST], step->tiles) : step->tiles;
}

/* ---- One queue for all groups, on a GPU; see kernels/nvidia.cl ---- */

static bool is_short_step(const Machine *machine, const Step *step) {
  enum { MOST_TILES_A_CORE = 4 };
  int64_t flops = step->takes_gate ? 0 : size_usual(step->flops); /* a stream is as fast there at any length */
  return machine_can_chain(machine, flops, step->threads, step->local_memory) &&
         step->tiles <= MOST_TILES_A_CORE * machine->cores;
}

static bool has_most_steps(const Machine *machine, const Unit *chain) {
  return chain->steps.count >= machine->chain_steps;
}

static int64_t count_buffers_and_sizes(const Unit *chain, const Step *step, int arenas) {
  (void)arenas;
  int sizes = chain->sizes.count + count_own_sizes(step);
  if (sizes) sizes += chain->steps.count + 1; /* for their counts of tiles */
  return chain->arguments.count + step->arguments.count + ceil_div(sizes, SIZES_A_POINTER);
}

static int count_groups_a_core(const Machine *machine, const Unit *chain) {
  enum { MOST = 3 };
  int64_t fitting = FEWEST_GROUPS_A_CORE * machine->chain_local_memory / (chain->local_memory + 1);
  return (int)max_i64(min_i64(fitting, MOST), FEWEST_GROUPS_A_CORE);
}

/* As many as can run at once. */
static int64_t count_resident_groups(const Machine *machine, const Unit *chain) {
  int64_t tiles = 0;
  for (int i = 0; i < chain->steps.count; i++) tiles += most_tiles_of(chain->steps.at[i]);
  return min_i64(tiles, (int64_t)machine->cores * count_groups_a_core(machine, chain));
}

static Shape drawn_and_done(const Machine *machine, const Unit *chain) {
  (void)machine;
  (void)chain;
  return SHAPE(2, QUEUE_ROW);
}

/* ---- A slice for each group, on a CPU; see kernels/cpu_chains.cl ---- */

/* Of a scan, a sort or a scatter, which goes an element at a time. It is taken at its bounds. */
static bool has_short_lines(const Step *step) {
  enum { MOST_TILE_ELEMENTS = 1 << 14 };
  const Tensor *root = step->group->root;
  int64_t elements = max_i64(tensor_elements(root), shape_elements(&root->inner));
  if (root->kind == TENSOR_SORT)
    elements = tensor_elements(root) / root->shape.dim[root->shape.rank - 1] * root->inner.dim[0];
  return elements <= most_tiles_of(step) * MOST_TILE_ELEMENTS;
}

/* How many of a group's usual waits, of a millisecond or two, one of a step's tiles may outlast at a sample of sizes.
 */
static int64_t waits_for_a_tile(const Step *step, int sample) {
  enum { FLOPS_A_WAIT = 32 << 20, FLOPS_AN_ELEMENT = 64 };
  int64_t results = axes_count(step->flops->graph, &step->group->domain)->samples[sample];
  int64_t tiles = step->ranged_tiles ? step->ranged_tiles->samples[sample] : step->tiles;
  int64_t elements = step->flops->samples[sample] / FLOPS_AN_ELEMENT + results;
  return 1 + elements / max_i64(tiles ? tiles : step->tiles, 1) / (FLOPS_A_WAIT / FLOPS_AN_ELEMENT);
}

/* A ranged step's tiles are made for its large sizes, but at its small ones a launch would cost as much as the step. */
static int64_t most_waits(const Step *step) {
  enum { MOST_RANGED_WAITS = 8 };
  return step->ranged_tiles ? MOST_RANGED_WAITS : 1;
}

/* A group gives up waiting in the end, so no tile may take that long. */
static bool has_short_tiles(const Machine *machine, const Step *step) {
  (void)machine;
  const Tensor *root = step->group->root;
  if (root && root->kind == TENSOR_SUPPRESS) return false; /* its time is unknown */
  if (root && root->kind != TENSOR_CONTRACT && root->kind != TENSOR_ATTENTION) return has_short_lines(step);
  return waits_for_a_tile(step, step->flops->graph->samples.usual) <= most_waits(step);
}

/* By the largest sizes, where tiles are longest and a group that has left is missed most. */
int64_t count_waits(const Unit *chain) {
  enum { MOST_WAITS = 32 };
  int64_t waits = 1;
  for (int i = 0; i < chain->steps.count; i++) {
    const Step *step = chain->steps.at[i];
    if (step->ranged_tiles && step->ranged_tiles->samples[SAMPLE_LARGEST])
      waits = max_i64(waits, waits_for_a_tile(step, SAMPLE_LARGEST));
  }
  return min_i64(waits, MOST_WAITS);
}

/* A group that gives up waiting is lost until the next launch, so a chain ends once a launch is a small part of it. */
static bool outweighs_a_launch(const Machine *machine, const Unit *chain) {
  enum { MOST_STEPS = 1024, ENOUGH_FLOPS = 1 << 30 };
  int steps = chain->steps.count;
  return steps >= MOST_STEPS ||
         (steps >= machine->chain_steps && chain->flops / likely_turns(chain->region) >= ENOUGH_FLOPS);
}

static bool is_first_of_its_block(const Arguments *arguments, int index) {
  for (int i = index - 1; i >= 0; i--) {
    const Buffer *earlier = arguments->at[i].buffer;
    if (earlier->kind == BUFFER_WEIGHT && earlier->pool == arguments->at[index].buffer->pool) return false;
  }
  return true;
}

/* Offsets are built into the code, so there is a pointer for each port, block of weights and arena. */
static int64_t count_pointers(const Arguments *arguments, int arenas) {
  int pointers = 0, in_arenas = 0;
  for (int i = 0; i < arguments->count; i++) {
    const Buffer *buffer = arguments->at[i].buffer;
    if (buffer_is_in_arena(buffer))
      in_arenas++;
    else
      pointers += buffer_is_port(buffer) || is_first_of_its_block(arguments, i);
  }
  return pointers + min_i64(in_arenas, arenas);
}

/* Its steps' own, and their counts of tiles. */
static int count_sizes(const Unit *chain) {
  Context *ctx = chain->steps.at[0]->flops->graph->ctx;
  Map tiles = {0};
  for (int i = 0; i < chain->steps.count; i++)
    if (chain->steps.at[i]->ranged_tiles && !chain->steps.at[i]->size_table)
      map_put(ctx, &tiles, chain->steps.at[i]->ranged_tiles, chain);
  int count = chain->sizes.count + tiles.count;
  map_release(ctx, &tiles);
  return count;
}

static int64_t count_pools_and_sizes(const Unit *chain, const Step *step, int arenas) {
  enum { FOR_COUNTERS = 3 }; /* the queue's offset, and the arenas of the queue and of overflows' flags */
  int64_t pointers = count_pointers(&chain->arguments, arenas) + step->arguments.count + FOR_COUNTERS;
  int sizes = count_sizes(chain) + count_own_sizes(step) + 1;
  return pointers + ceil_div(sizes, SIZES_A_POINTER);
}

/* Spare ones serve a computer with more cores than the one that compiles. */
int count_slices(const Machine *machine) {
  enum { FEWEST_SLICES = 16 };
  return (int)max_i64(machine->cores, FEWEST_SLICES);
}

static int64_t count_busy_groups(const Machine *machine, const Unit *chain) {
  int64_t most_tiles = 1;
  for (int i = 0; i < chain->steps.count; i++) most_tiles = max_i64(most_tiles, most_tiles_of(chain->steps.at[i]));
  return min_i64(most_tiles, count_slices(machine));
}

/* A row has a counter for each step, and fills whole pairs of cache lines, which a core fetches together. */
static Shape shared_row_and_slices(const Machine *machine, const Unit *chain) {
  enum { COUNTERS_A_PAIR = 32 };
  return SHAPE(1 + count_slices(machine), round_up(chain->steps.count, COUNTERS_A_PAIR));
}

static const Policy policies[] = {
    [CHAINS_ONE_QUEUE] = {is_short_step, has_most_steps, count_buffers_and_sizes, count_resident_groups,
                          drawn_and_done},
    [CHAINS_SLICES] = {has_short_tiles, outweighs_a_launch, count_pools_and_sizes, count_busy_groups,
                       shared_row_and_slices},
};

bool can_be_link(const Machine *machine, const Step *step) {
  return machine->chains != CHAINS_NONE && !step->prepare && policies[machine->chains].takes(machine, step);
}

bool chain_has_room(const Machine *machine, const Unit *chain, const Step *step, int arenas) {
  const Policy *policy = &policies[machine->chains];
  int64_t pointers = policy->count_arguments(chain, step, arenas);
  pointers += 2 * region_depth(chain->region); /* for a turn and a limit */
  return !policy->is_long_enough(machine, chain) && pointers < machine->arguments;
}

static bool conflict(const Step *earlier, const Step *later) {
  for (int i = 0; i < earlier->arguments.count; i++) {
    for (int j = 0; j < later->arguments.count; j++) {
      Argument a = earlier->arguments.at[i], b = later->arguments.at[j];
      if (a.buffer == b.buffer && (a.written || b.written)) return true;
    }
  }
  return false;
}

bool depends_on_last_phase(const Unit *chain, const Step *step) {
  int last_phase = chain->steps.at[chain->steps.count - 1]->phase;
  for (int i = chain->steps.count - 1; i >= 0 && chain->steps.at[i]->phase == last_phase; i--)
    if (conflict(chain->steps.at[i], step)) return true;
  return false;
}

/* Each kind of step has addresses that depend only on the work-item. Worked out once, they speed up a group's later
 * tiles. But those of many kinds would delay each launch, and fill the registers. */
static void limit_hoisting(Context *ctx, const Unit *chain) {
  enum { MANY_STEPS = 8 };
  if (chain->steps.count < MANY_STEPS || (chain->is_long && repeats_few_kinds(ctx, chain))) return;
  for (int i = 0; i < chain->steps.count; i++)
    PUSH(ctx, chain->steps.at[i]->parameters, (Parameter){"local_id", "fresh_local_id"});
}

void finish_chain(Memory *memory, Unit *chain) {
  const Policy *policy = &policies[memory->machine->chains];
  chain->name = format(memory->ctx, "%s_chain", chain->name);
  chain->groups = policy->count_groups(memory->machine, chain);
  chain->fixed_offsets = memory->machine->chains == CHAINS_SLICES || chain->is_long;
  if (chain->is_long) chain->groups_a_core = count_groups_a_core(memory->machine, chain);
  if (memory->machine->chains == CHAINS_ONE_QUEUE) limit_hoisting(memory->ctx, chain);
  chain->queue = new_buffer(memory, BUFFER_COUNTERS, TYPE_U32, policy->queue_shape(memory->machine, chain));
  chain->queue->name = chain->name;
  chain->queue->reason = "counts the tiles of a chain that were drawn, and those that are done";
  add_argument(memory->ctx, &chain->arguments, (Argument){chain->queue, .read = true, .written = true});
}
