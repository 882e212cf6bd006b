/* The passes, a file each. Each changes tensors in place, and all but one keep what the outputs compute. */
#ifndef REWRITE_PASSES_H
#define REWRITE_PASSES_H

#include "ir/constants.h"
#include "ir/live.h"
#include "machine/machine.h"
#include "rewrite/byte_blocks.h"

void separate_outputs(Graph *graph);
void inline_scalars(Graph *graph);
void inline_positions(Graph *graph);
void factor_quantized_products(Graph *graph, const Machine *machine);
void fold_scales(Graph *graph);
void recognise_attention(Graph *graph, const Machine *machine);
void tie_tables(Graph *graph);
void merge_siblings(Graph *graph);
void spread_thin_products(Graph *graph, const Machine *machine);
void widen_few_channels(Graph *graph);
void spread_few_outputs(Graph *graph, const Machine *machine);
void copy_planar_images(Graph *graph, const Machine *machine);
void pad_ragged_channels(Graph *graph);
void split_long_reductions(Graph *graph, const Machine *machine);
void narrow_top_k(Graph *graph, const Machine *machine);
void move_maps_before_scatters(Graph *graph);
void share_concatenations(Graph *graph);
void sharpen_sensitive_values(Graph *graph);
void pair_gated_products(Graph *graph);

/* Of a contraction with a weight: the one axis that the weight alone depends on, if it is in whole vectors; else -1. */
int weight_axis(const Tensor *t);

/* The input with zeros up to `padded` and its channels last, kept in memory so. */
Tensor *channels_last_copy(Tensor *input, int channel_axis, const Shape *padded);

#endif
