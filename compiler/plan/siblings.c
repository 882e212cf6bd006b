/* Products of one input with several weights, such as a query, a key and a value, become slices of one product. */
#include "plan/passes.h"

enum { MOST_SIBLINGS = 4, ALIGNMENT = 8 };

typedef struct {
  int axis; /* the one that the weights alone depend on */
  Tensors products;
} Family;

static int weight_axis(const Tensor *t) {
  if (t->kind != TENSOR_CONTRACT || t->constant || !tensor_elements(t) || !reads_only_weights(t->rhs)) return -1;
  uint32_t outer = t->rhs->vars & ((1U << t->shape.rank) - 1);
  if (__builtin_popcount(outer) != 1 || outer & t->lhs->vars) return -1;
  int axis = __builtin_ctz(outer);
  return t->shape.dim[axis] % ALIGNMENT ? -1 : axis;
}

static bool belongs(const Family *family, const Tensor *t, int axis) {
  const Tensor *first = family->products.at[0];
  Shape shape = t->shape;
  shape.dim[axis] = first->shape.dim[axis];
  return axis == family->axis && family->products.count < MOST_SIBLINGS && t->type == first->type &&
         t->rhs->type == first->rhs->type && t->origin->keep_fp32 == first->origin->keep_fp32 &&
         shape_equal(&shape, &first->shape) && shape_equal(&t->inner, &first->inner);
}

static void merge(const Family *family) {
  Tensor *first = family->products.at[0];
  Graph *graph = first->graph;
  int axis = family->axis;
  Shape shape = first->shape;
  for (int i = 1; i < family->products.count; i++) shape.dim[axis] += family->products.at[i]->shape.dim[axis];
  Expr column = ex_var(graph, axis, shape.dim[axis]), weights = ex_like(first->rhs, 0);
  for (int64_t i = 0, start = 0; i < family->products.count; i++) {
    const Tensor *t = family->products.at[i];
    Expr own = ex_bind(t->rhs, axis, ix_add(column, -start));
    weights = ex_guarded(ix_within(column, start, start + t->shape.dim[axis]), own, weights);
    start += t->shape.dim[axis];
  }
  graph->origin = first->origin;
  Axes outer = axes_of(&shape, 0), inner = axes_of(&first->inner, shape.rank), all = axes_join(&outer, &inner);
  Tensor *whole = tensor_contract(first->type, shape, first->inner, first->lhs, tabulate(weights, &all));
  for (int64_t i = 0, start = 0; i < family->products.count; i++) {
    Tensor *t = family->products.at[i];
    Coords at = tensor_coords(t);
    at.at[axis] = ix_add(at.at[axis], start);
    become_map(t, ex_load(whole, at));
    start += t->shape.dim[axis];
  }
}

void merge_siblings(Graph *graph) {
  Tensors live = live_tensors(graph);
  Map by_input = {0};
  Vec(Family *) families = {0};
  for (int i = 0; i < live.count; i++) {
    Tensor *t = live.at[i];
    int axis = weight_axis(t);
    if (axis < 0) continue;
    Family *family = map_get(&by_input, t->lhs);
    if (!family || !belongs(family, t, axis)) {
      family = NEW(graph->ctx, Family);
      family->axis = axis;
      map_put(graph->ctx, &by_input, t->lhs, family);
      PUSH(graph->ctx, families, family);
    }
    PUSH(graph->ctx, family->products, t);
  }
  for (int i = 0; i < families.count; i++)
    if (families.at[i]->products.count > 1) merge(families.at[i]);
}
