/* Where the same few kinds of step come again and again, as a transformer's layers do, a GPU's chain may have any
 * length. Its code has each kind once, and a table gives each step's kind and buffers; see codegen/long_chain.c. */
#ifndef SCHEDULE_LONG_CHAINS_H
#define SCHEDULE_LONG_CHAINS_H

#include "schedule/unit.h"

/* How many steps from `first` on make such a chain, or 0. Sets memory aside for its table. */
int count_long_chain(Memory *memory, const Steps *steps, int first);

bool repeats_few_kinds(Context *ctx, const Unit *chain); /* as a stack of equal layers does */

/* A model that is mostly a stack of equal layers of fairly short steps is best as one such chain. This lets the machine
 * chain those steps, and tells their estimates how few groups will share them. */
void suit_stack_of_layers(const Fusion *fusion, Machine *machine);

#endif
