/* Steps on kernels/gemm_registers.cl. */
#include "plan/planner.h"
#include <math.h>

enum { M0, NV, BM, BN, BK, PACK };
enum { EXACT_DEPTH = 256, STREAMED_BYTES = 128 << 10, MOST_PRIVATE_BYTES = 448 << 10, CACHE_BYTES = 512 << 10 };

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
  double turn = fmax(fmax(t[M0] * t[NV], t[M0] + t[NV]) / 2, 4) + 0.12 * (t[M0] + 2 * t[NV]);
  double cycles = rows / t[M0] * panels * (k * turn + (double)(ceil_div(q->k, t[BK]) * (20 + 2 * t[M0] * t[NV])));
  double a_passes = (double)ceil_div(q->n, t[BN]), b_passes = (double)ceil_div(q->m, t[BM]);
  cycles += rows * k * a_passes * (t[PACK] ? q->pack_a : 0) +
            rows * k * a_passes * (q->m * q->k * 4 > CACHE_BYTES ? 0.3 : 0.05);
  cycles +=
      panels * (double)n0 * k * b_passes * ((q->k * q->n * 4 > CACHE_BYTES ? 0.4 : 0.05) + (q->packed_b ? 0 : 0.2));
  if (!t[PACK] && q->k % 512 == 0) cycles *= 1.04; /* the rows fall on one set of the cache */
  int64_t panel_bytes = t[BK] * n0 * 4;            /* which should stay in the first cache while the rows pass */
  cycles *= panel_bytes > 32 << 10 ? 1.22 : panel_bytes > 24 << 10 ? 1.05 : 1;
  double share = (double)ceil_div(tiles, q->cores) / (double)tiles;
  return (double)q->batch * cycles * (share + 0.3 / (double)tiles) + 200 * (double)tiles;
}

/* The least multiple of `unit` that covers `size` in as few blocks as `most` would. */
static int even_block(int64_t size, int64_t most, int64_t unit) {
  return (int)round_up(ceil_div(size, ceil_div(size, round_up(most, unit))), unit);
}

typedef struct {
  int count, size[8];
} Blocks;

/* The distinct even blocks for limits that double from `least` to `most`. */
static Blocks blocks_between(int64_t size, int least, int most, int unit) {
  Blocks blocks = {0};
  for (int limit = least; limit <= most; limit *= 2) {
    int block = even_block(size, limit, unit);
    if (!blocks.count || blocks.size[blocks.count - 1] != block) blocks.size[blocks.count++] = block;
  }
  return blocks;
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
  bool bytes = product->type == TYPE_I32 && type_size(product->a->type) == 1 && type_size(product->b->type) == 1;
  q.most_depth = bytes ? EXACT_DEPTH : 512;
  while (q.lanes > 4 && q.lanes / 2 >= q.n) q.lanes /= 2;
  bool along_k = runs_along_k(p, product, product->a, &product->m);
  int a_lanes = vector_lanes(p, along_k ? &product->k : &product->m, p->machine->lanes);
  q.pack_a = along_k ? 2.5 / a_lanes : 1;
  bool direct = along_k && product->a->op == OP_LOAD && ex_is(load_guard(product->a), 1) && product->k.count < 2 &&
                !p->options->half && product->a->tensor->type == product->type;

  Tilings valid = {0};
  for (int nv = 1; nv <= 4 && (nv - 1) * q.lanes < q.n; nv++) {
    int most = (int)min_i64((p->machine->registers - nv - 1) / nv, 14), m0 = even_block(q.m, most, 1), unit = m0;
    while (!along_k && unit % a_lanes) unit += m0;
    add_blockings(p, &valid, &q, m0, nv, unit, along_k ? a_lanes : 1, direct);
  }
  Step *step = new_step(p, product->group, "gemm_registers", 1);
  Tiling t = choose_tiling(p, step, product_work(p, product), "m0 nv bm bn bk pack", &valid);
  int64_t n0 = t.value[NV] * q.lanes;
  if (!t.value[PACK]) a_lanes = 1;
  Product factors = *product;
  if (bytes) factors.type = TYPE_F32;
  add_factor_hook(p, step, &factors, false, NULL, along_k, a_lanes, 0);
  Buffer *packed = q.packed_b ? pack_factor(p, product, q.k, round_up(q.n, n0), n0) : NULL;
  int64_t panel_bytes = packed ? n0 * type_size(packed->type) : 0;
  bool streams = panel_bytes >= 64 && packed->bytes > STREAMED_BYTES;
  if (packed) define_buffer(p, step, "PANELS", packed);
  define(p, step, "STREAMS", streams);

  define(p, step, "PANEL_BYTES", panel_bytes);
  add_factor_hook(p, step, &factors, true, packed, false, q.lanes, q.k);
  add_product_store(p, step, product, q.lanes);
  define(p, step, "LANES", q.lanes);
  define(p, step, "A_LANES", a_lanes);
  define(p, step, "A_ALONG_K", along_k);
  define(p, step, "PACK_B", !packed || packed->type != factors.type);
  define_type(p, step, "Number", factors.type, 1);
  define_type(p, step, "Vector", factors.type, q.lanes);
  define_type(p, step, "VectorA", factors.type, a_lanes);
  define_type(p, step, "Sums", product->type, q.lanes);
  define_text(p, step, "TO_SUMS(x)", bytes ? format(p->ctx, "convert_int%d(x)", q.lanes) : "(x)");
  finish_product(p, step, product, t.value[BM], t.value[BN], 1);
}
