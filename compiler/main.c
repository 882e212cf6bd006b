/* gpufusec: read a model, lower it for each set of shapes, plan and build each of those for each target, and write one
 * bundle. Any step may fail(), which ends in main(). */
#include <signal.h>
#include <stdio.h>

#include "driver/compilation.h"
#include "driver/files.h"

enum { EXIT_BAD_INPUT = 1, EXIT_USAGE = 2 };

static double input_elements(const ShapeSet *set) {
  double elements = 0;
  for (int i = 0; i < set->unplanned->inputs.count; i++)
    elements += (double)tensor_elements(set->unplanned->inputs.at[i].tensor);
  return elements;
}

/* All sets come before any device or kernel, so that a fault in the model is reported at once. */
static void lower_shape_sets(Compilation *c) {
  EACH_SET(c, set) {
    c->at_work = set;
    set->unplanned = lower_model(c->ctx, set->model, &set->options);
    if (graph_is_ranged(set->unplanned)) set->ranged = set->unplanned;
    if (!c->leading || input_elements(set) > input_elements(c->leading)) c->leading = set;
  }
  c->at_work = NULL;
  check_kept_nodes(c);
  bind_states(c);
  for (int i = 0; i < c->sets.count; i++) show_graph(c, &c->sets.at[i]);
}

static Plan *plan_workload(Compilation *c, const Target *target, ShapeSet *set) {
  c->at_work = set;
  Graph *graph = set->unplanned ? set->unplanned : lower_model(c->ctx, set->model, &set->options);
  set->unplanned = NULL;

  PlanOptions options = plan_options(c, target, &c->weights);
  Text rewrites = {.ctx = c->ctx};
  if (c->options->dump_ir) options.log = &rewrites;
  Plan *plan = plan_graph(graph, &options);
  write_file(&rewrites, "-");
  return plan;
}

static void build_workload(Compilation *c, const Target *target, const ShapeSet *set, Plan *plan, BundleTarget *into) {
  c->at_work = set;
  show_plan(c, target, set, plan);
  Sources sources = plan_sources(c->ctx, plan, count_parts(target, plan), source_stem(c, target, set));
  show_sources(c, sources);
  if (!c->options->output) return;

  describe_workload(c, into, plan, build_programs(c->ctx, target, plan, &c->weights, sources), sources.count);
}

/* The leading set is planned first, but the bundle keeps the sets in the order that the user gave. */
static void compile_target(Compilation *c, const Target *target) {
  BundleTarget described = target_describe(target);
  Plan *leading = plan_workload(c, target, c->leading);
  EACH_SET(c, set) {
    build_workload(c, target, set, set == c->leading ? leading : plan_workload(c, target, set), &described);
  }
  c->at_work = NULL;
  PUSH(c->ctx, c->bundle.targets, described);
}

/* A bundle that fails --verify does not replace the previous one. */
static void write_bundle(const Compilation *c) {
  report_unused_tuning(c);
  if (c->options->verify) verify_bundle(c);
  (void)bundle_write(c->ctx, &c->bundle, c->options->output);
}

static void run_steps(Context *ctx, void *compilation) {
  Compilation *c = compilation;
  const Options *options = c->options;
  for (int i = 0; i < options->graphs.count; i++)
    PUSH(ctx, c->models, onnx_read_model(ctx, options->graphs.at[i].path));
  c->weights.defers = !options->verify;
  bind_options(c);
  read_tuning(c);
  claim_destinations(c);
  lower_shape_sets(c);
  describe_model(c);
  choose_targets(c);
  fit_half_ranges(c);
  add_self_test(c);
  tune_targets(c);
  for (int i = 0; i < c->targets.count; i++) compile_target(c, &c->targets.at[i]);
  if (options->output) write_bundle(c);
  write_companions(c);
}

/* Among several sets of shapes, a failure names the one that it happened in. A lost link is no fault of any. */
static void compile(Context *ctx, const Options *options) {
  Compilation c = {.ctx = ctx, .options = options, .drawing = {.ctx = ctx}};
  const char *failure = context_try(ctx, run_steps, &c);
  if (!failure) return;
  if (lost_remote(&c))
    failure = lost_remote(&c);
  else if (c.at_work && c.sets.count > 1)
    failure = format(ctx, "with %s: %s", c.at_work->label, failure);
  fail(ctx, "%s%s", failure, rescue_tuning(&c));
}

typedef struct {
  int argc;
  char **argv;
  int status_on_failure;
} Command;

static void obey(Context *ctx, void *user) {
  Command *command = user;
  Options options = parse_options(ctx, command->argc, command->argv);
  command->status_on_failure = EXIT_BAD_INPUT;
  Text answer = {.ctx = ctx};
  if (options.help)
    print_help(&answer);
  else if (options.version)
    text_printf(&answer, "%s\n", compiler_version());
  else if (options.list_ops)
    list_operators(&answer);
  else if (options.report)
    report_devices(ctx, &options);
  else
    compile(ctx, &options);
  write_file(&answer, "-");
}

int main(int argc, char **argv) {
  (void)signal(SIGXFSZ, SIG_IGN); /* a limit on file size is then an error like a full disk */
  Context *ctx = context_create();
  Command command = {argc, argv, EXIT_USAGE};
  const char *failure = context_try(ctx, obey, &command);
  if (failure) (void)fprintf(stderr, "gpufusec: error: %s\n", failure);
  if (failure && command.status_on_failure == EXIT_USAGE) (void)fputs("Try 'gpufusec --help'.\n", stderr);
  context_destroy(ctx);
  return failure ? command.status_on_failure : 0;
}
