/* The numbers in a family's estimate. A family lists them as X(name, usual value, unit and meaning); a machine's row
 * may replace some, and `./dev fit` finds them from measurements.
 *
 * Every estimate is the time of the whole step in cycles of one core, so that families can be compared. */
#ifndef FAMILY_COSTS_H
#define FAMILY_COSTS_H

#include <math.h>
#include <stddef.h>

enum { MAX_COST_TERMS = 32 };

typedef struct {
  const char *name;
  double value;
  const char *meaning;
} CostTerm;

#define COST_FIELD(name, value, meaning) double name;
#define COST_TERM(name, value, meaning) {#name, value, meaning},

/* Declares the type Costs and the array cost_terms, in one order. */
#define DEFINE_COSTS(LIST)                                                                                             \
  typedef struct {                                                                                                     \
    LIST(COST_FIELD)                                                                                                   \
  } Costs;                                                                                                             \
  _Static_assert(sizeof(Costs) <= MAX_COST_TERMS * sizeof(double), "too many terms");                                  \
  static const CostTerm cost_terms[] = {LIST(COST_TERM){NULL, 0, NULL}}

/* The time of two things that run side by side, when `exposed` of the shorter one is not hidden by the longer. */
static inline double overlapped(double a, double b, double exposed) { return fmax(a, b) + exposed * fmin(a, b); }

#endif
