/* A sort on a GPU whose elements have keys of 32 bits, and kernels/ranks.cl, which gives those their ranks. */
#ifndef STEP_RANKING_H
#define STEP_RANKING_H

#include "step/work.h"

typedef struct {
  const Machine *machine;
  Expr rows, length, kept;
  int lanes;     /* of a load; they divide the length */
  bool is_short; /* a row suits one work-item, and what it keeps fits in registers */
} Ranking;

const Ranking *ranking_of(Planner *p, const Work *work);             /* NULL for other work */
const char *describe_ranking(const Planner *p, const void *ranking); /* for a config id */

/* The template and its hook, store(row, column, place), LENGTH and KEPT. */
void add_ranks(Planner *p, Step *step, const Ranking *q);

int64_t count_network_passes(int64_t length); /* of a bitonic sort */

#endif
