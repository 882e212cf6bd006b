/* Reductions, with whatever reads their results along the same rows, and thin contractions; on kernels/rows.cl. */
#include "family/family.h"

#define TILE(X) X(split) /* the work-items that share a row */
DEFINE_TILE(TILE);

#define COSTS(X)                                                                                                       \
  X(start, 600, "cycles for a group to start and to store")                                                            \
  X(iteration, 60, "cycles that one vector of a row takes, at best")                                                   \
  X(scattered, 160, "more cycles for it where neighbouring work-items read far apart")                                 \
  X(shuffle, 150, "cycles to combine a row within a sub-group")                                                        \
  X(barriers, 500, "cycles to combine a row through local memory")                                                     \
  X(resident, 16, "groups that a core runs at the speed of one")                                                       \
  X(instruction, 0.01, "cycles of a GPU's core for one work-item's instruction")                                       \
  X(cpu_instruction, 0.5, "cycles of a CPU's core for one instruction")
DEFINE_COSTS(COSTS);

enum { MOST_THREADS = 128 };
enum { COALESCED_ITEMS = 8 }; /* that fill a line of memory */

typedef struct {
  const Machine *machine;
  const RowReduction *r;
  int lanes;
  int64_t rows, columns; /* the one that the lanes run along counts vectors */
  int64_t threads;
  int instructions; /* for one vector, in all the passes */
} Problem;

static int choose_lanes(const Machine *machine, const RowReduction *r) {
  for (int i = 0; i < r->pass_count; i++)
    if (!sums_in_vectors(r->passes[i].term->type)) return 1;
  return vector_lanes(machine, r->along_rows ? &r->rows : &r->columns, widest_vector(machine, r->group));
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

static const void *analyse(Planner *p, const Work *work) {
  const RowReduction *r = work->reduction;
  if (!r) return NULL;
  Problem *q = KEEP(p->ctx, Problem, p->machine, r, .lanes = choose_lanes(p->machine, r));
  q->rows = ceil_div(axes_size(&r->rows), r->along_rows ? q->lanes : 1);
  q->columns = ceil_div(axes_size(&r->columns), r->along_rows ? 1 : q->lanes);
  q->threads = min_i64(p->machine->group_size, MOST_THREADS);
  for (int i = 0; i < r->pass_count; i++)
    q->instructions += count_instructions(p->machine, r->passes[i].term, q->lanes);
  return q;
}

static const char *describe(const Planner *p, const void *problem) {
  const Problem *q = problem;
  return format(p->ctx, "%lldx%lld:p%d:%c%d", (long long)q->rows, (long long)q->columns, q->r->pass_count,
                q->r->along_rows ? 'r' : 'c', q->lanes);
}

static bool shuffles(const Problem *q, const Tile *t) {
  return !q->r->along_rows && t->split <= q->machine->subgroup_size;
}

/* A result for each work-item: a vector of floats, or one number of any type. */
static int64_t local_bytes(const Problem *q, const Tile *t) {
  if (t->split == 1 || shuffles(q, t)) return 0;
  int64_t vector_bytes = q->r->along_rows ? q->lanes * (int64_t)sizeof(float) : 0;
  return q->threads * max_i64(sizeof(double), vector_bytes);
}

/* Enough work-items on a row to fill the device, while each still has something to do. */
static void list_tilings(const void *problem, Tilings *valid) {
  const Problem *q = problem;
  for (Tile t = {1}; t.split <= min_i64(q->threads, 2 * q->columns - 1); t.split *= 2)
    add_tiling(valid, &t, sizeof t, (GroupShape){q->threads, local_bytes(q, &t)});
}

static double estimate(const void *problem, const void *tile, const void *costs) {
  const Problem *q = problem;
  const Tile *t = tile;
  const Costs *c = costs;
  double instructions = (double)q->rows * (double)q->columns * q->instructions / q->machine->cores;
  if (q->machine->cpu) return instructions * c->cpu_instruction;

  int64_t rows_a_group = q->threads / t->split;
  int64_t neighbours = min_i64(q->r->along_rows ? rows_a_group : t->split, COALESCED_ITEMS);
  double pass = (double)ceil_div(q->columns, t->split) * (c->iteration + c->scattered / (double)neighbours);
  if (t->split > 1) pass += shuffles(q, t) ? c->shuffle : c->barriers;
  double one_group = pass * q->r->pass_count + c->start;
  double groups = (double)ceil_div(q->rows, rows_a_group);
  return one_group * (1 + groups / (c->resident * q->machine->cores)) + instructions * c->instruction;
}

/* ---- The step ---- */

typedef enum { FOR_ROW, FOR_ELEMENT } Reach;

/* name(row, [column,] result0, result1, ...) */
static HookBuilder begin_row_hook(Planner *p, Step *step, const Problem *q, const char *name, Reach reach) {
  const RowReduction *r = q->r;
  HookBuilder b = begin_hook(p, step, name, reach == FOR_ELEMENT || r->along_rows ? q->lanes : 1);
  hook_axes(&b, "row", &r->rows, by_vector_if(r->along_rows));
  if (reach == FOR_ELEMENT) hook_axes(&b, "column", &r->columns, by_vector_if(!r->along_rows));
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

  b = begin_hook(p, step, format(p->ctx, "join%d", index), result_lanes);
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
static int64_t rows_a_work_item(const Problem *q) {
  enum { PIECES_A_CORE = 8, FEWEST_VECTORS = 256 };
  if (!q->machine->cpu) return 1;
  return max_i64(ceil_div(q->rows, PIECES_A_CORE * q->machine->cores), ceil_div(FEWEST_VECTORS, q->columns));
}

static void build(Planner *p, Step *step, const void *problem, const void *tile) {
  const Problem *q = problem;
  const Tile *t = tile;
  const Group *group = q->r->group;
  add_template(p, step, "rows");
  add_passes(p, step, q);

  /* A contraction's domain is its rows alone. */
  HookBuilder b = begin_row_hook(p, step, q, "store_row", FOR_ROW);
  hook_stores(&b, group, group->root ? STORE_ALL : STORE_ROWS);
  b = begin_row_hook(p, step, q, "store_element", FOR_ELEMENT);
  if (!group->root) hook_stores(&b, group, STORE_ELEMENTS);

  int64_t repeat = rows_a_work_item(q);
  define(p, step, "ROWS", q->rows);
  define(p, step, "COLUMNS", q->columns);
  define(p, step, "ALONG_ROWS", q->r->along_rows);
  define(p, step, "SHUFFLE", shuffles(q, t));
  define(p, step, "REPEAT", repeat);
  step->loop_turns = repeat * ((q->r->pass_count + 1) * (q->columns / t->split + 1) + 1) + 1;
  finish_step(p, step, ceil_div(q->rows, repeat * q->threads / t->split));
}

const Family rows_family = {"rows",
                            tile_parameters,
                            cost_terms,
                            .analyse = analyse,
                            .describe = describe,
                            .list_tilings = list_tilings,
                            .estimate = estimate,
                            .build = build};
