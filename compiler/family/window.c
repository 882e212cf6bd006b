/* Depthwise convolutions, pools and other short reductions, on kernels/window.cl. A line of the window is written out
 * in full for a block of neighbouring results, so that interning shares their loads. */
#include "family/family.h"
#include "memory/address.h"
#include "step/grid.h"

/* A work-item's block is by x bx results of `lanes` channels; the window passes in `lines` parts. */
#define TILE(X) X(by) X(bx) X(lanes) X(lines)
DEFINE_TILE(TILE);

#define COSTS(X)                                                                                                       \
  X(address, 4, "a GPU's instructions for the address of a load")                                                      \
  X(epilogue, 6, "a GPU's instructions to finish one element")                                                         \
  X(start, 40, "a GPU's instructions to find a block")                                                                 \
  X(line, 12, "a GPU's instructions to start a line")                                                                  \
  X(instruction, 0.009, "cycles of a GPU's core for one work-item's instruction")                                      \
  X(lane_load, 0.025, "cycles of its first cache for one lane of a load")                                              \
  X(dependent, 2.5, "cycles for an instruction of a work-item that runs alone")                                        \
  X(latency, 500, "cycles that a line waits for memory")                                                               \
  X(loaded_registers, 0.4, "registers for one lane of each load of a line")                                            \
  X(other_registers, 24, "registers of a work-item beside those and its sums")                                         \
  X(exposed, 0.3, "the share of waiting and working that does not overlap")                                            \
  X(crowding, 1.5, "how much slower a CPU's block is when its sums leave too few registers")                           \
  X(cpu_load, 1.5, "a CPU's cycles for a load")                                                                        \
  X(cpu_stall, 2, "more cycles a term when few sums wait for one another")                                             \
  X(cpu_line, 6, "cycles to start a line")                                                                             \
  X(cpu_long_block, 1.25, "how much slower a line is with more than 8 results")                                        \
  X(cpu_store, 4, "cycles to finish one result")                                                                       \
  X(cpu_start, 8, "cycles to find a block")
DEFINE_COSTS(COSTS);

enum { MOST_TERM_NODES = 100, MOST_TERMS_A_BLOCK = 200 }; /* which bound its code */
enum { MOST_TAPS = 1024, MOST_DILATION = 8, FEWEST_GPU_LANES = 2 };

/* A window as `lines` that a loop runs over, and a `line` that is written out. */
typedef struct {
  Axes lines, line;

  /* The loads of one line: for one result, and how many more for each further one to the right, below, and both. */
  int first, right, below, corner;
} Cut;

typedef struct {
  const Machine *machine;
  const RowReduction *r;
  Axes outer, channels; /* blocks lie in the last two of `outer` */
  int64_t height, width;
  int lanes;
  int dilation;      /* a block's results are that far apart in a row, so that they read the same inputs */
  bool may_overhang; /* whether a block may reach past the end of a ranged axis */
  Cut cuts[2];
  int cut_count;
} Problem;

/* Combines one line into `total`, which may be NULL. */
static Expr add_line(const Problem *q, const Cut *cut, Expr total, const Bindings *result) {
  const Pass *pass = q->r->passes;
  for (int64_t i = 0; i < axes_size(&cut->line); i++) {
    Bindings point = *result;
    bind_axes(&point, &cut->line, ex_index(pass->term->graph, i));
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

static int count_block_loads(const Planner *p, const Problem *q, const Cut *cut, int by, int bx, int dilation) {
  Map seen = {0};
  Exprs nodes = {0};
  for (int i = 0; i < by * bx; i++) {
    Bindings shift = {0};
    shift_axis(p->graph, &shift, outer_axis(q, 0), i % bx * dilation);
    shift_axis(p->graph, &shift, outer_axis(q, 1), i / bx);
    ex_collect(add_line(q, cut, NULL, &shift), &seen, &nodes);
  }
  map_release(p->ctx, &seen);
  int loads = 0;
  for (int i = 0; i < nodes.count; i++) loads += nodes.at[i]->op == OP_LOAD;
  return loads;
}

/* The distance at which two results share most loads. */
static int find_dilation(const Planner *p, const Problem *q, const Cut *cut) {
  int best = 1, fewest = INT32_MAX;
  for (int dilation = 1; dilation <= min_i64(q->width / 2, MOST_DILATION); dilation++) {
    int loads = count_block_loads(p, q, cut, 1, 2, dilation);
    if (loads < fewest) best = dilation;
    fewest = (int)min_i64(fewest, loads);
  }
  return best;
}

/* The last `count` axes of the window are written out. */
static void add_cut(const Planner *p, Problem *q, int count) {
  Cut cut = {.line = axes_trailing(&q->r->columns, count)};
  if (axes_size(&cut.line) > LARGEST_WINDOW) return;
  cut.lines = axes_among(&q->r->columns, ~axes_slots(&cut.line));
  if (!q->cut_count) q->dilation = find_dilation(p, q, &cut);
  cut.first = cut.right = cut.below = cut.corner = count_block_loads(p, q, &cut, 1, 1, 1);
  if (q->width > 1) cut.right = count_block_loads(p, q, &cut, 1, 2, q->dilation) - cut.first;
  if (q->height > 1) cut.below = count_block_loads(p, q, &cut, 2, 1, 1) - cut.first;
  if (q->width > 1 && q->height > 1)
    cut.corner = count_block_loads(p, q, &cut, 2, 2, q->dilation) - cut.first - cut.right - cut.below;
  q->cuts[q->cut_count++] = cut;
}

static bool stores_elements(const Planner *p, const Group *group) {
  if (group->root) return false;
  for (int i = 0; i < group->members.count; i++) {
    const Fused *member = fused(p->fusion, group->members.at[i]);
    if (member->stored && !member->per_row) return true;
  }
  return false;
}

/* Sizes come ready-made, and add no code. */
static int count_computed_nodes(Expr term) {
  Exprs nodes = ex_nodes(term);
  int count = 0;
  for (int i = 0; i < nodes.count; i++) count += !(nodes.at[i]->is_size && nodes.at[i]->ranged);
  return count;
}

static bool is_window(const Planner *p, const RowReduction *r) {
  if (!r || !r->along_rows || r->pass_count != 1 || axes_size(&r->columns) > MOST_TAPS) return false;
  if (axes_are_ranged(&r->columns)) return false;
  Expr term = r->passes->term;
  return count_computed_nodes(term) <= MOST_TERM_NODES && sums_in_vectors(term->type) && !stores_elements(p, r->group);
}

/* A quotient by a size has the range that it has inside the tensor, so no guard could catch one outside. */
static bool divides_by_size(Expr term) {
  Exprs nodes = ex_nodes(term);
  for (int i = 0; i < nodes.count; i++)
    if (nodes.at[i]->op == OP_SIZE_DIV && !nodes.at[i]->is_size) return true;
  return false;
}

static const void *analyse(Planner *p, const Work *work) {
  const RowReduction *r = work->reduction;
  if (!is_window(p, r)) return NULL;
  Problem *q = KEEP(p->ctx, Problem, p->machine, r, .channels = axes_trailing(&r->rows, 1));
  q->outer = axes_among(&r->rows, ~axes_slots(&q->channels));
  q->width = outer_axis(q, 0) ? outer_axis(q, 0)->extent : 1;
  q->height = outer_axis(q, 1) ? outer_axis(q, 1)->extent : 1;
  q->lanes = vector_lanes(p->machine, &q->channels, widest_vector(p->machine, r->group));
  q->may_overhang = !divides_by_size(r->passes->term);
  add_cut(p, q, r->columns.count > 0);
  if (!p->machine->cpu && r->columns.count > 1) add_cut(p, q, r->columns.count);
  return q->cut_count ? q : NULL;
}

static const char *describe(const Planner *p, const void *problem) {
  const Problem *q = problem;
  if (axes_size(&q->r->columns) > LARGEST_WINDOW) return NULL;
  int loads_of_two = count_block_loads(p, q, &q->cuts[q->cut_count - 1], 1, q->width > 1 ? 2 : 1, 1);
  return format(p->ctx, "t%lld:%lldx%lldx%lld:l%d:%s", (long long)axes_size(&q->r->columns),
                (long long)(axes_size(&q->outer) / q->width), (long long)q->width, (long long)axes_size(&q->channels),
                loads_of_two, q->r->group->precision.small_elements ? "narrow" : "full");
}

/* ---- Tilings ---- */

/* Whether a ranged axis can be shorter than so many results. */
static bool overhangs(const Axis *axis, int results) {
  return axis && axis->size && results > 1 && axis->size->lo < results;
}

static const Cut *cut_of(const Problem *q, const Tile *t) { return &q->cuts[axes_size(&q->cuts[0].lines) != t->lines]; }

static int loads_a_line(const Problem *q, const Tile *t) {
  const Cut *cut = cut_of(q, t);
  int first_row = cut->first + cut->right * (t->bx - 1);
  int further_row = cut->below + cut->corner * (t->bx - 1);
  return first_row + further_row * (t->by - 1);
}

/* A compiler that is short of registers still has about half the loads of a line on their way. The least block is
 * always allowed. */
static bool fits_registers(const Problem *q, const Tile *t) {
  enum { OTHER_REGISTERS = 32 }; /* for addresses and guards */
  int budget = q->machine->item_registers, results = t->by * t->bx;
  bool least = results == 1 && t->lanes <= FEWEST_GPU_LANES && cut_of(q, t) == q->cuts;
  return !budget || least || (results + loads_a_line(q, t) / 2) * t->lanes + OTHER_REGISTERS <= budget;
}

static void add_blocks(const Problem *q, const Cut *cut, Tilings *valid, int most_by, int most_bx, int lanes) {
  bool shares_loads = cut->right < cut->first;
  for (int by = 1; by <= min_i64(q->height, most_by); by++) {
    for (int bx = 1; bx <= min_i64(q->width / q->dilation, most_bx); bx++) {
      if (by * bx > 1 && (!shares_loads || axes_size(&cut->line) * by * bx > MOST_TERMS_A_BLOCK)) continue;
      if (!q->may_overhang &&
          (overhangs(outer_axis(q, 0), bx > 1 ? bx * q->dilation : 1) || overhangs(outer_axis(q, 1), by)))
        continue;
      Tile t = {by, bx, lanes, (int)axes_size(&cut->lines)};
      if (fits_registers(q, &t)) add_tiling(valid, &t, sizeof t, (GroupShape){.threads = grid_threads(q->machine)});
    }
  }
}

static void list_tilings(const void *problem, Tilings *valid) {
  const Problem *q = problem;
  if (q->machine->cpu) {
    add_blocks(q, q->cuts, valid, 1, MAX_HOOK_SUMS, q->lanes);
    return;
  }
  for (int i = 0; i < q->cut_count; i++) {
    for (int lanes = q->lanes; lanes >= max_i64(min_i64(q->lanes / 2, FEWEST_GPU_LANES), 1); lanes /= 2) {
      if (q->cuts[i].lines.count)
        add_blocks(q, &q->cuts[i], valid, 1, MAX_HOOK_SUMS, lanes);
      else
        add_blocks(q, &q->cuts[i], valid, 2, MAX_HOOK_SUMS / 2, lanes);
    }
  }
}

/* How far apart a block's results are in a row. So many blocks interleave, and together cover a strip of it. */
static int spacing_of(const Problem *q, const Tile *t) { return t->bx > 1 ? q->dilation : 1; }

static void count_in_blocks(Graph *graph, Axis *axis, int block, int spacing) {
  *axis = axis_of_size(axis->slot, ix_mul(ix_ceil_div(axis_size(graph, *axis), block * spacing), spacing));
}

static Axes blocks_of(const Problem *q, const Tile *t) {
  Graph *graph = q->r->passes->term->graph;
  Axes blocks = q->outer;
  if (blocks.count > 0) count_in_blocks(graph, &blocks.at[blocks.count - 1], t->bx, spacing_of(q, t));
  if (blocks.count > 1) count_in_blocks(graph, &blocks.at[blocks.count - 2], t->by, 1);
  return blocks;
}

static Grid grid_of(const Problem *q, const Tile *t) {
  Axes blocks = blocks_of(q, t);
  Graph *graph = q->r->passes->term->graph;
  return (Grid){axes_count(graph, &blocks), ix_ceil_div(axes_count(graph, &q->channels), t->lanes)};
}

static double cpu_estimate(const Problem *q, const Tile *t, const Costs *c, double items) {
  enum { FEW_RESULTS = 4, MANY_RESULTS = 8, SPARE_REGISTERS = 3 };
  int results = t->by * t->bx;
  double terms = (double)axes_size(&cut_of(q, t)->line);
  double line = c->cpu_load * loads_a_line(q, t) + results * terms + c->cpu_line;
  if (results < FEW_RESULTS) line += c->cpu_stall * terms;
  if (results > MANY_RESULTS) line *= c->cpu_long_block;
  double cycles = items * (t->lines * line + c->cpu_store * results + c->cpu_start);
  if (results + terms > q->machine->registers - SPARE_REGISTERS) cycles *= c->crowding;
  return cycles / q->machine->cores;
}

/* A GPU's compiler starts all the loads of a line at once. Past some number of them it runs out of registers, and the
 * kernel is then tens of times slower. */
static double gpu_estimate(const Problem *q, const Tile *t, const Costs *c, double items) {
  enum { MOST_LIVE_LANES = 288, SPILLED = 30 };
  const Machine *machine = q->machine;
  double sums = t->by * t->bx * t->lanes, loads = loads_a_line(q, t), loaded_lanes = loads * t->lanes;
  double line = loaded_lanes + loads * c->address + sums * (double)axes_size(&cut_of(q, t)->line) + c->line;
  double instructions = t->lines * line + sums * c->epilogue + c->start;
  double items_a_core = items / machine->cores;
  double busy =
      items_a_core * overlapped(instructions * c->instruction, t->lines * loaded_lanes * c->lane_load, c->exposed);

  double registers = sums + loaded_lanes * c->loaded_registers + c->other_registers;
  double waves = fmax(items_a_core / fmin(machine->registers / registers, machine->resident_items), 1);
  double waiting = waves * (instructions * c->dependent + t->lines * c->latency);
  return overlapped(busy, waiting, c->exposed) * (sums + loaded_lanes > MOST_LIVE_LANES ? SPILLED : 1);
}

static double estimate(const void *problem, const void *tile, const void *costs) {
  const Problem *q = problem;
  Grid grid = grid_of(q, tile);
  double items = (double)(size_likely(grid.rows) * size_likely(grid.columns));
  return q->machine->cpu ? cpu_estimate(q, tile, costs, items) : gpu_estimate(q, tile, costs, items);
}

/* ---- The step ---- */

static HookBuilder begin_block(Planner *p, Step *step, const char *name, const Problem *q, const Tile *t) {
  Axes blocks = blocks_of(q, t);
  HookBuilder b = begin_hook(p, step, name, t->lanes);
  hook_axes(&b, "row", &blocks, BY_ELEMENT);
  Axis channel = axes_last(&q->channels);
  if (!p->machine->cpu || channel.size || channel.extent < t->lanes || channel.extent % t->lanes == 0) {
    hook_axes(&b, "column", &q->channels, BY_VECTOR);
    return b;
  }
  /* A CPU's last vector overlaps the one before it too, and so needs no guard. */
  Expr first = ix_mul(hook_index(&b, "column", ex_index(p->graph, ceil_div(channel.extent, t->lanes))), t->lanes);
  b.bindings.of[channel.slot] =
      ex_add(ix_at_most(first, channel.extent - t->lanes), ex_var(p->graph, SLOT_LANE, t->lanes));
  return b;
}

/* The last strip of an axis overlaps the one before it, and stores the same values there. Where the axis may be
 * shorter than a strip, it overhangs instead. */
static void bind_in_block(HookBuilder *b, const Axis *axis, int block, int spacing, int place) {
  if (!axis) return;
  Expr number = b->bindings.of[axis->slot];
  Expr start = ix_mul(ix_div(number, spacing), block * spacing);
  if (!overhangs(axis, block * spacing))
    start = ex_min(start, ix_add(axis_size(start->graph, *axis), -block * spacing));
  b->bindings.of[axis->slot] = ix_add(ex_add(start, ix_mod(number, spacing)), place * spacing);
}

/* From a builder whose bindings count blocks, the one for a result of the block. */
static HookBuilder at_result(HookBuilder b, const Problem *q, const Tile *t, int result) {
  bind_in_block(&b, outer_axis(q, 0), t->bx, spacing_of(q, t), result % t->bx);
  bind_in_block(&b, outer_axis(q, 1), t->by, 1, result / t->bx);
  return b;
}

/* False for a result of a block that overhangs. */
static Expr result_exists(const HookBuilder *b, const Problem *q, const Tile *t) {
  Expr exists = ex_bool(b->planner->graph, true);
  const int results[] = {t->bx * spacing_of(q, t), t->by};
  for (int i = 0; i < COUNT_OF(results); i++) {
    const Axis *axis = outer_axis(q, i);
    if (overhangs(axis, results[i])) exists = ex_and(exists, ex_lt(b->bindings.of[axis->slot], axis->size));
  }
  return exists;
}

/* Guards a load by its own coordinates, and not by the result that it is for, so that results still share it. */
static Expr keep_inside(void *user, Expr load) {
  (void)user;
  Expr guard = load_guard(load);
  Coords at = load_coords(load);
  for (int i = 0; i < at.rank; i++) {
    if (!at.at[i]->ranged) continue;
    Expr size = shape_size(load->graph, &load->tensor->shape, i);
    guard = ex_and(ex_and(guard, ex_le(ex_index(load->graph, 0), at.at[i])), ex_lt(at.at[i], size));
  }
  return ex_load_if(guard, load->tensor, at);
}

static void build(Planner *p, Step *step, const void *problem, const void *tile) {
  const Problem *q = problem;
  const Tile *t = tile;
  Type type = q->r->passes->term->type;
  add_template(p, step, "window");
  begin_hook(p, step, "start", t->lanes).hook->result = ex_identity(p->graph, q->r->passes->combine, type);
  bool overhanging = overhangs(outer_axis(q, 0), t->bx * spacing_of(q, t)) || overhangs(outer_axis(q, 1), t->by);
  HookBuilder add = begin_block(p, step, "add_line", q, t);
  HookBuilder store = begin_block(p, step, "store", q, t);
  hook_axes(&add, "line", &cut_of(q, t)->lines, BY_ELEMENT);
  for (int result = 0; result < t->by * t->bx; result++) {
    HookBuilder b = at_result(add, q, t, result);
    Expr sum = hook_sum(&b, type);
    Expr total = add_line(q, cut_of(q, t), sum, &b.bindings);
    if (overhanging) total = ex_map_loads(total, keep_inside, NULL);
    total = hook_guarded(&b, total, sum);
    if (total->op == OP_SELECT && total->arg[2] == sum) total = total->arg[1]; /* lanes past the end are never stored */
    PUSH(p->ctx, b.hook->sums, to_memory(p->memory, total));

    b = at_result(store, q, t, result);
    b.inside = ex_and(b.inside, result_exists(&b, q, t));
    b.bindings.of[SLOT_RESULT] = hook_sum(&b, type);
    hook_stores(&b, q->r->group, STORE_ALL);
  }
  define_type(p, step, "Sum", type, t->lanes);
  step->guards_taps = axes_are_ranged(&q->r->rows);
  step->flops = ix_mul(axes_count(p->graph, &q->r->rows), 2 * axes_size(&q->r->columns));
  step->loop_turns = t->lines + 1;
  finish_grid_step(p, step, grid_of(q, t));
}

const Family window_family = {"window",
                              tile_parameters,
                              cost_terms,
                              .takes_ranges = true,
                              .analyse = analyse,
                              .describe = describe,
                              .list_tilings = list_tilings,
                              .estimate = estimate,
                              .build = build};
