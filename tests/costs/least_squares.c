#include "least_squares.h"

#include <math.h>

enum { MOST_ITERATIONS = 100 };

typedef struct {
  const LeastSquares *problem;
  double *residuals, *trial_residuals;
  double **jacobian; /* by unknown, then by residual */
  double **system;   /* the normal equations, each with its right-hand side at the end */
  double *trial;
} Solver;

static double **new_matrix(Context *ctx, int rows, int columns) {
  double **matrix = NEW_ARRAY(ctx, double *, rows);
  for (int i = 0; i < rows; i++) matrix[i] = NEW_ARRAY(ctx, double, columns);
  return matrix;
}

static double dot(const double *a, const double *b, int count) {
  double sum = 0;
  for (int i = 0; i < count; i++) sum += a[i] * b[i];
  return sum;
}

static double sum_of_squares(const LeastSquares *p, const double *x, double *residuals) {
  p->evaluate(p->user, x, residuals);
  return dot(residuals, residuals, p->residuals);
}

static void differentiate(const Solver *s, double *x) {
  const LeastSquares *p = s->problem;
  for (int i = 0; i < p->unknowns; i++) {
    double *row = s->jacobian[i], middle = x[i];
    x[i] = middle + p->difference;
    p->evaluate(p->user, x, row);
    x[i] = middle - p->difference;
    p->evaluate(p->user, x, s->trial_residuals);
    x[i] = middle;
    for (int k = 0; k < p->residuals; k++) row[k] = (row[k] - s->trial_residuals[k]) / (2 * p->difference);
  }
}

/* Gauss-Jordan elimination. The damped matrix is positive definite, so it needs no pivoting. */
static void propose_step(const Solver *s, const double *x, double damping) {
  int n = s->problem->unknowns, length = s->problem->residuals;
  double **a = s->system;
  for (int i = 0; i < n; i++) {
    for (int j = 0; j <= i; j++) a[i][j] = a[j][i] = dot(s->jacobian[i], s->jacobian[j], length);
    a[i][i] += damping;
    a[i][n] = -dot(s->jacobian[i], s->residuals, length);
  }
  for (int pivot = 0; pivot < n; pivot++) {
    for (int i = 0; i < n; i++) {
      if (i == pivot) continue;
      double factor = a[i][pivot] / a[pivot][pivot];
      for (int j = pivot; j <= n; j++) a[i][j] -= factor * a[pivot][j];
    }
  }
  for (int i = 0; i < n; i++) s->trial[i] = x[i] + a[i][n] / a[i][i];
}

/* Raises the damping, which shortens the step, until the sum falls. False if it never does. */
static bool take_step(const Solver *s, double *x, double *damping) {
  const double most_damping = 1e6, least_gain = 1e-6;
  const LeastSquares *p = s->problem;
  double before = sum_of_squares(p, x, s->residuals);
  differentiate(s, x);
  while (*damping < most_damping) {
    propose_step(s, x, *damping);
    if (sum_of_squares(p, s->trial, s->trial_residuals) < before * (1 - least_gain)) {
      memcpy(x, s->trial, (size_t)p->unknowns * sizeof *x);
      *damping /= 3;
      return true;
    }
    *damping *= 4;
  }
  return false;
}

void minimize(Context *ctx, const LeastSquares *problem, double *x) {
  Solver solver = {problem,
                   .residuals = NEW_ARRAY(ctx, double, problem->residuals),
                   .trial_residuals = NEW_ARRAY(ctx, double, problem->residuals),
                   .jacobian = new_matrix(ctx, problem->unknowns, problem->residuals),
                   .system = new_matrix(ctx, problem->unknowns, problem->unknowns + 1),
                   .trial = NEW_ARRAY(ctx, double, problem->unknowns)};
  double damping = 1;
  for (int i = 0; i < MOST_ITERATIONS; i++)
    if (!take_step(&solver, x, &damping)) return;
}
