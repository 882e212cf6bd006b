/* The discrete Fourier transform, as products with constant tables. */
#ifndef OPS_FOURIER_H
#define OPS_FOURIER_H

#include "ops/build.h"

/* The last axis of a complex tensor holds these parts. A real one has only the first. */
enum { REAL, IMAGINARY, COMPLEX_PARTS };

typedef struct {
  bool inverse; /* which only turns the other way, and does not divide by the length */
  Expr bins;    /* how many to keep, from the first */
  int parts;    /* likewise */
} Spectrum;

/* From [rows, length, parts] of float32 or float64 to [rows, bins, parts]. The length may be ranged. */
Tensor *fourier_transform(Tensor *x, Spectrum wanted);

#endif
