#include "target/probe.h"

/* The probe's arenas, as they are laid out. */
typedef struct {
  Context *ctx;
  BundleWorkload *workload;
  bool blank;
  Map arena_of; /* from a pool's name to its arena's number */
} ProbeArenas;

/* A kernel reaches the buffers of one pool through one pointer, so they must stay in one arena. A port has its own.
 * Weights get here only when they are blank, and then all blocks can be one. */
static int find_arena(ProbeArenas *arenas, const Buffer *buffer) {
  bool is_port = buffer_is_port(buffer);
  int pool = buffer->kind == BUFFER_WEIGHT ? 0 : buffer->pool;
  const char *name = format(arenas->ctx, "%d %d", buffer->kind, is_port ? buffer->index : pool);
  int *arena = map_get_string(&arenas->arena_of, name);
  if (arena) return *arena;
  arena = NEW(arenas->ctx, int);
  *arena = arenas->workload->arenas.count;
  PUSH(arenas->ctx, arenas->workload->arenas, (BundleArena){.persistent = true});
  map_put_string(arenas->ctx, &arenas->arena_of, name, arena);
  return *arena;
}

static void place(ProbeArenas *arenas, const Buffer *buffer, bool apart) {
  BundleTensor *tensor = &arenas->workload->tensors.at[buffer->id];
  tensor->place = GFB_PLACE_ARENA;
  tensor->index = find_arena(arenas, buffer);
  BundleArena *arena = &arenas->workload->arenas.at[tensor->index];
  tensor->offset = apart ? round_up(arena->size, BUNDLE_ALIGNMENT) : buffer->offset;
  tensor->size = buffer->bytes;
  arena->zeroed |=
      !arenas->blank || !type_is_float(buffer->type); /* any floats will do, and untouched pages are free */
  arena->size = max_i64(arena->size, tensor->offset + tensor->size);
}

static bool *find_used_buffers(Context *ctx, const Plan *plan) {
  bool *used = NEW_ARRAY(ctx, bool, plan->buffers.count);
  for (int i = 0; i < plan->units.count; i++)
    for (int k = 0; k < plan->units.at[i]->arguments.count; k++)
      used[plan->units.at[i]->arguments.at[k].buffer->id] = true;
  return used;
}

/* Buffers keep the planner's offsets, and then those that are to be apart follow the end of their arena. */
static void lay_out(Context *ctx, BundleWorkload *workload, const Plan *plan, ProbeOptions options) {
  ProbeArenas arenas = {.ctx = ctx, .workload = workload, .blank = options.blank};
  const bool *used = find_used_buffers(ctx, plan);
  Vec(const Buffer *) apart = {0};
  workload->arenas.count = 0;
  for (int id = 0; id < plan->buffers.count; id++) {
    const Buffer *buffer = plan->buffers.at[id];
    if (used[id] && buffer->kind == BUFFER_WEIGHT && !options.blank) continue;
    if (options.apart && options.apart[id])
      PUSH(ctx, apart, buffer);
    else if (used[id])
      place(&arenas, buffer, false);
    else
      workload->tensors.at[id] = (BundleTensor){.type = buffer->type, .place = GFB_PLACE_ARENA};
  }
  for (int i = 0; i < apart.count; i++) place(&arenas, apart.at[i], true);
}

LoadedBundle *load_probe(Context *ctx, Runner *runner, const Executable *executable, ProbeOptions options) {
  Bundle *bundle = assemble_bundle(ctx, executable);
  BundleWorkload *workload = &bundle->targets.at[0].workloads.at[0];
  BundleShapeSet *set = &bundle->shape_sets.at[0];
  set->inputs.count = set->outputs.count = set->ranged_axes.count = set->state_axes.count = 0;
  workload->random_keys.count = 0; /* so every run draws as the evaluator does */
  workload->report = (BundleReport){0};
  lay_out(ctx, workload, &executable->plan, options);
  for (int i = 0; i < workload->units.count && options.blank; i++) workload->units.at[i].prepare = false;
  return runner_load(runner, bundle_encode(ctx, bundle), executable->target->name, 0);
}
