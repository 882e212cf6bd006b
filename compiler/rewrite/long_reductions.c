/* A very long reduction gets two levels, which keeps every core busy when there are few rows, and a float sum accurate.
 */
#include "rewrite/passes.h"

static void split_reduction(Tensor *t) {
  enum { CHUNK = 4096 };
  Graph *graph = t->graph;
  Type type = value_type(t->type);
  Axes inner = axes_of(&t->inner, t->shape.rank);
  int64_t length = axes_size(&inner), chunks = ceil_div(length, CHUNK);
  Shape shape = t->shape;
  shape_append(graph->ctx, &shape, chunks);
  Expr position = ix_mul(ex_var(graph, t->shape.rank, chunks), CHUNK);
  position = ex_add(position, ex_var(graph, shape.rank, CHUNK));
  Bindings bindings = {0};
  bind_axes(&bindings, &inner, position);
  Expr term = t->body ? t->body : ex_mul(ex_cast(t->lhs, type), ex_cast(t->rhs, type));
  term = ex_substitute(term, &bindings);
  term = ex_guarded(ix_below(position, length), term, ex_identity(graph, t->combine, type));
  graph->origin = t->origin;
  t->body = ex_load(tensor_reduce(type, shape, SHAPE(CHUNK), t->combine, term), coords_of(graph, &shape, 0));
  t->kind = TENSOR_REDUCE;
  t->inner = SHAPE(chunks);
  t->lhs = t->rhs = NULL;
}

void split_long_reductions(Graph *graph) {
  enum { LONG = 1 << 16, FEW_ROWS = 64 };
  Tensors live = live_tensors(graph);
  for (int i = 0; i < live.count; i++) {
    Tensor *t = live.at[i];
    bool reduces = t->kind == TENSOR_REDUCE || (t->kind == TENSOR_CONTRACT && tensor_elements(t) < FEW_ROWS);
    if (reduces && !t->constant && shape_elements(&t->inner) > LONG && t->shape.rank < MAX_RANK) split_reduction(t);
  }
}
