#include "schedule/inner_loops.h"

#include "schedule/chains.h"
#include "schedule/repeats.h"

/* A kernel counts tiles in a uint. */
#define MOST_TILES ((double)UINT32_MAX)

/* As the operations of a matrix-vector product that takes as long. */
static int64_t work_of_step(const Step *step) {
  enum { FLOPS_AN_ELEMENT = 32 };
  const Tensor *root = step->group->root;
  int64_t elements = axes_likely(&step->group->domain);
  if (root && root->kind != TENSOR_CONTRACT && root->kind != TENSOR_ATTENTION) elements += shape_elements(&root->inner);
  return size_usual(step->flops) + FLOPS_AN_ELEMENT * elements;
}

static bool is_loop(const Region *region) { return region && region->turns->hi > 1; }

int count_solo_steps(const Machine *machine, const Steps *steps, int first) {
  /* What one core does while several would wait for one another: within a chain, or between launches. */
  enum { WORK_OF_A_WAIT = 48 << 10, WORK_OF_A_LAUNCH = 512 << 10 };
  const Region *region = step_region(steps->at[first]);
  if (!machine->cpu || !is_loop(region)) return 0;
  if (first && region_encloses(region, step_region(steps->at[first - 1]))) return 0;
  int64_t work = 0, arguments = 2 * region_depth(region);
  int count = 0;
  for (; first + count < steps->count && region_encloses(region, step_region(steps->at[first + count])); count++) {
    const Step *step = steps->at[first + count];
    if (step_region(step) != region) return 0;
    work += work_of_step(step);
    arguments += step->arguments.count + step->sizes.count + 1;
  }
  int64_t saved = (int64_t)count * (machine->chains == CHAINS_NONE ? WORK_OF_A_LAUNCH : WORK_OF_A_WAIT);
  return work <= saved && arguments < machine->arguments ? count : 0;
}

/* A group that gives up waiting is lost until the next launch, so long turns get a launch each. */
bool can_take_turns(const Machine *machine, const Unit *chain) {
  enum { MOST_WORK = 16 << 20 };
  if (machine->chains != CHAINS_SLICES || !is_loop(chain->region)) return false;
  int64_t work = 0;
  double tiles = 0;
  for (int i = 0; i < chain->steps.count; i++) {
    const Step *step = chain->steps.at[i];
    if (!can_be_link(machine, step)) return false;
    work += work_of_step(step);
    tiles += (double)(step->ranged_tiles ? step->ranged_tiles->hi : step->tiles);
  }
  return work <= MOST_WORK && tiles * (double)chain->region->turns->hi < MOST_TILES;
}

void move_loop_inside(Context *ctx, Unit *unit) {
  unit->loop = unit->region;
  unit->region = unit->loop->outer;
  if (unit->loop->turns->ranged)
    add_size_argument(ctx, &unit->sizes, (SizeArgument){unit->loop->turns, .form = SIZE_ITSELF});
}
