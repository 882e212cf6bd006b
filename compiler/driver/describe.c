/* Collects the model, and each target's plans, in the description of the bundle. */
#include "base/hash.h"
#include "driver/compilation.h"
#include "memory/packing.h"
#include "target/assemble.h"

static void describe_graphs(Compilation *c) {
  for (int i = 0; i < c->models.count; i++) {
    BundleGraph graph = {c->options->graphs.at[i].name, 0};
    for (int k = 0; k < c->sets.count; k++) graph.shape_sets += c->sets.at[k].model == c->models.at[i];
    PUSH(c->ctx, c->bundle.graphs, graph);
    if (i) c->bundle.fingerprint = hash_mix(c->bundle.fingerprint, c->models.at[i]->fingerprint);
  }
}

/* The first graph gives the bundle its name and its metadata. */
void describe_model(Compilation *c) {
  const OnnxModel *model = c->models.at[0];
  Bundle *bundle = &c->bundle;
  *bundle = (Bundle){.name = model->graph.name, .producer = compiler_version(), .fingerprint = model->fingerprint};
  bundle->weight_source = deferred_weights(&c->weights);
  for (int i = 0; i < model->metadata.count; i++)
    PUSH(c->ctx, bundle->properties, (gfb_property){model->metadata.at[i].key, model->metadata.at[i].value});
  if (c->options->has_named_graphs) describe_graphs(c);
  for (int i = 0; i < c->states.count; i++) {
    const State *s = &c->states.at[i];
    PUSH(c->ctx, bundle->states, (BundleState){s->input, s->type, s->storage, s->capacity, s->least, s->cache_axis});
  }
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
