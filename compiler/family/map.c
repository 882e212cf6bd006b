/* Element-wise groups, on kernels/map.cl. */
#include "family/family.h"
#include "step/grid.h"

typedef struct {
  const Machine *machine;
  const Work *work;
} Problem;

static const void *analyse(Planner *p, const Work *work) {
  if (!work->accesses || work->transposition) return NULL;
  return KEEP(p->ctx, Problem, p->machine, work);
}

static void list_tilings(const void *problem, Tilings *valid) {
  const Problem *q = problem;
  add_tiling(valid, NULL, 0, (GroupShape){.threads = grid_threads(q->machine)});
}

static void build(Planner *p, Step *step, const void *problem, const void *tile) {
  const Work *work = ((const Problem *)problem)->work;
  (void)tile;
  Grid grid;
  Exprs reads = group_exprs(p->fusion, work->group);
  HookBuilder b = begin_grid_hook(p, step, work->accesses, &reads, &work->order, &grid);
  hook_stores(&b, work->group, STORE_ALL);
  finish_grid_step(p, step, grid);
}

const Family map_family = {"map", .takes_ranges = true, .analyse = analyse, .list_tilings = list_tilings,
                           .build = build};
