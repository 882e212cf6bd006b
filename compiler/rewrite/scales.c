/* A constant scale after a contraction, as a batch norm leaves it, moves into the weights. */
#include "ir/eval.h"
#include "rewrite/passes.h"
#include <math.h>

/* The operand of `e` that reads a tensor of t's shape in place, for t alone; *other gets the constant beside it. */
static Tensor *beside_constant(const Tensor *t, Expr e, Op op, const int *readers, Expr *other) {
  for (int i = 0; e->op == op && i < 2; i++) {
    Tensor *x = e->arg[i]->op == OP_LOAD ? e->arg[i]->tensor : NULL;
    if (!x || x->constant || readers[x->id] != 1 || !shape_equal(&x->shape, &t->shape)) continue;
    *other = e->arg[1 - i];
    if (e->arg[i] == ex_load(x, tensor_coords(x)) && reads_only_weights(*other)) return x;
  }
  return NULL;
}

/* A scale near 0 or infinity would change which products overflow or turn into NaN. One that is small throughout, as a
 * layer scale often is, would leave weights that halves cannot hold. */
static bool is_moderate(Tensor *scale) {
  const double least_for_halves = 1.0 / 64;
  const void *data = evaluate(scale);
  double largest = 0;
  for (int64_t i = 0; i < tensor_elements(scale); i++) {
    double size = fabs(element_get(scale->type, data, i).f);
    if (!(size > 1e-20 && size < 1e4)) return false;
    largest = fmax(largest, size);
  }
  return largest >= least_for_halves || !tensor_may_be_half(scale);
}

/* (x * w + bias) * scale + shift becomes x * (w * scale) + (bias * scale + shift). */
static void fold_scale(Tensor *t, const int *readers) {
  Expr scaled = t->body, scale, shift = NULL, bias = NULL;
  if (scaled->op == OP_ADD && reads_only_weights(scaled->arg[1])) {
    shift = scaled->arg[1];
    scaled = scaled->arg[0];
  }
  Tensor *product = beside_constant(t, scaled, OP_MUL, readers, &scale);
  if (product && product->kind == TENSOR_MAP) product = beside_constant(t, product->body, OP_ADD, readers, &bias);
  if (!product || product->kind != TENSOR_CONTRACT || product->type != TYPE_F32 || !scale->vars) return;
  if (scale->vars & ~product->rhs->vars || product->rhs->type != TYPE_F32 || !reads_only_weights(product->rhs)) return;
  Axes outer = axes_of(&t->shape, 0), inner = axes_of(&product->inner, t->shape.rank), all = axes_join(&outer, &inner);
  t->graph->origin = product->origin;
  if (!is_moderate(tabulate(scale, &outer)->tensor)) return;
  product->rhs = tabulate(ex_mul(product->rhs, scale), &all);
  product->name = NULL;
  if (bias) shift = shift ? ex_add(ex_mul(bias, scale), shift) : ex_mul(bias, scale);
  t->body = ex_load(product, tensor_coords(t));
  if (shift) t->body = ex_add(t->body, tabulate(shift, &outer));
}

void fold_scales(Graph *graph) {
  Tensors live = live_tensors(graph);
  int *readers = count_readers(graph, &live);
  for (int i = 0; i < live.count; i++)
    if (live.at[i]->kind == TENSOR_MAP && !live.at[i]->constant && live.at[i]->type == TYPE_F32)
      fold_scale(live.at[i], readers);
}
