/* PTX as a list of functions and the lines between them. */
#ifndef TOOLCHAIN_PTX_TEXT_H
#define TOOLCHAIN_PTX_TEXT_H

#include <string.h>

#include "base/containers.h"
#include "base/text.h"

/* A function, or what lies between two. */
typedef struct {
  const char *text;
  const char *name; /* NULL unless it is a function with a body */
  bool entry;
} PtxPiece;

typedef Vec(PtxPiece) Pieces;

static inline bool starts_with(const char *text, const char *prefix) { return !strncmp(text, prefix, strlen(prefix)); }

static inline const char *next_line(const char *line) {
  line += strcspn(line, "\n");
  return line + (*line == '\n');
}

Pieces split_ptx(Context *ctx, const char *ptx);
const PtxPiece *find_entry(const Pieces *pieces, const char *name); /* NULL when absent */

#endif
