#include "ir/intern.h"

#include "base/hash.h"
#include "ir/region.h"
#include "ir/scalar.h"
#include <math.h>
#include <string.h>

/* A range that reaches this far means "any number". */
#define UNBOUNDED ((int64_t)1 << 61)

static uint64_t hash_node(Op op, Type type, Scalar payload, int64_t hi, int count, const Expr *args) {
  uint64_t hash = hash_mix(hash_mix((uint64_t)op << 8 | type, (uint64_t)payload.i), (uint64_t)hi);
  for (int i = 0; i < count; i++) hash = hash_mix(hash, (uint64_t)args[i]->id);
  return hash;
}

static void grow_table(Graph *graph) {
  int capacity = graph->interned.capacity ? graph->interned.capacity * 2 : 1024;
  Expr *slots = allocate_block(graph->ctx, capacity * (int64_t)sizeof *slots);
  uint64_t mask = (uint64_t)capacity - 1;
  for (int i = 0; i < graph->interned.capacity; i++) {
    Expr e = graph->interned.slots[i];
    if (!e) continue;
    uint64_t at = hash_node(e->op, e->type, e->value, e->hi, e->count, e->arg) & mask;
    while (slots[at]) at = (at + 1) & mask;
    slots[at] = e;
  }
  release_block(graph->ctx, graph->interned.slots);
  graph->interned.slots = slots;
  graph->interned.capacity = capacity;
}

/* Whether the loader has this operator; see target/formulas.c. */
static bool makes_sizes(Op op, Type type) {
  if (type != TYPE_INDEX && type != TYPE_BOOL) return false;
  switch (op) {
  case OP_CONST:
  case OP_DIM:
  case OP_TURN:
  case OP_COUNT:
  case OP_ADD:
  case OP_MUL:
  case OP_FLOORDIV:
  case OP_FLOORMOD:
  case OP_SIZE_DIV:
  case OP_SIZE_MOD:
  case OP_MIN:
  case OP_MAX:
  case OP_SELECT: return true;
  case OP_AND:
  case OP_OR:
  case OP_NOT: return type == TYPE_BOOL;
  default: return op_has(op, TRAIT_COMPARES);
  }
}

/* Spread over the range on a logarithmic scale. */
static int64_t sample_of_dimension(Expr leaf, int sample) {
  static const double shares[SIZE_SAMPLES] = {0.15, 0.3, 0.5, 0.65, 0.8, 0.9, 1};
  double least = (double)max_i64(leaf->lo, 1);
  if (leaf->hi < 1) return leaf->hi;
  return min_i64(llround(least * pow((double)leaf->hi / least, shares[sample])), leaf->hi);
}

static int64_t sample_of(Expr size, int sample) {
  if (size->op == OP_CONST) return size->value.i;
  if (size->op == OP_DIM || size->op == OP_TURN || size->op == OP_COUNT) return sample_of_dimension(size, sample);
  Scalar operands[3] = {0};
  for (int i = 0; i < size->count; i++) operands[i].i = size->arg[i]->samples[sample];
  if (size->op == OP_SELECT) return operands[operands[0].i ? 1 : 2].i;
  Type type = size->count ? size->arg[0]->type : size->type;
  return scalar_apply(size->op, type, operands[0], operands[1]).i;
}

static Expr find_or_add(Graph *graph, Op op, Type type, Scalar payload, int64_t lo, int64_t hi, Expr limit, int count,
                        const Expr *args) {
  if (type == TYPE_INDEX && lo == hi && op != OP_CONST) return ex_index(graph, lo);
  if (graph->interned.count * 2 >= graph->interned.capacity) grow_table(graph);
  uint64_t mask = (uint64_t)graph->interned.capacity - 1, at = hash_node(op, type, payload, hi, count, args) & mask;
  size_t arg_bytes = (size_t)count * sizeof *args;
  for (Expr e; (e = graph->interned.slots[at]); at = (at + 1) & mask)
    if (e->op == op && e->type == type && e->value.i == payload.i && e->lo == lo && e->hi == hi && e->count == count &&
        e->limit == limit && (!count || !memcmp(e->arg, args, arg_bytes)))
      return e;

  struct ExprNode *e = allocate(graph->ctx, 1, sizeof *e + arg_bytes);
  *e = (struct ExprNode){graph, op, type, graph->interned.count++, count, .lo = lo, .hi = hi, .value = payload};
  e->vars = op == OP_VAR ? one_slot((int)payload.i) : 0;
  e->loads = op == OP_LOAD;
  e->limit = limit;
  e->has_turn = op == OP_TURN;
  e->counted = op == OP_COUNT;
  e->ranged = op == OP_DIM || e->counted || e->has_turn || limit;
  e->is_size = makes_sizes(op, type);
  for (int i = 0; i < count; i++) {
    e->arg[i] = args[i];
    e->vars |= args[i]->vars;
    e->loads |= args[i]->loads;
    e->ranged |= args[i]->ranged;
    e->has_turn |= args[i]->has_turn;
    e->counted |= args[i]->counted;
    e->is_size &= args[i]->is_size;
  }
  for (int i = 0; i < SIZE_SAMPLES && e->is_size; i++) e->samples[i] = sample_of(e, i);
  return graph->interned.slots[at] = e;
}

Expr intern(Graph *graph, Op op, Type type, Scalar payload, int64_t lo, int64_t hi, int count, const Expr *args) {
  return find_or_add(graph, op, type, payload, lo, hi, NULL, count, args);
}

Expr intern_limited(int slot, int64_t hi, Expr limit) {
  return find_or_add(limit->graph, OP_VAR, TYPE_INDEX, (Scalar){.i = slot}, 0, hi, limit, 0, NULL);
}

Expr intern_turn(Region *region, int64_t hi) {
  union {
    Scalar scalar;
    Region *region;
  } payload = {{0}};
  payload.region = region;
  return intern(region->turns->graph, OP_TURN, TYPE_INDEX, payload.scalar, 0, hi, 0, NULL);
}

static int64_t saturating_product(int64_t a, int64_t b) {
  int64_t product;
  return __builtin_mul_overflow(a, b, &product) ? UNBOUNDED : product;
}

static Range product_range(Expr a, Expr b) {
  int64_t p = saturating_product(a->lo, b->lo), q = saturating_product(a->lo, b->hi);
  int64_t r = saturating_product(a->hi, b->lo), s = saturating_product(a->hi, b->hi);
  return (Range){min_i64(min_i64(p, q), min_i64(r, s)), max_i64(max_i64(p, q), max_i64(r, s))};
}

static Range cast_range(Type from) {
  if (from == TYPE_BOOL) return (Range){0, 1};
  int64_t span = type_is_integer(from) && type_size(from) < 8 ? (int64_t)1 << 8 * type_size(from) : 0;
  if (type_is_unsigned(from)) return (Range){0, span ? span - 1 : INDEX_SATURATION};
  return span ? (Range){-span / 2, span / 2 - 1} : (Range){-INDEX_SATURATION, INDEX_SATURATION};
}

static bool bounded(Expr e) { return e->lo > -UNBOUNDED && e->hi < UNBOUNDED; }

static Range index_range(Op op, int count, const Expr *args) {
  Expr a = args[op == OP_SELECT], b = args[count - 1];
  if (op == OP_CAST) return cast_range(a->type);
  if (op == OP_FLOORMOD) return (Range){0, b->lo - 1};
  if (op == OP_SIZE_MOD) return (Range){0, max_i64(b->hi - 1, 0)};
  if (op == OP_MIN) return (Range){min_i64(a->lo, b->lo), min_i64(a->hi, b->hi)};
  if (op == OP_MAX) return (Range){max_i64(a->lo, b->lo), max_i64(a->hi, b->hi)};
  if (!bounded(a) || !bounded(b)) return (Range){-UNBOUNDED, UNBOUNDED};
  int64_t magnitude = max_i64(-a->lo, a->hi);
  switch (op) {
  case OP_ADD: return (Range){a->lo + b->lo, a->hi + b->hi};
  case OP_MUL: return product_range(a, b);
  case OP_FLOORDIV: return (Range){floor_div(a->lo, b->lo), floor_div(a->hi, b->lo)};
  case OP_SELECT: return (Range){min_i64(a->lo, b->lo), max_i64(a->hi, b->hi)};
  case OP_DIV:
  case OP_REM: return (Range){a->lo >= 0 && b->lo >= 0 ? 0 : -magnitude, magnitude};
  case OP_AND:
    if (a->lo >= 0 && b->lo >= 0) return (Range){0, min_i64(a->hi, b->hi)};
    break;
  case OP_SHR:
    if (a->lo >= 0) return (Range){0, a->hi};
    break;
  default: break;
  }
  return (Range){-UNBOUNDED, UNBOUNDED};
}

Expr intern_op(Op op, Type type, int count, const Expr *args) {
  Range range = type == TYPE_INDEX ? index_range(op, count, args) : (Range){0, 0};
  bool clamped = op == OP_MIN || op == OP_MAX; /* one end of which is still true */
  if (!clamped && (range.lo <= -UNBOUNDED || range.hi >= UNBOUNDED)) range = (Range){-UNBOUNDED, UNBOUNDED};
  return intern(args[0]->graph, op, type, (Scalar){0}, range.lo, range.hi, count, args);
}
