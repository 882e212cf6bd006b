/* Fits the families' cost terms to timings. A launch is taken to last  overhead + estimate / clock. */
#ifndef COSTS_FIT_H
#define COSTS_FIT_H

#include "cases.h"

enum { MAX_FAMILIES = 64 };

typedef struct {
  double terms[MAX_FAMILIES][MAX_COST_TERMS]; /* in the order of `families` */
  double clock_hertz, overhead_seconds;
} CostModel;

int family_number(const Family *family);
double predicted_seconds(const CostModel *model, const Tiling *tiling);

/* The machine's present terms, with the clock and the overhead that suit them best. */
CostModel present_model(Context *ctx, const Machine *machine, const Cases *cases);

/* `pull` holds the terms to those of `start`: moving one by 10% must gain as much as removing an error of `pull` times
 * 10% from one config id. Terms that no timing depends on stay as they are. */
CostModel fit_model(Context *ctx, const CostModel *start, const Cases *cases, double pull);

#endif
