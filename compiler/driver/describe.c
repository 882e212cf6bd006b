/* Collects the model, and each target's plans, in the description of the bundle. */
#include "driver/compilation.h"
#include "target/assemble.h"

void describe_model(Compilation *c) {
  Bundle *bundle = &c->bundle;
  *bundle =
      (Bundle){.name = c->model->graph.name, .producer = compiler_version(), .fingerprint = c->model->fingerprint};
  for (int i = 0; i < c->model->metadata.count; i++)
    PUSH(c->ctx, bundle->properties, (gfb_property){c->model->metadata.at[i].key, c->model->metadata.at[i].value});
  for (int i = 0; i < c->sets.count; i++)
    PUSH(c->ctx, bundle->shape_sets, assemble_ports(c->ctx, c->sets.at[i].unplanned, c->sets.at[i].label));
}

static void apply_tuning(Compilation *c, const Unit *unit, BundleUnit *launch) {
  const TuningEntry *tuned = tuning_find(&c->tuning, unit->steps.at[0]->tuning_id);
  if (tuned) launch->batch_modifier = tuned->batch_modifier;
  for (int i = 0; i < unit->steps.count; i++) {
    TuningEntry *entry = tuning_find(&c->tuning, unit->steps.at[i]->tuning_id);
    if (entry) entry->used = true;
  }
}

void describe_workload(Compilation *c, BundleTarget *target, const Plan *plan, const BundleProgram *programs,
                       int count) {
  BundleWorkload *workload = assemble_workload(c->ctx, target, plan, programs, count);
  for (int i = 0; i < plan->units.count; i++) apply_tuning(c, plan->units.at[i], &workload->units.at[i]);
  assemble_weights(c->ctx, &c->bundle, &c->weights);
}
