/* Products of up to four rows with weights that stream through local memory, on kernels/gemm_stream.cl. */
#include "family/family.h"
#include "memory/weights.h"
#include "step/early_loads.h"
#include "step/streams.h"

/* A team of `split` work-items takes n0 rows of each weight at a time, and `blocks` such in all. Each work-item holds
 * the factor's terms for `turns` pieces of a row. */
#define TILE(X) X(split) X(turns) X(n0) X(blocks)
DEFINE_TILE(TILE);

#define COSTS(X)                                                                                                       \
  X(byte, 0.05, "a core's cycles for a byte of the device's memory")                                                   \
  X(latency, 600, "cycles to wait for the factor or for a block's scales")                                             \
  X(lone_instruction, 2, "cycles of an instruction while nothing hides its latency")                                   \
  X(shuffle, 25, "cycles for one step of adding up a team's sums")                                                     \
  X(wave, 3000, "cycles for a group to finish one tile and to get the first bytes of another")                         \
  X(tile, 2, "cycles of the whole device to hand out a tile and to count it as done")                                  \
  X(in_chain, 0.5, "the share of its time that shows, where it can start before its turn")                             \
  X(exposed, 0.3, "the share of waiting and working that does not overlap")
DEFINE_COSTS(COSTS);

enum { THREADS = 128, MOST_LANES = 8 };
enum { GROUPS_A_CORE = 3 };     /* as in a chain */
enum { MOST_STAGE_PIECES = 8 }; /* of each work-item */
enum { MOST_HELD_TERMS = 64, MOST_SUMS = 16, MOST_TILE_SUMS = 1024 };

static const double REREAD = 1.25; /* of a weight that several steps share, as a rotation reads its rows twice */

typedef struct {
  const Machine *machine;
  const Streams *s;
  int64_t m, n, pieces; /* the last along K */
  int bits, lanes;
  int factor_instructions; /* for one term */
  double share;            /* of its weight; the steps for the rest run beside it */
} Problem;

static const void *analyse(Planner *p, const Work *work) {
  const Streams *s = p->machine->async_copies && p->machine->subgroup_size ? streams_of(p, work) : NULL;
  if (!s || axes_size(&s->m) * s->piece_terms > MOST_HELD_TERMS) return NULL;
  Problem *q = KEEP(p->ctx, Problem, p->machine, s, .m = axes_size(&s->m), .n = axes_size(&s->n));
  q->pieces = axes_size(&s->k) / s->piece_terms;
  q->bits = s->weights.at[0].fields.bits;
  q->lanes = (int)min_i64(s->piece_terms, MOST_LANES);
  Exprs nodes = ex_nodes(s->factor);
  for (int i = 0; i < nodes.count; i++)
    if (nodes.at[i]->type == TYPE_F32) q->factor_instructions += op_cost(nodes.at[i]->op);
  const StreamedWeight *first = s->weights.at;
  const Shape *matrix = &first->buffer->weight->constant->shape;
  int64_t matrix_rows = shape_elements(matrix) / matrix->dim[first->k_axis];
  q->share = (double)(q->n * s->weights.count) / (double)matrix_rows;
  q->share = q->share < 1 ? q->share / REREAD : 1;
  return q;
}

/* ---- Tilings ---- */

static int64_t tile_rows(const Tile *t) { return (int64_t)t->blocks * t->n0 * (THREADS / t->split); }
static int64_t count_chunks(const Problem *q, const Tile *t) { return ceil_div(q->pieces, t->split * t->turns); }
static int64_t stage_pieces(const Problem *q, const Tile *t) { return t->n0 * t->turns * q->s->weights.count; }
static int64_t count_parts(const Problem *q, const Tile *t) { return ceil_div(t->split, q->machine->subgroup_size); }

static int64_t count_subgroups(const Problem *q) { return THREADS / q->machine->subgroup_size; }

/* Whether the factor passes through local memory. Else each work-item loads just its own vectors. */
static bool shares_factor(const Problem *q, const Tile *t) { return t->split < THREADS || q->bits; }

/* Those that the sub-groups leave in local memory. */
static int64_t tile_sums(const Problem *q, const Tile *t) {
  return (tile_rows(t) * q->s->weights.count * count_parts(q, t) + q->s->statistics.count * count_subgroups(q)) * q->m;
}

static int64_t bytes_beside_ring(const Problem *q, const Tile *t) {
  int64_t terms = shares_factor(q, t) ? q->m * q->s->piece_terms * (t->turns * t->split + 1) : 0;
  return (terms + tile_sums(q, t)) * (int64_t)sizeof(float);
}

static int64_t stage_bytes(const Problem *q, const Tile *t) {
  return stage_pieces(q, t) * THREADS * STREAM_PIECE_BYTES;
}

/* As many as fit; perhaps none. */
static int64_t count_stages(const Problem *q, const Tile *t) {
  enum { RESERVED_BYTES = 2560 }; /* for the system and for a chain */
  int64_t room = q->machine->core_local_memory / GROUPS_A_CORE - RESERVED_BYTES - bytes_beside_ring(q, t);
  return min_i64(count_chunks(q, t) * t->blocks, room / stage_bytes(q, t));
}

static int64_t local_bytes(const Problem *q, const Tile *t) {
  return count_stages(q, t) * stage_bytes(q, t) + bytes_beside_ring(q, t);
}

/* The fewest blocks that leave at most so many tiles to a core, and then single ones. */
static void add_blocks(const Problem *q, Tile t, Tilings *valid) {
  static const double tiles_a_core[] = {0.25, 0.5, 0.75, 1, 1.5, 2, GROUPS_A_CORE, 12, 48};
  t.blocks = 1;
  int64_t all = ceil_div(q->n, tile_rows(&t)), last = 0;
  for (int i = 0; i <= COUNT_OF(tiles_a_core); i++) {
    t.blocks = i < COUNT_OF(tiles_a_core) ? (int)ceil((double)all / (tiles_a_core[i] * q->machine->cores)) : 1;
    bool overlaps = count_stages(q, &t) >= min_i64(count_chunks(q, &t) * t.blocks, 2);
    if (t.blocks == last || !overlaps || tile_sums(q, &t) > MOST_TILE_SUMS) continue;
    last = t.blocks;
    add_tiling(valid, &t, sizeof t, (GroupShape){THREADS, local_bytes(q, &t)});
  }
}

static void list_tilings(const void *problem, Tilings *valid) {
  enum { NARROWEST_TEAM = 8 };
  const Problem *q = problem;
  for (Tile t = {.split = NARROWEST_TEAM}; t.split <= THREADS; t.split *= 2) {
    for (t.turns = 1; t.turns * q->m * q->s->piece_terms <= MOST_HELD_TERMS; t.turns++) {
      for (t.n0 = 1; stage_pieces(q, &t) <= MOST_STAGE_PIECES; t.n0 *= 2)
        if (t.n0 == 1 || t.n0 * q->m * q->s->weights.count <= MOST_SUMS) add_blocks(q, t, valid);
      if (t.split * t.turns >= q->pieces) break;
    }
  }
}

/* The device's memory sets a floor. Above it, few tiles leave each work-item long at work, and many queue up. */
static double estimate(const void *problem, const void *tile, const void *costs) {
  enum { PIECE_INSTRUCTIONS = 8, SHUFFLE_INSTRUCTIONS = 2 };
  const Problem *q = problem;
  const Tile *t = tile;
  const Costs *c = costs;
  const Streams *s = q->s;
  double chunks = (double)count_chunks(q, t), stages = chunks * t->blocks;
  double shuffles = log2((double)min_i64(t->split, q->machine->subgroup_size));
  double sums = (double)(t->n0 * q->m * s->weights.count);
  double piece = PIECE_INSTRUCTIONS + (double)(s->piece_terms * (1 + q->m));
  double stage = (double)stage_pieces(q, t) * piece + sums * (shuffles + 1) * SHUFFLE_INSTRUCTIONS;
  double terms = (double)(t->turns * s->piece_terms * q->m);
  double holding =
      terms * t->split / THREADS * (q->factor_instructions + s->statistics.count) + (q->bits ? 2 * terms : 0);
  double instructions = chunks * holding + stages * stage;

  /* With the tiles of the steps beside it. */
  double tiles = (double)ceil_div(q->n, tile_rows(t)) / q->share, groups = ceil(tiles / q->machine->cores);
  double lone = instructions * c->lone_instruction + (chunks - 1) * c->latency + stages * shuffles * c->shuffle;
  if (q->bits) lone += stages * c->latency / 2;
  double bytes = (double)(q->n * q->pieces * s->weights.count * STREAM_PIECE_BYTES);
  double busy = fmax(bytes / q->machine->cores * c->byte, groups * instructions);
  double waves = ceil(groups / GROUPS_A_CORE);
  double queuing = fmin(tiles * q->share, GROUPS_A_CORE * q->machine->cores) * c->tile + (waves - 1) * c->wave;
  return (overlapped(busy, waves * lone, c->exposed) + queuing) * (q->machine->chains ? c->in_chain : 1);
}

/* ---- The step ---- */

/* name(m, vector), which is 0 past K. */
static Hook *add_factor_hook(Planner *p, Step *step, const Problem *q, const Tile *t, const char *name, Expr e) {
  HookBuilder b = begin_hook(p, step, name, q->lanes);
  hook_axes(&b, "m", &q->s->m, BY_ELEMENT);
  hook_padded_axes(&b, "vector", &q->s->k, BY_VECTOR, count_chunks(q, t) * t->split * t->turns * q->s->piece_terms);
  return hook_returns(&b, e);
}

/* name(n, piece), with K at the piece's first term. */
static HookBuilder begin_piece_hook(Planner *p, Step *step, const Problem *q, const Tile *t, const char *name,
                                    int lanes, Expr *piece) {
  HookBuilder b = begin_hook(p, step, name, lanes);
  hook_axes(&b, "n", &q->s->n, BY_ELEMENT);
  *piece = hook_index(&b, "piece", ex_index(p->graph, count_chunks(q, t) * t->split * t->turns));
  bind_axes(&b.bindings, &q->s->k, ix_mul(ix_at_most(*piece, q->pieces - 1), q->s->piece_terms));
  return b;
}

static void add_stream_hook(Planner *p, Step *step, const Problem *q, const Tile *t, int number) {
  const StreamedWeight *weight = &q->s->weights.at[number];
  int lanes = STREAM_PIECE_BYTES / type_size(weight->buffer->type);
  Expr piece;
  HookBuilder b = begin_piece_hook(p, step, q, t, format(p->ctx, "stream%d", number), lanes, &piece);
  Coords at = weight->at;
  for (int i = 0; i < at.rank; i++) at.at[i] = hook_expr(&b, at.at[i], NULL);
  at.at[weight->k_axis] = ex_add(ix_mul(piece, lanes), ex_var(p->graph, SLOT_LANE, lanes));
  Expr position = layout_position(p->graph, &weight->buffer->layout, at);
  b.hook->result = load_buffer(ix_below(piece, q->pieces), weight->buffer, position);
  b.hook->staged = b.hook->verbatim = true;
}

static void add_block_hooks(Planner *p, Step *step, const Problem *q, const Tile *t, int number) {
  const Fields *fields = &q->s->weights.at[number].fields;
  Expr piece;
  HookBuilder b = begin_piece_hook(p, step, q, t, format(p->ctx, "zero%d", number), 1, &piece);
  hook_returns(&b, fields->zero);
  b = begin_piece_hook(p, step, q, t, format(p->ctx, "scale%d", number), 1, &piece);
  add_any_prefetch_hook(p, step, format(p->ctx, "prefetch%d", number), hook_returns(&b, fields->scale));
  define(p, step, format(p->ctx, "FLIP%d", number), fields->flip);
}

static void add_store_hook(Planner *p, Step *step, const Streams *s) {
  const RowReduction *r = s->reduction;
  HookBuilder b = begin_hook(p, step, "store", 1);
  hook_axes(&b, "m", &s->m, BY_ELEMENT);
  hook_axes(&b, "n", &s->n, BY_ELEMENT);
  const char *results = "";
  for (int i = 0; i < s->weights.count; i++) {
    hook_scalar(&b, format(p->ctx, "product%d", i), SLOT_RESULT + s->weights.at[i].pass, TYPE_F32);
    results = format(p->ctx, "%s, products[%d]", results, i);
  }
  for (int i = 0; i < s->statistics.count; i++) {
    hook_scalar(&b, format(p->ctx, "total%d", i), SLOT_RESULT + s->statistics.at[i], TYPE_F32);
    results = format(p->ctx, "%s, totals[%d]", results, i);
  }
  hook_stores(&b, r->group, STORE_ALL);
  int operands = load_operands_apart(&b, step, "load_operands");
  define(p, step, "OPERANDS", operands);
  define_text(p, step, "AND_OPERANDS", operands ? ", operands" : "");
  define_text(p, step, "AND_RESULTS", results);
}

static void define_list(Planner *p, Step *step, const char *name, int count) {
  const char *list = "";
  for (int i = 0; i < count; i++) list = format(p->ctx, "%s X(%d)", list, i);
  define(p, step, format(p->ctx, "%sS", name), count);
  define_text(p, step, format(p->ctx, "EACH_%s(X)", name), list);
}

static void build(Planner *p, Step *step, const void *problem, const void *tile) {
  const Problem *q = problem;
  const Tile *t = tile;
  const Streams *s = q->s;
  add_template(p, step, "gemm_stream");
  add_any_prefetch_hook(p, step, "prefetch_factor", add_factor_hook(p, step, q, t, "factor", s->factor));
  for (int i = 0; i < s->statistics.count; i++)
    add_factor_hook(p, step, q, t, format(p->ctx, "statistic%d", i), s->reduction->passes[s->statistics.at[i]].term);
  for (int i = 0; i < s->weights.count; i++) {
    add_stream_hook(p, step, q, t, i);
    if (q->bits) add_block_hooks(p, step, q, t, i);
  }
  add_store_hook(p, step, s);

  define_list(p, step, "WEIGHT", s->weights.count);
  define_list(p, step, "STATISTIC", s->statistics.count);
  define(p, step, "M", q->m);
  define(p, step, "N", q->n);
  define(p, step, "CHUNKS", count_chunks(q, t));
  define(p, step, "STAGES", count_stages(q, t));
  define(p, step, "PARTS", count_parts(q, t));
  define(p, step, "SUBGROUPS_A_TILE", count_subgroups(q));
  define(p, step, "SHARED_FACTOR", shares_factor(q, t));
  define(p, step, "TERMS", s->piece_terms);
  define(p, step, "LANES", q->lanes);
  define(p, step, "BITS", q->bits);
  define(p, step, "SUBNORMAL", q->bits && s->reduction->group->precision.small_elements);
  define_type(p, step, "Vector", TYPE_F32, q->lanes);
  step->begins = step->takes_gate = true;
  finish_step(p, step, ceil_div(q->n, tile_rows(t)));
}

const Family gemm_stream_family = {"gemm_stream",      tile_parameters,      cost_terms,
                                   .analyse = analyse, .estimate = estimate, .list_tilings = list_tilings,
                                   .build = build};
