/* Steps on kernels/gemm_local.cl. */
#include "plan/planner.h"
#include <math.h>

enum { BM, BN, BK, M0, N0, SPLIT };

static int64_t threads_of(const int *t) { return (t[BM] / t[M0]) * (t[BN] / t[N0]); }
static int64_t local_bytes(const int *t) { return 2 * t[BK] * (t[BM] + 4 + t[BN] + 4) * 4; }

/* Of K in one element: bytes are multiplied a word at a time. */
static int per_element(const Product *product) { return multiplies_bytes(product) ? 4 : 1; }
static int64_t depth_of(const Product *product) { return ceil_div(axes_size(&product->k), per_element(product)); }

/* In cycles of a unit with 128 multiply-add lanes. With few work-items on it, each waits for memory at every turn. */
static double estimate(const Machine *machine, const Product *product, const int *t) {
  int64_t tiles = axes_size(&product->batch) * ceil_div(axes_size(&product->m), t[BM]) *
                  ceil_div(axes_size(&product->n), t[BN]) * t[SPLIT];
  double turns = (double)ceil_div(depth_of(product), t[BK] * t[SPLIT]), threads = (double)threads_of(t);
  double instructions = t[BK] * (t[M0] * t[N0] + 1.2 * (t[M0] + t[N0])) + 6.0 * t[BK] * (t[BM] + t[BN]) / threads + 30;
  double resident = floor(fmin(65536 / (threads * (t[M0] * t[N0] + 64)), 2048 / threads));
  double each = (double)ceil_div(tiles, machine->cores), waves = ceil(each / resident);
  double busy = each * (turns * instructions + 8 * t[M0] * t[N0]) * fmax(threads / 128, 0.5);
  double waiting = waves * (turns * fmax(1.5 * instructions, 700) + 2000);
  return fmax(busy, waiting) + 0.2 * fmin(busy, waiting) +
         (t[SPLIT] > 1 ? (2500 + 12.0 * t[SPLIT] * t[M0] * t[N0]) * waves : 0);
}

static Tilings local_tilings(Planner *p, const Product *product) {
  static const int shapes[][4] = {{128, 128, 8, 8}, {128, 64, 8, 8}, {64, 128, 8, 8}, {128, 64, 8, 4}, {64, 64, 8, 4},
                                  {64, 64, 8, 8},   {64, 64, 4, 4},  {128, 32, 8, 4}, {64, 32, 4, 4},  {32, 64, 4, 4},
                                  {128, 16, 4, 4},  {64, 32, 8, 4},  {32, 32, 4, 4},  {64, 16, 4, 4},  {16, 64, 4, 4},
                                  {16, 16, 4, 4},   {4, 4, 4, 4}};
  static const int splits[] = {1, 2, 3, 4, 6, 8, 12, 16};
  Tilings valid = {0};
  for (int i = 0; i < COUNT_OF(shapes); i++)
    for (int bk = 8; bk <= 32 / per_element(product); bk *= 2)
      for (int j = 0; j < (p->machine->capability ? COUNT_OF(splits) : 1); j++) {
        Tiling t = {{shapes[i][0], shapes[i][1], bk, shapes[i][2], shapes[i][3], splits[j]}, .cost = 0};
        int64_t threads = threads_of(t.value), staged = bk * (t.value[BM] + t.value[BN]) / threads;
        if (threads > p->machine->group_size || local_bytes(t.value) > min_i64(p->machine->local_memory, 48 << 10))
          continue;
        if ((threads < 64 && p->machine->group_size >= 64) || (staged > 32 && (bk > 8 || threads >= 64))) continue;
        if (splits[j] > 1 && depth_of(product) < 2 * bk * splits[j]) continue;
        t.cost = estimate(p->machine, product, t.value);
        t.chains = can_chain(p, product->flops, threads, local_bytes(t.value));
        PUSH(p->ctx, valid, t);
      }
  return valid;
}

void plan_local_gemm(Planner *p, const Product *product) {
  Tilings valid = local_tilings(p, product);
  Step *step = new_step(p, product->group, "gemm_local", 0);
  Tiling t = choose_tiling(p, step, product_work(p, product), "bm bn bk m0 n0 split", &valid);
  step->threads = threads_of(t.value);
  step->local_memory = local_bytes(t.value);
  step->templates.at[0] = "split_k";
  PUSH(p->ctx, step->templates, "gemm_local");
  define(p, step, "COUNT", t.value[M0] * t.value[N0] / 4);
  int64_t k = axes_size(&product->k), n = axes_size(&product->n),
          padded_k = round_up(k, per_element(product) * t.value[BK] * t.value[SPLIT]);
  bool bytes = multiplies_bytes(product);
  bool a_along_k = runs_along_k(p, product, product->a, &product->m);
  bool b_along_k = product->packed ? bytes : runs_along_k(p, product, product->b, &product->n);
  const Buffer *packed = !product->packed ? NULL
                         : bytes          ? pack_factor(p, product, round_up(k, 4), n, 0)
                                          : pack_factor(p, product, k, round_up(n, 4), round_up(n, 4));
  add_factor_hook(p, step, product, false, NULL, a_along_k, 4, padded_k);
  add_factor_hook(p, step, product, true, packed, b_along_k, 4, padded_k);
  add_product_store(p, step, product, 4);
  if (bytes) define_text(p, step, "DOT", format(p->ctx, "dot_%c%c", sign_letter(product->a), sign_letter(product->b)));
  p->plan->integer_dot |= bytes && !p->machine->capability;
  define(p, step, "A_ALONG_K", a_along_k);
  define(p, step, "B_ALONG_K", b_along_k);
  define_type(p, step, "Number", product->type, 1);
  define_type(p, step, "Vector", product->type, 4);
  int64_t turns = ceil_div(depth_of(product), t.value[BK] * t.value[SPLIT]);
  step->loop_turns = turns * (bytes ? t.value[BK] + 2 : 1) + 1; /* for bytes, a block's loop is not unrolled */
  finish_product(p, step, product, t.value[BM], t.value[BN], t.value[SPLIT]);
}
