/* Files that are read in place, as a model's weights are. Their pages come in when touched, and are given back as the
 * work moves on, so a model needs little memory however large it is. */
#ifndef BASE_MAPPING_H
#define BASE_MAPPING_H

#include "base/context.h"

enum { WORTH_MAPPING = 1 << 17 }; /* bytes; anything smaller is copied */

/* A tensor in a file may start at any byte. */
typedef float UnalignedFloat __attribute__((aligned(1)));

/* For as long as the context lives. Returns NULL where the file cannot be mapped, and must be read instead. */
const void *map_file(Context *ctx, const char *path, int64_t size);

/* Tells of so many bytes that were read, and may lie in such a file. Now and then, that gives all their pages back. */
void note_bytes_read(Context *ctx, int64_t bytes);

/* The context's list of them. */
typedef struct {
  struct Mapping *newest;
  int64_t bytes_read; /* since pages were last given back */
} Mappings;

Mappings *context_mappings(Context *ctx);

#endif
