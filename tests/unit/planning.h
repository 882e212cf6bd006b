/* Plans for graphs that a test writes as text. */
#ifndef TESTS_UNIT_PLANNING_H
#define TESTS_UNIT_PLANNING_H

#include "unit.h"

#include "base/hash.h"
#include "ir/eval.h"
#include "ops/lower.h"
#include "plan/plan.h"
#include <string.h>

/* Inputs named w... become weights. */
static inline Plan *plan_lowered_with(Context *ctx, const char *graph, LowerOptions lowering, PlanOptions options) {
  const char *text = format(ctx, "<ir_version: 8, opset_import: [\"\" : 21, \"com.microsoft\" : 1]> g %s", graph);
  const OnnxModel *model = onnx_parse_text(ctx, "test", text, strlen(text));
  const Graph *open = lower_model(ctx, model, &lowering);
  for (int i = 0; i < open->inputs.count; i++) {
    const Tensor *t = open->inputs.at[i].tensor;
    if (*t->name != 'w') continue;
    void *data = allocate_block(ctx, tensor_bytes(t));
    for (int64_t j = 0; j < tensor_elements(t); j++) {
      int64_t number = 1 + (int64_t)(hash_mix((uint64_t)i, (uint64_t)j) % 50);
      element_set(t->type, data, j, type_is_float(t->type) ? (Scalar){.f = (double)number / 8} : (Scalar){.i = number});
    }
    PUSH(ctx, lowering.consts,
         (ConstBinding){t->name, {t->name, type_onnx_code(t->type), t->shape, data, tensor_bytes(t)}});
  }
  if (!options.weights) options.weights = NEW(ctx, Weights);
  return plan_graph(lower_model(ctx, model, &lowering), &options);
}

static inline Plan *plan_with(Context *ctx, const char *graph, PlanOptions options) {
  return plan_lowered_with(ctx, graph, (LowerOptions){0}, options);
}

static inline Machine machine_of(Context *ctx, const char *target) {
  Machine machine;
  assert_true(machine_of_target(ctx, target, &machine));
  return machine;
}

#endif
