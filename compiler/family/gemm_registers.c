/* GEMM in tiles of registers on a CPU, on kernels/gemm_registers.cl. */
#include "family/cpu_gemm.h"
#include "ir/index.h"
#include "ir/sizes.h"
#include "memory/address.h"

/* Tiles of m0 rows by nv vectors, in blocks of bm x bn x bk. With `pack`, a block of A is copied first. */
#define TILE(X) X(m0) X(nv) X(bm) X(bn) X(bk) X(pack)
DEFINE_TILE(TILE);

#define COSTS(X)                                                                                                       \
  CPU_GEMM_COSTS(X)                                                                                                    \
  X(tile_start, 20, "cycles to start a tile")                                                                          \
  X(tile_sum, 2, "cycles to load and store one of its sums")                                                           \
  X(pack_vector, 5.5, "cycles to pack a vector of A along K")                                                          \
  X(pack_element, 1, "cycles to pack an element of A along M")                                                         \
  X(cached_a, 0.09, "cycles to read an element of A that the second cache holds")                                      \
  X(uncached_a, 0.3, "and one that it does not")                                                                       \
  X(cached_b, 0.03, "cycles to read an element of B that the second cache holds")                                      \
  X(uncached_b, 0.28, "and one that it does not")                                                                      \
  X(pack_b, 0.2, "cycles to pack an element of B")                                                                     \
  X(aliasing, 1.04, "how much slower rows are that overfill a few sets of the cache")                                  \
  X(large_panel, 1.03, "how much slower a panel is that fills half the first cache")                                   \
  X(huge_panel, 1.22, "and one that does not fit")
DEFINE_COSTS(COSTS);

enum { MOST_DEPTH = 512 };
enum { EXACT_DEPTH = 256 }; /* the products of bytes that a float adds up exactly */
enum { FLOAT_BYTES = 4 };

typedef struct {
  Graph *graph;
  const Machine *machine;
  const Gemm *gemm;
  int64_t m, n, k; /* at most */
  int lanes;
  bool a_along_k;
  int a_lanes;
  Expr a_in_place;  /* A's load on the indices (batch, m, k) where it need not be packed; else NULL */
  int64_t a_stride; /* between its rows there */
  int64_t panel;    /* see panel_in_use() */
} Problem;

/* A need not be packed where its rows lie evenly apart in memory, each in one piece. */
static void find_a_in_place(Planner *p, Problem *q) {
  enum { SLOT_BATCH, SLOT_M, SLOT_K };
  const Gemm *gemm = q->gemm;
  if (!q->a_along_k || gemm->a->op != OP_LOAD || gemm->a->tensor->constant || may_lack_terms(gemm)) return;
  const Axes *parts[] = {[SLOT_BATCH] = &gemm->batch, [SLOT_M] = &gemm->m, [SLOT_K] = &gemm->k};
  Bindings bindings = {0};
  for (int i = 0; i < COUNT_OF(parts); i++)
    bind_axes(&bindings, parts[i], ex_var_below(i, axes_count(p->graph, parts[i])));
  Expr load = to_memory(p->memory, ex_substitute(gemm->a, &bindings));
  if (load->op != OP_LOAD || load->tensor->type != gemm->type || !ex_is(load_guard(load), 1)) return;
  Expr address = load->arg[0];
  int64_t k_stride;
  if (address->loads || !index_stride(address, SLOT_K, &k_stride) || k_stride != 1) return;
  /* With fewer rows than a tile has, it reads on into what its buffer holds for larger sizes. */
  if (axes_are_ranged(&gemm->m) && (address->lo < 0 || address->hi >= tensor_elements(load->tensor))) return;
  if (index_stride(address, SLOT_M, &q->a_stride)) q->a_in_place = load;
}

static const void *analyse(Planner *p, const Work *work) {
  enum { FEWEST_LANES = 4 };
  const Gemm *gemm = work->gemm;
  if (!gemm || !p->machine->cpu) return NULL;
  Problem *q = KEEP(p->ctx, Problem, p->graph, p->machine, gemm, axes_size(&gemm->m), axes_size(&gemm->n),
                    axes_size(&gemm->k), .lanes = p->machine->lanes);
  while (q->lanes > FEWEST_LANES && q->lanes / 2 >= q->n) q->lanes /= 2;
  q->a_along_k = runs_along_k(p, gemm, gemm->a, &gemm->m);
  q->a_lanes = vector_lanes(p->machine, q->a_along_k ? &gemm->k : &gemm->m, p->machine->lanes);
  find_a_in_place(p, q);
  q->panel = panel_in_use(p, gemm);
  return q;
}

static const char *describe(const Planner *p, const void *problem) {
  const Problem *q = problem;
  return format(p->ctx, "%s%s", describe_gemm(p, q->gemm), q->a_in_place ? ":in_place" : "");
}

/* ---- Tilings ---- */

static bool b_is_in_panels(const Problem *q, const Tile *t) {
  return q->gemm->weight.constant && (q->panel < 0 || q->panel == t->nv * q->lanes);
}

/* The floats in private memory: a packed block of A, a panel of B, and the sums between blocks of K. */
static int64_t a_floats(const Tile *t) { return t->pack ? t->bm * t->bk : 0; }
static int64_t b_floats(const Problem *q, const Tile *t) { return t->bk * t->nv * q->lanes; }
static int64_t sum_floats(const Problem *q, const Tile *t) { return t->bk < q->k ? t->bm * t->bn : 0; }

static void add_if_it_fits(const Problem *q, Tile t, Tilings *valid) {
  int64_t floats = a_floats(&t) + sum_floats(q, &t) + (b_is_in_panels(q, &t) ? 0 : b_floats(q, &t));
  if (floats * FLOAT_BYTES <= q->machine->private_memory) add_tiling(valid, &t, sizeof t, (GroupShape){.threads = 1});
}

static void add_blockings(const Problem *q, int m0, int nv, Tilings *valid) {
  int row_unit = m0;
  while (!q->a_along_k && row_unit % q->a_lanes) row_unit += m0;
  int most_depth = multiplies_bytes(q->gemm) ? EXACT_DEPTH : MOST_DEPTH;
  Blocks rows = blocks_between(q->m, 12, 384, row_unit);
  Blocks columns = blocks_between(q->n, 64, 1024, nv * q->lanes);
  Blocks depths = blocks_between(q->k, 64, most_depth, q->a_along_k ? q->a_lanes : 1);
  for (int i = 0; i < rows.count; i++) {
    for (int j = 0; j < columns.count; j++) {
      for (int k = 0; k < depths.count; k++) {
        Tile t = {m0, nv, rows.size[i], columns.size[j], depths.size[k], .pack = true};
        add_if_it_fits(q, t, valid);
        t.pack = false;
        if (q->a_in_place) add_if_it_fits(q, t, valid);
      }
    }
  }
}

static void list_tilings(const void *problem, Tilings *valid) {
  const Problem *q = problem;
  for (int nv = 1; nv <= min_i64(ceil_div(q->n, q->lanes), MOST_TILE_VECTORS); nv++)
    add_blockings(q, even_block(q->m, most_tile_rows(q->machine, nv), 1), nv, valid);
}

static Expr blocks_down(const Problem *q, const Tile *t) {
  return ex_mul(axes_count(q->graph, &q->gemm->batch), ix_ceil_div(axes_count(q->graph, &q->gemm->m), t->bm));
}

/* Wide blocks suit large sizes, but would leave cores idle at small ones, so there they are made narrower than bn.
 * Each block packs A anew, which is worth it only until all cores are busy. */
static Expr block_columns(const Problem *q, const Tile *t) {
  enum { BLOCKS_A_CORE = 8 };
  Expr down = blocks_down(q, t), n = axes_count(q->graph, &q->gemm->n);
  if (!down->ranged && !n->ranged) return ex_index(q->graph, t->bn);
  int64_t width = t->nv * q->lanes, wanted = (int64_t)q->machine->cores * (t->pack ? 1 : BLOCKS_A_CORE);
  Expr across = size_ceil_div(ex_index(q->graph, wanted), ix_at_least(down, 1));
  return ix_mul(ix_clamp(size_div(ix_ceil_div(n, width), across), 1, t->bn / width), width);
}

static bool is_cached(const Problem *q, int64_t floats) { return floats * FLOAT_BYTES <= q->machine->second_cache; }

/* A panel should stay in the first cache while the rows pass. */
static double panel_slowdown(const Problem *q, const Tile *t, const Costs *c) {
  int64_t bytes = b_floats(q, t) * FLOAT_BYTES;
  if (bytes > q->machine->first_cache) return c->huge_panel;
  return bytes > q->machine->first_cache / 2 ? c->large_panel : 1;
}

static double estimate(const void *problem, const void *tile, const void *costs) {
  enum { CACHE_WAYS = 8, ALIASING_FLOATS = 256 };
  const Problem *q = problem;
  const Tile *t = tile;
  const Costs *c = costs;
  int64_t m = axes_likely(&q->gemm->m), n = axes_likely(&q->gemm->n), depth = axes_likely(&q->gemm->k);
  int64_t width = t->nv * q->lanes, bn = size_likely(block_columns(q, t));
  double rows = (double)round_up(m, t->m0), panels = (double)ceil_div(n, width), k = (double)depth;
  double restarts = (double)ceil_div(depth, t->bk) * (c->tile_start + c->tile_sum * t->m0 * t->nv);
  double cycles = rows / t->m0 * panels * (k * tile_cycles(costs, t->m0, t->nv) + restarts);

  double a_reads = rows * k * (double)ceil_div(n, bn);
  double packing_a = q->a_along_k ? c->pack_vector / q->a_lanes : c->pack_element;
  cycles += a_reads * (t->pack ? packing_a : 0) + a_reads * (is_cached(q, m * depth) ? c->cached_a : c->uncached_a);

  double b_reads = panels * (double)width * k * (double)ceil_div(m, t->bm);
  double reading_b = is_cached(q, depth * n) ? c->cached_b : c->uncached_b;
  cycles += b_reads * (reading_b + (b_is_in_panels(q, t) ? 0 : c->pack_b));

  if (!t->pack && t->m0 > CACHE_WAYS && depth % ALIASING_FLOATS == 0) cycles *= c->aliasing;
  cycles *= panel_slowdown(q, t, c);
  return across_cores(costs, (double)axes_likely(&q->gemm->batch) * cycles, count_blocks(q->gemm, t->bm, bn),
                      q->machine->cores);
}

/* ---- The step ---- */

static void add_place_hook(Planner *p, Step *step, const Problem *q) {
  HookBuilder b = begin_hook(p, step, "place_a", 1);
  hook_index(&b, "batch", axes_count(p->graph, &q->gemm->batch));
  hook_index(&b, "m", axes_count(p->graph, &q->gemm->m));
  hook_index(&b, "k", axes_count(p->graph, &q->gemm->k));
  b.hook->result = q->a_in_place->arg[0];
  define_buffer(p, step, "A_MEMORY", buffer_of(p->memory, q->a_in_place->tensor));
  define(p, step, "A_STRIDE", q->a_stride);
}

static void build(Planner *p, Step *step, const void *problem, const void *tile) {
  const Problem *q = problem;
  const Tile *t = tile;
  const Gemm *gemm = q->gemm;
  bool bytes = multiplies_bytes(gemm);
  Type factor_type = bytes ? TYPE_F32 : gemm->type;
  add_template(p, step, "gemm_registers");
  if (t->pack)
    add_load_a(p, step, gemm,
               (FactorHook){factor_type, q->a_lanes, .along_k = q->a_along_k, .padded_k = may_lack_terms(gemm)});
  else
    add_place_hook(p, step, q);
  bool packs_b = !add_panels(p, step, gemm, factor_type, q->lanes, t->nv);
  define(p, step, "PACK_B", packs_b);
  define(p, step, "A_LANES", q->a_lanes);
  define(p, step, "A_ALONG_K", q->a_along_k);
  define(p, step, "A_VECTORS", max_i64(a_floats(t) / q->a_lanes, 1));
  define(p, step, "B_VECTORS", packs_b ? b_floats(q, t) / q->lanes : 1);
  define(p, step, "SUM_VECTORS", max_i64(sum_floats(q, t) / q->lanes, t->m0 * t->nv));
  define_type(p, step, "Number", factor_type, 1);
  define_type(p, step, "VectorA", factor_type, q->a_lanes);
  define_type(p, step, "Sums", gemm->type, q->lanes);
  define_text(p, step, "TO_SUMS(x)", bytes ? format(p->ctx, "convert_int%d(x)", q->lanes) : "(x)");
  Expr columns = block_columns(q, t);
  define_size(p, step, "BLOCK_COLUMNS", columns);
  define_gemm_sizes(p, step, gemm);
  finish_sized_step(p, step, ex_mul(blocks_down(q, t), size_ceil_div(axes_count(p->graph, &gemm->n), columns)));
}

const Family gemm_registers_family = {"gemm_registers",
                                      tile_parameters,
                                      cost_terms,
                                      .takes_ranges = true,
                                      .analyse = analyse,
                                      .describe = describe,
                                      .list_tilings = list_tilings,
                                      .estimate = estimate,
                                      .build = build};
