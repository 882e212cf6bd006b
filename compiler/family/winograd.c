/* 3 x 3 convolutions with stride 1 on a CPU, on kernels/winograd.cl. */
#include "family/cpu_gemm.h"
#include "ir/eval.h"
#include "memory/address.h"

/* Patches of patch x patch results; tiles of m0 patches by nv vectors, in blocks of bm x bn x bk. */
#define TILE(X) X(patch) X(m0) X(nv) X(bm) X(bn) X(bk)
DEFINE_TILE(TILE);

/* The transforms are bound by their loads and stores. */
#define COSTS(X)                                                                                                       \
  CPU_GEMM_COSTS(X)                                                                                                    \
  X(tile_start, 20, "cycles to start a tile")                                                                          \
  X(tile_sum, 2, "cycles to load and store one of its sums")                                                           \
  X(kept_sum, 3, "the same where sums are kept between blocks of channels")                                            \
  X(tap_row, 26, "cycles to transform a vector of taps to one row of points")                                          \
  X(aliased_taps, 4, "how much slower that is where all nine taps fall in one set of the second cache")                \
  X(input_point, 8, "cycles to transform a vector of inputs to one point")                                             \
  X(output_point, 6, "cycles to transform one point of a vector of sums back")
DEFINE_COSTS(COSTS);

enum { TAPS = 3, FEWEST_CHANNELS = 16 };
enum { DEPTH = 32 }; /* the channels whose taps are transformed at a time */

typedef struct {
  const Planner *planner;
  const Machine *machine;
  const Gemm *gemm;
  Axes images, channels;
  Axis y, x;
  Expr input; /* A over the padded image, without the taps */
} Problem;

/* e with `axis` counting the padded input, or NULL unless e depends on it and the tap through their sum alone. */
static Expr without_tap(Expr e, Axis axis, Axis tap) {
  if (!e || tap.extent != TAPS) return NULL;
  Expr padded = ex_var_below(axis.slot, ix_add(axis_size(e->graph, axis), TAPS - 1));
  e = ex_bind(e, axis.slot, ex_sub(padded, ex_var(e->graph, tap.slot, TAPS)));
  return has_slot(e->vars, tap.slot) ? NULL : e;
}

/* Whole numbers count exactly, and weights of one sign never cancel. Masks and normalized convolutions rely on that, as
 * they round, compare or divide by the result, and Winograd's method keeps neither. Trained features are not so. */
static bool is_counting(const float *weights, int64_t count) {
  bool negative = false, positive = false, fractional = false;
  for (int64_t i = 0; i < count; i++) {
    negative |= weights[i] < 0;
    positive |= weights[i] > 0;
    fractional |= 16 * weights[i] != rintf(16 * weights[i]); /* halves and quarters are as exact */
    if (negative && positive && fractional) return false;
  }
  return negative || positive;
}

static bool has_counting_feature(Planner *p, const Gemm *gemm) {
  Axes features = axes_join(&gemm->batch, &gemm->n);
  Shape shape = SHAPE(axes_size(&features), axes_size(&gemm->k));
  Bindings bindings = {0};
  bind_axes(&bindings, &features, ex_var(p->graph, 0, shape.dim[0]));
  bind_axes(&bindings, &gemm->k, ex_var(p->graph, 1, shape.dim[1]));
  float *weights = evaluate_block(tensor_map(TYPE_F32, shape, ex_cast(ex_substitute(gemm->b, &bindings), TYPE_F32)));
  bool found = false;
  for (int64_t i = 0; i < shape.dim[0]; i++) found |= is_counting(weights + i * shape.dim[1], shape.dim[1]);
  release_block(p->ctx, weights);
  return found;
}

static const void *analyse(Planner *p, const Work *work) {
  const Gemm *gemm = work->gemm;
  if (!gemm || !p->machine->cpu || !gemm->weight.constant || !work->group->precision.may_transform) return NULL;
  const Axes *m = &gemm->m, *k = &gemm->k;
  if (m->count < 2 || k->count < 3) return NULL;
  Problem *q = KEEP(p->ctx, Problem, p, p->machine, gemm, .images = *m, .channels = axes_trailing(k, k->count - 2));
  q->x = m->at[--q->images.count];
  q->y = m->at[--q->images.count];
  q->input = without_tap(without_tap(gemm->a, q->y, k->at[0]), q->x, k->at[1]);
  if (!q->input || min_i64(axes_size(&q->channels), axes_size(&gemm->n)) < FEWEST_CHANNELS) return NULL;
  if (count_gathers(p->memory, q->input, &q->channels, p->machine->lanes) || has_counting_feature(p, gemm)) return NULL;
  return q;
}

static const char *qualify(const Planner *p, const void *problem) {
  const Problem *q = problem;
  return format(p->ctx, "%lldx%lld", (long long)q->y.extent, (long long)q->x.extent);
}

/* ---- Tilings ---- */

static Expr count_patches(const Problem *q, int patch) {
  Graph *graph = q->input->graph;
  Expr down = ix_ceil_div(axis_size(graph, q->y), patch), across = ix_ceil_div(axis_size(graph, q->x), patch);
  return ex_mul(ex_mul(axes_count(graph, &q->images), down), across);
}

static int64_t blocks_across(const Problem *q, const Tile *t) {
  return axes_size(&q->gemm->batch) * ceil_div(axes_size(&q->gemm->n), t->bn);
}

static Expr block_patches(const Problem *q, const Tile *t) {
  int64_t across = blocks_across(q, t);
  return shortened_rows(count_patches(q, t->patch), t->bm, t->m0, across, across, q->machine->cores);
}

static Expr count_tiles(const Problem *q, const Tile *t) {
  return ix_mul(size_ceil_div(count_patches(q, t->patch), block_patches(q, t)), blocks_across(q, t));
}

static int side_of(const Tile *t) { return t->patch + TAPS - 1; }
static bool keeps_sums(const Problem *q, const Tile *t) { return t->bk < axes_size(&q->channels); }

/* In private memory, the vectors from one point to the next. The odd one keeps them from one set of the cache. */
static int input_step(const Problem *q, const Tile *t) { return t->bm * t->bk / q->machine->lanes + 1; }
static int sum_step(const Tile *t) { return t->bm * t->nv + 1; }
static int tap_step(const Tile *t) { return DEPTH * t->nv + 1; }
static int kept_panels(const Problem *q, const Tile *t) {
  return keeps_sums(q, t) ? t->bn / (t->nv * q->machine->lanes) : 1;
}

static int64_t private_bytes(const Problem *q, const Tile *t) {
  int64_t side = side_of(t);
  int64_t vectors = side * side * (input_step(q, t) + sum_step(t) * kept_panels(q, t)) + side * tap_step(t);
  return vectors * q->machine->lanes * (int64_t)sizeof(float);
}

static void add_blockings(const Problem *q, int patch, int64_t patches, int m0, int nv, Tilings *valid) {
  Blocks rows = blocks_between(patches, 7, 112, m0);
  Blocks columns = blocks_between(axes_size(&q->gemm->n), 32, 512, nv * q->machine->lanes);
  Blocks depths = blocks_between(axes_size(&q->channels), DEPTH, 256, DEPTH);
  for (int i = 0; i < rows.count; i++) {
    for (int j = 0; j < columns.count; j++) {
      for (int k = 0; k < depths.count; k++) {
        Tile t = {patch, m0, nv, rows.size[i], columns.size[j], depths.size[k]};
        if (private_bytes(q, &t) <= q->machine->private_memory)
          add_tiling(valid, &t, sizeof t, (GroupShape){.threads = 1});
      }
    }
  }
}

/* Patches are few, so at ranged sizes the last of the tallest tiles may be much of the work, and mostly empty. */
static void add_heights(const Problem *q, int patch, int nv, Tilings *valid) {
  enum { SHORT_TILE_ROWS = 8 };
  Expr count = count_patches(q, patch);
  int64_t patches = size_to_suit(q->planner, count);
  int tallest = even_block(patches, most_tile_rows(q->machine, nv, 0), 1);
  add_blockings(q, patch, patches, tallest, nv, valid);
  if (count->ranged && tallest > SHORT_TILE_ROWS) add_blockings(q, patch, patches, SHORT_TILE_ROWS, nv, valid);
}

static void list_tilings(const void *problem, Tilings *valid) {
  const Problem *q = problem;
  int64_t vectors = ceil_div(axes_size(&q->gemm->n), q->machine->lanes);
  for (int patch = 2; patch <= 4; patch += 2)
    for (int nv = 1; nv <= min_i64(vectors, MOST_TILE_VECTORS); nv++) add_heights(q, patch, nv, valid);
}

/* They are then more than the set holds. It shows only where their pages lie in order, as huge ones do. */
static bool taps_share_a_set(const Problem *q, const Tile *t) {
  int64_t bytes_apart = axes_size(&q->channels) * t->nv * q->machine->lanes * (int64_t)sizeof(float);
  return bytes_apart % (q->machine->second_cache / CACHE_WAYS) == 0;
}

static double estimate(const void *problem, const void *tile, const void *costs) {
  const Problem *q = problem;
  const Tile *t = tile;
  const Costs *c = costs;
  int lanes = q->machine->lanes;
  int64_t patches = size_likely(count_patches(q, t->patch)), n = axes_size(&q->gemm->n),
          depth = axes_size(&q->channels);
  double side = side_of(t), points = side * side, channels = (double)depth;
  double rows = (double)round_up(patches, t->m0), panels = (double)ceil_div(n, t->nv * lanes);

  double restart = (keeps_sums(q, t) ? c->kept_sum : c->tile_sum) * t->m0 * t->nv + c->tile_start;
  double one_tile = channels * tile_cycles(costs, t->m0, t->nv) + (double)ceil_div(depth, DEPTH) * restart;
  double multiplying = points * rows / t->m0 * panels * one_tile;
  double taps =
      (double)ceil_div(patches, size_likely(block_patches(q, t))) * panels * t->nv * channels * side * c->tap_row;
  if (taps_share_a_set(q, t)) taps *= c->aliased_taps;
  double inputs = (double)(ceil_div(n, t->bn) * ceil_div(depth, lanes)) * rows * points * c->input_point;
  double outputs = (double)patches * panels * t->nv * points * c->output_point;
  double cycles = (double)axes_size(&q->gemm->batch) * (multiplying + taps + inputs + outputs);
  return across_cores(costs, cycles, size_likely(count_tiles(q, t)), q->machine->cores);
}

/* ---- The step ---- */

static void bind_padded(HookBuilder *b, const char *name, Axis axis, int patch) {
  Axes padded = {1, {axis_of_size(axis.slot, ix_add(axis_size(b->planner->graph, axis), TAPS - 1))}};
  hook_padded_axes(b, name, &padded, BY_ELEMENT, round_up(axis.extent, patch) + TAPS - 1);
}

static void build(Planner *p, Step *step, const void *problem, const void *tile) {
  const Problem *q = problem;
  const Tile *t = tile;
  add_template(p, step, "winograd");
  HookBuilder b = begin_hook(p, step, "load_x", p->machine->lanes);
  hook_axes(&b, "batch", &q->gemm->batch, BY_ELEMENT);
  hook_axes(&b, "image", &q->images, BY_ELEMENT);
  bind_padded(&b, "y", q->y, t->patch);
  bind_padded(&b, "x", q->x, t->patch);
  hook_axes(&b, "channel", &q->channels, BY_VECTOR);
  b.hook->result = ex_cast(hook_expr(&b, q->input, ex_like(q->input, 0)), TYPE_F32);
  add_panels(p, step, q->gemm, TYPE_F32, p->machine->lanes, t->nv);
  add_gemm_store(p, step, q->gemm, p->machine->lanes);
  define_size(p, step, "HEIGHT", axis_size(p->graph, q->y));
  define_size(p, step, "WIDTH", axis_size(p->graph, q->x));
  define_size(p, step, "BLOCK_PATCHES", block_patches(q, t));
  define(p, step, "CHANNELS", axes_size(&q->channels));
  define(p, step, "DEPTH", DEPTH);
  define(p, step, "INPUT_STEP", input_step(q, t));
  define(p, step, "SUM_STEP", sum_step(t));
  define(p, step, "TAP_STEP", tap_step(t));
  define(p, step, "KEPT_PANELS", kept_panels(q, t));
  define_gemm_sizes(p, step, q->gemm);
  finish_sized_step(p, step, count_tiles(q, t));
}

const Family winograd_family = {"winograd",
                                tile_parameters,
                                cost_terms,
                                .takes_ranges = true,
                                .analyse = analyse,
                                .qualify = qualify,
                                .list_tilings = list_tilings,
                                .estimate = estimate,
                                .build = build};
