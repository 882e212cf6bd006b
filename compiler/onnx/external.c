/* Tensors whose bytes lie in another file. A model may name only files in its own folder or below. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/mapping.h"
#include "onnx/reader.h"

static const char *entry(const Properties *entries, const char *key) {
  for (int i = entries->count - 1; i >= 0; i--)
    if (!strcmp(entries->at[i].key, key)) return entries->at[i].value;
  return NULL;
}

static int64_t number(const Reader *r, const char *at, const OnnxTensor *t, const char *text, int64_t absent) {
  if (!text) return absent;
  char *end;
  errno = 0;
  long long value = strtoll(text, &end, 10);
  if (errno || end == text || *end || value < 0)
    reader_fail(r, at, "tensor '%s' gives '%s' as an offset or length of external data", t->name, text);
  return value;
}

/* With its last slash, or "". */
static const char *folder_of(Context *ctx, const char *path) {
  const char *slash = strrchr(path, '/');
  return copy_string(ctx, path, slash ? (size_t)(slash + 1 - path) : 0);
}

static bool climbs(const char *location) {
  int depth = 0;
  for (const char *part = location; *part && depth >= 0; part += strspn(part, "/")) {
    size_t length = strcspn(part, "/");
    if (length > 2 || strncmp(part, "..", length) != 0)
      depth++;
    else if (length == 2)
      depth--;
    part += length;
  }
  return depth < 0 || location[0] == '/';
}

static bool lies_under(const char *file, const char *folder) {
  size_t length = strlen(folder);
  while (length && folder[length - 1] == '/') length--;
  return !strncmp(file, folder, length) && file[length] == '/';
}

/* Links may also lead to where the model's own link leads, as in a download cache that links each file to a store. */
static bool stays_with_model(const Reader *r, const char *real_file) {
  char real[PATH_MAX];
  if (realpath(format(r->ctx, "%s.", folder_of(r->ctx, r->path)), real) && lies_under(real_file, real)) return true;
  return realpath(r->path, real) && lies_under(real_file, folder_of(r->ctx, real));
}

/* A small tensor would find enough bytes in a pointer or a page that came in the weights' place. Returns its size. */
static int64_t check_file(const Reader *r, const char *at, const OnnxTensor *t, const char *path) {
  struct stat status;
  if (stat(path, &status) || !S_ISREG(status.st_mode))
    reader_fail(r, at, "'%s', the external data of tensor '%s', is not a regular file", path, t->name);
  char start[SIGNATURE_BYTES];
  const char *what = failed_download(start, read_signature(path, start));
  if (what) reader_fail(r, at, "'%s', the external data of tensor '%s', is %s", path, t->name, what);
  return status.st_size;
}

typedef struct {
  const char *path;
  int64_t size;
  const char *mapped; /* or NULL */
} File;

static const File *resolve(Reader *r, const char *at, const OnnxTensor *t, const char *location) {
  File *file = map_get_string(&r->files, location);
  if (file) return file;
  const char *path = format(r->ctx, "%s%s", folder_of(r->ctx, r->path), location);
  char real[PATH_MAX];
  if (!climbs(location) && !realpath(path, real))
    reader_fail(r, at, "cannot open '%s', the external data of tensor '%s': %s; it must lie beside the model's file",
                path, t->name, strerror(errno));
  if (climbs(location) || !stays_with_model(r, real))
    reader_fail(r, at, "tensor '%s' has its external data in '%s', outside the model's folder", t->name, location);
  file = KEEP(r->ctx, File, path, .size = check_file(r, at, t, path));
  if (file->size >= WORTH_MAPPING) file->mapped = map_file(r->ctx, path, file->size);
  map_put_string(r->ctx, &r->files, location, file);
  PUSH(r->ctx, r->model->files, path);
  return file;
}

static bool read_range(const char *path, char *data, int64_t offset, int64_t bytes) {
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  int64_t done = 0;
  errno = EIO;
  for (ssize_t got = 1; done < bytes && got > 0; done += got)
    got = pread(file, data + done, (size_t)(bytes - done), offset + done);
  close(file);
  return done == bytes;
}

void read_external(Reader *r, const char *at, OnnxTensor *t, const Properties *entries) {
  const char *location = entry(entries, "location");
  if (!location || !*location) reader_fail(r, at, "tensor '%s' has external data with no location", t->name);
  int64_t offset = number(r, at, t, entry(entries, "offset"), 0);
  int64_t length = number(r, at, t, entry(entries, "length"), t->bytes);
  if (length != t->bytes)
    reader_fail(r, at, "tensor '%s' needs %lld bytes, but its external data has %lld", t->name, (long long)t->bytes,
                (long long)length);
  const File *file = resolve(r, at, t, location);
  if (offset > file->size - length)
    reader_fail(r, at, "'%s' is truncated: it has %lld bytes, and tensor '%s' needs %lld from offset %lld", file->path,
                (long long)file->size, t->name, (long long)length, (long long)offset);
  bool stays = file->mapped && can_stay_in_file(t);
  char *copy = stays ? NULL : allocate_block(r->ctx, length);
  if (copy && !read_range(file->path, copy, offset, length))
    reader_fail(r, at, "cannot read '%s': %s", file->path, strerror(errno));
  t->data = stays ? file->mapped + offset : copy;
  r->model->fingerprint = hash_mix(r->model->fingerprint, hash_bytes(t->data, (size_t)length));
  note_bytes_read(r->ctx, length);
  if (copy) tensor_adopt(t, copy);
}
