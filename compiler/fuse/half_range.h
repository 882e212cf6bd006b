/* What can be told, from the graph alone, of the values that a half would spoil. */
#ifndef FUSE_HALF_RANGE_H
#define FUSE_HALF_RANGE_H

#include "fuse/fusion.h"

#define LARGEST_HALF 65504.0

/* Of a value that was measured on a sample: other inputs may well give a few times as much. */
static inline bool nears_half_limit(double magnitude) { return magnitude > LARGEST_HALF / 4; }

typedef struct {
  /* A mask of -3.4e38 would become infinity, and 0 times that is NaN. So a huge constant, and whatever is made from it
   * before an exponential or a comparison tames it, must not even pass through a half. */
  bool beyond_range;

  /* A matrix of tiny numbers would be rounded to a few subnormal halves. So would what is made from it, until that is
   * added to an ordinary activation. */
  bool below_range;

  /* Squares, powers and exponentials soon leave the range of a half, and an epsilon is lost in one. An angle, the
   * operand of a logarithm and a number that becomes an integer need all their digits. Those must not be stored as
   * halves, though a contraction may still make them from halves. */
  bool needs_float;
} HalfRisk;

/* By tensor id. Reports the weights that overflow a half. */
HalfRisk *find_half_risks(const Fusion *fusion);

/* False where a float's form shows that any finite value of it fits a half: one that was a half, say, or is clamped. */
bool may_overflow_half(Expr e);

#endif
