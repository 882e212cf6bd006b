/* Where the same few kinds of step come again and again, as a transformer's layers do, a GPU's chain may have any
 * length. Its code has each kind once, and a table gives each step's kind and buffers; see codegen/long_chain.c. */
#ifndef SCHEDULE_LONG_CHAINS_H
#define SCHEDULE_LONG_CHAINS_H

#include "schedule/unit.h"

/* How many steps from `first` on make such a chain, or 0. Sets memory aside for its table. */
int count_long_chain(Memory *memory, const Steps *steps, int first);

/* Whether the model is mostly a stack of equal layers, none of whose products reaches the machine's stack_flops. */
bool is_stack_of_short_steps(const Fusion *fusion, const Machine *machine);

#endif
