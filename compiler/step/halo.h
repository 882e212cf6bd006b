/* A convolution's padded input as one run of places, in which a row of the GEMM has a place and a tap an offset from
 * that. So a block of rows needs one stretch of it: its own places, and the halo that follows them. */
#ifndef STEP_HALO_H
#define STEP_HALO_H

#include "step/gemm.h"

/* How a window slides along one axis of the rows. One of the stride and the dilation is 1. */
typedef struct {
  Axis taps; /* with no slot, where it does not */
  int64_t stride, dilation;
} Slide;

typedef struct {
  const Gemm *gemm;
  Axes taps, channels; /* which make K */
  Axes places;         /* the axes of the rows, as long as the input is along each */
  Slide slides[AXIS_SLOTS];
} Halo;

/* NULL unless the GEMM is such a convolution, at fixed sizes and with its channels last. */
const Halo *halo_of(Planner *p, const Gemm *gemm);

int64_t longest_stretch(const Halo *halo, int64_t rows); /* of the blocks of so many rows */

/* place_of(m), offset_of(tap), and load_a(batch, place, channel) with its lanes along the channels; that is returned.
 */
Hook *add_halo_hooks(Planner *p, Step *step, const Halo *halo, int lanes);

#endif
