/* Lowering with sizes that the data decides (ir/counts.h). A *value* here is an index without variables: a size if it
 * can be, and else an expression with loads. */
#ifndef OPS_COUNTED_H
#define OPS_COUNTED_H

#include "ops/node.h"

/* The elements of an operand as values. size_operand() and its kin give them as sizes. */
Expr value_operand(const Node *n, Tensor *t, const char *role);
Sizes value_operands(const Node *n, Tensor *t, const char *role);
Sizes values_or_attr(const Node *n, int input, const char *name);
Sizes shape_values(const Node *n, Tensor *t, const char *role); /* no more than a shape has */

/* A value as a size, which is a count unless it folds. A run then fails if it is below `least`, or past its bound.
 * `limit` is the size that an operand keeps it within; with NULL, it is sought in the value's arithmetic, and then in
 * --bound. `role` is for the message that asks for that. */
Expr counted_size(const Node *n, Expr value, int64_t least, Expr limit, const char *role);
Sizes counted_sizes(const Node *n, Sizes values, int64_t least, Expr limit, const char *role);

/* The same for a size within a lowering, from 0 to its limit, to which --bound does not apply. */
Expr counted_within(const Node *n, Expr value, Expr limit);

int64_t given_bound(const Node *n); /* by --bound, for this node or else for all; or -1 */
int64_t own_bound(const Node *n);   /* only the first */
_Noreturn void ask_for_bound(const Node *n, Tensor *value, const char *role);

void forget_sample_values(Graph *graph); /* once it is lowered with LowerOptions.samples */

const char *advice_on_input(Tensor *t); /* "the input 'x'; fix that with --const x=VALUE", for one that it reads */

#endif
