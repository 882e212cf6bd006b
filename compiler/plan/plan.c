#include "plan/plan.h"

#include "ir/verify.h"
#include "plan/passes.h"
#include "plan/planner.h"
#include "plan/verify.h"

static void rewrite_graph(Graph *graph, const PlanOptions *options) {
  separate_outputs(graph);
  inline_scalars(graph);
  factor_quantized_products(graph);
  fold_scales(graph);
  recognise_attention(graph);
  merge_siblings(graph);
  if (options->machine.capability >= 80) widen_few_channels(graph, options->half);
  split_long_reductions(graph);
  sharpen_sensitive_values(graph);
  verify_graph(graph);
}

static void require_double(Planner *p, const Group *group) {
  for (int i = 0; i < group->members.count && !p->machine->fp64; i++) {
    const Tensor *t = group->members.at[i];
    if (t->type == TYPE_F64)
      fail(p->ctx, "node '%s' (%s) computes in float64, which the device lacks", t->origin->node, t->origin->op);
  }
}

static bool stores_narrow(const Planner *p, const Group *group) {
  for (int i = 0; i < group->members.count; i++)
    if (node_of(&p->fusion, group->members.at[i])->stored && type_size(group->members.at[i]->type) < 4) return true;
  return false;
}

static void plan_group(Planner *p, const Group *group) {
  p->graph->origin = group->members.at[0]->origin;
  require_double(p, group);
  p->narrow = p->options->half || stores_narrow(p, group);
  switch (group->root ? group->root->kind : group->passes.count ? TENSOR_REDUCE : TENSOR_MAP) {
  case TENSOR_CONTRACT: plan_product(p, group); break;
  case TENSOR_ATTENTION: plan_attention(p, group); break;
  case TENSOR_SCAN: plan_scan(p, group); break;
  case TENSOR_SORT: plan_sort(p, group); break;
  case TENSOR_SCATTER: plan_scatter(p, group); break;
  case TENSOR_REDUCE:
    plan_reduction(p, (Reduction){group, axes_among(&group->domain, ~group->columns),
                                  axes_among(&group->domain, group->columns), group->passes.at, group->passes.count});
    break;
  default: plan_map(p, group);
  }
}

Plan *plan_graph(Graph *graph, const PlanOptions *options) {
  rewrite_graph(graph, options);
  Plan *plan = NEW(graph->ctx, Plan);
  *plan = (Plan){.graph = graph, .machine = options->machine, .half = options->half, .pooled = !options->keep_buffers};
  Planner p = {graph->ctx, graph, options, &plan->machine, fuse(graph, options), .plan = plan};
  add_port_buffers(&p);
  for (int i = 0; i < p.fusion.groups.count; i++)
    if (p.fusion.groups.at[i]->live) plan_group(&p, p.fusion.groups.at[i]);
  form_units(&p);
  plan_memory(plan, options->keep_buffers);
  for (int i = 0; i < plan->units.count; i++) write_signature(&p, plan->units.at[i]);
  verify_plan(plan);
  return plan;
}
