/* Convolutions to a few features, or in groups of a few, on tensor cores; on kernels/gemm_halo.cl. */
#include "family/tensor_blocks.h"
#include "step/halo.h"

/* A warp computes `rows` rows of so many `groups` of channels, `channels` of each at a time. */
#define TILE(X) X(threads) X(rows) X(groups) X(channels)
DEFINE_TILE(TILE);

#define COSTS(X)                                                                                                       \
  X(byte, 0.08, "a core's cycles for a byte of the device's memory")                                                   \
  X(piece, 0.6, "cycles to bring a piece to local memory")                                                             \
  X(run, 0.6, "more cycles for each place, whose pieces are one run of memory")                                        \
  X(matrix, 1.2, "cycles to read 8 x 8 halves from there")                                                             \
  X(product, 0.9, "cycles for one mma.sync")                                                                           \
  X(store, 0.15, "cycles to finish one result")                                                                        \
  X(latency, 1200, "cycles to wait for a fetch")                                                                       \
  X(start, 1800, "cycles for a group to start and to store")                                                           \
  X(other_registers, 56, "registers of a work-item beside its sums")                                                   \
  X(exposed, 0.2, "the share of waiting and working that does not overlap")
DEFINE_COSTS(COSTS);

enum { PIECE = 8, WARP = 32, BAND = 16 };
enum { MOST_FEATURES = 48 };                     /* more do repay fetching the input for each tap */
enum { MOST_COLUMNS = 64, MOST_CHANNELS = 128 }; /* of all the groups in a block */
enum { FEWEST_ROWS = 16, MOST_ROWS = 64, FEWEST_THREADS = 128, MOST_THREADS = 256 };
enum { MOST_BLOCK_ROWS = MOST_THREADS / WARP * MOST_ROWS, LEAST_BLOCK_ROWS = FEWEST_THREADS / WARP * FEWEST_ROWS };

typedef struct {
  const TensorGemm *tensor;
  const Halo *halo;
  int64_t batches, taps, depth, columns;                     /* the last in whole pieces */
  int64_t stretches[MOST_BLOCK_ROWS / LEAST_BLOCK_ROWS + 1]; /* by a block's rows, over the least */
} Problem;

static const void *analyse(Planner *p, const Work *work) {
  const Gemm *gemm = work->gemm;
  if (!gemm || gemm->type != TYPE_F32 || axes_size(&gemm->n) > MOST_FEATURES || !stores_along_n(p, gemm)) return NULL;
  const TensorGemm *tensor = analyse_tensor_gemm(p, work);
  const Halo *halo = tensor ? halo_of(p, gemm) : NULL;
  if (!halo || axes_size(&halo->channels) % PIECE) return NULL;
  Problem *q = KEEP(p->ctx, Problem, tensor, halo, axes_size(&gemm->batch), axes_size(&halo->taps),
                    axes_size(&halo->channels), .columns = round_up(axes_size(&gemm->n), PIECE));
  for (int rows = LEAST_BLOCK_ROWS; rows <= MOST_BLOCK_ROWS; rows *= 2)
    q->stretches[rows / LEAST_BLOCK_ROWS] = longest_stretch(halo, rows);
  return q;
}

/* ---- Local memory. Rows that are an odd number of pieces apart spare the banks. ---- */

static int64_t block_rows(const Tile *t) { return t->threads / WARP * t->rows; }
static int64_t stretch_of(const Problem *q, const Tile *t) { return q->stretches[block_rows(t) / LEAST_BLOCK_ROWS]; }
static int64_t terms_of(const Problem *q, const Tile *t) { return q->taps * t->channels / PIECE; }
static int64_t place_pitch(const Tile *t) { return (t->groups * t->channels / PIECE | 1) * PIECE_BYTES; }
static int64_t weight_pitch(const Problem *q, const Tile *t) { return (terms_of(q, t) | 1) * PIECE_BYTES; }
static int64_t weight_bytes(const Problem *q, const Tile *t) { return t->groups * q->columns * weight_pitch(q, t); }
static int64_t sum_pitch(const Problem *q, const Tile *t) { return (t->groups * q->columns / PIECE | 1) * PIECE; }

static int64_t local_bytes(const Problem *q, const Tile *t) {
  int64_t sums = t->threads / WARP * BAND * sum_pitch(q, t) * (int64_t)sizeof(float);
  return max_i64(weight_bytes(q, t) + stretch_of(q, t) * place_pitch(t), sums);
}

/* ---- Tilings ---- */

static void add_blocks(const Problem *q, Tile t, Tilings *valid) {
  for (t.threads = FEWEST_THREADS; t.threads <= MOST_THREADS; t.threads *= 2)
    for (t.rows = FEWEST_ROWS; t.rows <= MOST_ROWS; t.rows *= 2)
      if (local_bytes(q, &t) + CHAIN_LOCAL_BYTES <= q->tensor->machine->local_memory)
        add_tiling(valid, &t, sizeof t, (GroupShape){t.threads, local_bytes(q, &t)});
}

static void list_tilings(const void *problem, Tilings *valid) {
  const Problem *q = problem;
  for (Tile t = {.groups = 1}; t.groups * q->columns <= MOST_COLUMNS; t.groups++) {
    for (t.channels = PIECE; t.groups * t.channels <= MOST_CHANNELS; t.channels += PIECE) {
      bool divides = q->batches % t.groups == 0 && q->depth % t.channels == 0;
      if (divides && (t.groups == 1 || t.channels == q->depth)) add_blocks(q, t, valid);
    }
  }
}

static double resident_groups(const Problem *q, const Tile *t, const Costs *c) {
  enum { RESERVED_BYTES = 1024 }; /* of local memory, which the system takes for each group */
  const Machine *machine = q->tensor->machine;
  double sums = (double)(t->rows * t->groups * q->columns) / WARP;
  double by_memory = (double)machine->core_local_memory / (double)(local_bytes(q, t) + RESERVED_BYTES);
  return fmax(floor(fmin(by_memory, machine->registers / (t->threads * (sums + c->other_registers)))), 1);
}

static int64_t count_tiles(const Problem *q, const Tile *t) {
  return ceil_div(axes_size(&q->halo->gemm->m), block_rows(t)) * (q->batches / t->groups);
}

/* A group fetches, multiplies and stores in turn, so only the other groups on its core hide any of that. */
static double estimate(const void *problem, const void *tile, const void *costs) {
  const Problem *q = problem;
  const Tile *t = tile;
  const Costs *c = costs;
  int cores = q->tensor->machine->cores;
  double turns = (double)q->depth / t->channels, terms = (double)(t->groups * terms_of(q, t));
  double places = (double)stretch_of(q, t), octets = (double)q->columns / PIECE, warps = (double)t->threads / WARP;
  double fetching =
      turns * ((places * t->groups * t->channels / PIECE + terms * (double)q->columns) * c->piece + places * c->run);
  double reading = ((double)t->rows / PIECE + octets) * c->matrix, products = octets * t->rows / BAND / 2 * c->product;
  double multiplying = turns * terms * warps * fmax(reading, products);
  double storing = (double)(block_rows(t) * t->groups * q->columns) * c->store;

  double groups = (double)ceil_div(count_tiles(q, t), cores), waves = ceil(groups / resident_groups(q, t, c));
  double busy = groups * overlapped(fetching, multiplying + storing, c->exposed);
  busy = overlapped(busy, tensor_gemm_bytes(q->tensor) / cores * c->byte, c->exposed);
  double waiting = waves * (fetching + multiplying + storing + turns * c->latency + c->start);
  return overlapped(busy, waiting, c->exposed);
}

/* ---- The step ---- */

static void build(Planner *p, Step *step, const void *problem, const void *tile) {
  const Problem *q = problem;
  const Tile *t = tile;
  const Gemm *gemm = q->halo->gemm;
  Buffer *packed = pack_weight(p, gemm, weight_along_k(gemm, axes_size(&gemm->k)));
  int lanes = vector_lanes(p->machine, &gemm->n, PIECE);
  add_template(p, step, "gemm_halo");
  add_halo_hooks(p, step, q->halo, PIECE)->staged = true;
  Hook *load_b = add_load_b(p, step, gemm, (FactorHook){TYPE_F32, PIECE, .along_k = true, .packed = packed});
  load_b->staged = load_b->rereads = true; /* by the core's other groups */
  add_gemm_store(p, step, gemm, lanes);

  define_gemm_sizes(p, step, gemm);
  define(p, step, "BATCHES", q->batches);
  define(p, step, "TAPS", q->taps);
  define(p, step, "DEPTH", q->depth);
  define(p, step, "PITCH", place_pitch(t));
  define(p, step, "WEIGHT_PITCH", weight_pitch(q, t));
  define(p, step, "WEIGHT_BYTES", weight_bytes(q, t));
  define(p, step, "SUM_PITCH", sum_pitch(q, t));
  define(p, step, "LANES", lanes);
  define_type(p, step, "Sum", TYPE_F32, lanes);
  finish_step(p, step, count_tiles(q, t));
}

const Family gemm_halo_family = {
    "gemm_halo",          tile_parameters, cost_terms, .analyse = analyse, .list_tilings = list_tilings,
    .estimate = estimate, .build = build};
