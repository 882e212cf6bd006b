/* Steps on kernels/map.cl: element-wise groups, and windows. A window, such as a depthwise convolution or a pool, is a
 * short reduction written out in full for a block of neighbouring results, so that interning shares their loads. */
#include "plan/planner.h"

static int64_t map_threads(const Planner *p) { return min_i64(p->machine->group_size, 128); }

/* 16 bytes of the usual type on a GPU. */
static int widest_vector(const Planner *p) { return p->machine->capability && p->narrow ? 8 : p->machine->lanes; }

/* A processor's work-item walks along rows, in enough pieces to balance the cores. */
static void finish_map(Planner *p, Step *step, int64_t rows, int64_t columns) {
  int64_t piece = p->machine->cpu ? max_i64(ceil_div(rows * columns, 8 * p->machine->cores), 64) : 1;
  int64_t run = min_i64(piece, columns), items = rows * ceil_div(columns, run), repeat = ceil_div(piece, run);
  define(p, step, "COLUMNS", columns);
  define(p, step, "RUN", run);
  define(p, step, "ITEMS", items);
  define(p, step, "REPEAT", repeat);
  finish_step(p, step, ceil_div(items, repeat * step->threads));
}

static Axes trailing(const Axes *axes, int count) {
  Axes last = {0};
  for (int i = axes->count - count; i < axes->count; i++) last.at[last.count++] = axes->at[i];
  return last;
}

static int gathers_with(Planner *p, const Exprs *exprs, const Axes *columns, int lanes) {
  int gathers = 0;
  for (int i = 0; i < exprs->count; i++) gathers += count_gathers(p, exprs->at[i], columns, lanes);
  return gathers;
}

/* The last axis, or as many more as merge with it into whole vectors when it is short or odd. */
static Axes choose_columns(Planner *p, const Exprs *exprs, const Axes *order, int *lanes) {
  int most = widest_vector(p);
  Axes last = trailing(order, order->count > 0);
  for (int count = order->count; count > 1 && axes_size(&last) % most; count--) {
    Axes merged = trailing(order, count), flat = {1, {{0, axes_size(&merged)}}};
    *lanes = vector_lanes(p, &flat, most);
    if (*lanes > 1 && !gathers_with(p, exprs, &merged, *lanes)) return merged;
  }
  *lanes = vector_lanes(p, &last, most);
  return last;
}

static Builder begin_map(Planner *p, Step *step, const Exprs *exprs, const Axes *order, int64_t *rows,
                         int64_t *columns) {
  int lanes;
  Axes fast = choose_columns(p, exprs, order, &lanes), slow = axes_among(order, ~axes_slots(&fast));
  Builder b = begin_hook(p, step, "compute", lanes);
  hook_axes(&b, "row", &slow, false, 0);
  hook_axes(&b, "column", &fast, true, 0);
  *rows = axes_size(&slow);
  *columns = ceil_div(axes_size(&fast), lanes);
  return b;
}

/* Each output as a load of itself, so that its layout counts as the loads' layouts do. */
static void add_output_accesses(Planner *p, const Group *group, Exprs *exprs) {
  for (int i = 0; i < group->members.count; i++) {
    const Node *node = node_of(&p->fusion, group->members.at[i]);
    if (node->output) PUSH(p->ctx, *exprs, ex_load(group->members.at[i], node->at));
  }
}

void plan_map(Planner *p, const Group *group) {
  Exprs exprs = {0}, values = group_exprs(p, group);
  add_output_accesses(p, group, &exprs);
  for (int i = 0; i < values.count; i++) PUSH(p->ctx, exprs, values.at[i]);
  Axes order = group->domain;
  if (!group->members.at[0]->pinned) sort_by_stride(p, &exprs, &group->domain, &order);
  add_group_buffers(p, group, &order);
  Step *step = new_step(p, group, "map", map_threads(p));
  int64_t rows, columns;
  Builder b = begin_map(p, step, &exprs, &order, &rows, &columns);
  hook_stores(&b, group, STORE_ALL);
  finish_map(p, step, rows, columns);
}

Step *plan_fill(Planner *p, const Group *group, Buffer *buffer, Expr value) {
  Axes order = axes_of(&buffer->shape, 0);
  Step *step = new_step(p, group, "map", map_threads(p));
  int64_t rows, columns;
  Builder b = begin_map(p, step, &(Exprs){&value, 1, 1}, &order, &rows, &columns);
  hook_store(&b, buffer, axes_position(p->graph, &order), ex_bool(p->graph, true), value);
  finish_map(p, step, rows, columns);
  return step;
}

static Expr unroll(const Reduction *r) {
  Expr total = NULL;
  for (int64_t i = 0; i < axes_size(&r->columns); i++) {
    Bindings point = {0};
    bind_axes(&point, &r->columns, ex_index(r->passes->term->graph, i));
    Expr term = ex_substitute(r->passes->term, &point);
    total = total ? ex_binary(r->passes->combine, total, term) : term;
  }
  return total;
}

/* The loads of a block of by × bx results along the last two of `outer`. */
static int loads_of_block(Planner *p, Expr total, const Axes *outer, int by, int bx) {
  Map seen = {0};
  Exprs nodes = {0};
  for (int i = 0; i < by * bx; i++) {
    Bindings shift = {0};
    for (int j = outer->count - 1, offset = i % bx; j >= 0 && j >= outer->count - 2; j--, offset = i / bx)
      shift.of[outer->at[j].slot] = ix_add(ex_var(p->graph, outer->at[j].slot, outer->at[j].extent), offset);
    ex_collect(ex_substitute(total, &shift), &seen, &nodes);
  }
  map_release(p->ctx, &seen);
  int loads = 0;
  for (int i = 0; i < nodes.count; i++) loads += nodes.at[i]->op == OP_LOAD;
  return loads;
}

enum { BY, BX, LANES };

static Tilings window_tilings(Planner *p, const Reduction *r, Expr total, const Axes *outer, int lanes) {
  enum { MOST_TERMS = 200, RESIDENT_THREADS = 512 };
  int64_t width = axes_last(outer).extent, height = outer->count > 1 ? outer->at[outer->count - 2].extent : 1;
  int64_t terms = axes_size(&r->columns);
  int one = loads_of_block(p, total, outer, 1, 1);
  int right = width > 1 ? loads_of_block(p, total, outer, 1, 2) - one : one;
  int down = height > 1 ? loads_of_block(p, total, outer, 2, 1) - one : one;
  int corner = width > 1 && height > 1 ? loads_of_block(p, total, outer, 2, 2) - one - right - down : one;
  Tilings valid = {0};
  for (int by = 1; by <= min_i64(height, 2); by++)
    for (int bx = 1; bx <= min_i64(width, 8); bx++)
      for (int w = lanes; w >= (p->machine->cpu ? lanes : (lanes + 1) / 2) && w; w /= 2) {
        if (by * bx > 1 && (by * bx * terms > MOST_TERMS || right == one)) continue;
        double loads = one + right * (bx - 1) + (down + corner * (bx - 1)) * (by - 1);
        double items =
            (double)(axes_size(&r->rows) / (width * height * w) * ceil_div(width, bx) * ceil_div(height, by) + 1);
        double each = p->machine->cpu ? 2 * loads + (double)(by * bx * (terms + 4)) + 8
                                      : loads * (w + 6) + (double)(by * bx * w * (terms + 6)) + 40;
        if (p->machine->cpu ? by * bx > p->machine->registers / 4 : by * bx * w > 32) each *= 1.5;
        double cost = p->machine->cpu ? items * each : each * (3 + 5 * items / (p->machine->cores * RESIDENT_THREADS));
        PUSH(p->ctx, valid, (Tiling){{by, bx, w}, .cost = cost});
      }
  return valid;
}

void plan_window(Planner *p, const Reduction *r) {
  Axes channels = trailing(&r->rows, r->rows.count > 0), outer = axes_among(&r->rows, ~axes_slots(&channels)),
       blocks = outer;
  Expr total = unroll(r);
  Step *step = new_step(p, r->group, "map", map_threads(p));
  Tilings valid = window_tilings(p, r, total, &outer, vector_lanes(p, &channels, widest_vector(p)));
  const char *work = format(p->ctx, "window%lld:%lldx%lldx%lld:l%d:%s", (long long)axes_size(&r->columns),
                            (long long)(axes_size(&outer) / axes_last(&outer).extent),
                            (long long)axes_last(&outer).extent, (long long)axes_size(&channels),
                            loads_of_block(p, total, &outer, 1, outer.count ? 2 : 1), p->narrow ? "narrow" : "full");
  Tiling t = choose_tiling(p, step, work, "by bx lanes", &valid);
  int64_t size[2] = {t.value[BX], t.value[BY]};
  for (int i = 0; i < 2 && i < outer.count; i++)
    blocks.at[outer.count - 1 - i].extent = ceil_div(outer.at[outer.count - 1 - i].extent, size[i]);

  Builder b = begin_hook(p, step, "compute", t.value[LANES]);
  hook_axes(&b, "row", &blocks, false, 0);
  hook_axes(&b, "column", &channels, true, 0);
  Bindings block = b.bindings;
  for (int64_t result = 0; result < size[0] * size[1]; result++) {
    /* The last block of an axis overlaps the one before it, and stores the same values there. */
    for (int i = 0; i < 2 && i < outer.count; i++) {
      Axis axis = outer.at[outer.count - 1 - i];
      Expr start = ex_min(ix_mul(block.of[axis.slot], size[i]), ex_index(p->graph, axis.extent - size[i]));
      b.bindings.of[axis.slot] = ix_add(start, i ? result / size[0] : result % size[0]);
    }
    b.bindings.of[SLOT_RESULT] = ex_substitute(total, &b.bindings);
    hook_stores(&b, r->group, STORE_ALL);
  }
  step->flops = 2 * axes_size(&r->rows) * axes_size(&r->columns);
  finish_map(p, step, axes_size(&blocks), ceil_div(axes_size(&channels), t.value[LANES]));
}
