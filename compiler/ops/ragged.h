#ifndef OPS_RAGGED_H
#define OPS_RAGGED_H

#include "ops/node.h"
#include "ops/recurrence.h"

/* For turns that carry nothing, and whose rows each have one axis of a length that the data decides. Each stack becomes
 * the concatenation of its rows along that axis, which goes into `axes`. */
void join_ragged_rows(const Node *n, const Recurrence *r, int *axes);

#endif
