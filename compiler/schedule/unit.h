/* Steps become launches. */
#ifndef SCHEDULE_UNIT_H
#define SCHEDULE_UNIT_H

#include "step/step.h"

/* Where a kernel finds the limit on a region's turns. */
typedef struct {
  const Region *region;
  Buffer *buffer;
} Limit;

/* One launch, in one dimension: `groups` groups of `group_size` work-items. */
typedef struct Unit {
  const char *name; /* an identifier, after what was fused into it */
  bool prepare;
  Steps steps;
  Region *region;    /* the innermost around the launch; or NULL */
  Region *loop;      /* one within that, whose turns its kernel takes; or NULL */
  Vec(Limit) limits; /* of those that have one, the innermost first */
  Buffer *queue;     /* with several steps or a loop, the counters that order the tiles; NULL if one group does all */
  Vec(struct Unit *) links; /* and, for reports, each step as a unit of its own */
  Buffer *overflows;        /* if a step is watched, a flag for each step */
  Buffer *any_overflow;     /* and the one that the plan's units share */
  Arguments arguments;      /* each buffer that it touches */
  Arguments signature;      /* its kernel's parameters */
  SizeArguments sizes;      /* which follow those */
  bool fixed_offsets;       /* its code has its buffers' offsets in their pools, which would be too many arguments */
  bool is_long;             /* a chain whose steps come from a table; see long_chains.h */
  int groups_a_core;        /* that its registers must leave room for; or 0 */
  Expr ranged_groups;       /* NULL where their count is fixed; else `groups` is the likely one */
  const Tier *tier;         /* NULL unless the plan has several */
  int64_t groups, group_size, local_memory;
  int64_t flops, bytes;      /* at the likely sizes, in all turns */
  int64_t loop_turns;        /* see Step */
  Vec(const Origin *) nodes; /* each once, in order */

  /* Those of its first step. */
  const char *config_id, *settings;
  Strings candidates;

  const char *kernel; /* these two are set by codegen/; units with equal code share a kernel */
  int program;
} Unit;

typedef Vec(Unit *) Units;

static inline bool is_lone_step(const Unit *unit) { return unit->steps.count == 1 && !unit->loop; }
static inline bool shares_its_kernel(const Unit *unit) { return unit->fixed_offsets && !unit->is_long; } /* on a CPU */

static inline bool runs_at_initial_sizes(const Unit *unit) {
  Expr only_if = is_lone_step(unit) ? unit->steps.at[0]->only_if : NULL;
  return (!only_if || only_if->samples[SAMPLE_MIDDLE]) && (!unit->tier || unit->tier->taken->samples[SAMPLE_MIDDLE]);
}

/* The Prepare stage and then the Run stage, each in order. Without `chains`, each unit has one step. */
Units form_units(Memory *memory, const Steps *steps, bool chains);

Expr bytes_moved(const Step *step, const Buffer *buffer);
int mark_lifetimes(const Memory *memory, const Units *units); /* of their buffers; returns the number of phases */

/* Once buffers have their places. A kernel takes each arena and block of weights once. */
void write_signature(const Memory *memory, Unit *unit);

int count_pointers_of(const Unit *unit); /* which start its signature */
int count_turns_of(const Unit *unit);    /* which end its parameters */

/* For chains that share kernels. Those of one get equally long signatures, with arguments that are not used. */
bool can_share_kernel(const Machine *machine, const Units *chains, const Unit *another);
void equalize_signatures(Context *ctx, const Units *chains);

/* Whether a kernel reaches two pooled buffers through one pointer. What it only reads gets a pointer of its own, which
 * lets a compiler load it early; but in a chain one step's result is the next one's operand. */
bool same_pool(const Unit *unit, Argument a, Argument b);

#endif
