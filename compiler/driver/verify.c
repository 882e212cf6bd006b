/* --verify. The bundle runs through the loader, and its outputs are compared with the host evaluator's for the graph as
 * lowered: unfused, and in the model's own types, but with the activations that the target rounds to bytes. Only if
 * they differ is the plan run again, keeping every buffer, to find where the difference starts. */
#include <math.h>
#include <string.h>

#include "driver/inputs.h"
#include "ir/eval.h"
#include "ir/size_search.h"
#include "rewrite/byte_blocks.h"
#include "target/execute.h"
#include "target/samples.h"

typedef struct {
  const Compilation *c;
  const Target *target;
  const ShapeSet *set;
  const int64_t *sizes; /* NULL for a set without ranges */
  Graph *reference;
  Graph *in_floats; /* the same without its rounding of activations to bytes; NULL if it has none */
  const void **inputs;
  double tolerance;
} Check;

static const char *in_words(Context *ctx, double amount) {
  return isfinite(amount) ? format(ctx, "by %.2g of its largest value", amount) : "in an integer, a NaN or an infinity";
}

static const char *blame(const Check *check, const Unit *unit, const Buffer *buffer, double amount) {
  Text text = {.ctx = check->c->ctx};
  text_printf(&text, "\nThe first tensor to drift is '%s', %s. Kernel %s writes it", buffer->name ? buffer->name : "",
              in_words(text.ctx, amount), unit->name);
  for (int i = 0; i < unit->nodes.count; i++)
    text_printf(&text, "%s '%s'", i ? "," : ", for the nodes", unit->nodes.at[i]->node);
  bool rounds = check->c->options->half || strstr(unit->settings, "winograd");
  if (rounds && unit->nodes.count) text_printf(&text, ".\nTo compute those nodes plainly and in fp32, add");
  for (int i = 0; i < unit->nodes.count && rounds; i++)
    text_printf(&text, " --keep-fp32 '%s'", unit->nodes.at[i]->node);
  return text_string(&text);
}

/* Halves are compared with the floats that they stand for, so that an overflow shows where it happens. */
static double buffer_drift(const Plan *plan, const Buffer *buffer, const void *contents) {
  Tensor *expected = buffer_expected(plan, buffer);
  if (!expected) return 0;
  int64_t count = tensor_elements(expected);
  if (buffer->type != TYPE_F16) return drift(buffer->type, contents, evaluate(expected), count);
  float *widened = NEW_ARRAY(plan->graph->ctx, float, count);
  for (int64_t i = 0; i < count; i++) widened[i] = half_to_float(((const uint16_t *)contents)[i]);
  return drift(TYPE_F32, widened, evaluate(tensor_map(TYPE_F32, expected->shape, expected->body)), count);
}

static const char *find_first_drift(const Check *check) {
  Context *ctx = check->c->ctx;
  Weights weights = {0};
  PlanOptions options = plan_options(check->c, check->target, &weights);
  options.machine.chains = CHAINS_NONE; /* or all of a chain's nodes would be blamed */
  Graph *graph = lower_at_sizes(check->c, check->set, check->sizes);
  Plan *plan = plan_graph(with_counts_settled(check->c, check->set, check->sizes, graph, check->inputs), &options);
  void **contents = trace_plan(ctx, check->target, plan, &weights, check->inputs);
  feed_inputs(plan->graph, check->inputs);
  for (int i = 0; i < plan->units.count; i++) {
    const Unit *unit = plan->units.at[i];
    for (int k = 0; k < unit->arguments.count; k++) {
      const Buffer *buffer = unit->arguments.at[k].buffer;
      double amount =
          unit->arguments.at[k].written && contents[buffer->id] ? buffer_drift(plan, buffer, contents[buffer->id]) : 0;
      if (amount > check->tolerance) return blame(check, unit, buffer, amount);
    }
  }
  return "";
}

static const char *sizes_in_words(const Check *check) {
  if (!check->sizes) return check->set->label;
  Text text = {.ctx = check->c->ctx};
  for (int i = 0; i < check->reference->dimensions.count; i++)
    text_printf(&text, "%s%s=%lld", i ? "," : "", check->reference->dimensions.at[i].name, (long long)check->sizes[i]);
  return text_string(&text);
}

static double drift_from(const Graph *graph, int output, const void *actual) {
  Tensor *expected = graph->outputs.at[output].tensor;
  return drift(expected->type, actual, evaluate(expected), tensor_elements(expected));
}

/* Once a last bit has sent one byte the other way, the layers after it round unlike the evaluator throughout. Two right
 * answers are then about as far from each other as from the answer in floats. */
static double tolerance_after_a_tie(const Check *check, int output) {
  enum { MARGIN = 3 };
  double rounding = drift_from(check->in_floats, output, evaluate(check->reference->outputs.at[output].tensor));
  return isfinite(rounding) ? fmax(check->tolerance, MARGIN * rounding) : check->tolerance;
}

static void verify_target(const Check *check, BundleBytes bundle, int set) {
  Context *ctx = check->c->ctx;
  void **outputs = execute_bundle(ctx, check->target, bundle, set, check->reference, check->inputs);
  const char *title =
      format(ctx, "'%s'%s%s", check->target->name, *check->set->label ? " at " : "", sizes_in_words(check));
  double worst = 0;
  for (int i = 0; i < check->reference->outputs.count; i++) {
    Port port = check->reference->outputs.at[i];
    double amount = drift_from(check->reference, i, outputs[i]), tolerance = check->tolerance;
    if (amount > tolerance && check->in_floats) tolerance = tolerance_after_a_tie(check, i);
    if (amount > tolerance)
      fail(ctx, "%s fails --verify%s: output '%s' differs from the host evaluator's %s (the tolerance is %g)%s", title,
           check->c->hosts.count > 1 ? format(ctx, " on %s", check->target->host->device->name) : "", port.name,
           in_words(ctx, amount), tolerance, find_first_drift(check));
    worst = fmax(worst, amount);
  }
  note(ctx, "%s agrees with the host evaluator to %.2g on %s", title, worst, check->target->host->device->name);
}

/* The check as it is on a machine that rounds activations to bytes. */
static Check with_byte_blocks(Check check) {
  Graph *graph = lower_at_sizes(check.c, check.set, check.sizes);
  check.in_floats = check.reference;
  check.reference = with_counts_settled(check.c, check.set, check.sizes, graph, check.inputs);
  round_to_byte_blocks(check.reference, &check.target->machine);
  feed_inputs(check.reference, check.inputs);
  check.tolerance = drift_tolerance(check.reference, check.c->options->half);
  return check;
}

/* Returns whether the sample could run, and otherwise leaves the reason in *obstacle. */
static bool verify_at_sizes(const Compilation *c, BundleBytes bundle, int set, int sample, const int64_t *sizes,
                            const char **obstacle) {
  Check check = {c, .set = &c->sets.at[set], .sizes = sizes, .reference = lower_at_sizes(c, &c->sets.at[set], sizes)};
  check.inputs = sample_inputs(c, check.reference, sample, obstacle);
  if (!check.inputs) return false;
  check.reference = with_counts_settled(c, check.set, sizes, check.reference, check.inputs);
  feed_inputs(check.reference, check.inputs);
  check.tolerance = drift_tolerance(check.reference, c->options->half);
  for (check.target = c->runnable.at; check.target != END_OF(c->runnable); check.target++) {
    Check own = rounds_to_byte_blocks(check.reference, &check.target->machine) ? with_byte_blocks(check) : check;
    verify_target(&own, bundle, set);
  }
  return true;
}

/* Sizes that no file gives are tried at the initial ones, and at small ones. */
static bool verify_sample(const Compilation *c, BundleBytes bundle, int set, int sample, const char **obstacle) {
  const ShapeSet *shapes = &c->sets.at[set];
  const int64_t *sizes = sample_sizes(c, shapes, sample, NULL);
  bool verified = verify_at_sizes(c, bundle, set, sample, sizes, obstacle);
  if (!sizes || !verified) return verified;
  const int64_t *small = sample_sizes(c, shapes, sample, find_dimension_values(shapes->ranged, SAMPLE_SMALL));
  bool differ = memcmp(small, sizes, (size_t)shapes->ranged->dimensions.count * sizeof *sizes) != 0;
  if (differ && !first_unmet_demand(shapes->ranged, small)) verify_at_sizes(c, bundle, set, sample, small, obstacle);
  return verified;
}

static void verify_outputs(const Compilation *c, BundleBytes bundle) {
  int samples = (int)max_i64(count_samples(c), 1); /* without files, one that is all random */
  for (int sample = 0; sample < samples; sample++) {
    const char *obstacle = NULL;
    bool verified = false;
    for (int set = 0; set < c->sets.count; set++) verified |= verify_sample(c, bundle, set, sample, &obstacle);
    if (!verified) fail(c->ctx, "cannot verify the bundle: %s", obstacle);
  }
}

static void verify_self_test(const Compilation *c, BundleBytes bundle) {
  for (const Target *target = c->runnable.at; target != END_OF(c->runnable); target++) {
    for (int set = 0; set < c->sets.count; set++) execute_self_test(c->ctx, target, bundle, set);
    note(c->ctx, "'%s' passes its self-test on %s", target->name, target->host->device->name);
  }
}

static void require_target_for(const Compilation *c, const Host *host) {
  for (int i = 0; i < c->runnable.count; i++)
    if (c->runnable.at[i].host == host) return;
  fail(c->ctx, "cannot verify the bundle: no target runs on %s", host->device->name);
}

/* The self-test comes second, since it cannot tell where a difference starts. */
void verify_bundle(const Compilation *c) {
  for (int i = 0; i < c->hosts.count; i++) require_target_for(c, c->hosts.at[i]);
  Bundle untested = c->bundle;
  untested.self_tests.count = 0;
  verify_outputs(c, bundle_encode(c->ctx, &untested));
  if (c->bundle.self_tests.count) verify_self_test(c, bundle_encode(c->ctx, &c->bundle));
}
