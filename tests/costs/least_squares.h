/* Nonlinear least squares by Levenberg and Marquardt's method, with derivatives by central differences. */
#ifndef COSTS_LEAST_SQUARES_H
#define COSTS_LEAST_SQUARES_H

#include "base/context.h"

typedef struct {
  int unknowns, residuals;
  void (*evaluate)(const void *user, const double *x, double *residuals);
  const void *user;
  double difference; /* the step for derivatives */
} LeastSquares;

/* Moves x to a local minimum of the sum of the squared residuals. */
void minimize(Context *ctx, const LeastSquares *problem, double *x);

#endif
