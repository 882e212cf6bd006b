#include "probe.h"

#include "runtime.h"

#include <CL/cl_ext.h>

gfb_status gfbi_set_tensor(gfb_runtime *runtime, uint32_t id, const void *data, size_t size, gfb_error *error) {
  TRY(gfbi_check_usable(runtime, error));
  const gfb_tensor *tensor = gfb_workload_tensor(&runtime->selected->workload->info, id);
  if (tensor && tensor->place == GFB_PLACE_INPUT) return gfb_set_input(runtime, tensor->name, data, size, error);
  if (!tensor || tensor->place != GFB_PLACE_ARENA || tensor->size != size)
    return FAIL(error, GFB_ERROR_ARGUMENT, "there is no tensor %" PRIu32 " of %zu bytes that can be written", id, size);
  if (!size) return GFB_OK;
  cl_mem buffer;
  size_t offset;
  TRY(gfbi_locate_tensor(runtime, runtime->selected, tensor, &buffer, &offset, error));
  return gfbi_write_buffer(runtime, buffer, offset, data, size, error);
}

static gfb_status check_unit(const gfb_runtime *runtime, uint32_t id, gfb_error *error) {
  TRY(gfbi_check_usable(runtime, error));
  if (id < runtime->selected->workload->info.unit_count) return GFB_OK;
  return FAIL(error, GFB_ERROR_ARGUMENT, "there is no unit workload %" PRIu32, id);
}

gfb_status gfbi_time_unit(gfb_runtime *runtime, uint32_t id, uint64_t *nanoseconds, gfb_error *error) {
  TRY(check_unit(runtime, id, error));
  TRY(gfbi_start_profiling(runtime, error));
  cl_event event = NULL;
  uint64_t start = 0, end = 0;
  TRY(gfbi_enqueue_unit(runtime, runtime->selected, id, runtime->profiling_queue, &event, error));
  gfb_status status = CL_QUEUE(runtime, error, Finish, runtime->profiling_queue);
  if (!status) status = gfbi_read_times(&runtime->cl, event, &start, &end, error);
  runtime->cl.ReleaseEvent(event);
  *nanoseconds = end - start;
  return status;
}

gfb_status gfbi_set_batch_modifier(gfb_runtime *runtime, uint32_t id, int32_t modifier, gfb_error *error) {
  TRY(check_unit(runtime, id, error));
  if (!runtime->cl.SetKernelExecInfo || !(runtime->info.device->features & GFB_FEATURE_ARM_SCHEDULING))
    return FAIL(error, GFB_ERROR_ARGUMENT, "the driver takes no batch modifier");
  return CL(&runtime->cl, error, SetKernelExecInfo, runtime->selected->launches[id].kernel,
            CL_KERNEL_EXEC_INFO_WORKGROUP_BATCH_SIZE_MODIFIER_ARM, sizeof modifier, &modifier);
}

gfb_status gfbi_get_binary(gfb_runtime *runtime, uint32_t program, uint8_t **binary, size_t *size, gfb_error *error) {
  TRY(gfbi_check_usable(runtime, error));
  const Target *target = runtime->selected->target;
  const LoadedProgram *loaded = &runtime->programs[target->programs - runtime->bundle->programs];
  if (program >= target->info.program_count || !loaded[program].program)
    return FAIL(error, GFB_ERROR_ARGUMENT, "no launch uses a program %" PRIu32, program);
  return gfbi_fetch_binary(runtime, loaded[program].program, 0, binary, size, error);
}
