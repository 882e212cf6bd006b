/* GEMM in a GPU's registers, with no local memory, on kernels/gemm_private.cl. */
#include "family/family.h"
#include "family/in_place.h"
#include "ir/index.h"
#include "memory/address.h"
#include "memory/weights.h"

/* A group computes bm x bn and a work-item m0 x n0, k0 terms at a time. With `halves` it multiplies and adds those
 * terms as halves, and with `image` it reads the weight through one. */
#define TILE(X) X(bm) X(bn) X(m0) X(n0) X(k0) X(halves) X(image)
DEFINE_TILE(TILE);

/* These have not been fitted to any device. */
#define COSTS(X)                                                                                                       \
  X(core_lanes, 64, "instructions of one work-item each that a core issues in a cycle")                                \
  X(load, 8, "instructions to load a vector")                                                                          \
  X(texel, 6, "and to read one from an image")                                                                         \
  X(hook, 4, "instructions more for each element that a hook fetches")                                                 \
  X(turn, 4, "instructions of a turn of the inner loop")                                                               \
  X(place, 12, "instructions to find one row at one tap")                                                              \
  X(store, 8, "instructions to finish one result")                                                                     \
  X(byte, 0.03, "a core's cycles for a byte that is new to its group")                                                 \
  X(latency, 150, "cycles to wait for a turn's loads")                                                                 \
  X(start, 500, "cycles for a group to start and to store")                                                            \
  X(exposed, 0.2, "the share of waiting and working that does not overlap")
DEFINE_COSTS(COSTS);

enum { LANES = 4, WORD_BYTES = 4, VECTOR_BYTES = 16 };

typedef struct {
  const Machine *machine;
  const Gemm *gemm;
  int packing;          /* of K in one term: bytes are multiplied a word at a time */
  InPlace a;            /* without a load where a hook must fetch it */
  bool quantizes_a;     /* that hook makes bytes of floats */
  Expr taps, run;       /* K is so many runs of so many terms */
  int most_k0;          /* that A can be read in */
  Layout b_layout;      /* that a weight should have */
  bool b_in_place;      /* it is a weight that has that layout, or can be given it */
  int a_bytes, b_bytes; /* of a term as it is read */
  bool may_use_halves, may_use_image;
} Problem;

/* The type in memory of an A that could be read in place. */
static Type stored_type_of_a(Planner *p, const Gemm *gemm) {
  if (multiplies_bytes(gemm)) return gemm->a->type;
  return find_in_place(p, gemm, TYPE_F16).load ? TYPE_F16 : gemm->type;
}

static bool reads_floats(const Planner *p, Expr factor) {
  Exprs loads = ex_loads(to_memory(p->memory, factor));
  for (int i = 0; i < loads.count; i++)
    if (type_is_float(loads.at[i]->type)) return true;
  return false;
}

static void analyse_a(Planner *p, Problem *q) {
  const Gemm *gemm = q->gemm;
  Type stored = stored_type_of_a(p, gemm);
  InPlace a = find_in_place(p, gemm, stored);
  int64_t alignment = a.load ? min_i64(a.alignment, index_alignment(axes_count(p->graph, &a.run))) : 0;
  if (alignment < q->packing || !a.fits_int) {
    q->taps = ex_index(p->graph, 1);
    q->run = ix_at_least(ix_ceil_div(axes_count(p->graph, &gemm->k), q->packing), 1);
    q->a_bytes = WORD_BYTES;
    q->most_k0 = LANES / q->packing;
    q->quantizes_a = multiplies_bytes(gemm) && reads_floats(p, gemm->a);
    return;
  }
  q->a = a;
  q->taps = axes_count(p->graph, &a.runs);
  q->run = ix_div(axes_count(p->graph, &a.run), q->packing);
  q->a_bytes = type_size(stored) * q->packing;
  q->most_k0 = (int)min_i64(alignment / q->packing, VECTOR_BYTES / q->a_bytes);
}

/* Floats lie as gemm_local has them, so a bundle with `portable` needs no second copy. */
static void analyse_b(Planner *p, Problem *q) {
  enum { LARGEST_IMAGE = 128 << 20 }; /* bytes; a block of weights is no larger unless one weight is */
  const Gemm *gemm = q->gemm;
  const GemmWeight *weight = &gemm->weight;
  q->b_bytes = WORD_BYTES;
  if (!weight->constant) return;
  q->b_layout = weight_in_words(gemm, round_up(axes_size(&gemm->n), LANES), q->packing);
  const Layout *in_use = weight_layout_in_use(p->memory, weight->constant, weight->storage);
  bool is_readable = multiplies_bytes(gemm) ? weight->storage == gemm->b->type
                                            : weight->storage == gemm->type || weight->storage == TYPE_F16;
  int64_t elements = shape_elements(&q->b_layout.padded);
  q->b_in_place = is_readable && elements && elements <= INT32_MAX && (!in_use || layout_equal(in_use, &q->b_layout));
  if (!q->b_in_place) return;
  q->b_bytes = type_size(weight->storage) * q->packing;
  q->may_use_image = p->machine->weight_images && weight->storage != TYPE_I32 &&
                     elements * type_size(weight->storage) <= LARGEST_IMAGE;
}

static const void *analyse(Planner *p, const Work *work) {
  const Gemm *gemm = work->gemm;
  if (!gemm || !p->machine->item_registers) return NULL;
  Problem *q = KEEP(p->ctx, Problem, p->machine, gemm, .packing = multiplies_bytes(gemm) ? WORD_BYTES : 1);
  analyse_a(p, q);
  analyse_b(p, q);
  bool reads_halves = q->a_bytes == type_size(TYPE_F16) && q->b_bytes == type_size(TYPE_F16);
  q->may_use_halves = p->machine->half_math && gemm->group->precision.half_products && reads_halves;
  return q;
}

static const char *describe(const Planner *p, const void *problem) {
  return describe_gemm(p, ((const Problem *)problem)->gemm);
}

static int threads_of(const Tile *t) { return (t->bm / t->m0) * (t->bn / t->n0); }

/* The words that a work-item needs in its inner loop, a little above what Mesa's compiler for Mali takes. */
static int registers_of(const Problem *q, const Tile *t) {
  enum { POINTER = 2, COORDINATES = 3, B_ROWS_UNDER_WAY = 2, QUANTIZING = 20, OTHERS = 16 };
  int factors = t->k0 * t->m0 + (int)min_i64(t->k0, B_ROWS_UNDER_WAY) * t->n0;
  if (t->halves) factors = (factors + t->m0 * t->n0) / 2; /* with their partial sums */
  int indices = (q->a.load ? POINTER : COORDINATES) * t->m0 + (q->b_in_place ? 0 : POINTER * t->k0);
  return t->m0 * t->n0 + factors + indices + (q->quantizes_a ? QUANTIZING : 0) + OTHERS;
}

static bool is_valid(const Problem *q, const Tile *t) {
  enum { FEWEST_HALF_TERMS = 4 }; /* with fewer, adding them to a float costs what the halves saved */
  if (t->k0 > q->most_k0 || (t->image && !q->may_use_image)) return false;
  if (t->halves && (!q->may_use_halves || t->k0 < FEWEST_HALF_TERMS)) return false;
  if (t->n0 > LANES && t->m0 < LANES && q->a.load) return false; /* flat tiles are for rows that are costly to fetch */
  /* A hook's last terms may lie past K, where a weight in place has no rows. */
  if (q->b_in_place && index_alignment(q->run) < t->k0) return false;
  return registers_of(q, t) <= q->machine->item_registers;
}

/* Groups of a wave or more, where the device allows that, with ever more work-items across. */
static void add_group_shapes(const Problem *q, Tile t, Tilings *valid) {
  enum { MOST_ACROSS = 32, MOST_THREADS = 128 };
  int most = (int)min_i64(q->machine->group_size, MOST_THREADS);
  for (int threads = (int)min_i64(q->machine->wave, most); threads <= most; threads *= 2) {
    for (int across = 1; across <= MOST_ACROSS && threads % across == 0; across *= 2) {
      t.bm = threads / across * t.m0;
      t.bn = across * t.n0;
      add_tiling(valid, &t, sizeof t, (GroupShape){.threads = threads});
    }
  }
}

static void list_tilings(const void *problem, Tilings *valid) {
  enum { MOST_K0 = 8 };
  static const struct { int m0, n0; } shapes[] = {{1, 4}, {1, 8}, {2, 4}, {2, 8}, {4, 4}, {4, 8}, {8, 4}, {8, 8}};
  const Problem *q = problem;
  for (int i = 0; i < COUNT_OF(shapes); i++) {
    Tile t = {.m0 = shapes[i].m0, .n0 = shapes[i].n0};
    for (t.k0 = 1; t.k0 <= MOST_K0; t.k0 *= 2)
      for (t.halves = 0; t.halves <= 1; t.halves++)
        for (t.image = 0; t.image <= 1; t.image++)
          if (is_valid(q, &t)) add_group_shapes(q, t, valid);
  }
}

/* Of one work-item, in one turn of its inner loop. Two halves go in an instruction, and then each sum takes another. */
static double turn_instructions(const Problem *q, const Tile *t, const Costs *c) {
  double sums = t->m0 * t->n0, arithmetic = t->halves ? sums * (t->k0 / 2.0 + 1) : sums * t->k0;
  double loads = c->load * t->m0 + (t->image ? c->texel : c->load) * t->k0 * t->n0 / LANES;
  double fetched = (q->a.load ? 0 : t->m0) + (q->b_in_place ? 0 : t->n0);
  return arithmetic + loads + c->hook * fetched * t->k0 * q->packing + c->turn;
}

/* A core is busy with its groups' instructions or with their bytes, or has too few of them and waits at every turn. */
static double estimate(const void *problem, const void *tile, const void *costs) {
  const Problem *q = problem;
  const Tile *t = tile;
  const Costs *c = costs;
  const Machine *machine = q->machine;
  double threads = threads_of(t), taps = (double)size_likely(q->taps);
  double turns = taps * (double)ceil_div(size_likely(q->run), t->k0);
  double instructions = turns * turn_instructions(q, t, c) + t->m0 * (c->place * taps + c->store * t->n0);
  double bytes = turns * t->k0 * (t->bm * q->a_bytes + t->bn * q->b_bytes);
  double groups = (double)ceil_div(count_blocks(q->gemm, t->bm, t->bn), machine->cores);
  double busy = groups * overlapped(instructions * threads / c->core_lanes, bytes * c->byte, c->exposed);

  double resident = fmin((double)machine->registers / registers_of(q, t), machine->resident_items);
  double rounds = ceil(groups / fmax(floor(resident / threads), 1));
  return overlapped(busy, rounds * (turns * c->latency + c->start), c->exposed);
}

static int64_t padded_k(const Problem *q, const Tile *t) {
  return q->taps->hi * round_up(q->run->hi, t->k0) * q->packing;
}

static void add_a(Planner *p, Step *step, const Problem *q, const Tile *t) {
  const Gemm *gemm = q->gemm;
  if (q->a.load)
    add_place_hook(p, step, gemm, &q->a, 1);
  else
    add_load_a(p, step, gemm,
               (FactorHook){gemm->type, t->k0 * q->packing, .along_k = true, .padded_k = padded_k(q, t)});
  define(p, step, "A_IN_PLACE", q->a.load != NULL);
  define(p, step, "A_HALF", q->a_bytes == type_size(TYPE_F16));
}

static void add_b(Planner *p, Step *step, const Problem *q, const Tile *t) {
  const Gemm *gemm = q->gemm;
  Buffer *packed = pack_weight(p, gemm, q->b_layout);
  define(p, step, "B_IN_PLACE", q->b_in_place);
  define(p, step, "B_HALF", q->b_bytes == type_size(TYPE_F16));
  if (!q->b_in_place) {
    add_load_b(p, step, gemm, (FactorHook){gemm->type, LANES, .padded_k = padded_k(q, t), .packed = packed});
    return;
  }
  define_buffer(p, step, "B_MEMORY", packed);
  define(p, step, "B_ROWS", ceil_div(axes_size(&gemm->k), q->packing));
  define(p, step, "B_ROW", ceil_div(axes_size(&gemm->n), LANES));
  if (t->image) read_through_image(p, step, packed);
}

static void build(Planner *p, Step *step, const void *problem, const void *tile) {
  const Problem *q = problem;
  const Tile *t = tile;
  const Gemm *gemm = q->gemm;
  add_products(p, step, gemm);
  add_template(p, step, "gemm_private");
  add_a(p, step, q, t);
  add_b(p, step, q, t);
  add_gemm_store(p, step, gemm, LANES);
  define_size(p, step, "TAPS", q->taps);
  define_size(p, step, "RUN", q->run);
  p->half_math |= t->halves;
  if (t->halves) define(p, step, "ROOT_OF_K", (int64_t)sqrt((double)axes_size(&gemm->k)));
  int64_t turns = ceil_div(q->run->hi, t->k0) + 2, again = t->halves ? q->run->hi + 2 : 0;
  step->loop_turns = q->taps->hi * (turns + again) + 5;
  finish_gemm(p, step, gemm, t->bm, t->bn, 1);
}

const Family gemm_private_family = {"gemm_private",
                                    tile_parameters,
                                    cost_terms,
                                    .takes_ranges = true,
                                    .analyse = analyse,
                                    .describe = describe,
                                    .list_tilings = list_tilings,
                                    .estimate = estimate,
                                    .build = build};
