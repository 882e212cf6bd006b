/* A GEMM's factor as rows that lie evenly apart in one buffer, so that a copy engine can fetch it without a hook. */
#ifndef STEP_MATRIX_H
#define STEP_MATRIX_H

#include "step/gemm.h"

typedef struct {
  Buffer *buffer;        /* NULL where the factor is no such matrix */
  int64_t offset, pitch; /* in bytes: of the first row, and between rows; each runs along K */
} Matrix;

Matrix matrix_of_a(Planner *p, const Gemm *gemm);
Matrix matrix_of_b(Planner *p, const Gemm *gemm, const Buffer *packed); /* that of a weight, or NULL */

/* Puts the axes of M in the order in which A has them, if that makes it such a matrix. */
void order_rows_as_they_lie(Planner *p, Gemm *gemm);

#endif
