/* Attention in float on any device, on kernels/attention.cl. */
#include "family/family.h"
#include "memory/address.h"

/* A work-item has qv vectors of queries, and k0 keys in its registers at once. */
#define TILE(X) X(qv) X(k0)
DEFINE_TILE(TILE);

#define COSTS(X)                                                                                                       \
  X(multiply_add, 0.5, "a CPU's cycles for one, on a vector")                                                          \
  X(reload, 0.5, "what a load adds to that, as a share")                                                               \
  X(gpu_multiply_add, 2, "a GPU's cycles for one and its load from local memory")                                      \
  X(start, 2000, "a GPU's cycles to load the queries and to store")
DEFINE_COSTS(COSTS);

enum { CPU_BLOCK = 64, GPU_BLOCK = 8 }; /* the keys that are copied at a time */
enum { GPU_THREADS = 64, GPU_CORE_LANES = 128 };

typedef struct {
  const Machine *machine;
  const Attention *a;
  int lanes, key_lanes, value_lanes;
  int64_t query_vectors, block;
} Problem;

static const void *analyse(Planner *p, const Work *work) {
  const Machine *machine = p->machine;
  const Attention *a = work->attention;
  if (!a) return NULL;
  Problem *q = KEEP(p->ctx, Problem, machine, a, .lanes = 1, .block = GPU_BLOCK);
  if (machine->cpu) {
    q->lanes = machine->lanes;
    q->block = CPU_BLOCK;
  }
  q->key_lanes = vector_lanes(machine, &a->depth, machine->lanes);
  q->value_lanes = vector_lanes(machine, &a->width, machine->lanes);
  q->query_vectors = ceil_div(axes_size(&a->queries), q->lanes);
  return q;
}

static const char *describe(const Planner *p, const void *problem) {
  return describe_attention(p, ((const Problem *)problem)->a);
}

static int64_t key_vectors(const Problem *q) { return ceil_div(axes_size(&q->a->depth), q->key_lanes); }
static int64_t value_vectors(const Problem *q) { return ceil_div(axes_size(&q->a->width), q->value_lanes); }

/* As many keys as leave a quarter of the registers free. */
static void list_cpu_tilings(const Problem *q, Tilings *valid) {
  enum { MOST_QV = 4 };
  static const int with_16_registers[MOST_QV] = {8, 4, 4, 2}, with_32_registers[MOST_QV] = {8, 8, 8, 4};
  const int *k0 = q->machine->registers >= 32 ? with_32_registers : with_16_registers;
  for (int qv = 1; qv <= min_i64(q->query_vectors, MOST_QV); qv++) {
    Tile t = {qv, k0[qv - 1]};
    add_tiling(valid, &t, sizeof t, (GroupShape){.threads = 1});
  }
}

static int64_t gpu_threads(const Machine *machine) {
  return min_i64(machine->group_size, machine->chains ? machine->chain_threads : GPU_THREADS);
}

static void list_tilings(const void *problem, Tilings *valid) {
  const Problem *q = problem;
  if (q->machine->cpu) {
    list_cpu_tilings(q, valid);
    return;
  }
  Tile t = {.qv = 1, .k0 = 4};
  int64_t floats = key_vectors(q) * q->key_lanes + value_vectors(q) * q->value_lanes;
  GroupShape shape = {.threads = gpu_threads(q->machine)};
  if (shape.threads > 1) shape.local_memory = q->block * floats * (int64_t)sizeof(float);
  add_tiling(valid, &t, sizeof t, shape);
}

static double estimate(const void *problem, const void *tile, const void *costs) {
  const Problem *q = problem;
  const Tile *t = tile;
  const Costs *c = costs;
  const Attention *a = q->a;
  double a_vector = (double)axes_likely(&a->keys) * (double)(axes_size(&a->depth) + axes_size(&a->width));
  int64_t a_tile = q->machine->cpu ? t->qv : gpu_threads(q->machine); /* which takes as long with fewer queries */
  int64_t vectors = round_up(ceil_div(axes_likely(&a->queries), q->lanes), a_tile);
  double vectors_a_core = (double)(axes_likely(&a->batch) * vectors) / q->machine->cores;
  if (!q->machine->cpu) return c->start + a_vector * c->gpu_multiply_add * (1 + vectors_a_core / GPU_CORE_LANES);
  return a_vector * vectors_a_core * c->multiply_add * (1 + c->reload / t->qv + c->reload / t->k0);
}

/* A CPU does better to transpose the queries than to gather them, above all with a rotation's tables. */
static void add_load_query(Planner *p, Step *step, const Problem *q) {
  const Attention *a = q->a;
  Expr query = a->root->query;
  bool turns =
      q->lanes > 1 && q->key_lanes > 1 &&
      count_gathers(p->memory, query, &a->depth, q->key_lanes) < count_gathers(p->memory, query, &a->queries, q->lanes);
  MatrixHook how = {"load_query", turns ? q->key_lanes : q->lanes, &a->queries, &a->depth, .along_rows = !turns};
  add_matrix_hook(p, step, a, how, query);
  define(p, step, "TURNS_QUERIES", turns);
}

static void build(Planner *p, Step *step, const void *problem, const void *tile) {
  const Problem *q = problem;
  const Tile *t = tile;
  const Attention *a = q->a;
  add_template(p, step, "attention");
  add_load_query(p, step, q);
  add_matrix_hook(p, step, a, (MatrixHook){"load_key", q->key_lanes, &a->keys, .columns = &a->depth}, a->root->key);
  add_matrix_hook(p, step, a, (MatrixHook){"load_value", q->value_lanes, &a->keys, .columns = &a->width},
                  a->root->values);
  add_score_and_store(p, step, a, q->lanes, q->value_lanes);
  define(p, step, "LANES", q->lanes);
  define(p, step, "KEY_LANES", q->key_lanes);
  define(p, step, "VALUE_LANES", q->value_lanes);
  define(p, step, "KEY_VECTORS", key_vectors(q));
  define(p, step, "VALUE_VECTORS", value_vectors(q));
  define(p, step, "BLOCK", q->block);
  define_type(p, step, "Vector", TYPE_F32, q->lanes);
  define_type(p, step, "Key", TYPE_F32, q->key_lanes);
  define_type(p, step, "Value", TYPE_F32, q->value_lanes);
  define_text(p, step, "EXP", format(p->ctx, "exp_%d", q->lanes));
  int64_t copied = q->block * (key_vectors(q) + value_vectors(q));
  step->loop_turns = ceil_div(axes_size(&a->keys), q->block) * (copied / step->threads + 5) + t->qv * q->lanes + 2;
  finish_attention(p, step, a, step->threads * t->qv * q->lanes);
}

const Family attention_family = {"attention",
                                 tile_parameters,
                                 cost_terms,
                                 .takes_ranges = true,
                                 .analyse = analyse,
                                 .describe = describe,
                                 .list_tilings = list_tilings,
                                 .estimate = estimate,
                                 .build = build};
