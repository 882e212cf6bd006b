#include "ir/counts.h"

#include "base/text.h"
#include "ir/intern.h"
#include "ir/region.h"
#include "ir/rewrite.h"

static const char *name_count(const Graph *graph) {
  int earlier = 0;
  for (int i = 0; i < graph->counts.count; i++) earlier += graph->counts.at[i].value->origin == graph->origin;
  const char *node = graph->origin->node;
  return earlier ? format(graph->ctx, "count(%s, %d)", node, earlier + 1) : format(graph->ctx, "count(%s)", node);
}

Expr count_in_any_run(Expr value, int64_t least) {
  const Branch *branch = value->graph->origin->branch;
  return ex_cast(branch ? ex_guarded(branch->taken, value, ex_index(value->graph, least)) : value, TYPE_I64);
}

Expr add_count(Expr value, int64_t least, Expr limit) {
  Graph *graph = value->graph;
  CHECK(graph->ctx, !value->vars && limit->is_size && least <= limit->hi && limit->hi <= INT32_MAX);
  Count count = {name_count(graph), .limit = with_counts_at(limit, COUNTS_AT_LIMITS)};
  count.value = tensor_map(TYPE_I64, (Shape){0}, count_in_any_run(value, least));
  count.value->branch = NULL;
  if (count.value->region && !count.value->region->takes_counts)
    fail(graph->ctx, "the data decides a size inside the loop or branch of node '%s', which is not supported",
         count.value->region->origin->node);
  count.leaf = intern(graph, OP_COUNT, TYPE_INDEX, (Scalar){.i = graph->counts.count}, least, limit->hi, 0, NULL);
  PUSH(graph->ctx, graph->counts, count);
  return count.leaf;
}

static Expr count_at(Expr leaf, CountsAt where) {
  if (where == COUNTS_AT_LIMITS) return leaf->graph->counts.at[leaf->slot].limit;
  return ex_index(leaf->graph, where == COUNTS_AT_LEAST ? leaf->lo : leaf->hi);
}

static Expr replace_counts(Expr e, CountsAt where, Map *done) {
  if (!e->counted) return e;
  if (e->op == OP_COUNT) return count_at(e, where);
  Expr result = map_get(done, e), args[MAX_RANK + 1];
  if (result) return result;
  for (int i = 0; i < e->count; i++) args[i] = replace_counts(e->arg[i], where, done);
  result = ex_rebuild(e, args);
  map_put(e->graph->ctx, done, e, result);
  return result;
}

Expr with_counts_at(Expr e, CountsAt where) {
  Map done = {0};
  Expr result = replace_counts(e, where, &done);
  map_release(e->graph->ctx, &done);
  return result;
}

bool shape_is_counted(const Shape *shape) {
  for (int i = 0; i < shape->rank; i++)
    if (shape->size[i] && shape->size[i]->counted) return true;
  return false;
}

/* ---- Levels ---- */

int level_of_counts(Expr e) {
  if (!e || !e->counted) return 0;
  int level = 0;
  Exprs nodes = ex_nodes(e);
  for (int i = 0; i < nodes.count; i++) {
    if (nodes.at[i]->op != OP_COUNT) continue;
    int own = e->graph->counts.at[nodes.at[i]->slot].level;
    CHECK(e->graph->ctx, own > 0);
    if (own > level) level = own;
  }
  return level;
}

static int level_of_tensor(Tensor *t, const int *levels) {
  int64_t level = 0;
  for (int i = 0; i < t->shape.rank; i++) level = max_i64(level, level_of_counts(t->shape.size[i]));
  for (int i = 0; i < t->inner.rank; i++) level = max_i64(level, level_of_counts(t->inner.size[i]));
  Expr *places[TENSOR_EXPRS];
  for (int i = 0, count = tensor_exprs(t, places); i < count; i++) level = max_i64(level, level_of_counts(*places[i]));
  Exprs loads = tensor_loads(t);
  for (int i = 0; i < loads.count; i++) level = max_i64(level, levels[loads.at[i]->tensor->id]);
  if (t->branch) level = max_i64(level, level_of_counts(t->branch->taken));
  return (int)level;
}

/* A region runs whole within one level. That may raise tensors that came earlier, so this returns whether any rose. */
static bool raise_levels(Graph *graph, const Tensors *order, int *levels, Map *of_regions) {
  bool stale = false;
  for (int i = 0, known = 0; i < order->count; i++) {
    Tensor *t = order->at[i];
    int level = level_of_tensor(t, levels);
    const Region *region = t->region ? region_below(NULL, t->region) : NULL;
    for (int k = 0; region && k < region->entries.count; k++)
      level = (int)max_i64(level, levels[region->entries.at[k]->id]);
    if (region && !map_get(of_regions, region)) map_put(graph->ctx, of_regions, region, NEW(graph->ctx, int));
    int *shared = region ? map_get(of_regions, region) : &level;
    *shared = (int)max_i64(*shared, level);
    stale |= *shared > levels[t->id];
    levels[t->id] = *shared;
    if (known < graph->counts.count && graph->counts.at[known].value == t)
      graph->counts.at[known++].level = levels[t->id] + 1;
  }
  return stale;
}

int *find_levels(Graph *graph, const Tensors *order) {
  int *levels = NEW_ARRAY(graph->ctx, int, graph->tensors.count);
  Map of_regions = {0};
  while (graph->counts.count && raise_levels(graph, order, levels, &of_regions)) continue;
  for (int i = 0; i < order->count; i++)
    if (order->at[i]->home.comes_last) levels[order->at[i]->id] = last_level(graph);
  return levels;
}

void sort_by_level(Tensors *order, const int *levels) {
  if (!order->count) return;
  const Graph *graph = order->at[0]->graph;
  Tensors sorted = {0};
  for (int level = 0, last = last_level(graph); level <= last; level++)
    for (int i = 0; i < order->count; i++)
      if (levels[order->at[i]->id] == level) PUSH(graph->ctx, sorted, order->at[i]);
  *order = sorted;
}

int last_level(const Graph *graph) {
  int64_t level = 0;
  for (int i = 0; i < graph->counts.count; i++) level = max_i64(level, graph->counts.at[i].level);
  return (int)level;
}
