/* Products of one input with several weights, such as a query, a key and a value, become slices of one product. */
#include "ir/eval.h"
#include "rewrite/passes.h"
#include <math.h>

enum { MOST_SIBLINGS = 4, ALIGNMENT = 8 };

typedef struct {
  int axis; /* the one that the weights alone depend on */
  Tensors products;
} Siblings;

int weight_axis(const Tensor *t) {
  if (t->kind != TENSOR_CONTRACT || t->constant || !tensor_elements(t) || !reads_only_weights(t->rhs)) return -1;
  Slots outer = t->rhs->vars & slots_below(t->shape.rank);
  if (__builtin_popcountll(outer) != 1 || outer & t->lhs->vars) return -1;
  int axis = __builtin_ctzll(outer);
  return t->shape.dim[axis] % ALIGNMENT ? -1 : axis;
}

static bool belongs(const Siblings *siblings, const Tensor *t, int axis) {
  const Tensor *first = siblings->products.at[0];
  Shape shape = t->shape;
  shape.dim[axis] = first->shape.dim[axis];
  return axis == siblings->axis && siblings->products.count < MOST_SIBLINGS && t->type == first->type &&
         t->region == first->region && t->branch == first->branch && t->rhs->type == first->rhs->type &&
         t->origin->keep_fp32 == first->origin->keep_fp32 && shape_equal(&shape, &first->shape) &&
         shape_equal(&t->inner, &first->inner);
}

static bool has_tiny_weight(const Tensor *product) {
  Expr load = without_views(product->rhs);
  if (load->op != OP_LOAD || load->tensor->type != TYPE_F32 || better_computed(load->tensor)) return false;
  Tensor *weight = load->tensor;
  void *block = weight->data ? NULL : evaluate_block(weight);
  const void *data = block ? block : weight->data;
  int64_t tiny = 0;
  while (tiny < tensor_elements(weight) && fabs(element_get(TYPE_F32, data, tiny).f) < TINY_WEIGHT) tiny++;
  release_block(weight->graph->ctx, block);
  return tiny == tensor_elements(weight);
}

/* Alone, such a weight stays in float; beside an ordinary one it would not. */
static void leave_out_tiny(Tensors *products) {
  int kept = 0;
  for (int i = 0; i < products->count; i++)
    if (!has_tiny_weight(products->at[i])) products->at[kept++] = products->at[i];
  products->count = kept;
}

static void merge(const Siblings *siblings) {
  Tensor *first = siblings->products.at[0];
  Graph *graph = first->graph;
  int axis = siblings->axis;
  Shape shape = first->shape;
  for (int i = 1; i < siblings->products.count; i++) shape.dim[axis] += siblings->products.at[i]->shape.dim[axis];
  Expr column = ex_var(graph, axis, shape.dim[axis]), weights = ex_like(first->rhs, 0);
  for (int64_t i = 0, start = 0; i < siblings->products.count; i++) {
    const Tensor *t = siblings->products.at[i];
    Expr own = ex_bind(t->rhs, axis, ix_add(column, -start));
    weights = ex_guarded(ix_within(column, start, start + t->shape.dim[axis]), own, weights);
    start += t->shape.dim[axis];
  }
  graph->origin = first->origin;
  Axes outer = axes_of(&shape, 0), inner = axes_of(&first->inner, shape.rank), all = axes_join(&outer, &inner);
  Tensor *whole = tensor_contract(first->type, shape, first->inner, first->lhs, tabulate(weights, &all));
  for (int64_t i = 0, start = 0; i < siblings->products.count; i++) {
    Tensor *t = siblings->products.at[i];
    Coords at = tensor_coords(t);
    at.at[axis] = ix_add(at.at[axis], start);
    become_map(t, ex_load(whole, at));
    start += t->shape.dim[axis];
  }
}

void merge_siblings(Graph *graph) {
  Tensors live = live_tensors(graph);
  Map by_input = {0};
  Vec(Siblings *) sets = {0};
  for (int i = 0; i < live.count; i++) {
    Tensor *t = live.at[i];
    int axis = weight_axis(t);
    if (axis < 0) continue;
    Siblings *siblings = map_get(&by_input, t->lhs);
    if (!siblings || !belongs(siblings, t, axis)) {
      siblings = NEW(graph->ctx, Siblings);
      siblings->axis = axis;
      map_put(graph->ctx, &by_input, t->lhs, siblings);
      PUSH(graph->ctx, sets, siblings);
    }
    PUSH(graph->ctx, siblings->products, t);
  }
  for (int i = 0; i < sets.count; i++) {
    if (graph->fp16 && sets.at[i]->products.count > 1) leave_out_tiny(&sets.at[i]->products);
    if (sets.at[i]->products.count > 1) merge(sets.at[i]);
  }
}
