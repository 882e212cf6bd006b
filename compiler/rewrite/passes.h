/* The passes, a file each. Each changes tensors in place, and keeps what the outputs compute. */
#ifndef REWRITE_PASSES_H
#define REWRITE_PASSES_H

#include "ir/constants.h"
#include "ir/live.h"

void separate_outputs(Graph *graph);
void inline_scalars(Graph *graph);
void factor_quantized_products(Graph *graph);
void fold_scales(Graph *graph);
void recognise_attention(Graph *graph);
void merge_siblings(Graph *graph);
void widen_few_channels(Graph *graph);
void split_long_reductions(Graph *graph);
void sharpen_sensitive_values(Graph *graph);

#endif
