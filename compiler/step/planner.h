/* What is at hand while groups become steps, and how a step is put together. */
#ifndef STEP_PLANNER_H
#define STEP_PLANNER_H

#include "ir/sizes.h"
#include "step/step.h"

typedef struct {
  Context *ctx;
  Graph *graph;
  const Machine *machine;
  const Fusion *fusion;
  Memory *memory;
  Tier *tier;           /* that is being planned */
  bool for_small_sizes; /* while an alternate is planned */
  Steps steps;
  bool integer_dot;   /* whether a step would use cl_khr_integer_dot_product */
  bool half_math;     /* or cl_khr_fp16 */
  bool subgroup_sums; /* or sub-group reductions */
  uint64_t features;  /* the GFB_FEATURE_ bits of the instructions that steps use */
} Planner;

/* The value of a size that tiles should suit. An alternate's must still be valid for all. */
static inline int64_t size_to_suit(const Planner *p, Expr size) {
  return p->for_small_sizes && size->ranged ? max_i64(size->samples[0], 1) : size_bound(size);
}

Step *new_step(Planner *p, const Group *group, const char *work_id); /* its config id, less the machine's name */
void add_template(Planner *p, Step *step, const char *name); /* a file of kernels/; each may use those before it */

/* A template's parameters. */
void define(Planner *p, Step *step, const char *name, int64_t value);
void define_size(Planner *p, Step *step, const char *name, Expr size); /* a ranged one is unknown to #if */
void define_text(Planner *p, Step *step, const char *name, const char *value);
void define_type(Planner *p, Step *step, const char *name, Type type, int lanes);
void define_buffer(Planner *p, Step *step, const char *name, Buffer *buffer); /* which the template uses itself */

/* For a weight that define_buffer() was given. The template gets `image`, whose texels from `first_texel` on are the
 * weight's floats, halves or words of bytes, four to each. */
void read_through_image(Planner *p, Step *step, Buffer *weight);

/* The buffers in which the groups that share a block meet; see kernels/split_k.cl. `parts` is [groups, sums of each].
 */
void define_partials(Planner *p, Step *step, Expr blocks, Type type, Shape parts);

/* Finds the buffers that its hooks use, and adds it to the plan. */
void finish_step(Planner *p, Step *step, int64_t tiles);
void finish_sized_step(Planner *p, Step *step, Expr tiles); /* where there may be none at some sizes */

void run_only_if(Step *step, Expr condition); /* takes a finished step's tiles away at all other sizes */

#endif
