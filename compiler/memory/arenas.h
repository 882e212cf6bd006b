/* Places buffers in arenas. */
#ifndef MEMORY_ARENAS_H
#define MEMORY_ARENAS_H

#include "memory/buffers.h"

typedef struct {
  BufferKind kind; /* SCRATCH, PREPARED or COUNTERS */
  int64_t bytes;
  uint64_t content; /* of prepared weights: arenas with the same one hold the same bytes. Else 0. */
} Arena;

typedef Vec(Arena) Arenas;

/* Buffers must have their lifetimes, which lie within `phases`. */
Arenas place_in_arenas(const Memory *memory, int phases);

int most_arenas(const Memory *memory); /* that the buffers so far can need, whatever their lifetimes */

int64_t peak_live_bytes(const Memory *memory, int phases); /* of scratch buffers */

#endif
