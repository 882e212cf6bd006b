/* Rewrites of the graph before fusion. Each changes tensors in place, and keeps what the outputs compute. */
#ifndef PLAN_PASSES_H
#define PLAN_PASSES_H

#include "plan/axes.h"
#include "plan/plan.h"

/* What is computed at run time, each tensor after its operands, and the constants that those read. */
Tensors live_tensors(Graph *graph);

/* How many of those read each tensor, by id; an output counts as a reader. */
int *count_readers(Graph *graph, const Tensors *live);

void become_map(Tensor *t, Expr body);

/* A load of a new constant that holds e, with one axis for each of `axes` that e depends on. */
Expr tabulate(Expr e, const Axes *axes);

/* Whether a constant is smaller as a formula over its sources: a broadcast, a mask, a quantized weight. */
bool better_computed(Tensor *constant);

/* Whether e reads only constants that are worth storing. */
bool reads_only_weights(Expr e);

void separate_outputs(Graph *graph);
void inline_scalars(Graph *graph);
void factor_quantized_products(Graph *graph);
void widen_few_channels(Graph *graph, bool half);
void fold_scales(Graph *graph);
void split_long_reductions(Graph *graph);
void merge_siblings(Graph *graph);
void recognise_attention(Graph *graph);
void sharpen_sensitive_values(Graph *graph);

#endif
