/* The order in which tensors are computed. */
#ifndef IR_ORDER_H
#define IR_ORDER_H

#include "ir/graph.h"

/* Sorts a list in which each tensor follows its operands, and keeps that so. Those with fewer kernels on the longest
 * way to them come first, and the tensors of a region stay together. */
void sort_by_depth(Tensors *order);

#endif
