/* GEMM on a CPU of activations that rewrite/byte_blocks.c has rounded, with a weight of 2, 4 or 8 bits as it lies; on
 * kernels/gemm_blocks.cl. */
#include "family/cpu_gemm.h"

/* Tiles of m0 rows by one panel, in blocks of bm x bn with all of K. */
#define TILE(X) X(m0) X(bm) X(bn)
DEFINE_TILE(TILE);

#define COSTS(X)                                                                                                       \
  CPU_GEMM_COSTS(X)                                                                                                    \
  X(instruction, 0.27, "cycles for one on a vector of integers")                                                       \
  X(pack_byte, 0.4, "cycles to pack an element of A")                                                                  \
  X(first_read, 0.15, "cycles to read a byte of the weight from memory")                                               \
  X(later_read, 0.02, "and for each further block of rows to read it")
DEFINE_COSTS(COSTS);

enum { BYTE_BITS = 8, WORD_BYTES = 4, HOOK_BYTES = 16 };

typedef struct {
  Graph *graph;
  const Machine *machine;
  const Gemm *gemm;
  const WordProduct *product;
  Expr a_bytes, a_scale;
  Fields fields;
  Buffer *b_bytes;
  int block, panel; /* elements of K with one scale, and of N */
} Problem;

static const void *analyse(Planner *p, const Work *work) {
  const Gemm *gemm = work->gemm;
  if (!gemm || !p->machine->nibble_product || !gemm->group->root->byte_block || gemm->a->op != OP_MUL) return NULL;
  int scale_place = gemm->a->arg[0]->op == OP_CAST;
  Expr widened = gemm->a->arg[1 - scale_place];
  if (widened->op != OP_CAST || widened->arg[0]->type != TYPE_I8) return NULL;
  Fields fields = fields_of(gemm);
  Buffer *bytes = fields_in_panels(p, &fields);
  if (!bytes) return NULL;
  const WordProduct *product = fields.bits < BYTE_BITS ? p->machine->nibble_product : p->machine->word_product;
  return KEEP(p->ctx, Problem, p->graph, p->machine, gemm, product, widened->arg[0], gemm->a->arg[scale_place], fields,
              bytes, gemm->group->root->byte_block, (int)bytes->layout.panel);
}

static const char *qualify(const Planner *p, const void *problem) {
  const Problem *q = problem;
  return format(p->ctx, "%s:block%d", q->product->name, q->block);
}

static int panel_vectors(const Problem *q) { return q->panel / q->machine->lanes; }

static int streams_for(int rows) { return rows == 1 ? 2 : 1; }

/* Its words, and a scale and a sum for each block. */
static int64_t packed_row_bytes(const Problem *q) {
  int64_t k = axes_size(&q->gemm->k);
  return (k / q->product->terms + 2 * k / q->block) * WORD_BYTES;
}

static void list_tilings(const void *problem, Tilings *valid) {
  enum { MOST_ROWS = 128, MOST_COLUMNS = 2048 };
  enum { OTHER_REGISTERS = 3 }; /* a mask, a word of A and a product */
  const Problem *q = problem;
  int64_t m = axes_size(&q->gemm->m);
  int most_rows = (q->machine->registers - OTHER_REGISTERS) / panel_vectors(q) - 2; /* less B's words and fields */
  int m0 = even_block(m, most_rows, 1), unit = q->panel * streams_for(m0);
  Blocks rows = blocks_between(m, m0, MOST_ROWS, m0);
  Blocks columns = blocks_between(axes_size(&q->gemm->n), unit, MOST_COLUMNS, unit);
  for (int i = 0; i < rows.count && rows.size[i] * packed_row_bytes(q) <= q->machine->private_memory; i++) {
    for (int j = 0; j < columns.count; j++) {
      Tile t = {m0, rows.size[i], columns.size[j]};
      add_tiling(valid, &t, sizeof t, (GroupShape){.threads = 1});
    }
  }
}

static Expr block_columns(const Problem *q, const Tile *t) {
  return narrowed_columns(q->graph, q->gemm, t->bm, t->bn, q->panel, (int64_t)q->machine->cores * PIECES_A_CORE);
}

static double estimate(const void *problem, const void *tile, const void *costs) {
  enum { TO_UNPACK = 2, TO_SCALE = 5 }; /* instructions for a vector of B's terms, and for one of a block's sums */
  const Problem *q = problem;
  const Tile *t = tile;
  const Costs *c = costs;
  int64_t m = axes_likely(&q->gemm->m), n = axes_size(&q->gemm->n), bn = size_likely(block_columns(q, t));
  double k = (double)axes_size(&q->gemm->k), tiles = (double)(ceil_div(m, t->m0) * ceil_div(n, q->panel));
  double a_vector =
      k / q->product->terms * (t->m0 * q->product->instructions + TO_UNPACK) + k / q->block * t->m0 * TO_SCALE;
  double multiplying = tiles * panel_vectors(q) * a_vector * c->instruction;
  double packing = (double)(round_up(m, t->m0) * ceil_div(n, bn)) * k * c->pack_byte;
  double bytes = (double)q->b_bytes->bytes;
  double cycles =
      fmax(multiplying, bytes * c->first_read) + packing + bytes * (double)(ceil_div(m, t->bm) - 1) * c->later_read;
  return across_cores(costs, cycles, count_blocks(q->gemm, t->bm, bn), q->machine->cores);
}

static void add_a(Planner *p, Step *step, const Problem *q) {
  const Gemm *gemm = q->gemm;
  HookBuilder b = begin_hook(p, step, "load_a", HOOK_BYTES);
  hook_axes(&b, "m", &gemm->m, BY_ELEMENT);
  hook_axes(&b, "k", &gemm->k, BY_VECTOR);
  hook_returns(&b, ex_cast(q->a_bytes, TYPE_I32));

  b = begin_hook(p, step, "load_a_scale", 1);
  hook_axes(&b, "m", &gemm->m, BY_ELEMENT);
  Expr block = hook_index(&b, "block", ex_index(p->graph, axes_size(&gemm->k) / q->block));
  bind_axes(&b.bindings, &gemm->k, ix_mul(block, q->block));
  hook_returns(&b, q->a_scale);
}

/* An instruction that wants both factors signed gets whole bytes less 128. Smaller fields fit either sign. */
static void add_b(Planner *p, Step *step, const Problem *q) {
  enum { SIGN_BIT = 128 };
  Fields fields = q->fields;
  bool is_signed = q->product->signs == SIGNS_ALIKE;
  if (is_signed && fields.bits == BYTE_BITS) {
    fields.flip ^= SIGN_BIT;
    fields.zero = ex_sub(fields.zero, ex_like(fields.zero, SIGN_BIT));
  }
  add_word_product(p, step, q->product, TYPE_I8, is_signed ? TYPE_I8 : TYPE_U8);
  add_fields(p, step, q->gemm, &fields, q->b_bytes, q->block);
}

static void build(Planner *p, Step *step, const void *problem, const void *tile) {
  const Problem *q = problem;
  const Tile *t = tile;
  int lanes = p->machine->lanes;
  add_a(p, step, q);
  add_b(p, step, q);
  add_template(p, step, "gemm_blocks");
  add_gemm_store(p, step, q->gemm, lanes);
  define(p, step, "BLOCK", q->block);
  define(p, step, "STREAMS", streams_for(t->m0));
  define(p, step, "LANES", lanes);
  define(p, step, "NV", panel_vectors(q));
  define_type(p, step, "Vector", TYPE_I32, lanes);
  define_type(p, step, "Floats", TYPE_F32, lanes);
  define_gemm_sizes(p, step, q->gemm);

  Expr columns = block_columns(q, t);
  define_size(p, step, "BLOCK_COLUMNS", columns);
  Expr across = size_ceil_div(axes_count(p->graph, &q->gemm->n), columns);
  finish_sized_step(p, step, ex_mul(blocks_down(p->graph, q->gemm, t->bm), across));
}

const Family gemm_blocks_family = {"gemm_blocks",
                                   tile_parameters,
                                   cost_terms,
                                   .takes_ranges = true,
                                   .analyse = analyse,
                                   .qualify = qualify,
                                   .list_tilings = list_tilings,
                                   .estimate = estimate,
                                   .build = build};
