/* Most demands are met by moving one dimension a little, as to the next multiple of 32. For those that tie several
 * together, as a Reshape to a fixed shape does, values are drawn. */
#include "ir/size_search.h"

#include "base/hash.h"
#include "ir/rewrite.h"
#include "ir/scalar.h"

enum { MOST_STEPS = 1024, MOST_DRAWS = 8192 };

typedef struct {
  const Graph *graph;
  int64_t *values;
  Exprs nodes;       /* of all the demands, operands first */
  int64_t *computed; /* by the id of a node */
  int unmet;
} Search;

static Search start_search(const Graph *graph) {
  Context *ctx = graph->ctx;
  Search s = {graph, NEW_ARRAY(ctx, int64_t, graph->dimensions.count), .unmet = 0};
  Map seen = {0};
  for (int i = 0; i < graph->demands.count; i++) ex_collect(graph->demands.at[i].relation, &seen, &s.nodes);
  map_release(ctx, &seen);
  s.computed = allocate_block(ctx, (s.nodes.count ? graph->interned.count : 1) * (int64_t)sizeof(int64_t));
  return s;
}

static int64_t compute(const Search *s, Expr e) {
  if (e->op == OP_CONST) return e->value.i;
  if (e->op == OP_DIM) return s->values[e->slot] / s->graph->dimensions.at[e->slot].range.step;
  Scalar first = {.i = s->computed[e->arg[0]->id]}, last = {.i = s->computed[e->arg[e->count - 1]->id]};
  if (e->op == OP_SELECT) return first.i ? s->computed[e->arg[1]->id] : last.i;
  return scalar_apply(e->op, e->arg[0]->type, first, last).i;
}

static bool is_met(const Search *s, const Demand *demand) { return s->computed[demand->relation->id]; }

static int count_unmet(const Search *s) {
  for (int i = 0; i < s->nodes.count; i++) s->computed[s->nodes.at[i]->id] = compute(s, s->nodes.at[i]);
  int unmet = 0;
  for (int i = 0; i < s->graph->demands.count; i++) unmet += !is_met(s, &s->graph->demands.at[i]);
  return unmet;
}

/* After count_unmet() has found some. */
static const Demand *first_unmet(const Search *s) {
  const Demand *demand = s->graph->demands.at;
  while (is_met(s, demand)) demand++;
  return demand;
}

const Demand *first_unmet_demand(const Graph *graph, const int64_t *values) {
  Search s = start_search(graph);
  memcpy(s.values, values, (size_t)graph->dimensions.count * sizeof *values);
  const Demand *demand = count_unmet(&s) ? first_unmet(&s) : NULL;
  release_block(graph->ctx, s.computed);
  return demand;
}

/* To the nearest value that leaves the fewest demands unmet. */
static void move_one(Search *s, int dimension) {
  SizeRange range = s->graph->dimensions.at[dimension].range;
  int64_t *value = &s->values[dimension], start = *value, best = start;
  for (int64_t try = 1; try < 2 * MOST_STEPS && s->unmet; try++) {
    *value = start + (try % 2 ? -1 : 1) * ((try + 1) / 2) * range.step;
    int unmet = *value < range.min || *value > range.max ? s->unmet : count_unmet(s);
    if (unmet >= s->unmet) continue;
    best = *value;
    s->unmet = unmet;
  }
  *value = best;
}

/* Keeps a draw that is no worse, so that it can cross to where another demand's move helps. */
static void draw_several(Search *s, const Demand *demand, const Exprs *leaves) {
  size_t bytes = (size_t)s->graph->dimensions.count * sizeof *s->values;
  int64_t *before = memcpy(allocate(s->graph->ctx, 1, bytes), s->values, bytes);
  uint64_t state = (uint64_t)s->unmet;
  for (int draw = 0; draw < MOST_DRAWS; draw++) {
    for (int i = 0; i < leaves->count; i++) {
      SizeRange range = s->graph->dimensions.at[leaves->at[i]->slot].range;
      state = hash_mix(state, (uint64_t)draw);
      uint64_t steps = (state >> 16) % (uint64_t)((range.max - range.min) / range.step + 1);
      s->values[leaves->at[i]->slot] = range.min + (int64_t)steps * range.step;
    }
    int unmet = count_unmet(s);
    if (unmet > s->unmet || !is_met(s, demand)) continue;
    s->unmet = unmet;
    return;
  }
  memcpy(s->values, before, bytes);
}

static void try_to_meet(Search *s, const Demand *demand) {
  Exprs nodes = ex_nodes(demand->relation), leaves = {0};
  for (int i = 0; i < nodes.count; i++)
    if (nodes.at[i]->op == OP_DIM) PUSH(s->graph->ctx, leaves, nodes.at[i]);
  for (int i = 0; i < leaves.count; i++) move_one(s, (int)leaves.at[i]->slot);
  if (count_unmet(s) && !is_met(s, demand)) draw_several(s, demand, &leaves);
}

const int64_t *find_dimension_values(const Graph *graph, int sample) {
  enum { ROUNDS = 4 };
  Search s = start_search(graph);
  for (int i = 0; i < graph->dimensions.count; i++) s.values[i] = graph->dimensions.at[i].size->samples[sample];
  s.unmet = count_unmet(&s);
  for (int round = 0; round < ROUNDS; round++)
    for (int i = 0; i < graph->demands.count && s.unmet; i++)
      if (count_unmet(&s) && !is_met(&s, &graph->demands.at[i])) try_to_meet(&s, &graph->demands.at[i]);
  release_block(graph->ctx, s.computed);
  return s.unmet ? NULL : s.values;
}

static bool is_only_on(const Demand *demand, int dimension) {
  Exprs nodes = ex_nodes(demand->relation);
  for (int i = 0; i < nodes.count; i++)
    if (nodes.at[i]->op == OP_DIM && nodes.at[i]->slot != dimension) return false;
  return true;
}

LeastSize find_least_size(const Graph *graph, int dimension) {
  enum { MOST_TRIED = 1 << 14 };
  Graph alone = *graph;
  alone.demands = (Demands){0};
  for (int i = 0; i < graph->demands.count; i++)
    if (is_only_on(&graph->demands.at[i], dimension)) PUSH(graph->ctx, alone.demands, graph->demands.at[i]);

  SizeRange range = graph->dimensions.at[dimension].range;
  Search s = start_search(&alone);
  LeastSize least = {.value = range.min};
  for (int tried = 0; tried < MOST_TRIED && least.value < range.max; tried++, least.value += range.step) {
    s.values[dimension] = least.value;
    if (!(s.unmet = count_unmet(&s))) break;
    least.origin = first_unmet(&s)->origin;
  }
  release_block(graph->ctx, s.computed);
  return s.unmet ? (LeastSize){.value = range.min} : least;
}

const int64_t *usual_dimension_values(const Graph *graph) {
  static const int samples[] = {SAMPLE_MIDDLE, SAMPLE_SMALL, SAMPLE_LARGEST};
  for (int i = 0; i < COUNT_OF(samples); i++) {
    const int64_t *values = find_dimension_values(graph, samples[i]);
    if (values) return values;
  }
  int64_t *largest = NEW_ARRAY(graph->ctx, int64_t, graph->dimensions.count);
  for (int i = 0; i < graph->dimensions.count; i++) largest[i] = graph->dimensions.at[i].range.max;
  fail(graph->ctx,
       "%s, and no sizes were found that suit all nodes; give ranges that end at sizes that the model takes",
       demand_string(first_unmet_demand(graph, largest)));
}
