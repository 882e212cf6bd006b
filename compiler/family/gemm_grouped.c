/* Convolutions in groups of a few channels on a GPU, on kernels/gemm_grouped.cl. One group fills too little of any
 * other family's block. Several could share one with a weight of zeros between them, but then an infinity in one would
 * make NaN of the others. */
#include "family/family.h"
#include "memory/address.h"
#include "step/grid.h"

#define TILE(X) X(rows)
DEFINE_TILE(TILE);

#define COSTS(X)                                                                                                       \
  X(load, 10, "instructions for the address and the guard of a load")                                                  \
  X(store, 8, "instructions to finish one result")                                                                     \
  X(instruction, 0.009, "cycles of a core for one work-item's instruction")                                            \
  X(dependent, 1.5, "cycles for an instruction of a work-item that runs alone")                                        \
  X(latency, 500, "cycles that a step along K waits for memory")                                                       \
  X(start, 1500, "cycles for a group to start and to store")                                                           \
  X(exposed, 0.3, "the share of waiting and working that does not overlap")
DEFINE_COSTS(COSTS);

enum { MOST_FEATURES = 32, MOST_ROWS = 8 };
enum { NEIGHBOURS = 32 }; /* work-items whose loads should be one run of memory */

typedef struct {
  const Machine *machine;
  const Gemm *gemm;
  int k_lanes, n_lanes;
  int64_t items_a_row, spread;
} Problem;

static bool groups_lie_side_by_side(const Planner *p, const Gemm *gemm) {
  Expr a = gemm->a, address = main_address(p->memory, &(Exprs){&a, 1, 1}, &gemm->all);
  Axis channels = axes_last(&gemm->k);
  return stride_along(address, &gemm->all, channels) == 1 &&
         stride_along(address, &gemm->all, gemm->batch.at[0]) == (double)channels.extent;
}

static const void *analyse(Planner *p, const Work *work) {
  const Gemm *gemm = work->gemm;
  if (!gemm || p->machine->cpu || gemm->type != TYPE_F32 || !gemm->weight.constant) return NULL;
  if (gemm->batch.count != 1 || axes_size(&gemm->n) > MOST_FEATURES || !groups_lie_side_by_side(p, gemm)) return NULL;
  if (axes_are_ranged(&gemm->batch) || axes_are_ranged(&gemm->n) || !axes_size(&gemm->k)) return NULL;
  int widest = widest_vector(p->machine, work->group);
  Problem *q = KEEP(p->ctx, Problem, p->machine, gemm, .k_lanes = vector_lanes(p->machine, &gemm->k, widest),
                    .n_lanes = vector_lanes(p->machine, &gemm->n, widest));
  q->items_a_row = axes_size(&gemm->batch) * axes_size(&gemm->n) / q->n_lanes;
  q->spread = ceil_div(NEIGHBOURS, q->items_a_row);
  return q;
}

static int held_registers(const Problem *q, const Tile *t) {
  enum { OTHER_REGISTERS = 20, ROW_REGISTERS = 3 }; /* the latter for its address and its place in the image */
  return t->rows * (q->n_lanes + q->k_lanes / 2 + ROW_REGISTERS) + q->k_lanes * q->n_lanes + OTHER_REGISTERS;
}

static void list_tilings(const void *problem, Tilings *valid) {
  const Problem *q = problem;
  for (Tile t = {1}; t.rows <= MOST_ROWS; t.rows *= 2)
    if (!q->machine->item_registers || held_registers(q, &t) <= q->machine->item_registers)
      add_tiling(valid, &t, sizeof t, (GroupShape){.threads = grid_threads(q->machine)});
}

static Expr count_items(const Problem *q, const Tile *t) {
  Expr strips = ix_ceil_div(axes_count(q->gemm->a->graph, &q->gemm->m), q->spread * t->rows);
  return ix_mul(strips, q->spread * q->items_a_row);
}

static double estimate(const void *problem, const void *tile, const void *costs) {
  const Problem *q = problem;
  const Tile *t = tile;
  const Costs *c = costs;
  double steps = (double)axes_size(&q->gemm->k) / q->k_lanes;
  double step = t->rows * (q->k_lanes * (q->n_lanes + 1) + c->load) + q->k_lanes * (q->n_lanes + 1);
  double instructions = steps * step + t->rows * q->n_lanes * c->store;
  double items = (double)size_likely(count_items(q, t)) / q->machine->cores;
  double waves = ceil(items / fmin((double)q->machine->registers / held_registers(q, t), q->machine->resident_items));
  double waiting = waves * (instructions * c->dependent + steps * c->latency + c->start);
  return overlapped(items * instructions * c->instruction, waiting, c->exposed);
}

/* For each of K, the weights of all groups. */
static Layout weight_across_groups(const Gemm *gemm) {
  Layout layout = layout_plain(&gemm->weight.constant->shape);
  layout_make_fastest(&layout, gemm->weight.batch_axis);
  layout_make_fastest(&layout, gemm->weight.n_axis);
  return layout;
}

static void build(Planner *p, Step *step, const void *problem, const void *tile) {
  const Problem *q = problem;
  const Gemm *gemm = q->gemm;
  add_template(p, step, "gemm_grouped");
  add_load_a(p, step, gemm, (FactorHook){TYPE_F32, q->k_lanes, .along_k = true});
  add_load_b(p, step, gemm,
             (FactorHook){TYPE_F32, q->n_lanes, .packed = pack_weight(p, gemm, weight_across_groups(gemm))});
  add_gemm_store(p, step, gemm, q->n_lanes);
  define_gemm_sizes(p, step, gemm);
  define(p, step, "BATCHES", axes_size(&gemm->batch));
  define(p, step, "K_LANES", q->k_lanes);
  define(p, step, "N_LANES", q->n_lanes);
  define(p, step, "SPREAD", q->spread);
  define_type(p, step, "Terms", TYPE_F32, q->k_lanes);
  define_type(p, step, "Sum", TYPE_F32, q->n_lanes);
  define_size(p, step, "ITEMS", count_items(q, tile));
  step->loop_turns = axes_size(&gemm->k) / q->k_lanes + 1;
  finish_sized_step(p, step, ix_ceil_div(count_items(q, tile), step->threads));
}

const Family gemm_grouped_family = {"gemm_grouped",       tile_parameters,    cost_terms,
                                    .takes_ranges = true, .analyse = analyse, .list_tilings = list_tilings,
                                    .estimate = estimate, .build = build};
