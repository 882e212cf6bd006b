/* The first of a long row on a GPU, on kernels/radix_select.cl. */
#include "family/family.h"
#include "step/ranking.h"

#define TILE(X) X(threads)
DEFINE_TILE(TILE);

#define COSTS(X)                                                                                                       \
  X(element, 30, "instructions for an element, in all passes")                                                         \
  X(digit, 5, "instructions to clear and add the counts of one digit")                                                 \
  X(exchange, 14, "instructions of a work-item in one pass of the network")                                            \
  X(instruction, 0.012, "cycles of a core for one work-item's instruction")                                            \
  X(load, 400, "cycles that a work-item spends on one load, in all passes")                                            \
  X(pass, 90, "cycles for a pass of the network")                                                                      \
  X(resident, 1024, "work-items that a core holds")                                                                    \
  X(start, 3500, "cycles to find a cut and to store")                                                                  \
  X(exposed, 0.3, "the share of waiting and working that does not overlap")
DEFINE_COSTS(COSTS);

enum { DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS, FAN = 16, CUT_WORDS = 4 };
enum { FEWEST_THREADS = 64, LEAST_ROOM = 32, MOST_ROOM = 4096 };

/* For the ranks that are sorted. The more there is beside those that are kept, the fewer digits it takes. */
static int64_t room_of(const Ranking *q) {
  int64_t room = LEAST_ROOM;
  while (room < q->kept->hi + q->kept->hi / 2) room *= 2;
  return room;
}

static int64_t count_bytes(const Ranking *q) {
  return max_i64(DIGITS * (int64_t)sizeof(int32_t), room_of(q) * (int64_t)sizeof(uint64_t));
}

static int64_t local_bytes(const Ranking *q) {
  return count_bytes(q) + (DIGITS / FAN + DIGITS / FAN / FAN + CUT_WORDS) * (int64_t)sizeof(int32_t);
}

static const void *analyse(Planner *p, const Work *work) {
  const Ranking *q = ranking_of(p, work);
  if (!q || q->is_short || p->machine->group_size < FEWEST_THREADS) return NULL;
  if (room_of(q) > min_i64(q->length->hi / 2, MOST_ROOM)) return NULL;
  return local_bytes(q) + CHAIN_LOCAL_BYTES <= p->machine->local_memory ? q : NULL;
}

static void list_tilings(const void *problem, Tilings *valid) {
  const Ranking *q = problem;
  for (Tile t = {FEWEST_THREADS}; t.threads <= q->machine->group_size; t.threads *= 2)
    add_tiling(valid, &t, sizeof t, (GroupShape){t.threads, local_bytes(q)});
}

static double estimate(const void *problem, const void *tile, const void *costs) {
  const Ranking *q = problem;
  const Tile *t = tile;
  const Costs *c = costs;
  double length = (double)size_likely(q->length), passes = (double)count_network_passes(room_of(q));
  double turns = (double)ceil_div(room_of(q) / 2, t->threads);
  double instructions = length * c->element + DIGITS * c->digit + passes * turns * t->threads * c->exchange;
  double groups = (double)ceil_div(size_likely(q->rows), q->machine->cores);
  double waves = ceil(groups / fmax(floor(c->resident / t->threads), 1));
  double alone = ceil(length / q->lanes / t->threads) * c->load + passes * turns * c->pass + c->start;
  return overlapped(groups * instructions * c->instruction, waves * alone, c->exposed);
}

static int64_t count_loop_turns(const Ranking *q, const Tile *t) {
  enum { MOST_DIGITS = (64 + DIGIT_BITS - 1) / DIGIT_BITS, LOOPS = 8 }; /* of a rank; and for one of them */
  int64_t digit = ceil_div(q->length->hi / q->lanes, t->threads) + 2 * DIGITS / t->threads + LOOPS;
  return (MOST_DIGITS + 1) * digit + 3 * count_network_passes(room_of(q)) + ceil_div(room_of(q), t->threads);
}

static void build(Planner *p, Step *step, const void *problem, const void *tile) {
  const Ranking *q = problem;
  add_ranks(p, step, q);
  add_template(p, step, "radix_select");
  define(p, step, "DIGIT_BITS", DIGIT_BITS);
  define(p, step, "FAN", FAN);
  define(p, step, "ROOM", room_of(q));
  define(p, step, "COUNT_BYTES", count_bytes(q));
  step->loop_turns = count_loop_turns(q, tile);
  finish_sized_step(p, step, q->rows);
}

const Family radix_select_family = {"radix_select",
                                    tile_parameters,
                                    cost_terms,
                                    .takes_ranges = true,
                                    .analyse = analyse,
                                    .qualify = describe_ranking,
                                    .list_tilings = list_tilings,
                                    .estimate = estimate,
                                    .build = build};
