/* Inputs and outputs: copying them, and swapping in the app's buffers. A change only marks the port; the next run
 * checks all ports together and points the kernels at those that changed. */
#include "runtime.h"

#include <stdlib.h>
#include <string.h>

/* Kernels load and store whole vectors, of up to 16 floats, and a CPU faults on one that is not aligned. */
enum { VECTOR_ALIGNMENT = 64 };

static const gfb_tensor *selected_ports(const gfb_runtime *runtime) { return runtime->selected->ports; }

/* A bound buffer has room for this, so that it serves at any sizes. */
static const gfb_tensor *at_its_largest(const gfb_runtime *runtime, const gfb_tensor *port) {
  return shape_ports(runtime->bundle, runtime->info.shape) + port_number(runtime->bundle, port);
}

static const char *role(const gfb_tensor *tensor) { return tensor->place == GFB_PLACE_INPUT ? "input" : "output"; }

static gfb_status find_port(gfb_runtime *runtime, gfb_place place, const char *name, const gfb_tensor **tensor,
                            gfb_error *error) {
  TRY(gfbi_check_usable(runtime, error));
  if (!name) return FAIL(error, GFB_ERROR_ARGUMENT, "the tensor's name is a null pointer");
  const gfb_tensor *(*port_at)(const gfb_runtime *, uint32_t) =
      place == GFB_PLACE_INPUT ? gfb_runtime_input : gfb_runtime_output;
  for (uint32_t i = 0; (*tensor = port_at(runtime, i)); i++)
    if (!strcmp((*tensor)->name, name)) return GFB_OK;
  gfbi_set_error(error, GFB_ERROR_ARGUMENT, "there is no %s '%.200s'; the model has",
                 place == GFB_PLACE_INPUT ? "input" : "output", name);
  const gfb_tensor *port;
  for (uint32_t i = 0; (port = port_at(runtime, i)); i++)
    gfbi_extend_error(error, "%s '%.200s'", i ? "," : "", port->name);
  if (!port_at(runtime, 0)) gfbi_extend_error(error, " none");
  return GFB_ERROR_ARGUMENT;
}

static Port *port_of(const gfb_runtime *runtime, const gfb_tensor *tensor) {
  return &runtime->ports[port_number(runtime->bundle, tensor)];
}

static gfb_status fail_size(const gfb_tensor *tensor, size_t size, gfb_error *error) {
  gfbi_set_error(error, GFB_ERROR_ARGUMENT, "'%.200s' is %s[", tensor->name, gfb_type_name(tensor->type));
  for (uint32_t i = 0; i < tensor->rank; i++) gfbi_extend_error(error, "%s%" PRId64, i ? "," : "", tensor->dims[i]);
  gfbi_extend_error(error, "], which is %" PRIu64 " bytes, but the buffer has %zu", tensor->size, size);
  return GFB_ERROR_ARGUMENT;
}

gfb_status gfbi_check_host_buffer(const gfb_tensor *tensor, const void *data, size_t size, gfb_error *error) {
  if (size != tensor->size) return fail_size(tensor, size, error);
  if (size && !data) return FAIL(error, GFB_ERROR_ARGUMENT, "the data of '%s' is a null pointer", tensor->name);
  return GFB_OK;
}

/* The driver would refuse too, but that could not be told from a lost device. */
static gfb_status check_host_access(const Port *port, cl_mem_flags forbidding, gfb_error *error) {
  if (!(port->bound_flags & (forbidding | CL_MEM_HOST_NO_ACCESS))) return GFB_OK;
  return FAIL(error, GFB_ERROR_ARGUMENT, "the bound buffer's flags forbid this access from the host");
}

gfb_status gfbi_write_buffer(gfb_runtime *runtime, cl_mem buffer, size_t offset, const void *data, size_t size,
                             gfb_error *error) {
  TRY_BLOCKING(runtime, error, EnqueueWriteBuffer, runtime->info.cl_queue, buffer, CL_TRUE, offset, size, data, 0, NULL,
               gfbi_command_event(runtime));
  return GFB_OK;
}

gfb_status gfbi_read_buffer(gfb_runtime *runtime, cl_mem buffer, size_t offset, void *data, size_t size,
                            gfb_error *error) {
  TRY_BLOCKING(runtime, error, EnqueueReadBuffer, runtime->info.cl_queue, buffer, CL_TRUE, offset, size, data, 0, NULL,
               gfbi_command_event(runtime));
  return GFB_OK;
}

/* The driver reads the copy later. A call that waits for the queue frees them all, so one that finds no room waits. */
static gfb_status write_without_waiting(gfb_runtime *runtime, cl_mem buffer, size_t offset, const void *data,
                                        size_t size, gfb_error *error) {
  enum { MOST_BYTES = 16 << 10, ROOM_BYTES = 64 << 10 };
  if (size <= MOST_BYTES && !runtime->small_inputs) runtime->small_inputs = malloc(ROOM_BYTES);
  if (size > MOST_BYTES || !runtime->small_inputs || runtime->small_input_bytes + size > ROOM_BYTES)
    return gfbi_write_buffer(runtime, buffer, offset, data, size, error);
  void *copy = memcpy(runtime->small_inputs + runtime->small_input_bytes, data, size);
  runtime->small_input_bytes += size;
  TRY(gfbi_check_awaited(runtime, error));
  return CL_QUEUE(runtime, error, EnqueueWriteBuffer, runtime->info.cl_queue, buffer, CL_FALSE, offset, size, copy, 0,
                  NULL, gfbi_command_event(runtime));
}

static gfb_status set_input(gfb_runtime *runtime, const char *name, const void *data, size_t size, bool waits,
                            gfb_error *error) {
  const gfb_tensor *tensor;
  TRY(gfbi_check_usable(runtime, error));
  TRY(follow_states(runtime, error));
  TRY(find_port(runtime, GFB_PLACE_INPUT, name, &tensor, error));
  TRY(gfbi_check_host_buffer(tensor, data, size, error));
  if (!size) return GFB_OK;
  Port *port = port_of(runtime, tensor);
  TRY(check_host_access(port, CL_MEM_HOST_READ_ONLY, error));
  gfb_status status =
      (waits ? gfbi_write_buffer : write_without_waiting)(runtime, port_buffer(port), 0, data, size, error);
  if (!port->bound) port->filled = !status;
  if (status) { /* the next run checks again that the input has a value */
    port->stale = true;
    runtime->ready = false;
  }
  return status;
}

gfb_status gfb_set_input(gfb_runtime *runtime, const char *name, const void *data, size_t size, gfb_error *error) {
  return set_input(runtime, name, data, size, true, error);
}

gfb_status gfb_enqueue_input(gfb_runtime *runtime, const char *name, const void *data, size_t size, gfb_error *error) {
  return set_input(runtime, name, data, size, false, error);
}

static gfb_status read_tensor(gfb_runtime *runtime, const gfb_tensor *tensor, cl_mem buffer, size_t offset, void *data,
                              size_t size, gfb_error *error) {
  if (tensor->place == GFB_PLACE_OUTPUT) TRY(gfbi_learn_counts(runtime, error));
  TRY(gfbi_check_host_buffer(tensor, data, size, error));
  if (tensor->place == GFB_PLACE_OUTPUT && port_of(runtime, tensor)->changed_at == runtime->runs)
    return FAIL(error, GFB_ERROR_ARGUMENT, "no run has written the output '%s' yet", tensor->name);
  if (!size) return GFB_OK;
  if (is_port(tensor)) TRY(check_host_access(port_of(runtime, tensor), CL_MEM_HOST_WRITE_ONLY, error));
  TRY(gfbi_read_buffer(runtime, buffer, offset, data, size, error));
  gfbi_write_cache(runtime);
  return GFB_OK;
}

gfb_status gfb_get_output(gfb_runtime *runtime, const char *name, void *data, size_t size, gfb_error *error) {
  const gfb_tensor *tensor;
  TRY(find_port(runtime, GFB_PLACE_OUTPUT, name, &tensor, error));
  return read_tensor(runtime, tensor, port_buffer(port_of(runtime, tensor)), 0, data, size, error);
}

gfb_status gfb_get_tensor(gfb_runtime *runtime, uint32_t id, void *data, size_t size, gfb_error *error) {
  TRY(gfbi_check_usable(runtime, error));
  const gfb_tensor *tensor = gfb_workload_tensor(&runtime->selected->workload->info, id);
  if (!tensor) return FAIL(error, GFB_ERROR_ARGUMENT, "there is no tensor %" PRIu32, id);
  if (is_port(tensor)) tensor = &selected_ports(runtime)[port_number(runtime->bundle, tensor)];
  cl_mem buffer = is_port(tensor) ? port_buffer(port_of(runtime, tensor)) : NULL;
  size_t offset = 0;
  if (tensor->size && !is_port(tensor))
    TRY(gfbi_locate_tensor(runtime, runtime->selected, tensor, &buffer, &offset, error));
  return read_tensor(runtime, tensor, buffer, offset, data, size, error);
}

#define QUERY(name, place)                                                                                             \
  TRY(CL(&runtime->cl, error, GetMemObjectInfo, port->bound, name, sizeof(place), &(place), NULL))

static gfb_status inspect_buffer(gfb_runtime *runtime, const gfb_tensor *tensor, Port *port, gfb_error *error) {
  cl_mem_object_type type = 0;
  cl_mem_flags flags = 0;
  cl_context context = NULL;
  size_t size = 0;
  QUERY(CL_MEM_TYPE, type);
  QUERY(CL_MEM_FLAGS, flags);
  QUERY(CL_MEM_CONTEXT, context);
  QUERY(CL_MEM_SIZE, size);
  QUERY(CL_MEM_ASSOCIATED_MEMOBJECT, port->bound_root);
  QUERY(CL_MEM_OFFSET, port->bound_offset);
  if (!port->bound_root) port->bound_root = port->bound;
  port->bound_flags = flags;
  const char *fault = NULL;
  if (flags & CL_MEM_READ_ONLY && tensor->place == GFB_PLACE_OUTPUT) fault = "is read-only";
  if (flags & CL_MEM_WRITE_ONLY) fault = "is write-only";
  if (context != runtime->info.cl_context) fault = "belongs to another context";
  if (type != CL_MEM_OBJECT_BUFFER) fault = "is an image";
  if (fault) return FAIL(error, GFB_ERROR_ARGUMENT, "the buffer for the %s '%s' %s", role(tensor), tensor->name, fault);
  return size < tensor->size ? fail_size(tensor, size, error) : GFB_OK;
}

/* A driver aligns the memory that it allocates, but may use the app's own (CL_MEM_USE_HOST_PTR) wherever that lies.
 * Kernels then get a buffer of ours, and each run copies. */
static gfb_status stage_if_misaligned(gfb_runtime *runtime, const gfb_tensor *tensor, Port *next, gfb_error *error) {
  void *host = NULL;
  TRY(CL(&runtime->cl, error, GetMemObjectInfo, next->bound_root, CL_MEM_HOST_PTR, sizeof host, &host, NULL));
  next->staged = host && tensor->size && ((uintptr_t)host + next->bound_offset) % VECTOR_ALIGNMENT;
  if (!next->staged) return GFB_OK;
  if (!runtime->cl.EnqueueCopyBuffer)
    return FAIL(error, GFB_ERROR_ARGUMENT,
                "the buffer for the %s '%s' is not aligned to %d bytes, and the look-up lacks clEnqueueCopyBuffer",
                role(tensor), tensor->name, VECTOR_ALIGNMENT);
  Port *port = port_of(runtime, tensor);
  if (!port->staging)
    TRY(gfbi_create_port_buffer(runtime, port_number(runtime->bundle, tensor), &port->staging, error));
  next->staging = port->staging;
  return GFB_OK;
}

gfb_status gfbi_copy_staged(gfb_runtime *runtime, gfb_place place, cl_command_queue queue, gfb_error *error) {
  const gfb_tensor *tensors = selected_ports(runtime);
  for (uint32_t i = 0; i < runtime->bundle->port_count; i++) {
    const Port *port = &runtime->ports[i];
    if (!port->staged || tensors[i].place != place || !tensors[i].size) continue;
    cl_mem from = place == GFB_PLACE_INPUT ? port->bound : port->staging;
    cl_mem to = place == GFB_PLACE_INPUT ? port->staging : port->bound;
    TRY(CL_QUEUE(runtime, error, EnqueueCopyBuffer, queue, from, to, 0, 0, (size_t)tensors[i].size, 0, NULL,
                 gfbi_command_event(runtime)));
  }
  return GFB_OK;
}

/* The port with its own buffers and no binding. */
static Port unbound(const gfb_runtime *runtime, const Port *port) {
  return (Port){.own = port->own, .staging = port->staging, .changed_at = runtime->runs, .stale = true};
}

static gfb_status bind_port(gfb_runtime *runtime, gfb_place place, const char *name, cl_mem buffer, gfb_error *error) {
  const gfb_tensor *tensor;
  TRY(find_port(runtime, place, name, &tensor, error));
  Port *port = port_of(runtime, tensor);
  if (buffer == port->bound) return GFB_OK;
  Port next = unbound(runtime, port);
  next.bound = buffer;
  next.filled = port->filled;
  if (buffer) {
    tensor = at_its_largest(runtime, tensor);
    TRY(inspect_buffer(runtime, tensor, &next, error));
    TRY(stage_if_misaligned(runtime, tensor, &next, error));
    TRY(CL(&runtime->cl, error, RetainMemObject, buffer));
  }
  if (port->bound) runtime->cl.ReleaseMemObject(port->bound);
  *port = next;
  runtime->ready = false;
  return GFB_OK;
}

gfb_status gfb_bind_input(gfb_runtime *runtime, const char *name, gfb_cl_mem buffer, gfb_error *error) {
  return bind_port(runtime, GFB_PLACE_INPUT, name, buffer, error);
}

gfb_status gfb_bind_output(gfb_runtime *runtime, const char *name, gfb_cl_mem buffer, gfb_error *error) {
  return bind_port(runtime, GFB_PLACE_OUTPUT, name, buffer, error);
}

void gfbi_reset_ports(gfb_runtime *runtime) {
  for (uint32_t i = 0; i < runtime->bundle->port_count; i++) {
    Port *port = &runtime->ports[i];
    if (port->bound) runtime->cl.ReleaseMemObject(port->bound);
    *port = unbound(runtime, port);
  }
  runtime->ready = false;
}

void gfbi_release_ports(gfb_runtime *runtime) {
  gfbi_reset_ports(runtime);
  for (uint32_t i = 0; i < runtime->bundle->port_count; i++) {
    Port *port = &runtime->ports[i];
    if (port->own) runtime->cl.ReleaseMemObject(port->own);
    if (port->staging) runtime->cl.ReleaseMemObject(port->staging);
    *port = (Port){0};
  }
}

void gfbi_forget_outputs(gfb_runtime *runtime) {
  gfbi_forget_counts(runtime);
  for (uint32_t i = runtime->bundle->input_slots; i < runtime->bundle->port_count; i++)
    runtime->ports[i].changed_at = runtime->runs;
}

static gfb_status check_overlaps(const gfb_runtime *runtime, uint32_t output, gfb_error *error) {
  const gfb_tensor *tensors = selected_ports(runtime);
  if (runtime->selected->workload->report.tensor)
    tensors = at_its_largest(runtime, tensors); /* as a run may make them */
  const Port *a = &runtime->ports[output];
  for (uint32_t i = 0; a->bound && tensors[output].size && i < output; i++) {
    const Port *b = &runtime->ports[i];
    if (a->bound_root == b->bound_root && tensors[i].size && a->bound_offset < b->bound_offset + tensors[i].size &&
        b->bound_offset < a->bound_offset + tensors[output].size)
      return FAIL(error, GFB_ERROR_ARGUMENT, "the buffer of the output '%s' overlaps that of the %s '%s'",
                  tensors[output].name, role(&tensors[i]), tensors[i].name);
  }
  return GFB_OK;
}

static gfb_status connect_unit(gfb_runtime *runtime, uint32_t id, gfb_error *error) {
  const Workload *workload = runtime->selected->workload;
  const Unit *unit = &workload->units[id];
  for (uint32_t i = 0; i < unit->info.argument_count; i++) {
    const gfb_tensor *tensor = &workload->tensors[unit->arguments[i].tensor];
    const Port *port = is_port(tensor) ? port_of(runtime, tensor) : NULL;
    if (!port || !port->stale) continue;
    bool empty = !selected_ports(runtime)[port_number(runtime->bundle, tensor)].size;
    if (tensor->place == GFB_PLACE_INPUT && !empty && !port->bound && !port->filled)
      return FAIL(error, GFB_ERROR_ARGUMENT, "the input '%s' has not been set", tensor->name);
    cl_mem buffer = port->staged ? port->staging : port_buffer(port);
    if (!tensor->size) buffer = NULL;
    TRY(CL(&runtime->cl, error, SetKernelArg, runtime->selected->launches[id].kernel, i, sizeof buffer, &buffer));
  }
  return GFB_OK;
}

gfb_status gfbi_connect_ports(gfb_runtime *runtime, gfb_error *error) {
  const gfb_bundle *bundle = runtime->bundle;
  for (uint32_t i = bundle->input_slots; i < bundle->port_count; i++) TRY(check_overlaps(runtime, i, error));
  for (uint32_t i = 0; i < runtime->selected->workload->info.unit_count; i++) TRY(connect_unit(runtime, i, error));
  runtime->staging = false;
  for (uint32_t i = 0; i < bundle->port_count; i++) {
    runtime->ports[i].stale = false;
    runtime->staging |= runtime->ports[i].staged;
  }
  runtime->ready = true;
  return GFB_OK;
}
