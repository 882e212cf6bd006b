/* What the steps of main.c share. */
#ifndef DRIVER_COMPILATION_H
#define DRIVER_COMPILATION_H

#include "driver/options.h"
#include "target/build.h"

/* One graph at one set of input shapes. */
typedef struct {
  const OnnxModel *model;
  const char *label; /* "batch=8,seq=64" */
  LowerOptions options;
  const Graph *ranged; /* as lowered, for its dimensions and its inputs' shapes; NULL if it has no ranges */
  Graph *unplanned;    /* lowered already, for the first plan to take */
} ShapeSet;

typedef struct {
  Context *ctx;
  const Options *options;
  Vec(OnnxModel *) models; /* by graph */
  States states;
  OnnxNames files_read;
  Vec(ConstBinding) samples; /* --input */
  Vec(ShapeSet) sets;
  ShapeSet *leading;       /* the largest, which has most to lose, and so chooses the layouts of the weights for all */
  const ShapeSet *at_work; /* the one that a failure would be about, or NULL */

  Vec(const Host *) hosts; /* one for each device; or one without a device */
  Vec(Target) targets;     /* with a `native` for each device */
  Vec(Target) runnable;    /* each of those on each device that can check it */
  Tuning tuning;

  Weights weights;
  Bundle bundle;
  Text drawing; /* --dot */
} Compilation;

#define EACH_SET(c, set) for (ShapeSet *set = (c)->sets.at; set != END_OF((c)->sets); set++)

/* bind.c: gives the command line's names their meaning in the model, and reads its tensor files. */
void bind_options(Compilation *c);
void check_kept_nodes(const Compilation *c); /* once all sets are lowered */

/* states.c: once all sets are lowered, takes the states out of their inputs and outputs. */
void bind_states(Compilation *c);

/* inputs.c: the set's model with fixed shapes and blank states, as the host evaluator needs it. NULL stands for the
 * initial sizes. */
Graph *lower_at_sizes(const Compilation *c, const ShapeSet *set, const int64_t *sizes);

/* targets.c */
void choose_targets(Compilation *c);
const char *lost_remote(const Compilation *c); /* NULL, or how the link to a device failed */

/* ranges.c: adds to each set's --keep-fp32 the nodes that the samples, or one set's inputs, show to need it. */
void fit_half_ranges(Compilation *c);
void fit_half_ranges_to(Compilation *c, ShapeSet *set, const int64_t *sizes, const void *const *inputs,
                        const char *source);

/* self_test.c */
void add_self_test(Compilation *c);

/* tuning.c */
void read_tuning(Compilation *c);
void tune_targets(Compilation *c);
void report_unused_tuning(const Compilation *c);
const char *rescue_tuning(Compilation *c); /* after a failure; returns words on where the results are, or "" */

/* describe.c: the bundle's description. */
void describe_model(Compilation *c);
void describe_workload(Compilation *c, BundleTarget *target, const Plan *plan, const BundleProgram *programs,
                       int count);

/* inspect.c: each does nothing without its flag. */
void claim_destinations(const Compilation *c);
void show_graph(const Compilation *c, const ShapeSet *set);
void show_plan(Compilation *c, const Target *target, const ShapeSet *set, const Plan *plan);
const char *source_stem(const Compilation *c, const Target *target, const ShapeSet *set);
void show_sources(const Compilation *c, Sources sources);
void write_companions(const Compilation *c);

/* device_report.c: --report, in place of a compilation. */
void report_devices(Context *ctx, const Options *options);

/* verify.c: fails unless the bundle agrees with the host evaluator. */
void verify_bundle(const Compilation *c);

static inline PlanOptions plan_options(const Compilation *c, const Target *target, Weights *weights) {
  return (PlanOptions){
      .machine = target->machine, .half = c->options->half, .weights = weights, .settings = &c->tuning.settings};
}

#endif
