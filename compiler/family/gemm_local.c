/* GEMM through local memory on a GPU, on kernels/gemm_local.cl. */
#include "family/family.h"

/* A group computes bm x bn and a work-item m0 x n0, bk of K at a time; `split` groups share K. */
#define TILE(X) X(bm) X(bn) X(bk) X(m0) X(n0) X(split)
DEFINE_TILE(TILE);

#define COSTS(X)                                                                                                       \
  X(local_load, 1.2, "instructions to read one element from local memory")                                             \
  X(fetch, 6, "instructions to bring one element to local memory")                                                     \
  X(iteration, 30, "instructions of an iteration's loop and barrier")                                                  \
  X(store, 8, "instructions to finish one result")                                                                     \
  X(other_registers, 64, "registers of a work-item beside its sums")                                                   \
  X(dependent, 1.5, "cycles for an instruction when few work-items hide its latency")                                  \
  X(latency, 700, "cycles to wait for memory")                                                                         \
  X(start, 2000, "cycles for a group to start and to store")                                                           \
  X(exposed, 0.2, "the share of waiting and working that does not overlap")                                            \
  X(split_start, 2500, "cycles for the parts of a split block to meet")                                                \
  X(split_sum, 12, "cycles to add one part of one sum")
DEFINE_COSTS(COSTS);

enum { LANES = 4, CORE_LANES = 128, FULL_GROUP = 64, MOST_LOCAL_BYTES = 48 << 10 };

typedef struct {
  const Machine *machine;
  const Gemm *gemm;
  int packing; /* of K in one element: bytes are multiplied a word at a time */
  Expr depth;  /* K in such elements */
} Problem;

static const void *analyse(Planner *p, const Work *work) {
  if (!work->gemm || p->machine->cpu || p->machine->slow_local_memory) return NULL;
  int packing = multiplies_bytes(work->gemm) ? 4 : 1;
  return KEEP(p->ctx, Problem, p->machine, work->gemm, packing,
              ix_ceil_div(axes_count(p->graph, &work->gemm->k), packing));
}

static const char *describe(const Planner *p, const void *problem) {
  return describe_gemm(p, ((const Problem *)problem)->gemm);
}

static int threads_of(const Tile *t) { return (t->bm / t->m0) * (t->bn / t->n0); }
static int64_t most_iterations(const Problem *q, const Tile *t) { return ceil_div(q->depth->hi, t->bk * t->split); }

/* A column of A and a row of B in local memory. Each has a vector to spare, for the banks' sake. */
static int vectors_a_k(const Tile *t) { return t->bm / LANES + 1 + t->bn / LANES + 1; }

/* One stage is read while the next is written. */
static int64_t local_bytes(const Tile *t) { return 2 * t->bk * vectors_a_k(t) * LANES * (int64_t)sizeof(float); }

/* Its sums, a column and a row of factors, and its share of the next blocks. */
static int held_registers(const Tile *t) {
  return t->m0 * t->n0 + t->m0 + t->n0 + t->bk * (t->bm + t->bn) / threads_of(t);
}

static bool is_valid(const Problem *q, const Tile *t) {
  enum { MOST_FETCHED = 32, LEAST_BK = 8, ADDRESS_REGISTERS = 24 };
  const Machine *machine = q->machine;
  int threads = threads_of(t);
  if (threads > machine->group_size || local_bytes(t) > min_i64(machine->local_memory, MOST_LOCAL_BYTES)) return false;
  if (threads < FULL_GROUP && machine->group_size >= FULL_GROUP) return false;
  bool last_resort = threads < FULL_GROUP && t->bk == LEAST_BK;
  if (t->bk * (t->bm + t->bn) / threads > MOST_FETCHED && !last_resort) return false;
  if (machine->item_registers && held_registers(t) + ADDRESS_REGISTERS > machine->item_registers) return false;
  return t->split == 1 || (machine->device_atomics && q->depth->hi >= 2 * t->bk * t->split);
}

static void list_tilings(const void *problem, Tilings *valid) {
  static const struct {
    int bm, bn, m0, n0;
  } shapes[] = {{128, 128, 8, 8}, {128, 64, 8, 8}, {64, 128, 8, 8}, {128, 64, 8, 4}, {64, 64, 8, 4},  {64, 64, 8, 8},
                {64, 64, 4, 4},   {128, 32, 8, 4}, {64, 32, 4, 4},  {32, 64, 4, 4},  {128, 16, 4, 4}, {64, 32, 8, 4},
                {32, 32, 4, 4},   {64, 16, 4, 4},  {16, 64, 4, 4},  {16, 16, 4, 4},  {4, 4, 4, 4}};
  static const int splits[] = {1, 2, 3, 4, 6, 8, 12, 16};
  const Problem *q = problem;
  for (int i = 0; i < COUNT_OF(shapes); i++) {
    for (int bk = 8; bk <= 32 / q->packing; bk *= 2) {
      for (int j = 0; j < COUNT_OF(splits); j++) {
        Tile t = {shapes[i].bm, shapes[i].bn, bk, shapes[i].m0, shapes[i].n0, splits[j]};
        if (is_valid(q, &t)) add_tiling(valid, &t, sizeof t, (GroupShape){threads_of(&t), local_bytes(&t)});
      }
    }
  }
}

/* A core is either busy with its groups' instructions, or has too few of them, and each waits for memory every time. */
static double estimate(const void *problem, const void *tile, const void *costs) {
  const Problem *q = problem;
  const Tile *t = tile;
  const Costs *c = costs;
  const Machine *machine = q->machine;
  double threads = threads_of(t), sums = t->m0 * t->n0;
  double iterations = (double)ceil_div(size_likely(q->depth), t->bk * t->split);
  double multiplying = t->bk * (sums + c->local_load * (t->m0 + t->n0));
  double fetching = c->fetch * t->bk * (t->bm + t->bn) / threads;
  double instructions = multiplying + fetching + c->iteration;

  double by_registers = machine->registers / (threads * (sums + c->other_registers));
  double resident = fmax(floor(fmin(by_registers, machine->resident_items / threads)), 1);
  double groups = (double)ceil_div(count_blocks(q->gemm, t->bm, t->bn) * t->split, machine->cores);
  double waves = ceil(groups / resident);

  double busy = groups * (iterations * instructions + c->store * sums) * fmax(threads / CORE_LANES, 0.5);
  double waiting = waves * (iterations * fmax(c->dependent * instructions, c->latency) + c->start);
  double meeting = t->split > 1 ? (c->split_start + c->split_sum * t->split * sums) * waves : 0;
  return overlapped(busy, waiting, c->exposed) + meeting;
}

static void add_factor_hooks(Planner *p, Step *step, const Problem *q, const Tile *t) {
  const Gemm *gemm = q->gemm;
  FactorHook a = {gemm->type, LANES, .along_k = runs_along_k(p, gemm, gemm->a, &gemm->m)};
  a.padded_k = most_iterations(q, t) * t->split * t->bk * q->packing;
  FactorHook b = a;
  if (gemm->weight.constant) {
    Layout in_words = weight_along_k(gemm, q->depth->hi * q->packing);
    Layout in_rows = weight_in_panels(gemm, round_up(axes_size(&gemm->n), LANES));
    b.packed = pack_weight(p, gemm, multiplies_bytes(gemm) ? in_words : in_rows);
    b.along_k = layout_fastest_axis(&b.packed->layout) == gemm->weight.k_axis;
  } else {
    b.along_k = runs_along_k(p, gemm, gemm->b, &gemm->n);
  }
  add_load_a(p, step, gemm, a);
  add_load_b(p, step, gemm, b);
  define(p, step, "A_ALONG_K", a.along_k);
  define(p, step, "B_ALONG_K", b.along_k);
}

static void build(Planner *p, Step *step, const void *problem, const void *tile) {
  const Problem *q = problem;
  const Tile *t = tile;
  const Gemm *gemm = q->gemm;
  bool bytes = multiplies_bytes(gemm);
  add_products(p, step, gemm);
  add_template(p, step, "split_k");
  add_template(p, step, "gemm_local");
  add_factor_hooks(p, step, q, t);
  add_gemm_store(p, step, gemm, LANES);
  define(p, step, "COUNT", t->m0 * t->n0 / LANES);
  define_size(p, step, "ITERATIONS", ix_ceil_div(q->depth, t->bk * t->split));
  define(p, step, "VECTORS_A_K", vectors_a_k(t));
  step->loop_turns =
      most_iterations(q, t) * (bytes ? t->bk + 2 : 1) + 1; /* for bytes, a block's loop is not unrolled */
  finish_gemm(p, step, gemm, t->bm, t->bn, t->split);
}

const Family gemm_local_family = {"gemm_local",
                                  tile_parameters,
                                  cost_terms,
                                  .takes_ranges = true,
                                  .analyse = analyse,
                                  .describe = describe,
                                  .list_tilings = list_tilings,
                                  .estimate = estimate,
                                  .build = build};
