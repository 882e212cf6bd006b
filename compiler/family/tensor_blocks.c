#include "family/tensor_blocks.h"

#include "ir/constants.h"
#include "memory/address.h"

enum { SLICE_BYTES = 32 }; /* of K in one instruction */
enum { STORE_LANES = 8 };
enum { SMALL_WEIGHT_BYTES = 16 << 10 }; /* for whose few cache lines all cores would queue, unless each keeps a copy */

/* Whether its pieces lie in memory as the tensor cores want them. */
static bool is_copied(const Planner *p, const TensorGemm *q, Expr factor, const Axes *along) {
  if (factor->op == OP_SELECT) { /* between the parts of a concatenation, or of padding */
    Expr condition = factor->arg[0], other = factor->arg[2];
    if (condition->loads && condition->vars & axes_slots(along)) return false;
    return is_copied(p, q, factor->arg[1], along) && (!other->vars || is_copied(p, q, other, along));
  }
  if (factor->op != OP_LOAD) return false;
  const Buffer *buffer = buffer_of(p->memory, factor->tensor); /* a weight gets its own when it is first loaded */
  int bytes = type_size(buffer ? buffer->type : fused(p->fusion, factor->tensor)->storage);
  if (bytes * q->lanes != PIECE_BYTES) return false;
  return load_alignment(p->memory, factor, along, q->lanes) * bytes >= SMALLEST_COPY_BYTES;
}

/* The tensor cores can transpose only halves. */
static bool stages_b_along_n(const Planner *p, const TensorGemm *q) {
  const Gemm *gemm = q->gemm;
  if (gemm->weight.constant || multiplies_bytes(gemm) || gemm->sides > 1) return false;
  if (axes_last(&gemm->n).extent < q->lanes) return false;
  return !is_copied(p, q, gemm->b, &gemm->k) && !runs_along_k(p, gemm, gemm->b, &gemm->n);
}

static void weigh_epilogue(const Planner *p, TensorGemm *q) {
  enum { STORE_INSTRUCTIONS = 2 };
  Exprs values = group_exprs(p->fusion, q->gemm->group);
  for (int i = 0; i < values.count; i++) {
    Exprs nodes = ex_nodes(values.at[i]);
    for (int j = 0; j < nodes.count; j++)
      if (nodes.at[j]->type != TYPE_INDEX) q->epilogue += op_cost(nodes.at[j]->op) + (nodes.at[j]->op == OP_LOAD);
    q->epilogue += STORE_INSTRUCTIONS;
    q->late_loads += !reads_only_weights(values.at[i]);
  }
}

double tensor_gemm_bytes(const TensorGemm *q) {
  const Gemm *gemm = q->gemm;
  double results = (double)axes_likely(&gemm->group->domain);
  double a = (double)(axes_likely(&gemm->batch) * axes_likely(&gemm->m)) * (double)axes_likely(&gemm->k);
  double b = (double)(axes_likely(&gemm->batch) * axes_likely(&gemm->n)) * (double)axes_likely(&gemm->k);
  if (q->source) {
    Axes source = axes_of(&q->source->shape, 0);
    a = fmin(a, (double)axes_likely(&source)); /* windows overlap */
  }
  return (a + b + results * (1 + q->late_loads)) * PIECE_BYTES / q->lanes;
}

const TensorGemm *analyse_tensor_gemm(Planner *p, const Work *work) {
  const Gemm *gemm = work->gemm;
  if (!gemm || p->machine->matrix == MATRIX_NONE || !gemm->k.count) return NULL;
  if (!multiplies_bytes(gemm) && !work->group->precision.half_operands) return NULL;
  int element_bytes = multiplies_bytes(gemm) ? 1 : 2;
  TensorGemm *q = KEEP(p->ctx, TensorGemm, p->machine, gemm, .lanes = PIECE_BYTES / element_bytes);
  q->iterations = ceil_div(axes_size(&gemm->k) * element_bytes, ROW_BYTES);
  q->b_along_n = stages_b_along_n(p, q);
  q->gathered = !is_copied(p, q, gemm->a, &gemm->k);
  q->gathered += !gemm->weight.constant && !is_copied(p, q, gemm->b, q->b_along_n ? &gemm->n : &gemm->k);
  q->windowed = gemm->k.count > 1;
  weigh_epilogue(p, q);
  Exprs loads = ex_loads(gemm->a);
  if (loads.count == 1) q->source = loads.at[0]->tensor;
  return q;
}

static int64_t bytes_of_b(const TensorGemm *q) {
  return axes_likely(&q->gemm->n) * axes_likely(&q->gemm->k) * (PIECE_BYTES / q->lanes);
}

/* A B that the cache cannot keep is best read by all the rows of blocks at once, or by a square's worth of them. */
static void define_panel(Planner *p, Step *step, const TensorGemm *q, int bm) {
  enum { CACHED_BYTES = 12 << 20, MOST_ROWS = 2048 };
  const Axes *m = &q->gemm->m;
  int64_t down = ceil_div(axes_likely(m), bm), panel = bytes_of_b(q) > CACHED_BYTES ? MOST_ROWS / bm : 1;
  if (axes_are_ranged(m)) {
    define_text(p, step, "PANEL", panel > 1 && down <= panel ? "DOWN" : "1");
    return;
  }
  while (down % panel) panel--;
  define(p, step, "PANEL", panel);
}

/* Whether so much of the blocks is past the end that it pays to test what is fetched. A test would keep the loads of a
 * gathered factor apart. */
static bool has_few(const TensorGemm *q, const Axes *axes, int side) {
  enum { FEW_BLOCKS = 16 };
  bool overhangs = axes_are_ranged(axes) || axes_size(axes) % side;
  return overhangs && !q->gathered && axes_likely(axes) <= FEW_BLOCKS * side;
}

Buffer *packed_along_k(Planner *p, const TensorGemm *q) {
  return pack_weight(p, q->gemm, weight_along_k(q->gemm, round_up(axes_size(&q->gemm->k), q->lanes)));
}

static Buffer *add_staging_hooks(Planner *p, Step *step, const TensorGemm *q, int split) {
  const Gemm *gemm = q->gemm;
  FactorHook how = {gemm->a->type, q->lanes, .along_k = true};
  how.padded_k = round_up(q->iterations, split) * (ROW_BYTES / PIECE_BYTES) * q->lanes;
  if (!multiplies_bytes(gemm)) how.type = TYPE_F32;
  Hook *load_a = add_load_a(p, step, gemm, how);
  load_a->staged = true;
  /* With few channels a row of a stage spans several taps, so the rows overlap. */
  load_a->rereads = q->windowed && axes_last(&gemm->k).extent * (PIECE_BYTES / q->lanes) < ROW_BYTES;

  Buffer *packed = packed_along_k(p, q);
  if (multiplies_bytes(gemm)) how.type = gemm->b->type;
  how.packed = packed;
  how.along_k = !q->b_along_n;
  Hook *load_b = add_load_b(p, step, gemm, how);
  load_b->staged = true;
  load_b->rereads = packed && packed->bytes <= SMALL_WEIGHT_BYTES;
  return packed;
}

bool has_ragged_rows(const Planner *p, const Gemm *gemm) {
  enum { FEWEST_COLUMNS = 16 };
  if (gemm->sides > 1 || axes_size(&gemm->n) < FEWEST_COLUMNS || !stores_along_n(p, gemm)) return false;
  return store_alignment(p, gemm->group, &gemm->n, STORE_LANES) < STORE_LANES;
}

Buffer *add_tensor_blocks(Planner *p, Step *step, const TensorGemm *q, TensorBlock block) {
  const Gemm *gemm = q->gemm;
  add_template(p, step, p->machine->matrix == MATRIX_WGMMA ? "multiply_wgmma" : "multiply_mma");
  add_template(p, step, "exchanges");
  bool ragged = has_ragged_rows(p, gemm);
  if (ragged) add_template(p, step, "ragged_rows");
  define(p, step, "RAGGED_ROWS", ragged);
  add_template(p, step, "tensor_blocks");
  Buffer *packed = add_staging_hooks(p, step, q, block.split);
  (ragged ? add_gemm_store_along_m : add_gemm_store)(p, step, gemm, STORE_LANES);

  int64_t k_bytes = axes_size(&gemm->k) * (PIECE_BYTES / q->lanes);
  if (multiplies_bytes(gemm))
    define_text(p, step, "FACTORS", format(p->ctx, "\"%c8.%c8\"", sign_letter(gemm->a), sign_letter(gemm->b)));
  define(p, step, "INTEGER", multiplies_bytes(gemm));
  define(p, step, "SIDES", gemm->sides);
  define(p, step, "A_IS_MAPPED", block.mapped == BOTH_MAPPED);
  define(p, step, "B_IS_MAPPED", block.mapped > 0);
  define(p, step, "B_ALONG_N", q->b_along_n);
  define(p, step, "RUN_BYTES", RUN_COLUMNS * ROW_BYTES); /* of a run of columns in a stage, whichever way it lies */
  define(p, step, "BATCHED", gemm->batch.count > 0);
  define(p, step, "MOST_DOWN", ceil_div(axes_size(&gemm->m), block.bm));
  define_panel(p, step, q, block.bm);
  define(p, step, "FEW_ROWS", has_few(q, &gemm->m, block.bm));
  define(p, step, "FEW_COLUMNS", has_few(q, &gemm->n, block.bn));
  define(p, step, "LOADERS", block.loaders);
  define(p, step, "BANDS", block.bm / BAND_ROWS / (block.multipliers / WARPGROUP));
  define(p, step, "COUNT", block.bm * block.bn / (4 * block.multipliers));
  Expr terms = ix_at_least(axes_count(p->graph, &gemm->k), 1); /* the hooks give 0 past the real ones */
  define_size(p, step, "ITERATIONS", ix_ceil_div(terms, ROW_BYTES / PIECE_BYTES * q->lanes * block.split));
  define(p, step, "MOST_ITERATIONS", ceil_div(q->iterations, block.split));
  define(p, step, "SLICES", ceil_div(min_i64(k_bytes, ROW_BYTES), SLICE_BYTES));
  define(p, step, "STAGE_BYTES", stage_bytes(block.bm, block.bn));
  define(p, step, "SWIZZLE_BYTES", SWIZZLE_BYTES);
  define_type(p, step, "Number", gemm->type, 1);
  define_type(p, step, "Vector", gemm->type, 4);
  define_type(p, step, "Vector8", gemm->type, STORE_LANES);
  return packed;
}
