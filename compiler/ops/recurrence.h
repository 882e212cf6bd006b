/* What recurrent layers, Scan and Loop share: turns that carry values on, and that each give a row of some results. */
#ifndef OPS_RECURRENCE_H
#define OPS_RECURRENCE_H

#include "ops/build.h"

enum { MAX_UNROLLED_TURNS = 1024 };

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

  /* For a loop that may end before `turns`, and then leaves the later rows unwritten. */
  Expr limit;      /* a value (ops/counted.h): the most turns, which becomes how many there were */
  Tensor *goes_on; /* a bool that take_turn may set: whether there is to be another */
} Recurrence;

static inline bool can_unroll(Expr turns) { return ex_is_const(turns) && turns->lo <= MAX_UNROLLED_TURNS; }

void unroll_turns(Recurrence *r); /* of a fixed count, which a constant `goes_on` may lower */
void loop_over_turns(Recurrence *r);
void take_turns(Recurrence *r); /* in the better of the two ways */

Tensor *stack_of(Tensor *const *rows, int count); /* along a new first axis; there is at least one */

static inline Expr turn_from_end(Expr turns, Expr turn) { return ix_add(ex_sub(turns, turn), -1); }

#endif
