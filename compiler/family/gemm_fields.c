/* GEMM on a CPU with a weight of 2, 4 or 8 bits, multiplied in floats as it lies; on kernels/gemm_fields.cl. */
#include "family/register_tiles.h"

typedef struct {
  RegisterTiles tiles; /* first, so that the shared functions take this too */
  Fields fields;
  Buffer *bytes;
} Problem;

static const void *analyse(Planner *p, const Work *work) {
  if (!work->gemm || !p->machine->cpu) return NULL;
  Fields fields = fields_of(work->gemm);
  Buffer *bytes = fields_in_panels(p, &fields);
  if (!bytes) return NULL;
  Problem *q = KEEP(p->ctx, Problem, *analyse_register_tiles(p, work->gemm, NULL), fields, bytes);
  q->tiles.lanes = p->machine->lanes;
  q->tiles.only_nv = (int)bytes->layout.panel / p->machine->lanes;
  q->tiles.fields = fields_a_word(&fields);
  q->tiles.gathers_b = false;
  if (!q->tiles.a.even) q->tiles.a = (InPlace){0};
  return q;
}

static const char *qualify(const Planner *p, const void *problem) {
  return format(p->ctx, "bits%d", ((const Problem *)problem)->fields.bits);
}

static void build(Planner *p, Step *step, const void *problem, const void *tile) {
  enum { MOST_UNSHARED_ROWS = 2 }; /* with more, a panel is better made floats once for them all */
  const Problem *q = problem;
  const Tile *t = tile;
  const Gemm *gemm = q->tiles.gemm;
  int lanes = q->tiles.lanes;
  add_template(p, step, "gemm_fields");
  if (t->pack) add_load_a(p, step, gemm, (FactorHook){TYPE_F32, q->tiles.a_lanes, .along_k = q->tiles.a_along_k});
  add_fields(p, step, gemm, &q->fields, q->bytes, q->tiles.fields);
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
