/* Every family that applies to a work lists its valid tilings, each with an estimate of its time. */
#ifndef FAMILY_TILINGS_H
#define FAMILY_TILINGS_H

#include "family/family.h"

enum { UNNOTICED_CYCLES = 5000 }; /* a step is never over sooner, so less than this decides nothing */

/* Fills `valid`, the cheapest first. Returns the config id without its machine. */
const char *list_all_tilings(Planner *p, const Work *work, Tilings *valid);

double cycles_at(const Planner *p, const Tiling *tiling, int sample); /* at one sample of ranged sizes */

void build_step(Planner *p, Step *step, const Work *work, const Tiling *tiling); /* and adds it to the plan */

#endif
