/* How large the values become, on one input, that precision.c has let be halves. */
#ifndef FUSE_HALF_PEAKS_H
#define FUSE_HALF_PEAKS_H

#include "fuse/fusion.h"

typedef struct {
  const Origin *origin; /* the node for which --keep-fp32 would leave the values in float */
  const char *tensor;   /* the model's name for its result; NULL where the values are its operands */
  double peak;          /* the largest finite magnitude */
} HalfPeak;

typedef Vec(HalfPeak) HalfPeaks;

/* Runs the host evaluator, so the graph's inputs must have their `data`. */
HalfPeaks measure_half_peaks(const Fusion *fusion);

#endif
