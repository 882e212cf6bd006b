/* Exporters build masks and look-ups from Range. With ranged shapes those would be tensors of int64 for the device to
 * compute, of which nothing is known. Here they become index expressions in their readers, where a comparison that
 * always holds drops out, a causal mask needs no memory, and a look-up in even steps is a slice. */
#include "rewrite/passes.h"

enum { MOST_NODES = 48 }; /* of a position, which each of its readers repeats */

/* Within these bounds no type of 32 bits wraps, and no product of two overflows. */
static Expr if_small(Expr index) { return index->lo >= INT32_MIN && index->hi <= INT32_MAX ? index : NULL; }

static Expr index_operation(Op op, Expr a, Expr b) {
  bool divides_plainly = ex_is_const(b) && b->lo > 0 && a->lo >= 0; /* so truncating is flooring */
  switch (op) {
  case OP_ADD:
  case OP_SUB:
  case OP_MIN:
  case OP_MAX: return if_small(ex_binary(op, a, b));
  case OP_MUL: return a->is_size || b->is_size ? if_small(ex_mul(a, b)) : NULL;
  case OP_DIV: return divides_plainly ? ix_div(a, b->lo) : NULL;
  case OP_REM: return divides_plainly ? ix_mod(a, b->lo) : NULL;
  default: return op_has(op, TRAIT_COMPARES) ? ex_binary(op, a, b) : NULL;
  }
}

static bool is_wide_integer(Type type) { return type == TYPE_I32 || type == TYPE_I64; }

/* One node, from its operands in `done`. */
static Expr lift_node(Expr e, const Map *done) {
  if (e->type == TYPE_INDEX) return if_small(e);
  if (e->type != TYPE_BOOL && !is_wide_integer(e->type)) return NULL;
  if (ex_is_const(e)) {
    if (e->type == TYPE_BOOL) return e;
    return e->value.i >= INT32_MIN && e->value.i <= INT32_MAX ? ex_index(e->graph, e->value.i) : NULL;
  }
  Expr args[3] = {0};
  for (int i = 0; i < e->count; i++) {
    args[i] = map_get(done, e->arg[i]);
    if (!args[i]) return NULL;
  }
  if (!args[0]) return NULL;
  if (e->op == OP_CAST)
    return args[0]->type == TYPE_BOOL ? ex_select(args[0], ex_index(e->graph, 1), ex_index(e->graph, 0)) : args[0];
  if (e->op == OP_NEG || e->op == OP_ABS) return if_small(ex_unary(e->op, args[0]));
  if (e->op == OP_SELECT || e->arg[0]->type == TYPE_BOOL) return ex_rebuild(e, args);
  return args[1] ? index_operation(e->op, args[0], args[1]) : NULL;
}

/* A short integer or bool without loads, in index arithmetic; or NULL. */
static Expr lifted(Expr e) {
  Exprs nodes = e->loads ? (Exprs){0} : ex_nodes(e);
  Map done = {0};
  for (int i = 0; i < nodes.count && nodes.count <= MOST_NODES; i++) {
    Expr index = lift_node(nodes.at[i], &done);
    if (index) map_put(e->graph->ctx, &done, nodes.at[i], index);
  }
  Expr result = map_get(&done, e);
  map_release(e->graph->ctx, &done);
  return result;
}

/* From a tensor to its position: its body, as an index expression that is cast to its type. */
typedef Map Positions;

static Expr inline_position(void *positions, Expr load) {
  Expr position = map_get(positions, load->tensor);
  if (!position) return load;
  Bindings bindings = {0};
  bind_coords(&bindings, 0, load_coords(load));
  return ex_select(load_guard(load), ex_substitute(position, &bindings), ex_like(position, 0));
}

static bool divides(Expr e) {
  Exprs nodes = ex_nodes(e);
  for (int i = 0; i < nodes.count; i++)
    if (nodes.at[i]->op == OP_FLOORDIV || nodes.at[i]->op == OP_FLOORMOD) return true;
  return false;
}

/* Of the constant ones, only a plain comparison is cheaper than the table that it would be. */
static Expr inline_if_cheaper(void *positions, Expr load) {
  Expr position = map_get(positions, load->tensor);
  bool is_table = position && load->tensor->constant && (position->type != TYPE_BOOL || divides(position));
  return is_table ? load : inline_position(positions, load);
}

static Expr position_of(const Tensor *t, Positions *positions) {
  if (t->kind != TENSOR_MAP || (t->type != TYPE_BOOL && !is_wide_integer(t->type))) return NULL;
  Expr index = lifted(ex_map_loads(t->body, inline_position, positions));
  return index ? ex_cast(index, t->type) : NULL;
}

void inline_positions(Graph *graph) {
  Positions positions = {0};
  Tensors all = graph_needed(graph, NULL, NULL);
  for (int i = 0; i < all.count; i++) {
    Tensor *t = all.at[i];
    Expr position = position_of(t, &positions);
    if (position && !tensor_must_be_loaded(t)) map_put(graph->ctx, &positions, t, position);
    if (t->constant || t->kind == TENSOR_CONTRACT) continue; /* whose factors must stay loads */
    Expr *places[TENSOR_EXPRS];
    for (int j = 0, count = tensor_exprs(t, places); j < count; j++)
      *places[j] = position ? position : ex_map_loads(*places[j], inline_if_cheaper, &positions);
  }
}
