/* Attention in halves on tensor cores, on kernels/attention_tensor.cl. */
#include "family/family.h"

/* `stages` blocks of keys, with their values, lie in local memory. */
#define TILE(X) X(block) X(stages)
DEFINE_TILE(TILE);

#define COSTS(X)                                                                                                       \
  X(start, 2000, "cycles to load the queries and to store")                                                            \
  X(element, 0.125, "cycles for one element of a key or a value")                                                      \
  X(score, 0, "the softmax of one key, as so many more elements")                                                      \
  X(block_keys, 24, "the barrier and the rescaling of a block, as so many more keys")                                  \
  X(spill, 1.3, "how much slower a block is when its scores leave too few registers")                                  \
  X(wave, 1500, "cycles for each further set of groups to start")                                                      \
  X(resident, 4, "groups that a core runs at the speed of one")
DEFINE_COSTS(COSTS);

enum { QUERIES_A_TILE = 64, THREADS = 128, MOST_DEPTH = 128, MOST_BLOCK = 128 };
enum { FRAGMENT = 16 };                      /* the side of the matrices that the instruction multiplies */
enum { PIECE_BYTES = 16, PIECE_HALVES = 8 }; /* of one copy */
enum { MOST_LOCAL_BYTES = 96 << 10 };        /* so that two groups fit on a core */

typedef struct {
  const Machine *machine;
  const Attention *a;
  int64_t depth, width; /* padded to whole fragments */
} Problem;

static const void *analyse(Planner *p, const Work *work) {
  const Attention *a = work->attention;
  if (!a || p->machine->matrix == MATRIX_NONE || !work->group->precision.half_operands) return NULL;
  int64_t depth = round_up(axes_size(&a->depth), FRAGMENT), width = round_up(axes_size(&a->width), FRAGMENT);
  if (depth > MOST_DEPTH || width > MOST_DEPTH || may_lack_keys(a)) return NULL;
  return KEEP(p->ctx, Problem, p->machine, a, depth, width);
}

static const char *describe(const Planner *p, const void *problem) {
  return describe_attention(p, ((const Problem *)problem)->a);
}

/* From one row to the next in local memory: a piece more than the row, to spare the banks. */
static int64_t pitch_bytes(int64_t halves) { return (halves / PIECE_HALVES + 1) * PIECE_BYTES; }

static int64_t stage_bytes(const Problem *q, const Tile *t) {
  return t->block * (pitch_bytes(q->depth) + pitch_bytes(q->width));
}

static void list_tilings(const void *problem, Tilings *valid) {
  const Problem *q = problem;
  for (int block = FRAGMENT; block <= MOST_BLOCK; block += FRAGMENT) {
    Tile t = {block, .stages = axes_size(&q->a->keys) > block ? 2 : 1};
    int64_t bytes = QUERIES_A_TILE * pitch_bytes(q->depth) + t.stages * stage_bytes(q, &t);
    if (bytes + CHAIN_LOCAL_BYTES <= min_i64(q->machine->local_memory, MOST_LOCAL_BYTES))
      add_tiling(valid, &t, sizeof t, (GroupShape){THREADS, bytes});
  }
}

static double estimate(const void *problem, const void *tile, const void *costs) {
  enum { MOST_COLUMNS = 176 }; /* of scores and results together, in registers */
  const Problem *q = problem;
  const Tile *t = tile;
  const Costs *c = costs;
  double blocks = (double)ceil_div(axes_likely(&q->a->keys), t->block);
  double one_group = blocks * (t->block + c->block_keys) * ((double)(q->depth + q->width) + c->score) * c->element;
  if (t->block + q->width > MOST_COLUMNS) one_group *= c->spill;
  double groups = (double)(axes_likely(&q->a->batch) * ceil_div(axes_likely(&q->a->queries), QUERIES_A_TILE));
  double waves = groups / (c->resident * q->machine->cores);
  return c->start + one_group * (1 + waves) + c->wave * waves;
}

static void build(Planner *p, Step *step, const void *problem, const void *tile) {
  const Problem *q = problem;
  const Attention *a = q->a;
  add_online_softmax(p, step, a, (PaddedHead){q->depth, q->width}, QUERIES_A_TILE);
  add_template(p, step, "attention_tensor");
  define(p, step, "D_PITCH", pitch_bytes(q->depth));
  define(p, step, "W_PITCH", pitch_bytes(q->width));
  define(p, step, "STAGE_BYTES", stage_bytes(q, tile));
  finish_attention(p, step, a, QUERIES_A_TILE);
}

const Family attention_tensor_family = {"attention_tensor",           tile_parameters,      cost_terms,
                                        .takes_ranges = true,         .analyse = analyse,   .describe = describe,
                                        .list_tilings = list_tilings, .estimate = estimate, .build = build};
