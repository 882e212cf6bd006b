/* Setting sizes. They are checked in full first. Then the launches get their counts of groups and the kernels their
 * arguments, which OpenCL copies at each enqueue, so that earlier runs keep theirs. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "runtime.h"

gfb_status gfbi_allocate_sizes(const gfb_bundle *bundle, Sizes *sizes, gfb_error *error) {
  sizes->dimensions = calloc((size_t)bundle->model.dimension_count + bundle->sizes.formula_count, sizeof(int64_t));
  if (!sizes->dimensions) return FAIL_MEMORY(error);
  sizes->formulas = sizes->dimensions + bundle->model.dimension_count;
  return GFB_OK;
}

/* ---- Choosing a shape set ---- */

/* What is asked for: some sizes by name, and for the other dimensions those that are `kept`, or any if that is NULL. */
typedef struct {
  const gfb_bundle *bundle;
  const gfb_size *sizes;
  uint32_t count;
  const int64_t *kept;
  const gfb_graph *graph;
} Request;

static const char *dimension_name(const gfb_bundle *bundle, uint32_t index) {
  return bundle->sizes.dimensions[index].name;
}

/* NULL if any will do. */
static const int64_t *wanted_size(const Request *request, uint32_t dimension) {
  for (uint32_t i = 0; i < request->count; i++)
    if (!strcmp(request->sizes[i].dimension, dimension_name(request->bundle, dimension)))
      return &request->sizes[i].value;
  return request->kept ? &request->kept[dimension] : NULL;
}

static gfb_status check_name(const Request *request, const gfb_size *size, gfb_error *error) {
  const gfb_bundle *bundle = request->bundle;
  for (uint32_t i = 0; i < bundle->model.dimension_count; i++) {
    if (strcmp(size->dimension, dimension_name(bundle, i)) != 0) continue;
    if (*wanted_size(request, i) == size->value) return GFB_OK;
    return FAIL(error, GFB_ERROR_ARGUMENT, "the dimension '%.200s' cannot be both %" PRId64 " and %" PRId64,
                size->dimension, *wanted_size(request, i), size->value);
  }
  gfbi_set_error(error, GFB_ERROR_ARGUMENT, "there is no dimension '%.200s'; the bundle has%s", size->dimension,
                 bundle->model.dimension_count ? "" : " only fixed shapes");
  for (uint32_t i = 0; i < bundle->model.dimension_count; i++)
    gfbi_extend_error(error, "%s '%.200s'", i ? "," : "", dimension_name(bundle, i));
  return GFB_ERROR_ARGUMENT;
}

/* UINT32_MAX if the set does not take the sizes. */
static uint32_t count_ranges(const Request *request, uint32_t shape) {
  uint32_t ranges = 0;
  const gfb_dimension *dimension;
  for (uint32_t i = 0; (dimension = gfb_bundle_dimension(request->bundle, shape, i)); i++) {
    const int64_t *size = wanted_size(request, i);
    if (size && !dimension_takes(dimension, *size)) return UINT32_MAX;
    ranges += dimension->min < dimension->max;
  }
  return ranges;
}

/* Starts a message with the sizes. */
static void refuse_sizes(const Request *request, const char *verdict, gfb_error *error) {
  gfbi_set_error(error, GFB_ERROR_ARGUMENT, "%s ", verdict);
  for (uint32_t i = 0, listed = 0; i < request->bundle->model.dimension_count; i++) {
    const int64_t *size = wanted_size(request, i);
    if (size)
      gfbi_extend_error(error, "%s%.100s=%" PRId64, listed++ ? "," : "", dimension_name(request->bundle, i), *size);
  }
}

static gfb_status check_names(const Request *request, gfb_error *error) {
  for (uint32_t i = 0; i < request->count; i++)
    if (!request->sizes || !request->sizes[i].dimension) return FAIL_NULL(error);
  for (uint32_t i = 0; i < request->count; i++) TRY(check_name(request, &request->sizes[i], error));
  return GFB_OK;
}

static gfb_status find_shape(const Request *request, uint32_t *shape, gfb_error *error) {
  uint32_t first = request->graph->first_shape, end = first + request->graph->shape_count, fewest = UINT32_MAX;
  for (uint32_t i = first; i < end; i++) {
    uint32_t ranges = count_ranges(request, i);
    if (ranges >= fewest) continue;
    fewest = ranges;
    *shape = i;
  }
  if (fewest != UINT32_MAX) return GFB_OK;
  refuse_sizes(request, "the bundle was not compiled for", error);
  for (uint32_t i = first; i < end; i++)
    gfbi_extend_error(error, "%s '%.200s'", i > first ? " and" : ", but for", request->bundle->labels[i]);
  return GFB_ERROR_ARGUMENT;
}

gfb_status gfb_bundle_find_sizes(const gfb_bundle *bundle, const gfb_size *sizes, uint32_t count, uint32_t *shape,
                                 gfb_error *error) {
  if (!bundle || !shape) return FAIL_NULL(error);
  Request request = {bundle, sizes, count, NULL, bundle->graphs};
  TRY(check_names(&request, error));
  return find_shape(&request, shape, error);
}

/* ---- Checking the proposed sizes ---- */

static gfb_status check_demands(const gfb_bundle *bundle, uint32_t shape, const Sizes *sizes, gfb_error *error) {
  const SizeTables *tables = &bundle->sizes;
  for (const Demand *demand = tables->demands; demand < tables->demands + tables->demand_count; demand++) {
    if (tables->formulas[demand->relation].shape != shape || sizes->formulas[demand->relation]) continue;
    refuse_sizes(&(Request){bundle, .kept = sizes->dimensions}, "the model does not take", error);
    gfbi_extend_error(error, ": %.500s", demand->text);
    if (demand->left != GFB_FILE_NO_FORMULA)
      gfbi_extend_error(error, ", but they are %" PRId64 " and %" PRId64, sizes->formulas[demand->left],
                        sizes->formulas[demand->right]);
    return GFB_ERROR_ARGUMENT;
  }
  return GFB_OK;
}

static bool unit_fits(const Unit *unit, const int64_t *values) {
  uint32_t groups = unit->ranged->groups;
  bool fits = groups == GFB_FILE_NO_FORMULA || (values[groups] >= 0 && values[groups] <= INT32_MAX);
  for (uint32_t i = 0; i < unit->ranged->argument_count; i++) {
    int64_t value = values[unit->size_arguments[i].formula];
    fits = fits && value >= INT32_MIN && value <= INT32_MAX;
  }
  return fits;
}

/* No sizes that meet the demands should fail this. */
static gfb_status check_limits(const gfb_bundle *bundle, const Workload *workload, uint32_t shape, const Sizes *sizes,
                               gfb_error *error) {
  const SizeTables *tables = &bundle->sizes;
  bool fits = true;
  for (const gfb_file_ranged_axis *axis = tables->axes; axis < tables->axes + tables->axis_count; axis++) {
    if (axis->port / bundle->port_count != shape) continue;
    fits = fits && (uint64_t)sizes->formulas[axis->formula] <= (uint64_t)bundle->ports[axis->port].dims[axis->axis];
  }
  for (uint32_t i = 0; i < workload->info.unit_count; i++)
    fits = fits && (!workload->units[i].ranged || unit_fits(&workload->units[i], sizes->formulas));
  if (fits) return GFB_OK;
  refuse_sizes(&(Request){bundle, .kept = sizes->dimensions}, "a tensor or a launch would be past its limit at", error);
  return GFB_ERROR_ARGUMENT;
}

/* ---- Applying them ---- */

static gfb_status size_launch(gfb_runtime *runtime, Binding *binding, uint32_t id, bool all, gfb_error *error) {
  const Unit *unit = &binding->workload->units[id];
  const int64_t *values = runtime->proposed.formulas;
  Launch *launch = &binding->launches[id];
  if (unit->ranged->groups != GFB_FILE_NO_FORMULA)
    launch->global[0] = (size_t)values[unit->ranged->groups] * launch->local[0];
  gfb_unit *shown = &binding->ranged_units[id].info;
  shown->global_size[0] = launch->global[0];
  shown->flops = (uint64_t)values[unit->ranged->flops];
  shown->bytes = (uint64_t)values[unit->ranged->bytes];
  for (uint32_t i = 0; i < unit->ranged->argument_count; i++) {
    uint32_t formula = unit->size_arguments[i].formula;
    cl_int value = (cl_int)values[formula];
    if (all || value != binding->sizes.formulas[formula])
      TRY(CL(&runtime->cl, error, SetKernelArg, launch->kernel, unit->info.argument_count + i, sizeof value, &value));
  }
  return GFB_OK;
}

static void size_ports(gfb_runtime *runtime, Binding *binding, uint32_t shape) {
  const gfb_bundle *bundle = runtime->bundle;
  const SizeTables *tables = &bundle->sizes;
  for (const gfb_file_ranged_axis *axis = tables->axes; axis < tables->axes + tables->axis_count; axis++) {
    if (axis->port / bundle->port_count != shape) continue;
    uint32_t number = axis->port % bundle->port_count;
    gfb_tensor *port = &binding->ranged_ports[number];
    int64_t size = binding->sizes.formulas[axis->formula];
    if (port->dims[axis->axis] == size) continue;
    resize_tensor(port, axis->axis, size);
    if (binding != runtime->selected || port->place != GFB_PLACE_INPUT) continue;
    runtime->ports[number].filled = false;
    runtime->ports[number].stale = true;
    runtime->ready = false;
  }
}

/* With `all`, the kernels have no sizes yet. */
static gfb_status apply_proposed(gfb_runtime *runtime, Binding *binding, uint32_t shape, bool all, gfb_error *error) {
  const gfb_bundle *bundle = runtime->bundle;
  for (uint32_t i = 0; i < binding->workload->info.unit_count; i++)
    if (binding->workload->units[i].ranged) TRY(size_launch(runtime, binding, i, all, error));
  size_t count = (size_t)bundle->model.dimension_count + bundle->sizes.formula_count;
  memcpy(binding->sizes.dimensions, runtime->proposed.dimensions, count * sizeof(int64_t));
  size_ports(runtime, binding, shape);
  return GFB_OK;
}

gfb_status gfbi_start_sizes(gfb_runtime *runtime, Binding *binding, uint32_t shape, gfb_error *error) {
  const gfb_bundle *bundle = runtime->bundle;
  binding->ports = shape_ports(bundle, shape);
  const SizeReport *report = &binding->workload->report;
  if (!bundle->model.dimension_count && !report->tensor) return GFB_OK;
  binding->ranged_ports = calloc(bundle->port_count + 1, sizeof(gfb_tensor));
  binding->report_words = calloc(GFB_REPORT_AXES + report->axis_count, sizeof(int32_t));
  if (!binding->ranged_ports || !binding->report_words) return FAIL_MEMORY(error);
  binding->ports = memcpy(binding->ranged_ports, binding->ports, bundle->port_count * sizeof(gfb_tensor));
  if (!bundle->model.dimension_count) return GFB_OK;

  TRY(gfbi_allocate_sizes(bundle, &binding->sizes, error));
  uint32_t units = binding->workload->info.unit_count;
  binding->ranged_units = calloc(units + 1, sizeof(Unit));
  if (!binding->ranged_units) return FAIL_MEMORY(error);
  memcpy(binding->ranged_units, binding->workload->units, units * sizeof(Unit));
  Sizes *sizes = &runtime->proposed;
  for (uint32_t i = 0; i < bundle->model.dimension_count; i++)
    sizes->dimensions[i] = gfb_bundle_dimension(bundle, shape, i)->initial;
  gfbi_compute_formulas(bundle, shape, sizes->dimensions, sizes->formulas);
  TRY(check_limits(bundle, binding->workload, shape, sizes, error));
  return apply_proposed(runtime, binding, shape, true, error);
}

static gfb_status propose(gfb_runtime *runtime, const Request *request, uint32_t shape, gfb_error *error) {
  const gfb_bundle *bundle = runtime->bundle;
  Sizes *sizes = &runtime->proposed;
  for (uint32_t i = 0; i < bundle->model.dimension_count; i++) sizes->dimensions[i] = *wanted_size(request, i);
  gfbi_compute_formulas(bundle, shape, sizes->dimensions, sizes->formulas);
  TRY(check_demands(bundle, shape, sizes, error));
  return check_limits(bundle, runtime->bindings[shape].workload, shape, sizes, error);
}

/* A failure leaves some kernels with the new sizes and some with the old, so it ends the runtime. */
static gfb_status change_to_proposed(gfb_runtime *runtime, uint32_t shape, gfb_error *error) {
  Binding *binding = &runtime->bindings[shape];
  size_t bytes = runtime->bundle->model.dimension_count * sizeof(int64_t);
  if (!memcmp(binding->sizes.dimensions, runtime->proposed.dimensions, bytes)) return GFB_OK;
  gfb_error cause;
  if (apply_proposed(runtime, binding, shape, false, &cause)) {
    runtime->lost = cause;
    runtime->lost.status = GFB_ERROR_DEVICE_LOST;
    return gfbi_check_usable(runtime, error);
  }
  gfbi_forget_outputs(runtime);
  return GFB_OK;
}

gfb_status gfb_set_sizes(gfb_runtime *runtime, const gfb_size *sizes, uint32_t count, gfb_error *error) {
  TRY(gfbi_check_usable(runtime, error));
  int64_t *kept = runtime->proposed.dimensions;
  Request request = {runtime->bundle, sizes, count, kept, &runtime->bundle->graphs[runtime->info.graph]};
  TRY(check_names(&request, error));
  if (!kept) { /* no dimensions, and none named */
    runtime->state_moved = false;
    return GFB_OK;
  }
  memcpy(kept, runtime->info.sizes, runtime->bundle->model.dimension_count * sizeof *kept);
  TRY(gfbi_sizes_of_states(runtime, sizes, count, kept, error));
  uint32_t shape = 0;
  TRY(find_shape(&request, &shape, error));
  if (!runtime->bindings[shape].target) { /* making it ready overwrites `kept` */
    TRY(gfbi_bind_shape(runtime, shape, error));
    return gfb_set_sizes(runtime, sizes, count, error);
  }
  TRY(propose(runtime, &request, shape, error));
  TRY(change_to_proposed(runtime, shape, error));
  TRY(gfb_select_shape(runtime, shape, error));
  gfbi_size_blank_states(runtime);
  runtime->state_moved = false;
  return GFB_OK;
}

const gfb_tensor *gfb_runtime_input(const gfb_runtime *runtime, uint32_t index) {
  if (!runtime || index >= runtime->bundle->graphs[runtime->info.graph].input_count) return NULL;
  return &runtime->selected->ports[index];
}

const gfb_tensor *gfb_runtime_output(const gfb_runtime *runtime, uint32_t index) {
  if (!runtime || index >= runtime->bundle->graphs[runtime->info.graph].output_count) return NULL;
  return &runtime->selected->ports[runtime->bundle->input_slots + index];
}

const gfb_unit *gfb_runtime_unit(const gfb_runtime *runtime, uint32_t id) {
  const gfb_unit *unit = runtime ? gfb_workload_unit(&runtime->selected->workload->info, id) : NULL;
  return unit && runtime->selected->ranged_units ? &runtime->selected->ranged_units[id].info : unit;
}
