/* An OpenCL library with one GPU, which builds nothing and whose kernels do nothing. A launch's time follows from its
 * size and its program alone, so tuning is quick, and always finds the same. It prints on standard output, as some
 * drivers do.
 *
 *     MOCK_NAME    the device's name
 *     MOCK_TIMES   a file that gets the nanoseconds of each program's first launch
 *     MOCK_CRASH   a launch that would take these nanoseconds, or "any", kills the process
 *     MOCK_HANG    or never ends, once it has been checked and is being timed */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* OpenCL fixes the parameters, and few matter here. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters,readability-inconsistent-declaration-parameter-name) */

#define BINARY_START "mock binary "

/* Every handle is one of these. None is freed, so the list keeps them from counting as leaks. */
typedef struct Object {
  struct Object *older;
  char *bytes; /* a buffer's contents, or a program's binary */
  size_t size;
  cl_ulong number; /* the hash of a program or a kernel, or an event's nanoseconds */
  int launches;
} Object;

static Object the_device, *newest;

static void *create(Object contents, cl_int *error) {
  contents.older = newest;
  newest = malloc(sizeof *newest);
  *newest = contents;
  if (error) *error = CL_SUCCESS;
  return newest;
}

static cl_int answer(const void *value, size_t size, size_t room, void *out, size_t *needed) {
  if (needed) *needed = size;
  if (out && room < size) return CL_INVALID_VALUE;
  if (out) memcpy(out, value, size);
  return CL_SUCCESS;
}

#define ANSWER(type, ...) answer((type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}), room, out, needed)
#define ANSWER_TEXT(text) answer(text, strlen(text) + 1, room, out, needed)
#define QUERY cl_uint name, size_t room, void *out, size_t *needed
#define EVENTS cl_uint wait_count, const cl_event *wait, cl_event *event

static cl_int complete(cl_event *event, cl_ulong nanoseconds) {
  if (event) *event = create((Object){.number = nanoseconds}, NULL);
  return CL_SUCCESS;
}

/* ---- The device ---- */

cl_int clGetPlatformIDs(cl_uint room, cl_platform_id *platforms, cl_uint *count) {
  puts("mock driver: starting");
  fflush(stdout);
  *platforms = (cl_platform_id)&the_device;
  *count = 1;
  return CL_SUCCESS;
}

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id *ids, cl_uint *count) {
  *ids = (cl_device_id)&the_device;
  *count = 1;
  return CL_SUCCESS;
}

cl_int clGetPlatformInfo(cl_platform_id platform, QUERY) { return ANSWER_TEXT("Mock"); }

cl_int clGetDeviceInfo(cl_device_id device, QUERY) {
  const char *device_name = getenv("MOCK_NAME");
  if (!device_name) device_name = "Mock GPU";
  switch (name) {
  case CL_DEVICE_NAME: return ANSWER_TEXT(device_name);
  case CL_DEVICE_VENDOR: return ANSWER_TEXT("Nobody");
  case CL_DEVICE_VERSION: return ANSWER_TEXT("OpenCL 1.2");
  case CL_DRIVER_VERSION: return ANSWER_TEXT("1.0");
  case CL_DEVICE_PROFILE: return ANSWER_TEXT("FULL_PROFILE");
  case CL_DEVICE_EXTENSIONS: return ANSWER_TEXT("cl_khr_byte_addressable_store");
  case CL_DEVICE_PLATFORM: return ANSWER(void *, &the_device);
  case CL_DEVICE_TYPE: return ANSWER(cl_device_type, CL_DEVICE_TYPE_GPU);
  case CL_DEVICE_GLOBAL_MEM_SIZE:
  case CL_DEVICE_MAX_MEM_ALLOC_SIZE: return ANSWER(cl_ulong, 1 << 30);
  case CL_DEVICE_LOCAL_MEM_SIZE: return ANSWER(cl_ulong, 1 << 15);
  case CL_DEVICE_MAX_WORK_GROUP_SIZE: return ANSWER(size_t, 256);
  case CL_DEVICE_MAX_WORK_ITEM_SIZES: return ANSWER(size_t, 256, 256, 256);
  case CL_DEVICE_MAX_PARAMETER_SIZE: return ANSWER(size_t, 1024);
  case CL_DEVICE_MAX_COMPUTE_UNITS:
  case CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT: return ANSWER(cl_uint, 4);
  case CL_DEVICE_MEM_BASE_ADDR_ALIGN: return ANSWER(cl_uint, 1024);
  case CL_DEVICE_ADDRESS_BITS: return ANSWER(cl_uint, 64);
  case CL_DEVICE_AVAILABLE: return ANSWER(cl_bool, CL_TRUE);
  default: /* it lacks whatever else is asked about */
    if (out) memset(out, 0, room);
    if (needed) *needed = room;
    return CL_SUCCESS;
  }
}

cl_context clCreateContext(const cl_context_properties *properties, cl_uint count, const cl_device_id *devices,
                           void (*notify)(const char *, const void *, size_t, void *), void *user, cl_int *error) {
  return create((Object){0}, error);
}

cl_int clGetContextInfo(cl_context context, QUERY) { return ANSWER(void *, &the_device); }

cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id device, cl_command_queue_properties properties,
                                      cl_int *error) {
  return create((Object){0}, error);
}

/* ---- Memory ---- */

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *host, cl_int *error) {
  char *bytes = calloc(size, 1);
  if (host) memcpy(bytes, host, size);
  return create((Object){.bytes = bytes}, error);
}

cl_mem clCreateSubBuffer(cl_mem buffer, cl_mem_flags flags, cl_buffer_create_type type, const void *region,
                         cl_int *error) {
  return create((Object){.bytes = ((Object *)buffer)->bytes + ((const cl_buffer_region *)region)->origin}, error);
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset, size_t size,
                           void *host, EVENTS) {
  memcpy(host, ((Object *)buffer)->bytes + offset, size);
  return complete(event, 0);
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset, size_t size,
                            const void *host, EVENTS) {
  memcpy(((Object *)buffer)->bytes + offset, host, size);
  return complete(event, 0);
}

cl_int clEnqueueFillBuffer(cl_command_queue queue, cl_mem buffer, const void *pattern, size_t pattern_size,
                           size_t offset, size_t size, EVENTS) {
  return complete(event, 0); /* buffers start as zeros */
}

/* ---- Programs ---- */

static cl_program create_program(const char *start, const char *text, size_t size, cl_int *error) {
  Object program = {.size = strlen(start) + size};
  program.bytes = malloc(program.size + 1);
  snprintf(program.bytes, program.size + 1, "%s%.*s", start, (int)size, text);
  for (size_t i = 0; i < program.size; i++) program.number = program.number * 31 + (unsigned char)program.bytes[i];
  return create(program, error);
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **texts, const size_t *sizes,
                                     cl_int *error) {
  return create_program(BINARY_START, *texts, *sizes, error);
}

cl_program clCreateProgramWithBinary(cl_context context, cl_uint count, const cl_device_id *devices,
                                     const size_t *sizes, const unsigned char **binaries, cl_int *statuses,
                                     cl_int *error) {
  if (*sizes >= strlen(BINARY_START) && !memcmp(*binaries, BINARY_START, strlen(BINARY_START)))
    return create_program("", (const char *)*binaries, *sizes, error);
  *error = CL_INVALID_BINARY;
  return NULL;
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices, const char *options,
                      void (*notify)(cl_program, void *), void *user) {
  puts("mock driver: building");
  return fflush(stdout);
}

cl_int clGetProgramInfo(cl_program program, QUERY) {
  const Object *own = (Object *)program;
  if (name == CL_PROGRAM_DEVICES) return ANSWER(void *, &the_device);
  if (name == CL_PROGRAM_BINARY_SIZES) return ANSWER(size_t, own->size);
  memcpy(*(char **)out, own->bytes, own->size);
  return CL_SUCCESS;
}

cl_kernel clCreateKernel(cl_program program, const char *name, cl_int *error) {
  return create((Object){.number = ((Object *)program)->number}, error);
}

cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device, QUERY) {
  return name == CL_KERNEL_WORK_GROUP_SIZE ? ANSWER(size_t, 256) : ANSWER(cl_ulong, 0);
}

/* ---- Launches ---- */

static int is_named(const char *variable, cl_ulong nanoseconds) {
  const char *value = getenv(variable);
  return value && (!strcmp(value, "any") || strtoull(value, NULL, 10) == nanoseconds);
}

static void record_time(cl_ulong nanoseconds) {
  const char *path = getenv("MOCK_TIMES");
  FILE *file = path ? fopen(path, "a") : NULL;
  if (!file) return;
  fprintf(file, "%llu\n", (unsigned long long)nanoseconds);
  fclose(file);
}

/* Fewer work-items are faster here, unlike in the planner's estimates. The hash breaks ties. */
cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t *offset,
                              const size_t *global, const size_t *local, EVENTS) {
  enum { NANOSECONDS_AN_ITEM = 9973 };
  Object *own = (Object *)kernel;
  cl_ulong nanoseconds = *global * NANOSECONDS_AN_ITEM + own->number % NANOSECONDS_AN_ITEM;
  if (!own->launches++) record_time(nanoseconds);
  if (is_named("MOCK_CRASH", nanoseconds)) raise(SIGKILL);
  while (own->launches > 1 && is_named("MOCK_HANG", nanoseconds)) pause();
  return complete(event, nanoseconds);
}

cl_int clGetEventProfilingInfo(cl_event event, QUERY) {
  return ANSWER(cl_ulong, name == CL_PROFILING_COMMAND_END ? ((Object *)event)->number : 0);
}

cl_int clEnqueueBarrierWithWaitList(cl_command_queue queue, EVENTS) { return complete(event, 0); }
cl_int clEnqueueMarkerWithWaitList(cl_command_queue queue, EVENTS) { return complete(event, 0); }

/* ---- The rest ---- */

cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void *value) { return CL_SUCCESS; }
cl_int clGetCommandQueueInfo(cl_command_queue queue, QUERY) { return CL_INVALID_VALUE; }
cl_int clGetMemObjectInfo(cl_mem buffer, QUERY) { return CL_INVALID_VALUE; }
cl_int clGetProgramBuildInfo(cl_program program, cl_device_id device, QUERY) { return CL_INVALID_VALUE; }

#define DOES_NOTHING(function, Handle)                                                                                 \
  cl_int function(Handle handle) { return CL_SUCCESS; }

DOES_NOTHING(clRetainContext, cl_context)
DOES_NOTHING(clReleaseContext, cl_context)
DOES_NOTHING(clRetainCommandQueue, cl_command_queue)
DOES_NOTHING(clReleaseCommandQueue, cl_command_queue)
DOES_NOTHING(clRetainMemObject, cl_mem)
DOES_NOTHING(clReleaseMemObject, cl_mem)
DOES_NOTHING(clReleaseProgram, cl_program)
DOES_NOTHING(clReleaseKernel, cl_kernel)
DOES_NOTHING(clReleaseEvent, cl_event)
DOES_NOTHING(clFlush, cl_command_queue)
DOES_NOTHING(clFinish, cl_command_queue)
/* NOLINTEND(misc-unused-parameters,readability-inconsistent-declaration-parameter-name) */
