/* Where a launch costs as much as a small layer, consecutive short steps form a chain that shares one. Its groups draw
 * tiles from a queue, in order, and each waits until the tiles of all earlier phases are done. */
#ifndef SCHEDULE_CHAINS_H
#define SCHEDULE_CHAINS_H

#include "schedule/unit.h"

enum { QUEUE_ROW = 128 }; /* the counters in a row of a GPU's queue, so that its two lie in different cache lines */
enum { FEWEST_GROUPS_A_CORE = 2 }; /* of a GPU's chain; the limit on a link's local memory leaves room for them */
enum { SIZES_A_POINTER = 2 };

int count_slices(const Machine *machine); /* into which a CPU's chain deals each step's tiles */
int64_t count_waits(const Unit *chain);   /* how many times its usual patience a group has there */

bool can_be_link(const Machine *machine, const Step *step);
bool chain_has_room(const Machine *machine, const Unit *chain, const Step *step, int arenas); /* the most of the plan */

/* Whether the step must wait for the chain's last phase, or may be a part of it. */
bool depends_on_last_phase(const Unit *chain, const Step *step);

/* Sets how many groups run it, and gives it its queue. */
void finish_chain(Memory *memory, Unit *chain);

#endif
