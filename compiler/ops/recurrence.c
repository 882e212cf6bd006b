#include "ops/recurrence.h"

#include "ir/print.h"
#include "ir/region.h"

bool are_few_turns(Expr turns) {
  enum { FEW = 4 };
  return ex_is_const(turns) && turns->lo <= FEW;
}

void take_turns(const Recurrence *r) {
  if (are_few_turns(r->turns))
    unroll_turns(r);
  else
    loop_over_turns(r);
}

static Shape stack_shape(int64_t count, const Tensor *row) {
  return shape_join(row->graph->ctx, SHAPE(count), row->shape);
}

/* `what` and `number` name it. */
static void demand_no_change(const Tensor *first, const Tensor *later, const char *what, int number) {
  Graph *graph = first->graph;
  bool same = first->type == later->type && rank_of(first) == rank_of(later);
  for (int i = 0; same && i < rank_of(first); i++) same = demand_equal(size_of(first, i), size_of(later, i));
  if (!same)
    fail(graph->ctx, "%s %d is %s%s in one turn, and %s%s in the next", what, number + 1, type_name(first->type),
         shape_text(graph, first->shape), type_name(later->type), shape_text(graph, later->shape));
}

/* ---- Unrolled ---- */

/* One turn, whose results are dropped, tells the shapes of the rows. */
static void take_no_turn(const Recurrence *r) {
  Graph *graph = r->turns->graph;
  Tensor **carried = NEW_ARRAY(graph->ctx, Tensor *, r->carried_count);
  Tensor **rows = NEW_ARRAY(graph->ctx, Tensor *, r->stack_count);
  for (int i = 0; i < r->carried_count; i++) carried[i] = r->carried[i];
  if (r->stack_count) r->take_turn(r->user, ex_index(graph, 0), carried, rows);
  for (int i = 0; i < r->stack_count; i++) r->stacks[i].rows = zeros(graph, rows[i]->type, stack_shape(0, rows[i]));
}

void unroll_turns(const Recurrence *r) {
  Graph *graph = r->turns->graph;
  int turns = (int)r->turns->lo;
  if (!turns) {
    take_no_turn(r);
    return;
  }
  Tensor ***rows = NEW_ARRAY(graph->ctx, Tensor **, turns);
  for (int turn = 0; turn < turns; turn++) {
    rows[turn] = NEW_ARRAY(graph->ctx, Tensor *, r->stack_count);
    r->take_turn(r->user, ex_index(graph, turn), r->carried, rows[turn]);
  }
  Tensor **parts = NEW_ARRAY(graph->ctx, Tensor *, turns);
  for (int i = 0; i < r->stack_count; i++) {
    for (int turn = 0; turn < turns; turn++) {
      Tensor *row = rows[turn][i];
      demand_no_change(rows[0][i], row, "scan output", i);
      parts[r->stacks[i].backwards ? turns - 1 - turn : turn] = reshaped(row, stack_shape(1, row));
    }
    r->stacks[i].rows = concatenated(parts, turns, 0);
  }
}

/* ---- As a loop ---- */

/* The same tensor, at sizes that are its own or less. */
static Tensor *at_shape(Tensor *t, Shape shape) {
  return shape_equal(&t->shape, &shape) ? t : tensor_map(t->type, shape, ex_load(t, coords_over(t->graph, shape)));
}

void loop_over_turns(const Recurrence *r) {
  Context *ctx = r->turns->graph->ctx;
  if (r->turns->hi > MAX_TURNS)
    fail(ctx, "the loop may take %lld turns; the limit is %d", (long long)r->turns->hi, MAX_TURNS);
  Expr most_turns = r->turns->counted ? ex_index(r->turns->graph, r->turns->hi) : r->turns;
  Region *region = begin_region(r->turns->graph, most_turns);
  if (r->turns->counted) limit_turns(region, r->turns);
  Carried *carried = NEW_ARRAY(ctx, Carried, r->carried_count);
  Tensor **values = NEW_ARRAY(ctx, Tensor *, r->carried_count), **rows = NEW_ARRAY(ctx, Tensor *, r->stack_count);
  for (int i = 0; i < r->carried_count; i++) {
    carried[i] = carry(region, r->carried[i]);
    values[i] = carried[i].value;
  }

  r->take_turn(r->user, region->turn, values, rows);
  for (int i = 0; i < r->carried_count; i++) {
    demand_no_change(r->carried[i], values[i], "carried value", i);
    carry_on(region, carried[i], at_shape(values[i], r->carried[i]->shape));
  }
  for (int i = 0; i < r->stack_count; i++) {
    Expr place = r->stacks[i].backwards ? turn_from_end(r->turns, region->turn) : region->turn;
    r->stacks[i].rows = stack_rows(region, rows[i], place);
  }
  end_region(region);

  for (int i = 0; i < r->stack_count; i++)
    r->stacks[i].rows = at_shape(r->stacks[i].rows, shape_with_size(r->stacks[i].rows->shape, 0, r->turns));
  for (int i = 0; i < r->carried_count; i++) r->carried[i] = carried_after(carried[i], r->turns);
}
