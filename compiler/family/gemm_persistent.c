/* GEMM with wgmma by one group a core, whose warps have different jobs; on kernels/gemm_persistent.cl. */
#include "family/tensor_blocks.h"
#include "step/matrix.h"

/* Blocks of bm x bn, each for a `team` of one to three warpgroups, pass through a ring of `stages`. K is cut
 * in two `halvings` times, and each part is then a block of its own. The copy engine fetches B if `mapped` is 1, and A
 * too if it is 2. */
#define TILE(X) X(bm) X(bn) X(team) X(stages) X(halvings) X(mapped)
DEFINE_TILE(TILE);

#define COSTS(X)                                                                                                       \
  X(rate, 28, "results that wgmma takes through an iteration in a cycle")                                              \
  X(read, 0.25, "more cycles of an iteration for each row of A, which every wgmma reads again")                        \
  X(copy, 2.4, "cycles to copy one row of a stage")                                                                    \
  X(mapped_copy, 1.8, "the same for the copy engine")                                                                  \
  X(unhooked, 0.97, "the share of multiplying that is left with no fence and no hook beside it")                       \
  X(maps, 1200, "more cycles to start, for writing tensor maps")                                                       \
  X(window, 0.8, "more cycles for a row of a convolution's window")                                                    \
  X(copy_exposed, 0.15, "the share of copying and multiplying that does not overlap")                                  \
  X(epilogue_rate, 90, "instructions of the epilogue that one warpgroup does in a cycle")                              \
  X(store, 0.1, "more cycles to finish one result")                                                                    \
  X(late_load, 0.45, "and for each activation that it loads")                                                          \
  X(spill, 1.5, "how much slower an epilogue is with too few registers")                                               \
  X(epilogue_exposed, 0.6, "the share of an epilogue and the next block's products that does not overlap")             \
  X(byte, 0.075, "a core's cycles for a byte of the device's memory")                                                  \
  X(exposed, 0.29, "the share of that and of the work that does not overlap")                                          \
  X(split_start, 5000, "cycles for the parts of a split block to meet")                                                \
  X(split_rate, 6, "partial sums that are written or read in a cycle")                                                 \
  X(start, 2550, "cycles until the first stage is full")
DEFINE_COSTS(COSTS);

enum { MOST_STAGES = 8, BARRIER_BYTES = 8 };

/* Of a work-item. All start with equal shares, of which the loader keeps these, and the multipliers get the rest. */
enum { HOOK_REGISTERS = 104, ENGINE_REGISTERS = 24, REGISTER_UNIT = 8 };

enum { MAP_BYTES = 128 };

typedef struct {
  const TensorGemm *tensor;
  Matrix a, b;
  int most_mapped;
} Problem;

static bool suits_copy_engine(const TensorGemm *q, Matrix matrix) {
  bool is_as_staged = matrix.buffer && type_size(matrix.buffer->type) * q->lanes == PIECE_BYTES;
  return is_as_staged && matrix.offset % PIECE_BYTES == 0 && matrix.pitch % PIECE_BYTES == 0;
}

static int count_mappable(const Planner *p, const Problem *q) {
  const Gemm *gemm = q->tensor->gemm;
  bool has_whole_runs = !axes_are_ranged(&gemm->n) && axes_size(&gemm->columns) % RUN_COLUMNS == 0;
  if (!p->machine->tensor_copies || q->tensor->b_along_n || !has_whole_runs || !suits_copy_engine(q->tensor, q->b))
    return 0;
  return suits_copy_engine(q->tensor, q->a) && !has_ragged_rows(p, gemm) ? BOTH_MAPPED : 1;
}

/* One warpgroup cannot hide the latency of loads that pass through its registers. Where the data decides sizes, a group
 * may have to take several tiles, and this kernel can divide its registers only once. */
static const void *analyse(Planner *p, const Work *work) {
  if (p->machine->matrix != MATRIX_WGMMA || (p->graph->counts.count && work_is_ranged(work))) return NULL;
  const TensorGemm *tensor = analyse_tensor_gemm(p, work);
  if (!tensor || tensor->gathered) return NULL;
  Problem *q = KEEP(p->ctx, Problem, tensor, .a = matrix_of_a(p, work->gemm),
                    .b = matrix_of_b(p, work->gemm, packed_along_k(p, tensor)));
  q->most_mapped = count_mappable(p, q);
  return q;
}

/* Steps with one config id must take the same settings, and an id does not tell whether a plain A's rows lie evenly. */
static int most_listed(const Problem *q) {
  return q->most_mapped && !q->tensor->windowed ? BOTH_MAPPED : q->most_mapped;
}

static Tile as_built(const Problem *q, const void *tile) {
  Tile t = *(const Tile *)tile;
  t.mapped = (int)min_i64(t.mapped, q->most_mapped);
  return t;
}

static int split_of(const Tile *t) { return 1 << t->halvings; }

static int count_multipliers(const Tile *t) { return t->team == 1 ? 2 : t->team; }
static int count_threads(const Tile *t) { return (1 + count_multipliers(t)) * WARPGROUP; }

static void add_splits(const Problem *q, Tile t, GroupShape shape, Tilings *valid) {
  enum { MOST_SPLIT = 4, FEWEST_ITERATIONS = 8 };
  for (; split_of(&t) <= MOST_SPLIT; t.halvings++)
    if (!t.halvings || q->tensor->iterations >= FEWEST_ITERATIONS * split_of(&t))
      add_tiling(valid, &t, sizeof t, shape);
}

/* Three warpgroups have fewer registers each, and gain nothing on narrow blocks. */
enum { FEWEST_OF_THREE = 64, MOST_OF_THREE = 96 }; /* sums of a work-item */

static int count_sums(const Tile *t) { return t->bm * t->bn / (WARPGROUP * t->team); }

static bool suits_team(const Tile *t) {
  int sums = count_sums(t);
  return t->team == 3 ? sums >= FEWEST_OF_THREE && sums <= MOST_OF_THREE : sums <= MOST_SUMS;
}

/* With the most sums, they have none left to exchange the columns of a B along N. */
static bool spills(const TensorGemm *q, const Tile *t) {
  return q->b_along_n && t->team == 3 && count_sums(t) == MOST_OF_THREE;
}

static void list_tilings(const void *problem, Tilings *valid) {
  static const Tile heights[] = {{.bm = 64, .team = 1},  {.bm = 128, .team = 1}, {.bm = 256, .team = 1},
                                 {.bm = 128, .team = 2}, {.bm = 256, .team = 2}, {.bm = 192, .team = 3}};
  static const int widths[] = {32, 64, 96, 128, 192, 256};
  const Problem *q = problem;
  for (int i = 0; i < COUNT_OF(heights); i++) {
    for (int j = 0; j < COUNT_OF(widths); j++) {
      Tile t = heights[i];
      t.bn = widths[j];
      if (!is_valid_width(q->tensor, t.bn)) continue;
      int64_t each = stage_bytes(t.bm, t.bn) + 2 * BARRIER_BYTES;
      t.stages = (int)min_i64((q->tensor->machine->local_memory - SWIZZLE_BYTES) / each, MOST_STAGES);
      for (; suits_team(&t) && t.mapped <= most_listed(q); t.mapped++)
        add_splits(q, t, (GroupShape){count_threads(&t), t.stages * each + SWIZZLE_BYTES}, valid);
      if (t.bn >= axes_size(&q->tensor->gemm->n)) break;
    }
  }
}

static double estimate(const void *problem, const void *tile, const void *costs) {
  const TensorGemm *q = ((const Problem *)problem)->tensor;
  const Tile built = as_built(problem, tile), *t = &built;
  const Costs *c = costs;
  int split = split_of(t);
  double area = t->bm * t->bn;
  double multiplying = (area / c->rate + t->bm * c->read) * (t->mapped == BOTH_MAPPED ? c->unhooked : 1);
  int mapped_rows = (t->mapped > 0) * t->bn + (t->mapped == BOTH_MAPPED) * t->bm;
  double copying =
      mapped_rows * c->mapped_copy + (t->bm + t->bn - mapped_rows) * c->copy + t->bm * q->windowed * c->window;
  double products = (double)ceil_div(likely_iterations(q), split) * overlapped(multiplying, copying, c->copy_exposed);
  double epilogue = area / t->team * (q->epilogue / c->epilogue_rate + c->store + c->late_load * q->late_loads);
  if (spills(q, t)) epilogue *= c->spill;
  if (split > 1) epilogue += c->split_start + split * area / c->split_rate;

  /* In turns, each warpgroup has every other block, and only the last epilogue has nothing to hide behind. */
  double blocks = (double)ceil_div(count_blocks(q->gemm, t->bm, t->bn) * split, q->machine->cores);
  double period = t->team == 1 ? overlapped(products, (products + epilogue) / 2,
                                            c->epilogue_exposed * epilogue / (products + epilogue))
                               : products + epilogue;
  double work = (blocks - 1) * period + products + epilogue;
  return c->start + (t->mapped ? c->maps : 0) +
         overlapped(work, tensor_gemm_bytes(q) / q->machine->cores * c->byte, c->exposed);
}

static void define_matrix(Planner *p, Step *step, char letter, Matrix matrix) {
  define_buffer(p, step, format(p->ctx, "%c_DATA", letter), matrix.buffer);
  define_text(p, step, format(p->ctx, "%c_OFFSET", letter), format(p->ctx, "%lldL", (long long)matrix.offset));
  define_text(p, step, format(p->ctx, "%c_PITCH", letter), format(p->ctx, "%lldL", (long long)matrix.pitch));
}

/* With few rows, all the blocks that need a part of a weight read it together. It would then only push out of the
 * second cache what the next steps want: their activations and their code. */
static bool reads_weight_once(const Gemm *gemm) {
  enum { FEW_ROWS = 1024 };
  return gemm->weight.constant && axes_likely(&gemm->m) <= FEW_ROWS;
}

static void add_tensor_copies(Planner *p, Step *step, const Problem *q, int mapped, int64_t groups) {
  const Gemm *gemm = q->tensor->gemm;
  add_template(p, step, "tensor_copies");
  if (mapped == BOTH_MAPPED) define_matrix(p, step, 'A', q->a);
  define_matrix(p, step, 'B', q->b);
  define(p, step, "B_IS_READ_ONCE", reads_weight_once(gemm));
  define(p, step, "K_BYTES", axes_size(&gemm->k) * (PIECE_BYTES / q->tensor->lanes));
  Buffer *maps = new_buffer(p->memory, BUFFER_SCRATCH, TYPE_U8, SHAPE(groups, mapped, MAP_BYTES));
  maps->name = format(p->ctx, "%s_maps", gemm->group->root->origin->node);
  maps->reason = "tells the copy engine where a product's factors lie";
  define_buffer(p, step, "MAPS", maps);
  define(p, step, "MAP_BYTES", MAP_BYTES);
}

static void define_registers(Planner *p, Step *step, const Tile *t) {
  int multipliers = count_multipliers(t), loader = t->mapped == BOTH_MAPPED ? ENGINE_REGISTERS : HOOK_REGISTERS;
  int64_t at_start = p->machine->registers / count_threads(t) / REGISTER_UNIT * REGISTER_UNIT;
  int64_t spare = (at_start - loader) / multipliers / REGISTER_UNIT * REGISTER_UNIT;
  define(p, step, "LOADER_REGISTERS", loader);
  define(p, step, "MULTIPLIER_REGISTERS", at_start + spare);
}

static void build(Planner *p, Step *step, const void *problem, const void *tile) {
  const Problem *q = problem;
  const Tile built = as_built(q, tile), *t = &built;
  add_tensor_blocks(p, step, q->tensor,
                    (TensorBlock){t->bm, t->bn, WARPGROUP, t->team * WARPGROUP, split_of(t), t->mapped});
  Expr blocks = define_gemm_blocks(p, step, q->tensor->gemm, t->bm, t->bn, split_of(t));
  Expr groups = ix_at_most(blocks, p->machine->cores);
  add_template(p, step, "hopper");
  if (t->mapped) add_tensor_copies(p, step, q, t->mapped, groups->hi);
  add_template(p, step, "split_k");
  add_template(p, step, "gemm_persistent");
  define_size(p, step, "BLOCKS", blocks);
  define(p, step, "GROUPS", groups->hi);
  define(p, step, "SPLIT", split_of(t));
  define_registers(p, step, t);
  finish_sized_step(p, step, groups);
}

const Family gemm_persistent_family = {
    "gemm_persistent",    tile_parameters,     cost_terms,         .later_parameters = 2,
    .takes_ranges = true, .takes_pairs = true, .analyse = analyse, .list_tilings = list_tilings,
    .estimate = estimate, .build = build};
