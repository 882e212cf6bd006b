/* The memory of one workload, and the kernel arguments that point into it. A buffer that shape sets share is made once,
 * for the largest of them that the device can hold. */
#include "runtime.h"

gfb_status gfbi_create_buffer(gfb_runtime *runtime, cl_mem_flags flags, uint64_t size, const void *host, cl_mem *buffer,
                              gfb_error *error) {
  cl_int code = CL_SUCCESS;
  *buffer = runtime->cl.CreateBuffer(runtime->info.cl_context, flags, (size_t)size, (void *)host, &code);
  gfb_status status = check_driver(error, code, "CreateBuffer");
  if (status) gfbi_extend_error(error, " (%" PRIu64 " bytes)", size);
  return status;
}

static uint64_t larger_if_it_fits(const gfb_runtime *runtime, uint64_t size, uint64_t other) {
  return other > size && other <= runtime->info.device->max_allocation && other <= SIZE_MAX ? other : size;
}

gfb_status gfbi_create_port_buffer(gfb_runtime *runtime, uint32_t number, cl_mem *buffer, gfb_error *error) {
  uint64_t size = 0;
  for (uint32_t shape = 0; shape < runtime->bundle->model.shape_count; shape++)
    size = larger_if_it_fits(runtime, size, shape_ports(runtime->bundle, shape)[number].size);
  return gfbi_create_buffer(runtime, CL_MEM_READ_WRITE, size, NULL, buffer, error);
}

static gfb_status make_slot(gfb_runtime *runtime, const Binding *binding, const gfb_file_arena *arena,
                            gfb_error *error) {
  const gfb_bundle *bundle = runtime->bundle;
  Slot *slot = &runtime->slots[arena->slot];
  uint64_t size = arena->size;
  for (uint32_t i = 0; i < bundle->arena_count; i++)
    if (bundle->arenas[i].slot == arena->slot) size = larger_if_it_fits(runtime, size, bundle->arenas[i].size);
  TRY(gfbi_create_buffer(runtime, CL_MEM_READ_WRITE, size, NULL, &slot->buffer, error));
  slot->maker = binding;
  if (!(arena->flags & GFB_ARENA_ZEROED)) return GFB_OK;
  static const uint8_t zero = 0;
  return CL(&runtime->cl, error, EnqueueFillBuffer, runtime->info.cl_queue, slot->buffer, &zero, 1, 0, (size_t)size, 0,
            NULL, NULL);
}

gfb_status gfbi_locate_tensor(gfb_runtime *runtime, const Binding *binding, const gfb_tensor *tensor, cl_mem *buffer,
                              size_t *offset, gfb_error *error) {
  if (tensor->place == GFB_PLACE_WEIGHT) {
    const gfb_file_weight *weight = &runtime->bundle->weights[tensor->index];
    *offset = (size_t)weight->offset;
    return gfbi_weights_buffer(runtime, weight->section, buffer, error);
  }
  if (tensor->place == GFB_PLACE_STATE) {
    *buffer = runtime->states[tensor->index].buffer;
    *offset = 0;
    return GFB_OK;
  }
  const gfb_file_arena *arena = &binding->workload->arenas[tensor->index];
  if (!runtime->slots[arena->slot].buffer) TRY(make_slot(runtime, binding, arena, error));
  *buffer = runtime->slots[arena->slot].buffer;
  *offset = (size_t)tensor->offset;
  return GFB_OK;
}

static gfb_status set_fixed_argument(gfb_runtime *runtime, const Binding *binding, cl_kernel kernel, uint32_t index,
                                     gfb_argument argument, gfb_error *error) {
  const gfb_tensor *tensor = &binding->workload->tensors[argument.tensor];
  cl_buffer_region region = {0, (size_t)tensor->size};
  cl_mem buffer = NULL, *view = &binding->views[argument.tensor].part, *image = &binding->views[argument.tensor].image;
  if (tensor->size) TRY(gfbi_locate_tensor(runtime, binding, tensor, &buffer, &region.origin, error));
  if (argument.kind == GFB_ARGUMENT_OFFSET) {
    cl_uint offset = (cl_uint)(region.origin / GFB_FILE_TENSOR_ALIGNMENT);
    return CL(&runtime->cl, error, SetKernelArg, kernel, index, sizeof offset, &offset);
  }
  if (argument.kind == GFB_ARGUMENT_IMAGE) {
    if (!*image) TRY(gfbi_create_image(runtime, tensor, buffer, region.origin, image, error));
    buffer = *image;
  }
  bool is_part = argument.kind == GFB_ARGUMENT_TENSOR && tensor->place != GFB_PLACE_STATE;
  if (is_part && buffer && !*view) {
    cl_int code = CL_SUCCESS;
    *view = runtime->cl.CreateSubBuffer(buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, &code);
    TRY(check_driver(error, code, "CreateSubBuffer"));
  }
  return CL(&runtime->cl, error, SetKernelArg, kernel, index, sizeof(cl_mem), is_part ? view : &buffer);
}

/* Those of inputs and outputs can change, and are set before a run. */
static gfb_status set_fixed_arguments(gfb_runtime *runtime, const Binding *binding, uint32_t id, gfb_error *error) {
  const Unit *unit = &binding->workload->units[id];
  for (uint32_t i = 0; i < unit->info.argument_count; i++)
    if (!is_port(&binding->workload->tensors[unit->arguments[i].tensor]))
      TRY(set_fixed_argument(runtime, binding, binding->launches[id].kernel, i, unit->arguments[i], error));
  return GFB_OK;
}

gfb_status gfbi_make_buffers(gfb_runtime *runtime, Binding *binding, uint32_t shape, gfb_error *error) {
  const Workload *workload = binding->workload;
  for (uint32_t i = 0; i < runtime->bundle->port_count; i++)
    if (!runtime->ports[i].own && shape_ports(runtime->bundle, shape)[i].size)
      TRY(gfbi_create_port_buffer(runtime, i, &runtime->ports[i].own, error));
  for (uint32_t i = 0; i < workload->info.unit_count; i++) TRY(set_fixed_arguments(runtime, binding, i, error));
  return GFB_OK;
}
