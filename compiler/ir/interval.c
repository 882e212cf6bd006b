#include "ir/interval.h"

#include <float.h>
#include <math.h>

#include "ir/eval.h"
#include "ir/scalar.h"
#include "ir/sizes.h"

enum { MOST_DEPTH = 256, MOST_CONSTANT_ELEMENTS = 1 << 16 };

static const Interval ANY_NUMBER = {-INFINITY, INFINITY};

typedef struct {
  Map known; /* by expression */
  int depth;
} Analysis;

static Interval analyse(Analysis *a, Expr e);

static Interval hull(Interval x, Interval y) { return (Interval){fmin(x.lo, y.lo), fmax(x.hi, y.hi)}; }
static Interval negated(Interval x) { return (Interval){-x.hi, -x.lo}; }
static Interval sum(Interval x, Interval y) { return (Interval){x.lo + y.lo, x.hi + y.hi}; }

static double times(double x, double y) { return x == 0 || y == 0 ? 0 : x * y; }

static Interval product(Interval x, Interval y) {
  double p = times(x.lo, y.lo), q = times(x.lo, y.hi), r = times(x.hi, y.lo), s = times(x.hi, y.hi);
  return (Interval){fmin(fmin(p, q), fmin(r, s)), fmax(fmax(p, q), fmax(r, s))};
}

static Interval exactly(Type type, Scalar value) {
  double number = scalar_cast(TYPE_F64, type, value).f;
  return isnan(number) ? ANY_NUMBER : (Interval){number, number};
}

static Interval of_type(Expr e) {
  if (e->type == TYPE_INDEX) return (Interval){(double)e->lo, (double)e->hi};
  if (e->type == TYPE_BOOL) return (Interval){0, 1};
  return hull(exactly(e->type, ex_lowest(e->graph, e->type)->value),
              exactly(e->type, ex_highest(e->graph, e->type)->value));
}

static Interval of_constant(Tensor *t) {
  if (tensor_elements(t) > MOST_CONSTANT_ELEMENTS) return ANY_NUMBER;
  Interval all = {INFINITY, -INFINITY};
  for (int64_t i = 0; i < tensor_elements(t); i++)
    all = hull(all, exactly(value_type(t->type), element_get(t->type, evaluate(t), i)));
  return all;
}

/* Of as many terms as `count`. */
static Interval combined(Analysis *a, const Tensor *t, Expr count) {
  if (t->combine == OP_ADD)
    return product(analyse(a, t->body), (Interval){fmin((double)count->lo, 1), (double)count->hi});
  return t->combine != OP_MUL && count->lo > 0 ? analyse(a, t->body) : ANY_NUMBER;
}

static Interval of_tensor(Analysis *a, Tensor *t) {
  if (t->constant) return of_constant(t);
  switch (t->kind) {
  case TENSOR_MAP: return analyse(a, t->body);
  case TENSOR_REDUCE: return combined(a, t, shape_count(t->graph, &t->inner));
  case TENSOR_SCAN: return combined(a, t, shape_size(t->graph, &t->shape, t->shape.rank - 1));
  case TENSOR_SORT: return (Interval){0, (double)t->inner.dim[0] - 1};
  default: return ANY_NUMBER;
  }
}

/* Leaves room for a device's rounding. */
static Interval widened(Interval x) {
  enum { ULPS = 4 };
  return product(x, (Interval){1 - ULPS * FLT_EPSILON, 1 + ULPS * FLT_EPSILON});
}

static Interval of_operator(Analysis *a, Expr e) {
  Interval x = analyse(a, e->arg[e->op == OP_SELECT]), y = analyse(a, e->arg[e->count - 1]);
  switch (e->op) {
  case OP_CAST: return x;
  case OP_NEG: return negated(x);
  case OP_ABS: return (Interval){fmax(fmax(x.lo, -x.hi), 0), fmax(-x.lo, x.hi)};
  case OP_FLOOR: return (Interval){floor(x.lo), floor(x.hi)};
  case OP_CEIL: return (Interval){ceil(x.lo), ceil(x.hi)};
  case OP_ROUND: return (Interval){rint(x.lo), rint(x.hi)};
  case OP_SQRT: return (Interval){sqrt(fmax(x.lo, 0)), sqrt(fmax(x.hi, 0))};
  case OP_ADD: return sum(x, y);
  case OP_SUB: return sum(x, negated(y));
  case OP_MUL: return product(x, y);
  case OP_EXACT_DIV:
  case OP_DIV: return y.lo > 0 ? widened(product(x, (Interval){1 / y.hi, 1 / y.lo})) : ANY_NUMBER;
  case OP_FLOORDIV: return (Interval){floor(x.lo / y.lo), floor(x.hi / y.lo)};
  case OP_REM: return y.lo > 0 ? (Interval){x.lo < 0 ? -y.hi : 0, y.hi} : ANY_NUMBER;
  case OP_MIN: return (Interval){fmin(x.lo, y.lo), fmin(x.hi, y.hi)};
  case OP_MAX: return (Interval){fmax(x.lo, y.lo), fmax(x.hi, y.hi)};
  case OP_SELECT: return hull(x, y);
  default: return ANY_NUMBER;
  }
}

/* A size is taken not to have wrapped at 32 bits or more. */
static Interval as_its_type(Expr e, Interval x) {
  if (type_is_float(e->type)) return op_has(e->op, TRAIT_REPEATABLE) ? x : widened(x);
  Interval all = of_type(e);
  x = (Interval){trunc(x.lo), trunc(x.hi)};
  bool may_wrap = type_size(e->type) < (int)sizeof(int32_t) || type_is_unsigned(e->type);
  if (may_wrap && (x.lo < all.lo || x.hi > all.hi)) return all;
  return (Interval){fmax(x.lo, all.lo), fmin(x.hi, all.hi)};
}

static Interval analyse(Analysis *a, Expr e) {
  if (ex_is_const(e)) return exactly(e->type, e->value);
  if (!e->count || e->is_size || e->type == TYPE_BOOL || a->depth > MOST_DEPTH) return of_type(e);
  const Interval *known = map_get(&a->known, e);
  if (known) return *known;
  a->depth++;
  Interval x = e->op == OP_LOAD ? of_tensor(a, e->tensor) : of_operator(a, e);
  if (e->op == OP_LOAD && !ex_is(load_guard(e), 1)) x = hull(x, (Interval){0, 0});
  a->depth--;
  x = as_its_type(e, x);
  map_put(e->graph->ctx, &a->known, e, KEEP(e->graph->ctx, Interval, x.lo, x.hi));
  return x;
}

Interval interval_of(Expr e) {
  Analysis a = {0};
  Interval x = analyse(&a, e);
  map_release(e->graph->ctx, &a.known);
  return x;
}
