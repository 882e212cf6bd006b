/* Products of one input with several weights, such as a query, a key and a value, become slices of one product. */
#include "rewrite/passes.h"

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

/* A tensor with just the values that a product multiplies by, in any order; or NULL. */
static Tensor *weight_of(const Tensor *product) {
  Expr own = product->rhs, source = without_views(own);
  if (own->op != OP_LOAD) return NULL;
  bool is_all_of_source = source->op == OP_LOAD && tensor_elements(source->tensor) == tensor_elements(own->tensor);
  return is_all_of_source ? source->tensor : own->tensor;
}

static bool has_tiny_weight(const Tensor *product) {
  Tensor *weight = weight_of(product);
  if (!weight || weight->type != TYPE_F32 || better_computed(weight)) return false;
  return is_tiny_weight(largest_finite_element(weight));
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
