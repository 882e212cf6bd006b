/* A runtime's life: its device, context and queue, whether the app's or its own. */
#include "runtime.h"

#include "devices.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_CONTEXT_DEVICES = 64 };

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

static gfb_status derive_from_context(const OpenCL *cl, gfb_runtime_options *options, gfb_error *error) {
  cl_device_id devices[MAX_CONTEXT_DEVICES] = {0};
  TRY(CL(cl, error, GetContextInfo, options->cl_context, CL_CONTEXT_DEVICES, sizeof devices, devices, NULL));
  if (!options->cl_device) options->cl_device = devices[0];
  for (int i = 0; i < MAX_CONTEXT_DEVICES; i++)
    if (devices[i] == options->cl_device) return GFB_OK;
  return FAIL(error, GFB_ERROR_ARGUMENT, "the device is not among those of the context");
}

static gfb_status find_device(gfb_runtime *runtime, gfb_runtime_options *options, gfb_error *error) {
  TRY(gfbi_load_opencl(&runtime->cl, options->lookup, options->lookup_user, error));
  if (options->cl_queue)
    TRY(derive_from_queue(&runtime->cl, options, error));
  else if (options->cl_context)
    TRY(derive_from_context(&runtime->cl, options, error));
  TRY(gfbi_list_devices(&runtime->cl, options->cl_device, &runtime->devices, error));
  return gfb_devices_find(runtime->devices, options->cl_device ? NULL : options->device, &runtime->info.device, error);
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

static gfb_status start_driver(gfb_runtime *runtime, gfb_runtime_options *options, gfb_error *error) {
  uint64_t start = gfbi_clock_ns();
  gfbi_lock(&runtime->bundle->lock); /* PoCL shows no device to a thread that asks while another is starting it */
  gfb_status status = find_device(runtime, options, error);
  gfbi_unlock(&runtime->bundle->lock);
  TRY(status);
  TRY(open_context(runtime, options->cl_context, error));
  TRY(open_queue(runtime, options->cl_queue, error));
  runtime->info.context_ns = gfbi_clock_ns() - start;
  return GFB_OK;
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
  if (!runtime->bindings || !runtime->programs || !runtime->slots || !runtime->ports ||
      !copy_text(options->target, &runtime->target_name) || !copy_text(options->cache_dir, &runtime->cache_dir))
    return FAIL_MEMORY(error);
  TRY(start_driver(runtime, options, error));
  return gfb_select_shape(runtime, options->shape, error);
}

static gfb_status check_options(const gfb_bundle *bundle, const gfb_runtime_options *options, gfb_error *error) {
  if (options->flags & ~(uint64_t)(GFB_NO_SOURCE | GFB_FROM_SOURCE))
    return FAIL(error, GFB_ERROR_TOO_NEW, "a flag is set that loader %s does not know", gfb_version());
  if (options->flags == (GFB_NO_SOURCE | GFB_FROM_SOURCE))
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

gfb_status gfb_runtime_create(gfb_bundle *bundle, const gfb_runtime_options *options, gfb_runtime **runtime,
                              gfb_error *error) {
  if (runtime) *runtime = NULL;
  if (!bundle || !runtime) return FAIL_NULL(error);
  gfb_runtime_options own;
  TRY(gfbi_read_options(&own, sizeof own, options, error));
  TRY(check_options(bundle, &own, error));
  gfb_runtime *made = calloc(1, sizeof *made);
  if (!made) return FAIL_MEMORY(error);
  gfbi_bundle_retain(bundle);
  made->bundle = bundle;
  gfb_status status = set_up(made, &own, error);
  if (status)
    gfb_runtime_release(made);
  else
    *runtime = made;
  return status;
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
  for (uint32_t i = 0; i < bundle->model.shape_count; i++) {
    gfbi_release_binding(runtime, &runtime->bindings[i]);
    free(runtime->bindings[i].report);
  }
  gfbi_reset_ports(runtime);
  for (uint32_t i = 0; i < bundle->port_count; i++)
    if (runtime->ports[i].own) cl->ReleaseMemObject(runtime->ports[i].own);
  gfbi_release_weights(runtime);
  cl->ReleaseCommandQueue(runtime->info.cl_queue);
}

void gfb_runtime_release(gfb_runtime *runtime) {
  if (!runtime) return;
  if (runtime->info.cl_queue) release_device_objects(runtime);
  if (runtime->info.cl_context) runtime->cl.ReleaseContext(runtime->info.cl_context);
  gfb_devices_close(runtime->devices);
  gfb_bundle_close(runtime->bundle);
  free(runtime->bindings);
  free(runtime->programs);
  free(runtime->slots);
  free(runtime->ports);
  free(runtime->target_name);
  free(runtime->cache_dir);
  free(runtime);
}

const gfb_runtime_info *gfb_runtime_describe(const gfb_runtime *runtime) { return runtime ? &runtime->info : NULL; }
