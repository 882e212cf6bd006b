/* One row times a matrix that is no weight, on a CPU, as in attention with one query; on kernels/gemm_row.cl. */
#include "family/cpu_gemm.h"
#include "memory/address.h"

/* A work-item computes bn columns. */
#define TILE(X) X(bn)
DEFINE_TILE(TILE);

#define COSTS(X)                                                                                                       \
  CPU_GEMM_COSTS(X)                                                                                                    \
  X(load_a, 6, "cycles to load a vector of A")                                                                         \
  X(load_b, 1, "and to load one of B and multiply it")                                                                 \
  X(fold, 2, "cycles to add up the lanes of one column's sum")
DEFINE_COSTS(COSTS);

enum { FLOAT_BYTES = 4 };

typedef struct {
  const Machine *machine;
  const Gemm *gemm;
  bool along_k; /* else B's vectors run along N */
} Problem;

static const void *analyse(Planner *p, const Work *work) {
  const Machine *machine = p->machine;
  const Gemm *gemm = work->gemm;
  if (!gemm || !machine->cpu || gemm->type != TYPE_F32 || gemm->m.count || gemm->weight.constant) return NULL;
  if (fields_of(gemm).bytes.constant || may_lack_terms(gemm)) return NULL;
  if (!count_gathers(p->memory, gemm->b, &gemm->n, machine->lanes)) return KEEP(p->ctx, Problem, machine, gemm, false);
  if (count_gathers(p->memory, gemm->b, &gemm->k, machine->lanes)) return NULL;
  return axes_size(&gemm->k) * FLOAT_BYTES <= machine->first_cache ? KEEP(p->ctx, Problem, machine, gemm, true) : NULL;
}

/* Along N, all of a work-item's sums are in registers. */
static void list_tilings(const void *problem, Tilings *valid) {
  enum { MOST_COLUMNS = 1024 };
  const Problem *q = problem;
  int lanes = q->machine->lanes, most = q->along_k ? MOST_COLUMNS : lanes * q->machine->registers / 2;
  Blocks columns = blocks_between(axes_size(&q->gemm->n), 2 * lanes, most, lanes);
  for (int i = 0; i < columns.count; i++)
    add_tiling(valid, &(Tile){columns.size[i]}, sizeof(Tile), (GroupShape){.threads = 1});
}

static double estimate(const void *problem, const void *tile, const void *costs) {
  const Problem *q = problem;
  const Tile *t = tile;
  const Costs *c = costs;
  int lanes = q->machine->lanes;
  int64_t n = axes_likely(&q->gemm->n), k = axes_likely(&q->gemm->k), across = ceil_div(n, t->bn);
  double a_vectors = (double)ceil_div(k, lanes), cycles = (double)across * a_vectors * c->load_a;
  if (q->along_k)
    cycles += (double)round_up(n, lanes) * (a_vectors * c->load_b + c->fold);
  else
    cycles += (double)(across * k) * fmax(c->load_b * t->bn / lanes, c->latency);
  return across_cores(costs, (double)axes_likely(&q->gemm->batch) * cycles, count_blocks(q->gemm, 1, t->bn),
                      q->machine->cores);
}

static void build(Planner *p, Step *step, const void *problem, const void *tile) {
  const Problem *q = problem;
  const Gemm *gemm = q->gemm;
  int lanes = p->machine->lanes;
  add_template(p, step, "gemm_row");
  add_load_a(p, step, gemm, (FactorHook){TYPE_F32, lanes, .along_k = true});
  add_load_b(p, step, gemm, (FactorHook){TYPE_F32, lanes, .along_k = q->along_k});
  add_gemm_store(p, step, gemm, lanes);
  define(p, step, "B_ALONG_K", q->along_k);
  define(p, step, "MOST_K", axes_size(&gemm->k));
  define(p, step, "LANES", lanes);
  define_type(p, step, "Vector", TYPE_F32, lanes);
  finish_gemm(p, step, gemm, 1, ((const Tile *)tile)->bn, 1);
}

const Family gemm_row_family = {"gemm_row",           tile_parameters,    cost_terms,
                                .takes_ranges = true, .analyse = analyse, .list_tilings = list_tilings,
                                .estimate = estimate, .build = build};
