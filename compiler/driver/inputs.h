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

/* The sizes of the set's dimensions in a sample's files; where they say nothing, those of `otherwise`, or the initial
 * ones for NULL. NULL for a set without ranges. A size outside its range is left out, so that the file does not fit. */
const int64_t *sample_sizes(const Compilation *c, const ShapeSet *set, int sample, const int64_t *otherwise);

/* A graph from lower_at_sizes(); or if it has counts, the same with the sizes that those inputs give them. */
Graph *with_counts_settled(const Compilation *c, const ShapeSet *set, const int64_t *sizes, Graph *graph,
                           const void *const *inputs);

#endif
