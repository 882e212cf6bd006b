/* The plan: what one machine does for one graph, as buffers and launches. */
#ifndef PLAN_PLAN_H
#define PLAN_PLAN_H

#include "base/text.h"
#include "ir/graph.h"
#include "plan/layout.h"
#include "plan/machine.h"

typedef enum {
  BUFFER_INPUT,
  BUFFER_OUTPUT,
  BUFFER_WEIGHT,
  BUFFER_SCRATCH,  /* lives during a part of a run */
  BUFFER_PREPARED, /* written by the Prepare stage */
  BUFFER_COUNTERS, /* zero before and after each run */
} BufferKind;

typedef struct Buffer {
  int id; /* its place in Plan.buffers */
  BufferKind kind;
  const char *name, *reason; /* the model's name for it, and why it exists */
  Type type;
  Shape shape; /* as it lies in memory */
  int64_t bytes;
  int index;      /* into the graph's inputs or outputs, Weights.stored, or Plan.arenas */
  int pool;       /* its arena, or a weight's block */
  int64_t offset; /* in that */
  Tensor *memory; /* one axis over its elements, for the steps' loads */
  Tensor *holds;  /* the graph's tensor, or NULL */
  Layout layout;
  int first, last; /* the phases between which it is live */
} Buffer;

typedef struct {
  BufferKind kind; /* SCRATCH, PREPARED or COUNTERS */
  int64_t bytes;
} Arena;

/* How a kernel gets a buffer: a pointer of its own, or one to its pool, then its offset in units of POOL_ALIGNMENT. */
typedef enum { PASS_POINTER, PASS_POOL, PASS_OFFSET } Passing;
enum { POOL_ALIGNMENT = 1024 };

typedef struct {
  Buffer *buffer;
  bool read, written;
  Passing passing;
} Argument;

typedef Vec(Argument) Arguments;
typedef Vec(const char *) Strings;
typedef struct Step Step;

/* One launch, in one dimension: `groups` groups of `group_size` work-items. */
typedef struct Unit {
  const char *name; /* an identifier, after what was fused into it */
  bool prepare;
  Vec(Step *) steps;
  Buffer *queue;            /* with several steps, the counters that order their tiles */
  Vec(struct Unit *) links; /* and, for reports, each step as a unit of its own */
  Arguments arguments;      /* each buffer that it touches */
  Arguments signature;      /* its kernel's parameters */
  int64_t groups, group_size, local_memory;
  int64_t flops, bytes;
  int64_t loop_turns;        /* see Step */
  Vec(const Origin *) nodes; /* each once, in order */

  /* Of its first step. Steps with one config id do the same work on the same machine, and are tuned together. */
  const char *config_id; /* without white space */
  const char *settings;  /* a template and its parameters, as "gemm_local bm=64 bn=128 ..." */
  Strings candidates;    /* other valid settings, the likeliest first; see PlanOptions.tuning */

  const char *kernel; /* these two are set by codegen/; units with equal code share a kernel */
  int program;
} Unit;

typedef struct {
  const void *data;
  int64_t bytes;
  int block; /* those of one block lie in one buffer */
  int64_t offset;
} StoredWeight;

/* One for all the plans of a bundle, zeroed at first. A weight is stored in the layout of the first plan that uses it;
 * a later plan that wants another gets a unit in the Prepare stage. */
typedef struct {
  Vec(StoredWeight) stored;
  Vec(int64_t) block_bytes;
  Map by_content;
} Weights;

typedef struct {
  Machine machine;
  bool half; /* --precision fp16 */
  Weights *weights;

  /* From config id to settings. Settings that are not valid there get a warning and the default. They change weights'
   * layouts and scratch space, but not the list of Run units nor the layout of the tensors that pass between them. */
  const Map *settings;
  bool tuning; /* one step a unit, and candidates listed */

  bool keep_buffers; /* each buffer is apart and has its own pointer, so that all can be read after a run */
} PlanOptions;

typedef struct {
  Graph *graph;
  Machine machine;
  bool half, pooled;
  Vec(Buffer *) buffers;
  Vec(Arena) arenas;
  Vec(Unit *) units; /* the Prepare stage, then the Run stage, each in order */
  bool fp64, int64;  /* whether the kernels use those types; set by codegen/ */
  bool integer_dot;  /* whether they would use cl_khr_integer_dot_product */
  int64_t peak_live; /* the most scratch bytes that are live at once */
} Plan;

/* Rewrites the graph in place, so lower it anew for each plan. Fails where the machine lacks what a node needs. */
Plan *plan_graph(Graph *graph, const PlanOptions *options);

/* For comparing a scratch or output buffer with the evaluator: a map of the buffer's type and shape that gives what it
 * should hold after a run, or NULL where it holds no tensor of the graph. */
Tensor *buffer_expected(const Plan *plan, const Buffer *buffer);

/* With every step's hooks, for --dump-ir. */
void print_plan(Text *out, const Plan *plan);

#endif
