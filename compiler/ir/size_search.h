/* Finds values of the dimensions that meet a graph's demands. Values are listed as the dimensions are. */
#ifndef IR_SIZE_SEARCH_H
#define IR_SIZE_SEARCH_H

#include "ir/sizes.h"

const Demand *first_unmet_demand(const Graph *graph, const int64_t *values); /* NULL if there is none */

/* As near to those of a SAMPLE_ as the search finds any; or NULL. */
const int64_t *find_dimension_values(const Graph *graph, int sample);

/* By the demands on that dimension alone. It is the start of its range unless a later one is found, before the end. */
LeastSize find_least_size(const Graph *graph, int dimension);

/* Those that a runtime starts with. Fails, naming a node, if the search finds none. */
const int64_t *usual_dimension_values(const Graph *graph);

#endif
