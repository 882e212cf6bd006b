/* A step: templates from kernels/, their parameters, and the hooks through which they reach memory. */
#ifndef PLAN_STEP_H
#define PLAN_STEP_H

#include "plan/fusion.h"

typedef struct {
  const char *name;
  int slot;
  Type type;
  bool vector;
} HookInput;

typedef struct {
  Buffer *buffer;
  Expr position, guard, value;
} Store;

/* A function of its inputs that works on `lanes` elements at once, numbered by the variable in SLOT_LANE. Its loads are
 * of buffers' memory. It makes its stores, or else gives its result. */
typedef struct {
  const char *name;
  int lanes;
  Vec(HookInput) inputs;
  Vec(Store) stores;
  int sum_count; /* its last inputs, which come as the array `sums` */
  Exprs sums;    /* if any, their new values */
  Expr result;
  bool staged; /* the result goes to 16 bytes of local memory instead, as halves or as bytes */
} Hook;

typedef struct {
  const char *name, *value;
} Parameter;

struct Step {
  Strings templates; /* the last has the function tile() */
  Vec(Parameter) parameters;
  Vec(Hook *) hooks;
  Arguments arguments;
  int64_t tiles, threads, local_memory, flops;

  /* At most this many turns in all the loops of one work-item that are not unrolled, and one more each time that it
   * leaves a loop. Some drivers limit them (loader/drivers.h). Templates for a CPU or for NVIDIA alone give none. */
  int64_t loop_turns;

  int phase; /* it may start once every earlier phase is over */
  bool prepare;
  bool begins;        /* its template has a begin(), which comes before tile() and reads only weights */
  bool communicates;  /* its work-items read what others have written to global memory */
  const Group *group; /* NULL in the Prepare stage */
  const char *config_id, *settings;
  Strings candidates;
};

/* Whether a kernel reaches two pooled buffers through one pointer. What it only reads gets a pointer of its own, which
 * lets a compiler load it early; but in a chain one step's result is the next one's operand. */
bool same_pool(const Unit *unit, Argument a, Argument b);

#endif
