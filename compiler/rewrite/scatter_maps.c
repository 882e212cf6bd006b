/* Nothing can be fused into a scatter's stores. But where updates replace elements, a function of each element of the
 * result, such as a cast, may as well be one of the base and of the updates. That saves a pass over the result. */
#include "rewrite/passes.h"

/* The one load of a map that is a function of a scatter's elements alone; else NULL. */
static Expr scattered_element(const Tensor *t, const int *readers) {
  if (t->kind != TENSOR_MAP || t->home.whole || t->splice || t->pinned) return NULL;
  Exprs loads = ex_loads(t->body);
  if (loads.count != 1) return NULL;
  Tensor *scatter = loads.at[0]->tensor;
  if (scatter->kind != TENSOR_SCATTER || scatter->combine != COMBINE_REPLACE || readers[scatter->id] != 1) return NULL;
  if (scatter->constant || scatter->region != t->region || scatter->branch != t->branch) return NULL;
  if (!shape_equal(&scatter->shape, &t->shape) || loads.at[0] != ex_load(scatter, tensor_coords(t))) return NULL;
  Expr element = ex_value(t->graph, SLOT_RESULT, loads.at[0]->type);
  return ex_replace(t->body, loads.at[0], element)->vars == element->vars ? loads.at[0] : NULL;
}

static void become_scatter(Tensor *t, Expr element) {
  const Tensor *scatter = element->tensor;
  t->kind = TENSOR_SCATTER;
  t->inner = scatter->inner;
  t->combine = scatter->combine;
  t->serial = scatter->serial;
  t->target = scatter->target;
  t->base = ex_replace(t->body, element, ex_cast(scatter->base, scatter->type));
  t->body = ex_replace(t->body, element, ex_cast(scatter->body, scatter->type));
}

void move_maps_before_scatters(Graph *graph) {
  Tensors live = live_tensors(graph);
  const int *readers = count_readers(graph, &live);
  for (int i = 0; i < live.count; i++) {
    Expr element = scattered_element(live.at[i], readers);
    if (element) become_scatter(live.at[i], element);
  }
}
