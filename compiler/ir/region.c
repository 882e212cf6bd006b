#include "ir/region.h"

#include "ir/intern.h"
#include "ir/rewrite.h"
#include "ir/sizes.h"

bool region_encloses(const Region *outer, const Region *inner) {
  while (inner && inner != outer) inner = inner->outer;
  return inner == outer;
}

Region *inner_region(Region *a, Region *b) { return region_encloses(a, b) ? b : a; }

Region *region_below(const Region *outer, Region *descendant) {
  if (descendant == outer) return NULL;
  while (descendant && descendant->outer != outer) descendant = descendant->outer;
  return descendant;
}

int region_depth(const Region *region) { return region ? 1 + region_depth(region->outer) : 0; }

Expr step_along_turn(Expr size, Expr turn) {
  Expr first = ex_replace(size, turn, ex_index(turn->graph, 0));
  Expr step = ex_sub(ex_replace(size, turn, ex_index(turn->graph, 1)), first);
  return size == ex_add(first, ex_mul(turn, step)) ? step : NULL;
}

Expr total_turns(Graph *graph, const Region *region) {
  return region ? ex_mul(total_turns(graph, region->outer), region->turns) : ex_index(graph, 1);
}

Region *begin_region(Graph *graph, Expr count) {
  Expr turns = count->counted ? ex_index(graph, count->hi) : count;
  CHECK(graph->ctx, turns->is_size && !turns->has_turn && turns->hi <= MAX_TURNS);
  if (region_depth(graph->region) == MAX_REGION_DEPTH)
    fail(graph->ctx, "loops and branches nest deeper than the limit of %d", MAX_REGION_DEPTH);
  Region *region = KEEP(graph->ctx, Region, graph->region, graph->origin, .count = count, .turns = turns);
  region->turn = intern_turn(region, max_i64(turns->hi - 1, 0));
  return graph->region = region;
}

/* ---- Stores ---- */

static Shape rows_of(Expr count, const Shape *row) {
  Shape shape = SIZES(count);
  for (int i = 0; i < row->rank; i++) shape_append_axis(count->graph->ctx, &shape, row, i);
  return shape;
}

static Tensor *new_store(Region *region, Type type, Shape shape) {
  Graph *graph = region->turns->graph;
  Tensor *store = tensor_in_store(graph, TENSOR_STORE, type, shape);
  store->region = region->outer;
  PUSH(graph->ctx, region->stores, store);
  return store;
}

/* The element of a row, for a tensor that has one more axis before the row's. */
static Expr row_element(Tensor *row) { return ex_load(row, coords_of(row->graph, &row->shape, 1)); }

/* A map that each turn of `writer` puts in row number `place`. */
static Tensor *add_part(Tensor *store, Region *writer, Expr place, Expr element) {
  Shape shape = store->shape;
  shape_set_size(&shape, 0, ex_index(store->graph, 1));
  Tensor *part = tensor_map(store->type, shape, element);
  part->constant = false;
  part->region = writer;
  part->home = (Home){store, .is_part = true, .place = place};
  PUSH(store->graph->ctx, *store->sources, part);
  return part;
}

static Tensor *add_entry(Region *region, Tensor *store, Expr element) {
  Tensor *part = add_part(store, region->outer, ex_index(store->graph, 0), element);
  PUSH(store->graph->ctx, region->entries, part);
  PUSH(store->graph->ctx, region->essential, part);
  return part;
}

Tensor *row_of(Tensor *rows, Expr place) {
  Shape shape = {0};
  Coords at = {rows->shape.rank, {place}};
  for (int i = 1; i < at.rank; i++) {
    shape_append_axis(rows->graph->ctx, &shape, &rows->shape, i);
    at.at[i] = ex_var_below(i - 1, shape_size(rows->graph, &rows->shape, i));
  }
  return tensor_map(rows->type, shape, ex_load(rows, at));
}

Tensor *stack_rows(Region *region, Tensor *row, Expr place) {
  Tensor *store = new_store(region, row->type, rows_of(region->count, &row->shape));
  add_part(store, region, place, row_element(row));
  return store;
}

/* ---- Carried values ---- */

Carried carry(Region *region, Tensor *first) {
  Graph *graph = first->graph;
  if (!tensor_elements(first)) return (Carried){NULL, first};
  Tensor *store = new_store(region, first->type, rows_of(ex_index(graph, 2), &first->shape));
  Tensor *inside = tensor_in_store(graph, TENSOR_CARRIED, store->type, store->shape);
  inside->region = region;
  inside->home.whole = store;
  Tensor *entry = add_entry(region, store, row_element(first));
  PUSH(graph->ctx, *inside->sources, entry);
  return (Carried){store, row_of(inside, ix_mod(region->turn, 2))};
}

void carry_on(Region *region, Carried carried, Tensor *next) {
  if (!carried.store) return;
  Tensor *part = add_part(carried.store, region, ix_mod(ix_add(region->turn, 1), 2), row_element(next));
  PUSH(next->graph->ctx, region->essential, part);
}

Tensor *carried_after(Carried carried, Expr turns) {
  return carried.store ? row_of(carried.store, ix_mod(turns, 2)) : carried.value;
}

/* ---- The limit ---- */

void limit_turns(Region *region, Expr limit) {
  region->limit = new_store(region, TYPE_I32, SHAPE(1));
  add_entry(region, region->limit, ex_cast(limit, TYPE_I32));
}

Carried carry_limit(Region *region, Expr first) {
  Carried limit = carry(region, tensor_map(TYPE_I32, (Shape){0}, ex_cast(first, TYPE_I32)));
  region->limit = limit.store;
  region->carries_limit = true;
  return limit;
}

/* ---- The end ---- */

/* Whether it is the same in every run, given that its operands are. */
static bool is_fixed_within(const Region *region, Tensor *t) {
  if (t->kind == TENSOR_INPUT || shape_is_ranged(&t->shape) || shape_is_ranged(&t->inner)) return false;
  if (t->region && !ex_is_const(t->region->turns) && region_encloses(region, t->region)) return false;
  Expr *places[TENSOR_EXPRS];
  for (int i = 0, count = tensor_exprs(t, places); i < count; i++) {
    Exprs nodes = ex_nodes(*places[i]);
    for (int k = 0; k < nodes.count; k++) {
      Expr e = nodes.at[k];
      bool is_own_turn = e->op == OP_TURN && region_encloses(region, e->region);
      if (e->ranged && !e->count && !is_own_turn) return false;
    }
  }
  return true;
}

static bool lies_outside(const void *region, const Tensor *t) {
  return !region_encloses(region, t->region) && !is_store_part(t) && (t->kind != TENSOR_STORE || t->constant);
}

static bool reads_only_constants(const Region *region) {
  enum { MOST_FOLDED_TURNS = 1 << 14 };
  if (!ex_is_const(region->turns) || region->turns->lo > MOST_FOLDED_TURNS) return false;
  Tensors all = tensors_needed(region->turns->graph, region->stores.at, region->stores.count, lies_outside, region);
  for (int i = 0; i < all.count; i++)
    if (lies_outside(region, all.at[i]) ? !all.at[i]->constant : !is_fixed_within(region, all.at[i])) return false;
  return true;
}

void end_region(Region *region) {
  Graph *graph = region->turns->graph;
  graph->region = region->outer;
  for (int i = 0; i < region->stores.count; i++)
    for (int k = 0; k < region->essential.count; k++)
      if (region->essential.at[k]->home.whole != region->stores.at[i])
        PUSH(graph->ctx, *region->stores.at[i]->sources, region->essential.at[k]);
  if (region->outer || !reads_only_constants(region)) return;
  for (int i = 0; i < region->stores.count; i++) {
    region->stores.at[i]->constant = true;
    region->stores.at[i]->reads_input = false;
  }
}
