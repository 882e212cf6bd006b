/* Tiers: no one list of launches suits both ends of a wide range of sizes, so a plan may have several. They share its
 * buffers. At any sizes the launches of one tier have groups, and those of the others have none. */
#ifndef PLAN_TIERS_H
#define PLAN_TIERS_H

#include "schedule/unit.h"
#include "step/planner.h"

typedef Vec(Tier) Tiers;

/* The smallest first. A plan that gains nothing by more has one, for all sizes. With `only_initial`, so has any plan:
 * it is made as the tier of the initial sizes would be. */
Tiers cut_into_tiers(const Fusion *fusion, const Machine *machine, bool only_initial);

void enter_tier(Planner *p, Tier *tier); /* for the steps that are built or scheduled next */

/* Of a planner that has the steps of the Prepare stage: its units, and then those of each tier. */
Units form_tiered_units(Planner *p, const Tiers *tiers, bool chains);

/* In place of mark_lifetimes(). Tiers differ in their phases, so time is told by the groups, which all take in order.
 */
int mark_tiered_lifetimes(const Memory *memory, const Units *units);

#endif
