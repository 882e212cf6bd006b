/* Steps on kernels/gemm_registers.cl. */
#include "ir/index.h"
#include "plan/processor.h"

enum { M0, NV, BM, BN, BK, PACK };
enum { EXACT_DEPTH = 256 };

typedef struct {
  int64_t batch, m, n, k;
  int lanes, cores;
  bool packed_b;
  double pack_a; /* cycles an element */
  int most_depth;
} Problem;

/* In cycles of a core with two multiply-add units. */
static double estimate(const Problem *q, const int *t) {
  int64_t n0 = t[NV] * q->lanes, tiles = q->batch * ceil_div(q->m, t[BM]) * ceil_div(q->n, t[BN]);
  double rows = (double)round_up(q->m, t[M0]), panels = (double)ceil_div(q->n, n0), k = (double)q->k;
  double turn = tile_turn(t[M0], t[NV]);
  double cycles = rows / t[M0] * panels * (k * turn + (double)(ceil_div(q->k, t[BK]) * (20 + 2 * t[M0] * t[NV])));
  double a_passes = (double)ceil_div(q->n, t[BN]), b_passes = (double)ceil_div(q->m, t[BM]);
  cycles += rows * k * a_passes * (t[PACK] ? q->pack_a : 0) +
            rows * k * a_passes * (q->m * q->k * 4 > CACHE_BYTES ? 0.3 : 0.09);
  cycles +=
      panels * (double)n0 * k * b_passes * ((q->k * q->n * 4 > CACHE_BYTES ? 0.28 : 0.03) + (q->packed_b ? 0 : 0.2));
  if (!t[PACK] && t[M0] > 8 && q->k % 256 == 0) cycles *= 1.04; /* the rows overfill a few sets of the cache */
  int64_t panel_bytes = t[BK] * n0 * 4; /* which should stay in the first cache while the rows pass */
  cycles *= panel_bytes > 32 << 10 ? 1.22 : panel_bytes > 16 << 10 ? 1.03 : 1;
  return across_cores((double)q->batch * cycles, tiles, q->cores);
}

static void add_blockings(Planner *p, Tilings *valid, const Problem *q, int m0, int nv, int unit_m, int unit_k,
                          bool may_skip_pack) {
  int n0 = nv * q->lanes;
  Blocks rows = blocks_between(q->m, 12, 384, unit_m), columns = blocks_between(q->n, 64, 1024, n0),
         depths = blocks_between(q->k, 64, q->most_depth, unit_k);
  for (int i = 0; i < rows.count * columns.count * depths.count; i++) {
    int bm = rows.size[i % rows.count], bn = columns.size[i / rows.count % columns.count],
        bk = depths.size[i / rows.count / columns.count];
    for (int pack = !may_skip_pack; pack < 2; pack++) {
      Tiling t = {{m0, nv, bm, bn, bk, pack}, .cost = 0};
      int64_t floats = (pack ? bm * bk : 0) + (bk < q->k ? bm * bn : 0) + (q->packed_b ? 0 : bk * n0);
      t.cost = estimate(q, t.value);
      if (4 * floats <= MOST_PRIVATE_BYTES) PUSH(p->ctx, *valid, t);
    }
  }
}

/* A's load on the indices (batch, m, k) where its rows lie evenly apart in memory, each in one piece; else NULL. */
static Expr load_in_place(Planner *p, const Product *product, int64_t *row_stride) {
  enum { SLOT_M = 1, SLOT_K };
  if (product->a->op != OP_LOAD || product->a->tensor->constant) return NULL;
  const Axes *parts[] = {&product->batch, &product->m, &product->k};
  Bindings bindings = {0};
  for (int i = 0; i < COUNT_OF(parts); i++) bind_axes(&bindings, parts[i], ex_var(p->graph, i, axes_size(parts[i])));
  Expr load = to_memory(p, ex_substitute(product->a, &bindings));
  if (load->op != OP_LOAD || load->tensor->type != product->type || !ex_is(load_guard(load), 1)) return NULL;
  int64_t stride;
  bool whole_rows = index_stride(load->arg[0], SLOT_K, &stride) && stride == 1;
  return whole_rows && !load->arg[0]->loads && index_stride(load->arg[0], SLOT_M, row_stride) ? load : NULL;
}

static void add_place_hook(Planner *p, Step *step, const Problem *q, Expr load, int64_t row_stride) {
  Builder b = begin_hook(p, step, "place_a", 1);
  hook_index(&b, "batch", q->batch);
  hook_index(&b, "m", q->m);
  hook_index(&b, "k", q->k);
  b.hook->result = load->arg[0];
  define_buffer(p, step, "A_MEMORY", map_get(&p->buffer_of, load->tensor));
  define(p, step, "A_STRIDE", row_stride);
}

void plan_register_gemm(Planner *p, const Product *product) {
  Problem q = {axes_size(&product->batch),
               axes_size(&product->m),
               axes_size(&product->n),
               axes_size(&product->k),
               p->machine->lanes,
               p->machine->cores,
               product->packed,
               0,
               0};
  bool bytes = multiplies_bytes(product);
  q.most_depth = bytes ? EXACT_DEPTH : 512;
  while (q.lanes > 4 && q.lanes / 2 >= q.n) q.lanes /= 2;
  bool along_k = runs_along_k(p, product, product->a, &product->m);
  int a_lanes = vector_lanes(p, along_k ? &product->k : &product->m, p->machine->lanes);
  q.pack_a = along_k ? 5.5 / a_lanes : 1;
  int64_t row_stride = 0;
  Expr direct = along_k ? load_in_place(p, product, &row_stride) : NULL;

  Tilings valid = {0};
  for (int nv = 1; nv <= 4 && (nv - 1) * q.lanes < q.n; nv++) {
    int m0 = even_block(q.m, most_tile_rows(p->machine, nv), 1), unit = m0;
    while (!along_k && unit % a_lanes) unit += m0;
    add_blockings(p, &valid, &q, m0, nv, unit, along_k ? a_lanes : 1, direct);
  }
  /* Steps with one config id must have the same valid settings. */
  const char *work = format(p->ctx, "%s%s", product_work(p, product), direct ? ":in_place" : "");
  Convolution convolution;
  if (read_convolution(p, product, &convolution)) {
    add_winograd_tilings(p, product, &convolution, &valid);
    work = format(p->ctx, "%s:%lldx%lld", work, (long long)convolution.y.extent, (long long)convolution.x.extent);
  }
  Step *step = new_step(p, product->group, "gemm_registers", 1);
  Tiling t = choose_tiling(p, step, work, "m0 nv bm bn bk pack", &valid);
  if (t.template) {
    plan_winograd(p, step, product, &convolution, &t);
    return;
  }
  Product factors = *product;
  if (bytes) factors.type = TYPE_F32;
  if (direct && !t.value[PACK])
    add_place_hook(p, step, &q, direct, row_stride);
  else
    add_factor_hook(p, step, &factors, false, NULL, along_k, a_lanes, 0);
  const Buffer *packed = add_panels(p, step, product, factors.type, q.lanes, t.value[NV]);
  define(p, step, "A_LANES", a_lanes);
  define(p, step, "A_ALONG_K", along_k);
  define(p, step, "PACK_B", !packed || packed->type != factors.type);
  define_type(p, step, "Number", factors.type, 1);
  define_type(p, step, "VectorA", factors.type, a_lanes);
  define_type(p, step, "Sums", product->type, q.lanes);
  define_text(p, step, "TO_SUMS(x)", bytes ? format(p->ctx, "convert_int%d(x)", q.lanes) : "(x)");
  finish_product(p, step, product, t.value[BM], t.value[BN], 1);
}
