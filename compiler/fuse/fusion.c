/* One pass over the graph. A map or a reduction joins the latest group that it reads, where it has a place there. A
 * map that has none is inlined into its readers while that is cheaper than a buffer. Anything else starts a group. */
#include "fuse/fusion.h"

#include "fuse/comparisons.h"
#include "fuse/inlining.h"
#include "fuse/order.h"
#include "fuse/placement.h"
#include "fuse/regions.h"
#include "fuse/storage.h"
#include "ir/live.h"
#include "ir/region.h"

enum { MOST_MEMBERS = 400 };  /* which bounds the code of one kernel */
enum { SPARE_ARGUMENTS = 4 }; /* for the buffers that a family adds */

/* The rows and columns of a typical tile of a GEMM: each factor is read once a tile. */
enum { TILE_ROWS = 64, TILE_COLUMNS = 128 };

typedef struct {
  int all, reductions;
  int unvisited;
  bool in_other_groups;
} Readers;

typedef struct {
  Fusion fusion;
  Context *ctx;
  int arguments; /* the most for one kernel */
  StepCosts step_costs;
  Readers *readers;  /* by tensor id */
  InlineCost *costs; /* likewise */
  int level;         /* of the tensor at hand; groups of earlier ones are closed */
} Fuser;

static Fused *state_of(const Fuser *f, const Tensor *t) { return fused(&f->fusion, t); }

static Tensors operands_of(Tensor *t) {
  Exprs loads = tensor_loads(t);
  return tensors_loaded(&loads);
}

/* ---- Groups ---- */

static Group *start_group(Fuser *f, const Tensor *first, Axes domain) {
  Group *group = NEW(f->ctx, Group);
  *group = (Group){.id = f->fusion.groups.count,
                   .level = f->level,
                   .domain = domain,
                   .region = first->region,
                   .branch = first->branch};
  PUSH(f->ctx, f->fusion.groups, group);
  return group;
}

static Group *last_group(const Fuser *f) {
  return f->fusion.groups.count ? f->fusion.groups.at[f->fusion.groups.count - 1] : NULL;
}

/* The group, unless it lies in another region or branch than t, which then cannot join it. */
static Group *open_to(const Tensor *t, Group *group) {
  return group && group->region == t->region && group->branch == t->branch ? group : NULL;
}

static void note_reads(const Fuser *f, Group *group, Expr e) {
  Exprs loads = ex_loads(e);
  for (int i = 0; i < loads.count; i++)
    if (state_of(f, loads.at[i]->tensor)->group != group) map_put(f->ctx, &group->reads, loads.at[i]->tensor, e);
}

/* Whether one more member, with this value, can come this early, and leaves the kernel within its limits. */
static bool has_room(const Fuser *f, const Group *group, Expr e) {
  Exprs loads = ex_loads(e);
  int arguments = group->reads.count + group->open + 1;
  for (int i = 0; i < loads.count; i++)
    arguments += state_of(f, loads.at[i]->tensor)->group != group && !map_get(&group->reads, loads.at[i]->tensor);
  return group->level == f->level && group->members.count < MOST_MEMBERS && arguments <= f->arguments - SPARE_ARGUMENTS;
}

/* A view that was inlined for this group may lead to a tensor that has since been given a later one. */
static bool can_take(const Fuser *f, const Group *group, Expr e) {
  return latest_group(&f->fusion, e) == group && has_room(f, group, e);
}

/* For work that reads nothing of the group, and only shares its launch. */
static bool can_run_beside(const Fuser *f, const Group *group, Expr e) {
  return latest_group(&f->fusion, e) != group && has_room(f, group, e);
}

static Placement in_place(const Fuser *f) { return (Placement){.valid = ex_bool(f->fusion.graph, true)}; }

static void add_member(const Fuser *f, Group *group, Tensor *t, const Placement *placement, Expr value) {
  Fused *member = state_of(f, t);
  member->role = ROLE_MEMBER;
  member->group = group;
  member->at = tensor_coords(t);
  for (int i = 0; i < member->at.rank; i++) member->at.at[i] = ex_substitute(member->at.at[i], &placement->bindings);
  member->valid = placement->valid;
  member->per_row = placement->per_row;
  member->value = value;
  group->open++;
  PUSH(f->ctx, group->members, t);
}

/* ---- Maps ---- */

static bool is_maps_of_shape(const Group *group, const Shape *shape) {
  return group && !group->root && !group->passes.count && shape_equal(&group->members.at[0]->shape, shape);
}

/* Unrelated maps of one shape share a launch. */
static void start_map_group(Fuser *f, Tensor *t, const char *reason) {
  Expr value = expand_inlined(&f->fusion, t->body, NULL);
  Group *group = open_to(t, last_group(f));
  if (t->pinned || !is_maps_of_shape(group, &t->shape) || !can_run_beside(f, group, value))
    group = start_group(f, t, axes_of(&t->shape, 0));
  Placement placement = in_place(f);
  state_of(f, t)->view = false;
  state_of(f, t)->reason = reason;
  note_reads(f, group, value);
  add_member(f, group, t, &placement, value);
}

/* Gives a buffer to each inlined operand of e that `computations` evaluations of e would make too costly. A long
 * operand never has more than the usual cost of a step to set against it, since its count misses its guards. */
static void limit_recomputation(Fuser *f, Expr e, double computations, int64_t step_cost) {
  enum { LONG = 24 }; /* instructions */
  Exprs loads = ex_loads(e);
  for (int i = 0; i < loads.count; i++) {
    Tensor *t = loads.at[i]->tensor;
    int64_t step = f->costs[t->id].instructions > LONG ? f->step_costs.usual : step_cost;
    if (state_of(f, t)->role != ROLE_INLINE || !buffer_is_cheaper(t, f->costs[t->id], computations, step)) continue;
    if (state_of(f, t)->view)
      limit_recomputation(f, t->body, computations, step_cost);
    else
      start_map_group(f, t, "its reader would compute each element many times");
  }
}

/* What a loop reads from outside would be computed again in every turn, if it were inlined. */
static void hoist_operands(Fuser *f, Tensor *t) {
  Exprs loads = t->region ? tensor_loads(t) : (Exprs){0};
  for (int i = 0; i < loads.count; i++) {
    if (loads.at[i]->tensor->region == t->region) continue;
    Axes domain = axes_of_domain(t), read = axes_among(&domain, loads.at[i]->vars);
    limit_recomputation(f, loads.at[i], (double)axes_size(&read) * (double)t->region->turns->hi, f->step_costs.usual);
  }
}

/* Gives buffers to inlined operands until t is within the limit on arguments. */
static void limit_reads(Fuser *f, Tensor *t) {
  Tensors operands = operands_of(t);
  int reads = operands.count;
  for (int i = 0; i < operands.count; i++) {
    int own_reads = f->costs[operands.at[i]->id].tensors_read;
    if (state_of(f, operands.at[i])->role != ROLE_INLINE || own_reads < 2) continue;
    if (reads + own_reads < f->arguments - 2 * SPARE_ARGUMENTS)
      reads += own_reads - 1;
    else
      start_map_group(f, operands.at[i], "its reader would pass the limit on arguments");
  }
}

/* Such as a square that is only summed: better made by the sum than stored beside its operand. */
static bool is_left_to_reductions(const Fuser *f, const Tensor *t) {
  bool trivial = f->costs[t->id].tensors_read == 1 && f->costs[t->id].instructions == 1;
  return trivial && f->readers[t->id].reductions == f->readers[t->id].all;
}

static bool join_as_map(const Fuser *f, Tensor *t) {
  Group *group = open_to(t, latest_group(&f->fusion, t->body));
  if (!group) return false;
  if (group->root && group->root->kind == TENSOR_SCATTER) return false;
  if (group->root && is_left_to_reductions(f, t) && !t->home.is_part) return false;
  Expr body = expand_inlined(&f->fusion, t->body, group);
  if (!can_take(f, group, body)) return false;
  Axes space = axes_of(&t->shape, 0);
  Placement placement;
  Expr value = place_in_group(&f->fusion, group, &space, body, &placement);
  if (!value) return false;
  note_reads(f, group, body);
  add_member(f, group, t, &placement, value);
  return true;
}

static void fuse_map(Fuser *f, Tensor *t) {
  Fused *state = state_of(f, t);
  double elements = (double)tensor_elements(t);
  if (state->output) {
    Tensors operands = operands_of(t);
    for (int i = 0; i < operands.count; i++) state_of(f, operands.at[i])->row_major = true;
  }
  limit_recomputation(f, t->body, elements, f->step_costs.for_map);
  InlineCost cost = f->costs[t->id] = inline_cost(&f->fusion, f->costs, t);
  state->view = is_view(t, cost) && !state->sealed && !t->home.is_part;

  if (t->home.comes_last)
    start_map_group(f, t, NULL);
  else if (t->pinned)
    start_map_group(f, t, "a product reads it faster in this layout");
  else if (join_as_map(f, t))
    return;
  else if (state->output)
    start_map_group(f, t, NULL);
  else if (t->home.is_part)
    start_map_group(f, t, NULL);
  else if (state->sealed)
    start_map_group(f, t, "it is compared with its own extreme, so must be computed only once");
  else if (is_too_large_to_inline(cost))
    start_map_group(f, t, "it is too large an expression to inline");
  else if (buffer_is_cheaper(t, cost, elements * f->readers[t->id].all, f->step_costs.usual))
    start_map_group(f, t, "each of its readers would compute it again");
  else
    state->role = ROLE_INLINE;
}

/* ---- Reductions ---- */

static void add_pass(const Fuser *f, Group *group, Tensor *t, Placement *placement, Expr term) {
  Expr result = ex_value(f->fusion.graph, SLOT_RESULT + group->passes.count, t->type);
  PUSH(f->ctx, group->passes, (Pass){t->combine, term});
  placement->per_row = true;
  add_member(f, group, t, placement, result);
}

static Slots slots_bound_to(const Placement *placement, const Axes *axes) {
  Slots slots = 0;
  for (int i = 0; i < axes->count; i++) slots |= placement->bindings.of[axes->at[i].slot]->vars;
  return slots;
}

/* A reduction of a group's members is a further pass, if it takes whole rows: the same ones as the passes before it. */
static bool join_as_pass(const Fuser *f, Tensor *t, const Axes *outer, const Axes *inner) {
  Group *group = open_to(t, latest_group(&f->fusion, t->body));
  if (!group || group->root || group->passes.count == MAX_GROUP_PASSES) return false;
  Expr body = expand_inlined(&f->fusion, t->body, group);
  if (!can_take(f, group, body)) return false;
  Axes space = axes_join(outer, inner);
  Placement placement;
  Expr term = place_in_group(&f->fusion, group, &space, body, &placement);
  if (!term || placement.per_row || !ex_is(placement.valid, 1)) return false;
  Slots columns = slots_bound_to(&placement, inner);
  if (columns & slots_bound_to(&placement, outer)) return false;
  if (group->passes.count && columns != group->columns) return false;
  group->columns = columns;
  note_reads(f, group, body);
  add_pass(f, group, t, &placement, term);
  return true;
}

static bool has_same_rows(const Group *group, const Axes *domain, const Axes *columns) {
  return group && group->passes.count && group->columns == axes_slots(columns) && axes_equal(&group->domain, domain);
}

static void fuse_reduction(Fuser *f, Tensor *t) {
  Axes outer = axes_of(&t->shape, 0), inner = axes_of(&t->inner, t->shape.rank);
  limit_recomputation(f, t->body, (double)axes_size(&outer) * (double)axes_size(&inner), f->step_costs.usual);
  if (join_as_pass(f, t, &outer, &inner)) return;

  /* Reductions that do not read one another, such as a least and a greatest value, can share their rows too. */
  Axes domain = axes_join(&outer, &inner);
  Placement placement = in_place(f);
  Expr term = expand_inlined(&f->fusion, t->body, NULL);
  Group *group = open_to(t, last_group(f));
  if (!has_same_rows(group, &domain, &inner) || group->passes.count == MAX_GROUP_PASSES ||
      !can_run_beside(f, group, term))
    group = start_group(f, t, domain);
  group->columns = axes_slots(&inner);
  note_reads(f, group, term);
  add_pass(f, group, t, &placement, term);
}

/* ---- Tensors that need a template of their own ---- */

/* Each element of a factor is read once for each tile along the axes that it does not depend on. */
static double factor_reads(const Tensor *t, Expr factor, int64_t tile) {
  Axes outer = axes_of(&t->shape, 0), all = axes_of_domain(t);
  Axes own = axes_among(&all, factor->vars), other = axes_among(&outer, ~factor->vars);
  return (double)axes_size(&own) * (double)ceil_div(axes_size(&other), tile);
}

/* A paired product's group runs over one side of its columns, and has two results at each point. */
static Axes domain_of_root(const Tensor *t) {
  Axes domain = axes_of(&t->shape, 0);
  for (int i = 0; t->paired && i < domain.count; i++)
    if (has_slot(t->rhs->vars, domain.at[i].slot)) domain.at[i].extent /= 2;
  return domain;
}

static bool is_side_of_pair(const Tensor *t) {
  return t->kind == TENSOR_MAP && t->body->op == OP_LOAD && t->body->tensor->paired;
}

static void fuse_side_of_pair(Fuser *f, Tensor *t) {
  CHECK(f->ctx, 2 * tensor_elements(t) == tensor_elements(t->body->tensor));
  bool is_right = t->body != ex_load(t->body->tensor, tensor_coords(t));
  Placement placement = in_place(f);
  Expr sum = ex_value(f->fusion.graph, SLOT_RESULT + is_right, t->type);
  add_member(f, state_of(f, t->body->tensor)->group, t, &placement, sum);
}

static void fuse_root(Fuser *f, Tensor *t) {
  Expr *places[TENSOR_EXPRS];
  int count = tensor_exprs(t, places);
  if (t->kind == TENSOR_CONTRACT || t->kind == TENSOR_ATTENTION) {
    for (int i = 0; i < count; i++) {
      int64_t tile = places[i] == &t->lhs ? TILE_COLUMNS : TILE_ROWS;
      limit_recomputation(f, *places[i], factor_reads(t, *places[i], tile), f->step_costs.usual);
    }
  }
  Group *group = start_group(f, t, domain_of_root(t));
  group->root = NEW(f->ctx, Tensor);
  *group->root = *t;
  tensor_exprs(group->root, places);
  for (int i = 0; i < count; i++) {
    *places[i] = expand_inlined(&f->fusion, *places[i], NULL);
    note_reads(f, group, *places[i]);
  }
  Placement placement = in_place(f);
  add_member(f, group, t, &placement, ex_value(f->fusion.graph, SLOT_RESULT, t->type));
}

/* ---- The pass ---- */

/* A member whose readers have all joined its group will need no argument. */
static void close_operands(const Fuser *f, Tensor *t) {
  Tensors operands = operands_of(t);
  for (int i = 0; i < operands.count; i++) {
    Group *group = state_of(f, operands.at[i])->group;
    Readers *readers = &f->readers[operands.at[i]->id];
    readers->in_other_groups |= group != state_of(f, t)->group;
    readers->unvisited--;
    if (state_of(f, operands.at[i])->role == ROLE_MEMBER && !readers->unvisited && !readers->in_other_groups)
      group->open--;
  }
}

static void visit(Fuser *f, Tensor *t) {
  if (t->kind == TENSOR_INPUT || t->kind == TENSOR_CARRIED || is_weight_or_empty(t)) return;
  if (t->kind == TENSOR_STORE) {
    state_of(f, t)->role = ROLE_ASSEMBLED;
    state_of(f, t)->group = last_group(f);
    state_of(f, t)->stored = true;
    return;
  }
  state_of(f, t)->stored |= is_store_part(t);
  if (t->home.whole && !t->home.is_part) {
    state_of(f, t)->role = ROLE_ASSEMBLED;
    state_of(f, t)->group = latest_group(&f->fusion, t->body);
    return;
  }
  limit_reads(f, t);
  hoist_operands(f, t);
  if (is_side_of_pair(t))
    fuse_side_of_pair(f, t);
  else if (t->kind == TENSOR_MAP)
    fuse_map(f, t);
  else if (t->kind == TENSOR_REDUCE)
    fuse_reduction(f, t);
  else
    fuse_root(f, t);
  close_operands(f, t);
}

static Readers *list_readers(Graph *graph, const Tensors *order) {
  Readers *readers = NEW_ARRAY(graph->ctx, Readers, graph->tensors.count);
  const int *counts = count_readers(graph, order);
  for (int i = 0; i < graph->tensors.count; i++) readers[i].all = readers[i].unvisited = counts[i];
  for (int i = 0; i < order->count; i++) {
    if (order->at[i]->kind != TENSOR_REDUCE) continue;
    Tensors operands = operands_of(order->at[i]);
    for (int j = 0; j < operands.count; j++) readers[operands.at[j]->id].reductions++;
  }
  return readers;
}

/* What is to replace a state must be whole in memory before the old value goes, since it may be made from that. */
static void mark_results(const Fuser *f) {
  Tensors results = graph_results(f->fusion.graph);
  for (int i = 0; i < results.count; i++) {
    Fused *result = state_of(f, results.at[i]);
    result->output = result->stored = true;
    if (!results.at[i]->home.comes_last) continue;
    Tensors operands = operands_of(results.at[i]);
    for (int k = 0; k < operands.count; k++) {
      Fused *waiting = state_of(f, operands.at[k]);
      waiting->output = waiting->sealed = true;
    }
  }
}

Fusion fuse(Graph *graph, int arguments, StepCosts step_costs) {
  int count = graph->tensors.count;
  const int *levels;
  Fuser f = {
      .fusion = {graph, fusion_order(graph, &levels), NEW_ARRAY(graph->ctx, Fused, count), .tensor_count = count},
      .ctx = graph->ctx,
      .arguments = arguments,
      .step_costs = step_costs,
      .costs = NEW_ARRAY(graph->ctx, InlineCost, count)};
  f.readers = list_readers(graph, &f.fusion.order);
  mark_results(&f);
  seal_compared_tensors(&f.fusion);
  for (int i = 0; i < f.fusion.order.count; i++) {
    f.level = levels[f.fusion.order.at[i]->id];
    visit(&f, f.fusion.order.at[i]);
  }
  for (int i = 0; i < f.fusion.groups.count; i++) map_release(f.ctx, &f.fusion.groups.at[i]->reads);
  gather_regions(&f.fusion);
  mark_stored_tensors(&f.fusion);
  return f.fusion;
}
