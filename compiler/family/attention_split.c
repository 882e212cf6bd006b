/* Attention of a few queries, whose keys are split among groups, on kernels/attention_split.cl. */
#include "family/family.h"
#include "step/early_loads.h"

/* A group has `together` queries that share their keys, of which each team of work-items takes k0 at a time. At most
 * `most_parts` groups share the keys. */
#define TILE(X) X(together) X(k0) X(most_parts)
DEFINE_TILE(TILE);

#define COSTS(X)                                                                                                       \
  X(start, 1000, "cycles for a group to load its queries")                                                             \
  X(query, 450, "cycles for each of them, mostly to join the teams")                                                   \
  X(latency, 700, "cycles to wait for keys, or for other groups' results")                                             \
  X(meeting, 1500, "cycles for the groups to find the last one")                                                       \
  X(lone_instruction, 2, "cycles of an instruction while nothing hides its latency")                                   \
  X(byte, 0.03, "a core's cycles for a byte of the second cache")                                                      \
  X(tile, 2, "cycles of the whole device to hand out a tile and to count it as done")                                  \
  X(exposed, 0.3, "the share of waiting and working that does not overlap")
DEFINE_COSTS(COSTS);

enum { THREADS = 128, LANES = 8, RECORD_LANES = 2, RECORD_FLOATS = 4, JOINED_AT_ONCE = 16 };
enum { MOST_QUERIES = 8, MOST_TOGETHER = 4, MOST_K0 = 4, MOST_PARTS = 64, GROUPS_A_CORE = 3 };

typedef struct {
  const Machine *machine;
  const Attention *a;
  int team;        /* the work-items that share a key */
  int64_t heads;   /* neighbours in the batch with the same keys and values */
  int64_t sharing; /* and their queries */
} Problem;

static bool is_same_for_heads(const Attention *a, Expr e, int64_t heads) {
  Axis head = axes_last(&a->batch);
  Expr first = ix_mul(ex_var(e->graph, head.slot, head.extent / heads), heads);
  for (int64_t i = 1; i < heads; i++)
    if (ex_bind(e, head.slot, ix_add(first, i)) != ex_bind(e, head.slot, first)) return false;
  return true;
}

static int64_t count_grouped_heads(const Attention *a) {
  enum { MOST_HEADS = 32 };
  Axis head = axes_last(&a->batch);
  for (int64_t heads = head.size ? 1 : min_i64(head.extent, MOST_HEADS); heads > 1; heads--) {
    if (head.extent % heads) continue;
    if (is_same_for_heads(a, a->root->key, heads) && is_same_for_heads(a, a->root->values, heads)) return heads;
  }
  return 1;
}

static const void *analyse(Planner *p, const Work *work) {
  const Attention *a = work->attention;
  if (!a || !machine_can_split_keys(p->machine) || axes_are_ranged(&a->queries)) return NULL;
  if (axes_size(&a->queries) > MOST_QUERIES) return NULL;
  Problem *q = KEEP(p->ctx, Problem, p->machine, a, .team = 1, .heads = count_grouped_heads(a));
  while (q->team * LANES < max_i64(axes_size(&a->depth), axes_size(&a->width))) q->team *= 2;
  q->sharing = q->heads * axes_size(&a->queries);
  return q->team <= p->machine->subgroup_size ? q : NULL;
}

static int64_t block_keys(const Problem *q, const Tile *t) { return t->k0 * (THREADS / q->team); }
static int64_t count_records(const Problem *q, const Tile *t) { return t->together * q->team * (LANES / RECORD_LANES); }

static Expr count_sets(const Problem *q, const Tile *t) {
  Expr batch = axes_count(q->a->root->graph, &q->a->batch);
  return ix_mul(ix_div(batch, q->heads), ceil_div(q->sharing, t->together));
}

static Expr count_blocks_of_keys(const Problem *q, const Tile *t) {
  return ix_at_least(ix_ceil_div(axes_count(q->a->root->graph, &q->a->keys), block_keys(q, t)), 1);
}

static void list_tilings(const void *problem, Tilings *valid) {
  const Problem *q = problem;
  for (Tile t = {.together = 1}; t.together <= min_i64(q->sharing, MOST_TOGETHER); t.together++) {
    int64_t floats = count_records(q, &t) * (THREADS / q->team) * RECORD_FLOATS + t.together * q->team * LANES;
    int64_t bytes = floats * (int64_t)sizeof(float);
    for (t.k0 = 1; t.k0 <= MOST_K0; t.k0 *= 2) {
      for (t.most_parts = 1; t.most_parts <= MOST_PARTS; t.most_parts *= 2) {
        add_tiling(valid, &t, sizeof t, (GroupShape){THREADS, bytes});
        if (t.most_parts >= count_blocks_of_keys(q, &t)->hi) break;
        if (2 * t.most_parts * count_sets(q, &t)->hi > GROUPS_A_CORE * q->machine->cores) break;
      }
    }
  }
}

static double estimate(const void *problem, const void *tile, const void *costs) {
  enum { KEY_INSTRUCTIONS = 30, SCORE_INSTRUCTIONS = 32, RESCALE_INSTRUCTIONS = 14, HALF_BYTES = 2 };
  const Problem *q = problem;
  const Tile *t = tile;
  const Costs *c = costs;
  int64_t blocks = size_likely(count_blocks_of_keys(q, t)), parts = min_i64(blocks, t->most_parts);
  double turns = (double)ceil_div(blocks, parts), tiles = (double)(size_likely(count_sets(q, t)) * parts);
  double groups = ceil(tiles / q->machine->cores);
  double turn = t->k0 * (KEY_INSTRUCTIONS + t->together * SCORE_INSTRUCTIONS) + t->together * RESCALE_INSTRUCTIONS;
  double bytes = turns * (double)(block_keys(q, t) * (axes_size(&q->a->depth) + axes_size(&q->a->width))) * HALF_BYTES;
  double busy = groups * fmax(turns * turn, bytes * c->byte);

  double lone = c->start + t->together * c->query + turns * (c->latency + turn * c->lone_instruction);
  double joins = (double)(ceil_div(parts, JOINED_AT_ONCE) * ceil_div(count_records(q, t), THREADS));
  if (parts > 1) lone += c->meeting + joins * c->latency;
  return overlapped(busy, ceil(groups / GROUPS_A_CORE) * lone, c->exposed) + tiles * c->tile;
}

static void add_partials(Planner *p, Step *step, const Problem *q, const Tile *t) {
  int64_t sets = count_sets(q, t)->hi;
  Shape shape = SHAPE(sets, t->most_parts, count_records(q, t), RECORD_FLOATS);
  Buffer *partials = new_buffer(p->memory, BUFFER_SCRATCH, TYPE_F32, shape);
  Buffer *arrivals = new_buffer(p->memory, BUFFER_COUNTERS, TYPE_U32, SHAPE(sets));
  partials->name = arrivals->name = q->a->root->origin->node;
  partials->reason = "the partial results of an attention whose keys are split";
  arrivals->reason = "counts the parts of a split attention that have arrived";
  define_buffer(p, step, "PARTIALS", partials);
  define_buffer(p, step, "ARRIVALS", arrivals);
}

static void add_keys_hook(Planner *p, Step *step, const Problem *q, MatrixHook how, Expr e) {
  add_any_prefetch_hook(p, step, format(p->ctx, "pre%s", how.name), add_matrix_hook(p, step, q->a, how, e));
}

static void build(Planner *p, Step *step, const void *problem, const void *tile) {
  const Problem *q = problem;
  const Tile *t = tile;
  const Attention *a = q->a;
  int64_t padded = q->team * LANES;
  add_template(p, step, "attention_split");
  add_matrix_hook(p, step, a, (MatrixHook){"load_query", LANES, &a->queries, &a->depth, .padded_columns = padded},
                  a->root->query);
  add_keys_hook(p, step, q, (MatrixHook){"load_key", LANES, &a->keys, &a->depth, .padded_columns = padded},
                a->root->key);
  add_keys_hook(p, step, q, (MatrixHook){"load_value", LANES, &a->keys, &a->width, .padded_columns = padded},
                a->root->values);
  add_score_and_store(p, step, a, 1, RECORD_LANES);
  if (t->most_parts > 1) add_partials(p, step, q, t);

  Expr parts = ix_at_most(count_blocks_of_keys(q, t), t->most_parts);
  (void)define_attention(p, step, a, 1); /* whose tiles are not these */
  define(p, step, "TEAM", q->team);
  define(p, step, "HEADS", q->heads);
  define(p, step, "JOINED_AT_ONCE", min_i64(JOINED_AT_ONCE, t->most_parts));
  define_size(p, step, "PARTS", parts);
  step->begins = true;
  finish_sized_step(p, step, ex_mul(count_sets(q, t), parts));
}

const Family attention_split_family = {"attention_split",    tile_parameters,    cost_terms,
                                       .takes_ranges = true, .analyse = analyse, .list_tilings = list_tilings,
                                       .estimate = estimate, .build = build};
