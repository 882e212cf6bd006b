#include "ops/recurrence.h"

#include "ir/eval.h"
#include "ir/print.h"
#include "ir/region.h"

/* A few turns are better unrolled: their steps fuse with what is around them, and their first values fold. */
void take_turns(Recurrence *r) {
  enum { FEW = 4 };
  if (ex_is_const(r->turns) && r->turns->lo <= FEW)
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
  if (!r->stack_count) return;
  Graph before = *graph;
  Region *region =
      begin_region(graph, ex_index(graph, 2)); /* for a turn that is no constant, which nothing would hold */
  r->take_turn(r->user, region->turn, carried, rows);
  end_region(region);
  graph->demands.count = before.demands.count;
  for (int i = 0; i < r->stack_count; i++) r->stacks[i].rows = zeros(graph, rows[i]->type, stack_shape(0, rows[i]));
}

Tensor *stack_of(Tensor *const *rows, int count) {
  Tensor **parts = NEW_ARRAY(rows[0]->graph->ctx, Tensor *, count);
  for (int i = 0; i < count; i++) parts[i] = reshaped(rows[i], stack_shape(1, rows[i]));
  return concatenated(parts, count, 0);
}

static bool ends_unrolled(const Recurrence *r) {
  if (!r->goes_on) return false;
  if (!r->goes_on->constant) fail(r->turns->graph->ctx, "the data decides whether the loop goes on");
  return !element_get(TYPE_BOOL, evaluate(r->goes_on), 0).i;
}

void unroll_turns(Recurrence *r) {
  Graph *graph = r->turns->graph;
  if (ex_is(r->turns, 0)) {
    take_no_turn(r);
    return;
  }
  Vec(Tensor **) rows = {0}; /* by turn */
  do {
    if (rows.count == MAX_UNROLLED_TURNS) fail(graph->ctx, "the loop has more than %d turns", MAX_UNROLLED_TURNS);
    PUSH(graph->ctx, rows, NEW_ARRAY(graph->ctx, Tensor *, r->stack_count));
    r->take_turn(r->user, ex_index(graph, rows.count - 1), r->carried, rows.at[rows.count - 1]);
  } while (rows.count < r->turns->lo && !ends_unrolled(r));
  r->turns = ex_index(graph, rows.count);

  Tensor **own = NEW_ARRAY(graph->ctx, Tensor *, rows.count);
  for (int i = 0; i < r->stack_count; i++) {
    for (int turn = 0; turn < rows.count; turn++) {
      demand_no_change(rows.at[0][i], rows.at[turn][i], "scan output", i);
      own[r->stacks[i].backwards ? rows.count - 1 - turn : turn] = rows.at[turn][i];
    }
    r->stacks[i].rows = stack_of(own, rows.count);
  }
}

/* ---- As a loop ---- */

/* The same tensor, at sizes that are demanded to be its own. */
static Tensor *at_shape(Tensor *t, Shape shape) {
  return shape_equal(&t->shape, &shape) ? t : tensor_map(t->type, shape, ex_load(t, coords_over(t->graph, shape)));
}

/* Returns the store of a limit that `goes_on` lowers, which is empty if there is none. */
static Carried set_limit(const Recurrence *r, Region *region) {
  Expr limit = r->limit ? r->limit : r->turns;
  if (!r->goes_on) {
    if (r->limit || r->turns->counted) limit_turns(region, limit);
    return (Carried){0};
  }
  Carried carried = carry_limit(region, limit);
  Expr next =
      ex_select(load_scalar(r->goes_on), load_scalar(carried.value), ex_cast(ix_add(region->turn, 1), TYPE_I32));
  carry_on(region, carried, tensor_map(TYPE_I32, (Shape){0}, next));
  return carried;
}

void loop_over_turns(Recurrence *r) {
  Context *ctx = r->turns->graph->ctx;
  if (r->turns->hi > MAX_TURNS)
    fail(ctx, "the loop may take %lld turns; the limit is %d", (long long)r->turns->hi, MAX_TURNS);
  Region *region = begin_region(r->turns->graph, r->turns);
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
  Carried limit = set_limit(r, region);
  end_region(region);

  if (limit.store) r->limit = ex_cast(load_scalar(carried_after(limit, region->turns)), TYPE_INDEX);
  Expr taken = r->limit ? r->limit : r->turns;
  for (int i = 0; i < r->carried_count; i++) r->carried[i] = carried_after(carried[i], taken);
}
