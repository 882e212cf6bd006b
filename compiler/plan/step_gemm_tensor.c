/* Steps on kernels/gemm_tensor.cl. */
#include "plan/passes.h"
#include "plan/planner.h"
#include <math.h>

enum { BM, BN, THREADS, STAGES, SPLIT };
enum { FEW_BLOCKS = 4, ROW_BYTES = 128, SWIZZLE_BYTES = 1024 };

typedef struct {
  int64_t batch, m, n, turns; /* a turn takes ROW_BYTES of K */
  double gathered;            /* how many of the two factors pass through registers */
  double epilogue;            /* instructions an element */
  bool asynchronous;          /* wgmma */
  int64_t flops;
  int late_loads; /* of activations, in the store, where nothing hides their latency */
} Problem;

static int64_t local_bytes(const Problem *q, const int *t) {
  return (int64_t)t[STAGES] * (t[BM] + t[BN]) * ROW_BYTES + (q->asynchronous ? SWIZZLE_BYTES : 0);
}

/* In cycles of one multiprocessor. */
static double estimate(const Machine *machine, const Problem *q, const int *t) {
  int64_t tiles = q->batch * ceil_div(q->m, t[BM]) * ceil_div(q->n, t[BN]) * t[SPLIT];
  double turns = (double)ceil_div(q->turns, t[SPLIT]), area = t[BM] * t[BN], sums = area / t[THREADS];
  double by_memory = (machine->capability == 90 ? 227.0 : 100.0) * 1024 / (double)(local_bytes(q, t) + 1024);
  double resident = fmax(floor(fmin(by_memory, 65536 / (t[THREADS] * (sums + 56)))), 1);
  double each = (double)ceil_div(tiles, machine->cores), waves = ceil(each / resident);
  double multiply = area / (q->asynchronous ? 28 : 12), fetch = (t[BM] + t[BN]) * 2.8 + t[BM] * q->gathered * 6;
  double turn = fmax(multiply, fetch) + 0.15 * fmin(multiply, fetch), finish = area * fmax(q->epilogue / 100, 0.1);
  if (t[STAGES] < turns) turn *= 1 + 0.3 / (resident * (t[STAGES] - 1) * (t[STAGES] - 1));
  double wait = q->gathered > 0 ? 900 : 900.0 / (t[STAGES] > 2 ? t[STAGES] - 1 : 1);
  double busy = each * (turns * turn + finish),
         waiting = waves * (turns * fmax(turn + 60, wait) + 1.5 * finish + 1800 + 30 * sums * q->late_loads);
  return fmax(busy, waiting) + 0.2 * fmin(busy, waiting) + (t[SPLIT] > 1 ? (3000 + t[SPLIT] * area / 5) * waves : 0);
}

static Tilings tensor_tilings(Planner *p, const Problem *q) {
  static const int heights[][2] = {{64, 128}, {128, 128}, {128, 256}, {256, 256}},
                   widths[] = {32, 64, 96, 128, 192, 256};
  static const int depths[] = {1, 2, 3, 4, 6, 8}, splits[] = {1, 2, 3, 4, 6, 8};
  Tilings valid = {0};
  for (int h = 0; h < COUNT_OF(heights); h++)
    for (int w = 0; w < COUNT_OF(widths) && (!w || widths[w - 1] < q->n); w++)
      for (int s = 0; s < COUNT_OF(splits) && (!s || q->turns >= 3 * splits[s]); s++)
        for (int d = 0; d < COUNT_OF(depths); d++) {
          Tiling t = {{heights[h][0], widths[w], heights[h][1], depths[d], splits[s]}, .cost = 0};
          int64_t turns = ceil_div(q->turns, splits[s]);
          if ((d && depths[d - 1] >= turns) || (!d && turns > 1)) continue;
          if (t.value[BM] * t.value[BN] > 128 * t.value[THREADS] ||
              local_bytes(q, t.value) > p->machine->local_memory - 64)
            continue;
          t.cost = estimate(p->machine, q, t.value) + depths[d];
          t.chains = can_chain(p, q->flops, t.value[THREADS], local_bytes(q, t.value));
          PUSH(p->ctx, valid, t);
        }
  return valid;
}

static bool is_copied(const Planner *p, const Product *product, Expr factor, int lanes) {
  Expr load = factor->op == OP_SELECT ? factor->arg[1] : factor;
  const Buffer *buffer = load->op == OP_LOAD ? map_get(&p->buffer_of, load->tensor) : NULL;
  return buffer && type_size(buffer->type) * lanes == 16 && !count_gathers(p, load, &product->k, lanes);
}

static double epilogue_cost(Planner *p, const Group *group) {
  Exprs values = group_exprs(p, group);
  double cost = 0;
  for (int i = 0; i < values.count; i++) {
    Exprs nodes = ex_nodes(values.at[i]);
    for (int j = 0; j < nodes.count; j++)
      cost += nodes.at[j]->type == TYPE_INDEX ? 0 : op_cost(nodes.at[j]->op) + (nodes.at[j]->op == OP_LOAD);
  }
  return cost + 2 * values.count;
}

static int count_late_loads(Planner *p, const Group *group) {
  Exprs values = group_exprs(p, group);
  int count = 0;
  for (int i = 0; i < values.count; i++) count += !reads_only_weights(values.at[i]);
  return count;
}

bool plan_tensor_gemm(Planner *p, const Product *product) {
  const Tensor *result = product->group->members.at[0];
  bool bytes = multiplies_bytes(product);
  bool halves = product->type == TYPE_F32 && !result->origin->keep_fp32 && !node_of(&p->fusion, result)->wide &&
                (result->type == TYPE_F16 || (is_narrow(p, product->a) && is_narrow(p, product->b)));
  if (p->machine->capability < 80 || !(bytes || halves) || !product->k.count) return false;

  int lanes = bytes ? 16 : 8;
  int64_t k = axes_size(&product->k), turn = 8 * lanes;
  Problem q = {axes_size(&product->batch),
               axes_size(&product->m),
               axes_size(&product->n),
               ceil_div(k, turn),
               0,
               epilogue_cost(p, product->group),
               p->machine->cubin && p->machine->capability == 90,
               product->flops,
               count_late_loads(p, product->group)};
  q.gathered =
      !is_copied(p, product, product->a, lanes) + (!product->packed && !is_copied(p, product, product->b, lanes));
  Tilings valid = tensor_tilings(p, &q);
  Step *step = new_step(p, product->group, "gemm_tensor", 0);
  Tiling t = choose_tiling(p, step, product_work(p, product), "bm bn threads stages split", &valid);
  step->threads = t.value[THREADS];
  step->begins = true;
  step->local_memory = local_bytes(&q, t.value);
  step->templates.at[0] = q.asynchronous ? "multiply_wgmma" : "multiply_mma";
  PUSH(p->ctx, step->templates, "split_k");
  PUSH(p->ctx, step->templates, "gemm_tensor");

  int64_t padded_k = round_up(q.turns, t.value[SPLIT]) * turn;
  Product staged = *product;
  staged.type = bytes ? product->a->type : TYPE_F32;
  add_factor_hook(p, step, &staged, false, NULL, true, lanes, padded_k)->staged = true;
  staged.type = bytes ? product->b->type : TYPE_F32;
  Buffer *packed = product->packed ? pack_factor(p, product, round_up(k, lanes), q.n, 0) : NULL;
  add_factor_hook(p, step, &staged, true, packed, true, lanes, padded_k)->staged = true;
  add_product_store(p, step, product, 8);
  bool waits =
      packed && q.batch == 1 && ceil_div(q.m, t.value[BM]) <= FEW_BLOCKS && q.turns > t.value[STAGES] * t.value[SPLIT];
  if (waits) {
    define_buffer(p, step, "PREFETCHED", packed);
    define(p, step, "ROW_BYTES", packed->bytes / q.n);
  }

  define(p, step, "COUNT", t.value[BM] * t.value[BN] / (4 * step->threads));
  if (bytes)
    define_text(p, step, "FACTORS", format(p->ctx, "\"%c8.%c8\"", sign_letter(product->a), sign_letter(product->b)));
  define(p, step, "INTEGER", bytes);
  define(p, step, "EARLY_B", product->packed);
  define(p, step, "TURNS", padded_k / turn / t.value[SPLIT]);
  define(p, step, "SLICES", q.turns > 1 ? 4 : ceil_div(k, 2 * lanes));
  define_type(p, step, "Number", product->type, 1);
  define_type(p, step, "Vector", product->type, 4);
  define_type(p, step, "Vector8", product->type, 8);
  finish_product(p, step, product, t.value[BM], t.value[BN], t.value[SPLIT]);
  return true;
}
