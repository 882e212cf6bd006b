/* PyTorch exports repeat_interleave as a loop that gives each item its own length. No loop is needed for that. The body
 * is lowered once, as formulas of the turn. A running sum of the lengths then says where each turn's item ends, and
 * each element of the result searches that for its turn. */
#include "ops/ragged.h"

#include "ir/region.h"
#include "ir/rewrite.h"
#include "ops/counted.h"

/* What one lowering of the body left. Its counts and checks are no longer the graph's. */
typedef struct {
  const Node *node;
  const Region *region;
  int first_count;
  Vec(Count) counts;
  Demands checks;
} Body;

/* ---- The body at a turn that is any index ---- */

typedef struct {
  const Body *body;
  Expr turn;
  Coords at; /* for the variables */
  Map done;
} Instance;

static bool is_own_count(const Body *body, Expr e) { return e->op == OP_COUNT && e->slot >= body->first_count; }

static bool has_own_count(const Body *body, Expr size) {
  Exprs nodes = ex_nodes(size);
  for (int i = 0; i < nodes.count; i++)
    if (is_own_count(body, nodes.at[i])) return true;
  return false;
}

static Expr instantiate(Instance *in, Expr e);

static Expr count_as_computed(Instance *in, const Count *count) {
  return ex_cast(instantiate(in, count->value->body), TYPE_INDEX);
}

static Expr instantiate_operator(Instance *in, Expr e) {
  Expr args[MAX_RANK + 1] = {e, e};
  for (int i = 0; i < e->count; i++) args[i] = instantiate(in, e->arg[i]);
  bool divides = e->op == OP_SIZE_DIV || e->op == OP_SIZE_MOD;
  if (!divides || args[1]->is_size) return ex_rebuild(e, args);
  Expr divisor = ix_at_least(args[1], 1), rest = ex_floored_mod(args[0], divisor);
  return e->op == OP_SIZE_MOD ? rest : ex_div(ex_sub(args[0], rest), divisor);
}

static Expr instantiate_anew(Instance *in, Expr e) {
  const Body *body = in->body;
  if (e->op == OP_VAR) return in->at.at[e->slot];
  if (e == body->region->turn) return in->turn;
  if (is_own_count(body, e))
    return ix_clamp(count_as_computed(in, &body->counts.at[e->slot - body->first_count]), e->lo, e->hi);
  if (e->op != OP_LOAD || !e->tensor->region) return instantiate_operator(in, e);
  REQUIRE(body->node, e->tensor->kind == TENSOR_MAP,
          "where the data decides an item's length, the body may only move elements and compute them one by one; but "
          "node '%s' (%s) does more",
          e->tensor->origin->node, e->tensor->origin->op);
  return instantiate(in, ex_inline(e));
}

static Expr instantiate(Instance *in, Expr e) {
  Expr result = map_get(&in->done, e);
  if (!result) map_put(e->graph->ctx, &in->done, e, result = instantiate_anew(in, e));
  return result;
}

/* Whether the turn meets all that the device would have checked. */
static Expr is_sound(Instance *in) {
  const Body *body = in->body;
  Expr sound = ex_bool(in->turn->graph, true);
  for (const Count *count = body->counts.at; count != END_OF(body->counts); count++)
    sound = ex_and(sound, ix_within(count_as_computed(in, count), count->leaf->lo, count->leaf->hi + 1));
  for (int i = 0; i < body->checks.count; i++) sound = ex_and(sound, instantiate(in, body->checks.at[i].relation));
  return sound;
}

/* ---- Joining the items ---- */

static int ragged_axis(const Body *body, const Tensor *item) {
  int axis = -1, found = 0;
  for (int i = 0; i < rank_of(item); i++) {
    if (!has_own_count(body, size_of(item, i))) continue;
    axis = i;
    found++;
  }
  REQUIRE(body->node, found == 1, "the data must decide exactly one axis of each item, or of none; here it decides %d",
          found);
  return axis;
}

/* Where each turn's item ends. A turn that is not sound puts the sum past any bound. */
static Tensor *running_lengths(const Body *body, Expr length) {
  Shape turns = SIZES(body->region->count);
  Instance in = {body, .turn = coords_over(length->graph, turns).at[0]};
  Expr own = ex_select(is_sound(&in), instantiate(&in, length), ex_index(length->graph, MAX_EXTENT + 1));
  return tensor_scan(TYPE_I64, turns, OP_ADD, ex_cast(own, TYPE_I64));
}

static Expr end_before(Tensor *ends, Expr turn) {
  Expr previous = ix_add(turn, -1);
  return ex_cast(ex_load_if(ix_inside(previous, size_of(ends, 0)), ends, COORDS(previous)), TYPE_INDEX);
}

/* For each place, the last turn whose item starts there or earlier, by a binary search. */
static Tensor *turns_of_places(Tensor *ends, Expr total) {
  Graph *graph = ends->graph;
  Shape places = SIZES(total);
  Expr place = coords_over(graph, places).at[0], turn = ex_index(graph, 0), turns = size_of(ends, 0);
  for (int64_t step = MAX_TURNS; step; step /= 2) {
    if (step >= turns->hi) continue;
    Expr later = ix_add(turn, step);
    turn = ex_select(ex_and(ex_lt(later, turns), ex_le(end_before(ends, later), place)), later, turn);
  }
  Tensor *found = tensor_map(TYPE_I32, places, ex_cast(turn, TYPE_I32));
  found->pinned = true;
  return found;
}

static Tensor *joined_items(const Body *body, Tensor *item, int axis) {
  Graph *graph = item->graph;
  Expr turns = body->region->count;
  Tensor *ends = running_lengths(body, size_of(item, axis));
  bool has_own_limit = given_bound(body->node) < 0; /* or the items' lengths would have asked for one */
  Expr limit = has_own_limit ? ix_mul(turns, item->shape.dim[axis]) : NULL;
  Expr total = counted_size(body->node, end_before(ends, turns), 0, limit, "the length of all its items");
  Shape shape = shape_with_size(item->shape, axis, total);
  if (!shape_elements(&shape)) return zeros(graph, item->type, shape);

  Instance in = {body, .at = coords_over(graph, shape)};
  Expr place = in.at.at[axis];
  in.turn = ix_clamp(ex_cast(ex_load(turns_of_places(ends, total), COORDS(place)), TYPE_INDEX), 0, turns->hi - 1);
  in.at.at[axis] = ix_clamp(ex_sub(place, end_before(ends, in.turn)), 0, item->shape.dim[axis] - 1);
  return tensor_map(item->type, shape, instantiate(&in, load_each(item)));
}

static void take_counts(Body *body, const Graph *before) {
  Graph *graph = body->node->graph;
  for (int i = before->counts.count; i < graph->counts.count; i++) PUSH(graph->ctx, body->counts, graph->counts.at[i]);
  for (int i = before->checks.count; i < graph->checks.count; i++) PUSH(graph->ctx, body->checks, graph->checks.at[i]);
  graph->counts.count = before->counts.count;
  graph->checks.count = before->checks.count;
}

void join_ragged_rows(const Node *n, const Recurrence *r, int *axes) {
  Graph before = *n->graph;
  Region *region = begin_region(n->graph, r->turns);
  region->takes_counts = region->is_branch = true; /* so all that mentions those counts lies in it */
  Tensor **items = NEW_ARRAY(n->ctx, Tensor *, r->stack_count);
  r->take_turn(r->user, region->turn, NULL, items);
  end_region(region);

  Body body = {n, region, .first_count = before.counts.count};
  take_counts(&body, &before);
  for (int i = 0; i < r->stack_count; i++) {
    axes[i] = ragged_axis(&body, items[i]);
    r->stacks[i].rows = joined_items(&body, items[i], axes[i]);
  }
}
