/* Weights are known by their contents, and each is stored once. The first step that uses one on a machine chooses its
 * layout, and every later step and set of shapes reads that. Only another machine may want another layout, which the
 * Prepare stage then makes from the stored one. */
#ifndef MEMORY_WEIGHTS_H
#define MEMORY_WEIGHTS_H

#include "memory/buffers.h"

typedef struct {
  Tensor *packed;
  const void *data; /* its elements; or NULL until the bundle is written (packing.h) */
  int64_t bytes;
  int block; /* those of one block lie in one buffer */
  int64_t offset;
} StoredWeight;

/* One for all the plans of a bundle, zeroed at first. */
typedef struct Weights {
  bool defers; /* nothing runs on the weights, so the large ones need not be packed and kept */
  Vec(StoredWeight) stored;
  Vec(int64_t) block_bytes;
  Map by_content; /* from a key to where it is stored, and in what layout */
  Map layouts;    /* from a machine's name and a key to the layout that it uses */
} Weights;

/* What a weight's buffer holds. */
typedef struct Weight {
  Tensor *constant;
  const char *key; /* of its contents and type */
  bool claimed;
  const Buffer *source; /* of a prepared copy */
} Weight;

/* The constant's buffer, in the layout that it has on this machine, or else in the wanted one. Until a step claims the
 * buffer it is only an offer, so that families may look at weights before one of them is chosen. */
Buffer *weight_buffer(Memory *memory, Tensor *constant, Type type, const Layout *wanted);

const Layout *weight_layout_in_use(Memory *memory, Tensor *constant, Type type); /* NULL if it has none yet */
void settle_layout(Memory *memory, Tensor *constant, Type type, Layout layout);  /* unless it has one */

void claim_weight(Memory *memory, Buffer *buffer);
void drop_unclaimed_weights(Memory *memory);

/* What a prepared copy holds, at the variables of its shape. */
Expr prepared_element(const Buffer *buffer);

#endif
