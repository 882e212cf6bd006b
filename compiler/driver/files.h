/* Writing files so that a failure loses nothing. */
#ifndef DRIVER_FILES_H
#define DRIVER_FILES_H

#include "base/text.h"
#include "onnx/model.h"

/* Fails now, and not after a long compilation, unless `path` can be written and is none of `taken`, which it joins.
 * Takes a NULL path. */
void claim_destination(Context *ctx, const char *path, OnnxNames *taken);

/* Through a temporary file beside it. A device or a pipe is written directly, and "-" is standard output. */
void write_file(const Text *text, const char *path);

void make_folders(Context *ctx, const char *path);

/* Returns false when there is no such file. */
bool read_file(Text *text, const char *path, size_t limit);

#endif
