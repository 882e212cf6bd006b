/* Reductions, with whatever reads their results along the same rows, and thin contractions; on kernels/rows.cl, or
 * rows_cpu.cl. */
#include "family/family.h"
#include "ir/index.h"
#include "memory/address.h"

/* `split` work-items share a row. A group has the usual number of them, doubled so many times. */
#define TILE(X) X(split) X(doublings)
DEFINE_TILE(TILE);

#define COSTS(X)                                                                                                       \
  X(start, 600, "cycles for a group to start and to store")                                                            \
  X(draw, 2000, "and more to end one tile of a long chain and to draw another")                                        \
  X(iteration, 120, "cycles that one vector of a row takes while nothing hides its latency")                           \
  X(shuffle, 30, "cycles for one step of combining a row within a sub-group")                                          \
  X(barrier, 90, "and for one through local memory")                                                                   \
  X(resident, 1400, "work-items that a core holds")                                                                    \
  X(instruction, 0.008, "cycles of a GPU's core for one work-item's instruction")                                      \
  X(combining, 4, "instructions of one step of combining, for each lane")                                              \
  X(setup, 40, "instructions for a work-item to find its row and to store")                                            \
  X(byte, 0.06, "a core's cycles for a byte from memory")                                                              \
  X(scattered, 24, "bytes that are wasted for each run that neighbouring work-items read")                             \
  X(again, 0.3, "what a further pass adds to that, as a share")                                                        \
  X(far_again, 0.3, "the same for rows too long for a core to keep")                                                   \
  X(evicted, 0, "and more, where the rows under way are too many for the device's cache")                              \
  X(cache, 250000, "bytes of that cache for each core")                                                                \
  X(exposed, 0.3, "the share of waiting and working that does not overlap")                                            \
  X(cpu_instruction, 0.5, "cycles of a CPU's core for one instruction")
DEFINE_COSTS(COSTS);

enum { USUAL_THREADS = 128 };
enum { MOST_KEPT = 16 };       /* vectors of a work-item, from one pass to the next */
enum { MOST_UNROLLED = 32 };   /* turns of a loop along a row */
enum { OTHER_REGISTERS = 40 }; /* of a work-item, beside those vectors */
enum { GATHERED_LANE = 12 };   /* a CPU's instructions to find one, load it and put it in its place */

typedef struct {
  const Machine *machine;
  const RowReduction *r;
  int lanes;
  bool partial;       /* each row of the last axis that the lanes run along ends with a partial vector */
  Expr rows, columns; /* the one that the lanes run along counts vectors */
  int element_bytes;  /* of what it mostly reads */
  int instructions;   /* for one vector, in all the passes */
  bool has_subgroup_joins;
} Problem;

static int choose_lanes(const Planner *p, const RowReduction *r) {
  const Machine *machine = p->machine;
  for (int i = 0; i < r->pass_count; i++)
    if (!sums_in_vectors(r->passes[i].term->type)) return 1;
  const Axes *along = r->along_rows ? &r->rows : &r->columns;
  int widest = widest_vector(machine, r->group), lanes = vector_lanes(machine, along, widest);

  /* Axes that lie together in memory, as a norm's groups and their channels do, can share a vector. */
  bool merges = lanes < widest && along->count > 1 && index_alignment(axes_count(p->graph, along)) >= widest;
  for (int i = 0; i < r->pass_count; i++)
    merges = merges && !count_gathers(p->memory, r->passes[i].term, along, widest);
  return merges ? widest : lanes;
}

static int gathers_of(const Planner *p, const RowReduction *r, int lanes) {
  int gathers = 0;
  for (int i = 0; i < r->pass_count && lanes > 1; i++)
    gathers += count_gathers(p->memory, r->passes[i].term, r->along_rows ? &r->rows : &r->columns, lanes);
  return gathers;
}

/* A CPU does better with a partial vector at the end of each row than with narrow ones, or ones that it must gather. */
static bool wants_partial_vectors(const Planner *p, const RowReduction *r, int lanes) {
  const Axes *along = r->along_rows ? &r->rows : &r->columns;
  int widest = p->machine->lanes;
  if (!p->machine->cpu || lanes == 1 || along->count < 2 || axes_last(along).extent < widest) return false;
  return axis_alignment(axes_last(along)) < widest && (lanes < widest || gathers_of(p, r, lanes));
}

static Expr count_vectors(const Planner *p, const Problem *q, const Axes *axes, bool has_lanes) {
  Axes vectors = axes_in_vectors(axes, q->lanes, p->graph);
  if (has_lanes && q->partial) return axes_count(p->graph, &vectors);
  return ix_ceil_div(axes_count(p->graph, axes), has_lanes ? q->lanes : 1);
}

/* Addresses are worked out anew for each term. A GPU does the rest lane by lane. */
static int count_instructions(const Machine *machine, Expr term, int lanes) {
  enum { LOOP = 4, ADDRESS = 6 };
  Exprs nodes = ex_nodes(term);
  int instructions = LOOP;
  for (int i = 0; i < nodes.count; i++) {
    Expr e = nodes.at[i];
    instructions += op_cost(e->op) * (e->loads && !machine->cpu ? lanes : 1);
    if (e->op == OP_LOAD) instructions += ADDRESS;
  }
  return instructions;
}

/* One pass's join over a sub-group in OpenCL's own functions, or NULL where it has none. */
static const char *subgroup_join(Context *ctx, Pass pass) {
  Type type = pass.term->type;
  if (type != TYPE_F32 && type != TYPE_I32) return NULL;
  if (pass.combine == OP_ADD) return "sub_group_reduce_add(x)";
  if (pass.combine != OP_MIN && pass.combine != OP_MAX) return NULL;
  return format(ctx, type == TYPE_F32 ? "KEEPING_NAN(sub_group_reduce_%s, x)" : "sub_group_reduce_%s(x)",
                op_name(pass.combine));
}

static const void *analyse(Planner *p, const Work *work) {
  const RowReduction *r = work->reduction;
  if (!r) return NULL;
  Problem *q = KEEP(p->ctx, Problem, p->machine, r, .lanes = choose_lanes(p, r));
  q->partial = wants_partial_vectors(p, r, q->lanes);
  if (q->partial) q->lanes = p->machine->lanes;
  q->rows = count_vectors(p, q, &r->rows, r->along_rows);
  q->columns = count_vectors(p, q, &r->columns, !r->along_rows);
  q->has_subgroup_joins = p->machine->subgroup_sums && !r->along_rows;
  for (int i = 0; i < r->pass_count; i++) q->has_subgroup_joins &= subgroup_join(p->ctx, r->passes[i]) != NULL;
  q->element_bytes = r->group->precision.small_elements ? 2 : 4;
  for (int i = 0; i < r->pass_count; i++)
    q->instructions += count_instructions(p->machine, r->passes[i].term, q->lanes);
  if (p->machine->cpu && !q->partial) q->instructions += gathers_of(p, r, q->lanes) * q->lanes * GATHERED_LANE;
  return q;
}

static const char *describe(const Planner *p, const void *problem) {
  const Problem *q = problem;
  return format(p->ctx, "%lldx%lld:p%d:%c%d", (long long)q->rows->hi, (long long)q->columns->hi, q->r->pass_count,
                q->r->along_rows ? 'r' : 'c', q->lanes);
}

static int64_t threads_of(const Problem *q, const Tile *t) {
  return min_i64(q->machine->group_size, USUAL_THREADS) << t->doublings;
}
static int64_t rows_a_group(const Problem *q, const Tile *t) { return threads_of(q, t) / t->split; }

/* How many of a row's work-items are in one sub-group, and so combine without local memory. */
static int64_t shuffled(const Problem *q, const Tile *t) {
  int64_t apart = q->r->along_rows ? rows_a_group(q, t) : 1;
  return min_i64(t->split, max_i64(q->machine->subgroup_size / apart, 1));
}

/* Those take a whole sub-group, so a row must have at least the usual one to itself. */
static bool joins_in_subgroups(const Problem *q, const Tile *t) {
  return q->has_subgroup_joins && t->split >= q->machine->wave;
}

/* A result for each work-item: a vector of floats, or one number of any type. */
static int64_t local_bytes(const Problem *q, const Tile *t) {
  if (shuffled(q, t) == t->split) return 0;
  int64_t vector_bytes = q->r->along_rows ? q->lanes * (int64_t)sizeof(float) : 0;
  return threads_of(q, t) * max_i64(sizeof(double), vector_bytes);
}

/* Enough work-items on a row to fill the device, while each still has something to do. A larger group is only for more
 * of them on a row, beside as many rows as make a line of memory. */
static void list_tilings(const void *problem, Tilings *valid) {
  enum { LINE_BYTES = 128 };
  const Problem *q = problem;
  int64_t rows_a_line = q->r->along_rows ? LINE_BYTES / (q->lanes * q->element_bytes) : 1;
  for (Tile t = {0}; threads_of(q, &t) <= q->machine->group_size; t.doublings++) {
    for (t.split = 1; t.split <= min_i64(threads_of(q, &t), 2 * q->columns->hi - 1); t.split *= 2) {
      bool useful = !t.doublings || rows_a_group(q, &t) <= rows_a_line;
      if (useful && local_bytes(q, &t) <= q->machine->local_memory)
        add_tiling(valid, &t, sizeof t, (GroupShape){threads_of(q, &t), local_bytes(q, &t)});
    }
  }
}

/* How many of its vectors a work-item has the registers to keep. */
static int64_t kept_vectors(const Problem *q, const Tile *t) {
  return min_i64((q->machine->registers / threads_of(q, t) - OTHER_REGISTERS) / q->lanes, MOST_KEPT);
}

/* What a pass after the first costs in bytes, as a share of that. The fewer work-items share a row, the more rows are
 * under way at once, and the sooner each is evicted. */
static double share_read_again(const Problem *q, const Tile *t, const Costs *c, double groups) {
  enum { HELD_VECTORS = 5 }; /* of a work-item, with their sums */
  int64_t vectors = ceil_div(size_likely(q->columns), t->split);
  if (vectors <= (q->r->along_rows ? kept_vectors(q, t) : MOST_UNROLLED)) return c->again;
  int64_t resident = q->machine->registers / (threads_of(q, t) * (OTHER_REGISTERS + HELD_VECTORS * q->lanes));
  double items = fmin(groups, (double)max_i64(resident, 1)) * (double)threads_of(q, t);
  double crowding = pow(items * (double)(vectors * q->lanes * q->element_bytes) / c->cache, 2);
  return c->far_again + c->evicted * crowding / (1 + crowding);
}

/* The cycles of a core that has `groups` of them, for their instructions or for their bytes. */
static double busy_cycles(const Problem *q, const Tile *t, const Costs *c, double groups) {
  const RowReduction *r = q->r;
  double items = groups * (double)threads_of(q, t);
  double vectors = (double)ceil_div(size_likely(q->columns), t->split);
  double combining = r->pass_count * log2(t->split) * c->combining * (r->along_rows ? q->lanes : 1);
  double issuing = items * (vectors * q->instructions + combining + c->setup) * c->instruction;

  double vector_bytes = q->lanes * q->element_bytes;
  double neighbours = (double)(r->along_rows ? min_i64(rows_a_group(q, t), size_likely(q->rows)) : t->split);
  double again = share_read_again(q, t, c, groups);
  double bytes = items * vectors * (vector_bytes + c->scattered / neighbours) * (1 + again * (r->pass_count - 1));
  return overlapped(issuing, bytes * c->byte, c->exposed);
}

static double estimate(const void *problem, const void *tile, const void *costs) {
  const Problem *q = problem;
  const Tile *t = tile;
  const Costs *c = costs;
  const Machine *machine = q->machine;
  int64_t rows = size_likely(q->rows), columns = size_likely(q->columns);
  if (machine->cpu) return (double)rows * (double)columns * q->instructions / machine->cores * c->cpu_instruction;

  double shuffles = log2((double)shuffled(q, t)), barriers = log2(t->split) - shuffles;
  if (joins_in_subgroups(q, t)) {
    shuffles = log2(machine->wave) + (double)t->split / machine->wave - 1; /* a read of a result counts as one */
    barriers = 0; /* beside the two that end any combining through local memory */
  }
  double pass = (double)ceil_div(size_likely(q->columns), t->split) * c->iteration + shuffles * c->shuffle +
                barriers * c->barrier;
  double groups = (double)ceil_div(ceil_div(rows, rows_a_group(q, t)), machine->cores);
  double waves = fmax(groups / fmax(floor(c->resident / (double)threads_of(q, t)), 1), 1);
  double drawing = 0;
  if (machine->chain_groups && threads_of(q, t) == machine->chain_threads) {
    waves = ceil(groups / machine->chain_groups);
    drawing = (waves - 1) * c->draw;
  }
  return overlapped(busy_cycles(q, t, c, groups), waves * (pass * q->r->pass_count + c->start) + drawing, c->exposed);
}

/* ---- The step ---- */

typedef enum { FOR_ROW, FOR_ELEMENT } Reach;

static void add_index(HookBuilder *b, const Problem *q, const char *name, const Axes *axes, bool has_lanes) {
  if (has_lanes && q->partial)
    hook_rows_of_vectors(b, name, axes);
  else
    hook_axes(b, name, axes, by_vector_if(has_lanes));
}

/* name(row, [column,] result0, result1, ...) */
static HookBuilder begin_row_hook(Planner *p, Step *step, const Problem *q, const char *name, Reach reach) {
  const RowReduction *r = q->r;
  HookBuilder b = begin_hook(p, step, name, reach == FOR_ELEMENT || r->along_rows ? q->lanes : 1);
  add_index(&b, q, "row", &r->rows, r->along_rows);
  if (reach == FOR_ELEMENT) add_index(&b, q, "column", &r->columns, !r->along_rows);
  for (int i = 0; i < r->pass_count; i++) {
    const char *result = format(p->ctx, "result%d", i);
    if (r->along_rows)
      hook_vector(&b, result, SLOT_RESULT + i, r->passes[i].term->type);
    else
      hook_scalar(&b, result, SLOT_RESULT + i, r->passes[i].term->type);
  }
  return b;
}

static void add_pass(Planner *p, Step *step, const Problem *q, int index) {
  Pass pass = q->r->passes[index];
  Type type = pass.term->type;
  int result_lanes = q->r->along_rows ? q->lanes : 1;
  Expr identity = ex_identity(p->graph, pass.combine, type);
  begin_hook(p, step, format(p->ctx, "start%d", index), q->lanes).hook->result = identity;

  HookBuilder b = begin_row_hook(p, step, q, format(p->ctx, "add%d", index), FOR_ELEMENT);
  Expr sum = hook_vector(&b, "sum", SLOT_OPERAND, type);
  b.hook->result = ex_binary(pass.combine, sum, hook_expr(&b, pass.term, identity));

  b = begin_hook(p, step, format(p->ctx, "join%d", index), p->machine->cpu ? q->lanes : result_lanes);
  Expr left = hook_vector(&b, "left", SLOT_RESULT, type);
  b.hook->result = ex_binary(pass.combine, left, hook_vector(&b, "right", SLOT_OPERAND, type));

  define_type(p, step, format(p->ctx, "Sum%d", index), type, q->lanes);
  define_type(p, step, format(p->ctx, "Result%d", index), type, result_lanes);
}

static void add_passes(Planner *p, Step *step, const Problem *q) {
  const char *passes = "X(0)", *results = "result0";
  for (int i = 0; i < q->r->pass_count; i++) add_pass(p, step, q, i);
  for (int i = 1; i < q->r->pass_count; i++) {
    passes = format(p->ctx, "%s X(%d)", passes, i);
    results = format(p->ctx, "%s, result%d", results, i);
  }
  define_text(p, step, "PASSES(X)", passes);
  define_text(p, step, "RESULTS", results);
}

/* A CPU's work-item takes a run of rows: few enough to balance the cores, and enough to be worth starting. */
static Expr rows_a_work_item(const Problem *q) {
  enum { FEWEST_VECTORS = 256 };
  Graph *graph = q->rows->graph;
  if (!q->machine->cpu) return ex_index(graph, 1);
  Expr columns = ix_at_least(q->columns, 1), rows = ix_ceil_div(q->rows, PIECES_A_CORE * q->machine->cores);
  if (rows->ranged || columns->ranged) rows = ex_min(rows, size_div(ex_index(graph, MOST_RANGED_VECTORS), columns));
  return ex_max(rows, size_ceil_div(ex_index(graph, FEWEST_VECTORS), columns));
}

/* A loop is unrolled so that its turns overlap. A term with much to do gains nothing by that, and a CPU's driver takes
 * far more than twice as long over twice the code. NVIDIA's kernels stay as they were timed. */
static bool has_long_term(const Planner *p, const Problem *q) {
  enum { MANY_NODES = 150, MANY_LOADS = 8, LOADS_A_GATHER = 2 };
  const RowReduction *r = q->r;
  const Axes *along = r->along_rows ? &r->rows : &r->columns;
  for (int i = 0; i < r->pass_count && !p->machine->capability; i++) {
    Expr term = r->passes[i].term;
    int gathers = p->machine->cpu && q->lanes > 1 ? count_gathers(p->memory, term, along, q->lanes) : 0;
    if (ex_nodes(term).count >= MANY_NODES || ex_loads(term).count + LOADS_A_GATHER * gathers >= MANY_LOADS)
      return true;
  }
  return false;
}

/* The loads of an unrolled loop are on their way together, each with its address. Unrolled in full, they also stay
 * from one pass to the next. */
static int64_t columns_in_registers(const Problem *q) {
  enum { FIXED_REGISTERS = 24, ADDRESS_REGISTERS = 2, LOADS_TO_STORE = 2 /* as of a norm's scale and shift */ };
  int64_t loads = 1;
  for (int i = 0; i < q->r->pass_count; i++) loads = max_i64(loads, ex_loads(q->r->passes[i].term).count);
  if (!q->r->group->root) loads += LOADS_TO_STORE;
  return max_i64((q->machine->item_registers - FIXED_REGISTERS) / (loads * (q->lanes + ADDRESS_REGISTERS)), 1);
}

/* Enough for their bytes to hide a wait for memory; or 0 where a work-item has too few to need a loop over batches. */
static int columns_a_batch(const Problem *q, const Tile *t) {
  enum { WIDE_VECTORS = 4, NARROW_VECTORS = 16 };
  int64_t turns = q->columns->hi / t->split, kept = kept_vectors(q, t);
  bool would_spill = q->r->along_rows && q->r->pass_count > 1 && kept < MOST_KEPT && turns > kept;
  if (!q->machine->capability || turns < WIDE_VECTORS) return 0;
  if (turns <= MOST_UNROLLED && !q->columns->ranged && !would_spill) return 0;
  return q->lanes <= 2 && !q->columns->ranged ? NARROW_VECTORS : WIDE_VECTORS;
}

static void define_subgroup_joins(Planner *p, Step *step, const RowReduction *r) {
  p->subgroup_sums = true;
  define(p, step, "SUBGROUP_JOINS", 1);
  for (int i = 0; i < r->pass_count; i++)
    define_text(p, step, format(p->ctx, "SUBGROUP_JOIN%d(x)", i), subgroup_join(p->ctx, r->passes[i]));
}

static void build(Planner *p, Step *step, const void *problem, const void *tile) {
  const Problem *q = problem;
  const Tile *t = tile;
  const Group *group = q->r->group;
  add_template(p, step, p->machine->cpu ? "rows_cpu" : "rows");
  add_passes(p, step, q);

  /* A contraction's domain is its rows alone. */
  HookBuilder b = begin_row_hook(p, step, q, "store_row", FOR_ROW);
  hook_stores(&b, group, group->root ? STORE_ALL : STORE_ROWS);
  b = begin_row_hook(p, step, q, "store_element", FOR_ELEMENT);
  if (!group->root) hook_stores(&b, group, STORE_ELEMENTS);

  Expr repeat = rows_a_work_item(q);
  define_size(p, step, "ROWS", q->rows);
  define_size(p, step, "COLUMNS", q->columns);
  define(p, step, "MOST_COLUMNS", q->columns->hi);
  define(p, step, "ALONG_ROWS", q->r->along_rows);
  define(p, step, "SHUFFLED", shuffled(q, t));
  define(p, step, "LANES", q->lanes);
  if (joins_in_subgroups(q, t)) define_subgroup_joins(p, step, q->r);
  if (has_long_term(p, q)) define(p, step, "LONG_TERMS", 1);
  if (p->machine->item_registers) define(p, step, "COLUMNS_AT_ONCE", columns_in_registers(q));
  if (columns_a_batch(q, t)) define(p, step, "COLUMNS_A_BATCH", columns_a_batch(q, t));
  define_size(p, step, "REPEAT", repeat);
  step->loop_turns = repeat->hi * ((q->r->pass_count + 1) * (q->columns->hi / t->split + 1) + 1) + 1;
  if (joins_in_subgroups(q, t)) step->loop_turns += q->r->pass_count * t->split;
  finish_sized_step(p, step, size_ceil_div(q->rows, ix_mul(repeat, rows_a_group(q, t))));
}

const Family rows_family = {"rows",
                            tile_parameters,
                            cost_terms,
                            .later_parameters = 1,
                            .takes_ranges = true,
                            .analyse = analyse,
                            .describe = describe,
                            .list_tilings = list_tilings,
                            .estimate = estimate,
                            .build = build};
