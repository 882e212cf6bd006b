#include "ir/verify.h"

#include "base/text.h"
#include "ir/region.h"
#include "ir/rewrite.h"

static void require(const Tensor *t, bool condition, const char *rule) {
  if (!condition) fail(t->graph->ctx, "internal error: node '%s' (%s): %s", t->origin->node, t->origin->op, rule);
}

/* The extents of the variables that an expression of t may use; returns how many. */
static int variables_of(const Tensor *t, const Expr *place, int64_t *extent) {
  int count = 0;
  bool over_updates = t->kind == TENSOR_SCATTER && place != &t->base;
  for (int i = 0; i < t->shape.rank && !over_updates; i++) extent[count++] = t->shape.dim[i];
  if (t->kind == TENSOR_SORT) count--;
  for (int i = 0; i < t->inner.rank && (over_updates || t->kind != TENSOR_SCATTER); i++)
    extent[count++] = t->inner.dim[i];
  return count;
}

static void verify_load(const Tensor *t, Expr load) {
  require(t, region_encloses(load->tensor->region, t->region), "it reads a tensor of another loop or branch");
  if (!ex_is(load_guard(load), 1)) return;
  for (int i = 0; i < load->count - 1; i++)
    require(t, load->arg[i]->hi >= 0 && load->arg[i]->lo < load->tensor->shape.dim[i],
            "an unguarded load lies outside its tensor");
}

static void verify_expr(const Tensor *t, const Expr *place) {
  int64_t extent[AXIS_SLOTS];
  int count = variables_of(t, place, extent);
  for (int i = 0; i < count; i++)
    if (!extent[i]) return;
  Exprs nodes = ex_nodes(*place);
  for (int i = 0; i < nodes.count; i++) {
    Expr e = nodes.at[i];
    require(t, e->graph == t->graph, "an expression belongs to another graph");
    if (e->op == OP_LOAD) verify_load(t, e);
    if (e->op != OP_VAR || (t->kind == TENSOR_ATTENTION && e->slot == SLOT_DOT)) continue;
    require(t, e->type == TYPE_INDEX && e->slot < count, "a variable is not one of its axes");
    require(t, e->hi >= extent[e->slot] - 1, "a variable's range is shorter than its axis");
  }
}

void verify_graph(Graph *graph) {
  Tensors order = graph_needed(graph, NULL, NULL);
  for (int i = 0; i < order.count; i++) {
    Tensor *t = order.at[i];
    Expr *places[TENSOR_EXPRS];
    for (int j = 0, count = tensor_exprs(t, places); j < count; j++) verify_expr(t, places[j]);
    require(t, t->kind != TENSOR_DATA || t->data, "a constant has no data");
    require(t, t->kind != TENSOR_SCATTER || t->serial <= t->inner.rank, "more serial axes than axes");
  }
}
