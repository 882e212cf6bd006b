/* GEMM on a CPU with a weight of 2, 4 or 8 bits, multiplied in floats as it lies; on kernels/gemm_fields.cl. */
#include "family/register_tiles.h"
#include "memory/weights.h"
#include "step/fields.h"

typedef struct {
  RegisterTiles tiles; /* first, so that the shared functions take this too */
  Fields fields;
  Buffer *bytes;
} Problem;

static const void *analyse(Planner *p, const Work *work) {
  if (!work->gemm || !p->machine->cpu) return NULL;
  Fields fields = fields_of(work->gemm);
  if (!fields.bytes.constant) return NULL;
  Layout wanted = layout_of_fields(p->machine, &fields);
  Buffer *bytes = weight_buffer(p->memory, fields.bytes.constant, fields.bytes.storage, &wanted);
  if (!layout_equal(&bytes->layout, &wanted)) return NULL;
  Problem *q = KEEP(p->ctx, Problem, *analyse_register_tiles(p, work->gemm, NULL), fields, bytes);
  q->tiles.lanes = p->machine->lanes;
  q->tiles.only_nv = (int)wanted.panel / p->machine->lanes;
  q->tiles.fields = fields_a_word(&fields);
  q->tiles.gathers_b = false;
  if (!q->tiles.a.even) q->tiles.a = (InPlace){0};
  return q;
}

static const char *qualify(const Planner *p, const void *problem) {
  return format(p->ctx, "bits%d", ((const Problem *)problem)->fields.bits);
}

/* name(n, word): the scales or zero points of the block that a word of K lies in. */
static void add_block_hook(Planner *p, Step *step, const Problem *q, const char *name, Expr e) {
  const Gemm *gemm = q->tiles.gemm;
  HookBuilder b = begin_hook(p, step, name, q->tiles.lanes);
  hook_axes(&b, "n", &gemm->n, BY_VECTOR);
  Expr word = hook_index(&b, "word", ex_index(p->graph, q->tiles.k / q->tiles.fields));
  bind_axes(&b.bindings, &gemm->k, ix_mul(word, q->tiles.fields));
  hook_returns(&b, e);
}

static void build(Planner *p, Step *step, const void *problem, const void *tile) {
  enum { MOST_UNSHARED_ROWS = 2 }; /* with more, a panel is better made floats once for them all */
  const Problem *q = problem;
  const Tile *t = tile;
  const Gemm *gemm = q->tiles.gemm;
  int lanes = q->tiles.lanes;
  add_template(p, step, "gemm_fields");
  if (t->pack) add_load_a(p, step, gemm, (FactorHook){TYPE_F32, q->tiles.a_lanes, .along_k = q->tiles.a_along_k});
  add_block_hook(p, step, q, "load_scale", q->fields.scale);
  add_block_hook(p, step, q, "load_zero", q->fields.zero);
  define_buffer(p, step, "WORDS", q->bytes);
  define(p, step, "PANEL_WORDS", q->bytes->layout.padded.dim[q->fields.bytes.k_axis] / q->bytes->layout.word);
  define(p, step, "BITS", q->fields.bits);
  define(p, step, "FLIP", q->fields.flip);
  define(p, step, "PANEL_BYTES", 0); /* there are no PANELS: load_field() reads WORDS, and prefetches them itself */
  define(p, step, "STREAMS", false);
  define(p, step, "LANES", lanes);
  define_type(p, step, "Vector", TYPE_F32, lanes);
  define_type(p, step, "Words", TYPE_I32, lanes);
  define_text(p, step, "TO_FLOATS", format(p->ctx, "convert_float%d", lanes));
  finish_register_tiles(p, step, &q->tiles, t, q->tiles.m > MOST_UNSHARED_ROWS);
}

const Family gemm_fields_family = {"gemm_fields",
                                   tile_parameters,
                                   cost_terms,
                                   .takes_ranges = true,
                                   .analyse = analyse,
                                   .qualify = qualify,
                                   .list_tilings = list_register_tiles,
                                   .estimate = estimate_register_tiles,
                                   .build = build};
