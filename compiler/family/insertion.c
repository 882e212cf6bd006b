/* The first few of many short rows on a GPU, on kernels/insertion.cl. */
#include "family/family.h"
#include "step/grid.h"
#include "step/ranking.h"

#define COSTS(X)                                                                                                       \
  X(element, 8, "instructions to load an element and rank it")                                                         \
  X(exchange, 6, "instructions to pass it by one that is kept")                                                        \
  X(instruction, 0.016, "cycles of a core for one work-item's instruction")                                            \
  X(dependent, 3, "cycles for an instruction of a work-item that runs alone")                                          \
  X(latency, 300, "cycles that a load waits for memory")
DEFINE_COSTS(COSTS);

static const void *analyse(Planner *p, const Work *work) {
  const Ranking *q = ranking_of(p, work);
  return q && q->is_short ? q : NULL;
}

static void list_tilings(const void *problem, Tilings *valid) {
  const Ranking *q = problem;
  add_tiling(valid, NULL, 0, (GroupShape){.threads = grid_threads(q->machine)});
}

static double estimate(const void *problem, const void *tile, const void *costs) {
  const Ranking *q = problem;
  const Costs *c = costs;
  (void)tile;
  double length = (double)size_likely(q->length);
  double instructions = length * (c->element + c->exchange * (double)q->kept->hi);
  double busy = (double)size_likely(q->rows) / q->machine->cores * instructions * c->instruction;
  return fmax(busy, instructions * c->dependent + length / q->lanes * c->latency);
}

static void build(Planner *p, Step *step, const void *problem, const void *tile) {
  const Ranking *q = problem;
  (void)tile;
  add_ranks(p, step, q);
  add_template(p, step, "insertion");
  define_size(p, step, "ROWS", q->rows);
  step->loop_turns = q->length->hi / q->lanes + 1;
  finish_sized_step(p, step, ix_ceil_div(q->rows, step->threads));
}

const Family insertion_family = {"insertion",
                                 .costs = cost_terms,
                                 .takes_ranges = true,
                                 .analyse = analyse,
                                 .qualify = describe_ranking,
                                 .list_tilings = list_tilings,
                                 .estimate = estimate,
                                 .build = build};
