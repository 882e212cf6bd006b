/* Steps on kernels/winograd.cl. */
#include "ir/eval.h"
#include "plan/processor.h"
#include <math.h>

enum { PATCH, M0, NV, BM, BN, BK };
enum { TAPS = 3, DEPTH = 32, FEWEST_CHANNELS = 16 };

/* e with `axis` counting the padded input, or NULL unless e depends on it and the tap through their sum alone. */
static Expr without_tap(Expr e, Axis axis, Axis tap) {
  if (!e || tap.extent != TAPS) return NULL;
  Expr padded = ex_var(e->graph, axis.slot, axis.extent + TAPS - 1);
  e = ex_bind(e, axis.slot, ex_sub(padded, ex_var(e->graph, tap.slot, TAPS)));
  return e->vars >> tap.slot & 1 ? NULL : e;
}

/* Whole numbers count exactly, and weights of one sign never cancel. Masks and normalized convolutions rely on that, as
 * they round, compare or divide by the result, and Winograd's method keeps neither. Trained features are not so. */
static bool is_counting(const float *weights, int64_t count) {
  bool negative = false, positive = false, fractional = false;
  for (int64_t i = 0; i < count && !(negative && positive && fractional); i++) {
    negative |= weights[i] < 0;
    positive |= weights[i] > 0;
    fractional |= 16 * weights[i] != rintf(16 * weights[i]); /* halves and quarters are as exact */
  }
  return negative != positive || (positive && !fractional);
}

static bool has_counting_feature(Planner *p, const Product *product) {
  Axes features = axes_join(&product->batch, &product->n);
  Shape shape = SHAPE(axes_size(&features), axes_size(&product->k));
  Bindings bindings = {0};
  bind_axes(&bindings, &features, ex_var(p->graph, 0, shape.dim[0]));
  bind_axes(&bindings, &product->k, ex_var(p->graph, 1, shape.dim[1]));
  float *weights = evaluate_block(tensor_map(TYPE_F32, shape, ex_cast(ex_substitute(product->b, &bindings), TYPE_F32)));
  bool found = false;
  for (int64_t i = 0; i < shape.dim[0] && !found; i++) found = is_counting(weights + i * shape.dim[1], shape.dim[1]);
  release_block(p->ctx, weights);
  return found;
}

bool read_convolution(Planner *p, const Product *product, Convolution *c) {
  const Axes *m = &product->m, *k = &product->k;
  if (product->type != TYPE_F32 || !product->packed || m->count < 2 || k->count < 3) return false;
  *c = (Convolution){*m, axes_trailing(k, k->count - 2), m->at[m->count - 2], m->at[m->count - 1], NULL};
  c->images.count -= 2;
  c->input = without_tap(without_tap(product->a, c->y, k->at[0]), c->x, k->at[1]);
  return c->input && min_i64(axes_size(&c->channels), axes_size(&product->n)) >= FEWEST_CHANNELS &&
         !count_gathers(p, c->input, &c->channels, p->machine->lanes) && !product->group->root->origin->keep_fp32 &&
         !has_counting_feature(p, product);
}

static int64_t count_patches(const Convolution *c, int patch) {
  return axes_size(&c->images) * ceil_div(c->y.extent, patch) * ceil_div(c->x.extent, patch);
}

static int64_t count_tiles(const Product *product, const Convolution *c, const int *t) {
  return axes_size(&product->batch) * ceil_div(count_patches(c, t[PATCH]), t[BM]) *
         ceil_div(axes_size(&product->n), t[BN]);
}

static int64_t private_bytes(const Convolution *c, const int *t, int lanes) {
  int64_t side = t[PATCH] + TAPS - 1, panel = t[NV] * lanes;
  int64_t inputs = t[BM] * t[BK] + lanes, taps = DEPTH * panel + lanes;
  int64_t sums = (t[BM] * panel + lanes) * (t[BK] < axes_size(&c->channels) ? t[BN] / panel : 1);
  return 4 * side * (side * (inputs + sums) + taps);
}

/* In the cycles of step_gemm_registers.c. Spreading and gathering are bound by their loads and stores. */
static double estimate(const Machine *machine, const Product *product, const Convolution *c, const int *t) {
  int64_t patches = count_patches(c, t[PATCH]), n = axes_size(&product->n), depth = axes_size(&c->channels);
  double side = t[PATCH] + TAPS - 1, points = side * side, channels = (double)depth;
  double rows = (double)round_up(patches, t[M0]), panels = (double)ceil_div(n, t[NV] * machine->lanes);
  double resume = (t[BK] < depth ? 3 : 2) * t[M0] * t[NV] + 20;
  double multiply =
      points * rows / t[M0] * panels * (channels * tile_turn(t[M0], t[NV]) + (double)ceil_div(depth, DEPTH) * resume);
  double taps = (double)ceil_div(patches, t[BM]) * panels * t[NV] * channels * side * 26;
  double inputs = (double)(ceil_div(n, t[BN]) * ceil_div(depth, machine->lanes)) * rows * points * 8;
  double outputs = (double)patches * panels * t[NV] * points * 6;
  return across_cores((double)axes_size(&product->batch) * (multiply + taps + inputs + outputs),
                      count_tiles(product, c, t), machine->cores);
}

void add_winograd_tilings(Planner *p, const Product *product, const Convolution *c, Tilings *valid) {
  int lanes = p->machine->lanes;
  int64_t n = axes_size(&product->n);
  for (int patch = 2; patch <= 4; patch += 2)
    for (int nv = 1; nv <= 4 && (nv - 1) * lanes < n; nv++) {
      int64_t patches = count_patches(c, patch);
      int m0 = even_block(patches, most_tile_rows(p->machine, nv), 1);
      Blocks rows = blocks_between(patches, 7, 112, m0), columns = blocks_between(n, 32, 512, nv * lanes),
             depths = blocks_between(axes_size(&c->channels), DEPTH, 256, DEPTH);
      for (int i = 0; i < rows.count * columns.count * depths.count; i++) {
        Tiling t = {{patch, m0, nv, rows.size[i % rows.count], columns.size[i / rows.count % columns.count],
                     depths.size[i / rows.count / columns.count]},
                    .template = "winograd",
                    .names = "patch m0 nv bm bn bk"};
        t.cost = estimate(p->machine, product, c, t.value);
        if (private_bytes(c, t.value, lanes) <= MOST_PRIVATE_BYTES) PUSH(p->ctx, *valid, t);
      }
    }
}

static void bind_padded(Builder *b, const char *name, Axis axis, int patch) {
  Axes padded = {1, {{axis.slot, axis.extent + TAPS - 1}}};
  hook_axes(b, name, &padded, false, round_up(axis.extent, patch) + TAPS - 1);
}

void plan_winograd(Planner *p, Step *step, const Product *product, const Convolution *c, const Tiling *t) {
  Builder b = begin_hook(p, step, "load_x", p->machine->lanes);
  hook_axes(&b, "batch", &product->batch, false, 0);
  hook_axes(&b, "image", &c->images, false, 0);
  bind_padded(&b, "y", c->y, t->value[PATCH]);
  bind_padded(&b, "x", c->x, t->value[PATCH]);
  hook_axes(&b, "channel", &c->channels, true, 0);
  b.hook->result = ex_cast(hook_expr(&b, c->input, ex_like(c->input, 0)), TYPE_F32);
  add_panels(p, step, product, TYPE_F32, p->machine->lanes, t->value[NV]);
  define(p, step, "HEIGHT", c->y.extent);
  define(p, step, "WIDTH", c->x.extent);
  define(p, step, "CHANNELS", axes_size(&c->channels));
  define(p, step, "DEPTH", DEPTH);
  define_sizes(p, step, product);
  finish_step(p, step, count_tiles(product, c, t->value));
}
