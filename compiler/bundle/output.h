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

/* Without a commit, the temporary file is removed with the context. */
Output *output_open(Context *ctx, const char *path);

/* Where the system allows, this one has no name before the commit, so even a killed process leaves nothing behind. */
Output *output_open_nameless(Context *ctx, const char *path);

void output_write(Output *output, int64_t offset, const void *data, int64_t size); /* a gap reads as zeros */
void output_commit(Output *output);

/* Opens, writes and commits. */
void output_file(Context *ctx, const char *path, const void *data, int64_t size);

#endif
