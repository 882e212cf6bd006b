/* A map that joins no group is inlined: each of its readers computes it again. */
#ifndef FUSE_INLINING_H
#define FUSE_INLINING_H

#include "fuse/fusion.h"

/* What computing one element again takes, its inlined operands included. */
typedef struct {
  int instructions, nodes, tensors_read;
  int64_t largest_read; /* the elements of the largest tensor that it reads, other than constants */
} InlineCost;

/* e with its inlined operands spelled out. A view that is a member, such as a GEMM's transposed result, is inlined too
 * unless it is `within` that group: the reader then loads the GEMM, and needs no second buffer. */
Expr expand_inlined(const Fusion *fusion, Expr e, const Group *within);

/* The last of the groups that e reads, through inlined maps; NULL if it reads none. */
Group *latest_group(const Fusion *fusion, Expr e);

/* `costs` holds those of the tensors before it, by id. */
InlineCost inline_cost(const Fusion *fusion, const InlineCost *costs, const Tensor *map);
bool is_view(const Tensor *map, InlineCost cost);
bool is_too_large_to_inline(InlineCost cost);

/* Whether a launch and a buffer cost less than computing its elements that many times in all. */
bool buffer_is_cheaper(const Tensor *map, InlineCost cost, double computations, int64_t step_cost);

Tensors tensors_loaded(const Exprs *loads); /* each once */

#endif
