/* Which steps watch for a float that overflows as it becomes a half, and where they report one. That happens only in
 * hooks, as they store or stage, so a family has nothing to do for it. */
#ifndef PLAN_OVERFLOW_H
#define PLAN_OVERFLOW_H

#include "schedule/unit.h"

/* Whether a hook must watch the value as it stores it, or stages its result. */
bool store_may_overflow(const Store *store);
bool staging_may_overflow(const Hook *hook);

/* The nodes for which --keep-fp32 would spare the step those conversions, as "'a', 'b'". */
const char *overflowing_nodes(Context *ctx, const Step *step);

/* Sets Step.watched, and gives each unit that has such a step its flags. */
void add_overflow_flags(Memory *memory, const Units *units);

#endif
