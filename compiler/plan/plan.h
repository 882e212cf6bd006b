/* The plan: what one machine does for one graph, as buffers and launches. */
#ifndef PLAN_PLAN_H
#define PLAN_PLAN_H

#include "memory/arenas.h"
#include "memory/weights.h"
#include "plan/size_tables.h"
#include "schedule/unit.h"

typedef struct {
  Machine machine;
  bool half; /* --precision fp16 */
  Weights *weights;

  /* From config id to settings. Settings that are not valid there get a warning and the default. They change weights'
   * layouts and scratch space, but not the list of Run steps nor the layout of the tensors that pass between them. */
  const Map *settings;
  bool tuning;   /* one step a unit, and candidates listed */
  bool one_tier; /* only the steps of the initial sizes, which are those of a plan for tuning */
  Text *log;     /* gets the graph after each rewrite; may be NULL */
} PlanOptions;

typedef struct {
  Graph *graph;
  Machine machine;
  bool half;
  Buffers buffers;
  Arenas arenas;
  Units units; /* the Prepare stage, then the Run stage, each in order */
  Report report;
  bool fp64, int64;   /* whether the kernels use those types; set by codegen/ */
  bool integer_dot;   /* whether they would use cl_khr_integer_dot_product */
  bool half_math;     /* or cl_khr_fp16 */
  bool subgroup_sums; /* or sub-group reductions */
  uint64_t features;  /* the GFB_FEATURE_ bits of the instructions that they use */
  int64_t peak_live;  /* the most scratch bytes that are live at once */
} Plan;

/* Rewrites the graph in place, so lower it anew for each plan. Fails where the machine lacks what a node needs. */
Plan *plan_graph(Graph *graph, const PlanOptions *options);

/* The first half of that: what is computed together, and in which types. */
Fusion fuse_graph(Graph *graph, const PlanOptions *options);

/* For comparing a scratch or output buffer with the evaluator: a map of the buffer's type and shape that gives what it
 * should hold after a run, or NULL where it holds no tensor of the graph. */
Tensor *buffer_expected(const Plan *plan, const Buffer *buffer);

/* With every step's hooks, for --dump-ir. */
void print_plan(Text *out, const Plan *plan);

#endif
