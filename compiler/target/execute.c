#include "target/execute.h"

#include "target/build.h"
#include "target/session.h"
#include "toolchain/process.h"

typedef struct {
  const Target *target;
  const void *const *inputs;
  void **results;

  const char *path;
  int shape_set;
  const Graph *graph;

  const Plan *plan;
  const Weights *weights;
  const BundleCode *codes;
  int programs;
} Run;

static void run_bundle(Context *ctx, void *user, Text *output) {
  const Run *run = user;
  (void)output;
  gfb_error error;
  gfb_bundle *bundle;
  gfb_runtime *runtime;
  gfb_runtime_options options = {.size = sizeof options,
                                 .device = run->target->host->selector,
                                 .target = run->target->name,
                                 .shape = (uint32_t)run->shape_set};
  if (gfb_bundle_open(run->path, NULL, &bundle, &error) || gfb_runtime_create(bundle, &options, &runtime, &error))
    fail(ctx, "%s", error.message);
  for (int i = 0; i < run->graph->inputs.count; i++) {
    Port port = run->graph->inputs.at[i];
    if (gfb_set_input(runtime, port.name, run->inputs[i], (size_t)tensor_bytes(port.tensor), &error))
      fail(ctx, "%s", error.message);
  }
  if (gfb_run(runtime, &error)) fail(ctx, "%s", error.message);
  for (int i = 0; i < run->graph->outputs.count; i++) {
    Port port = run->graph->outputs.at[i];
    if (gfb_get_output(runtime, port.name, run->results[i], (size_t)tensor_bytes(port.tensor), &error))
      fail(ctx, "%s", error.message);
  }
}

void **execute_bundle(Context *ctx, const Target *target, const char *path, int shape_set, const Graph *graph,
                      const void *const *inputs) {
  Run run = {.target = target,
             .inputs = inputs,
             .results = NEW_ARRAY(ctx, void *, graph->outputs.count),
             .path = path,
             .shape_set = shape_set,
             .graph = graph};
  for (int i = 0; i < graph->outputs.count; i++)
    run.results[i] = allocate_shared(ctx, tensor_bytes(graph->outputs.at[i].tensor));
  (void)run_job(ctx, (Job){.body = run_bundle, .user = &run}, (Progress){.label = "running the bundle"});
  return run.results;
}

static void run_plan(Context *ctx, void *user, Text *output) {
  const Run *run = user;
  const Plan *plan = run->plan;
  (void)output;
  Session *session = session_open(ctx, run->target->host->selector, plan, run->weights);
  for (int i = 0; i < run->programs; i++) session_add_program(session, run->codes[i]);
  for (int i = 0; i < plan->buffers.count; i++)
    if (plan->buffers.at[i]->kind == BUFFER_INPUT)
      session_write(session, plan->buffers.at[i], run->inputs[plan->buffers.at[i]->index]);
  for (int i = 0; i < plan->units.count; i++) (void)session_launch(session, plan->units.at[i]);
  for (int i = 0; i < plan->buffers.count; i++)
    if (run->results[i]) session_read(session, plan->buffers.at[i], run->results[i]);
}

void **execute_plan(Context *ctx, const Target *target, Plan *plan, const Weights *weights, const void *const *inputs) {
  Sources sources = plan_sources(ctx, plan, count_parts(target, plan), target->machine.name);
  Run run = {.target = target,
             .inputs = inputs,
             .results = NEW_ARRAY(ctx, void *, plan->buffers.count),
             .plan = plan,
             .weights = weights,
             .codes = build_for_session(ctx, target, plan, sources),
             .programs = sources.count};
  for (int i = 0; i < plan->buffers.count; i++) {
    const Buffer *buffer = plan->buffers.at[i];
    if (buffer->kind == BUFFER_SCRATCH || buffer->kind == BUFFER_OUTPUT)
      run.results[i] = allocate_shared(ctx, buffer->bytes);
  }
  (void)run_job(ctx, (Job){.body = run_plan, .user = &run}, (Progress){.label = "running each kernel"});
  return run.results;
}
