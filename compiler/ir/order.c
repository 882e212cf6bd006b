/* A region is ranked as if it were one tensor, and then its own tensors are sorted among themselves. */
#include "ir/order.h"

#include "ir/region.h"
#include "ir/rewrite.h"
#include <stdlib.h>

/* Shared by all the tensors of a nested region. */
typedef struct {
  Region *nested; /* NULL for a single tensor */
  int depth, first_place;
} Rank;

typedef struct {
  Tensor *tensor;
  Rank *rank;
  int place;
  Exprs loads;
} Ranked;

static int compare_ranked(const void *left, const void *right) {
  const Ranked *a = left, *b = right;
  if (a->rank == b->rank) return a->place - b->place;
  if (a->rank->depth != b->rank->depth) return a->rank->depth - b->rank->depth;
  if (!a->rank->nested != !b->rank->nested) return a->rank->nested ? 1 : -1;
  return a->rank->first_place - b->rank->first_place;
}

static bool deepen(Rank *rank, int depth) {
  if (depth <= rank->depth) return false;
  rank->depth = depth;
  return true;
}

/* Returns whether a region or a part went deeper. What depends on those may come before them in the list. */
static bool deepen_all(const Ranked *ranked, int count, const Map *ranks) {
  bool stale = false;
  for (const Ranked *r = ranked; r < ranked + count; r++) {
    int own = !r->rank->nested && tensor_needs_kernel(r->tensor) && !r->tensor->constant;
    bool deeper = deepen(r->rank, own);
    for (int i = 0; i < r->loads.count; i++) {
      const Rank *operand = map_get(ranks, r->loads.at[i]->tensor);
      if (!operand || operand == r->rank) continue;
      deeper |= deepen(r->rank, operand->depth + own + (operand->nested != NULL));
    }
    for (int i = 0; r->rank->nested && i < r->rank->nested->entries.count; i++) {
      const Rank *entry = map_get(ranks, r->rank->nested->entries.at[i]);
      if (entry) deeper |= deepen(r->rank, entry->depth);
    }
    stale |= deeper && (r->rank->nested || is_store_part(r->tensor));
  }
  return stale;
}

/* Nothing in the turn reads those, and side by side they can share a step. */
static bool ends_a_turn(const Region *region, const Tensor *t) {
  return t->region == region && is_store_part(t) && t->home.whole->region != region;
}

static void sort_region(const Region *region, Tensor **tensors, int count) {
  Context *ctx = tensors[0]->graph->ctx;
  Ranked *ranked = NEW_ARRAY(ctx, Ranked, count);
  Map ranks = {0}; /* by tensor, and by nested region */
  for (int i = 0; i < count; i++) {
    Region *nested = region_below(region, tensors[i]->region);
    Rank *rank = nested ? map_get(&ranks, nested) : NULL;
    if (!rank) rank = KEEP(ctx, Rank, nested, 0, i);
    if (nested) map_put(ctx, &ranks, nested, rank);
    map_put(ctx, &ranks, tensors[i], rank);
    ranked[i] = (Ranked){tensors[i], rank, i, tensor_loads(tensors[i])};
  }
  while (deepen_all(ranked, count, &ranks)) continue;
  map_release(ctx, &ranks);
  for (int i = 0; i < count; i++)
    if (tensors[i]->home.comes_last || ends_a_turn(region, tensors[i])) ranked[i].rank->depth = INT32_MAX;

  qsort(ranked, (size_t)count, sizeof *ranked, compare_ranked);
  for (int i = 0; i < count; i++) tensors[i] = ranked[i].tensor;
  for (int first = 0, end = 0; first < count; first = end) {
    while (end < count && ranked[end].rank == ranked[first].rank) end++;
    if (ranked[first].rank->nested) sort_region(ranked[first].rank->nested, tensors + first, end - first);
  }
}

void sort_by_depth(Tensors *order) {
  if (order->count) sort_region(NULL, order->at, order->count);
}
