/* How good a cost model is, and its rows for machine/table.c. */
#ifndef COSTS_REPORT_H
#define COSTS_REPORT_H

#include "fit.h"

/* Sums over config ids. Regret is the time of the timed tiling with the least estimate, over the best time. */
typedef struct {
  int cases;
  double squared_error; /* of the logarithm of time */
  double log_regret, worst_regret;
  double chosen_seconds, best_seconds; /* of all uses */
  int untimed;                         /* ids for which a tiling that was not timed has a lower estimate still */
} Score;

void add_to_score(Score *score, const CostModel *model, const Case *c);

/* Fits, and prints the scores and the rows. */
void report_fit(Text *out, const Machine *machine, const Cases *cases, double pull);

#endif
