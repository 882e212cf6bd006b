/* The map of variable slots. A variable is known by its slot alone, so every use of one is listed here. */
#ifndef IR_SLOTS_H
#define IR_SLOTS_H

#include "base/shape.h"

enum { MAX_GROUP_PASSES = 5, MAX_HOOK_SUMS = 16 };

enum {
  /* Indices. From slot 0 come a tensor's axes and then those that it sums or searches; or in a hook, its indices. */
  AXIS_SLOTS = 2 * MAX_RANK,
  SLOT_VECTOR = AXIS_SLOTS, /* a vector's number, while the planner tries a width */
  SLOT_PIXEL = SLOT_VECTOR, /* or earlier a pixel's, while a reduction is cut */
  SLOT_LANE,                /* the place in a vector */

  /* Values that a kernel supplies. */
  SLOT_RESULT,                                   /* of a group's root; or of each of its passes, in a row of slots */
  SLOT_OPERAND = SLOT_RESULT + MAX_GROUP_PASSES, /* the other operand of a hook that combines two values */
  SLOT_DOT,                                      /* an attention's product of query and key, in its score */
  SLOT_GUARD,                                    /* a load's guard, while the load is inlined */
  SLOT_SUMS,                                     /* the running sums of a hook, in a row of slots */
  SLOTS_IN_USE = SLOT_SUMS + MAX_HOOK_SUMS,

  MAX_SLOTS = 64,
};

_Static_assert(SLOTS_IN_USE <= MAX_SLOTS, "a set of slots is one word");

/* A set of slots, one bit each. */
typedef uint64_t Slots;

static inline Slots one_slot(int slot) { return (Slots)1 << slot; }
static inline Slots slots_below(int slot) { return one_slot(slot) - 1; }
static inline bool has_slot(Slots slots, int slot) { return slots >> slot & 1; }

#endif
