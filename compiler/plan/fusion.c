/* One pass over the graph. A map or a reduction joins the latest group that it reads, where it has a place there. A
 * map that has none is inlined into its readers while that is cheaper than a buffer. Anything else starts a group. */
#include "plan/fusion.h"

#include "plan/passes.h"
#include <stdlib.h>

/* Bounds on the code of one kernel, and on one inlined tensor. */
enum { MOST_MEMBERS = 400, MOST_INLINED_NODES = 400, MOST_INLINED_READS = 12, SPARE_ARGUMENTS = 4 };

/* In simple instructions: a launch; writing and reading an element; one more load; dequantizing a byte; a guarded
 * gather. */
enum { LAUNCH_COST = 4 << 20, ELEMENT_COST = 8, LOAD_COST = 2, WIDENING_COST = 4, GATHER_COST = 200 };

/* The rows and columns of a typical tile of a product: each factor is read once a tile. */
enum { TILE_ROWS = 64, TILE_COLUMNS = 128 };

/* Inlining. A view that is a member, such as a product's transposed result, is inlined too for a reader in another
 * group, which then loads the product and needs no second buffer. */
typedef struct {
  const Fusion *fusion;
  const Group *within; /* views that are its members stay; with `all_views`, all do */
  bool all_views;
} Expansion;

static Expr expand_load(void *user, Expr load) {
  const Expansion *x = user;
  const Node *node = node_of(x->fusion, load->tensor);
  bool inlined = node->role == ROLE_INLINE || (node->view && !x->all_views && node->group != x->within);
  return inlined ? ex_map_loads(ex_inline(load), expand_load, user) : load;
}

static Expr expand(const Fusion *f, Expr e, const Group *within) {
  return ex_map_loads(e, expand_load, &(Expansion){f, within, false});
}

static Group *latest_group(const Fusion *f, Expr e) {
  Exprs loads = ex_loads(ex_map_loads(e, expand_load, &(Expansion){f, NULL, true}));
  Group *latest = NULL;
  for (int i = 0; i < loads.count; i++) {
    Group *group = node_of(f, loads.at[i]->tensor)->group;
    if (group && (!latest || group->id > latest->id)) latest = group;
  }
  return latest;
}

static bool first_of_its_tensor(const Exprs *loads, int i) {
  for (int j = 0; j < i; j++)
    if (loads->at[j]->tensor == loads->at[i]->tensor) return false;
  return true;
}

static bool divides_coordinates(Expr load) {
  Exprs nodes = ex_nodes(load);
  for (int i = 0; i < nodes.count; i++)
    if (nodes.at[i]->op == OP_FLOORMOD) return true;
  return false;
}

/* What inlining t would cost, its inlined operands included. */
static void weigh(const Fusion *f, Tensor *t) {
  Node *node = node_of(f, t);
  Exprs nodes = ex_nodes(t->body), loads = ex_loads(t->body);
  node->size = nodes.count;
  for (int i = 0; i < nodes.count; i++)
    if (nodes.at[i]->loads && nodes.at[i]->op != OP_LOAD) node->cost += op_cost(nodes.at[i]->op);
  for (int i = 0; i < loads.count; i++) {
    const Node *operand = node_of(f, loads.at[i]->tensor);
    bool inlined = operand->role == ROLE_INLINE;
    node->cost += (inlined ? operand->cost : 0) + (i ? LOAD_COST : 0);
    /* Reshaped, each source of a concatenation is gathered, so a run of channel shuffles must not pile up. */
    if (inlined && operand->reads > 2 && divides_coordinates(loads.at[i])) node->cost += GATHER_COST * operand->reads;
    node->size += inlined || operand->view ? operand->size : 0;
    if (first_of_its_tensor(&loads, i)) node->reads += inlined ? operand->reads : 1;
  }
  if (loads.count != 1 || node->reads != 1 || node->size >= MOST_INLINED_NODES) return;
  bool widens = type_size(loads.at[0]->tensor->type) == 1 && type_size(t->type) > 1 && node->cost <= WIDENING_COST;
  node->view = (t->body->op == OP_LOAD || widens) && !node->sealed;
}

static void note_reads(const Fusion *f, Group *group, Expr e) {
  Exprs loads = ex_loads(e);
  for (int i = 0; i < loads.count; i++)
    if (node_of(f, loads.at[i]->tensor)->group != group) map_put(f->graph->ctx, &group->reads, loads.at[i]->tensor, e);
}

static bool has_room(const Fusion *f, const Group *group, Expr e) {
  Exprs loads = ex_loads(e);
  int arguments = group->reads.count + group->open + 1;
  for (int i = 0; i < loads.count; i++)
    arguments += node_of(f, loads.at[i]->tensor)->group != group && !map_get(&group->reads, loads.at[i]->tensor);
  return group->members.count < MOST_MEMBERS && arguments <= f->options->machine.arguments - SPARE_ARGUMENTS;
}

/* A view that was inlined for this group may lead to a tensor that has since been given a later one. */
static bool can_take(const Fusion *f, const Group *group, Expr e) {
  return latest_group(f, e) == group && has_room(f, group, e);
}

static void add_member(const Fusion *f, Group *group, Tensor *t, const Placement *placement, Expr value) {
  Node *node = node_of(f, t);
  node->role = ROLE_MEMBER;
  node->group = group;
  node->at = tensor_coords(t);
  for (int i = 0; i < node->at.rank; i++) node->at.at[i] = ex_substitute(node->at.at[i], &placement->bindings);
  node->valid = placement->valid;
  node->per_row = placement->per_row;
  node->value = value;
  group->open++;
  PUSH(f->graph->ctx, group->members, t);
}

static Group *start_group(Fusion *f, Axes domain) {
  Group *group = NEW(f->graph->ctx, Group);
  *group = (Group){.id = f->groups.count, .domain = domain};
  PUSH(f->graph->ctx, f->groups, group);
  return group;
}

static Placement in_place(const Fusion *f) { return (Placement){.valid = ex_bool(f->graph, true)}; }

/* Unrelated maps of one shape share a launch. */
static bool can_share(const Fusion *f, const Group *group, const Tensor *t, Expr value) {
  return !group->root && !group->passes.count && !t->pinned && shape_equal(&group->members.at[0]->shape, &t->shape) &&
         latest_group(f, value) != group && has_room(f, group, value);
}

static void start_map_group(Fusion *f, Tensor *t, const char *reason) {
  Expr value = expand(f, t->body, NULL);
  Group *group = f->groups.count ? f->groups.at[f->groups.count - 1] : NULL;
  if (!group || !can_share(f, group, t, value)) group = start_group(f, axes_of(&t->shape, 0));
  Placement placement = in_place(f);
  node_of(f, t)->view = false;
  node_of(f, t)->reason = reason;
  note_reads(f, group, value);
  add_member(f, group, t, &placement, value);
}

static bool buffer_is_cheaper(const Tensor *t, const Node *node, double computations) {
  double elements = (double)tensor_elements(t);
  return !t->constant && node->cost * (computations - elements) > LAUNCH_COST + ELEMENT_COST * elements;
}

/* Gives a buffer to each inlined operand of e that `computations` evaluations of e would make too costly. */
static void limit_recomputation(Fusion *f, Expr e, double computations) {
  Exprs loads = ex_loads(e);
  for (int i = 0; i < loads.count; i++) {
    Tensor *t = loads.at[i]->tensor;
    const Node *node = node_of(f, t);
    if (node->role != ROLE_INLINE || !buffer_is_cheaper(t, node, computations)) continue;
    if (node->view)
      limit_recomputation(f, t->body, computations);
    else
      start_map_group(f, t, "its reader would compute each element many times");
  }
}

/* Keeps t within the device's limit on arguments. */
static void limit_reads(Fusion *f, Tensor *t) {
  Exprs loads = tensor_loads(t);
  int reads = 0;
  for (int i = 0; i < loads.count; i++) reads += first_of_its_tensor(&loads, i);
  for (int i = 0; i < loads.count; i++) {
    const Node *node = node_of(f, loads.at[i]->tensor);
    if (node->role != ROLE_INLINE || node->reads < 2 || !first_of_its_tensor(&loads, i)) continue;
    if (reads + node->reads < f->options->machine.arguments - 2 * SPARE_ARGUMENTS)
      reads += node->reads - 1;
    else
      start_map_group(f, loads.at[i]->tensor, "its reader would pass the limit on arguments");
  }
}

static bool join_as_map(const Fusion *f, Tensor *t) {
  Group *group = latest_group(f, t->body);
  if (!group || (group->root && group->root->kind == TENSOR_SCATTER)) return false;
  const Node *node = node_of(f, t);
  /* A square that is only summed is better made by the sum than stored beside its operand. */
  if (group->root && node->reducers == node->readers && node->reads == 1 && node->cost == 1) return false;
  Axes space = axes_of(&t->shape, 0);
  Placement placement;
  Expr body = expand(f, t->body, group), value;
  if (!can_take(f, group, body) || !(value = place_in_group(f, group, &space, body, &placement))) return false;
  note_reads(f, group, body);
  add_member(f, group, t, &placement, value);
  return true;
}

static void fuse_map(Fusion *f, Tensor *t) {
  Node *node = node_of(f, t);
  Exprs loads = node->output ? tensor_loads(t) : (Exprs){0};
  for (int i = 0; i < loads.count; i++) node_of(f, loads.at[i]->tensor)->row_major = true;
  limit_recomputation(f, t->body, (double)tensor_elements(t));
  weigh(f, t);
  if (!t->pinned && join_as_map(f, t)) return;
  if (t->pinned)
    start_map_group(f, t, "a product reads it faster in this layout");
  else if (node->output)
    start_map_group(f, t, NULL);
  else if (node->sealed)
    start_map_group(f, t, "it is compared with its own extreme, so must be computed only once");
  else if (node->size > MOST_INLINED_NODES || node->reads > MOST_INLINED_READS)
    start_map_group(f, t, "it is too large an expression to inline");
  else if (buffer_is_cheaper(t, node, (double)tensor_elements(t) * node->readers))
    start_map_group(f, t, "each of its readers would compute it again");
  else
    node->role = ROLE_INLINE;
}

static void add_pass(const Fusion *f, Group *group, Tensor *t, Placement *placement, Expr term) {
  Expr result = ex_value(f->graph, SLOT_RESULT + group->passes.count, t->type);
  PUSH(f->graph->ctx, group->passes, (Pass){t->combine, term});
  placement->per_row = true;
  add_member(f, group, t, placement, result);
}

static uint32_t slots_bound_to(const Placement *placement, const Axes *axes) {
  uint32_t slots = 0;
  for (int i = 0; i < axes->count; i++) slots |= placement->bindings.of[axes->at[i].slot]->vars;
  return slots;
}

static bool join_as_pass(const Fusion *f, Tensor *t, const Axes *outer, const Axes *inner) {
  Group *group = latest_group(f, t->body);
  if (!group || group->root || group->passes.count == MOST_PASSES) return false;
  Axes space = axes_join(outer, inner);
  Placement placement;
  Expr body = expand(f, t->body, group), term;
  if (!can_take(f, group, body) || !(term = place_in_group(f, group, &space, body, &placement))) return false;
  uint32_t columns = slots_bound_to(&placement, inner);
  if (placement.per_row || !ex_is(placement.valid, 1) || columns & slots_bound_to(&placement, outer)) return false;
  if (group->passes.count && columns != group->columns) return false;
  group->columns = columns;
  note_reads(f, group, body);
  add_pass(f, group, t, &placement, term);
  return true;
}

/* Reductions that do not read one another, such as a least and a greatest value, can share their rows too. */
static bool has_same_rows(const Fusion *f, const Group *group, const Axes *domain, const Axes *columns, Expr term) {
  return group->passes.count && group->passes.count < MOST_PASSES && group->columns == axes_slots(columns) &&
         axes_equal(&group->domain, domain) && latest_group(f, term) != group && has_room(f, group, term);
}

static void fuse_reduction(Fusion *f, Tensor *t) {
  Axes outer = axes_of(&t->shape, 0), inner = axes_of(&t->inner, t->shape.rank);
  limit_recomputation(f, t->body, (double)axes_size(&outer) * (double)axes_size(&inner));
  if (join_as_pass(f, t, &outer, &inner)) return;
  Axes domain = axes_join(&outer, &inner);
  Placement placement = in_place(f);
  Expr term = expand(f, t->body, NULL);
  Group *group = f->groups.count ? f->groups.at[f->groups.count - 1] : NULL;
  if (!group || !has_same_rows(f, group, &domain, &inner, term)) group = start_group(f, domain);
  group->columns = axes_slots(&inner);
  note_reads(f, group, term);
  add_pass(f, group, t, &placement, term);
}

/* Each element of a factor is read once for each tile along the axes that it does not depend on. */
static double factor_reads(const Tensor *t, Expr factor, int64_t tile) {
  Axes outer = axes_of(&t->shape, 0), inner = axes_of(&t->inner, t->shape.rank), all = axes_join(&outer, &inner);
  Axes own = axes_among(&all, factor->vars), other = axes_among(&outer, ~factor->vars);
  return (double)axes_size(&own) * (double)ceil_div(axes_size(&other), tile);
}

static void fuse_root(Fusion *f, Tensor *t) {
  Expr *places[TENSOR_EXPRS];
  int count = tensor_exprs(t, places);
  for (int i = 0; i < count && (t->kind == TENSOR_CONTRACT || t->kind == TENSOR_ATTENTION); i++)
    limit_recomputation(f, *places[i], factor_reads(t, *places[i], i ? TILE_ROWS : TILE_COLUMNS));
  Group *group = start_group(f, axes_of(&t->shape, 0));
  group->root = NEW(f->graph->ctx, Tensor);
  *group->root = *t;
  tensor_exprs(group->root, places);
  for (int i = 0; i < count; i++) note_reads(f, group, *places[i] = expand(f, *places[i], NULL));
  Placement placement = in_place(f);
  add_member(f, group, t, &placement, ex_value(f->graph, SLOT_RESULT, t->type));
}

/* A member whose readers have all joined its group will need no argument. */
static void close_operands(const Fusion *f, Tensor *t) {
  Exprs loads = tensor_loads(t);
  for (int i = 0; i < loads.count; i++) {
    Node *operand = node_of(f, loads.at[i]->tensor);
    if (!first_of_its_tensor(&loads, i)) continue;
    operand->escapes |= operand->group != node_of(f, t)->group;
    if (!--operand->unread && operand->group && !operand->escapes) operand->group->open--;
  }
}

static void visit(Fusion *f, Tensor *t) {
  if (t->kind == TENSOR_INPUT || !tensor_elements(t) || (t->constant && !better_computed(t))) return;
  limit_reads(f, t);
  if (t->kind == TENSOR_MAP)
    fuse_map(f, t);
  else if (t->kind == TENSOR_REDUCE)
    fuse_reduction(f, t);
  else
    fuse_root(f, t);
  close_operands(f, t);
}

static bool is_stored_constant(const void *user, const Tensor *t) {
  (void)user;
  return !tensor_elements(t) || (t->constant && !better_computed((Tensor *)t));
}

typedef struct {
  Tensor *tensor;
  int depth, place;
} Ranked;

static int compare_ranked(const void *left, const void *right) {
  const Ranked *a = left, *b = right;
  return a->depth != b->depth ? a->depth - b->depth : a->place - b->place;
}

/* By how many kernels must come before, so that an epilogue's other operands are ready when its product runs. */
static Tensors fusion_order(Graph *graph) {
  Tensors order = graph_needed(graph, is_stored_constant, NULL);
  int *depth = NEW_ARRAY(graph->ctx, int, graph->tensors.count);
  Ranked *ranked = NEW_ARRAY(graph->ctx, Ranked, order.count);
  for (int i = 0; i < order.count; i++) {
    Tensor *t = order.at[i];
    Exprs loads = tensor_loads(t);
    for (int j = 0; j < loads.count; j++)
      if (depth[loads.at[j]->tensor->id] > depth[t->id]) depth[t->id] = depth[loads.at[j]->tensor->id];
    depth[t->id] += t->kind > TENSOR_MAP && !t->constant;
    ranked[i] = (Ranked){t, depth[t->id], i};
  }
  qsort(ranked, (size_t)order.count, sizeof *ranked, compare_ranked);
  for (int i = 0; i < order.count; i++) order.at[i] = ranked[i].tensor;
  return order;
}

static void store_operands(const Fusion *f, const Group *reader, Expr e, Map *seen) {
  Exprs nodes = {0};
  ex_collect(e, seen, &nodes);
  for (int i = 0; i < nodes.count; i++) {
    Node *node = nodes.at[i]->op == OP_LOAD ? node_of(f, nodes.at[i]->tensor) : NULL;
    if (!node || !node->group || node->stored) continue;
    const Origin *origin = reader->members.at[0]->origin;
    node->stored = true;
    if (!node->reason)
      node->reason = format(f->graph->ctx, "%s '%s' reads it in a later step", origin->op, origin->node);
  }
}

/* Backwards: a group is live when one of its members is stored, and then what it loads is stored too. */
static void mark_stored(const Fusion *f, Group *group) {
  Map seen = {0};
  for (int i = 0; i < group->members.count; i++) {
    const Node *node = node_of(f, group->members.at[i]);
    if (node->stored) store_operands(f, group, node->value, &seen);
    group->live |= node->stored;
  }
  Expr *places[TENSOR_EXPRS];
  for (int i = 0, count = group->live && group->root ? tensor_exprs(group->root, places) : 0; i < count; i++)
    store_operands(f, group, *places[i], &seen);
  for (int i = 0; i < group->passes.count && group->live; i++)
    store_operands(f, group, group->passes.at[i].term, &seen);
  map_release(f->graph->ctx, &seen);
  map_release(f->graph->ctx, &group->reads);
}

Fusion fuse(Graph *graph, const PlanOptions *options) {
  Tensors order = fusion_order(graph);
  Fusion f = {graph, options, NEW_ARRAY(graph->ctx, Node, graph->tensors.count), graph->tensors.count, {0}};
  int *readers = count_readers(graph, &order);
  for (int i = 0; i < f.node_count; i++) f.nodes[i].readers = f.nodes[i].unread = readers[i];
  for (int i = 0; i < order.count; i++) {
    Exprs loads = order.at[i]->kind == TENSOR_REDUCE ? tensor_loads(order.at[i]) : (Exprs){0};
    for (int j = 0; j < loads.count; j++) node_of(&f, loads.at[j]->tensor)->reducers += first_of_its_tensor(&loads, j);
  }
  for (int i = 0; i < graph->outputs.count; i++) {
    Node *node = node_of(&f, graph->outputs.at[i].tensor);
    node->output = node->stored = true;
  }
  seal_compared_tensors(&f, &order);
  for (int i = 0; i < order.count; i++) visit(&f, order.at[i]);
  for (int i = f.groups.count - 1; i >= 0; i--) mark_stored(&f, f.groups.at[i]);
  if (options->half) mark_wide_tensors(&f, &order);
  return f;
}
