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
  if (axis_alignment(axes_last(&last)) < most) {
    for (int count = order->count; count > 1; count--) {
      Axes merged = axes_trailing(order, count);
      Axes flat = {1, {axis_of_size(0, axes_count(p->graph, &merged))}};
      *lanes = vector_lanes(p->machine, &flat, most);
      if (*lanes > 1 && !gathers_with(p, accesses, &merged, *lanes)) return merged;
    }
  }
  *lanes = vector_lanes(p->machine, &last, most);
  return last;
}

/* The axis, other than the columns, along which what a transposing map reads is contiguous; else one with no slot. */
static Axis find_read_axis(const Planner *p, const Exprs *reads, const Axes *order, const Axes *columns) {
  enum { FAR = 4 }; /* elements */
  Expr address = main_address(p->memory, reads, order);
  Axis none = {-1, .extent = 1};
  if (columns->count != 1 || !address || address->loads) return none;
  double column_stride = stride_along(address, order, columns->at[0]);
  if (column_stride < FAR || column_stride >= (double)MAX_ELEMENTS) return none;
  for (int i = 0; i < order->count; i++)
    if (stride_along(address, order, order->at[i]) == 1) return order->at[i];
  return none;
}

/* Neighbouring items of a transposing map write a short run of columns, and then step along the axis that they read, so
 * that both use whole lines of memory. */
static void bind_transposing(HookBuilder *b, Axes rows, Axis column, Axis read, Grid *grid) {
  enum { RUN_ELEMENTS = 16, CPU_RUN_ELEMENTS = 32, SLOT_RUN = SLOT_VECTOR };
  int64_t run = max_i64(b->hook->lanes > 2 ? RUN_ELEMENTS : RUN_ELEMENTS / 2, b->hook->lanes);
  if (b->planner->machine->cpu) run = min_i64(CPU_RUN_ELEMENTS, round_up(column.extent, b->hook->lanes));
  rows = axes_among(&rows, ~one_slot(read.slot));
  Graph *graph = b->planner->graph;
  rows.at[rows.count++] = axis_of_size(SLOT_RUN, ix_ceil_div(axis_size(graph, column), run));
  rows.at[rows.count++] = read;
  hook_axes(b, "row", &rows, BY_ELEMENT);
  Expr position =
      ex_add(ix_mul(b->bindings.of[SLOT_RUN], run), hook_position(b, "column", ex_index(graph, run), BY_VECTOR));
  b->bindings.of[column.slot] = position;
  b->inside = ex_and(b->inside, ex_lt(position, axis_size(graph, column)));
  *grid = (Grid){axes_count(graph, &rows), ex_index(graph, run / b->hook->lanes)};
}

/* With narrow vectors, a large map has too few bytes on their way to keep a GPU's memory busy. It is better off with
 * wide ones that run on from row to row, though they gather some of what they read. */
static bool runs_across_rows(const Planner *p, const Group *group, const Axes *order, int lanes, int widest) {
  enum { NARROW = 4, FEWEST_WAVES = 2 }; /* times less than the widest; and of work-items */
  const Machine *machine = p->machine;
  if (machine->cpu || !group || group->root || lanes * NARROW > widest) return false;
  if (axes_likely(order) / lanes < (int64_t)FEWEST_WAVES * machine->cores * machine->resident_items) return false;
  return store_alignment(p, group, order, widest) == widest;
}

HookBuilder begin_grid_hook(Planner *p, Step *step, const Exprs *accesses, const Exprs *reads, const Axes *order,
                            Grid *grid) {
  enum { SHORT_ROW = 16, SHORT_CPU_ROW = 32 };
  int lanes, widest = widest_vector(p->machine, step->group);
  Axes columns = choose_columns(p, accesses, order, widest, &lanes);
  Axis read = find_read_axis(p, reads, order, &columns);
  bool transposes = read.slot >= 0 && axes_size(&columns) > (p->machine->cpu ? SHORT_CPU_ROW : SHORT_ROW);
  if (!transposes && runs_across_rows(p, step->group, order, lanes, widest)) columns = *order, lanes = widest;
  Axes rows = axes_among(order, ~axes_slots(&columns));
  HookBuilder b = begin_hook(p, step, "compute", lanes);
  if (transposes) {
    bind_transposing(&b, rows, columns.at[0], read, grid);
    return b;
  }
  hook_axes(&b, "row", &rows, BY_ELEMENT);
  hook_axes(&b, "column", &columns, BY_VECTOR);
  *grid = (Grid){axes_count(p->graph, &rows), ix_ceil_div(axes_count(p->graph, &columns), lanes)};
  return b;
}

/* A GPU's work-item computes one vector. A CPU's walks along rows, in enough pieces to balance the cores. */
static Expr vectors_a_work_item(const Machine *machine, Grid grid) {
  enum { FEWEST_VECTORS = 64 };
  if (!machine->cpu) return ex_index(grid.rows->graph, 1);
  Expr vectors = ex_mul(grid.rows, grid.columns);
  Expr piece = ix_at_least(ix_ceil_div(vectors, PIECES_A_CORE * machine->cores), FEWEST_VECTORS);
  return vectors->ranged ? ix_at_most(piece, MOST_RANGED_VECTORS) : piece;
}

void finish_grid_step(Planner *p, Step *step, Grid grid) {
  Expr vectors = vectors_a_work_item(p->machine, grid);
  Expr run = ex_min(vectors, ix_at_least(grid.columns, 1));
  Expr items = ex_mul(grid.rows, size_ceil_div(grid.columns, run));
  Expr repeat = size_ceil_div(vectors, run);
  add_template(p, step, "map");
  define_size(p, step, "COLUMNS", grid.columns);
  define_size(p, step, "RUN", run);
  define_size(p, step, "ITEMS", items);
  define_size(p, step, "REPEAT", repeat);
  step->loop_turns = repeat->hi * (run->hi * (step->loop_turns + 1) + 2) + 1; /* around those of compute() */
  finish_sized_step(p, step, size_ceil_div(items, ix_mul(repeat, step->threads)));
}

Step *add_fill_step(Planner *p, const Group *group, Buffer *buffer, Expr value) {
  Axes order = axes_of(&buffer->shape, 0);
  Step *step = new_step(p, group, "map");
  step->threads = grid_threads(p->machine);
  Grid grid;
  Exprs reads = {&value, 1, 1};
  HookBuilder b = begin_grid_hook(p, step, &reads, &reads, &order, &grid);
  hook_store(&b, buffer, axes_position(p->graph, &order), ex_bool(p->graph, true), value);
  finish_grid_step(p, step, grid);
  return step;
}
