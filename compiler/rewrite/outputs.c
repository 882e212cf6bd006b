/* Each output has a buffer of its own, which some kernel must write. */
#include "rewrite/passes.h"

void separate_outputs(Graph *graph) {
  Map taken = {0};
  for (int i = 0; i < graph->outputs.count; i++) {
    Port *port = &graph->outputs.at[i];
    Tensor *t = port->tensor;
    if (t->constant || t->kind == TENSOR_INPUT || map_get(&taken, t)) {
      graph->origin = t->origin;
      port->tensor = tensor_map(t->type, t->shape, ex_load(t, tensor_coords(t)));
      port->tensor->constant = false;
      port->tensor->name = port->name;
    }
    map_put(graph->ctx, &taken, t, t);
  }
}
