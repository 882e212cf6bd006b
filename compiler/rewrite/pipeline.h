/* Rewrites of the graph before fusion. */
#ifndef REWRITE_PIPELINE_H
#define REWRITE_PIPELINE_H

#include "base/text.h"
#include "ir/graph.h"
#include "machine/machine.h"

/* `log`, which may be NULL, gets the graph after each pass that changed it. */
void rewrite_graph(Graph *graph, const Machine *machine, Text *log);

#endif
