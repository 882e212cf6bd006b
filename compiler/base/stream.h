/* Bytes that are handed over a piece at a time, so that they need never be in memory together. */
#ifndef BASE_STREAM_H
#define BASE_STREAM_H

#include <stdint.h>

/* Takes the next piece, which lasts only until it returns. */
typedef struct {
  void (*take)(void *user, const void *piece, int64_t bytes);
  void *user;
} ByteSink;

/* Makes any of a numbered list of things on demand. */
typedef struct {
  void (*make)(const void *user, int index, ByteSink sink);
  const void *user;
} ByteSource;

#endif
