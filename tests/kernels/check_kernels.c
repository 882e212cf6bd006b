/* check_kernels TARGET fp32|fp16 ROUNDS GRAPH...
 *
 * Runs graphs as bundles on the device, and compares every output with the unfused host evaluator's. Round 0 takes the
 * default tilings; each later one draws others from the tuner's candidates. A GRAPH is a model, random:SEED:PARTS,
 * integers:SEED:PARTS or ranges:SEED:PARTS.
 *
 * A dimension named NAME_MIN_MAX[_STEP] has that range. One runtime then goes from the largest sizes through drawn ones
 * to the smallest, so that whatever is read past the real size is stale. Where the data decides sizes, a scalar input
 * called `cut` does the same for those: it goes from below all other inputs' values to above them.
 *
 * With TIERS in the environment, wide ranges get tiers on any target, however little their work. */
#include "base/hash.h"
#include "device/device.h"
#include "device/runner.h"
#include "integer_products.h"
#include "ir/eval.h"
#include "ir/size_search.h"
#include "ops/lower.h"
#include "random_graph.h"
#include "random_ranges.h"
#include "rewrite/byte_blocks.h"
#include "target/assemble.h"
#include "target/build.h"
#include "target/samples.h"
#include "toolchain/process.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SKIPPED = 77, BOUND = 200 };

typedef struct {
  const Target *target;
  bool half;
  const char *name;
  int round;
} Trial;

static SizeRange range_in_name(const char *name) {
  char *rest = strchr(name, '_');
  SizeRange range = {strtol(rest + 1, &rest, 10), .step = 1};
  range.max = strtol(rest + 1, &rest, 10);
  if (*rest) range.step = strtol(rest + 1, NULL, 10);
  return range;
}

static LowerOptions with_ranges(Context *ctx, const OnnxModel *model) {
  LowerOptions options = {0};
  PUSH(ctx, options.bounds, (BoundBinding){"", BOUND});
  Map seen = {0};
  for (int i = 0; i < model->graph.inputs.count; i++) {
    for (int axis = 0; axis < model->graph.inputs.at[i].dims.count; axis++) {
      OnnxDim dim = model->graph.inputs.at[i].dims.at[axis];
      if (dim.size >= 0 || map_get_string(&seen, dim.name)) continue;
      map_put_string(ctx, &seen, dim.name, dim.name);
      PUSH(ctx, options.dims, (DimBinding){dim.name, range_in_name(dim.name)});
    }
  }
  return options;
}

static const OnnxModel *make_model(Context *ctx, const char *name) {
  bool ranges = !strncmp(name, "ranges:", 7);
  if (!ranges && strncmp(name, "integers:", 9) != 0) return onnx_read_model(ctx, name);
  char *rest;
  uint64_t seed = strtoull(strchr(name, ':') + 1, &rest, 10);
  int parts = (int)strtol(rest + 1, NULL, 10);
  return ranges ? random_ranges(ctx, seed, parts) : integer_products(ctx, seed, parts);
}

/* With `sizes`, and with `samples` if it has counts, it has fixed shapes. */
static Graph *make_graph(Context *ctx, const char *name, const int64_t *sizes, const Map *samples) {
  char *rest;
  if (!strncmp(name, "random:", 7)) {
    uint64_t seed = strtoull(name + 7, &rest, 10);
    return random_graph(ctx, seed, (int)strtol(rest + 1, NULL, 10));
  }
  const OnnxModel *model = make_model(ctx, name);
  LowerOptions options = with_ranges(ctx, model);
  options.pinned = sizes;
  options.samples = samples;
  const Graph *open = lower_model(ctx, model, &options);
  for (int i = 0; i < open->inputs.count; i++) {
    const Tensor *t = open->inputs.at[i].tensor;
    if (*t->name != 'w') continue;
    void *data = random_elements(ctx, t->type, tensor_elements(t), 100 + (uint64_t)i);
    push_to_extremes(t, data);
    OnnxTensor value = {t->name, type_onnx_code(t->type), t->shape, data, tensor_bytes(t)};
    PUSH(ctx, options.consts, (ConstBinding){t->name, value});
  }
  return lower_model(ctx, model, &options);
}

static Plan *plan_trial(Context *ctx, const Trial *trial, Weights *weights, const Map *settings) {
  PlanOptions options = {trial->target->machine, trial->half, weights, settings, .tuning = !settings};
  if (getenv("TIERS")) options.machine.tiered_work = 1;
  return plan_graph(make_graph(ctx, trial->name, NULL, NULL), &options);
}

static Map draw_settings(Context *ctx, const Trial *trial) {
  Map settings = {0};
  const Plan *plan = plan_trial(ctx, trial, &(Weights){0}, NULL);
  for (int i = 0; i < plan->units.count && trial->round; i++) {
    const Unit *unit = plan->units.at[i];
    uint64_t draw = hash_mix(hash_mix(1, (uint64_t)trial->round), (uint64_t)i);
    if (unit->candidates.count)
      map_put_string(ctx, &settings, unit->config_id, unit->candidates.at[draw % (uint64_t)unit->candidates.count]);
  }
  return settings;
}

/* The model at some sizes, with its inputs' data, and what the device makes of those. */
typedef struct {
  Graph *reference;
  const int64_t *sizes;
  void **outputs;
} Sample;

enum { RANGED_SAMPLES = 6 };

typedef struct {
  const Target *target;
  BundleBytes bundle;
  Vec(Sample) samples;
} Runs;

static const int64_t *draw_sizes(Context *ctx, const Graph *graph, int round, int sample) {
  int64_t *sizes = NEW_ARRAY(ctx, int64_t, graph->dimensions.count);
  for (int i = 0; i < graph->dimensions.count; i++) {
    SizeRange range = graph->dimensions.at[i].range;
    uint64_t draw = hash_mix(hash_mix(hash_mix(3, (uint64_t)round), (uint64_t)sample), (uint64_t)i) >> 16;
    int64_t steps = (range.max - range.min) / range.step, step = (int64_t)(draw % (uint64_t)(steps + 1));
    if (sample == 0) step = steps;
    if (sample == RANGED_SAMPLES - 2) step = min_i64((int64_t)(draw % 3), steps); /* some 0, and others not */
    if (sample == RANGED_SAMPLES - 1) step = 0;
    sizes[i] = range.min + step * range.step;
  }
  return sizes;
}

static Sample make_sample(Context *ctx, const Trial *trial, const int64_t *sizes, int number) {
  static const float cuts[RANGED_SAMPLES] = {-2, -0.4F, 0.9F, 2, 0.1F, -2};
  Graph *reference = make_graph(ctx, trial->name, sizes, NULL);
  uint64_t seed = 1000 * (uint64_t)trial->round + (reference->counts.count ? 100 * (uint64_t)number : 0);
  Map samples = {0};
  for (int i = 0; i < reference->inputs.count; i++) {
    Tensor *t = reference->inputs.at[i].tensor;
    void *data = random_elements(ctx, t->type, tensor_elements(t), seed + (uint64_t)i);
    push_to_extremes(t, data);
    t->data = strcmp(reference->inputs.at[i].name, "cut") ? data : &cuts[number];
    map_put_string(ctx, &samples, reference->inputs.at[i].name, t->data);
  }
  if (reference->counts.count) {
    reference = make_graph(ctx, trial->name, sizes, &samples);
    for (const Port *input = reference->inputs.at; input < reference->inputs.at + reference->inputs.count; input++)
      input->tensor->data = map_get_string(&samples, input->name);
  }
  round_to_byte_blocks(reference, &trial->target->machine);
  void **outputs = NEW_ARRAY(ctx, void *, reference->outputs.count);
  for (int i = 0; i < reference->outputs.count; i++)
    outputs[i] = allocate_shared(ctx, tensor_bytes(reference->outputs.at[i].tensor));
  return (Sample){reference, sizes, outputs};
}

static void run_samples(Context *ctx, void *user, Text *answer) {
  const Runs *runs = user;
  (void)answer;
  LoadedBundle *loaded =
      runner_load(runner_open(ctx, &runs->target->host->address), runs->bundle, runs->target->name, 0);
  for (const Sample *sample = runs->samples.at; sample < runs->samples.at + runs->samples.count; sample++) {
    const Graph *graph = sample->reference;
    runner_set_sizes(loaded, sample->sizes, graph->dimensions.count);
    for (int i = 0; i < graph->inputs.count; i++) {
      const Tensor *t = graph->inputs.at[i].tensor;
      runner_write(loaded, runner_find_port(loaded, GFB_PLACE_INPUT, i), t->data, tensor_bytes(t));
    }
    (void)runner_run(loaded);
    for (int i = 0; i < graph->outputs.count; i++)
      runner_read(loaded, runner_find_port(loaded, GFB_PLACE_OUTPUT, i), sample->outputs[i],
                  tensor_bytes(graph->outputs.at[i].tensor));
  }
}

static void check_sample(Context *ctx, const Trial *trial, const Plan *plan, const Sample *sample) {
  for (int i = 0; i < plan->buffers.count; i++) {
    const Buffer *buffer = plan->buffers.at[i];
    if (buffer->kind != BUFFER_OUTPUT) continue;
    Tensor *t = sample->reference->outputs.at[buffer->index].tensor;
    double amount = drift(t->type, sample->outputs[buffer->index], evaluate(t), tensor_elements(t));
    if (amount <= (t->type == TYPE_U8 ? 1e-2 : !type_is_float(t->type) ? 0 : trial->half ? 2e-2 : 1e-4)) continue;
    fail(ctx, "output '%s', t%d, of shape %s, is off by %g (set SHOW_PLAN to see the plan)", buffer->name,
         buffer->memory->id, shape_string(ctx, &t->shape), amount);
  }
}

static void run_trial(Context *ctx, void *user) {
  const Trial *trial = user;
  Weights weights = {0};
  Map settings = draw_settings(ctx, trial);
  Plan *plan = plan_trial(ctx, trial, &weights, &settings);
  Text text = {.ctx = ctx};
  print_plan(&text, plan);
  if (getenv("SHOW_PLAN")) (void)fputs(text_string(&text), stderr);

  Sources sources = plan_sources(ctx, plan, count_parts(trial->target, plan), trial->target->machine.name);
  Executable executable = build_executable(ctx, trial->target, plan, &weights, sources);
  Runs runs = {trial->target, .bundle = bundle_encode(ctx, assemble_bundle(ctx, &executable))};
  for (int i = 0; i < (graph_is_ranged(plan->graph) || plan->graph->counts.count ? RANGED_SAMPLES : 1); i++) {
    const int64_t *sizes = draw_sizes(ctx, plan->graph, trial->round, i);
    const Demand *unmet = first_unmet_demand(plan->graph, sizes);
    if (unmet) fail(ctx, "at drawn sizes, %s", demand_string(unmet));
    PUSH(ctx, runs.samples, make_sample(ctx, trial, sizes, i));
  }
  (void)run_job(ctx, (Job){.body = run_samples, .user = &runs}, (Progress){0});
  for (int i = 0; i < runs.samples.count; i++) check_sample(ctx, trial, plan, &runs.samples.at[i]);
}

int main(int argc, char **argv) {
  if (argc < 5) return 2;
  Context *ctx = context_create();
  Host host = host_with_device(ctx, (DeviceAddress){0});
  bool lacking = !strncmp(argv[1], "nvidia", 6) && toolchain_lacks(&host.tools, strchr(argv[1], ':'));
  Target target = target_named(ctx, &host, lacking ? "portable" : argv[1]);
  int status = lacking || !target_can_be_checked_here(&target) ? SKIPPED : 0, rounds = (int)strtol(argv[3], NULL, 10);
  if (status) printf("skipped: %s cannot run the target %s\n", host.device->name, argv[1]);
  for (int i = 4; i < argc && status != SKIPPED; i++)
    for (int round = 0; round < rounds; round++) {
      Context *own = context_create();
      const char *failure = context_try(own, run_trial, &(Trial){&target, !strcmp(argv[2], "fp16"), argv[i], round});
      printf("%s %s %s, round %d: %s\n", argv[1], argv[2], argv[i], round, failure ? failure : "ok");
      (void)fflush(stdout);
      status |= failure != NULL;
      context_destroy(own);
    }
  context_destroy(ctx);
  return status;
}
