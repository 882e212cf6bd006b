/* Launches that lie in loops and branches. */
#ifndef SCHEDULE_REPEATS_H
#define SCHEDULE_REPEATS_H

#include "ir/region.h"
#include "schedule/unit.h"

/* The launches of one region, from `first` to before `end`. */
typedef struct {
  const Region *region;
  int first, end;
} RegionSpan;

typedef Vec(RegionSpan) RegionSpans;

RegionSpans region_spans(Context *ctx,
                         const Units *units); /* by their first launches, and the outer before the inner */

/* Whether the loader counts its turns, and passes them to its kernels. */
static inline bool is_repeated(const Region *region) { return !ex_is(region->turns, 1); }

int64_t likely_turns(const Region *region); /* in a whole run; 1 for NULL */

void add_limits(const Memory *memory, Unit *unit); /* of the regions around it, as its arguments */

/* A buffer that lives outside a region too must last through all of it. */
void widen_lifetimes(const Memory *memory, const Units *units);

#endif
