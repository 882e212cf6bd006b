/* Steps on kernels/window.cl: depthwise convolutions, pools and other short reductions. A line of the window is written
 * out in full for a block of neighbouring results, so that interning shares their loads. */
#include "plan/planner.h"

enum { BY, BX, LANES, LINES };
enum { SLOT_SUMS = 3 }; /* after row, column and line */

typedef struct {
  const Reduction *r;
  Axes outer, channels, lines, line; /* blocks lie in the last two of `outer`; `line` is the part that is written out */
} Window;

/* Combines one line into `total`, which may be NULL. */
static Expr add_line(const Window *w, Expr total, const Bindings *result) {
  Graph *graph = w->r->passes->term->graph;
  for (int64_t i = 0; i < axes_size(&w->line); i++) {
    Bindings point = *result;
    bind_axes(&point, &w->line, ex_index(graph, i));
    Expr term = ex_substitute(w->r->passes->term, &point);
    total = total ? ex_binary(w->r->passes->combine, total, term) : term;
  }
  return total;
}

static int loads_of_block(Planner *p, const Window *w, int by, int bx) {
  Map seen = {0};
  Exprs nodes = {0};
  for (int i = 0; i < by * bx; i++) {
    Bindings shift = {0};
    for (int j = w->outer.count - 1, offset = i % bx; j >= 0 && j >= w->outer.count - 2; j--, offset = i / bx)
      shift.of[w->outer.at[j].slot] = ix_add(ex_var(p->graph, w->outer.at[j].slot, w->outer.at[j].extent), offset);
    ex_collect(add_line(w, NULL, &shift), &seen, &nodes);
  }
  map_release(p->ctx, &seen);
  int loads = 0;
  for (int i = 0; i < nodes.count; i++) loads += nodes.at[i]->op == OP_LOAD;
  return loads;
}

static double estimate(const Machine *machine, const int *t, int64_t items, int loads, int64_t terms) {
  enum { RESIDENT_THREADS = 512 };
  int results = t[BY] * t[BX];
  if (machine->cpu) {
    double line = 1.5 * loads + (double)(results * terms) + (results < 4 ? 2.0 * (double)terms : 0) + 6;
    if (results > 8) line *= 1.25; /* as measured */
    return (double)items * (t[LINES] * line + 4 * results + 8) * (results + terms > machine->registers - 3 ? 1.5 : 1);
  }
  double each =
      (loads * (t[LANES] + 6) + (double)(results * t[LANES] * (terms + 6)) + 40) * (results * t[LANES] > 32 ? 1.5 : 1);
  return each * (3 + 5 * (double)items / (machine->cores * RESIDENT_THREADS));
}

static Tilings window_tilings(Planner *p, const Window *w, int lanes) {
  enum { MOST_TERMS = 200, MOST_RESULTS = 16 };
  int64_t width = axes_last(&w->outer).extent, height = w->outer.count > 1 ? w->outer.at[w->outer.count - 2].extent : 1;
  int64_t terms = axes_size(&w->line);
  int one = loads_of_block(p, w, 1, 1), right = width > 1 ? loads_of_block(p, w, 1, 2) - one : one;
  int down = height > 1 ? loads_of_block(p, w, 2, 1) - one : one;
  int corner = width > 1 && height > 1 ? loads_of_block(p, w, 2, 2) - one - right - down : one;
  Tilings valid = {0};
  for (int by = 1; by <= min_i64(height, p->machine->cpu ? 1 : 2); by++)
    for (int bx = 1; bx <= min_i64(width, p->machine->cpu ? MOST_RESULTS : MOST_RESULTS / 2); bx++)
      for (int n = lanes; n >= (p->machine->cpu ? lanes : (lanes + 1) / 2) && n; n /= 2) {
        if (by * bx > 1 && (terms * by * bx > MOST_TERMS || right == one)) continue;
        int64_t blocks = axes_size(&w->outer) / (width * height) * ceil_div(width, bx) * ceil_div(height, by);
        int loads = one + right * (bx - 1) + (down + corner * (bx - 1)) * (by - 1);
        Tiling t = {{by, bx, n, (int)axes_size(&w->lines)}, .cost = 0};
        t.cost = estimate(p->machine, t.value, blocks * ceil_div(axes_size(&w->channels), n), loads, terms);
        PUSH(p->ctx, valid, t);
      }
  return valid;
}

static Axes blocks_of(const Window *w, const Tiling *t) {
  Axes blocks = w->outer;
  for (int i = 0; i < 2 && i < blocks.count; i++) {
    Axis *axis = &blocks.at[blocks.count - 1 - i];
    axis->extent = ceil_div(axis->extent, t->value[i ? BY : BX]);
  }
  return blocks;
}

static Builder begin_block(Planner *p, Step *step, const char *name, const Window *w, const Tiling *t) {
  Axes blocks = blocks_of(w, t);
  Builder b = begin_hook(p, step, name, t->value[LANES]);
  hook_axes(&b, "row", &blocks, false, 0);
  hook_axes(&b, "column", &w->channels, true, 0);
  return b;
}

/* The builder for one result of the block, and its sum. The last block of an axis overlaps the one before it, and
 * stores the same values there. */
static Builder at_result(Builder b, const Window *w, const Tiling *t, int result, Expr *sum) {
  for (int i = 0; i < 2 && i < w->outer.count; i++) {
    Axis axis = w->outer.at[w->outer.count - 1 - i];
    int size = t->value[i ? BY : BX];
    Expr start = ix_mul(b.bindings.of[axis.slot], size);
    start = ex_min(start, ex_index(start->graph, axis.extent - size));
    b.bindings.of[axis.slot] = ix_add(start, i ? result / t->value[BX] : result % t->value[BX]);
  }
  *sum = hook_sum(&b, SLOT_SUMS + result, w->r->passes->term->type);
  return b;
}

void plan_window(Planner *p, const Reduction *r) {
  Window w = {r, .channels = axes_trailing(&r->rows, r->rows.count > 0), .line = r->columns};
  if (p->machine->cpu) w.line = axes_trailing(&r->columns, r->columns.count > 0);
  w.outer = axes_among(&r->rows, ~axes_slots(&w.channels));
  w.lines = axes_among(&r->columns, ~axes_slots(&w.line));
  Step *step = new_grid_step(p, r->group, "window");
  Tilings valid = window_tilings(p, &w, vector_lanes(p, &w.channels, widest_vector(p)));
  int64_t width = axes_last(&w.outer).extent;
  const char *work =
      format(p->ctx, "t%lld:%lldx%lldx%lld:l%d:%s", (long long)axes_size(&r->columns),
             (long long)(axes_size(&w.outer) / width), (long long)width, (long long)axes_size(&w.channels),
             loads_of_block(p, &w, 1, width > 1 ? 2 : 1), p->narrow ? "narrow" : "full");
  Tiling t = choose_tiling(p, step, work, "by bx lanes lines", &valid);

  Type type = r->passes->term->type;
  Expr identity = ex_identity(p->graph, r->passes->combine, type), sum;
  begin_hook(p, step, "start", t.value[LANES]).hook->result = identity;
  Builder add = begin_block(p, step, "add_line", &w, &t), store = begin_block(p, step, "store", &w, &t);
  hook_axes(&add, "line", &w.lines, false, 0);
  for (int result = 0; result < t.value[BY] * t.value[BX]; result++) {
    Builder b = at_result(add, &w, &t, result, &sum);
    Expr total = ex_guarded(b.inside, add_line(&w, sum, &b.bindings), sum);
    PUSH(p->ctx, b.hook->sums, to_memory(p, total->op == OP_SELECT && total->arg[2] == sum ? total->arg[1] : total));
    b = at_result(store, &w, &t, result, &sum);
    b.bindings.of[SLOT_RESULT] = sum;
    hook_stores(&b, r->group, STORE_ALL);
  }
  define_type(p, step, "Sum", type, t.value[LANES]);
  step->flops = 2 * axes_size(&r->rows) * axes_size(&r->columns);
  step->loop_turns = t.value[LINES] + 1;
  Axes blocks = blocks_of(&w, &t);
  finish_grid_step(p, step, axes_size(&blocks), ceil_div(axes_size(&w.channels), t.value[LANES]));
}
