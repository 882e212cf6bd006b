/* GEMM of halves or bytes on tensor cores, on kernels/gemm_tensor.cl. */
#include "family/tensor_blocks.h"

/* A group computes bm x bn, with `stages` iterations over K in local memory; `split` groups share K. */
#define TILE(X) X(bm) X(bn) X(threads) X(stages) X(split)
DEFINE_TILE(TILE);

#define COSTS(X)                                                                                                       \
  X(byte, 0.05, "a core's cycles for a byte of the device's memory")                                                   \
  X(window, 0.5, "more cycles to copy a row of a convolution's window")                                                \
  X(mma_rate, 12, "results that mma.sync takes through an iteration in a cycle")                                       \
  X(wgmma_rate, 28, "the same for wgmma")                                                                              \
  X(copy, 2.8, "cycles to copy one row of a stage")                                                                    \
  X(gather, 6, "more cycles for a row that passes through registers")                                                  \
  X(spill, 1.5, "how much slower an iteration is when those rows and the sums leave too few registers")                \
  X(copy_exposed, 0.15, "the share of copying and multiplying that does not overlap")                                  \
  X(shallow, 0.3, "how much slower an iteration is with two stages and one group a core")                              \
  X(barrier, 60, "cycles of an iteration's barrier")                                                                   \
  X(latency, 900, "cycles to wait for memory")                                                                         \
  X(epilogue_rate, 100, "instructions of the epilogue that a core does in a cycle")                                    \
  X(store, 0.1, "the fewest cycles to finish one result")                                                              \
  X(lone_epilogue, 1.5, "how much slower an epilogue is when nothing hides its latency")                               \
  X(late_load, 30, "cycles that each sum waits for a load in the epilogue")                                            \
  X(start, 1800, "cycles for a group to start")                                                                        \
  X(draw, 2000, "and more to end one tile of a long chain and to draw another")                                        \
  X(other_registers, 56, "registers of a work-item beside its sums")                                                   \
  X(exposed, 0.2, "the share of waiting and working that does not overlap")                                            \
  X(split_start, 3000, "cycles for the parts of a split block to meet")                                                \
  X(crowded_split, 0, "more cycles for a partial sum of each further group on a core, in a launch of its own")         \
  X(split_rate, 5, "partial sums that are added in a cycle")
DEFINE_COSTS(COSTS);

enum { RESERVED_BYTES = 1024 }; /* of local memory, which the system takes for each group */

typedef TensorGemm Problem;

static const void *analyse(Planner *p, const Work *work) { return analyse_tensor_gemm(p, work); }

static const char *describe(const Planner *p, const void *problem) {
  return describe_gemm(p, ((const Problem *)problem)->gemm);
}

/* ---- Tilings ---- */

static int64_t local_bytes(const Problem *q, const Tile *t) {
  return t->stages * stage_bytes(t->bm, t->bn) + (q->machine->matrix == MATRIX_WGMMA ? SWIZZLE_BYTES : 0);
}

/* One stage only for one iteration, and otherwise no more than the first count that holds them all. */
static void add_stages(const Problem *q, Tile t, Tilings *valid) {
  static const int counts[] = {1, 2, 3, 4, 6, 8};
  int64_t iterations = ceil_div(q->iterations, t.split);
  for (int i = iterations > 1; i < COUNT_OF(counts); i++) {
    t.stages = counts[i];
    if (local_bytes(q, &t) + CHAIN_LOCAL_BYTES > q->machine->local_memory) return;
    add_tiling(valid, &t, sizeof t, (GroupShape){t.threads, local_bytes(q, &t)});
    if (t.stages >= iterations) return;
  }
}

static void add_splits(const Problem *q, Tile t, Tilings *valid) {
  enum { FEWEST_ITERATIONS = 3 };
  static const int splits[] = {1, 2, 3, 4, 6, 8};
  for (int i = 0; i < COUNT_OF(splits); i++) {
    t.split = splits[i];
    if (t.split == 1 || q->iterations >= FEWEST_ITERATIONS * t.split) add_stages(q, t, valid);
  }
}

static void list_tilings(const void *problem, Tilings *valid) {
  static const Tile heights[] = {{.bm = 64, .threads = 128},
                                 {.bm = 128, .threads = 128},
                                 {.bm = 128, .threads = 256},
                                 {.bm = 256, .threads = 256}};
  static const int widths[] = {32, 64, 96, 128, 192, 256};
  const Problem *q = problem;
  for (int i = 0; i < COUNT_OF(heights); i++) {
    for (int j = 0; j < COUNT_OF(widths); j++) {
      Tile t = heights[i];
      t.bn = widths[j];
      if (!is_valid_width(q, t.bn)) continue;
      if (t.bm * t.bn <= MOST_SUMS * t.threads) add_splits(q, t, valid);
      if (t.bn >= axes_size(&q->gemm->n)) break;
    }
  }
}

static bool may_be_chained(const Problem *q) { return size_usual(q->gemm->flops) < q->machine->chain_flops; }
static bool is_in_long_chain(const Problem *q) { return q->machine->chain_groups && may_be_chained(q); }

static double resident_groups(const Problem *q, const Tile *t, const Costs *c) {
  double sums = (double)(t->bm * t->bn) / t->threads;
  double by_memory = (double)q->machine->core_local_memory / (double)(local_bytes(q, t) + RESERVED_BYTES);
  double by_registers = q->machine->registers / (t->threads * (sums + c->other_registers));
  double fitting = fmax(floor(fmin(by_memory, by_registers)), 1);
  return is_in_long_chain(q) ? fmin(fitting, q->machine->chain_groups) : fitting;
}

/* All the rows of a stage that are gathered are in registers at once. */
static bool spills(const Problem *q, const Tile *t) {
  enum { MOST_HELD = 200, REGISTER_BYTES = 4 };
  int64_t gathered_bytes = q->gathered ? stage_bytes(t->bm, t->bn) : 0;
  return (t->bm * t->bn + gathered_bytes / REGISTER_BYTES) / t->threads > MOST_HELD;
}

static double iteration_cycles(const Problem *q, const Tile *t, const Costs *c) {
  double multiplying = t->bm * t->bn / (q->machine->matrix == MATRIX_WGMMA ? c->wgmma_rate : c->mma_rate);
  double copying = (t->bm + t->bn) * c->copy + t->bm * (q->gathered * c->gather + q->windowed * c->window);
  double cycles = overlapped(multiplying, copying, c->copy_exposed) * (spills(q, t) ? c->spill : 1);
  if (t->stages >= ceil_div(likely_iterations(q), t->split)) return cycles;
  return cycles * (1 + c->shallow / (resident_groups(q, t, c) * (t->stages - 1) * (t->stages - 1)));
}

/* A core is either busy with its groups' work, or has too few of them, and each waits for memory. */
static double estimate(const void *problem, const void *tile, const void *costs) {
  const Problem *q = problem;
  const Tile *t = tile;
  const Costs *c = costs;
  double area = t->bm * t->bn, sums = area / t->threads;
  double iterations = (double)ceil_div(likely_iterations(q), t->split);
  double groups = (double)ceil_div(count_blocks(q->gemm, t->bm, t->bn) * t->split, q->machine->cores);
  double waves = ceil(groups / resident_groups(q, t, c));

  double iteration = iteration_cycles(q, t, c);
  double epilogue = area * fmax(q->epilogue / c->epilogue_rate, c->store);
  double busy = groups * (iterations * iteration + epilogue);
  busy = overlapped(busy, tensor_gemm_bytes(q) / q->machine->cores * c->byte, c->exposed);

  int copies_in_flight = q->gathered ? 1 : (int)max_i64(t->stages - 1, 1);
  double lone_iteration = fmax(iteration + c->barrier, c->latency / copies_in_flight);
  double waiting = waves * (iterations * lone_iteration + c->lone_epilogue * epilogue + c->start +
                            c->late_load * sums * q->late_loads);
  if (is_in_long_chain(q)) waiting += (waves - 1) * c->draw;

  double meeting = t->split > 1 ? (c->split_start + t->split * area / c->split_rate) * waves : 0;
  if (t->split > 1 && !may_be_chained(q)) meeting += (groups - 1) * area * c->crowded_split;
  return overlapped(busy, waiting, c->exposed) + meeting + t->stages; /* of equals, the one with less memory */
}

/* ---- The step ---- */

/* With few rows, the time goes in waiting for the weight. */
static bool prefetches_weight(const Problem *q, const Tile *t, const Buffer *packed) {
  enum { FEW_BLOCKS = 4 };
  const Gemm *gemm = q->gemm;
  if (!packed || gemm->batch.count || layout_fastest_axis(&packed->layout) != gemm->weight.k_axis) return false;
  return ceil_div(axes_likely(&gemm->m), t->bm) <= FEW_BLOCKS && q->iterations > t->stages * t->split;
}

static void build(Planner *p, Step *step, const void *problem, const void *tile) {
  const Problem *q = problem;
  const Tile *t = tile;
  const Gemm *gemm = q->gemm;
  Buffer *packed =
      add_tensor_blocks(p, step, q, (TensorBlock){t->bm, t->bn, t->threads, t->threads, t->split, .mapped = 0});
  add_template(p, step, "split_k");
  add_template(p, step, "gemm_tensor");
  step->begins = true;
  define(p, step, "EARLY_B", packed != NULL);
  if (prefetches_weight(q, t, packed)) {
    define_buffer(p, step, "PREFETCHED", packed);
    define(p, step, "ROW_BYTES", packed->bytes / axes_size(&gemm->n));
  }
  finish_gemm(p, step, gemm, t->bm, t->bn, t->split);
}

const Family gemm_tensor_family = {
    "gemm_tensor",        tile_parameters,    cost_terms,           .takes_ranges = true,
    .takes_pairs = true,  .analyse = analyse, .describe = describe, .list_tilings = list_tilings,
    .estimate = estimate, .build = build};
