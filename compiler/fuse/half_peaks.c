#include "fuse/half_peaks.h"

#include "fuse/half_range.h"
#include "ir/constants.h"
#include "ir/eval.h"
#include <math.h>

typedef struct {
  HalfPeaks peaks;
  Tensors measured; /* for each of those, the tensor that has its values */
  double *peak_of;  /* by tensor id */
} Survey;

static void add_site(Survey *survey, Tensor *values, const Origin *origin, const char *name) {
  PUSH(values->graph->ctx, survey->peaks, (HalfPeak){origin, name, 0});
  PUSH(values->graph->ctx, survey->measured, values);
}

/* The largest magnitude of a root's operand along the axes that the root sums. */
static Tensor *largest_along_sum(const Tensor *root, Expr operand) {
  Shape shape = root->shape, inner = root->inner;
  for (int i = 0; i < shape.rank; i++)
    if (!has_slot(operand->vars, i)) shape.dim[i] = 1;
  for (int i = 0; i < inner.rank; i++)
    if (!has_slot(operand->vars, shape.rank + i)) inner.dim[i] = 1;
  Expr magnitude = ex_unary(OP_ABS, operand);
  Expr is_finite = ex_lt(magnitude, ex_highest(root->graph, TYPE_F32));
  return tensor_reduce(TYPE_F32, shape, inner, OP_MAX, ex_select(is_finite, magnitude, ex_like(operand, 0)));
}

/* Weights were looked at when precision was decided. */
static void add_operand(Survey *survey, const Group *group, Expr operand) {
  if (operand->type != TYPE_F32 || reads_only_weights(operand)) return;
  Tensor *values = operand->op == OP_LOAD ? operand->tensor : largest_along_sum(group->root, operand);
  if (values->type == TYPE_F32) add_site(survey, values, group->members.at[0]->origin, NULL);
}

static void add_group(Survey *survey, const Fusion *fusion, const Group *group) {
  const Tensor *root = group->root;
  if (root && root->type == TYPE_F32 && group->precision.half_operands) {
    fusion->graph->origin = root->origin;
    bool attends = root->kind == TENSOR_ATTENTION;
    add_operand(survey, group, attends ? root->query : root->lhs);
    add_operand(survey, group, attends ? root->key : root->rhs);
    if (attends) add_operand(survey, group, root->values);
  }
  for (int i = 0; i < group->members.count; i++) {
    Tensor *t = group->members.at[i];
    if (fused(fusion, t)->stored && fused(fusion, t)->half_if_large)
      add_site(survey, t, t->origin, t->name ? t->name : t->origin->node);
  }
}

static void note_peak(void *user, const Tensor *t, void *elements) {
  if (t->type != TYPE_F32) return;
  double *peak = &((Survey *)user)->peak_of[t->id]; /* over all turns, in a loop */
  *peak = fmax(*peak, fabsf(largest_finite(elements, tensor_elements(t))));
}

HalfPeaks measure_half_peaks(const Fusion *fusion) {
  Survey survey = {0};
  for (int i = 0; i < fusion->groups.count; i++)
    if (fusion->groups.at[i]->live) add_group(&survey, fusion, fusion->groups.at[i]);
  if (!survey.peaks.count) return survey.peaks;

  survey.peak_of = NEW_ARRAY(fusion->graph->ctx, double, fusion->graph->tensors.count);
  evaluate_each(&survey.measured, note_peak, &survey);
  for (int i = 0; i < survey.peaks.count; i++) {
    const Tensor *t = survey.measured.at[i];
    if (t->data) note_peak(&survey, t, (void *)t->data); /* an input, which was not computed */
    survey.peaks.at[i].peak = survey.peak_of[t->id];
  }
  return survey.peaks;
}
