/* State: an output that is the next run's input, and stays on the device. */
#ifndef OPS_STATE_H
#define OPS_STATE_H

#include "ops/lower.h"

/* NULL if the graph has no such port. */
Tensor *find_port(const Ports *ports, const char *name);

/* The output that changes the state; NULL if the graph leaves it as it is. */
Tensor *state_update(const Graph *graph, const State *state);

/* How `output` is `input` with a part put in, if just that part need be written; else NULL. */
const Splice *splice_in_place(Graph *graph, Tensor *input, Tensor *output);

/* Takes the states of the options out of the graph's inputs and outputs. */
void keep_states(Graph *graph, const OnnxModel *model, const LowerOptions *options);

Tensor *without_copies(Tensor *t);
bool is_append(const Splice *splice);

/* state_choices.c. Where an If gives the state's output, replaces that by one whose shape the loader knows, if it can.
 */
void resolve_state_choice(Graph *graph, const State *state);

#endif
