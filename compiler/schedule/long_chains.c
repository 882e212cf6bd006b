#include "schedule/long_chains.h"

#include "memory/arenas.h"
#include "schedule/chains.h"

enum { MOST_ENTRIES = 6000 }; /* of 8 bytes, for all of a plan's tables in 64 KB of constant memory */
enum { MOST_KINDS = 24 };     /* by config id and settings, which roughly bounds the kernel's code */
enum { SPARE_POINTERS = 4 };  /* for the queue's offset, and the arenas of counters */

/* How often its kinds of step must come on average, for a table to cost less than the launches and the code that it
 * saves. Ranged windows have long code, so a chain with several gains sooner by running it again. */
static const double STEPS_A_KIND = 3, RANGED_STEPS_A_KIND = 1.5;
enum { FEWEST_RANGED_STEPS = 8, FEWEST_RANGED_WINDOWS = 2 };

typedef struct {
  int steps, entries;
} Length;

typedef struct {
  Context *ctx;
  Map kinds, pointers, sizes;
  int entries, ranged_windows;
} Needs;

static const char *name_kind(Context *ctx, const Step *step) {
  return format(ctx, "%s %s", step->config_id, step->settings);
}

bool repeats_few_kinds(Context *ctx, const Unit *chain) {
  Map kinds = {0};
  for (int i = 0; i < chain->steps.count; i++) map_put_string(ctx, &kinds, name_kind(ctx, chain->steps.at[i]), chain);
  bool repeats = chain->steps.count >= STEPS_A_KIND * kinds.count;
  map_release(ctx, &kinds);
  return repeats;
}

static void add_needs(Needs *needs, const Step *step) {
  Context *ctx = needs->ctx;
  map_put_string(ctx, &needs->kinds, name_kind(ctx, step), step);
  for (int i = 0; i < step->arguments.count; i++) {
    const Buffer *buffer = step->arguments.at[i].buffer;
    if (buffer_is_in_arena(buffer)) continue;
    const char *name = buffer_is_port(buffer) ? format(ctx, "port %d", buffer->id) : format(ctx, "%d", buffer->pool);
    map_put_string(ctx, &needs->pointers, name, buffer);
  }
  for (int i = 0; i < step->sizes.count; i++)
    map_put_string(ctx, &needs->sizes, format(ctx, "%d %d", step->sizes.at[i].size->id, step->sizes.at[i].form), step);
  if (step->ranged_tiles) map_put_string(ctx, &needs->sizes, format(ctx, "%d", step->ranged_tiles->id), step);
  needs->entries += 1 + step->arguments.count;
  needs->ranged_windows += step->guards_taps;
}

static bool can_be_in_table(const Machine *machine, const Step *step) {
  return can_be_link(machine, step) && !step_region(step) && !step->size_table && !step->ends_level;
}

int count_long_chain(Memory *memory, const Steps *steps, int first) {
  const Machine *machine = memory->machine;
  if (machine->chains != CHAINS_ONE_QUEUE) return 0;
  Needs needs = {memory->ctx, .entries = 0};
  Length usual = {0}, ranged = {0};
  int arenas = most_arenas(memory), room = MOST_ENTRIES - memory->table_entries;
  for (int i = first; i < steps->count && can_be_in_table(machine, steps->at[i]); i++) {
    add_needs(&needs, steps->at[i]);
    int64_t pointers = needs.pointers.count + arenas + SPARE_POINTERS + ceil_div(needs.sizes.count, SIZES_A_POINTER);
    if (needs.kinds.count > MOST_KINDS || pointers > machine->arguments || needs.entries > room) break;
    Length length = {i + 1 - first, needs.entries};
    double steps_a_kind = (double)length.steps / needs.kinds.count;
    if (length.steps > machine->chain_steps && steps_a_kind >= STEPS_A_KIND) usual = length;
    bool has_long_code = needs.ranged_windows >= FEWEST_RANGED_WINDOWS && length.steps >= FEWEST_RANGED_STEPS;
    if (has_long_code && steps_a_kind >= RANGED_STEPS_A_KIND) ranged = length;
  }
  map_release(memory->ctx, &needs.kinds);
  map_release(memory->ctx, &needs.pointers);
  map_release(memory->ctx, &needs.sizes);
  Length chosen = usual.steps ? usual : ranged;
  memory->table_entries += chosen.entries;
  return chosen.steps;
}

/* ---- Before there are steps ---- */

/* Of the groups that look alike, and so will be steps of one kind. */
typedef struct {
  int count;
  int64_t results, flops; /* of a product, at the bounds; else 0 */
} Kind;

static Kind *kind_of(Context *ctx, Map *kinds, const Group *group) {
  const Tensor *root = group->root;
  int64_t terms = root ? shape_elements(&root->inner) : 0;
  const char *key = format(ctx, "%lld %lld", (long long)axes_size(&group->domain), (long long)terms);
  Kind *kind = map_get_string(kinds, key);
  if (kind) return kind;
  int64_t results = root && root->kind == TENSOR_CONTRACT ? tensor_elements(root) : 0;
  kind = KEEP(ctx, Kind, .results = results, .flops = 2 * results * terms);
  map_put_string(ctx, kinds, key, kind);
  return kind;
}

/* A chain has neither the registers nor the loading warps for the best large tiles. It makes up for that while its
 * groups hold all of a product's results at once, and for somewhat more of them if the sums are short. */
static bool is_short(const Machine *machine, const Kind *kind) {
  enum { TILE_RESULTS = 128 * 128 };
  bool takes_one_round = kind->results <= (int64_t)machine->cores * FEWEST_GROUPS_A_CORE * TILE_RESULTS;
  return kind->flops < (takes_one_round ? machine->stack_flops : machine->stack_flops / 2);
}

static bool is_stack_of_short_steps(const Fusion *fusion, const Machine *machine) {
  enum { FEWEST_LAYERS = 6, REPEATED_FOR_EACH_OTHER = 4 };
  if (machine->chains != CHAINS_ONE_QUEUE) return false;
  Context *ctx = fusion->graph->ctx;
  Map kinds = {0};
  Vec(Kind *) of_groups = {0};
  for (int i = 0; i < fusion->groups.count; i++)
    if (fusion->groups.at[i]->live) PUSH(ctx, of_groups, kind_of(ctx, &kinds, fusion->groups.at[i]));
  map_release(ctx, &kinds);
  for (int i = 0; i < of_groups.count; i++) of_groups.at[i]->count++;
  int repeated = 0;
  for (int i = 0; i < of_groups.count; i++) {
    if (of_groups.at[i]->count < FEWEST_LAYERS) continue;
    if (!is_short(machine, of_groups.at[i])) return false;
    repeated++;
  }
  return repeated > machine->chain_steps && repeated >= REPEATED_FOR_EACH_OTHER * (of_groups.count - repeated);
}

void suit_stack_of_layers(const Fusion *fusion, Machine *machine) {
  if (!is_stack_of_short_steps(fusion, machine)) return;
  machine->chain_flops = machine->stack_flops;
  machine->chain_groups = FEWEST_GROUPS_A_CORE;
}
