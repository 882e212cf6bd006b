#define _DEFAULT_SOURCE /* madvise */
#include "base/mapping.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_RESIDENT_BYTES = 32 << 20 };

typedef struct Mapping {
  void *start;
  size_t size;
  struct Mapping *older;
} Mapping;

static void unmap(void *mapping) { munmap(((Mapping *)mapping)->start, ((Mapping *)mapping)->size); }

const void *map_file(Context *ctx, const char *path, int64_t size) {
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return NULL;
  void *start = mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, file, 0);
  close(file);
  if (start == MAP_FAILED) return NULL;
  Mappings *all = context_mappings(ctx);
  all->newest = KEEP(ctx, Mapping, start, (size_t)size, all->newest);
  context_defer(ctx, unmap, all->newest);
  return start;
}

void note_bytes_read(Context *ctx, int64_t bytes) {
  Mappings *all = context_mappings(ctx);
  all->bytes_read += bytes;
  if (all->bytes_read < MOST_RESIDENT_BYTES) return;
  all->bytes_read = 0;
  for (Mapping *mapping = all->newest; mapping; mapping = mapping->older)
    (void)madvise(mapping->start, mapping->size, MADV_DONTNEED);
}
