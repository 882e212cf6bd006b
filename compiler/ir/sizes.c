#include "ir/sizes.h"

#include "ir/counts.h"
#include "ir/intern.h"
#include "ir/print.h"
#include "ir/region.h"
#include "ir/rewrite.h"
#include "ir/staircase.h"

/* The leaf counts steps, so that index algebra sees which constants divide the size. */
Expr add_dimension_from(Graph *graph, const char *name, SizeRange range, LeastSize least) {
  Scalar number = {.i = graph->dimensions.count};
  Expr steps = intern(graph, OP_DIM, TYPE_INDEX, number, least.value / range.step, range.max / range.step, 0, NULL);
  Expr size = ix_add(ix_mul(steps, range.step), range.min % range.step);
  PUSH(graph->ctx, graph->dimensions, (Dimension){name, range, steps, size});
  if (least.value == range.min) return size;

  /* Not through demand(), which would find it proved by the leaf's own range. */
  Expr enough = intern_binary(OP_LE, TYPE_BOOL, ex_index(graph, least.value), size);
  PUSH(graph->ctx, graph->demands, (Demand){.relation = enough, .origin = least.origin});
  return size;
}

Expr add_dimension(Graph *graph, const char *name, SizeRange range) {
  return add_dimension_from(graph, name, range, (LeastSize){.value = range.min});
}

const Dimension *find_dimension(const Graph *graph, const char *name) {
  for (int i = 0; i < graph->dimensions.count; i++)
    if (!strcmp(graph->dimensions.at[i].name, name)) return &graph->dimensions.at[i];
  return NULL;
}

bool graph_is_ranged(const Graph *graph) {
  for (int i = 0; i < graph->dimensions.count; i++)
    if (graph->dimensions.at[i].size->ranged) return true;
  return false;
}

void shape_set_size(Shape *shape, int axis, Expr size) {
  CHECK(size->graph->ctx, size->is_size && size->type == TYPE_INDEX);
  size = as_staircase(size);
  shape->dim[axis] = size_bound(size);
  shape->size[axis] = ex_is_const(size) ? NULL : size;
}

void shape_append_size(Shape *shape, Expr size) {
  shape_append(size->graph->ctx, shape, 0);
  shape_set_size(shape, shape->rank - 1, size);
}

Expr shape_count(Graph *graph, const Shape *shape) {
  if (!shape_is_ranged(shape)) return ex_index(graph, shape_elements(shape));
  Expr count = ex_index(graph, 1);
  for (int i = 0; i < shape->rank; i++) count = ex_mul(count, shape_size(graph, shape, i));
  return count;
}

Shape shape_of_sizes(const Expr *sizes, int rank) {
  Shape shape = {.rank = rank};
  for (int i = 0; i < rank; i++) shape_set_size(&shape, i, sizes[i]);
  return shape;
}

/* ---- Demands ---- */

/* An inequality that is linear in a turn holds in all turns if it does in the first and the last. */
static Expr in_every_turn(Expr relation) {
  Graph *graph = relation->graph;
  if (!relation->has_turn) return relation;
  Expr turn = relation, step = NULL;
  while (turn->op != OP_TURN) turn = turn->arg[0]->has_turn ? turn->arg[0] : turn->arg[turn->arg[1]->has_turn ? 1 : 2];
  if (relation->op == OP_LT || relation->op == OP_LE)
    step = step_along_turn(ex_sub(relation->arg[0], relation->arg[1]), turn);
  if (!step) fail(graph->ctx, "a size changes from one turn of the loop to the next");
  Expr count = turn->region->count;
  Expr first = ex_replace(relation, turn, ex_index(graph, 0)), last = ex_replace(relation, turn, ix_add(count, -1));
  return ex_or(ix_below(count, 1), ex_and(in_every_turn(first), in_every_turn(last)));
}

static bool add_demand(Demand wanted) {
  Graph *graph = wanted.relation->graph;
  if (ex_is_const(wanted.relation)) return wanted.relation->value.i;
  CHECK(graph->ctx, wanted.relation->is_size);
  if (wanted.relation->has_turn) return demand(in_every_turn(wanted.relation));
  if (graph->origin->branch) wanted.relation = ex_or(ex_not(graph->origin->branch->taken), wanted.relation);
  bool counted = wanted.relation->counted;
  Demands *list = counted ? &graph->checks : &graph->demands;
  for (int i = 0; i < list->count; i++)
    if (list->at[i].relation == wanted.relation) return true;
  if (!counted && wanted.left && wanted.left->counted) wanted.left = wanted.right = NULL; /* the counts cancel */
  wanted.origin = graph->origin;
  PUSH(graph->ctx, *list, wanted);
  return true;
}

bool demand(Expr relation) { return add_demand((Demand){.relation = relation}); }

bool demand_equal(Expr a, Expr b) {
  Expr relation = ex_eq(ex_sub(a, b), ex_index(a->graph, 0));
  return add_demand((Demand){.relation = relation, .left = a, .right = b});
}

const char *demand_string(const Demand *demand) {
  Text text = {.ctx = demand->relation->graph->ctx};
  if (*demand->origin->op)
    text_printf(&text, "node '%s' (%s) needs ", demand->origin->node, demand->origin->op);
  else
    text_printf(&text, "an input needs ");
  print_expr(&text, demand->left ? demand->left : demand->relation);
  if (demand->left) {
    text_printf(&text, " to equal ");
    print_expr(&text, demand->right);
  }
  return text_string(&text);
}

Expr ex_at_largest(Expr e) {
  const Graph *graph = e->graph;
  e = with_counts_at(e, COUNTS_AT_BOUNDS);
  for (int i = 0; i < graph->dimensions.count && e->ranged; i++) {
    Expr steps = graph->dimensions.at[i].steps;
    if (steps->op == OP_DIM) e = ex_replace(e, steps, ex_index(e->graph, steps->hi));
  }
  return e;
}
