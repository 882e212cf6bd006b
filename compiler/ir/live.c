#include "ir/live.h"

static bool is_constant(const void *user, const Tensor *t) {
  (void)user;
  return t->constant || !tensor_elements(t);
}

Tensors live_tensors(Graph *graph) { return graph_needed(graph, is_constant, NULL); }

int *count_readers(Graph *graph, const Tensors *live) {
  int *readers = NEW_ARRAY(graph->ctx, int, graph->tensors.count);
  Tensor **last = NEW_ARRAY(graph->ctx, Tensor *, graph->tensors.count);
  Tensors results = graph_results(graph);
  for (int i = 0; i < results.count; i++) readers[results.at[i]->id]++;
  for (int i = 0; i < live->count; i++) {
    Exprs loads = tensor_loads(live->at[i]);
    for (int j = 0; j < loads.count; j++) {
      int id = loads.at[j]->tensor->id;
      readers[id] += last[id] != live->at[i];
      last[id] = live->at[i];
    }
  }
  return readers;
}
