/* Steps on kernels/map.cl: element-wise groups, and the grid that windows share with them. */
#include "plan/planner.h"
#include <string.h>

Step *new_grid_step(Planner *p, const Group *group, const char *template) {
  Step *step = new_step(p, group, template, min_i64(p->machine->group_size, 128));
  if (strcmp(template, "map") != 0) PUSH(p->ctx, step->templates, "map");
  return step;
}

/* A processor's work-item walks along rows, in enough pieces to balance the cores. */
void finish_grid_step(Planner *p, Step *step, int64_t rows, int64_t columns) {
  int64_t piece = p->machine->cpu ? max_i64(ceil_div(rows * columns, 8 * p->machine->cores), 64) : 1;
  int64_t run = min_i64(piece, columns), items = rows * ceil_div(columns, run), repeat = ceil_div(piece, run);
  define(p, step, "COLUMNS", columns);
  define(p, step, "RUN", run);
  define(p, step, "ITEMS", items);
  define(p, step, "REPEAT", repeat);
  step->loop_turns = repeat * (run * (step->loop_turns + 1) + 2) + 1; /* around those of compute() */
  finish_step(p, step, ceil_div(items, repeat * step->threads));
}

static int gathers_with(Planner *p, const Exprs *exprs, const Axes *columns, int lanes) {
  int gathers = 0;
  for (int i = 0; i < exprs->count; i++) gathers += count_gathers(p, exprs->at[i], columns, lanes);
  return gathers;
}

/* The last axis, or as many more as merge with it into whole vectors when it is short or odd. */
static Axes choose_columns(Planner *p, const Exprs *exprs, const Axes *order, int *lanes) {
  int most = widest_vector(p);
  Axes last = axes_trailing(order, order->count > 0);
  for (int count = order->count; count > 1 && axes_size(&last) % most; count--) {
    Axes merged = axes_trailing(order, count), flat = {1, {{0, axes_size(&merged)}}};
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
  const Tensor *first = group->members.at[0];
  if (!first->pinned && !node_of(&p->fusion, first)->row_major) sort_by_stride(p, &exprs, &group->domain, &order);
  add_group_buffers(p, group, &order);
  Step *step = new_grid_step(p, group, "map");
  int64_t rows, columns;
  Builder b = begin_map(p, step, &exprs, &order, &rows, &columns);
  hook_stores(&b, group, STORE_ALL);
  finish_grid_step(p, step, rows, columns);
}

Step *plan_fill(Planner *p, const Group *group, Buffer *buffer, Expr value) {
  Axes order = axes_of(&buffer->shape, 0);
  Step *step = new_grid_step(p, group, "map");
  int64_t rows, columns;
  Builder b = begin_map(p, step, &(Exprs){&value, 1, 1}, &order, &rows, &columns);
  hook_store(&b, buffer, axes_position(p->graph, &order), ex_bool(p->graph, true), value);
  finish_grid_step(p, step, rows, columns);
  return step;
}
