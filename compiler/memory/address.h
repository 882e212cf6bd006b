/* From loads of tensors to addresses in buffers, and how those addresses move. */
#ifndef MEMORY_ADDRESS_H
#define MEMORY_ADDRESS_H

#include "memory/buffers.h"

/* e with every load turned into one of memory. A new weight gets the layout that makes its lanes contiguous. */
Expr to_memory(Memory *memory, Expr e);

/* The address of the load, among those of the roots, that covers most of `space`; NULL where there is no load. */
Expr main_address(const Memory *memory, const Exprs *roots, const Axes *space);

/* How far an address moves, on average, for each step along an axis of `space`; infinity if it does not. */
double stride_along(Expr address, const Axes *space, Axis axis);

void sort_by_stride(Expr address, const Axes *space, Axes *axes); /* the largest first */

/* How many of e's loads are neither one element nor consecutive ones across the lanes of a vector along some axes. */
int count_gathers(const Memory *memory, Expr e, const Axes *along, int lanes);

/* The largest power of two that divides where each such vector starts; 0 unless its elements are consecutive. */
int64_t vector_alignment(Expr address, const Axes *along, int lanes);
int64_t load_alignment(const Memory *memory, Expr load, const Axes *along, int lanes); /* that of its address */

#endif
