#include "fuse/order.h"

#include "ir/constants.h"
#include <stdlib.h>

bool is_weight_or_empty(const Tensor *t) { return !tensor_elements(t) || (t->constant && !better_computed(t)); }

static bool is_leaf(const void *user, const Tensor *t) {
  (void)user;
  return is_weight_or_empty(t);
}

typedef struct {
  Tensor *tensor;
  int depth, place;
} Ranked;

static int compare_ranked(const void *left, const void *right) {
  const Ranked *a = left, *b = right;
  return a->depth != b->depth ? a->depth - b->depth : a->place - b->place;
}

Tensors fusion_order(Graph *graph) {
  Tensors order = graph_needed(graph, is_leaf, NULL);
  int *depth = NEW_ARRAY(graph->ctx, int, graph->tensors.count);
  Ranked *ranked = NEW_ARRAY(graph->ctx, Ranked, order.count);
  for (int i = 0; i < order.count; i++) {
    Tensor *t = order.at[i];
    Exprs loads = tensor_loads(t);
    for (int j = 0; j < loads.count; j++)
      if (depth[loads.at[j]->tensor->id] > depth[t->id]) depth[t->id] = depth[loads.at[j]->tensor->id];
    depth[t->id] += tensor_needs_kernel(t) && !t->constant;
    ranked[i] = (Ranked){t, t->home.comes_last ? order.count : depth[t->id], i};
  }
  qsort(ranked, (size_t)order.count, sizeof *ranked, compare_ranked);
  for (int i = 0; i < order.count; i++) order.at[i] = ranked[i].tensor;
  return order;
}
