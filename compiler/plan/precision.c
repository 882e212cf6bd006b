/* Which float tensors cannot be halves. A mask of -3.4e38 would become infinity, and 0 times that is NaN; so a huge
 * constant, and whatever is made from it before an exponential or a comparison tames it, stays in float. */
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

void mark_wide_tensors(const Fusion *fusion, const Tensors *order) {
  for (int i = 0; i < order->count; i++) {
    Tensor *t = order->at[i];
    Node *node = node_of(fusion, t);
    if (node->role == ROLE_MEMORY)
      node->wide = t->constant && is_wide_weight(t);
    else if (t->kind == TENSOR_CONTRACT)
      node->wide = is_wide(fusion, t->lhs) || is_wide(fusion, t->rhs);
    else
      node->wide = is_wide(fusion, t->kind == TENSOR_ATTENTION ? t->values : t->body) ||
                   (t->kind == TENSOR_SCATTER && is_wide(fusion, t->lhs));
  }
}
