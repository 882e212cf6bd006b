#include "plan/plan.h"

#include "family/choice.h"
#include "fuse/precision.h"
#include "plan/overflow.h"
#include "plan/tiers.h"
#include "plan/verify.h"
#include "rewrite/branches.h"
#include "rewrite/pipeline.h"
#include "schedule/long_chains.h"
#include "step/fields.h"
#include "step/grid.h"
#include "step/read_ahead.h"
#include "step/tied_weights.h"

static void refuse_doubles(Context *ctx, const Group *group) {
  for (int i = 0; i < group->members.count; i++) {
    const Tensor *t = group->members.at[i];
    if (t->type == TYPE_F64)
      fail(ctx, "node '%s' (%s) computes in float64, which the device lacks", t->origin->node, t->origin->op);
  }
}

static bool only_initial(const PlanOptions *options) { return options->tuning || options->one_tier; }

static void add_run_steps(Planner *p, const PlanOptions *options) {
  Choices choices = {options->settings, .lists_candidates = options->tuning, .adds_alternates = !only_initial(options)};
  for (int i = 0; i < p->fusion->groups.count; i++) {
    const Group *group = p->fusion->groups.at[i];
    if (!group->live) continue;
    p->graph->origin = group->members.at[0]->origin;
    if (!p->machine->fp64) refuse_doubles(p->ctx, group);
    const Work *work = work_of(p, group);
    add_group_buffers(p->memory, group, &work->order);
    build_best_family(p, work, &choices);
  }
  add_read_ahead(p);
}

/* With several tiers each keeps its own steps. The largest has most to lose, and so chooses the weights' layouts. */
static void add_steps_of_tiers(Planner *p, const Tiers *tiers, const PlanOptions *options) {
  for (int i = tiers->count - 1; i >= 0; i--) {
    enter_tier(p, &tiers->at[i]);
    add_run_steps(p, options);
    if (tiers->count == 1) return;
    tiers->at[i].steps = p->steps;
    p->steps = (Steps){0};
  }
}

static void add_prepare_steps(Planner *p) {
  for (int i = 0; i < p->memory->buffers.count; i++) {
    Buffer *buffer = p->memory->buffers.at[i];
    if (buffer->kind == BUFFER_PREPARED) add_fill_step(p, NULL, buffer, prepared_element(buffer))->prepare = true;
  }
}

/* Only tensor cores compute pairs, and whether those may take a product is known only once it is fused. */
static bool part_float_pairs(const Fusion *fusion) {
  bool any = false;
  for (int i = 0; i < fusion->groups.count; i++) {
    const Group *group = fusion->groups.at[i];
    if (!group->root || !group->root->paired || group->precision.half_operands) continue;
    group->members.at[0]->paired = false;
    any = true;
  }
  return any;
}

Fusion fuse_graph(Graph *graph, const PlanOptions *options) {
  graph->fp16 = options->half;
  int lowered = graph->tensors.count;
  rewrite_graph(graph, &options->machine, options->log);
  share_between_branches(graph, lowered);
  const Machine *machine = &options->machine;
  StepCosts step_costs = {machine->step_cost, max_i64(machine->step_cost, machine->map_step_cost)};
  Fusion fusion;
  do {
    fusion = fuse(graph, machine->arguments, step_costs);
    decide_precision(&fusion);
  } while (part_float_pairs(&fusion));
  return fusion;
}

Plan *plan_graph(Graph *graph, const PlanOptions *options) {
  Context *ctx = graph->ctx;
  Plan *plan = NEW(ctx, Plan);
  *plan = (Plan){.graph = graph, .machine = options->machine, .half = options->half};
  const Machine *machine = &plan->machine;
  Fusion fusion = fuse_graph(graph, options);
  suit_stack_of_layers(&fusion, &plan->machine);

  Memory memory = {ctx, &fusion, machine, .weights = options->weights};
  Planner planner = {ctx, graph, machine, &fusion, .memory = &memory};
  add_port_buffers(&memory);
  lay_out_tied_weights(&planner);
  lay_out_fields(&planner);
  Tiers tiers = cut_into_tiers(&fusion, machine, only_initial(options));
  add_steps_of_tiers(&planner, &tiers, options);
  plan->report = add_size_tables(&planner);
  add_prepare_steps(&planner);
  drop_unclaimed_weights(&memory);
  plan->integer_dot = planner.integer_dot;
  plan->half_math = planner.half_math;
  plan->subgroup_sums = planner.subgroup_sums;
  plan->features = planner.features;

  bool tiered = tiers.count > 1, chains = !options->tuning;
  plan->units = tiered ? form_tiered_units(&planner, &tiers, chains) : form_units(&memory, &planner.steps, chains);
  add_overflow_flags(&memory, &plan->units);
  int phases = tiered ? mark_tiered_lifetimes(&memory, &plan->units) : mark_lifetimes(&memory, &plan->units);
  if (plan->report.table) plan->report.table->last = phases - 1; /* the loader reads it after the run */
  plan->buffers = memory.buffers;
  plan->arenas = place_in_arenas(&memory, phases);
  plan->peak_live = peak_live_bytes(&memory, phases);
  for (int i = 0; i < plan->units.count; i++) write_signature(&memory, plan->units.at[i]);
  verify_plan(plan);
  return plan;
}

Tensor *buffer_expected(const Plan *plan, const Buffer *buffer) {
  if (!buffer->holds || buffer->holds->region || buffer->holds->sources) return NULL; /* a turn's, or in part stale */
  if (buffer->kind != BUFFER_SCRATCH && buffer->kind != BUFFER_OUTPUT) return NULL;
  Expr inside;
  Coords at = layout_coords(plan->graph, &buffer->layout, &buffer->holds->shape, &inside);
  plan->graph->origin = buffer->holds->origin;
  return tensor_map(buffer->type, buffer->shape, ex_load_if(inside, buffer->holds, at));
}
