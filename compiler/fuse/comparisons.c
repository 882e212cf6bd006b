/* ArgMax, and any model that looks for x == max(x), needs x to have one value. A tensor that is computed twice may not:
 * one copy can be rounded to a half, or get a fused multiply-add. So where values are compared with an extreme, they
 * are followed back through whatever only moves or picks them, and the tensor that computes them is sealed in a buffer.
 */
#include "fuse/comparisons.h"

static bool picks(Op combine) { return combine == OP_MIN || combine == OP_MAX; }

static bool only_picks(const Tensor *t) {
  if (t->kind != TENSOR_MAP && !(t->kind == TENSOR_REDUCE && picks(t->combine))) return false;
  Exprs nodes = ex_nodes(t->body);
  for (int i = 0; i < nodes.count; i++) {
    Op op = nodes.at[i]->op;
    if (type_is_float(nodes.at[i]->type) && !op_has(op, TRAIT_REPEATABLE)) return false;
  }
  return true;
}

static bool reads_extreme(Expr e, const bool *extreme) {
  Exprs loads = ex_loads(e);
  for (int i = 0; i < loads.count; i++)
    if (extreme[loads.at[i]->tensor->id]) return true;
  return false;
}

static void mark_operands(const Fusion *fusion, Expr e) {
  Exprs loads = ex_loads(e);
  for (int i = 0; i < loads.count; i++)
    fused(fusion, loads.at[i]->tensor)->compared |= type_is_float(loads.at[i]->type);
}

static void mark_compared(const Fusion *fusion, Expr body, const bool *extreme) {
  Exprs nodes = ex_nodes(body);
  for (int i = 0; i < nodes.count; i++) {
    Expr e = nodes.at[i];
    bool compares = op_has(e->op, TRAIT_COMPARES) && type_is_float(e->arg[0]->type) && e->arg[0] != e->arg[1];
    if (compares && e->arg[0]->loads && e->arg[1]->loads && reads_extreme(e, extreme)) mark_operands(fusion, e);
  }
}

void seal_compared_tensors(const Fusion *fusion) {
  const Tensors *order = &fusion->order;
  bool *extreme = NEW_ARRAY(fusion->graph->ctx, bool, fusion->tensor_count);
  for (int i = 0; i < order->count; i++) {
    const Tensor *t = order->at[i];
    if (t->constant || !t->body) continue;
    bool follows = reads_extreme(t->body, extreme);
    if (follows) mark_compared(fusion, t->body, extreme);
    extreme[t->id] = t->kind == TENSOR_SORT || ((follows || t->kind == TENSOR_REDUCE) && only_picks(t));
  }
  for (int i = order->count - 1; i >= 0; i--) {
    const Tensor *t = order->at[i];
    Fused *state = fused(fusion, t);
    if (!state->compared || t->constant || t->kind == TENSOR_INPUT || t->sources) continue;
    if (only_picks(t))
      mark_operands(fusion, t->body);
    else
      state->sealed = true;
  }
}
