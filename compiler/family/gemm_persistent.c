/* GEMM with wgmma by one group a core, whose warps have different jobs; on kernels/gemm_persistent.cl. */
#include "family/tensor_blocks.h"

/* Blocks of bm x bn, each for a `team` of one or two warpgroups, pass through a ring of `stages`. K is cut
 * in two `halvings` times, and each part is then a block of its own. */
#define TILE(X) X(bm) X(bn) X(team) X(stages) X(halvings)
DEFINE_TILE(TILE);

#define COSTS(X)                                                                                                       \
  X(rate, 28, "results that wgmma takes through an iteration in a cycle")                                              \
  X(read, 0.5, "more cycles of an iteration for each row of A, which every wgmma reads again")                         \
  X(copy, 2.4, "cycles to copy one row of a stage")                                                                    \
  X(window, 0.8, "more cycles for a row of a convolution's window")                                                    \
  X(copy_exposed, 0.15, "the share of copying and multiplying that does not overlap")                                  \
  X(epilogue_rate, 90, "instructions of the epilogue that one warpgroup does in a cycle")                              \
  X(store, 0.1, "more cycles to finish one result")                                                                    \
  X(late_load, 0.45, "and for each activation that it loads")                                                          \
  X(epilogue_exposed, 0.32, "the share of an epilogue and the next block's products that does not overlap")            \
  X(byte, 0.075, "a core's cycles for a byte of the device's memory")                                                  \
  X(exposed, 0.29, "the share of that and of the work that does not overlap")                                          \
  X(split_start, 1500, "cycles for the parts of a split block to meet")                                                \
  X(split_rate, 10, "partial sums that are written or read in a cycle")                                                \
  X(start, 2550, "cycles until the first stage is full")
DEFINE_COSTS(COSTS);

enum { THREADS = 3 * WARPGROUP, MOST_STAGES = 8, BARRIER_BYTES = 8 };

/* Together no more than the three warpgroups start with, which is 168 each. */
enum { LOADER_REGISTERS = 104, MULTIPLIER_REGISTERS = 200 };

typedef TensorGemm Problem;

/* One warpgroup cannot hide the latency of loads that pass through its registers. Where the data decides sizes, a group
 * may have to take several tiles, and this kernel can divide its registers only once. */
static const void *analyse(Planner *p, const Work *work) {
  if (p->machine->matrix != MATRIX_WGMMA || (p->graph->counts.count && work_is_ranged(work))) return NULL;
  const Problem *q = analyse_tensor_gemm(p, work);
  return q && !q->gathered ? q : NULL;
}

static int split_of(const Tile *t) { return 1 << t->halvings; }

static void add_splits(const Problem *q, Tile t, GroupShape shape, Tilings *valid) {
  enum { MOST_SPLIT = 4, FEWEST_ITERATIONS = 8 };
  for (; split_of(&t) <= MOST_SPLIT; t.halvings++)
    if (!t.halvings || q->iterations >= FEWEST_ITERATIONS * split_of(&t)) add_tiling(valid, &t, sizeof t, shape);
}

static void list_tilings(const void *problem, Tilings *valid) {
  static const Tile heights[] = {{.bm = 64, .team = 1},
                                 {.bm = 128, .team = 1},
                                 {.bm = 256, .team = 1},
                                 {.bm = 128, .team = 2},
                                 {.bm = 256, .team = 2}};
  static const int widths[] = {32, 64, 96, 128, 192, 256};
  const Problem *q = problem;
  for (int i = 0; i < COUNT_OF(heights); i++) {
    for (int j = 0; j < COUNT_OF(widths); j++) {
      Tile t = heights[i];
      t.bn = widths[j];
      int64_t each = stage_bytes(t.bm, t.bn) + 2 * BARRIER_BYTES;
      t.stages = (int)min_i64((q->machine->local_memory - SWIZZLE_BYTES) / each, MOST_STAGES);
      if (t.bm * t.bn <= MOST_SUMS * WARPGROUP * t.team)
        add_splits(q, t, (GroupShape){THREADS, t.stages * each + SWIZZLE_BYTES}, valid);
      if (t.bn >= axes_size(&q->gemm->n)) break;
    }
  }
}

static double estimate(const void *problem, const void *tile, const void *costs) {
  const Problem *q = problem;
  const Tile *t = tile;
  const Costs *c = costs;
  int split = split_of(t);
  double area = t->bm * t->bn;
  double multiplying = area / c->rate + t->bm * c->read;
  double copying = (t->bm + t->bn) * c->copy + t->bm * q->windowed * c->window;
  double products = (double)ceil_div(likely_iterations(q), split) * overlapped(multiplying, copying, c->copy_exposed);
  double epilogue = area / t->team * (q->epilogue / c->epilogue_rate + c->store + c->late_load * q->late_loads);
  if (split > 1) epilogue += c->split_start + split * area / c->split_rate;

  /* In turns, each warpgroup has every other block, and only the last epilogue has nothing to hide behind. */
  double blocks = (double)ceil_div(count_blocks(q->gemm, t->bm, t->bn) * split, q->machine->cores);
  double period = t->team == 1 ? overlapped(products, (products + epilogue) / 2,
                                            c->epilogue_exposed * epilogue / (products + epilogue))
                               : products + epilogue;
  double work = (blocks - 1) * period + products + epilogue;
  return c->start + overlapped(work, tensor_gemm_bytes(q) / q->machine->cores * c->byte, c->exposed);
}

static void build(Planner *p, Step *step, const void *problem, const void *tile) {
  const Problem *q = problem;
  const Tile *t = tile;
  add_tensor_blocks(p, step, q, (TensorBlock){t->bm, t->bn, WARPGROUP, t->team * WARPGROUP, split_of(t)});
  add_template(p, step, "hopper");
  add_template(p, step, "split_k");
  add_template(p, step, "gemm_persistent");
  Expr blocks = define_gemm_blocks(p, step, q->gemm, t->bm, t->bn, split_of(t));
  Expr groups = ix_at_most(blocks, p->machine->cores);
  define_size(p, step, "BLOCKS", blocks);
  define(p, step, "GROUPS", groups->hi);
  define(p, step, "SPLIT", split_of(t));
  define(p, step, "LOADER_REGISTERS", LOADER_REGISTERS);
  define(p, step, "MULTIPLIER_REGISTERS", MULTIPLIER_REGISTERS);
  finish_sized_step(p, step, groups);
}

const Family gemm_persistent_family = {"gemm_persistent",
                                       tile_parameters,
                                       cost_terms,
                                       .later_parameters = 1,
                                       .takes_ranges = true,
                                       .analyse = analyse,
                                       .list_tilings = list_tilings,
                                       .estimate = estimate,
                                       .build = build};
