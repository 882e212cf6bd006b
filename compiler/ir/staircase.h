/* Exporters round a size up in many ways, such as n + (7 - n % 7) % 7, and pad by halves of the difference. Index
 * algebra cannot see that this is (n + 6) / 7 * 7, and each such layer would nest the last one's formula in its own. */
#ifndef IR_STAIRCASE_H
#define IR_STAIRCASE_H

#include "ir/expr.h"

/* The size as (dimension + shift) / run * rise + base, if it always equals such a staircase; else as it is. */
Expr as_staircase(Expr size);

#endif
