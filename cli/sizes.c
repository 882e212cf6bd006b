#include "sizes.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static uint32_t count_dimensions(const gfb_bundle *bundle) { return gfb_bundle_model(bundle)->dimension_count; }

uint32_t find_dimension(const gfb_bundle *bundle, const char *name) {
  uint32_t index = 0;
  while (index < count_dimensions(bundle) && strcmp(gfb_bundle_dimension(bundle, 0, index)->name, name) != 0) index++;
  return index;
}

static void read_flag(const gfb_bundle *bundle, char *item, int64_t *sizes) {
  char *equals = strrchr(item, '='), *end = NULL;
  int64_t value = equals && isdigit((unsigned char)equals[1]) ? strtoll(equals + 1, &end, 10) : UNKNOWN_SIZE;
  if (!end || *end) die_of_usage("--dim takes NAME=N, not '%s'", item);
  *equals = 0;
  uint32_t shape, index = find_dimension(bundle, item);
  if (index == count_dimensions(bundle))
    MUST(gfb_bundle_find_sizes(bundle, &(gfb_size){item, value}, 1, &shape, &error));
  if (sizes[index] != UNKNOWN_SIZE && sizes[index] != value) die_of_usage("--dim names '%s' twice", item);
  sizes[index] = value;
}

int64_t *sizes_of_flags(const Options *options, const gfb_bundle *bundle) {
  int64_t *sizes = allocate(count_dimensions(bundle), sizeof *sizes);
  for (uint32_t i = 0; i < count_dimensions(bundle); i++) sizes[i] = UNKNOWN_SIZE;
  Phrase items = options->dims;
  for (char *item = strtok(items.text, ","); item; item = strtok(NULL, ","))
    read_flag(bundle, item + strspn(item, " "), sizes);
  return sizes;
}

/* An axis that is a formula of dimensions can be checked only once they are set. */
static bool take_sizes_of_file(const gfb_bundle *bundle, const gfb_tensor *port, const TensorFile *file,
                               int64_t *sizes) {
  if (file->rank != port->rank) return false;
  for (uint32_t axis = 0; axis < port->rank; axis++) {
    const char *name = port->axis_names[axis];
    if (!name && file->dims[axis] != port->dims[axis]) return false;
    uint32_t index = name ? find_dimension(bundle, name) : count_dimensions(bundle);
    if (index == count_dimensions(bundle)) continue;
    if (sizes[index] != UNKNOWN_SIZE && sizes[index] != file->dims[axis]) return false;
    sizes[index] = file->dims[axis];
  }
  return true;
}

bool take_sizes_of_files(const gfb_bundle *bundle, uint32_t shape, const TensorFile *inputs, int64_t *sizes) {
  size_t bytes = count_dimensions(bundle) * sizeof *sizes;
  int64_t *found = memcpy(allocate(bytes, 1), sizes, bytes);
  bool fits = true;
  const gfb_tensor *port;
  for (uint32_t i = 0; fits && (port = gfb_bundle_input(bundle, shape, i)); i++)
    fits = !inputs[i].data || take_sizes_of_file(bundle, port, &inputs[i], found);
  const gfb_dimension *d;
  for (uint32_t i = 0; fits && (d = gfb_bundle_dimension(bundle, shape, i)); i++) {
    if (found[i] == UNKNOWN_SIZE) found[i] = d->follows_state ? d->min : d->initial;
    fits = found[i] >= d->min && found[i] <= d->max && (found[i] - d->min) % d->step == 0;
  }
  if (fits) memcpy(sizes, found, bytes);
  free(found);
  return fits;
}

/* Those that are known, for the caller to free. */
static gfb_size *named_sizes(const gfb_bundle *bundle, const int64_t *sizes, uint32_t *count) {
  gfb_size *named = allocate(count_dimensions(bundle), sizeof *named);
  *count = 0;
  for (uint32_t i = 0; i < count_dimensions(bundle); i++)
    if (sizes[i] != UNKNOWN_SIZE) named[(*count)++] = (gfb_size){gfb_bundle_dimension(bundle, 0, i)->name, sizes[i]};
  return named;
}

uint32_t shape_for_sizes(const gfb_bundle *bundle, const int64_t *sizes) {
  uint32_t count, shape;
  gfb_size *named = named_sizes(bundle, sizes, &count);
  MUST(gfb_bundle_find_sizes(bundle, named, count, &shape, &error));
  free(named);
  return shape;
}

void set_sizes(gfb_runtime *runtime, const gfb_bundle *bundle, const int64_t *sizes) {
  uint32_t count;
  gfb_size *named = named_sizes(bundle, sizes, &count);
  MUST(gfb_set_sizes(runtime, named, count, &error));
  free(named);
}

Phrase sizes_phrase(const gfb_bundle *bundle, const int64_t *sizes) {
  Phrase phrase = {""};
  for (uint32_t i = 0; i < count_dimensions(bundle); i++)
    extend(&phrase, "%s%s=%" PRId64, i ? "," : "", gfb_bundle_dimension(bundle, 0, i)->name, sizes[i]);
  return phrase;
}
