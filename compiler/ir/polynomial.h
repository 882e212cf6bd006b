/* Index algebra with sizes. A product with a size is multiplied out, so that an atom of a sum is `part * monomial`: the
 * part is no size, and the monomial is a product of sizes' atoms in the order of their ids. Equal polynomials are then
 * one node, and a division by a size cancels against a product with it as one by a constant does. */
#ifndef IR_POLYNOMIAL_H
#define IR_POLYNOMIAL_H

#include "ir/index.h"

Expr multiply_by_size(Expr x, Expr size);

/* Both floor. The caller may know that the quotient is at most `most`, wherever it matters. */
Expr divide_by_size(Expr x, Expr size, int64_t most);
Expr modulo_by_size(Expr x, Expr size);

Expr exact_quotient(Expr size, Expr divisor); /* of two sizes as polynomials, or NULL */

/* An index as the sum of its variables, each times a size, and an offset that is a size too. */
typedef struct {
  Expr variable, weight;
} Digit;

typedef struct {
  int count;
  Digit digits[MAX_TERMS];
  Expr offset;
} LinearIndex;

bool read_linear_index(Expr index, LinearIndex *linear); /* false if it has another form */

/* Puts one pair such as x / size * size + x % size together again, if the sum has any. */
bool join_sized_digit(Sum *sum);

/* What can be shown from the limits of the variables. */
bool always_negative(Expr index);
bool never_negative(Expr index);

#endif
