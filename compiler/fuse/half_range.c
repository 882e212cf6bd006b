#include "fuse/half_range.h"

#include "ir/constants.h"
#include <math.h>

static const double LEAST_NORMAL_HALF = 0x1p-14;

static bool overflows_half(double x) { return isfinite(x) && fabs(x) > LARGEST_HALF; }

/* Whether `rule` holds for the root. It is asked of each float node, operands first, and may look up their answers. */
typedef bool (*NodeRule)(const void *user, Expr e, const Map *holds);

static bool propagates_to(Expr root, NodeRule rule, const void *user) {
  Exprs nodes = ex_nodes(root);
  Map holds = {0};
  for (int i = 0; i < nodes.count; i++)
    if (nodes.at[i]->type == TYPE_F32 && rule(user, nodes.at[i], &holds))
      map_put(root->graph->ctx, &holds, nodes.at[i], nodes.at[i]);
  bool result = map_get(&holds, root) != NULL;
  map_release(root->graph->ctx, &holds);
  return result;
}

/* ---- Outside the range ---- */

static void look_at_weight(Tensor *t, HalfRisk *risk) {
  if (t->type != TYPE_F32) return;
  double largest = largest_finite_element(t);
  risk->beyond_range = overflows_half(largest);
  risk->below_range = is_tiny_weight(largest) && axes_of(&t->shape, 0).count > 1;
  if (risk->beyond_range)
    warn(t->graph->ctx, "weight '%s' holds %g, which overflows float16; it stays in float32",
         t->name ? t->name : t->origin->node, largest);
}

static bool is_quotient(Expr e) { return e->op == OP_DIV || e->op == OP_EXACT_DIV; }

/* A constant that bounds a value or divides it makes it no larger. */
static bool only_lessens(Expr e, int operand) {
  return ex_is_const(e->arg[operand]) && ((is_quotient(e) && operand == 1) || e->op == OP_MIN || e->op == OP_MAX);
}

/* A long sum needs a huge divisor to become a mean, and so may an input to become a fraction. Other values do not. */
static bool divides_to_nothing(Expr e) {
  if (!is_quotient(e) || !ex_is_const(e->arg[1]) || !overflows_half(e->arg[1]->value.f)) return false;
  const Tensor *t = e->arg[0]->op == OP_LOAD ? e->arg[0]->tensor : NULL;
  while (t && t->kind == TENSOR_MAP && ex_loads(t->body).count == 1) t = ex_loads(t->body).at[0]->tensor;
  return !t || (t->kind != TENSOR_INPUT && t->kind != TENSOR_REDUCE);
}

static bool divides_by_tiny_weight(Expr e, const HalfRisk *risks) {
  if (!is_quotient(e) || e->arg[1]->op != OP_LOAD) return false;
  const Tensor *divisor = e->arg[1]->tensor;
  return divisor->constant && risks[divisor->id].below_range;
}

static bool is_node_beyond_range(const void *user, Expr e, const Map *holds) {
  const HalfRisk *risks = user;
  if (e->op == OP_CONST) return overflows_half(e->value.f);
  if (e->op == OP_LOAD) return risks[e->tensor->id].beyond_range;
  if (op_has(e->op, TRAIT_SATURATES)) return false;
  if (divides_by_tiny_weight(e, risks)) return true;
  for (int i = 0; i < e->count; i++)
    if (map_get(holds, e->arg[i]) && !only_lessens(e, i)) return true;
  return false;
}

/* A bias may be as tiny as its weights, so only an activation makes a sum ordinary again. */
static bool is_node_below_range(const void *user, Expr e, const Map *holds) {
  const HalfRisk *risks = user;
  if (e->op == OP_LOAD) return risks[e->tensor->id].below_range;
  if (e->op == OP_EXP) return false;
  if (divides_to_nothing(e)) return true;
  bool any = false;
  for (int i = 0; i < e->count; i++) {
    bool is_below = map_get(holds, e->arg[i]) != NULL;
    if (!is_below && (e->op == OP_ADD || e->op == OP_SUB) && e->arg[i]->loads && !reads_only_weights(e->arg[i]))
      return false;
    any |= is_below;
  }
  return any;
}

static bool follows_from_operands(Tensor *t, NodeRule rule, const HalfRisk *risks) {
  Expr *places[TENSOR_EXPRS];
  for (int i = 0, count = tensor_exprs(t, places); i < count; i++) {
    bool is_score = t->kind == TENSOR_ATTENTION && places[i] == &t->body; /* which the softmax tames */
    if (!is_score && propagates_to(*places[i], rule, risks)) return true;
  }
  return false;
}

static void find_range(const Fusion *fusion, HalfRisk *risks, Tensor *t) {
  if (fused(fusion, t)->role != ROLE_MEMORY) {
    risks[t->id].beyond_range = follows_from_operands(t, is_node_beyond_range, risks);
    risks[t->id].below_range = follows_from_operands(t, is_node_below_range, risks);
  } else if (t->constant) {
    look_at_weight(t, &risks[t->id]);
  }
}

/* ---- Far-ranging values ---- */

static bool is_tiny(Expr e) { return ex_is_const(e) && e->value.f != 0 && fabs(e->value.f) < LEAST_NORMAL_HALF; }

static bool only_moves(const Tensor *t) { return t->kind == TENSOR_MAP && t->body->op == OP_LOAD; }

static bool is_layer(const Tensor *t) {
  return t->kind == TENSOR_CONTRACT && (reads_only_weights(t->lhs) || reads_only_weights(t->rhs));
}

static bool adds_bias(const Tensor *t) {
  if (t->kind != TENSOR_MAP || t->body->op != OP_ADD) return false;
  Expr sum = t->body->arg[0], bias = t->body->arg[1];
  return sum->op == OP_LOAD && is_layer(sum->tensor) && bias->loads && reads_only_weights(bias);
}

/* By tensor id: whether a tiny term in it could matter, as an epsilon does. It cannot in one that only layers with a
 * bias read. There it is itself a bias, which training left small. */
static const bool *find_where_tiny_terms_matter(const Fusion *fusion) {
  bool *matters = NEW_ARRAY(fusion->graph->ctx, bool, fusion->tensor_count);
  for (int i = fusion->order.count - 1; i >= 0; i--) {
    Tensor *t = fusion->order.at[i];
    if (t->constant || adds_bias(t)) continue;
    if ((only_moves(t) || is_layer(t)) && !matters[t->id] && !fused(fusion, t)->output) continue;
    Exprs loads = tensor_loads(t);
    for (int j = 0; j < loads.count; j++) matters[loads.at[j]->tensor->id] = true;
  }
  return matters;
}

typedef struct {
  const bool *far_ranging; /* by tensor id */
  bool may_have_epsilon;
} RangeQuestion;

static bool is_node_far_ranging(const void *user, Expr e, const Map *holds) {
  const RangeQuestion *q = user;
  switch (e->op) {
  case OP_LOAD: return q->far_ranging[e->tensor->id];
  case OP_EXP:
  case OP_POW: return true;
  case OP_ADD:
  case OP_SUB:
  case OP_MAX:
    return (q->may_have_epsilon && is_tiny(e->arg[1])) || map_get(holds, e->arg[0]) || map_get(holds, e->arg[1]);
  case OP_MUL: return e->arg[0] == e->arg[1] || (ex_is_const(e->arg[1]) && map_get(holds, e->arg[0]));
  case OP_DIV:
  case OP_EXACT_DIV: return ex_is_const(e->arg[1]) && map_get(holds, e->arg[0]);
  default: return false;
  }
}

/* ---- Values that need all their digits ---- */

static bool needs_all_digits(Expr e) {
  if (e->op == OP_CAST) return e->arg[0]->type == TYPE_F32 && !type_is_float(e->type) && type_size(e->type) > 1;
  return op_has(e->op, TRAIT_PERIODIC) || e->op == OP_FLOOR || e->op == OP_CEIL || e->op == OP_LOG;
}

static void mark_loads(Expr e, HalfRisk *risks) {
  Exprs loads = ex_loads(e);
  for (int i = 0; i < loads.count; i++) risks[loads.at[i]->tensor->id].needs_float = true;
}

/* A CPU adds up products of bytes in floats, and may store parts of such a sum. */
static bool sums_bytes(const Tensor *t) { return t->kind == TENSOR_CONTRACT && type_is_byte(t->lhs->type); }

/* Backwards through maps and outer products, as far as a real sum. */
static void mark_digits(const Tensors *order, HalfRisk *risks) {
  for (int i = order->count - 1; i >= 0; i--) {
    Tensor *t = order->at[i];
    if (t->constant) continue;
    risks[t->id].needs_float |= sums_bytes(t);
    bool passes_on = risks[t->id].needs_float && t->type == TYPE_F32 && shape_elements(&t->inner) == 1;
    passes_on |= t->kind == TENSOR_SUPPRESS; /* exporters set classes apart by adding thousands to their boxes */
    Expr *places[TENSOR_EXPRS];
    for (int j = 0, count = tensor_exprs(t, places); j < count; j++) {
      Exprs nodes = ex_nodes(*places[j]);
      if (passes_on) mark_loads(*places[j], risks);
      for (int k = 0; k < nodes.count; k++)
        if (needs_all_digits(nodes.at[k])) mark_loads(nodes.at[k], risks);
    }
  }
}

HalfRisk *find_half_risks(const Fusion *fusion) {
  HalfRisk *risks = NEW_ARRAY(fusion->graph->ctx, HalfRisk, fusion->tensor_count);
  bool *far_ranging = NEW_ARRAY(fusion->graph->ctx, bool, fusion->tensor_count);
  const bool *tiny_terms_matter = find_where_tiny_terms_matter(fusion);
  mark_digits(&fusion->order, risks);
  for (int i = 0; i < fusion->order.count; i++) {
    Tensor *t = fusion->order.at[i];
    RangeQuestion question = {far_ranging, .may_have_epsilon = tiny_terms_matter[t->id]};
    if ((t->kind == TENSOR_MAP || t->kind == TENSOR_REDUCE) && !t->constant)
      far_ranging[t->id] = propagates_to(t->body, is_node_far_ranging, &question);
    risks[t->id].needs_float |= far_ranging[t->id];
    find_range(fusion, risks, t);
  }
  return risks;
}

/* ---- Values that cannot overflow ---- */

typedef struct {
  bool above, below; /* whether a value may be finite and beyond the range on that side */
} Excess;

static Excess excess_of(Expr e, int depth) {
  enum { MOST_DEPTH = 8 };
  const Excess neither = {false, false}, both = {true, true};
  if (depth > MOST_DEPTH) return both;
  switch (e->op) {
  case OP_CONST: return overflows_half(e->value.f) ? (Excess){e->value.f > 0, e->value.f < 0} : neither;
  case OP_LOAD: return e->tensor->type == TYPE_F16 ? neither : both;
  case OP_CAST: return type_size(e->arg[0]->type) == 1 ? neither : both;
  case OP_ROUND_HALF:
  case OP_TANH:
  case OP_ERF: return neither;
  case OP_MIN:
  case OP_MAX:
  case OP_SELECT: break;
  default: return both;
  }

  /* The result is one of the last two operands. */
  Expr last = e->arg[e->count - 1];
  Excess a = excess_of(e->arg[e->count - 2], depth + 1), b = excess_of(last, depth + 1);
  Excess either = {a.above || b.above, a.below || b.below};
  bool is_bound = ex_is_const(last) && fabs(last->value.f) <= LARGEST_HALF;
  if (is_bound && e->op == OP_MIN) either.above = false;
  if (is_bound && e->op == OP_MAX) either.below = false;
  return either;
}

bool may_overflow_half(Expr e) {
  Excess excess = excess_of(e, 0);
  return excess.above || excess.below;
}
