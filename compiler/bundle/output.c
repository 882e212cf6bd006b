#define _XOPEN_SOURCE 700 /* realpath */
#include "bundle/output.h"

#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void discard(void *resource) {
  Output *output = resource;
  if (output->fd >= 0) close(output->fd);
  if (output->temporary) unlink(output->temporary);
  output->fd = -1;
  output->temporary = NULL;
}

static _Noreturn void fail_output(Output *output) {
  int cause = errno;
  discard(output);
  fail(output->ctx, "cannot write %s: %s", output->path, strerror(cause));
}

/* A rename would replace a link or a device, where the user means what lies behind it. */
static const char *resolve(Context *ctx, const char *path) {
  struct stat status;
  char resolved[PATH_MAX];
  if (stat(path, &status)) return path;
  if (!S_ISREG(status.st_mode))
    fail(ctx, "cannot write %s: it is %s", path, S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
  return realpath(path, resolved) ? format(ctx, "%s", resolved) : path;
}

Output *output_open(Context *ctx, const char *path) {
  Output *output = NEW(ctx, Output);
  *output = (Output){ctx, path, resolve(ctx, path), NULL, -1};
  context_defer(ctx, discard, output);
  const char *slash = strrchr(output->resolved, '/');
  int folder = slash ? (int)(slash + 1 - output->resolved) : 0;
  for (int attempt = 0; !output->temporary; attempt++) {
    const char *name = format(ctx, "%.*s.gpufusec-%ld-%d.tmp", folder, output->resolved, (long)getpid(), attempt);
    output->fd = open(name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (output->fd < 0 && errno != EEXIST) fail_output(output);
    if (output->fd >= 0) output->temporary = name;
  }
  return output;
}

void output_write(Output *output, int64_t offset, const void *data, int64_t size) {
  for (int64_t done = 0; done < size;) {
    ssize_t count = pwrite(output->fd, (const char *)data + done, (size_t)(size - done), offset + done);
    if (count < 0 && errno != EINTR) fail_output(output);
    if (count > 0) done += count;
  }
}

void output_commit(Output *output) {
  if (fsync(output->fd) && errno != EINVAL) fail_output(output);
  int closed = close(output->fd);
  output->fd = -1;
  if (closed || rename(output->temporary, output->resolved)) fail_output(output);
  output->temporary = NULL;
}

void output_file(Context *ctx, const char *path, const void *data, int64_t size) {
  Output *output = output_open(ctx, path);
  output_write(output, 0, data, size);
  output_commit(output);
}
