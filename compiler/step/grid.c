#include "step/grid.h"

#include "memory/address.h"

int64_t grid_threads(const Machine *machine) { return min_i64(machine->group_size, 128); }

static int gathers_with(const Planner *p, const Exprs *accesses, const Axes *columns, int lanes) {
  int gathers = 0;
  for (int i = 0; i < accesses->count; i++) gathers += count_gathers(p->memory, accesses->at[i], columns, lanes);
  return gathers;
}

/* The last axis, or as many more as merge with it into whole vectors when it is short or odd. */
static Axes choose_columns(const Planner *p, const Exprs *accesses, const Axes *order, int most, int *lanes) {
  Axes last = axes_trailing(order, order->count > 0);
  if (axes_size(&last) % most) {
    for (int count = order->count; count > 1; count--) {
      Axes merged = axes_trailing(order, count);
      Axes flat = {1, {{0, axes_size(&merged)}}};
      *lanes = vector_lanes(p->machine, &flat, most);
      if (*lanes > 1 && !gathers_with(p, accesses, &merged, *lanes)) return merged;
    }
  }
  *lanes = vector_lanes(p->machine, &last, most);
  return last;
}

HookBuilder begin_grid_hook(Planner *p, Step *step, const Exprs *accesses, const Axes *order, Grid *grid) {
  int lanes;
  Axes columns = choose_columns(p, accesses, order, widest_vector(p->machine, step->group), &lanes);
  Axes rows = axes_among(order, ~axes_slots(&columns));
  HookBuilder b = begin_hook(p, step, "compute", lanes);
  hook_axes(&b, "row", &rows, BY_ELEMENT);
  hook_axes(&b, "column", &columns, BY_VECTOR);
  *grid = (Grid){axes_size(&rows), ceil_div(axes_size(&columns), lanes)};
  return b;
}

/* A GPU's work-item computes one vector. A CPU's walks along rows, in enough pieces to balance the cores. */
static int64_t vectors_a_work_item(const Machine *machine, Grid grid) {
  enum { PIECES_A_CORE = 8, FEWEST_VECTORS = 64 };
  if (!machine->cpu) return 1;
  return max_i64(ceil_div(grid.rows * grid.columns, PIECES_A_CORE * machine->cores), FEWEST_VECTORS);
}

void finish_grid_step(Planner *p, Step *step, Grid grid) {
  int64_t vectors = vectors_a_work_item(p->machine, grid);
  int64_t run = min_i64(vectors, grid.columns);
  int64_t items = grid.rows * ceil_div(grid.columns, run);
  int64_t repeat = ceil_div(vectors, run);
  add_template(p, step, "map");
  define(p, step, "COLUMNS", grid.columns);
  define(p, step, "RUN", run);
  define(p, step, "ITEMS", items);
  define(p, step, "REPEAT", repeat);
  step->loop_turns = repeat * (run * (step->loop_turns + 1) + 2) + 1; /* around those of compute() */
  finish_step(p, step, ceil_div(items, repeat * step->threads));
}

Step *add_fill_step(Planner *p, const Group *group, Buffer *buffer, Expr value) {
  Axes order = axes_of(&buffer->shape, 0);
  Step *step = new_step(p, group, "map");
  step->threads = grid_threads(p->machine);
  Grid grid;
  HookBuilder b = begin_grid_hook(p, step, &(Exprs){&value, 1, 1}, &order, &grid);
  hook_store(&b, buffer, axes_position(p->graph, &order), ex_bool(p->graph, true), value);
  finish_grid_step(p, step, grid);
  return step;
}
