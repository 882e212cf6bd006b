#include "target/session.h"

#include "device/device.h"
#include "loader/drivers.h"
#include "loader/opencl.h"

#include <CL/cl_ext.h>
#include <string.h>

struct Session {
  Context *ctx;
  const Plan *plan;
  const Weights *weights;
  OpenCL cl;
  const gfb_device *description;
  cl_device_id device;
  cl_context context;
  cl_command_queue queue;
  Vec(cl_program) programs;
  Map kernels;    /* by unit */
  cl_mem *memory; /* by buffer */
  Map pools;      /* by kind and number */
};

/* Some drivers print their warnings on the app's standard error. */
const char *build_options(const Plan *plan) { return plan->integer_dot ? "-w " OPTION_INTEGER_DOT : "-w"; }

static void check(const Session *s, cl_int status, const char *doing) {
  if (status) fail(s->ctx, "the driver could not %s (OpenCL error %d)", doing, status);
}

Session *session_open(Context *ctx, const char *selector, const Plan *plan, const Weights *weights) {
  const gfb_device *device = device_open(ctx, selector);
  Session *s = NEW(ctx, Session);
  *s = (Session){.ctx = ctx,
                 .plan = plan,
                 .weights = weights,
                 .description = device,
                 .device = device->cl_device,
                 .memory = NEW_ARRAY(ctx, cl_mem, plan->buffers.count)};
  gfb_error error;
  if (gfbi_load_opencl(&s->cl, NULL, NULL, &error)) fail(ctx, "%s", error.message);
  cl_int status;
  cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)device->cl_platform, 0};
  s->context = s->cl.CreateContext(properties, 1, &s->device, NULL, NULL, &status);
  check(s, status, "create a context");
  s->queue = s->cl.CreateCommandQueue(s->context, s->device, CL_QUEUE_PROFILING_ENABLE, &status);
  check(s, status, "create a queue");
  return s;
}

static const char *build_log(const Session *s, cl_program program) {
  size_t size = 0;
  (void)s->cl.GetProgramBuildInfo(program, s->device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
  char *log = allocate(s->ctx, 1, size + 1);
  (void)s->cl.GetProgramBuildInfo(program, s->device, CL_PROGRAM_BUILD_LOG, size, log, NULL);
  return log;
}

void session_add_program(Session *s, BundleCode code) {
  cl_int status;
  size_t size = (size_t)code.bytes.size;
  const char *text = code.bytes.data;
  const unsigned char *binary = code.bytes.data;
  cl_program program = code.kind == GFB_CODE_SOURCE
                           ? s->cl.CreateProgramWithSource(s->context, 1, &text, &size, &status)
                           : s->cl.CreateProgramWithBinary(s->context, 1, &s->device, &size, &binary, NULL, &status);
  check(s, status, "take the program");
  status = gfbi_build_program(&s->cl, program, s->description, build_options(s->plan));
  if (status)
    fail(s->ctx, "the driver could not build the program (OpenCL error %d):\n%s", status, build_log(s, program));
  PUSH(s->ctx, s->programs, program);
}

void session_append_binary(Session *s, int program, Text *out) {
  size_t size = 0;
  check(s, s->cl.GetProgramInfo(s->programs.at[program], CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL),
        "make a binary");
  char *binary = allocate_block(s->ctx, (int64_t)size);
  check(s, s->cl.GetProgramInfo(s->programs.at[program], CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL),
        "give its binary");
  text_append(out, binary, size);
  release_block(s->ctx, binary);
}

static bool is_pooled(const Session *s, const Buffer *buffer) {
  return s->plan->pooled && buffer->kind >= BUFFER_WEIGHT;
}

static size_t offset_of(const Session *s, const Buffer *buffer) {
  return is_pooled(s, buffer) ? (size_t)buffer->offset : 0;
}

static cl_mem pool_of(Session *s, const Buffer *buffer) {
  const char *name = format(s->ctx, "%d %d", buffer->kind, buffer->pool);
  cl_mem pool = map_get_string(&s->pools, name);
  if (pool) return pool;
  bool weights = buffer->kind == BUFFER_WEIGHT;
  int64_t bytes = weights ? s->weights->block_bytes.at[buffer->pool] : s->plan->arenas.at[buffer->pool].bytes;
  char *contents = allocate_block(s->ctx, bytes);
  for (int i = 0; weights && i < s->weights->stored.count; i++) {
    StoredWeight weight = s->weights->stored.at[i];
    if (weight.block == buffer->pool) memcpy(contents + weight.offset, weight.data, (size_t)weight.bytes);
  }
  cl_int status;
  pool = s->cl.CreateBuffer(s->context, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, (size_t)bytes, contents, &status);
  release_block(s->ctx, contents);
  check(s, status, format(s->ctx, "allocate the %lld bytes that hold tensor '%s'", (long long)bytes, buffer->name));
  map_put_string(s->ctx, &s->pools, name, pool);
  return pool;
}

static cl_mem memory_of(Session *s, const Buffer *buffer) {
  if (is_pooled(s, buffer)) return pool_of(s, buffer);
  if (s->memory[buffer->id] || !buffer->bytes) return s->memory[buffer->id];
  bool weight = buffer->kind == BUFFER_WEIGHT;
  void *zeros = weight ? NULL : allocate_block(s->ctx, buffer->bytes);
  cl_int status;
  s->memory[buffer->id] =
      s->cl.CreateBuffer(s->context, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, (size_t)buffer->bytes,
                         weight ? (void *)s->weights->stored.at[buffer->index].data : zeros, &status);
  release_block(s->ctx, zeros);
  if (status)
    fail(s->ctx, "the device cannot hold the %lld bytes of tensor '%s' (OpenCL error %d)", (long long)buffer->bytes,
         buffer->name ? buffer->name : "", status);
  return s->memory[buffer->id];
}

void session_write(Session *s, const Buffer *buffer, const void *data) {
  if (!buffer->bytes) return;
  check(s,
        s->cl.EnqueueWriteBuffer(s->queue, memory_of(s, buffer), CL_TRUE, offset_of(s, buffer), (size_t)buffer->bytes,
                                 data, 0, NULL, NULL),
        "write a buffer");
}

void session_read(Session *s, const Buffer *buffer, void *data) {
  if (!buffer->bytes) return;
  check(s,
        s->cl.EnqueueReadBuffer(s->queue, memory_of(s, buffer), CL_TRUE, offset_of(s, buffer), (size_t)buffer->bytes,
                                data, 0, NULL, NULL),
        "read a buffer");
}

void session_forget(Session *s, const Buffer *buffer) {
  if (s->memory[buffer->id]) check(s, s->cl.ReleaseMemObject(s->memory[buffer->id]), "release a buffer");
  s->memory[buffer->id] = NULL;
}

static cl_kernel kernel_of(Session *s, const Unit *unit) {
  cl_kernel kernel = map_get(&s->kernels, unit);
  if (kernel) return kernel;
  cl_int status;
  kernel = s->cl.CreateKernel(s->programs.at[unit->program], unit->kernel, &status);
  check(s, status, format(s->ctx, "create kernel %s", unit->kernel));
  map_put(s->ctx, &s->kernels, unit, kernel);
  return kernel;
}

void session_set_batch_modifier(Session *s, const Unit *unit, int modifier) {
  if (!s->cl.SetKernelExecInfo) fail(s->ctx, "the OpenCL library lacks clSetKernelExecInfo");
  check(s,
        s->cl.SetKernelExecInfo(kernel_of(s, unit), CL_KERNEL_EXEC_INFO_WORKGROUP_BATCH_SIZE_MODIFIER_ARM,
                                sizeof modifier, &modifier),
        "set a batch modifier");
}

static double elapsed(const Session *s, cl_event event) {
  cl_ulong start, end;
  check(s, s->cl.GetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL), "time a kernel");
  check(s, s->cl.GetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL), "time a kernel");
  return (double)(end - start) * 1e-9;
}

static void check_loops(const Session *s, const Unit *unit) {
  uint64_t limit = driver_loop_limit(s->description);
  if ((uint64_t)unit->loop_turns <= limit) return;
  fail(s->ctx, "the loops of %s may take %lld turns, and %s stops them after %llu; use another driver, such as PoCL",
       unit->name, (long long)unit->loop_turns, s->description->name, (unsigned long long)limit);
}

double session_launch(Session *s, const Unit *unit) {
  check_loops(s, unit);
  cl_kernel kernel = kernel_of(s, unit);
  for (int i = 0; i < unit->signature.count; i++) {
    Argument argument = unit->signature.at[i];
    cl_mem memory = memory_of(s, argument.buffer);
    cl_uint offset = (cl_uint)(argument.buffer->offset / POOL_ALIGNMENT);
    bool scalar = argument.passing == PASS_OFFSET;
    check(s,
          s->cl.SetKernelArg(kernel, (cl_uint)i, scalar ? sizeof offset : sizeof(cl_mem),
                             scalar ? (void *)&offset : &memory),
          "set an argument");
  }
  size_t local = (size_t)unit->group_size, global = local * (size_t)unit->groups;
  cl_event event;
  cl_int status = s->cl.EnqueueNDRangeKernel(s->queue, kernel, 1, NULL, &global, &local, 0, NULL, &event);
  if (!status) status = s->cl.Finish(s->queue);
  if (status) fail(s->ctx, "the driver could not run kernel %s (OpenCL error %d)", unit->kernel, status);
  double seconds = elapsed(s, event);
  (void)s->cl.ReleaseEvent(event);
  return seconds;
}
