/* The values that a graph's inputs take while it is measured or verified: the samples of --input, or made-up ones. */
#ifndef DRIVER_INPUTS_H
#define DRIVER_INPUTS_H

#include "driver/compilation.h"

/* The most files that --input gives for one input; 0 for none. Fails unless each has that many, or just one. */
int count_samples(const Compilation *c);

/* The elements of each of the graph's inputs in a sample, which are random where it has no file. Returns NULL, and
 * sets *misfit to the reason, where the files do not fit the graph. */
const void **sample_inputs(const Compilation *c, const Graph *graph, int sample, const char **misfit);

void feed_inputs(Graph *graph, const void *const *inputs); /* to the host evaluator */

#endif
