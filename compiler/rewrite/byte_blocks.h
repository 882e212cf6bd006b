/* The one rewrite that changes results by more than their last bits, for whoever checks them against the evaluator. */
#ifndef REWRITE_BYTE_BLOCKS_H
#define REWRITE_BYTE_BLOCKS_H

#include "ir/graph.h"
#include "machine/machine.h"

/* Both take a graph as it was lowered. */
bool rounds_to_byte_blocks(const Graph *graph, const Machine *machine);
void round_to_byte_blocks(Graph *graph, const Machine *machine);

#endif
