/* A bundle's life: getting at its bytes, and giving everything back when its last user has gone. */
#include "bundle.h"

#include <errno.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

enum { COPY_ALIGNMENT = 4096 }; /* lets a CPU device use a copy's weights in place */

typedef struct Allocation {
  alignas(max_align_t) struct Allocation *next;
} Allocation;

void *gfbi_bundle_allocate(gfb_bundle *bundle, size_t count, size_t size) {
  if (count > SIZE_MAX / 2 / size) return NULL;
  Allocation *allocation = calloc(1, sizeof *allocation + count * size);
  if (!allocation) return NULL;
  allocation->next = bundle->allocations;
  bundle->allocations = allocation;
  return allocation + 1;
}

void gfbi_bundle_retain(gfb_bundle *bundle) {
  gfbi_lock(&bundle->lock);
  bundle->references++;
  gfbi_unlock(&bundle->lock);
}

void gfb_bundle_close(gfb_bundle *bundle) {
  if (!bundle) return;
  gfbi_lock(&bundle->lock);
  bool last = --bundle->references == 0;
  gfbi_unlock(&bundle->lock);
  if (!last) return;
  for (Allocation *allocation = bundle->allocations, *next; allocation; allocation = next) {
    next = allocation->next;
    free(allocation);
  }
  gfbi_unmap_file(&bundle->mapping);
  gfbi_lock_destroy(&bundle->lock);
  free(bundle);
}

/* Where the bytes are: in memory, or else in a file. */
typedef struct {
  const void *data;
  int fd;
  uint64_t offset, size;
} Source;

static gfb_status fail_errno(gfb_error *error, const char *action) {
  int cause = errno;
  gfb_status status = cause == ENOMEM ? GFB_ERROR_HOST_MEMORY : GFB_ERROR_FILE;
  return FAIL(error, status, "cannot %s the bundle: %s", action,
              cause == ESPIPE ? "it is not a regular file" : strerror(cause));
}

static gfb_status copy_bytes(gfb_bundle *bundle, const Source *source, gfb_error *error) {
  uint8_t *copy = gfbi_bundle_allocate(bundle, bundle->size + COPY_ALIGNMENT, 1);
  if (!copy) return FAIL_MEMORY(error);
  copy += -(uintptr_t)copy % COPY_ALIGNMENT;
  bundle->bytes = copy;
  if (source->data)
    memcpy(copy, source->data, bundle->size);
  else if (!gfbi_read_file(source->fd, source->offset, copy, bundle->size))
    return fail_errno(error, "read");
  return GFB_OK;
}

static gfb_status read_bundle(gfb_bundle *bundle, const Source *source, uint64_t flags, gfb_error *error) {
  bundle->size = (size_t)source->size;
  if (flags & GFB_OPEN_COPY)
    TRY(copy_bytes(bundle, source, error));
  else if (source->data)
    bundle->bytes = source->data;
  else
    bundle->bytes = gfbi_map_file(source->fd, source->offset, bundle->size, &bundle->mapping);
  if (!bundle->bytes) return fail_errno(error, "map");
  TRY(gfbi_read_sections(bundle, error));
  return gfbi_read_tables(bundle, error);
}

static gfb_status open_source(const Source *source, const gfb_bundle_options *given, gfb_bundle **result,
                              gfb_error *error) {
  gfb_bundle_options options;
  TRY(gfbi_read_options(&options, sizeof options, given, error));
  if (options.flags & ~(uint64_t)GFB_OPEN_COPY)
    return FAIL(error, GFB_ERROR_TOO_NEW, "a flag is set that loader %s does not know", gfb_version());
  if (source->size == 0) return FAIL(error, GFB_ERROR_DAMAGED, "the bundle is empty");
  if (source->size > SIZE_MAX / 2) return FAIL_MEMORY(error);
  gfb_bundle *bundle = calloc(1, sizeof *bundle);
  if (!bundle) return FAIL_MEMORY(error);
  gfbi_lock_init(&bundle->lock);
  bundle->references = 1;
  gfb_status status = read_bundle(bundle, source, options.flags, error);
  if (status)
    gfb_bundle_close(bundle);
  else
    *result = bundle;
  return status;
}

gfb_status gfb_bundle_open_memory(const void *data, size_t size, const gfb_bundle_options *options, gfb_bundle **bundle,
                                  gfb_error *error) {
  if (bundle) *bundle = NULL;
  if (!bundle || (!data && size)) return FAIL_NULL(error);
  return open_source(&(Source){.data = data, .size = size}, options, bundle, error);
}

gfb_status gfb_bundle_open_fd(int fd, uint64_t offset, uint64_t length, const gfb_bundle_options *options,
                              gfb_bundle **bundle, gfb_error *error) {
  if (!bundle) return FAIL_NULL(error);
  *bundle = NULL;
  uint64_t size;
  if (!gfbi_file_size(fd, &size)) return fail_errno(error, "read");
  if (!fits_within(offset, length, size))
    return FAIL(error, GFB_ERROR_FILE, "the file has %" PRIu64 " bytes, too few for %" PRIu64 " at offset %" PRIu64,
                size, length, offset);
  return open_source(&(Source){.fd = fd, .offset = offset, .size = length}, options, bundle, error);
}

gfb_status gfb_bundle_open(const char *path, const gfb_bundle_options *options, gfb_bundle **bundle, gfb_error *error) {
  if (bundle) *bundle = NULL;
  if (!bundle || !path) return FAIL_NULL(error);
  Source source = {.fd = gfbi_open_file(path)};
  gfb_status status = source.fd >= 0 && gfbi_file_size(source.fd, &source.size)
                          ? open_source(&source, options, bundle, error)
                          : fail_errno(error, "open");
  if (source.fd >= 0) gfbi_close_file(source.fd);
  if (status) gfbi_extend_error(error, " (%s)", path);
  return status;
}
