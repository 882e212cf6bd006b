/* What an app can ask of an open bundle. */
#include "bundle.h"

#include <string.h>

const char *gfb_version(void) { return GFB_VERSION_STRING; }

static const struct {
  char name[8];
  uint8_t size;
} types[] = {[GFB_FLOAT32] = {"float32", 4}, [GFB_UINT8] = {"uint8", 1},   [GFB_INT8] = {"int8", 1},
             [GFB_UINT16] = {"uint16", 2},   [GFB_INT16] = {"int16", 2},   [GFB_INT32] = {"int32", 4},
             [GFB_INT64] = {"int64", 8},     [GFB_BOOL] = {"bool", 1},     [GFB_FLOAT16] = {"float16", 2},
             [GFB_FLOAT64] = {"float64", 8}, [GFB_UINT32] = {"uint32", 4}, [GFB_UINT64] = {"uint64", 8}};

size_t gfb_type_size(uint32_t type) { return type < sizeof types / sizeof *types ? types[type].size : 0; }
const char *gfb_type_name(uint32_t type) { return gfb_type_size(type) ? types[type].name : "unknown"; }

const char *gfb_code_kind_name(uint32_t kind) {
  static const char names[][16] = {"driver-binary", "cubin", "ptx", "source"};
  return kind <= GFB_CODE_SOURCE ? names[kind] : "unknown";
}

const gfb_model *gfb_bundle_model(const gfb_bundle *bundle) { return bundle ? &bundle->model : NULL; }

static bool has_shape(const gfb_bundle *bundle, uint32_t shape) { return bundle && shape < bundle->model.shape_count; }

gfb_status gfbi_check_shape(const gfb_bundle *bundle, uint32_t shape, gfb_error *error) {
  if (shape < bundle->model.shape_count) return GFB_OK;
  return FAIL(error, GFB_ERROR_ARGUMENT, "there is no shape set %" PRIu32 "; the bundle has %" PRIu32, shape,
              bundle->model.shape_count);
}

const gfb_graph *gfbi_graph_of(const gfb_bundle *bundle, uint32_t shape) {
  const gfb_graph *graph = bundle->graphs;
  while (shape >= graph->first_shape + graph->shape_count) graph++;
  return graph;
}

const gfb_graph *gfb_bundle_graph(const gfb_bundle *bundle, uint32_t index) {
  return bundle && index < bundle->model.graph_count ? &bundle->graphs[index] : NULL;
}

const gfb_tensor *gfb_bundle_state(const gfb_bundle *bundle, uint32_t index) {
  return bundle && index < bundle->model.state_count ? &bundle->states[index].info : NULL;
}

const gfb_tensor *gfb_bundle_input(const gfb_bundle *bundle, uint32_t shape, uint32_t index) {
  if (!has_shape(bundle, shape) || index >= gfbi_graph_of(bundle, shape)->input_count) return NULL;
  return shape_ports(bundle, shape) + index;
}

const gfb_tensor *gfb_bundle_output(const gfb_bundle *bundle, uint32_t shape, uint32_t index) {
  if (!has_shape(bundle, shape) || index >= gfbi_graph_of(bundle, shape)->output_count) return NULL;
  return shape_ports(bundle, shape) + bundle->input_slots + index;
}

const gfb_dimension *gfb_bundle_dimension(const gfb_bundle *bundle, uint32_t shape, uint32_t index) {
  if (!has_shape(bundle, shape) || index >= bundle->model.dimension_count) return NULL;
  return &bundle->sizes.dimensions[(size_t)shape * bundle->model.dimension_count + index];
}

const gfb_property *gfb_bundle_property(const gfb_bundle *bundle, uint32_t index) {
  return bundle && index < bundle->model.property_count ? &bundle->properties[index] : NULL;
}

const char *gfb_bundle_metadata(const gfb_bundle *bundle, const char *key) {
  for (uint32_t i = 0; bundle && key && i < bundle->model.property_count; i++)
    if (!strcmp(bundle->properties[i].key, key)) return bundle->properties[i].value;
  return NULL;
}

const char *gfb_bundle_shape_label(const gfb_bundle *bundle, uint32_t shape) {
  return has_shape(bundle, shape) ? bundle->labels[shape] : NULL;
}

/* Steps over one item of a comma-separated list, and the spaces after its comma. */
static const char *next_item(const char *list) {
  list += strcspn(list, ",");
  return list + strspn(list, ", ");
}

static bool has_all_items(const char *label, const char *wanted) {
  for (; *wanted; wanted = next_item(wanted)) {
    size_t length = strcspn(wanted, ",");
    const char *item = label;
    while (*item && (strcspn(item, ",") != length || memcmp(item, wanted, length) != 0)) item = next_item(item);
    if (!*item) return false;
  }
  return true;
}

gfb_status gfb_bundle_find_shape(const gfb_bundle *bundle, const char *dims, uint32_t *shape, gfb_error *error) {
  if (!bundle || !dims || !shape) return FAIL_NULL(error);
  uint32_t matches = 0, found = 0;
  for (uint32_t i = 0; i < bundle->model.shape_count; i++) {
    if (!has_all_items(bundle->labels[i], dims)) continue;
    matches++;
    found = i;
  }
  if (matches == 1) {
    *shape = found;
    return GFB_OK;
  }
  gfbi_set_error(error, GFB_ERROR_ARGUMENT, "%s shape set has '%s'; the bundle holds", matches ? "more than one" : "no",
                 dims);
  for (uint32_t i = 0; i < bundle->model.shape_count; i++) gfbi_extend_error(error, " '%.200s'", bundle->labels[i]);
  return GFB_ERROR_ARGUMENT;
}

const gfb_section *gfb_bundle_section(const gfb_bundle *bundle, uint32_t index) {
  return bundle && index < bundle->model.section_count ? &bundle->sections[index].info : NULL;
}

const gfb_target *gfb_bundle_target(const gfb_bundle *bundle, uint32_t target) {
  return bundle && target < bundle->model.target_count ? &bundle->targets[target].info : NULL;
}

const gfb_workload *gfb_bundle_workload(const gfb_bundle *bundle, uint32_t target, uint32_t shape) {
  if (!has_shape(bundle, shape) || target >= bundle->model.target_count) return NULL;
  return &bundle->targets[target].workloads[shape].info;
}

const gfb_tensor *gfb_workload_tensor(const gfb_workload *workload, uint32_t id) {
  return workload && id < workload->tensor_count ? &((const Workload *)workload)->tensors[id] : NULL;
}

const gfb_unit *gfb_workload_unit(const gfb_workload *workload, uint32_t id) {
  return workload && id < workload->unit_count ? &((const Workload *)workload)->units[id].info : NULL;
}

const gfb_argument *gfb_unit_argument(const gfb_unit *unit, uint32_t index) {
  return unit && index < unit->argument_count ? &((const Unit *)unit)->arguments[index] : NULL;
}

static bool touches(const Unit *unit, uint32_t tensor) {
  for (uint32_t i = 0; i < unit->info.argument_count; i++)
    if (unit->arguments[i].tensor == tensor) return true;
  return false;
}

uint32_t gfb_workload_tensor_units(const gfb_workload *workload, uint32_t tensor, uint32_t *ids, uint32_t capacity) {
  uint32_t count = 0;
  for (uint32_t id = 0; workload && id < workload->unit_count; id++) {
    if (!touches(&((const Workload *)workload)->units[id], tensor)) continue;
    if (ids && count < capacity) ids[count] = id;
    count++;
  }
  return count;
}
