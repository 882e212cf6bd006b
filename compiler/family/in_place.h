/* A GEMM's A as a kernel can read it without a copy. */
#ifndef FAMILY_IN_PLACE_H
#define FAMILY_IN_PLACE_H

#include "step/gemm.h"

/* Each row of A is some runs of consecutive elements in one buffer: one for a matrix, and for a convolution the
 * channels at each tap. A run that is padding lies nowhere, and has one value throughout. */
typedef struct {
  Expr load; /* of the tensor; NULL where A is not so */
  Expr padding;
  Axes runs, run; /* together they are K */
  bool even;      /* a row is one run that is never padding, `stride` elements after the row before it */
  int64_t stride;
  int64_t row_bytes; /* from most rows to the next */
  int64_t alignment; /* a power of two that divides the place of every run, in elements */
  bool fits_int;     /* every place does; else it is even, and the hook below is of no use */
} InPlace;

InPlace find_in_place(Planner *p, const Gemm *gemm, Type element);

/* Defines A_MEMORY, and the hook place_a(batch, m, run): where the runs of `lanes` rows from m start in it, or -1 for
 * padding. If there is any, it defines A_PADDING too, which holds one such run. */
void add_place_hook(Planner *p, Step *step, const Gemm *gemm, const InPlace *a, int lanes);

#endif
