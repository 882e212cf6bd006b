/* Computes the bytes of weights as the bundle stores them. */
#ifndef MEMORY_PACKING_H
#define MEMORY_PACKING_H

#include "base/stream.h"
#include "memory/weights.h"

Tensor *packed_weight(const Buffer *buffer); /* a constant of the buffer's type, in its layout */

ByteSource deferred_weights(const Weights *weights); /* those without `data`, by their place in `stored` */

#endif
