/* The generator behind the random operators. */
#ifndef OPS_RANDOM_H
#define OPS_RANDOM_H

#include "ir/expr.h"

/* 64 bits, as two int32. */
typedef struct {
  Expr low, high;
} Words;

Words threefry(Words key, Words counter);

#endif
