#include "ops/shape_values.h"

#include <math.h>

#include "ir/eval.h"
#include "ir/rewrite.h"
#include "ir/scalar.h"
#include "ir/staircase.h"
#include "ops/build.h"

enum { MOST_ELEMENTS = 64, MOST_DATA_TERMS = 4, MOST_DEPTH = 64 };

/* ---- An element without loads ---- */

typedef struct {
  int depth;
  bool failed;
  bool keeps_loads; /* of what has no formula, in place of failing */
  Map done;         /* from a load to its value */
} Unfolding;

static Expr unfold_load(void *user, Expr load);

static Expr unfold_reduction(Unfolding *u, const Tensor *t, Coords at) {
  Expr total = ex_identity(t->graph, t->combine, t->body->type);
  for (int64_t i = 0; i < shape_elements(&t->inner); i++) {
    Bindings point = {0};
    bind_coords(&point, 0, at);
    bind_coords(&point, at.rank, coords_unflatten(ex_index(t->graph, i), &t->inner));
    total = ex_binary(t->combine, total, ex_map_loads(ex_substitute(t->body, &point), unfold_load, u));
  }
  return total;
}

static bool is_short_reduction(const Tensor *t) {
  int most = t->reads_input ? MOST_DATA_TERMS : MOST_ELEMENTS;
  return t->kind == TENSOR_REDUCE && !shape_is_ranged(&t->inner) && shape_elements(&t->inner) <= most;
}

/* NULL where it has no formula. */
static Expr unfold_element(Unfolding *u, Expr load) {
  Tensor *t = load->tensor;
  if (!ex_is(load_guard(load), 1) || u->depth > MOST_DEPTH) return NULL;
  if (t->constant) {
    Expr position = coords_flatten(t->graph, load_coords(load), &t->shape);
    if (!ex_is_const(position) || position->lo < 0 || position->lo >= tensor_elements(t)) return NULL;
    return ex_scalar(t->graph, t->type, element_get(t->type, evaluate(t), position->lo));
  }
  if (t->type == TYPE_F16) return NULL;                      /* whose rounding its body does not show */
  if (t->reads_input && type_is_float(t->type)) return NULL; /* which might round otherwise if computed again */
  if (t->kind == TENSOR_MAP) return ex_map_loads(ex_inline(load), unfold_load, u);
  return is_short_reduction(t) ? unfold_reduction(u, t, load_coords(load)) : NULL;
}

static Expr unfold_load(void *user, Expr load) {
  Unfolding *u = user;
  Expr value = map_get(&u->done, load);
  if (value || u->failed) return value ? value : load;
  u->depth++;
  value = unfold_element(u, load);
  u->depth--;
  u->failed |= !value && !u->keeps_loads;
  if (value) map_put(load->graph->ctx, &u->done, load, value);
  return value ? value : load;
}

static Expr unfolded_element(Tensor *t, int64_t position, bool keeps_loads) {
  Unfolding u = {.keeps_loads = keeps_loads};
  Expr load = ex_load(t, coords_unflatten(ex_index(t->graph, position), &t->shape));
  Expr value = ex_map_loads(load, unfold_load, &u);
  map_release(t->graph->ctx, &u.done);
  return u.failed ? NULL : value;
}

/* ---- A value as a size ---- */

/* Exporters scale sizes in floats. That is exact while they stay small, and every denominator but that of a quotient
 * which is about to be rounded to a whole number is a power of two. */
typedef struct {
  Expr numerator; /* NULL where there is none */
  int64_t denominator;
} Ratio;

enum { EXACT_IN_A_FLOAT = 1 << 23, MOST_DENOMINATOR = 1 << 10 };

static const Ratio NO_RATIO = {NULL, 1};

static Expr as_size(Map *done, Expr e);

static bool is_exact(Ratio r) { return r.numerator && !(r.denominator & (r.denominator - 1)); }

static Ratio small_ratio(Expr numerator, int64_t denominator) {
  bool small = numerator && numerator->lo > -EXACT_IN_A_FLOAT && numerator->hi < EXACT_IN_A_FLOAT;
  return small && denominator < EXACT_IN_A_FLOAT ? (Ratio){numerator, denominator} : NO_RATIO;
}

static Ratio constant_ratio(Expr e) {
  for (int64_t denominator = 1; denominator <= MOST_DENOMINATOR; denominator *= 2) {
    double numerator = e->value.f * (double)denominator;
    if (fabs(numerator) < EXACT_IN_A_FLOAT && numerator == floor(numerator))
      return (Ratio){ex_index(e->graph, (int64_t)numerator), denominator};
  }
  return NO_RATIO;
}

static Ratio combined_ratios(Op op, Ratio a, Ratio b) {
  if (!is_exact(a) || !is_exact(b)) return NO_RATIO;
  int64_t both = a.denominator * b.denominator;
  if (op == OP_MUL) return small_ratio(ex_mul(a.numerator, b.numerator), both);
  Expr left = ix_mul(a.numerator, b.denominator), right = ix_mul(b.numerator, a.denominator);
  if (op == OP_DIV) return ex_is_const(right) && right->lo > 0 ? small_ratio(left, right->lo) : NO_RATIO;
  return small_ratio(ex_binary(op, left, right), both);
}

static Ratio as_ratio(Map *done, Expr e) {
  if (ex_is_const(e)) return constant_ratio(e);
  if (e->op == OP_CAST && !type_is_float(e->arg[0]->type))
    return small_ratio(e->arg[0]->type == TYPE_BOOL ? NULL : as_size(done, e->arg[0]), 1);
  Ratio a = e->count && type_is_float(e->arg[0]->type) ? as_ratio(done, e->arg[0]) : NO_RATIO;
  if (!a.numerator) return NO_RATIO;
  switch (e->op) {
  case OP_CAST: return a;
  case OP_FLOOR: return (Ratio){ix_div(a.numerator, a.denominator), 1};
  case OP_CEIL: return (Ratio){ix_ceil_div(a.numerator, a.denominator), 1};
  case OP_ADD:
  case OP_SUB:
  case OP_MUL:
  case OP_DIV:
  case OP_MIN:
  case OP_MAX: return combined_ratios(e->op, a, as_ratio(done, e->arg[1]));
  default: return NO_RATIO;
  }
}

/* As C divides: towards 0, and here 0 for a divisor of 0. */
static Expr truncated_quotient(Expr a, Expr b) {
  if (b->lo < 0) return NULL;
  Expr quotient = size_div(a, b);
  if (a->lo < 0) quotient = ex_select(ix_below(a, 0), ex_neg(size_div(ex_neg(a), b)), quotient);
  return demand_at_least(b, 1) ? quotient : NULL;
}

static Expr float_as_size(Map *done, Expr e, bool truncates) {
  Ratio r = as_ratio(done, e);
  if (!r.numerator) return NULL;
  Expr whole = truncated_quotient(r.numerator, ex_index(e->graph, r.denominator));
  return truncates || ix_mul(whole, r.denominator) == r.numerator ? whole : NULL;
}

static Expr bool_as_number(Expr b) { return ex_select(b, ex_index(b->graph, 1), ex_index(b->graph, 0)); }

static Expr operator_on_sizes(Expr e, const Expr *args) {
  switch (e->op) {
  case OP_CAST: return args[0]->type == TYPE_BOOL ? bool_as_number(args[0]) : args[0];
  case OP_DIV: return truncated_quotient(args[0], args[1]);
  case OP_REM: {
    Expr quotient = truncated_quotient(args[0], args[1]);
    if (quotient && args[0]->lo >= 0) return size_mod(args[0], args[1]);
    return quotient ? ex_sub(args[0], ex_mul(quotient, args[1])) : NULL;
  }
  case OP_XOR: return e->type == TYPE_BOOL ? ex_select(args[0], ex_not(args[1]), args[1]) : NULL;
  default: return ex_rebuild(e, args);
  }
}

/* Beyond its type's range an integer would have wrapped. */
static bool fits_type(Expr size, Type type) {
  if (size->type == TYPE_BOOL || type == TYPE_INDEX) return true;
  if (type_size(type) == sizeof(int64_t))
    return size->hi <= INDEX_SATURATION && size->lo >= (type_is_signed(type) ? -INDEX_SATURATION : 0);
  return size->lo >= ex_lowest(size->graph, type)->value.i && size->hi <= ex_highest(size->graph, type)->value.i;
}

static Expr convert_to_size(Map *done, Expr e) {
  if (e->is_size) return e;
  if (type_is_float(e->type)) return float_as_size(done, e, false);
  if (ex_is_const(e)) return ex_index(e->graph, e->value.i);
  if (e->op == OP_CAST && type_is_float(e->arg[0]->type)) return float_as_size(done, e->arg[0], true);
  Expr args[3] = {e, e, e};
  for (int i = 0; i < e->count && i < COUNT_OF(args); i++)
    if (!(args[i] = as_size(done, e->arg[i]))) return NULL;
  return e->count ? operator_on_sizes(e, args) : NULL;
}

/* An index for a number, and a bool for a bool; or NULL. */
static Expr as_size(Map *done, Expr e) {
  Expr size = map_get(done, e);
  if (!size) size = convert_to_size(done, e);
  if (!size || !size->is_size) return NULL;
  size = as_staircase(size);
  if (!ex_is_const(e) && !type_is_float(e->type) && !fits_type(size, e->type)) return NULL;
  map_put(e->graph->ctx, done, e, size);
  return size;
}

static Expr value_as_size(Expr value) {
  Map done = {0};
  Expr size = as_size(&done, value);
  map_release(value->graph->ctx, &done);
  return size;
}

Expr element_as_size(Tensor *t, int64_t position) {
  Expr value = unfolded_element(t, position, false), size = value ? value_as_size(value) : NULL;
  return size && size->type == TYPE_BOOL ? bool_as_number(size) : size;
}

Expr element_as_index(Tensor *t, int64_t position) {
  Expr size = element_as_size(t, position);
  return size ? size : ex_cast(unfolded_element(t, position, true), TYPE_INDEX);
}

/* ---- Tensors ---- */

static Tensor *tensor_of_values(Graph *graph, Type type, Shape shape, const Expr *values) {
  int64_t count = shape_elements(&shape);
  bool constant = true;
  for (int64_t i = 0; i < count; i++) constant &= ex_is_const(values[i]);
  if (constant) {
    void *data = allocate(graph->ctx, count, (size_t)type_size(type));
    for (int64_t i = 0; i < count; i++) element_set(type, data, i, values[i]->value);
    return tensor_data(graph, type, shape, data);
  }
  Expr position = coords_flatten(graph, coords_over(graph, shape), &shape), body = values[count - 1];
  for (int64_t i = count - 2; i >= 0; i--) body = ex_select(ix_below(position, i + 1), values[i], body);
  return tensor_map(type, shape, body);
}

static Expr size_as_value(Expr size, Type type) {
  return ex_is_const(size) ? ex_scalar(size->graph, type, size->value) : ex_cast(size, type);
}

Tensor *tensor_of_sizes(Graph *graph, Type type, Shape shape, const Expr *sizes) {
  Expr *values = NEW_ARRAY(graph->ctx, Expr, shape_elements(&shape));
  for (int64_t i = 0; i < shape_elements(&shape); i++) values[i] = size_as_value(sizes[i], type);
  return tensor_of_values(graph, type, shape, values);
}

Tensor *with_sizes_folded(Tensor *t) {
  if (t->constant || t->reads_input || shape_is_ranged(&t->shape) || tensor_elements(t) > MOST_ELEMENTS) return t;
  Expr *values = NEW_ARRAY(t->graph->ctx, Expr, shape_elements(&t->shape));
  for (int64_t i = 0; i < tensor_elements(t); i++) {
    if (!(values[i] = unfolded_element(t, i, false))) return t;
    Expr size = type_is_float(t->type) ? NULL : value_as_size(values[i]);
    if (size) values[i] = size_as_value(size, t->type);
  }
  return tensor_of_values(t->graph, t->type, t->shape, values);
}

static Expr own_ranged_size(Tensor *t) {
  if (shape_is_ranged(&t->shape)) return shape_count(t->graph, &t->shape);
  if (shape_is_ranged(&t->inner)) return shape_count(t->graph, &t->inner);
  Expr *places[TENSOR_EXPRS];
  for (int i = 0, count = tensor_exprs(t, places); i < count; i++)
    if ((*places[i])->ranged) return *places[i];
  return NULL;
}

Expr ranged_source(Tensor *t) {
  while (!own_ranged_size(t)) {
    Exprs loads = tensor_loads(t);
    while (loads.at[0]->tensor->constant) loads.at++;
    t = loads.at[0]->tensor;
  }
  return own_ranged_size(t);
}
