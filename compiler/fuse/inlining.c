#include "fuse/inlining.h"

enum { MOST_INLINED_NODES = 400, MOST_INLINED_READS = 12 };

/* In simple instructions of one lane. */
enum {
  ELEMENT_COST = 8,  /* to write an element and read it back */
  LOAD_COST = 2,     /* of each load after the first */
  WIDENING_COST = 4, /* to dequantize a byte */
  MASK_COST = 4,     /* to read an element of a mask that was spelled out */
  GATHER_COST = 200, /* of a guarded load whose lanes lie apart */
};

typedef struct {
  const Fusion *fusion;
  const Group *within; /* views that are its members stay */
  bool keeps_all_views;
} Expansion;

static Expr expand_load(void *user, Expr load) {
  const Expansion *expansion = user;
  const Fused *source = fused(expansion->fusion, load->tensor);
  bool foreign_view = source->view && !expansion->keeps_all_views && source->group != expansion->within;
  if (source->role != ROLE_INLINE && !foreign_view) return load;
  return ex_map_loads(ex_inline(load), expand_load, user);
}

Expr expand_inlined(const Fusion *fusion, Expr e, const Group *within) {
  return ex_map_loads(e, expand_load, &(Expansion){fusion, within, .keeps_all_views = false});
}

Group *latest_group(const Fusion *fusion, Expr e) {
  Exprs loads = ex_loads(ex_map_loads(e, expand_load, &(Expansion){fusion, .keeps_all_views = true}));
  Group *latest = NULL;
  for (int i = 0; i < loads.count; i++) {
    Group *group = fused(fusion, loads.at[i]->tensor)->group;
    if (group && (!latest || group->id > latest->id)) latest = group;
  }
  return latest;
}

Tensors tensors_loaded(const Exprs *loads) {
  Tensors tensors = {0};
  for (int i = 0; i < loads->count; i++) {
    Tensor *t = loads->at[i]->tensor;
    bool listed = false;
    for (int j = 0; j < tensors.count; j++) listed |= tensors.at[j] == t;
    if (!listed) PUSH(t->graph->ctx, tensors, t);
  }
  return tensors;
}

static bool divides_coordinates(Expr load) {
  Exprs nodes = ex_nodes(load);
  for (int i = 0; i < nodes.count; i++)
    if (nodes.at[i]->op == OP_FLOORMOD || nodes.at[i]->op == OP_SIZE_MOD) return true;
  return false;
}

/* An index that is the same for all elements, as the length of a cache is, gets worked out once. */
static bool costs_each_element(Expr node) {
  return node->loads && node->op != OP_LOAD && (node->vars || type_is_float(node->type));
}

InlineCost inline_cost(const Fusion *fusion, const InlineCost *costs, const Tensor *map) {
  Exprs nodes = ex_nodes(map->body), loads = ex_loads(map->body);
  InlineCost cost = {.nodes = nodes.count};
  for (int i = 0; i < nodes.count; i++)
    if (costs_each_element(nodes.at[i])) cost.instructions += op_cost(nodes.at[i]->op);

  for (int i = 0; i < loads.count; i++) {
    const Fused *operand = fused(fusion, loads.at[i]->tensor);
    InlineCost own = costs[loads.at[i]->tensor->id];
    if (i) cost.instructions += LOAD_COST;
    if (operand->role == ROLE_INLINE || operand->view) cost.nodes += own.nodes;
    if (operand->role != ROLE_INLINE) continue;
    cost.instructions += own.instructions;
    /* Reshaped, each source of a concatenation is gathered, so a run of channel shuffles must not pile up. */
    if (own.tensors_read > 2 && divides_coordinates(loads.at[i])) cost.instructions += GATHER_COST * own.tensors_read;
  }

  Tensors operands = tensors_loaded(&loads);
  for (int i = 0; i < operands.count; i++) {
    const Tensor *t = operands.at[i];
    const Fused *operand = fused(fusion, t);
    cost.tensors_read += operand->role == ROLE_INLINE ? costs[t->id].tensors_read : 1;
    int64_t elements = operand->role == ROLE_INLINE || operand->view ? costs[t->id].largest_read : tensor_elements(t);
    if (!t->constant) cost.largest_read = max_i64(cost.largest_read, elements);
  }
  return cost;
}

bool is_view(const Tensor *map, InlineCost cost) {
  Exprs loads = ex_loads(map->body);
  if (loads.count != 1 || cost.tensors_read != 1 || cost.nodes >= MOST_INLINED_NODES) return false;
  bool widens_bytes = type_size(loads.at[0]->tensor->type) == 1 && type_size(map->type) > 1;
  return map->body->op == OP_LOAD || (widens_bytes && cost.instructions <= WIDENING_COST);
}

bool is_too_large_to_inline(InlineCost cost) {
  return cost.nodes > MOST_INLINED_NODES || cost.tensors_read > MOST_INLINED_READS;
}

/* As an attention's is, from a row of padding and the positions. In a buffer, each head of each layer would have to
 * read all of it, where the row stays in a cache. */
static bool is_broadcast_mask(const Tensor *map, InlineCost cost) {
  enum { LEAST_GROWTH = 16 };
  bool chooses = map->type == TYPE_BOOL || map->body->op == OP_SELECT;
  return chooses && cost.largest_read * LEAST_GROWTH <= tensor_elements(map);
}

bool buffer_is_cheaper(const Tensor *map, InlineCost cost, double computations, int64_t step_cost) {
  double elements = (double)tensor_elements(map);
  if (map->constant || (is_broadcast_mask(map, cost) && cost.instructions <= MASK_COST)) return false;
  double repeated = cost.instructions * (computations - elements);
  return repeated > (double)step_cost + ELEMENT_COST * elements;
}
