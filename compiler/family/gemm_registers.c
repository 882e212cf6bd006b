/* GEMM in a CPU's float units, on kernels/gemm_registers.cl. */
#include "family/register_tiles.h"
#include "step/fields.h"

static const void *analyse(Planner *p, const Work *work) {
  if (!work->gemm || !p->machine->cpu) return NULL;
  RegisterTiles *q = analyse_register_tiles(p, work->gemm, NULL);
  q->gathers_b |= fields_of(work->gemm).bytes.constant != NULL; /* fields lie in words along K */
  return q;
}

static const char *describe(const Planner *p, const void *problem) {
  const RegisterTiles *q = problem;
  return format(p->ctx, "%s%s", describe_gemm(p, q->gemm), q->a.even && q->a_along_k ? ":in_place" : "");
}

static void build(Planner *p, Step *step, const void *problem, const void *tile) {
  const RegisterTiles *q = problem;
  const Tile *t = tile;
  const Gemm *gemm = q->gemm;
  Type factor_type = multiplies_bytes(gemm) ? TYPE_F32 : gemm->type;
  add_template(p, step, "gemm_registers");
  if (t->pack)
    add_load_a(p, step, gemm,
               (FactorHook){factor_type, q->a_lanes, .along_k = q->a_along_k, .padded_k = may_lack_terms(gemm)});
  finish_register_tiles(p, step, q, t, !add_panels(p, step, gemm, factor_type, q->lanes, t->nv));
}

const Family gemm_registers_family = {"gemm_registers",
                                      tile_parameters,
                                      cost_terms,
                                      .takes_ranges = true,
                                      .analyse = analyse,
                                      .describe = describe,
                                      .list_tilings = list_register_tiles,
                                      .estimate = estimate_register_tiles,
                                      .build = build};
