#ifndef PLAN_VERIFY_H
#define PLAN_VERIFY_H

#include "plan/plan.h"

/* Fails with an internal error where a plan reads what nothing wrote, leaves an output unwritten, gives one step two
 * buffers that overlap, or passes the machine's limits. */
void verify_plan(const Plan *plan);

#endif
