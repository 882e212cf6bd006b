#ifndef STEP_TIED_WEIGHTS_H
#define STEP_TIED_WEIGHTS_H

#include "step/planner.h"

/* Before any step is built: settles the layout of each matrix that is both looked up and multiplied by. */
void lay_out_tied_weights(Planner *p);

#endif
