#include "driver/files.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bundle/output.h"

static bool is_stream(const char *path) {
  struct stat status;
  return !strcmp(path, "-") || !strncmp(path, "/dev/std", 8) || !strncmp(path, "/dev/fd/", 8) ||
         (!stat(path, &status) && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode));
}

static bool same_file(const char *a, const char *b) {
  struct stat x, y;
  return !strcmp(a, b) || (!stat(a, &x) && !stat(b, &y) && x.st_dev == y.st_dev && x.st_ino == y.st_ino);
}

void claim_destination(Context *ctx, const char *path, OnnxNames *taken) {
  if (!path || is_stream(path)) return;
  struct stat status;
  if (!stat(path, &status) && S_ISDIR(status.st_mode)) fail(ctx, "cannot write '%s': it is a folder", path);
  const char *slash = strrchr(path, '/'), *folder = format(ctx, "%.*s.", slash ? (int)(slash + 1 - path) : 0, path);
  if (access(folder, W_OK))
    fail(ctx, "cannot write '%s': %s", path, errno == ENOENT ? "its folder does not exist" : strerror(errno));
  for (int i = 0; i < taken->count; i++)
    if (same_file(path, taken->at[i])) fail(ctx, "will not write over '%s', which this command also uses", path);
  PUSH(ctx, *taken, path);
}

void write_file(const Text *text, const char *path) {
  if (!is_stream(path)) {
    output_file(text->ctx, path, text_string(text), (int64_t)text->length);
    return;
  }
  bool standard = !strcmp(path, "-");
  FILE *file = standard ? stdout : fopen(path, "ab");
  bool written = file && fwrite(text_string(text), 1, text->length, file) == text->length && !fflush(file);
  int cause = errno;
  if (file && !standard) (void)fclose(file);
  if (!written) fail(text->ctx, "cannot write '%s': %s", standard ? "standard output" : path, strerror(cause));
}

void make_folders(Context *ctx, const char *path) {
  for (const char *end = path; *end; end += strspn(end, "/")) {
    end += strcspn(end, "/");
    const char *folder = copy_string(ctx, path, (size_t)(end - path));
    if (*folder && mkdir(folder, 0777) && errno != EEXIST)
      fail(ctx, "cannot make the folder '%s': %s", folder, strerror(errno));
  }
}

bool read_file(Text *text, const char *path, size_t limit) {
  FILE *file = fopen(path, "rb");
  if (!file && errno == ENOENT) return false;
  if (!file) fail(text->ctx, "cannot open '%s': %s", path, strerror(errno));
  char chunk[1 << 14];
  for (size_t got; text->length <= limit && (got = fread(chunk, 1, sizeof chunk, file));) text_append(text, chunk, got);
  int error = ferror(file) ? errno : 0;
  (void)fclose(file);
  if (error) fail(text->ctx, "cannot read '%s': %s", path, strerror(error));
  if (text->length > limit) fail(text->ctx, "'%s' is larger than the limit of %zu bytes", path, limit);
  return true;
}
