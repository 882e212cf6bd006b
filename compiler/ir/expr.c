#include "ir/expr.h"

#include "ir/graph.h"
#include "ir/index.h"
#include "ir/intern.h"
#include "ir/polynomial.h"
#include "ir/scalar.h"
#include "ir/sizes.h"
#include <math.h>

static const struct {
  const char *name;
  int cost, traits;
} ops[] = {
#define X(id, name, operands, cost, traits) {name, cost, traits},
    OPS(X)
#undef X
};

const char *op_name(Op op) { return ops[op].name; }
int op_cost(Op op) { return ops[op].cost; }
bool op_has(Op op, Trait trait) { return ops[op].traits & (int)trait; }

Expr ex_scalar(Graph *graph, Type type, Scalar value) {
  value = scalar_fit(type, value);
  int64_t bound = type == TYPE_INDEX ? value.i : 0;
  return intern(graph, OP_CONST, value_type(type), value, bound, bound, 0, NULL);
}

Expr ex_index(Graph *graph, int64_t value) { return ex_scalar(graph, TYPE_INDEX, (Scalar){.i = value}); }
Expr ex_bool(Graph *graph, bool value) { return ex_scalar(graph, TYPE_BOOL, (Scalar){.i = value}); }
Expr ex_like(Expr other, double value) { return ex_number(other->graph, other->type, value); }

Expr ex_number(Graph *graph, Type type, double value) {
  return ex_scalar(graph, type, scalar_cast(type, TYPE_F64, (Scalar){.f = value}));
}

Expr ex_highest(Graph *graph, Type type) {
  if (!type_is_integer(type)) return ex_number(graph, type, INFINITY);
  return ex_scalar(graph, type, (Scalar){.i = type_is_signed(type) ? INT64_MAX >> (64 - 8 * type_size(type)) : -1});
}

Expr ex_lowest(Graph *graph, Type type) {
  if (type_is_float(type) || type == TYPE_INDEX) return ex_number(graph, type, -INFINITY);
  return ex_not(ex_highest(graph, type));
}

Expr ex_identity(Graph *graph, Op op, Type type) {
  if (op == OP_MIN) return ex_highest(graph, type);
  if (op == OP_MAX) return ex_lowest(graph, type);
  return ex_number(graph, type, op == OP_MUL);
}

Expr ex_var(Graph *graph, int slot, int64_t extent) {
  CHECK(graph->ctx, slot >= 0 && slot < MAX_SLOTS);
  return intern(graph, OP_VAR, TYPE_INDEX, (Scalar){.i = slot}, 0, max_i64(extent - 1, 0), 0, NULL);
}

Expr ex_var_below(int slot, Expr size) {
  return ex_is_const(size) ? ex_var(size->graph, slot, size->lo) : intern_limited(slot, size_bound(size) - 1, size);
}

Expr ex_value(Graph *graph, int slot, Type type) {
  return intern(graph, OP_VAR, value_type(type), (Scalar){.i = slot}, 0, 0, 0, NULL);
}

bool ex_is(Expr e, double value) {
  if (!ex_is_const(e)) return false;
  if (!type_is_float(e->type)) return scalar_cast(TYPE_F64, e->type, e->value).f == value;
  return e->value.f == value && !signbit(e->value.f) == !signbit(value);
}

Expr ex_load(Tensor *tensor, Coords at) { return ex_load_if(ex_bool(tensor->graph, true), tensor, at); }

Expr ex_load_if(Expr guard, Tensor *tensor, Coords at) {
  Graph *graph = tensor->graph;
  CHECK(graph->ctx, at.rank == tensor->shape.rank && guard->type == TYPE_BOOL);
  Expr args[MAX_RANK + 1], zero = ex_number(graph, tensor->type, 0);
  for (int i = 0; i < at.rank; i++) {
    CHECK(graph->ctx, at.at[i]->type == TYPE_INDEX);
    args[i] = tensor->shape.dim[i] == 1 ? ex_index(graph, 0) : at.at[i];
  }
  if (ex_is(guard, 0) || !tensor_elements(tensor)) return zero;
  args[at.rank] = guard;
  union {
    Scalar scalar;
    Tensor *tensor;
  } payload = {{0}};
  payload.tensor = tensor;
  return intern(graph, OP_LOAD, zero->type, payload.scalar, 0, 0, at.rank + 1, args);
}

Coords load_coords(Expr load) {
  Coords at = {.rank = load->count - 1};
  for (int i = 0; i < at.rank; i++) at.at[i] = load->arg[i];
  return at;
}

/* Whether x came from `type` by a cast that lost nothing. */
static bool widened_from(Expr x, Type type) {
  if (x->op != OP_CAST || x->arg[0]->type != type) return false;
  if (type == TYPE_INDEX) {
    int64_t limit = x->type == TYPE_I64 ? INDEX_SATURATION : x->type == TYPE_I32 ? INT32_MAX : -1;
    return x->arg[0]->lo >= -limit && x->arg[0]->hi <= limit;
  }
  return type == TYPE_BOOL || (x->type != TYPE_INDEX && type_size(x->type) > type_size(type) &&
                               (type_is_float(x->type) || !type_is_float(type)));
}

Expr ex_cast(Expr x, Type type) {
  if (x->type == type) return x;
  if (ex_is_const(x)) return ex_scalar(x->graph, type, scalar_cast(type, x->type, x->value));
  if (type == TYPE_F16) return ex_unary(OP_ROUND_HALF, ex_cast(x, TYPE_F32));
  if (widened_from(x, type)) return x->arg[0];
  if (type == TYPE_BOOL) return ex_ne(x, ex_like(x, 0));
  return intern_op(OP_CAST, type, 1, &x);
}

Expr ex_bitcast(Expr x, Type type) {
  if (x->type == type) return x;
  CHECK(x->graph->ctx, type_size(type) == type_size(x->type) && type_is_float(type) != type_is_float(x->type));
  if (ex_is_const(x)) return ex_scalar(x->graph, type, scalar_bitcast(type, x->type, x->value));
  return intern_op(OP_BITCAST, type, 1, &x);
}

Expr ex_unary(Op op, Expr x) {
  bool real = type_is_float(x->type), rounds = op_has(op, TRAIT_ROUNDS);
  CHECK(x->graph->ctx, real ? op != OP_NOT : rounds || op == OP_NOT || op == OP_NEG || op == OP_ABS);
  if (ex_is_const(x)) return ex_scalar(x->graph, x->type, scalar_apply(op, x->type, x->value, x->value));
  if ((rounds && !real) || (op == OP_ABS && (type_is_unsigned(x->type) || x->type == TYPE_BOOL))) return x;
  if (op == x->op && (op == OP_NOT || op == OP_NEG)) return x->arg[0];
  if (op == x->op && (rounds || op == OP_ABS || op == OP_ROUND_HALF)) return x;
  if (x->type == TYPE_INDEX) return op == OP_ABS ? ex_max(x, ix_mul(x, -1)) : ix_add(ix_mul(x, -1), -(op == OP_NOT));
  if (op == OP_NOT && (x->op == OP_LT || x->op == OP_LE) && x->arg[0]->type == TYPE_INDEX)
    return ex_binary(x->op == OP_LT ? OP_LE : OP_LT, x->arg[1], x->arg[0]);
  return intern_op(op, x->type, 1, &x);
}

/* Whether `condition` can be seen to hold wherever `premise` does. */
static bool implies(Expr premise, Expr condition) {
  if (premise == condition) return true;
  if (condition->op == OP_AND && !condition->loads)
    return implies(premise, condition->arg[0]) && implies(premise, condition->arg[1]);
  return premise->op == OP_AND && !premise->loads &&
         (implies(premise->arg[0], condition) || implies(premise->arg[1], condition));
}

/* The operand that a binary operator reduces to, or NULL. A constant is in b where the operator commutes. */
static Expr absorbed(Op op, Expr a, Expr b) {
  bool real = type_is_float(a->type), logical = a->type == TYPE_BOOL;
  switch (op) {
  case OP_ADD: return ex_is(b, real ? -0.0 : 0) ? a : NULL;
  case OP_SUB:
  case OP_SHL:
  case OP_SHR:
  case OP_XOR: return ex_is(b, 0) ? a : NULL;
  case OP_MUL: return ex_is(b, 1) ? a : !real && ex_is(b, 0) ? b : NULL;
  case OP_DIV:
  case OP_POW: return ex_is(b, 1) ? a : NULL;
  case OP_MIN:
  case OP_MAX: return a == b || (a->type != TYPE_INDEX && b == ex_identity(a->graph, op, a->type)) ? a : NULL;
  case OP_AND:
    if (ex_is(b, 0)) return b;
    return !logical ? NULL : ex_is(b, 1) || implies(a, b) ? a : implies(b, a) ? b : NULL;
  case OP_OR: return a == b || ex_is(b, 0) ? a : logical && ex_is(b, 1) ? b : NULL;
  default: return NULL;
  }
}

Expr ex_binary(Op op, Expr a, Expr b) {
  Context *ctx = a->graph->ctx;
  CHECK(ctx, a->type == b->type);
  if (op == OP_SIZE_DIV) return divide_by_size(a, b, INT64_MAX);
  if (op == OP_SIZE_MOD) return modulo_by_size(a, b);
  if (op == OP_FLOORDIV || op == OP_FLOORMOD) CHECK(ctx, a->type == TYPE_INDEX && ex_is_const(b) && b->lo > 0);
  Type type = op_has(op, TRAIT_COMPARES) ? TYPE_BOOL : a->type;
  if (ex_is_const(a) && ex_is_const(b)) return ex_scalar(a->graph, type, scalar_apply(op, a->type, a->value, b->value));
  if (a->type == TYPE_BOOL && (op == OP_MIN || op == OP_MUL)) op = OP_AND;
  if (a->type == TYPE_BOOL && (op == OP_MAX || op == OP_ADD)) op = OP_OR;
  if (op_has(op, TRAIT_COMMUTES) && ex_is_const(a)) return ex_binary(op, b, a);
  Expr simpler = absorbed(op, a, b);
  if (!simpler && a->type == TYPE_INDEX) simpler = index_binary(op, a, b);
  return simpler ? simpler : intern_binary(op, type, a, b);
}

/* Whether x is zero wherever the condition fails, as a guarded load is. */
static bool zero_unless(Expr x, Expr condition) {
  if (x->op == OP_CAST) return zero_unless(x->arg[0], condition);
  if (x->op == OP_SELECT) return ex_is(x->arg[2], 0) && implies(x->arg[0], condition);
  return x->op == OP_LOAD && implies(load_guard(x), condition);
}

Expr ex_select(Expr condition, Expr then, Expr otherwise) {
  CHECK(then->graph->ctx, condition->type == TYPE_BOOL && then->type == otherwise->type);
  if (ex_is_const(condition)) return condition->value.i ? then : otherwise;
  if (then == otherwise || (ex_is(otherwise, 0) && zero_unless(then, condition))) return then;
  if (then->type == TYPE_BOOL && ex_is(otherwise, 0)) return ex_and(condition, then);
  if (then->op == OP_SELECT && then->arg[0] == condition) return ex_select(condition, then->arg[1], otherwise);
  if (then->op == OP_SELECT && then->arg[2] == otherwise)
    return ex_select(ex_and(condition, then->arg[0]), then->arg[1], otherwise);
  return intern_op(OP_SELECT, then->type, 3, (Expr[]){condition, then, otherwise});
}

Expr ex_rebuild(Expr e, const Expr *args) {
  if (e->op == OP_LOAD) {
    Coords at = {.rank = e->count - 1};
    for (int i = 0; i < at.rank; i++) at.at[i] = args[i];
    return ex_load_if(args[at.rank], e->tensor, at);
  }
  if (e->op == OP_SIZE_DIV) return divide_by_size(args[0], args[1], e->hi);
  if (e->op == OP_CAST) return ex_cast(args[0], e->type);
  if (e->op == OP_BITCAST) return ex_bitcast(args[0], e->type);
  if (e->count == 1) return ex_unary(e->op, args[0]);
  if (e->count == 2) return ex_binary(e->op, args[0], args[1]);
  return e->count == 3 ? ex_select(args[0], args[1], args[2]) : e;
}

Expr ix_inside(Expr x, Expr size) {
  Expr from = ex_le(ex_index(x->graph, 0), x);
  return ex_and(from, ex_lt(x, size));
}

Expr ix_within(Expr x, int64_t start, int64_t end) {
  Expr from = ex_le(ex_index(x->graph, start), x);
  return ex_and(from, ix_below(x, end));
}

Expr ix_clamp(Expr x, int64_t lowest, int64_t highest) {
  Expr raised = ex_max(x, ex_index(x->graph, lowest));
  return ex_min(raised, ex_index(x->graph, highest));
}

Coords coords_of(Graph *graph, const Shape *shape, int first_slot) {
  Coords at = {.rank = shape->rank};
  for (int i = 0; i < at.rank; i++) at.at[i] = ex_var_below(first_slot + i, shape_size(graph, shape, i));
  return at;
}

Expr coords_flatten(Graph *graph, Coords at, const Shape *shape) {
  Expr position = ex_index(graph, 0);
  for (int i = 0; i < at.rank; i++) position = ex_add(ex_mul(position, shape_size(graph, shape, i)), at.at[i]);
  return position;
}

Coords coords_unflatten(Expr position, const Shape *shape) {
  Coords at = {.rank = shape->rank};
  for (int i = at.rank - 1; i >= 0; i--) {
    if (shape->size[i]) {
      Shape slower = *shape;
      slower.rank = i;
      at.at[i] = i ? modulo_by_size(position, shape->size[i]) : position;
      if (i) position = divide_by_size(position, shape->size[i], shape_elements(&slower) - 1);
      continue;
    }
    int64_t extent = max_i64(shape->dim[i], 1);
    at.at[i] = i || extent == 1 ? ix_mod(position, extent) : position;
    position = ix_div(position, extent);
  }
  return at;
}
