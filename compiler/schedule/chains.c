#include "schedule/chains.h"

#include "ir/region.h"

typedef struct {
  bool (*takes)(const Machine *machine, const Step *step);
  int64_t (*count_groups)(const Machine *machine, const Unit *chain);
  int64_t (*count_rows)(int64_t groups); /* of its queue */
} Policy;

static int64_t most_tiles_of(const Step *step) {
  return step->ranged_tiles ? max_i64(step->ranged_tiles->samples[SAMPLE_LARGEST], step->tiles) : step->tiles;
}

/* ---- One queue for all groups, on a GPU; see kernels/nvidia.cl ---- */

static bool is_short_step(const Machine *machine, const Step *step) {
  enum { MOST_TILES_A_CORE = 4 };
  return machine_can_chain(machine, size_usual(step->flops), step->threads, step->local_memory) &&
         step->tiles <= MOST_TILES_A_CORE * machine->cores;
}

/* As many as can run at once. The limit on a link's local memory leaves room for two on a core. */
static int64_t count_resident_groups(const Machine *machine, const Unit *chain) {
  enum { FEWEST_A_CORE = 2, MOST_A_CORE = 3 };
  int64_t fitting = FEWEST_A_CORE * machine->chain_local_memory / (chain->local_memory + 1);
  int64_t tiles = 0;
  for (int i = 0; i < chain->steps.count; i++) tiles += most_tiles_of(chain->steps.at[i]);
  return min_i64(tiles, machine->cores * max_i64(min_i64(fitting, MOST_A_CORE), FEWEST_A_CORE));
}

static int64_t drawn_and_done(int64_t groups) {
  (void)groups;
  return 2;
}

/* ---- A slice for each group, on a CPU; see kernels/cpu_chains.cl ---- */

/* A group gives up waiting after a millisecond or two, so no tile may take that long. */
static bool has_short_tiles(const Machine *machine, const Step *step) {
  enum { MOST_TILE_FLOPS = 32 << 20, FLOPS_AN_ELEMENT = 64 };
  (void)machine;
  const Tensor *root = step->group->root;
  if (root && root->kind != TENSOR_CONTRACT && root->kind != TENSOR_ATTENTION) return false; /* its time is unknown */
  int64_t elements = size_usual(step->flops) / FLOPS_AN_ELEMENT + axes_likely(&step->group->domain);
  return elements < step->tiles * (MOST_TILE_FLOPS / FLOPS_AN_ELEMENT);
}

/* Spare groups serve a computer with more cores than the one that compiles. */
static int64_t count_slices(const Machine *machine, const Unit *chain) {
  enum { FEWEST_GROUPS = 16 };
  int64_t most_tiles = 1;
  for (int i = 0; i < chain->steps.count; i++) most_tiles = max_i64(most_tiles, most_tiles_of(chain->steps.at[i]));
  return min_i64(most_tiles, max_i64(machine->cores, FEWEST_GROUPS));
}

static int64_t shared_row_and_slices(int64_t groups) { return 1 + groups; }

static const Policy policies[] = {
    [CHAINS_ONE_QUEUE] = {is_short_step, count_resident_groups, drawn_and_done},
    [CHAINS_SLICES] = {has_short_tiles, count_slices, shared_row_and_slices},
};

int queue_row_length(const Machine *machine) {
  enum { LONE_COUNTER_ROW = 128 };
  return machine->chains == CHAINS_SLICES ? machine->chain_steps : LONE_COUNTER_ROW; /* a counter for each step */
}

bool can_be_link(const Machine *machine, const Step *step) {
  return machine->chains != CHAINS_NONE && !step->prepare && policies[machine->chains].takes(machine, step);
}

bool chain_has_room(const Machine *machine, const Unit *chain, const Step *step) {
  enum { SIZES_A_POINTER = 2 };
  int sizes = chain->sizes.count + step->sizes.count;
  if (sizes) sizes += chain->steps.count + 1; /* for their counts of tiles */
  int64_t pointers = chain->arguments.count + step->arguments.count + ceil_div(sizes, SIZES_A_POINTER);
  pointers += 2 * region_depth(chain->region); /* for a turn and a limit */
  return chain->steps.count < machine->chain_steps && pointers < machine->arguments;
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
  for (int i = 0; i < chain->steps.count; i++)
    if (chain->steps.at[i]->phase == last_phase && conflict(chain->steps.at[i], step)) return true;
  return false;
}

void finish_chain(Memory *memory, Unit *chain) {
  const Policy *policy = &policies[memory->machine->chains];
  chain->name = format(memory->ctx, "%s_chain", chain->name);
  chain->groups = policy->count_groups(memory->machine, chain);
  chain->ranged_groups = NULL;
  for (int i = 0; i < chain->steps.count; i++) {
    Expr tiles = chain->steps.at[i]->ranged_tiles;
    if (tiles) add_size_argument(memory->ctx, &chain->sizes, (SizeArgument){tiles, SIZE_ITSELF});
  }
  Shape shape = SHAPE(policy->count_rows(chain->groups), queue_row_length(memory->machine));
  chain->queue = new_buffer(memory, BUFFER_COUNTERS, TYPE_U32, shape);
  chain->queue->name = chain->name;
  chain->queue->reason = "counts the tiles of a chain that were drawn, and those that are done";
  add_argument(memory->ctx, &chain->arguments, (Argument){chain->queue, .read = true, .written = true});
}
