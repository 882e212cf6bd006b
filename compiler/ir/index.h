/* Index algebra. An index is kept as a sum of atoms times constants, in one order, so that equal sums are one node and
 * the divisions of a reshape cancel against the products of the next. */
#ifndef IR_INDEX_H
#define IR_INDEX_H

#include "ir/expr.h"

enum { MAX_TERMS = 128 };

typedef struct {
  Expr atom; /* anything but a sum, a constant, or a product with one */
  int64_t factor;
} Term;

typedef struct {
  Graph *graph;
  int count;
  int64_t constant;
  Term terms[MAX_TERMS];
} Sum;

void sum_of(Sum *sum, Expr index);
void sum_add(Sum *sum, Expr index, int64_t factor);
Expr sum_expr(Sum *sum);

int64_t gcd(int64_t a, int64_t b);

/* The simplified form of an operator on indices, or NULL where index algebra has nothing to say. */
Expr index_binary(Op op, Expr a, Expr b);

/* Whether the index moves by a constant, *stride, with each step of the variable in `slot`. */
bool index_stride(Expr index, int slot, int64_t *stride);

/* The largest power of two, up to 1024, that divides all its values. */
int64_t index_alignment(Expr index);

#endif
