#include "service.h"

#include "loader/opencl.h"
#include "loader/platform.h"
#include "loader/probe.h"

#include <stdlib.h>

#if defined(__x86_64__)
#define THIS_PROCESSOR PROCESSOR_X86_64
#elif defined(__aarch64__)
#define THIS_PROCESSOR PROCESSOR_ARM64
#else
#define THIS_PROCESSOR PROCESSOR_OTHER
#endif

/* One request on its way to a reply. */
typedef struct {
  Service *service;
  const Message *request;
  Message *reply;
  gfb_bundle *bundle; /* the one that the request names, and its runtime */
  gfb_runtime *runtime;
} Call;

static gfb_status make_reply_data(const Call *call, uint64_t size, gfb_error *error) {
  call->reply->data = call->service->reply_data = size < PTRDIFF_MAX ? malloc((size_t)size + 1) : NULL;
  call->reply->size = (size_t)size;
  if (!call->reply->data) return FAIL_MEMORY(error);
  return GFB_OK;
}

static gfb_status add_bundle(const Call *call, gfb_runtime_options options, gfb_error *error) {
  Service *service = call->service;
  if (service->bundle_count == MOST_BUNDLES) return FAIL(error, GFB_ERROR_ARGUMENT, "too many bundles are loaded");
  struct ServedBundle *added = &service->bundles[service->bundle_count];
  TRY(gfb_bundle_open_memory(call->request->data, call->request->size, NULL, &added->bundle, error));
  options.size = sizeof options;
  gfb_status status = gfb_runtime_create(added->bundle, &options, &added->runtime, error);
  if (status)
    gfb_bundle_close(added->bundle);
  else
    call->reply->bundle = service->bundle_count++;
  return status;
}

static gfb_status read_text(const gfb_device *device, cl_device_info name, char **text, gfb_error *error) {
  OpenCL cl;
  size_t size = 0;
  TRY(gfbi_load_opencl(&cl, NULL, NULL, error));
  TRY(CL(&cl, error, GetDeviceInfo, device->cl_device, name, 0, NULL, &size));
  *text = calloc(size + 1, 1);
  if (!*text) return FAIL_MEMORY(error);
  return CL(&cl, error, GetDeviceInfo, device->cl_device, name, size, *text, NULL);
}

static const gfb_runtime_info *first_runtime(const Call *call) {
  return gfb_runtime_describe(call->service->bundles[0].runtime);
}

/* A bundle that does nothing suits any device that works, so the loader's own choice passes over those that do not. */
static gfb_status open_device(const Call *call, gfb_error *error) {
  if (call->service->bundle_count) return FAIL(error, GFB_ERROR_ARGUMENT, "a device is open already");
  TRY(add_bundle(call, (gfb_runtime_options){.device = call->request->text}, error));
  const gfb_device *device = first_runtime(call)->device;
  char *version = NULL, *extensions = NULL;
  gfb_status status = read_text(device, CL_DEVICE_VERSION, &version, error);
  if (!status) status = read_text(device, CL_DEVICE_EXTENSIONS, &extensions, error);
  DeviceDescription description = {*device, version, extensions, THIS_PROCESSOR};
  if (!status) status = make_reply_data(call, encode_description(&description, NULL), error);
  if (!status) encode_description(&description, call->service->reply_data);
  free(version);
  free(extensions);
  return status;
}

static gfb_status load(const Call *call, gfb_error *error) {
  gfb_runtime_options options = {.flags = GFB_ALWAYS_SELF_TEST,
                                 .target = call->request->text,
                                 .shape = call->request->index,
                                 .cl_device = first_runtime(call)->device->cl_device,
                                 .cl_context = first_runtime(call)->cl_context};
  return add_bundle(call, options, error);
}

static gfb_status fetch_binary(const Call *call, gfb_error *error) {
  uint8_t *binary = NULL;
  TRY(gfbi_get_binary(call->runtime, call->request->index, &binary, &call->reply->size, error));
  call->reply->data = call->service->reply_data = binary;
  return GFB_OK;
}

static gfb_status set_sizes(const Call *call, gfb_error *error) {
  const uint8_t *numbers = call->request->data;
  uint32_t count = gfb_bundle_model(call->bundle)->dimension_count;
  if (call->request->size < (size_t)count * NUMBER_BYTES) return FAIL(error, GFB_ERROR_ARGUMENT, "a size is missing");
  gfb_size *sizes = calloc(count + 1, sizeof *sizes);
  if (!sizes) return FAIL_MEMORY(error);
  for (uint32_t i = 0; i < count; i++)
    sizes[i] =
        (gfb_size){gfb_bundle_dimension(call->bundle, 0, i)->name, (int64_t)get_number(numbers + i * NUMBER_BYTES)};
  gfb_status status = gfb_set_sizes(call->runtime, sizes, count, error);
  free(sizes);
  return status;
}

/* Sizes may have led to a narrower shape set than the one that was loaded. */
static const gfb_workload *present_workload(const Call *call) {
  const gfb_runtime_info *info = gfb_runtime_describe(call->runtime);
  return gfb_bundle_workload(call->bundle, info->target, info->shape);
}

static gfb_status measure_input(const Call *call, gfb_error *error) {
  const gfb_tensor *input = gfb_runtime_input(call->runtime, call->request->index);
  if (!input) return FAIL(error, GFB_ERROR_ARGUMENT, "there is no input %" PRIu32, call->request->index);
  call->reply->number = (int64_t)input->size;
  return GFB_OK;
}

static gfb_status find_port(const Call *call, gfb_error *error) {
  const gfb_tensor *tensor;
  for (uint32_t id = 0; (tensor = gfb_workload_tensor(present_workload(call), id)); id++) {
    call->reply->index = id;
    if (tensor->place == call->request->number && tensor->index == call->request->index) return GFB_OK;
  }
  return FAIL(error, GFB_ERROR_ARGUMENT, "the workload has no tensor for port %" PRIu32, call->request->index);
}

static gfb_status read_tensor(const Call *call, gfb_error *error) {
  TRY(make_reply_data(call, (uint64_t)call->request->number, error));
  return gfb_get_tensor(call->runtime, call->request->index, call->service->reply_data, call->reply->size, error);
}

static gfb_status launch(const Call *call, gfb_error *error) {
  uint64_t nanoseconds = 0;
  TRY(gfbi_time_unit(call->runtime, call->request->index, &nanoseconds, error));
  call->reply->number = nanoseconds < INT64_MAX ? (int64_t)nanoseconds : INT64_MAX; /* a clock that ran backwards */
  return GFB_OK;
}

static gfb_status run(const Call *call, gfb_error *error) {
  uint64_t start = gfbi_clock_ns();
  TRY(gfb_run(call->runtime, error));
  TRY(gfb_wait(call->runtime, error));
  call->reply->number = (int64_t)(gfbi_clock_ns() - start);
  return GFB_OK;
}

/* Each launch gets the time from the end of the one before to its own. */
static gfb_status profile(const Call *call, gfb_error *error) {
  const gfb_workload *workload = present_workload(call);
  uint32_t count = workload->unit_count, first = count - workload->dispatches;
  TRY(make_reply_data(call, (uint64_t)workload->dispatches * NUMBER_BYTES, error));
  uint64_t *starts = calloc(2 * (size_t)count + 1, sizeof *starts);
  if (!starts) return FAIL_MEMORY(error);
  uint64_t *ends = starts + count;
  gfb_status status = gfb_profile(call->runtime, starts, ends, count, error);
  for (uint32_t i = first; i < count; i++) {
    uint64_t since = i == first ? starts[i] : ends[i - 1];
    put_number(call->service->reply_data + (i - first) * NUMBER_BYTES, ends[i] > since ? ends[i] - since : 0);
  }
  free(starts);
  return status;
}

static gfb_status dispatch(Call call, gfb_error *error) {
  const Message *request = call.request;
  if (request->kind == REQUEST_OPEN) return open_device(&call, error);
  if (request->bundle >= call.service->bundle_count)
    return FAIL(error, GFB_ERROR_ARGUMENT, "no bundle %" PRIu32 " is loaded", request->bundle);
  call.bundle = call.service->bundles[request->bundle].bundle;
  call.runtime = call.service->bundles[request->bundle].runtime;
  switch (request->kind) {
  case REQUEST_LOAD: return load(&call, error);
  case REQUEST_BINARY: return fetch_binary(&call, error);
  case REQUEST_SIZES: return set_sizes(&call, error);
  case REQUEST_INPUT_BYTES: return measure_input(&call, error);
  case REQUEST_PORT: return find_port(&call, error);
  case REQUEST_WRITE: return gfbi_set_tensor(call.runtime, request->index, request->data, request->size, error);
  case REQUEST_READ: return read_tensor(&call, error);
  case REQUEST_LAUNCH: return launch(&call, error);
  case REQUEST_BATCH_MODIFIER:
    return gfbi_set_batch_modifier(call.runtime, request->index, (int32_t)request->number, error);
  case REQUEST_RUN: return run(&call, error);
  case REQUEST_PROFILE: return profile(&call, error);
  default: return FAIL(error, GFB_ERROR_ARGUMENT, "there is no request %" PRIu32, request->kind);
  }
}

Message service_answer(Service *service, const Message *request) {
  free(service->reply_data);
  service->reply_data = NULL;
  Message reply = {.kind = REPLY_DONE};
  if (!dispatch((Call){.service = service, .request = request, .reply = &reply}, &service->error)) return reply;
  return (Message){.kind = REPLY_FAILED, .text = service->error.message};
}
