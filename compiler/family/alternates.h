/* A CPU's blocks shrink with ranged sizes, but their method and their tiles of registers stay. Winograd's method, or a
 * tall tile, wastes most of its time on a few rows. So a step may get an alternate: a second one for the same work,
 * which takes the small sizes. At any sizes one of the two has no tiles. */
#ifndef FAMILY_ALTERNATES_H
#define FAMILY_ALTERNATES_H

#include "family/family.h"

/* Where one is worth its code, after the step that was just built with that tiling. It never takes the usual sizes. */
void add_alternate(Planner *p, const Work *work, Step *step, const Tiling *chosen);

#endif
