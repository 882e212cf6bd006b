/* Which float tensors cannot be halves.
 * - Wide: a mask of -3.4e38 would become infinity, and 0 times that is NaN. So a huge constant, and whatever is made
 * from it before an exponential or a comparison tames it, stays in float, and off the tensor cores.
 * - Exact: squares, powers and exponentials soon leave the range of a half, an epsilon is lost in one, and an angle,
 * the operand of a logarithm or a number that becomes an integer needs all its digits. Those are only stored in float.
 */
#include "ir/eval.h"
#include "plan/fusion.h"
#include <math.h>

static bool overflows_half(double x) { return isfinite(x) && fabs(x) > 65504; }

/* A matrix of tiny numbers would be rounded to a few subnormal halves. */
static bool is_wide_weight(Tensor *t) {
  if (t->type != TYPE_F32) return false;
  float *block = t->data ? NULL : evaluate_block(t);
  const float *data = block ? block : t->data;
  float largest = 0;
  for (int64_t i = 0, count = tensor_elements(t); i < count; i++)
    if (isfinite(data[i]) && fabsf(data[i]) > fabsf(largest)) largest = data[i];
  release_block(t->graph->ctx, block);
  if (overflows_half(largest))

    warn(t->graph->ctx, "weight '%s' holds %g, which overflows float16; it stays in float32",
         t->name ? t->name : t->origin->node, (double)largest);
  return overflows_half(largest) || (largest != 0 && fabsf(largest) < 0x1p-12F && axes_of(&t->shape, 0).count > 1);
}

static bool is_wide(const Fusion *fusion, Expr root) {
  Exprs nodes = ex_nodes(root);
  Map wide = {0};
  for (int i = 0; i < nodes.count; i++) {
    Expr e = nodes.at[i];
    if (e->type != TYPE_F32 || e->op == OP_EXP || e->op == OP_TANH || e->op == OP_ERF) continue;
    bool is = e->op == OP_CONST ? overflows_half(e->value.f) : e->op == OP_LOAD && node_of(fusion, e->tensor)->wide;
    for (int j = 0; j < e->count; j++) {
      bool is_bound = (e->op == OP_MIN || e->op == OP_MAX) && ex_is_const(e->arg[j]);
      is |= map_get(&wide, e->arg[j]) && !is_bound;
    }
    if (is) map_put(root->graph->ctx, &wide, e, e);
  }
  bool result = map_get(&wide, root) != NULL;
  map_release(root->graph->ctx, &wide);
  return result;
}

static bool is_tiny(Expr e) { return ex_is_const(e) && e->value.f != 0 && fabs(e->value.f) < 0x1p-14; }

static bool is_far_ranging(Expr root, const bool *ranging) {
  Exprs nodes = ex_nodes(root);
  Map far = {0};
  for (int i = 0; i < nodes.count; i++) {
    Expr e = nodes.at[i];
    if (e->type != TYPE_F32) continue;
    bool sums = e->op == OP_ADD || e->op == OP_SUB || e->op == OP_MAX;
    bool scales = (e->op == OP_MUL || e->op == OP_DIV || e->op == OP_EXACT_DIV) && ex_is_const(e->arg[1]);
    bool is = e->op == OP_EXP || e->op == OP_POW || (e->op == OP_MUL && e->arg[0] == e->arg[1]) ||
              (sums && is_tiny(e->arg[1])) || (e->op == OP_LOAD && ranging[e->tensor->id]);
    for (int j = 0; j < e->count && (sums || scales); j++) is |= map_get(&far, e->arg[j]) != NULL;
    if (is) map_put(root->graph->ctx, &far, e, e);
  }
  bool result = map_get(&far, root) != NULL;
  map_release(root->graph->ctx, &far);
  return result;
}

static bool needs_all_digits(Expr e) {
  bool counts = e->op == OP_CAST && e->arg[0]->type == TYPE_F32 && !type_is_float(e->type) && type_size(e->type) > 1;
  return counts || (e->op >= OP_SIN && e->op <= OP_TAN) || e->op == OP_FLOOR || e->op == OP_CEIL || e->op == OP_LOG;
}

static void mark_loads(Expr e, bool *marks) {
  Exprs loads = ex_loads(e);
  for (int i = 0; i < loads.count; i++) marks[loads.at[i]->tensor->id] = true;
}

/* Backwards through maps and outer products, as far as a real sum. */
static void mark_digits(const Fusion *fusion, const Tensors *order) {
  bool *digits = NEW_ARRAY(fusion->graph->ctx, bool, fusion->node_count);
  for (int i = order->count - 1; i >= 0; i--) {
    Tensor *t = order->at[i];
    bool passes_on = digits[t->id] && t->type == TYPE_F32 && shape_elements(&t->inner) == 1;
    node_of(fusion, t)->exact |= digits[t->id];
    Expr *places[TENSOR_EXPRS];
    for (int j = 0, count = t->constant ? 0 : tensor_exprs(t, places); j < count; j++) {
      Exprs nodes = ex_nodes(*places[j]);
      if (passes_on) mark_loads(*places[j], digits);
      for (int k = 0; k < nodes.count; k++)
        if (needs_all_digits(nodes.at[k])) mark_loads(nodes.at[k], digits);
    }
  }
}

void mark_wide_tensors(const Fusion *fusion, const Tensors *order) {
  bool *ranging = NEW_ARRAY(fusion->graph->ctx, bool, fusion->node_count);
  mark_digits(fusion, order);
  for (int i = 0; i < order->count; i++) {
    Tensor *t = order->at[i];
    Node *node = node_of(fusion, t);
    if ((t->kind == TENSOR_MAP || t->kind == TENSOR_REDUCE) && !t->constant)
      node->exact |= ranging[t->id] = is_far_ranging(t->body, ranging);
    if (node->role == ROLE_MEMORY)
      node->wide = t->constant && is_wide_weight(t);
    else if (t->kind == TENSOR_CONTRACT)
      node->wide = is_wide(fusion, t->lhs) || is_wide(fusion, t->rhs);
    else if (t->kind == TENSOR_ATTENTION)
      node->wide = is_wide(fusion, t->lhs) || is_wide(fusion, t->rhs) || is_wide(fusion, t->values);
    else
      node->wide = is_wide(fusion, t->body) || (t->kind == TENSOR_SCATTER && is_wide(fusion, t->lhs));
  }
}
