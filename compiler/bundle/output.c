#define _GNU_SOURCE /* O_TMPFILE, memfd_create and realpath */
#include "bundle/output.h"

#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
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

/* With its final slash. */
static const char *folder_of(const Output *output) {
  const char *slash = strrchr(output->resolved, '/');
  return slash ? copy_string(output->ctx, output->resolved, (size_t)(slash + 1 - output->resolved)) : "./";
}

static int open_nameless(const char *folder) {
#ifdef O_TMPFILE
  if (!access("/proc/self/fd", X_OK)) return open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
#endif
  (void)folder;
  return -1;
}

/* Gives the nameless file a temporary name, or makes a file with one if there is none yet. */
static void take_temporary_name(Output *output) {
  const char *nameless = output->fd >= 0 ? format(output->ctx, "/proc/self/fd/%d", output->fd) : NULL;
  for (int attempt = 0; !output->temporary; attempt++) {
    const char *name = format(output->ctx, "%s.gpufusec-%ld-%d.tmp", folder_of(output), (long)getpid(), attempt);
    if (!nameless) output->fd = open(name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (nameless ? !linkat(AT_FDCWD, nameless, AT_FDCWD, name, AT_SYMLINK_FOLLOW) : output->fd >= 0)
      output->temporary = name;
    else if (errno != EEXIST)
      fail_output(output);
  }
}

Output *output_open(Context *ctx, const char *path) {
  Output *output = NEW(ctx, Output);
  *output = (Output){ctx, path, resolve(ctx, path), NULL, -1};
  context_defer(ctx, discard, output);
  output->fd = open_nameless(folder_of(output));
  if (output->fd < 0) take_temporary_name(output);
  return output;
}

Output *output_open_in_memory(Context *ctx, const char *name) {
  Output *output = NEW(ctx, Output);
  *output = (Output){ctx, name, name, NULL, memfd_create("gpufusec", MFD_CLOEXEC)};
  if (output->fd < 0) fail_output(output);
  context_defer(ctx, discard, output);
  return output;
}

typedef struct {
  void *start;
  size_t size;
} Mapping;

static void unmap(void *mapping) { munmap(((Mapping *)mapping)->start, ((Mapping *)mapping)->size); }

const void *output_map(const Output *output, int64_t size) {
  Mapping *mapping = NEW(output->ctx, Mapping);
  *mapping = (Mapping){mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, output->fd, 0), (size_t)size};
  if (mapping->start == MAP_FAILED) fail(output->ctx, "cannot map %s: %s", output->path, strerror(errno));
  context_defer(output->ctx, unmap, mapping);
  return mapping->start;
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
  take_temporary_name(output);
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
