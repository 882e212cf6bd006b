/* What recurrent layers, Scan and Loop share: turns that carry values on, and that each give a row of some results. */
#ifndef OPS_RECURRENCE_H
#define OPS_RECURRENCE_H

#include "ops/build.h"

typedef struct {
  Tensor *rows;   /* the result: [turns, ...] */
  bool backwards; /* the first turn gives the last row */
} Stack;

typedef struct {
  Expr turns; /* a size */

  /* Replaces each carried value by the next, and gives a row for each stack. */
  void (*take_turn)(void *user, Expr turn, Tensor **carried, Tensor **rows);
  void *user;

  int carried_count, stack_count;
  Tensor **carried; /* the first values, which become the last */
  Stack *stacks;
} Recurrence;

void unroll_turns(const Recurrence *r); /* of a fixed count */
void loop_over_turns(const Recurrence *r);

/* A few turns are better unrolled: their steps fuse with what is around them, and their first values fold. */
bool are_few_turns(Expr turns);
void take_turns(const Recurrence *r); /* in the better of the two ways */

static inline Expr turn_from_end(Expr turns, Expr turn) { return ix_add(ex_sub(turns, turn), -1); }

#endif
