#include "target/execute.h"

#include "target/build.h"
#include "target/probe.h"
#include "toolchain/process.h"

typedef struct {
  const Target *target;
  BundleBytes bundle;
  int shape_set;
  const Graph *graph;
  const void *const *inputs;
  void **outputs;
} Run;

/* To those at which the graph was lowered. */
static void set_sizes(Context *ctx, LoadedBundle *loaded, const Graph *graph) {
  int64_t *sizes = NEW_ARRAY(ctx, int64_t, graph->dimensions.count);
  for (int i = 0; i < graph->dimensions.count; i++) sizes[i] = graph->dimensions.at[i].range.max;
  runner_set_sizes(loaded, sizes, graph->dimensions.count);
}

static void run_bundle(Context *ctx, void *user, Text *answer) {
  const Run *run = user;
  const Graph *graph = run->graph;
  (void)answer;
  Runner *runner = runner_open(ctx, &run->target->host->address);
  LoadedBundle *loaded = runner_load(runner, run->bundle, run->target->name, run->shape_set);
  set_sizes(ctx, loaded, graph);
  for (int i = 0; i < graph->inputs.count; i++)
    runner_write(loaded, runner_find_port(loaded, GFB_PLACE_INPUT, i), run->inputs[i],
                 tensor_bytes(graph->inputs.at[i].tensor));
  (void)runner_run(loaded);
  for (int i = 0; i < graph->outputs.count; i++)
    runner_read(loaded, runner_find_port(loaded, GFB_PLACE_OUTPUT, i), run->outputs[i],
                tensor_bytes(graph->outputs.at[i].tensor));
}

void **execute_bundle(Context *ctx, const Target *target, BundleBytes bundle, int shape_set, const Graph *graph,
                      const void *const *inputs) {
  Run run = {target, bundle, shape_set, graph, inputs, NEW_ARRAY(ctx, void *, graph->outputs.count)};
  for (int i = 0; i < graph->outputs.count; i++)
    run.outputs[i] = allocate_shared(ctx, tensor_bytes(graph->outputs.at[i].tensor));
  (void)run_job(ctx, (Job){.body = run_bundle, .user = &run}, (Progress){.label = "running the bundle"});
  return run.outputs;
}

static void load_bundle(Context *ctx, void *user, Text *answer) {
  const Run *run = user;
  (void)answer;
  (void)runner_load(runner_open(ctx, &run->target->host->address), run->bundle, run->target->name, run->shape_set);
}

void execute_self_test(Context *ctx, const Target *target, BundleBytes bundle, int shape_set) {
  Run run = {.target = target, .bundle = bundle, .shape_set = shape_set};
  (void)run_job(ctx, (Job){.body = load_bundle, .user = &run}, (Progress){.label = "running the self-test"});
}

static Executable build(Context *ctx, const Target *target, Plan *plan, const Weights *weights) {
  Sources sources = plan_sources(ctx, plan, count_parts(target, plan), target->machine.name);
  return build_executable(ctx, target, plan, weights, sources);
}

typedef struct {
  Executable executable;
  const void *const *inputs;
  void **contents;
} Trace;

static void run_apart(Context *ctx, void *user, Text *answer) {
  const Trace *trace = user;
  const Plan *plan = &trace->executable.plan;
  (void)answer;
  bool *apart = NEW_ARRAY(ctx, bool, plan->buffers.count);
  for (int id = 0; id < plan->buffers.count; id++) apart[id] = true;
  Runner *runner = runner_open(ctx, &trace->executable.target->host->address);
  LoadedBundle *probe = load_probe(ctx, runner, &trace->executable, (ProbeOptions){.apart = apart});
  for (int id = 0; id < plan->buffers.count; id++) {
    const Buffer *buffer = plan->buffers.at[id];
    if (buffer->kind == BUFFER_INPUT) write_buffer(probe, buffer, trace->inputs[buffer->index]);
  }
  (void)runner_run(probe);
  for (int id = 0; id < plan->buffers.count; id++)
    if (trace->contents[id]) read_buffer(probe, plan->buffers.at[id], trace->contents[id]);
}

void **trace_plan(Context *ctx, const Target *target, Plan *plan, const Weights *weights, const void *const *inputs) {
  Trace trace = {build(ctx, target, plan, weights), inputs, NEW_ARRAY(ctx, void *, plan->buffers.count)};
  for (int id = 0; id < plan->buffers.count; id++) {
    const Buffer *buffer = plan->buffers.at[id];
    if (buffer->kind == BUFFER_SCRATCH || buffer->kind == BUFFER_OUTPUT)
      trace.contents[id] = allocate_shared(ctx, buffer->bytes);
  }
  (void)run_job(ctx, (Job){.body = run_apart, .user = &trace}, (Progress){.label = "running each kernel"});
  return trace.contents;
}
