/* The range of a sum whose terms move together, and so is less than theirs add up to. */
#ifndef IR_NARROWING_H
#define IR_NARROWING_H

#include "ir/index.h"

/* e, which is that sum, with the closest range that can be shown. */
Expr with_narrowed_range(const Sum *sum, Expr e);

/* Whether it has a product with a size, and terms of both signs. */
bool has_opposed_products(const Sum *sum);

/* Beyond this the arithmetic of bounds could wrap. */
static inline bool is_moderate(Expr index) { return index->lo > -MAX_ELEMENTS * 4 && index->hi < MAX_ELEMENTS * 4; }

#endif
