/* Sizes that the data decides. A count is a leaf of size expressions, as a dimension is, so shapes, guards and demands
 * treat the two alike. But its value is a tensor, which only the device knows, and only partway through a run.
 *
 * So a run has levels. A tensor that mentions a count is of a later level than that count's value, and between two
 * levels one step works out the sizes that the next one needs (plan/size_tables.c). */
#ifndef IR_COUNTS_H
#define IR_COUNTS_H

#include "ir/sizes.h"

/* `value` is an index without variables. A run fails unless it is from `least` to limit->hi. Returns the leaf. */
Expr add_count(Expr value, int64_t least, Expr limit);

/* What add_count() would store: an int64 that is `least` in a run that does not take the branch at hand. */
Expr count_in_any_run(Expr value, int64_t least);

typedef enum { COUNTS_AT_LEAST, COUNTS_AT_LIMITS, COUNTS_AT_BOUNDS } CountsAt;
Expr with_counts_at(Expr e, CountsAt where);

bool shape_is_counted(const Shape *shape);

/* By id, for those of `order`, which starts with what the counts need, as graph_needed() does. Sets the counts' too. */
int *find_levels(Graph *graph, const Tensors *order);
void sort_by_level(Tensors *order, const int *levels); /* keeps the order within each */
int level_of_counts(Expr e); /* after that: the first level at which all those in e are known */
int last_level(const Graph *graph);

#endif
