#include "spy.h"

#include <CL/cl_ext.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

Spy spy;

void spy_reset(void) {
  spy = (Spy){.failure = CL_OUT_OF_RESOURCES};
  if (gfbi_load_opencl(&spy.real, NULL, NULL, NULL)) abort();
}

/* The linker's --wrap sends here the calls of the loader and of zstd, but not those of shared libraries. */
void *__real_realloc(void *block, size_t size);
void __real_free(void *block);

void *__wrap_realloc(void *block, size_t size) {
  if (++spy.allocations == spy.failing_allocation) {
    spy.failed = "an allocation";
    return NULL;
  }
  spy.live_allocations += !block;
  return __real_realloc(block, size);
}

void *__wrap_malloc(size_t size) { return __wrap_realloc(NULL, size); }

void *__wrap_calloc(size_t count, size_t size) {
  void *block = __wrap_realloc(NULL, count * size);
  return block ? memset(block, 0, count * size) : NULL;
}

void __wrap_free(void *block) {
  spy.live_allocations -= block != NULL;
  __real_free(block);
}

static bool must_fail(Call call, const char *name) {
  spy.calls[call]++;
  bool named = spy.failing_function && !strcmp(name, spy.failing_function);
  if (++spy.total_calls != spy.failing_call && !named) return false;
  spy.failing_function = NULL;
  spy.failed = name;
  return true;
}

#define FAILS(name) must_fail(CALL_##name, #name)

#define PLAIN(name, parameters, ...)                                                                                   \
  static cl_int spy_##name parameters { return FAILS(name) ? spy.failure : spy.real.name(__VA_ARGS__); }

#define MAKER(Type, name, parameters, ...)                                                                             \
  static Type spy_##name parameters {                                                                                  \
    *code = spy.failure;                                                                                               \
    Type made = FAILS(name) ? NULL : __VA_ARGS__;                                                                      \
    spy.live_objects += made != NULL;                                                                                  \
    return made;                                                                                                       \
  }

#define RETAINER(Type, name)                                                                                           \
  static cl_int spy_##name(Type object) {                                                                              \
    return FAILS(name) ? spy.failure : (spy.live_objects++, spy.real.name(object));                                    \
  }

/* A release that fails still releases, since no caller could do anything else about it. */
#define RELEASER(Type, name)                                                                                           \
  static cl_int spy_##name(Type object) {                                                                              \
    spy.live_objects--;                                                                                                \
    if (spy.real.name(object) != CL_SUCCESS) abort();                                                                  \
    return FAILS(name) ? spy.failure : CL_SUCCESS;                                                                     \
  }

#define INFO cl_uint what, size_t size, void *value, size_t *needed
#define ASK what, size, value, needed
#define WAIT cl_uint count, const cl_event *list, cl_event *event

static cl_int answer(const void *fact, size_t length, INFO) {
  (void)what;
  if (value && size < length) return CL_INVALID_VALUE;
  if (value) memcpy(value, fact, length);
  if (needed) *needed = length;
  return CL_SUCCESS;
}

#define PRETEND(question, fact)                                                                                        \
  if (what == (question) && (fact)) return answer(&(fact), sizeof(fact), ASK)
#define PRETEND_TEXT(question, text)                                                                                   \
  if (what == (question) && (text)) return answer(text, strlen(text) + 1, ASK)

static cl_int spy_GetPlatformInfo(cl_platform_id platform, INFO) {
  if (FAILS(GetPlatformInfo)) return spy.failure;
  const char *name = spy.disguise.nvidia_capability ? "NVIDIA CUDA" : NULL;
  PRETEND_TEXT(CL_PLATFORM_NAME, name);
  return spy.real.GetPlatformInfo(platform, ASK);
}

static cl_int spy_GetDeviceInfo(cl_device_id device, INFO) {
  if (FAILS(GetDeviceInfo)) return spy.failure;
  if (spy.disguised && spy.disguised != device) return spy.real.GetDeviceInfo(device, ASK);
  const Disguise *d = &spy.disguise;
  const char *extensions = d->nvidia_capability ? "cl_nv_device_attribute_query" : d->extensions;
  cl_uint major = d->nvidia_capability / 10, minor = d->nvidia_capability % 10;
  cl_bitfield controls = CL_DEVICE_SCHEDULING_WORKGROUP_BATCH_SIZE_MODIFIER_ARM;
  PRETEND(CL_DEVICE_TYPE, d->type);
  PRETEND(CL_DEVICE_MAX_MEM_ALLOC_SIZE, d->max_allocation);
  PRETEND(CL_DEVICE_GLOBAL_MEM_SIZE, d->global_memory);
  PRETEND(CL_DEVICE_LOCAL_MEM_SIZE, d->local_memory);
  PRETEND(CL_DEVICE_MAX_WORK_GROUP_SIZE, d->max_group_size);
  PRETEND(CL_DEVICE_MAX_PARAMETER_SIZE, d->max_argument_bytes);
  PRETEND(CL_DEVICE_MEM_BASE_ADDR_ALIGN, d->alignment_bits);
  PRETEND(CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV, major);
  PRETEND(CL_DEVICE_SCHEDULING_CONTROLS_CAPABILITIES_ARM, controls);
  PRETEND_TEXT(CL_DEVICE_NAME, d->name);
  PRETEND_TEXT(CL_DEVICE_VENDOR, d->vendor);
  PRETEND_TEXT(CL_DEVICE_VERSION, d->version);
  PRETEND_TEXT(CL_DRIVER_VERSION, d->driver_version);
  PRETEND_TEXT(CL_DEVICE_PROFILE, d->profile);
  PRETEND_TEXT(CL_DEVICE_EXTENSIONS, extensions);
  if (what == CL_DEVICE_AVAILABLE && d->unavailable) return answer(&(cl_bool){CL_FALSE}, sizeof(cl_bool), ASK);
  if (what == CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV) return answer(&minor, sizeof minor, ASK);
  return spy.real.GetDeviceInfo(device, ASK);
}

static cl_int spy_GetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device, INFO) {
  if (FAILS(GetKernelWorkGroupInfo)) return spy.failure;
  size_t limit = spy.disguise.first_kernel_group_size;
  spy.disguise.first_kernel_group_size = 0;
  PRETEND(CL_KERNEL_WORK_GROUP_SIZE, limit);
  return spy.real.GetKernelWorkGroupInfo(kernel, device, ASK);
}

static bool starts_with(const void *bytes, size_t size, const char *mark) {
  return size >= strlen(mark) && !memcmp(bytes, mark, strlen(mark));
}

static cl_program load_source(cl_context context, const char **source, const size_t *length, cl_int *code) {
  if (!spy.wrong_programs) return spy.real.CreateProgramWithSource(context, 1, source, length, code);
  spy.wrong_programs--;
  const char *texts[] = {"size_t even_id(void) { return get_global_id(0) / 2 * 2; }\n"
                         "#undef get_global_id\n#define get_global_id(axis) even_id()\n",
                         *source};
  return spy.real.CreateProgramWithSource(context, 2, texts, (size_t[]){0, *length}, code);
}

static cl_program load_binary(cl_context context, const cl_device_id *device, const size_t *size,
                              const unsigned char **bytes, cl_int *code) {
  *code = CL_INVALID_BINARY;
  if (starts_with(*bytes, *size, SPY_BAD_BINARY)) return NULL;
  if (starts_with(*bytes, *size, SPY_BINARY))
    return spy.real.CreateProgramWithSource(context, 1, (const char **)bytes, size, code);
  return spy.real.CreateProgramWithBinary(context, 1, device, size, bytes, NULL, code);
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *host, cl_int *code) {
  spy.host_pointer_buffers += (flags & CL_MEM_USE_HOST_PTR) != 0;
  spy.read_only_buffers += (flags & CL_MEM_READ_ONLY) != 0;
  return spy.real.CreateBuffer(context, flags, size, host, code);
}

static cl_int count_event(cl_int code, const cl_event *event) {
  spy.events += event && code == CL_SUCCESS;
  spy.live_objects += event && code == CL_SUCCESS;
  return code;
}

#define COMMAND(name, parameters, ...)                                                                                 \
  static cl_int spy_##name parameters {                                                                                \
    return FAILS(name) ? spy.failure : count_event(spy.real.name(__VA_ARGS__), event);                                 \
  }
#define TRANSFER(name, host_parameter)                                                                                 \
  static cl_int spy_##name(cl_command_queue queue, cl_mem memory, cl_bool blocks, size_t at, size_t bytes,             \
                           host_parameter, WAIT) {                                                                     \
    spy.waits += blocks;                                                                                               \
    if (FAILS(name)) return spy.failure;                                                                               \
    return count_event(spy.real.name(queue, memory, blocks, at, bytes, host, count, list, event), event);              \
  }

static cl_int spy_EnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                                       const size_t *offset, const size_t *global, const size_t *local, WAIT) {
  if (FAILS(EnqueueNDRangeKernel)) return spy.failure;
  return count_event(
      spy.real.EnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, count, list, event), event);
}

static cl_int spy_EnqueueMarkerWithWaitList(cl_command_queue queue, WAIT) {
  if (FAILS(EnqueueMarkerWithWaitList)) return spy.failure;
  return count_event(spy.real.EnqueueMarkerWithWaitList(queue, count, list, event), event);
}

/* The sample's only arguments of a pointer's size are buffers. */
static cl_int spy_SetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void *value) {
  if (FAILS(SetKernelArg)) return spy.failure;
  cl_mem buffer = size == sizeof(cl_mem) ? *(const cl_mem *)value : NULL;
  void *host = NULL;
  if (buffer) spy.real.GetMemObjectInfo(buffer, CL_MEM_HOST_PTR, sizeof host, &host, NULL);
  spy.misaligned_arguments += (uintptr_t)host % 64 != 0;
  return spy.real.SetKernelArg(kernel, index, size, value);
}

/* Even one that fails leaves the device idle, as a lost device is. */
static cl_int spy_Finish(cl_command_queue queue) {
  spy.waits++;
  cl_int code = spy.real.Finish(queue);
  return FAILS(Finish) ? spy.failure : code;
}

static cl_int spy_SetKernelExecInfo(cl_kernel kernel, cl_uint what, size_t size, const void *value) {
  if (kernel && what == CL_KERNEL_EXEC_INFO_WORKGROUP_BATCH_SIZE_MODIFIER_ARM && size == sizeof(cl_int))
    memcpy(&spy.batch_modifier, value, size);
  return CL_SUCCESS;
}

typedef void (*ContextCallback)(const char *, const void *, size_t, void *);
typedef void (*BuildCallback)(cl_program, void *);

/* clang-format off */
PLAIN(GetPlatformIDs, (cl_uint n, cl_platform_id *ids, cl_uint *found), n, ids, found)
PLAIN(GetDeviceIDs, (cl_platform_id p, cl_device_type t, cl_uint n, cl_device_id *ids, cl_uint *m), p, t, n, ids, m)
PLAIN(GetContextInfo, (cl_context c, INFO), c, ASK)
PLAIN(GetCommandQueueInfo, (cl_command_queue q, INFO), q, ASK)
PLAIN(GetMemObjectInfo, (cl_mem m, INFO), m, ASK)
PLAIN(GetProgramInfo, (cl_program p, INFO), p, ASK)
PLAIN(GetProgramBuildInfo, (cl_program p, cl_device_id d, INFO), p, d, ASK)
PLAIN(GetEventProfilingInfo, (cl_event e, INFO), e, ASK)
static cl_int spy_BuildProgram(cl_program p, cl_uint n, const cl_device_id *d, const char *o, BuildCallback f, void *u) {
  (void)snprintf(spy.build_options, sizeof spy.build_options, "%s", o);
  return FAILS(BuildProgram) ? spy.failure : spy.real.BuildProgram(p, n, d, o, f, u);
}
TRANSFER(EnqueueReadBuffer, void *host)
TRANSFER(EnqueueWriteBuffer, const void *host)
COMMAND(EnqueueFillBuffer, (cl_command_queue q, cl_mem m, const void *v, size_t width, size_t at, size_t n, WAIT),
      q, m, v, width, at, n, count, list, event)
COMMAND(EnqueueBarrierWithWaitList, (cl_command_queue q, WAIT), q, count, list, event)
COMMAND(EnqueueCopyBuffer, (cl_command_queue q, cl_mem from, cl_mem to, size_t a, size_t b, size_t n, WAIT),
      q, from, to, a, b, n, count, list, event)
PLAIN(GetEventInfo, (cl_event e, INFO), e, ASK)
PLAIN(Flush, (cl_command_queue q), q)
MAKER(cl_context, CreateContext,
      (const cl_context_properties *p, cl_uint n, const cl_device_id *d, ContextCallback f, void *u, cl_int *code),
      spy.real.CreateContext(p, n, d, f, u, code))
MAKER(cl_command_queue, CreateCommandQueue, (cl_context c, cl_device_id d, cl_bitfield p, cl_int *code),
      spy.real.CreateCommandQueue(c, d, p, code))
MAKER(cl_mem, CreateBuffer, (cl_context c, cl_mem_flags f, size_t n, void *host, cl_int *code),
      create_buffer(c, f, n, host, code))
MAKER(cl_mem, CreateSubBuffer, (cl_mem m, cl_mem_flags f, cl_uint type, const void *region, cl_int *code),
      spy.real.CreateSubBuffer(m, f, type, region, code))
MAKER(cl_mem, CreateImage,
      (cl_context c, cl_mem_flags f, const cl_image_format *t, const cl_image_desc *d, void *host, cl_int *code),
      spy.real.CreateImage(c, f, t, d, host, code))
MAKER(cl_program, CreateProgramWithSource, (cl_context c, cl_uint n, const char **s, const size_t *l, cl_int *code),
      n == 1 ? load_source(c, s, l, code) : NULL)
MAKER(cl_program, CreateProgramWithBinary,
      (cl_context c, cl_uint n, const cl_device_id *d, const size_t *l, const cl_uchar **b, cl_int *s, cl_int *code),
      n == 1 && !s ? load_binary(c, d, l, b, code) : NULL)
MAKER(cl_kernel, CreateKernel, (cl_program p, const char *name, cl_int *code), spy.real.CreateKernel(p, name, code))
RETAINER(cl_context, RetainContext)
RETAINER(cl_command_queue, RetainCommandQueue)
RETAINER(cl_mem, RetainMemObject)
RETAINER(cl_event, RetainEvent)
RELEASER(cl_context, ReleaseContext)
RELEASER(cl_command_queue, ReleaseCommandQueue)
RELEASER(cl_mem, ReleaseMemObject)
RELEASER(cl_program, ReleaseProgram)
RELEASER(cl_kernel, ReleaseKernel)
RELEASER(cl_event, ReleaseEvent)

gfb_function spy_lookup(const char *name, void *user) {
  (void)user;
  if (spy.missing && !strcmp(name, spy.missing)) return NULL;
#define X(function) if (!strcmp(name, "cl" #function)) return (gfb_function)spy_##function;
  OPENCL_FUNCTIONS(X)
  OPENCL_OPTIONAL_FUNCTIONS(X)
#undef X
  return NULL;
}
/* clang-format on */
