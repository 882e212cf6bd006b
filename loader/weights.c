/* Weights on the device: one buffer for each section, shared by the runtimes of a bundle that have the same context and
 * device. The bundle's lock guards all of it. */
#include "runtime.h"

#include <stdlib.h>

typedef struct SharedWeights {
  struct SharedWeights *next;
  cl_context context;
  cl_device_id device;
  uint32_t users;
  cl_mem buffers[]; /* by section */
} SharedWeights;

static gfb_status join(gfb_runtime *runtime, gfb_error *error) {
  gfb_bundle *bundle = runtime->bundle;
  cl_context context = runtime->info.cl_context;
  cl_device_id device = runtime->info.device->cl_device;
  SharedWeights *shared = bundle->shared_weights;
  while (shared && (shared->context != context || shared->device != device)) shared = shared->next;
  if (!shared) {
    shared = calloc(1, sizeof *shared + bundle->model.section_count * sizeof(cl_mem));
    if (!shared) return FAIL_MEMORY(error);
    *shared = (SharedWeights){bundle->shared_weights, context, device, 0};
    bundle->shared_weights = shared;
  }
  shared->users++;
  runtime->weights = shared;
  return GFB_OK;
}

/* Writing to an empty buffer spares the copy on the host that CL_MEM_COPY_HOST_PTR makes. Other queues may use the
 * buffer next, so the write must have finished. */
static gfb_status copy_to_device(gfb_runtime *runtime, const void *data, size_t size, cl_mem *buffer,
                                 gfb_error *error) {
  cl_command_queue queue = runtime->info.cl_queue;
  cl_mem made;
  TRY(gfbi_create_buffer(runtime, CL_MEM_READ_ONLY, size, NULL, &made, error));
  gfb_status status = CL(&runtime->cl, error, EnqueueWriteBuffer, queue, made, CL_TRUE, 0, size, data, 0, NULL, NULL);
  if (!status) status = CL_QUEUE(runtime, error, Finish, queue);
  if (status)
    runtime->cl.ReleaseMemObject(made);
  else
    *buffer = made;
  return status;
}

static gfb_status upload(gfb_runtime *runtime, uint32_t index, cl_mem *buffer, gfb_error *error) {
  const gfb_file_section *section = &runtime->bundle->sections[index].file;
  const uint8_t *stored = runtime->bundle->bytes + section->offset;
  size_t size = (size_t)section->size;
  if (section->codec == GFB_CODEC_NONE) {
    bool in_place = runtime->info.device->device_class == GFB_CLASS_CPU &&
                    (uintptr_t)stored % GFB_FILE_TENSOR_ALIGNMENT == 0 &&
                    !gfbi_create_buffer(runtime, CL_MEM_READ_ONLY | CL_MEM_USE_HOST_PTR, size, stored, buffer, NULL);
    return in_place ? GFB_OK : copy_to_device(runtime, stored, size, buffer, error);
  }
  uint8_t *unpacked;
  TRY(gfbi_unpack_section(runtime->bundle, index, &unpacked, error));
  gfb_status status = copy_to_device(runtime, unpacked, size, buffer, error);
  free(unpacked);
  return status;
}

static gfb_status find_buffer(gfb_runtime *runtime, uint32_t section, cl_mem *buffer, gfb_error *error) {
  if (!runtime->weights) TRY(join(runtime, error));
  cl_mem *shared = &runtime->weights->buffers[section];
  if (!*shared) TRY(upload(runtime, section, shared, error));
  *buffer = *shared;
  return GFB_OK;
}

gfb_status gfbi_weights_buffer(gfb_runtime *runtime, uint32_t section, cl_mem *buffer, gfb_error *error) {
  gfbi_lock(&runtime->bundle->lock);
  gfb_status status = find_buffer(runtime, section, buffer, error);
  gfbi_unlock(&runtime->bundle->lock);
  return status;
}

void gfbi_release_weights(gfb_runtime *runtime) {
  gfb_bundle *bundle = runtime->bundle;
  SharedWeights *shared = runtime->weights, **link = &bundle->shared_weights;
  if (!shared) return;
  runtime->weights = NULL;
  gfbi_lock(&bundle->lock);
  bool last = --shared->users == 0;
  while (*link != shared) link = &(*link)->next;
  if (last) *link = shared->next;
  gfbi_unlock(&bundle->lock);
  if (!last) return;
  for (uint32_t i = 0; i < bundle->model.section_count; i++)
    if (shared->buffers[i]) runtime->cl.ReleaseMemObject(shared->buffers[i]);
  free(shared);
}
