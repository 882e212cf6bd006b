/* gpufuse devices */
#include "json.h"
#include "options.h"

static const char *const feature_names[] = {
    "fp64",     "int64",    "fp16", "subgroups", "int64-atomics", "arm-scheduling", "integer-dot", "avx512-vnni",
    "avx-vnni", "neon-dot", "mali", "adreno",    "intel-gpu",     "amd-gpu",        "images",      "makers-dot"};
enum { FEATURE_COUNT = sizeof feature_names / sizeof *feature_names };

static const char *class_name(const gfb_device *device) {
  return device->device_class == GFB_CLASS_GPU ? "GPU" : device->device_class == GFB_CLASS_CPU ? "CPU" : "other";
}

static void print_device(const gfb_device *device, uint32_t index, bool is_default) {
  Phrase features = {""};
  if (device->nvidia_capability) extend(&features, " sm_%" PRIu32, device->nvidia_capability);
  for (int bit = 0; bit < FEATURE_COUNT; bit++)
    if (device->features >> bit & 1) extend(&features, " %s", feature_names[bit]);
  say("%" PRIu32 ": %s%s", index, device->name, is_default ? " (default)" : "");
  say("   %s, %" PRIu32 " compute units; %s, driver %s", class_name(device), device->compute_units,
      device->platform_name, device->driver_version);
  say("   %s of memory, %s a buffer; %" PRIu64 " work-items and %" PRIu64 " bytes of local memory a group",
      bytes_phrase(device->global_memory).text, bytes_phrase(device->max_allocation).text, device->max_group_size,
      device->local_memory);
  say("   features:%s", *features.text ? features.text : " none");
}

static void write_device(Json *json, const gfb_device *device, uint32_t index, bool is_default) {
  json_open(json, NULL, '{');
  json_count(json, "index", index);
  json_string(json, "name", device->name);
  json_bool(json, "default", is_default);
  json_string(json, "class", class_name(device));
  json_string(json, "platform", device->platform_name);
  json_string(json, "driver", device->driver_version);
  json_string(json, "identity", device->identity);
  json_count(json, "compute_units", device->compute_units);
  json_count(json, "global_memory", device->global_memory);
  json_count(json, "max_allocation", device->max_allocation);
  json_count(json, "local_memory", device->local_memory);
  json_count(json, "max_group_size", device->max_group_size);
  json_count(json, "nvidia_capability", device->nvidia_capability);
  json_open(json, "features", '[');
  for (int bit = 0; bit < FEATURE_COUNT; bit++)
    if (device->features >> bit & 1) json_string(json, NULL, feature_names[bit]);
  json_close(json, ']');
  json_close(json, '}');
}

void command_devices(const Options *options) {
  gfb_devices *devices;
  const gfb_device *preferred, *device;
  MUST(gfb_devices_open(NULL, &devices, &error));
  MUST(gfb_devices_find(devices, NULL, &preferred, &error));
  Json json = {.file = stdout};
  if (options->json) json_open(&json, NULL, '[');
  for (uint32_t i = 0; (device = gfb_devices_get(devices, i)); i++) {
    if (options->json)
      write_device(&json, device, i, device == preferred);
    else
      print_device(device, i, device == preferred);
  }
  if (options->json) json_close(&json, ']');
  gfb_devices_close(devices);
}
