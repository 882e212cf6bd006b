#include "fuse/order.h"

#include "ir/constants.h"
#include "ir/order.h"

bool is_weight_or_empty(const Tensor *t) { return !tensor_elements(t) || (t->constant && !better_computed(t)); }

static bool is_leaf(const void *user, const Tensor *t) {
  (void)user;
  return is_weight_or_empty(t);
}

Tensors fusion_order(Graph *graph) {
  Tensors order = graph_needed(graph, is_leaf, NULL);
  sort_by_depth(&order);
  return order;
}
