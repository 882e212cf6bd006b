/* PoCL keeps a kernel as the library KERNEL/FORM/KERNEL.so. A launch's form names its group size, and whether it has no
 * offset and few work-items. Our kernels require their group size and never get an offset. */
#define _GNU_SOURCE /* dl_iterate_phdr */
#include "device/pocl.h"

#include <link.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

#define LAUNCHED_FORM_END "-goffs0-smallgrid"
#define GENERAL_FORM "0-0-0"
enum { SMALL_GRID_ITEMS = 65535 }; /* a small grid has fewer */

bool has_shared_cache(const gfb_device *device) {
  const char *enabled = getenv("POCL_KERNEL_CACHE");
  return strstr(device->platform_name, "Portable Computing Language") && (!enabled || strcmp(enabled, "0") != 0);
}

typedef struct {
  const char *end, *path;
} Search;

static int match_library(struct dl_phdr_info *library, size_t size, void *user) {
  (void)size;
  Search *search = user;
  const char *end = strstr(library->dlpi_name, search->end);
  if (end && !strcmp(end, search->end)) search->path = library->dlpi_name;
  return search->path != NULL;
}

void spare_second_compilation(Context *ctx, const char *kernel, int64_t most_items) {
  Search search = {format(ctx, LAUNCHED_FORM_END "/%s.so", kernel), NULL};
  if (most_items >= SMALL_GRID_ITEMS || !dl_iterate_phdr(match_library, &search)) return;
  const char *launched = copy_string(ctx, search.path, (size_t)(strrchr(search.path, '/') - search.path));
  const char *general = format(ctx, "%s/../" GENERAL_FORM, launched);
  (void)mkdir(general, S_IRWXU);
  (void)!link(search.path, format(ctx, "%s/%s.so", general, kernel)); /* if this fails, PoCL compiles it */
}
