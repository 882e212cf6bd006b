/* Depthwise convolutions, pools and other short reductions, on kernels/window.cl. A line of the window is written out
 * in full for a block of neighbouring results, so that interning shares their loads. */
#include "family/family.h"
#include "memory/address.h"
#include "step/grid.h"

/* A work-item's block is by x bx results of `lanes` channels; the window passes in `lines` parts. */
#define TILE(X) X(by) X(bx) X(lanes) X(lines)
DEFINE_TILE(TILE);

#define COSTS(X)                                                                                                       \
  X(address, 6, "a GPU's instructions for the address of a load")                                                      \
  X(epilogue, 6, "a GPU's instructions to finish one element")                                                         \
  X(start, 40, "a GPU's instructions to find a block")                                                                 \
  X(crowding, 1.5, "how much slower a block is when its sums leave too few registers")                                 \
  X(latency, 3, "cycles for an instruction of a work-item that runs alone")                                            \
  X(throughput, 5, "cycles for one instruction of each of the work-items that a core holds")                           \
  X(cpu_load, 1.5, "a CPU's cycles for a load")                                                                        \
  X(cpu_stall, 2, "more cycles a term when few sums wait for one another")                                             \
  X(cpu_line, 6, "cycles to start a line")                                                                             \
  X(cpu_long_block, 1.25, "how much slower a line is with more than 8 results")                                        \
  X(cpu_store, 4, "cycles to finish one result")                                                                       \
  X(cpu_start, 8, "cycles to find a block")
DEFINE_COSTS(COSTS);

enum { MOST_TERM_NODES = 100, MOST_TERMS_A_BLOCK = 200 }; /* which bound its code */

typedef struct {
  const Machine *machine;
  const RowReduction *r;
  Axes outer, channels; /* blocks lie in the last two of `outer` */
  Axes lines, line;     /* `line` is the part of the window that is written out */
  int64_t height, width;
  int lanes;

  /* The loads of one line: for one result, and how many more for each further one to the right, below, and both. */
  struct {
    int first, right, below, corner;
  } loads;
} Problem;

/* Combines one line into `total`, which may be NULL. */
static Expr add_line(const Problem *q, Expr total, const Bindings *result) {
  const Pass *pass = q->r->passes;
  for (int64_t i = 0; i < axes_size(&q->line); i++) {
    Bindings point = *result;
    bind_axes(&point, &q->line, ex_index(pass->term->graph, i));
    Expr term = ex_substitute(pass->term, &point);
    total = total ? ex_binary(pass->combine, total, term) : term;
  }
  return total;
}

/* The axis of a block's columns is 0 from the end, and that of its rows 1. */
static const Axis *outer_axis(const Problem *q, int from_end) {
  return from_end < q->outer.count ? &q->outer.at[q->outer.count - 1 - from_end] : NULL;
}

static void shift_axis(Graph *graph, Bindings *bindings, const Axis *axis, int offset) {
  if (axis) bindings->of[axis->slot] = ix_add(ex_var(graph, axis->slot, axis->extent), offset);
}

static int count_block_loads(const Planner *p, const Problem *q, int by, int bx) {
  Map seen = {0};
  Exprs nodes = {0};
  for (int i = 0; i < by * bx; i++) {
    Bindings shift = {0};
    shift_axis(p->graph, &shift, outer_axis(q, 0), i % bx);
    shift_axis(p->graph, &shift, outer_axis(q, 1), i / bx);
    ex_collect(add_line(q, NULL, &shift), &seen, &nodes);
  }
  map_release(p->ctx, &seen);
  int loads = 0;
  for (int i = 0; i < nodes.count; i++) loads += nodes.at[i]->op == OP_LOAD;
  return loads;
}

static void count_shared_loads(const Planner *p, Problem *q) {
  int first = count_block_loads(p, q, 1, 1);
  q->loads.first = q->loads.right = q->loads.below = q->loads.corner = first;
  if (q->width > 1) q->loads.right = count_block_loads(p, q, 1, 2) - first;
  if (q->height > 1) q->loads.below = count_block_loads(p, q, 2, 1) - first;
  if (q->width > 1 && q->height > 1)
    q->loads.corner = count_block_loads(p, q, 2, 2) - first - q->loads.right - q->loads.below;
}

static bool stores_elements(const Planner *p, const Group *group) {
  if (group->root) return false;
  for (int i = 0; i < group->members.count; i++) {
    const Fused *member = fused(p->fusion, group->members.at[i]);
    if (member->stored && !member->per_row) return true;
  }
  return false;
}

static bool is_window(const Planner *p, const RowReduction *r) {
  if (!r || !r->along_rows || r->pass_count != 1 || axes_size(&r->columns) > LARGEST_WINDOW) return false;
  Expr term = r->passes->term;
  return ex_nodes(term).count <= MOST_TERM_NODES && sums_in_vectors(term->type) && !stores_elements(p, r->group);
}

static const void *analyse(Planner *p, const Work *work) {
  const RowReduction *r = work->reduction;
  if (!is_window(p, r)) return NULL;
  Problem *q = KEEP(p->ctx, Problem, p->machine, r, .channels = axes_trailing(&r->rows, 1));
  q->outer = axes_among(&r->rows, ~axes_slots(&q->channels));
  q->line = p->machine->cpu ? axes_trailing(&r->columns, r->columns.count > 0) : r->columns;
  q->lines = axes_among(&r->columns, ~axes_slots(&q->line));
  q->width = outer_axis(q, 0) ? outer_axis(q, 0)->extent : 1;
  q->height = outer_axis(q, 1) ? outer_axis(q, 1)->extent : 1;
  q->lanes = vector_lanes(p->machine, &q->channels, widest_vector(p->machine, r->group));
  count_shared_loads(p, q);
  return q;
}

static const char *describe(const Planner *p, const void *problem) {
  const Problem *q = problem;
  int loads_of_two = q->loads.first + (q->width > 1 ? q->loads.right : 0);
  return format(p->ctx, "t%lld:%lldx%lldx%lld:l%d:%s", (long long)axes_size(&q->r->columns),
                (long long)(axes_size(&q->outer) / q->width), (long long)q->width, (long long)axes_size(&q->channels),
                loads_of_two, q->r->group->precision.small_elements ? "narrow" : "full");
}

/* ---- Tilings ---- */

static void add_blocks(const Problem *q, Tilings *valid, int most_by, int most_bx, int lanes) {
  bool shares_loads = q->loads.right < q->loads.first;
  for (int by = 1; by <= min_i64(q->height, most_by); by++) {
    for (int bx = 1; bx <= min_i64(q->width, most_bx); bx++) {
      if (by * bx > 1 && (!shares_loads || axes_size(&q->line) * by * bx > MOST_TERMS_A_BLOCK)) continue;
      Tile t = {by, bx, lanes, (int)axes_size(&q->lines)};
      add_tiling(valid, &t, sizeof t, (GroupShape){.threads = grid_threads(q->machine)});
    }
  }
}

static void list_tilings(const void *problem, Tilings *valid) {
  const Problem *q = problem;
  if (q->machine->cpu) {
    add_blocks(q, valid, 1, MAX_HOOK_SUMS, q->lanes);
    return;
  }
  add_blocks(q, valid, 2, MAX_HOOK_SUMS / 2, q->lanes);
  if (q->lanes > 1) add_blocks(q, valid, 2, MAX_HOOK_SUMS / 2, q->lanes / 2);
}

static Axes blocks_of(const Problem *q, const Tile *t) {
  Axes blocks = q->outer;
  if (blocks.count > 0) blocks.at[blocks.count - 1].extent = ceil_div(q->width, t->bx);
  if (blocks.count > 1) blocks.at[blocks.count - 2].extent = ceil_div(q->height, t->by);
  return blocks;
}

static Grid grid_of(const Problem *q, const Tile *t) {
  Axes blocks = blocks_of(q, t);
  return (Grid){axes_size(&blocks), ceil_div(axes_size(&q->channels), t->lanes)};
}

static int loads_a_line(const Problem *q, const Tile *t) {
  int first_row = q->loads.first + q->loads.right * (t->bx - 1);
  int further_row = q->loads.below + q->loads.corner * (t->bx - 1);
  return first_row + further_row * (t->by - 1);
}

static double cpu_estimate(const Problem *q, const Tile *t, const Costs *c, double items) {
  enum { FEW_RESULTS = 4, MANY_RESULTS = 8, SPARE_REGISTERS = 3 };
  int results = t->by * t->bx;
  double terms = (double)axes_size(&q->line);
  double line = c->cpu_load * loads_a_line(q, t) + results * terms + c->cpu_line;
  if (results < FEW_RESULTS) line += c->cpu_stall * terms;
  if (results > MANY_RESULTS) line *= c->cpu_long_block;
  double cycles = items * (t->lines * line + c->cpu_store * results + c->cpu_start);
  if (results + terms > q->machine->registers - SPARE_REGISTERS) cycles *= c->crowding;
  return cycles / q->machine->cores;
}

static double gpu_estimate(const Problem *q, const Tile *t, const Costs *c, double items) {
  enum { RESIDENT_ITEMS = 512, MANY_SUMS = 32 };
  int sums = t->by * t->bx * t->lanes;
  double loading = loads_a_line(q, t) * (t->lanes + c->address);
  double instructions = loading + sums * ((double)axes_size(&q->line) + c->epilogue) + c->start;
  if (sums > MANY_SUMS) instructions *= c->crowding;
  return instructions * (c->latency + c->throughput * items / (q->machine->cores * RESIDENT_ITEMS));
}

static double estimate(const void *problem, const void *tile, const void *costs) {
  const Problem *q = problem;
  Grid grid = grid_of(q, tile);
  double items = (double)(grid.rows * grid.columns);
  return q->machine->cpu ? cpu_estimate(q, tile, costs, items) : gpu_estimate(q, tile, costs, items);
}

/* ---- The step ---- */

static HookBuilder begin_block(Planner *p, Step *step, const char *name, const Problem *q, const Tile *t) {
  Axes blocks = blocks_of(q, t);
  HookBuilder b = begin_hook(p, step, name, t->lanes);
  hook_axes(&b, "row", &blocks, BY_ELEMENT);
  hook_axes(&b, "column", &q->channels, BY_VECTOR);
  return b;
}

/* The last block of an axis overlaps the one before it, and stores the same values there. */
static void bind_in_block(HookBuilder *b, const Axis *axis, int block, int place) {
  if (!axis) return;
  Expr start = ix_mul(b->bindings.of[axis->slot], block);
  start = ex_min(start, ex_index(start->graph, axis->extent - block));
  b->bindings.of[axis->slot] = ix_add(start, place);
}

/* From a builder whose bindings count blocks, the one for a result of the block. */
static HookBuilder at_result(HookBuilder b, const Problem *q, const Tile *t, int result) {
  bind_in_block(&b, outer_axis(q, 0), t->bx, result % t->bx);
  bind_in_block(&b, outer_axis(q, 1), t->by, result / t->bx);
  return b;
}

static void build(Planner *p, Step *step, const void *problem, const void *tile) {
  const Problem *q = problem;
  const Tile *t = tile;
  Type type = q->r->passes->term->type;
  add_template(p, step, "window");
  begin_hook(p, step, "start", t->lanes).hook->result = ex_identity(p->graph, q->r->passes->combine, type);
  HookBuilder add = begin_block(p, step, "add_line", q, t);
  HookBuilder store = begin_block(p, step, "store", q, t);
  hook_axes(&add, "line", &q->lines, BY_ELEMENT);
  for (int result = 0; result < t->by * t->bx; result++) {
    HookBuilder b = at_result(add, q, t, result);
    Expr sum = hook_sum(&b, type);
    Expr total = ex_guarded(b.inside, add_line(q, sum, &b.bindings), sum);
    if (total->op == OP_SELECT && total->arg[2] == sum) total = total->arg[1]; /* lanes past the end are never stored */
    PUSH(p->ctx, b.hook->sums, to_memory(p->memory, total));

    b = at_result(store, q, t, result);
    b.bindings.of[SLOT_RESULT] = hook_sum(&b, type);
    hook_stores(&b, q->r->group, STORE_ALL);
  }
  define_type(p, step, "Sum", type, t->lanes);
  step->flops = 2 * axes_size(&q->r->rows) * axes_size(&q->r->columns);
  step->loop_turns = t->lines + 1;
  finish_grid_step(p, step, grid_of(q, t));
}

const Family window_family = {"window",
                              tile_parameters,
                              cost_terms,
                              .analyse = analyse,
                              .describe = describe,
                              .list_tilings = list_tilings,
                              .estimate = estimate,
                              .build = build};
