/* A runtime's life: its device, context and queue, whether the app's or its own. */
#include "runtime.h"

#include "devices.h"

#include <stdlib.h>
#include <string.h>

static gfb_status derive_from_queue(const OpenCL *cl, gfb_runtime_options *options, gfb_error *error) {
  cl_command_queue queue = options->cl_queue;
  cl_command_queue_properties properties = 0;
  cl_context context = NULL;
  cl_device_id device = NULL;
  TRY(CL(cl, error, GetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL));
  TRY(CL(cl, error, GetCommandQueueInfo, queue, CL_QUEUE_CONTEXT, sizeof context, &context, NULL));
  TRY(CL(cl, error, GetCommandQueueInfo, queue, CL_QUEUE_DEVICE, sizeof device, &device, NULL));
  if (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
    return FAIL(error, GFB_ERROR_ARGUMENT, "the queue is out-of-order; give an in-order one, or only the context");
  if ((options->cl_context && options->cl_context != context) || (options->cl_device && options->cl_device != device))
    return FAIL(error, GFB_ERROR_ARGUMENT, "the queue belongs to another context or device than the one given");
  options->cl_context = context;
  options->cl_device = device;
  return GFB_OK;
}

/* Lists the devices that the app's handles leave to choose from. */
static gfb_status list_devices(gfb_runtime *runtime, gfb_runtime_options *options, gfb_error *error) {
  const OpenCL *cl = &runtime->cl;
  cl_device_id ids[MAX_DEVICES] = {0};
  size_t bytes = 0;
  TRY(gfbi_load_opencl(&runtime->cl, options->lookup, options->lookup_user, error));
  if (options->cl_queue)
    TRY(derive_from_queue(cl, options, error));
  else if (options->cl_context)
    TRY(CL(cl, error, GetContextInfo, options->cl_context, CL_CONTEXT_DEVICES, sizeof ids, ids, &bytes));
  size_t count = bytes / sizeof *ids;
  if (!options->cl_device) return gfbi_list_devices(cl, ids, count, &runtime->devices, error);
  size_t place = 0;
  while (place < count && ids[place] != options->cl_device) place++;
  if (count && place == count) return FAIL(error, GFB_ERROR_ARGUMENT, "the device is not among those of the context");
  return gfbi_list_devices(cl, &options->cl_device, 1, &runtime->devices, error);
}

static gfb_status start_drivers(gfb_runtime *runtime, gfb_runtime_options *options, gfb_error *error) {
  uint64_t start = gfbi_clock_ns();
  gfbi_lock(&runtime->bundle->lock); /* PoCL shows no device to a thread that asks while another is starting it */
  gfb_status status = list_devices(runtime, options, error);
  gfbi_unlock(&runtime->bundle->lock);
  runtime->info.context_ns = gfbi_clock_ns() - start;
  return status;
}

static gfb_status open_context(gfb_runtime *runtime, cl_context given, gfb_error *error) {
  const gfb_device *device = runtime->info.device;
  cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)device->cl_platform, 0};
  cl_int code = given ? runtime->cl.RetainContext(given) : CL_SUCCESS;
  cl_context context = given ? given : runtime->cl.CreateContext(properties, 1, &device->cl_device, NULL, NULL, &code);
  TRY(check_driver(error, code, given ? "RetainContext" : "CreateContext"));
  runtime->info.cl_context = context;
  return GFB_OK;
}

static gfb_status open_queue(gfb_runtime *runtime, cl_command_queue given, gfb_error *error) {
  gfb_runtime_info *info = &runtime->info;
  cl_int code = given ? runtime->cl.RetainCommandQueue(given) : CL_SUCCESS;
  cl_command_queue queue =
      given ? given : runtime->cl.CreateCommandQueue(info->cl_context, info->device->cl_device, 0, &code);
  TRY(check_driver(error, code, given ? "RetainCommandQueue" : "CreateCommandQueue"));
  info->cl_queue = queue;
  return GFB_OK;
}

/* Everything here was made after the queue. */
static void release_device_objects(gfb_runtime *runtime) {
  const OpenCL *cl = &runtime->cl;
  const gfb_bundle *bundle = runtime->bundle;
  if (runtime->profiling_queue) {
    cl->Finish(runtime->profiling_queue);
    cl->ReleaseCommandQueue(runtime->profiling_queue);
  }
  if (cl->Finish(runtime->info.cl_queue) == CL_SUCCESS && !runtime->lost.status) gfbi_write_cache(runtime);
  gfbi_release_awaited(runtime);
  for (uint32_t i = 0; i < bundle->model.shape_count; i++) {
    gfbi_release_binding(runtime, &runtime->bindings[i]);
    free(runtime->bindings[i].report);
    runtime->bindings[i].report = NULL;
  }
  gfbi_release_ports(runtime);
  gfbi_release_states(runtime);
  gfbi_release_weights(runtime);
  cl->ReleaseCommandQueue(runtime->info.cl_queue);
}

/* Leaves the runtime as it was before it had a device. */
static void leave_device(gfb_runtime *runtime) {
  if (runtime->info.cl_queue) release_device_objects(runtime);
  if (runtime->info.cl_context) runtime->cl.ReleaseContext(runtime->info.cl_context);
  runtime->info = (gfb_runtime_info){.context_ns = runtime->info.context_ns};
  runtime->selected = NULL;
  runtime->lost.status = GFB_OK;
}

static gfb_status try_device(gfb_runtime *runtime, const gfb_device *device, const gfb_runtime_options *options,
                             gfb_error *error) {
  uint64_t start = gfbi_clock_ns();
  runtime->info.device = device;
  TRY(open_context(runtime, options->cl_context, error));
  TRY(open_queue(runtime, options->cl_queue, error));
  runtime->info.context_ns += gfbi_clock_ns() - start;
  TRY(gfbi_clear_states(runtime, error));
  TRY(gfb_select_shape(runtime, options->shape, error));
  TRY(gfbi_bind_all_shapes(runtime, error));
  gfb_status status = follow_states(runtime, error);
  return status == GFB_ERROR_ARGUMENT ? GFB_OK : status; /* the app's own sizes may yet suit the states */
}

/* Takes the first device on which the bundle loads. If there is none, the status is that of the most preferred. */
static gfb_status try_devices(gfb_runtime *runtime, const gfb_runtime_options *options, gfb_error *outcome) {
  const char *text = options->cl_device || options->cl_context ? NULL : options->device;
  const gfb_device *device;
  TRY(gfb_devices_find(runtime->devices, text, &device, outcome));
  for (uint32_t number = 0; (device = gfbi_device_choice(runtime->devices, text, number)); number++) {
    gfb_error cause;
    if (!try_device(runtime, device, options, &cause)) return GFB_OK;
    leave_device(runtime);
    bool hopeless = cause.status == GFB_ERROR_DAMAGED || is_own_lack_of_memory(&cause);
    if (number == 0 || hopeless)
      *outcome = cause;
    else
      gfbi_extend_error(outcome, "; then on %s: %s", device->name, cause.message);
    if (hopeless) break;
    TRY(gfbi_report_device(runtime, device, cause.message, outcome));
  }
  return outcome->status;
}

/* An empty text counts as none. */
static bool copy_text(const char *text, char **copy) {
  if (!text || !*text) return true;
  size_t size = strlen(text) + 1;
  *copy = malloc(size);
  return *copy && memcpy(*copy, text, size);
}

static gfb_status set_up(gfb_runtime *runtime, gfb_runtime_options *options, gfb_error *error) {
  const gfb_bundle *bundle = runtime->bundle;
  runtime->flags = options->flags;
  runtime->flush_every = options->flush_every;
  runtime->bindings = calloc(bundle->model.shape_count, sizeof(Binding));
  runtime->programs = calloc(bundle->program_count + 1, sizeof(LoadedProgram));
  runtime->slots = calloc(bundle->arena_count + 1, sizeof(Slot));
  runtime->ports = calloc(bundle->port_count + 1, sizeof(Port));
  runtime->states = calloc(bundle->model.state_count + 1, sizeof(LiveState));
  runtime->graph_shapes = calloc(bundle->model.graph_count, sizeof(uint32_t));
  if (!runtime->states || !runtime->graph_shapes || !runtime->bindings || !runtime->programs || !runtime->slots ||
      !runtime->ports || !copy_text(options->target, &runtime->target_name) ||
      !copy_text(options->cache_dir, &runtime->cache_dir))
    return FAIL_MEMORY(error);
  if (bundle->model.dimension_count) TRY(gfbi_allocate_sizes(bundle, &runtime->proposed, error));
  TRY(start_drivers(runtime, options, error));
  gfb_error outcome;
  gfb_status status = try_devices(runtime, options, &outcome);
  if (status && error) *error = outcome;
  return status;
}

static gfb_status check_options(const gfb_bundle *bundle, const gfb_runtime_options *options, gfb_error *error) {
  const uint64_t of_source = GFB_NO_SOURCE | GFB_FROM_SOURCE, of_self_test = GFB_ALWAYS_SELF_TEST | GFB_NO_SELF_TEST;
  if (options->flags & ~(of_source | of_self_test))
    return FAIL(error, GFB_ERROR_TOO_NEW, "a flag is set that loader %s does not know", gfb_version());
  if ((options->flags & of_self_test) == of_self_test)
    return FAIL(error, GFB_ERROR_ARGUMENT, "the self-test cannot be both required and forbidden");
  if ((options->flags & of_source) == of_source)
    return FAIL(error, GFB_ERROR_ARGUMENT, "source cannot be both required and forbidden");
  TRY(gfbi_check_shape(bundle, options->shape, error));
  if (!options->target || !*options->target) return GFB_OK;
  for (uint32_t i = 0; i < bundle->model.target_count; i++)
    if (!strcmp(bundle->targets[i].info.name, options->target)) return GFB_OK;
  gfbi_set_error(error, GFB_ERROR_NO_TARGET, "there is no target '%.200s'; the bundle holds", options->target);
  for (uint32_t i = 0; i < bundle->model.target_count; i++)
    gfbi_extend_error(error, " '%.200s'", bundle->targets[i].info.name);
  return GFB_ERROR_NO_TARGET;
}

static void destroy(gfb_runtime *runtime) {
  leave_device(runtime);
  gfb_devices_close(runtime->devices);
  gfb_bundle_close(runtime->bundle);
  free(runtime->bindings);
  free(runtime->programs);
  free(runtime->slots);
  free(runtime->ports);
  free(runtime->states);
  free(runtime->graph_shapes);
  free(runtime->small_inputs);
  free(runtime->proposed.dimensions);
  free(runtime->target_name);
  free(runtime->cache_dir);
  free(runtime->device_report);
  free(runtime);
}

gfb_status gfb_runtime_create(gfb_bundle *bundle, const gfb_runtime_options *options, gfb_runtime **runtime,
                              gfb_error *error) {
  if (runtime) *runtime = NULL;
  if (!bundle || !runtime) return FAIL_NULL(error);
  gfb_runtime_options own;
  TRY(gfbi_read_options(&own, sizeof own, options, error));
  TRY(check_options(bundle, &own, error));
  if (gfbi_was_forked()) return FAIL_FORKED(error, GFB_ERROR_NO_DEVICE);
  gfb_runtime *made = calloc(1, sizeof *made);
  if (!made) return FAIL_MEMORY(error);
  gfbi_bundle_retain(bundle);
  made->bundle = bundle;
  gfb_status status = set_up(made, &own, error);
  if (status)
    destroy(made);
  else
    *runtime = made;
  return status;
}

/* In a forked child all that a runtime holds is the parent's, the driver's locks included. */
void gfb_runtime_release(gfb_runtime *runtime) {
  if (runtime && !gfbi_was_forked()) destroy(runtime);
}

const gfb_runtime_info *gfb_runtime_describe(const gfb_runtime *runtime) { return runtime ? &runtime->info : NULL; }
