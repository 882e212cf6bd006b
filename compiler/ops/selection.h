/* Picking some elements of a row, where the data decides which and so how many. */
#ifndef OPS_SELECTION_H
#define OPS_SELECTION_H

#include "ops/node.h"

/* How many elements of each row are picked up to each one, itself included. `picked` is a bool over `shape`. */
Tensor *running_count(Shape shape, Expr picked);
Expr picked_in_row(Tensor *running, Coords row); /* all told; `row` lacks the last axis */

/* For each row, the places of its picked elements in order, and then zeros up to `length`. */
Tensor *picked_places(Tensor *running, Expr length);

/* The same for a single row, at just the length that it needs. */
Tensor *select_places(const Node *n, Tensor *running, Expr limit);

/* An element of a tensor of places, as an index into an axis of that size. */
Expr place_at(Tensor *places, Coords at, Expr size);

#endif
