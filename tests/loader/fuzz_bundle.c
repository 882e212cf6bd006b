/* The bundle reader, with the checksums mended so that changes get past them. What it accepts must be consistent: every
 * query stays in bounds, and every tensor lies within the memory that its workload reports. */
#include "image.h"

#include <loader/bundle.h>
#include <stdlib.h>
#include <string.h>

static void require(bool condition) {
  if (!condition) abort();
}

static void require_text(const char *text) { require(strlen(text) < GFB_FILE_MAX_METADATA); }

static void walk_workload(const gfb_workload *workload, const gfb_target *target) {
  const gfb_tensor *tensor;
  for (uint32_t id = 0; (tensor = gfb_workload_tensor(workload, id)); id++) {
    require_text(tensor->name);
    if (tensor->place == GFB_PLACE_WEIGHT) require(tensor->size <= workload->weight_bytes);
    if (tensor->place == GFB_PLACE_ARENA && tensor->size)
      require(tensor->offset + tensor->size <= workload->persistent_bytes + workload->scratch_bytes);
    if (tensor->place == GFB_PLACE_STATE) require(tensor->size <= workload->persistent_bytes);
    if (is_port(tensor)) require(tensor->size <= workload->io_bytes);
  }
  const gfb_unit *unit;
  for (uint32_t id = 0; (unit = gfb_workload_unit(workload, id)); id++) {
    require_text(unit->kernel);
    require(unit->program < target->program_count);
    require((unit->stage == GFB_STAGE_RUN) == (id >= workload->unit_count - workload->dispatches));
    for (uint32_t i = 0; i < unit->argument_count; i++)
      require(gfb_workload_tensor(workload, gfb_unit_argument(unit, i)->tensor));
  }
}

static void walk_sizes(const gfb_bundle *bundle, uint32_t shape) {
  uint32_t count = gfb_bundle_model(bundle)->dimension_count, found;
  if (!count) return;
  int64_t *values = calloc((size_t)count + bundle->sizes.formula_count, sizeof *values);
  require(values);
  for (uint32_t i = 0; i < count; i++) {
    const gfb_dimension *dimension = gfb_bundle_dimension(bundle, shape, i);
    values[i] = dimension->initial;
    (void)gfb_bundle_find_sizes(bundle, &(gfb_size){dimension->name, dimension->max}, 1, &found, NULL);
  }
  gfbi_compute_formulas(bundle, shape, values, values + count);
  free(values);
}

static void walk(const gfb_bundle *bundle) {
  static const gfb_device device = {.name = "device",
                                    .identity = "identity",
                                    .features = GFB_FEATURE_INT64,
                                    .global_memory = 1 << 30,
                                    .max_allocation = 1 << 28,
                                    .local_memory = 1 << 14,
                                    .max_group_size = 64,
                                    .max_group_dims = {64, 64, 64},
                                    .max_argument_bytes = 256,
                                    .device_class = GFB_CLASS_GPU,
                                    .nvidia_capability = 1000,
                                    .buffer_alignment = 512,
                                    .address_bits = 64};
  const gfb_model *model = gfb_bundle_model(bundle);
  gfb_error error;
  uint32_t found;
  gfb_bundle_find_shape(bundle, "n=8,batch=1", &found, &error);
  if (gfb_bundle_metadata(bundle, "labels")) require_text(gfb_bundle_metadata(bundle, "labels"));
  for (uint32_t shape = 0; shape < model->shape_count; shape++) {
    walk_sizes(bundle, shape);
    if (!gfb_bundle_choose(bundle, shape, &device, 0, &found, &error))
      require(!gfb_bundle_match(bundle, found, shape, &device, 0, NULL, &error));
    for (uint32_t i = 0; i < model->target_count; i++)
      walk_workload(gfb_bundle_workload(bundle, i, shape), gfb_bundle_target(bundle, i));
  }
  for (uint32_t i = 0; i < model->section_count; i++) { /* as a runtime would */
    uint8_t *contents = NULL;
    if (bundle->sections[i].file.kind == GFB_SECTION_CODE_DATA ||
        bundle->sections[i].file.kind == GFB_SECTION_WEIGHT_DATA)
      gfbi_unpack_section(bundle, i, &contents, &error);
    free(contents);
  }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (!size) return 0;
  Image image = {malloc(size), size};
  require(image.bytes);
  memcpy(image.bytes, data, size);
  image_seal(image);
  gfb_bundle *bundle;
  gfb_error error;
  if (gfb_bundle_open_memory(image.bytes, size, NULL, &bundle, &error))
    require(!bundle && error.status && *error.message);
  else
    walk(bundle);
  gfb_bundle_close(bundle);
  free(image.bytes);
  return 0;
}
