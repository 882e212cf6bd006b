/* The inputs named on the command line, checked against the bundle before any driver starts. */
#ifndef CLI_INPUTS_H
#define CLI_INPUTS_H

#include "options.h"
#include "toolkit/tensor_file.h"

const gfb_graph *choose_graph(const Options *options, const gfb_bundle *bundle); /* by --graph */

/* One for each of the model's inputs, in its order; `data` is NULL for those not given. */
TensorFile *read_inputs(const Options *options, const gfb_bundle *bundle);

/* The shape set that agrees with --dim and with the inputs. With ranges, *sizes gets one for each dimension, for the
 * caller to free; else NULL. */
uint32_t choose_shape(const Options *options, const gfb_bundle *bundle, const TensorFile *inputs, int64_t **sizes);

void check_input_shapes(const gfb_runtime *runtime, const TensorFile *inputs); /* at its present sizes */
void require_inputs(const gfb_bundle *bundle, uint32_t shape, const TensorFile *inputs);

/* Fills in the missing ones, the same each time: floats and bytes are spread out, and wider integers and bools are 1,
 * which suits both indices and masks. */
void invent_inputs(const gfb_runtime *runtime, TensorFile *inputs);

TensorFile tensor_like(const gfb_tensor *port); /* zeroed */

#endif
