/* While a decoder attends, the device's memory has little to do: all the steps that groups can hold have their weights.
 * So the stream that waits for an attention asks a part of the next stream's weight into the second cache. See
 * read_ahead() in kernels/gemm_stream.cl. */
#ifndef STEP_READ_AHEAD_H
#define STEP_READ_AHEAD_H

#include "step/planner.h"

void add_read_ahead(Planner *p); /* to those of its steps that gain by it */

#endif
