/* Kernels take three liberties that only move a result's last bits: a quotient or a root may be a few ulp off, a fused
 * float16 tensor is not rounded, and an exponential below the normal range is 0. Some readers turn those bits into a
 * different answer, as floor(21 / 7) = 2 or log(exp(-90)) = -infinity. This pass goes backwards from such readers and
 * withdraws the liberty from whatever they depend on. */
#include "rewrite/passes.h"
#include <float.h>
#include <math.h>

/* What the readers of a value need of it, one bit each. */
typedef int Needs;
enum { NEEDS_EXACT_QUOTIENTS = 1 << 0, NEEDS_ROUNDED_HALVES = 1 << 1, NEEDS_TINY_VALUES = 1 << 2 };

/* What an operator needs of its operand, whatever reads its own result. */
static Needs own_needs(Expr e, int operand) {
  switch (e->op) {
  case OP_FLOOR:
  case OP_CEIL:
  case OP_ROUND:
  case OP_REM:
  case OP_BITCAST: return NEEDS_EXACT_QUOTIENTS | NEEDS_ROUNDED_HALVES;
  case OP_CAST: return type_is_float(e->type) ? 0 : NEEDS_EXACT_QUOTIENTS | NEEDS_ROUNDED_HALVES;
  case OP_EQ:
  case OP_NE: return e->arg[0] == e->arg[1] ? 0 : NEEDS_EXACT_QUOTIENTS | NEEDS_ROUNDED_HALVES; /* x != x finds NaN */
  case OP_LT:
  case OP_LE: return NEEDS_ROUNDED_HALVES;
  case OP_LOG: return NEEDS_TINY_VALUES | NEEDS_EXACT_QUOTIENTS; /* an approximate quotient may be flushed to 0 */
  case OP_SQRT:
  case OP_POW: return NEEDS_TINY_VALUES;
  case OP_DIV: return operand == 1 ? NEEDS_TINY_VALUES : 0;
  default: return 0;
  }
}

/* The needs that an operator hands on. A library function is inexact anyway, and a constant term drowns a tiny one. */
static Needs inherited_needs(Expr e, Needs needs) {
  const double drowning = FLT_MIN / FLT_EPSILON;
  double constant = e->count == 2 && type_is_float(e->type) && ex_is_const(e->arg[1]) ? e->arg[1]->value.f : 0;
  switch (e->op) {
  case OP_ADD:
  case OP_SUB: return fabs(constant) >= drowning ? needs & ~NEEDS_TINY_VALUES : needs;
  case OP_MAX: return constant >= FLT_MIN ? needs & ~NEEDS_TINY_VALUES : needs;
  case OP_MIN:
  case OP_MUL:
  case OP_DIV:
  case OP_SQRT:
  case OP_NEG:
  case OP_ABS:
  case OP_CAST:
  case OP_ROUND_HALF:
  case OP_SELECT: return needs;
  default: return 0;
  }
}

/* exp(x) = exp(x + 64) * exp(-64), in which only the last product is subnormal. */
static Expr gradual_exp(Expr x) {
  const double shift = 64;
  Expr low = ex_lt(x, ex_like(x, -shift));
  Expr raised = ex_select(low, ex_add(x, ex_like(x, shift)), x);
  Expr scale = ex_select(low, ex_like(x, exp(-shift)), ex_like(x, 1));
  return ex_mul(ex_unary(OP_EXP, raised), scale);
}

/* A division by 0, by infinity or by a power of two has no last bit to get wrong. */
static bool divides_exactly(Expr divisor) {
  int exponent;
  if (!ex_is_const(divisor)) return false;
  return !isnormal(divisor->value.f) || fabs(frexp(divisor->value.f, &exponent)) == 0.5;
}

static Expr meet_needs(Expr e, Needs needs) {
  if (e->type != TYPE_F32) return e;
  if (needs & NEEDS_EXACT_QUOTIENTS && e->op == OP_DIV && !divides_exactly(e->arg[1]))
    return ex_binary(OP_EXACT_DIV, e->arg[0], e->arg[1]);
  if (needs & NEEDS_EXACT_QUOTIENTS && e->op == OP_SQRT) return ex_unary(OP_EXACT_SQRT, e->arg[0]);
  if (needs & NEEDS_TINY_VALUES && e->op == OP_EXP) return gradual_exp(e->arg[0]);
  bool computed_half = e->op == OP_LOAD && e->tensor->type == TYPE_F16 && e->tensor->kind != TENSOR_INPUT &&
                       e->tensor->kind != TENSOR_DATA;
  return needs & NEEDS_ROUNDED_HALVES && computed_half ? ex_unary(OP_ROUND_HALF, e) : e;
}

/* The body with its needs met. What it needs of the tensors that it loads is added to `of_tensor`. */
static Expr sharpen(Expr body, Needs needs, Needs *of_tensor) {
  Context *ctx = body->graph->ctx;
  Exprs nodes = ex_nodes(body); /* operands first, so the body is last */
  Needs *of_node = NEW_ARRAY(ctx, Needs, nodes.count);
  Map place = {0};
  for (int i = 0; i < nodes.count; i++) map_put(ctx, &place, nodes.at[i], &of_node[i]);

  of_node[nodes.count - 1] = needs;
  for (int i = nodes.count - 1; i >= 0; i--) {
    Expr e = nodes.at[i];
    if (e->op == OP_LOAD) of_tensor[e->tensor->id] |= of_node[i];
    for (int j = 0; j < e->count; j++) {
      Needs *operand = map_get(&place, e->arg[j]);
      if (type_is_float(e->arg[j]->type)) *operand |= own_needs(e, j) | inherited_needs(e, of_node[i]);
    }
  }

  Map rebuilt = {0};
  for (int i = 0; i < nodes.count; i++) {
    Expr e = nodes.at[i];
    Expr operands[MAX_RANK + 1];
    bool changed = false;
    for (int j = 0; j < e->count; j++) {
      operands[j] = map_get(&rebuilt, e->arg[j]);
      changed |= operands[j] != e->arg[j];
    }
    map_put(ctx, &rebuilt, e, meet_needs(changed ? ex_rebuild(e, operands) : e, of_node[i]));
  }
  Expr result = map_get(&rebuilt, body);
  map_release(ctx, &place);
  map_release(ctx, &rebuilt);
  return result;
}

static Expr through_maps(Expr e) {
  if (e->op == OP_ROUND_HALF) return through_maps(e->arg[0]);
  bool is_map = e->op == OP_LOAD && e->tensor->kind == TENSOR_MAP && ex_is(load_guard(e), 1);
  return is_map ? through_maps(ex_inline(e)) : e;
}

/* Whether `most` is the maximum of x over the very row that t sums. */
static bool is_row_maximum(const Tensor *t, Expr most, Expr x) {
  if (most->op != OP_LOAD || most->vars & ~slots_below(t->shape.rank)) return false;
  const Tensor *maximum = most->tensor;
  if (maximum->kind != TENSOR_REDUCE || maximum->combine != OP_MAX || !shape_equal(&maximum->inner, &t->inner))
    return false;
  Bindings in_row = {0};
  bind_coords(&in_row, 0, load_coords(most));
  bind_coords(&in_row, maximum->shape.rank, coords_of(t->graph, &t->inner, t->shape.rank));
  return through_maps(ex_substitute(maximum->body, &in_row)) == x;
}

/* The sum of exp(x - max x) is at least 1, so its tiny terms do not count. */
static bool is_softmax_sum(const Tensor *t) {
  Expr term = through_maps(t->body);
  Expr exponent = term->op == OP_EXP ? through_maps(term->arg[0]) : NULL;
  if (!exponent || exponent->op != OP_SUB) return false;
  return is_row_maximum(t, through_maps(exponent->arg[1]), through_maps(exponent->arg[0]));
}

/* What t needs of the expression at that place in it. A sum's last bits depend on its order anyway. */
static Needs needs_of_part(const Tensor *t, const Expr *place, Needs needs) {
  if (t->kind == TENSOR_CONTRACT) return needs & NEEDS_TINY_VALUES;
  if (t->kind == TENSOR_SCATTER) return place == &t->target ? 0 : needs;
  if (t->kind == TENSOR_SORT) return NEEDS_ROUNDED_HALVES; /* which decides its ties */
  if (t->kind == TENSOR_ATTENTION) return 0;
  if (t->kind != TENSOR_REDUCE || t->combine != OP_ADD) return needs;
  return is_softmax_sum(t) ? 0 : needs & NEEDS_TINY_VALUES;
}

/* A carried value is also what the turn before has left in its store. Returns whether that adds to a part's needs. */
static bool pass_to_sources(const Tensor *t, Needs *needs) {
  const Tensor *store = t->kind == TENSOR_CARRIED ? t->home.whole : t;
  bool added = false;
  for (int i = 0; i < store->sources->count; i++) {
    const Tensor *part = store->sources->at[i];
    if (part->home.whole != store) continue;
    added |= needs[t->id] & ~needs[part->id];
    needs[part->id] |= needs[t->id];
  }
  return added;
}

/* Goes backwards once. Returns whether needs went round a loop, to tensors that it had passed. */
static bool spread_needs(const Tensors *live, Needs *needs, bool meets_them) {
  bool went_round = false;
  for (int i = live->count - 1; i >= 0; i--) {
    Tensor *t = live->at[i];
    if (t->constant || !tensor_elements(t)) continue;
    if (t->sources) went_round |= pass_to_sources(t, needs);
    Expr *places[TENSOR_EXPRS];
    for (int j = 0, count = tensor_exprs(t, places); j < count; j++) {
      Expr sharpened = sharpen(*places[j], needs_of_part(t, places[j], needs[t->id]), needs);
      if (meets_them) *places[j] = sharpened;
    }
  }
  return went_round;
}

void sharpen_sensitive_values(Graph *graph) {
  Tensors live = live_tensors(graph);
  Needs *needs = NEW_ARRAY(graph->ctx, Needs, graph->tensors.count);
  bool loops = false;
  for (int i = 0; i < live.count; i++) loops |= live.at[i]->kind == TENSOR_CARRIED;
  while (loops) loops = spread_needs(&live, needs, false);
  spread_needs(&live, needs, true);
}
