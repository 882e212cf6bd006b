/* Files that appear whole or not at all: bytes go to a temporary file beside the path, which a commit renames. */
#ifndef BUNDLE_OUTPUT_H
#define BUNDLE_OUTPUT_H

#include "base/context.h"

typedef struct {
  Context *ctx;
  const char *path;      /* as given */
  const char *resolved;  /* past any symbolic link */
  const char *temporary; /* NULL while the file has no name, and once it has its own */
  int fd;
} Output;

/* Where the system allows, the temporary file has no name before the commit, so even a killed process leaves nothing
 * behind. Elsewhere it is removed with the context. */
Output *output_open(Context *ctx, const char *path);

/* One that stays in memory, and is never committed. `name` is for messages. */
Output *output_open_in_memory(Context *ctx, const char *name);

/* Its first `size` bytes, mapped for as long as the context lives. */
const void *output_map(const Output *output, int64_t size);

void output_write(Output *output, int64_t offset, const void *data, int64_t size); /* a gap reads as zeros */
void output_commit(Output *output);

/* Opens, writes and commits. */
void output_file(Context *ctx, const char *path, const void *data, int64_t size);

#endif
