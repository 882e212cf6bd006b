/* Attention in halves with wgmma, on kernels/attention_wgmma.cl. */
#include "family/tensor_blocks.h"

/* `stages` blocks of keys, with their values, lie in local memory, and each warpgroup of the team has 64 queries. The
 * keys are cut in two `halvings` times, for as many more groups. */
#define TILE(X) X(block) X(stages) X(team) X(halvings)
DEFINE_TILE(TILE);

#define COSTS(X)                                                                                                       \
  X(element, 0.03, "cycles of a warpgroup's products for one element of a key or a value")                             \
  X(score, 4.5, "cycles of its softmax for one key")                                                                   \
  X(rescale, 1, "and for one column of the result, in each block")                                                     \
  X(copy, 0.04, "cycles to copy one element")                                                                          \
  X(exposed, 0.5, "the share of multiplying, copying and the softmax that does not overlap")                           \
  X(barrier, 350, "cycles that a block waits when no other group hides them")                                          \
  X(ranged_key, 16, "cycles for each key of a block to fetch the longer code that a ranged number of them takes")      \
  X(start, 2500, "cycles to load the queries and to store")                                                            \
  X(split_start, 3000, "cycles for the groups that share some queries to meet")                                        \
  X(split_rate, 10, "partial results that are added in a cycle")                                                       \
  X(other_registers, 48, "registers of a work-item beside its scores and results")                                     \
  X(lone_exposed, 0.3, "the share of waiting and working that does not overlap")
DEFINE_COSTS(COSTS);

enum { MOST_DEPTH = 256, DEPTH_UNIT = 16, WIDTH_UNIT = 32, PANEL_HALVES = 64 };
enum { STATISTICS = 4 };  /* the greatest score and the total of a work-item's two rows */
enum { MOST_HELD = 176 }; /* scores and results in the registers of a work-item */

typedef struct {
  const Machine *machine;
  const Attention *a;
  PaddedHead head;
} Problem;

static const void *analyse(Planner *p, const Work *work) {
  const Attention *a = work->attention;
  if (!a || p->machine->matrix != MATRIX_WGMMA || !work->group->precision.half_operands) return NULL;
  PaddedHead head = {round_up(axes_size(&a->depth), DEPTH_UNIT), round_up(axes_size(&a->width), WIDTH_UNIT)};
  if (head.depth > MOST_DEPTH || head.width > MOST_DEPTH || may_lack_keys(a)) return NULL;
  return KEEP(p->ctx, Problem, p->machine, a, head);
}

static int64_t matrix_bytes(int64_t rows, int64_t halves) { return rows * ceil_div(halves, PANEL_HALVES) * ROW_BYTES; }

static int64_t block_bytes(const Problem *q, const Tile *t) {
  return matrix_bytes(t->block, q->head.depth) + matrix_bytes(t->block, q->head.width);
}

static int64_t local_bytes(const Problem *q, const Tile *t) {
  return SWIZZLE_BYTES + matrix_bytes(t->team * BAND_ROWS, q->head.depth) + t->stages * block_bytes(q, t);
}

/* The scores as floats and again as halves, and the results. */
static int64_t held_registers(const Problem *q, const Tile *t) {
  return t->block / 2 + t->block / 4 + q->head.width / 2;
}

static int split_of(const Tile *t) { return 1 << t->halvings; }

static void add_splits(const Problem *q, Tile t, Tilings *valid) {
  enum { MOST_SPLIT = 8, FEWEST_BLOCKS = 2 };
  int64_t blocks = ceil_div(axes_size(&q->a->keys), t.block);
  for (; split_of(&t) <= MOST_SPLIT && (!t.halvings || blocks >= FEWEST_BLOCKS * split_of(&t)); t.halvings++)
    add_tiling(valid, &t, sizeof t, (GroupShape){t.team * WARPGROUP, local_bytes(q, &t)});
}

static void list_tilings(const void *problem, Tilings *valid) {
  static const int blocks[] = {32, 64, 96, 128};
  const Problem *q = problem;
  int64_t keys = axes_size(&q->a->keys);
  for (int team = 1; team <= min_i64(ceil_div(axes_size(&q->a->queries), BAND_ROWS), 2); team++) {
    for (int i = 0; i < COUNT_OF(blocks); i++) {
      Tile t = {blocks[i], keys > blocks[i] ? 2 : 1, .team = team};
      if (held_registers(q, &t) <= MOST_HELD && local_bytes(q, &t) + CHAIN_LOCAL_BYTES <= q->machine->local_memory)
        add_splits(q, t, valid);
      if (t.block >= keys) break;
    }
  }
}

/* A group multiplies and weighs in turn, so a core is only busy with both while it holds several. */
static double estimate(const void *problem, const void *tile, const void *costs) {
  const Problem *q = problem;
  const Tile *t = tile;
  const Costs *c = costs;
  const Machine *machine = q->machine;
  double elements = (double)(t->block * (q->head.depth + q->head.width));
  double multiplying = t->team * elements * c->element;
  double weighing = t->team * (t->block * c->score + (double)q->head.width * c->rescale);
  double blocks = (double)ceil_div(axes_likely(&q->a->keys), t->block * split_of(t));

  double by_memory = (double)machine->core_local_memory / (double)local_bytes(q, t);
  double by_registers =
      machine->registers / (t->team * WARPGROUP * ((double)held_registers(q, t) + c->other_registers));
  int64_t tiles = axes_likely(&q->a->batch) * ceil_div(axes_likely(&q->a->queries), t->team * BAND_ROWS);
  double groups = (double)ceil_div(tiles * split_of(t), machine->cores);
  double waves = ceil(groups / fmax(floor(fmin(by_memory, by_registers)), 1));

  double busy =
      groups * blocks * overlapped(overlapped(multiplying, weighing, c->exposed), elements * c->copy, c->exposed);
  double fetching = axes_are_ranged(&q->a->keys) ? t->block * c->ranged_key : 0;
  double waiting = waves * (c->start + blocks * (multiplying + weighing + c->barrier)) + fetching;
  double results = (double)(split_of(t) * t->team * BAND_ROWS * q->head.width);
  double meeting = t->halvings ? waves * c->split_start + groups * results / c->split_rate : 0;
  return overlapped(busy, waiting, c->lone_exposed) + meeting;
}

static void build(Planner *p, Step *step, const void *problem, const void *tile) {
  const Problem *q = problem;
  const Tile *t = tile;
  add_online_softmax(p, step, q->a, q->head, t->team * BAND_ROWS);
  add_template(p, step, "attention_wgmma");
  define(p, step, "STAGE_BYTES", block_bytes(q, t));
  define(p, step, "SWIZZLE_BYTES", SWIZZLE_BYTES);
  define(p, step, "SPLIT", split_of(t));
  Expr tiles = define_attention(p, step, q->a, t->team * BAND_ROWS);
  int64_t floats = step->threads * (q->head.width / 2 + STATISTICS);
  if (t->halvings) define_partials(p, step, tiles, TYPE_F32, SHAPE(split_of(t), floats));
  finish_sized_step(p, step, ix_mul(tiles, split_of(t)));
}

const Family attention_wgmma_family = {"attention_wgmma",
                                       tile_parameters,
                                       cost_terms,
                                       .later_parameters = 1,
                                       .takes_ranges = true,
                                       .analyse = analyse,
                                       .list_tilings = list_tilings,
                                       .estimate = estimate,
                                       .build = build};
