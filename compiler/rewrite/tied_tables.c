/* An exporter may give a language model's embedding as the transpose of its output projection. Looked up in the
 * projection itself, it needs no copy of its own; step/tied_weights.c then finds the two. */
#include "rewrite/passes.h"

static Expr look_up_in_weight(void *user, Expr load) {
  const Map *weights = user;
  Tensor *view = load->tensor;
  if (!view->constant || view->shape.rank != 2 || !(load->arg[0]->loads || load->arg[1]->loads)) return load;
  Expr source = without_views(ex_load(view, tensor_coords(view)));
  return source->op == OP_LOAD && source->tensor != view && map_get(weights, source->tensor) ? without_views(load)
                                                                                             : load;
}

void tie_tables(Graph *graph) {
  Tensors live = live_tensors(graph);
  Map weights = {0};
  for (int i = 0; i < live.count; i++) {
    const Tensor *t = live.at[i];
    Expr weight = t->kind == TENSOR_CONTRACT && !t->constant ? without_views(t->rhs) : NULL;
    if (weight && weight->op == OP_LOAD && weight->tensor->shape.rank == 2)
      map_put(graph->ctx, &weights, weight->tensor, t);
  }
  for (int i = 0; i < live.count; i++) {
    Tensor *t = live.at[i];
    if (t->kind == TENSOR_MAP && !t->constant) t->body = ex_map_loads(t->body, look_up_in_weight, &weights);
  }
  map_release(graph->ctx, &weights);
}
