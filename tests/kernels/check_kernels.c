/* check_kernels TARGET fp32|fp16 ROUNDS GRAPH...
 *
 * Runs graphs as bundles on the device, and compares every output with the unfused host evaluator's. Round 0 takes the
 * default tilings; each later one draws others from the tuner's candidates. A GRAPH is a model, random:SEED:PARTS or
 * integers:SEED:PARTS. */
#include "base/hash.h"
#include "device/device.h"
#include "integer_products.h"
#include "ir/eval.h"
#include "ops/lower.h"
#include "random_graph.h"
#include "target/execute.h"
#include "target/samples.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SKIPPED = 77 };

typedef struct {
  const Target *target;
  bool half;
  const char *name;
  int round;
} Trial;

static Graph *make_graph(Context *ctx, const char *name) {
  char *rest;
  if (!strncmp(name, "random:", 7)) {
    uint64_t seed = strtoull(name + 7, &rest, 10);
    return random_graph(ctx, seed, (int)strtol(rest + 1, NULL, 10));
  }
  if (!strncmp(name, "integers:", 9)) {
    uint64_t seed = strtoull(name + 9, &rest, 10);
    return lower_model(ctx, integer_products(ctx, seed, (int)strtol(rest + 1, NULL, 10)), &(LowerOptions){0});
  }
  const OnnxModel *model = onnx_read_model(ctx, name);
  const Graph *open = lower_model(ctx, model, &(LowerOptions){0});
  LowerOptions options = {0};
  for (int i = 0; i < open->inputs.count; i++) {
    const Tensor *t = open->inputs.at[i].tensor;
    OnnxTensor value = {t->name, type_onnx_code(t->type), t->shape,
                        random_elements(ctx, t->type, tensor_elements(t), 100 + (uint64_t)i), tensor_bytes(t)};
    if (*t->name == 'w') PUSH(ctx, options.consts, (ConstBinding){t->name, value});
  }
  return lower_model(ctx, model, &options);
}

static Plan *plan_trial(Context *ctx, const Trial *trial, Weights *weights, const Map *settings) {
  PlanOptions options = {trial->target->machine, trial->half, weights, settings, .tuning = !settings};
  return plan_graph(make_graph(ctx, trial->name), &options);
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

static void run_trial(Context *ctx, void *user) {
  const Trial *trial = user;
  Graph *reference = make_graph(ctx, trial->name);
  const void **inputs = NEW_ARRAY(ctx, const void *, reference->inputs.count);
  for (int i = 0; i < reference->inputs.count; i++) {
    Tensor *t = reference->inputs.at[i].tensor;
    void *data = random_elements(ctx, t->type, tensor_elements(t), 1000 * (uint64_t)trial->round + (uint64_t)i);
    push_to_extremes(t, data);
    inputs[i] = t->data = data;
  }
  Weights weights = {0};
  Map settings = draw_settings(ctx, trial);
  Plan *plan = plan_trial(ctx, trial, &weights, &settings);
  Text text = {.ctx = ctx};
  print_plan(&text, plan);
  if (getenv("SHOW_PLAN")) (void)fputs(text_string(&text), stderr);
  void **outputs = execute_plan(ctx, trial->target, plan, &weights, inputs);
  for (int i = 0; i < plan->buffers.count; i++) {
    const Buffer *buffer = plan->buffers.at[i];
    if (buffer->kind != BUFFER_OUTPUT) continue;
    Tensor *t = reference->outputs.at[buffer->index].tensor;
    double amount = drift(t->type, outputs[buffer->index], evaluate(t), tensor_elements(t));
    if (amount <= (t->type == TYPE_U8 ? 1e-2 : !type_is_float(t->type) ? 0 : trial->half ? 2e-2 : 1e-4)) continue;

    fail(ctx, "output '%s', t%d, is off by %g (set SHOW_PLAN to see the plan)", buffer->name, buffer->memory->id,
         amount);
  }
}

int main(int argc, char **argv) {
  if (argc < 5) return 2;
  Context *ctx = context_create();
  Host host = {toolchain_find(ctx), NULL, device_describe(ctx, NULL)};
  bool lacking = !strncmp(argv[1], "nvidia", 6) && toolchain_lacks(&host.tools, strchr(argv[1], ':'));
  Target target = target_named(ctx, &host, lacking ? "portable" : argv[1]);
  int status = lacking || !target_runs_here(&target) ? SKIPPED : 0, rounds = (int)strtol(argv[3], NULL, 10);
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
