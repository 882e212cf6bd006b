#include "fuse/order.h"

#include "ir/constants.h"
#include "ir/counts.h"
#include "ir/order.h"

bool is_weight_or_empty(const Tensor *t) { return !tensor_elements(t) || (t->constant && !better_computed(t)); }

static bool is_leaf(const void *user, const Tensor *t) {
  (void)user;
  return is_weight_or_empty(t);
}

Tensors fusion_order(Graph *graph, const int **levels) {
  Tensors order = graph_needed(graph, is_leaf, NULL);
  *levels = find_levels(graph, &order);
  sort_by_depth(&order);
  sort_by_level(&order, *levels);
  return order;
}
