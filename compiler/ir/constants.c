#include "ir/constants.h"

#include "base/mapping.h"
#include "ir/eval.h"
#include <math.h>

static const double TINY_WEIGHT = 0x1p-12; /* 4 times the least normal half */

float largest_finite(const void *floats, int64_t count) {
  const UnalignedFloat *values = floats;
  float largest = 0;
  for (int64_t i = 0; i < count; i++)
    if (isfinite(values[i]) && fabsf(values[i]) > fabsf(largest)) largest = values[i];
  return largest;
}

float largest_finite_element(Tensor *t) {
  float *block = t->data ? NULL : evaluate_block(t);
  float largest = largest_finite(block ? block : t->data, tensor_elements(t));
  release_block(t->graph->ctx, block);
  note_bytes_read(t->graph->ctx, tensor_bytes(t));
  return largest;
}

bool is_tiny_weight(double largest) { return largest != 0 && fabs(largest) < TINY_WEIGHT; }

/* The bytes that a constant is made from, looking through at most *budget maps, and none that is costly to compute. */
static int64_t source_bytes(const Tensor *t, int *budget) {
  if (t->kind != TENSOR_MAP || t->pinned || --*budget < 0) return tensor_bytes(t);
  int64_t bytes = 0;
  Exprs nodes = ex_nodes(t->body);
  for (int i = 0; i < nodes.count; i++) {
    if (nodes.at[i]->op == OP_LOAD) bytes += source_bytes(nodes.at[i]->tensor, budget);
    if (op_cost(nodes.at[i]->op) >= op_cost(OP_EXP)) return tensor_bytes(t);
  }
  return min_i64(bytes, tensor_bytes(t));
}

bool better_computed(const Tensor *constant) {
  enum { SMALL_BYTES = 4096, MOST_MAPS = 12 };
  int budget = MOST_MAPS;
  if (constant->pinned || tensor_bytes(constant) <= SMALL_BYTES) return false;
  int64_t saving = type_size(constant->type) == 1 ? 2 : 3; /* a half made a float is not worth unpacking */
  return saving * source_bytes(constant, &budget) <= tensor_bytes(constant);
}

bool reads_only_weights(Expr e) {
  if (e->ranged) return false;
  Exprs loads = ex_loads(e);
  for (int i = 0; i < loads.count; i++)
    if (!loads.at[i]->tensor->constant || better_computed(loads.at[i]->tensor)) return false;
  return true;
}

Expr tabulate(Expr e, const Axes *axes) {
  Graph *graph = e->graph;
  Axes used = axes_among(axes, e->vars);
  Shape shape = {0};
  Coords at = {.rank = used.count};
  Bindings bindings = {0};
  for (int i = 0; i < used.count; i++) {
    shape_append(graph->ctx, &shape, used.at[i].extent);
    at.at[i] = ex_var(graph, used.at[i].slot, used.at[i].extent);
    bindings.of[used.at[i].slot] = ex_var(graph, i, used.at[i].extent);
  }
  Exprs loads = ex_loads(e);
  bool halves = loads.count && e->type == TYPE_F32;
  for (int i = 0; i < loads.count; i++) halves &= loads.at[i]->tensor->type == TYPE_F16;
  Tensor *table = tensor_map(halves ? TYPE_F16 : e->type, shape, ex_substitute(e, &bindings));
  table->pinned = true;
  if (loads.count) table->name = loads.at[0]->tensor->name;
  return ex_load(table, at);
}

Expr without_views(Expr e) {
  while (e->op == OP_LOAD && e->tensor->constant && e->tensor->kind == TENSOR_MAP && e->tensor->body->op == OP_LOAD &&
         e->tensor->body->tensor->type == e->tensor->type)
    e = ex_inline(e);
  return e;
}
