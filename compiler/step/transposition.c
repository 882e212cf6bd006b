#include "step/transposition.h"

#include "memory/address.h"
#include "step/grid.h"
#include "step/work.h"

/* The largest of which each core has one; or 0 if that would be too small to make runs of memory both ways. */
static int64_t choose_block_area(const Machine *machine, int64_t elements) {
  enum { FEWEST_AN_ITEM = 8, MOST_AN_ITEM = 32, BYTES_AN_ELEMENT = 8 /* with as much again for padding */ };
  int64_t threads = grid_threads(machine);
  int64_t area = min_i64(threads * MOST_AN_ITEM, machine->local_memory / BYTES_AN_ELEMENT);
  while (area * machine->cores > elements) area /= 2;
  return area >= threads * FEWEST_AN_ITEM ? area : 0;
}

static const Tensor *only_result(const Planner *p, const Group *group) {
  const Tensor *result = NULL;
  for (int i = 0; i < group->members.count; i++) {
    if (!fused(p->fusion, group->members.at[i])->stored) continue;
    if (result) return NULL;
    result = group->members.at[i];
  }
  return result;
}

/* The rows end with the axis along which the address counts ones. False if that is the last one, or none. */
static bool split_axes(Transposition *q, Expr address, const Axes *order) {
  int end = order->count;
  while (end && stride_along(address, order, order->at[end - 1]) != 1) end--;
  if (!end || end == order->count) return false;
  q->columns = axes_trailing(order, order->count - end);
  Axes outer = axes_among(order, ~axes_slots(&q->columns));
  for (int first = end - 1; first >= 0; first--) {
    if (stride_along(address, order, order->at[first]) != (double)axes_size(&q->rows)) break;
    q->rows = axes_trailing(&outer, end - first);
  }
  q->batch = axes_among(&outer, ~axes_slots(&q->rows));
  return has_slot(address->vars, axes_last(order).slot);
}

/* A plain map does better on those: each load of a warp is still a few runs, and it stores whole vectors. */
static bool gathers_short_rows(const Transposition *q) {
  enum { SHORT_ROW = 16, VECTOR = 4 };
  return axes_size(&q->columns) <= SHORT_ROW && axes_size(&q->columns) % VECTOR == 0;
}

static bool reads_transposed(const Planner *p, const Transposition *q, Expr e, const Axes *order) {
  Exprs loads = ex_loads(e);
  for (int i = 0; i < loads.count; i++) {
    Expr address = main_address(p->memory, &(Exprs){&loads.at[i], 1, 1}, order);
    if (stride_along(address, order, axes_last(&q->rows)) == 1 && address->vars & axes_slots(&q->columns)) return true;
  }
  return false;
}

static Expr with_loaded(Expr value, Expr loaded) {
  return ex_replace(value, loaded, ex_value(value->graph, SLOT_RESULT, loaded->type));
}

/* The first part of the value that leaves the rest nothing transposed to read; or NULL. */
static Expr find_loaded(const Planner *p, const Transposition *q, Expr value, const Axes *order) {
  Exprs nodes = ex_nodes(value);
  for (int i = 0; i < nodes.count; i++) {
    Expr e = nodes.at[i];
    if (e->loads && sums_in_vectors(e->type) && !reads_transposed(p, q, with_loaded(value, e), order)) return e;
  }
  return NULL;
}

const Transposition *transposition_of(Planner *p, const Group *group, const Axes *order) {
  const Machine *machine = p->machine;
  if (machine->cpu || machine->slow_local_memory || axes_are_ranged(order)) return NULL;
  int64_t area = choose_block_area(machine, axes_size(order));
  if (!area) return NULL;
  Transposition *q = KEEP(p->ctx, Transposition, .result = only_result(p, group), .area = area);
  if (!q->result) return NULL;
  Expr value = fused(p->fusion, q->result)->value;
  Expr address = main_address(p->memory, &(Exprs){&value, 1, 1}, order);
  if (!address || address->loads || !split_axes(q, address, order)) return NULL;
  if (gathers_short_rows(q)) return NULL;
  q->loaded = find_loaded(p, q, value, order);
  if (!q->loaded) return NULL;
  q->rest = with_loaded(value, q->loaded);
  return q;
}
