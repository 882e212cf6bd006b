/* From a program's stored forms to a kernel for each unit workload. A form counts as working only when all of the
 * workload's kernels can be made from it and can take their group sizes. */
#include "devices.h"
#include "runtime.h"

#include <CL/cl_ext.h>
#include <stdlib.h>
#include <string.h>

/* One program of the target that is being bound. */
typedef struct {
  gfb_runtime *runtime;
  Binding *binding;
  uint32_t index;
  const Program *stored;
  LoadedProgram *loaded;
} Job;

static void append_build_log(const Job *job, gfb_error *error) {
  const OpenCL *cl = &job->runtime->cl;
  cl_device_id device = job->runtime->info.device->cl_device;
  size_t size = 0;
  if (cl->GetProgramBuildInfo(job->loaded->program, device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size)) return;
  char *log = calloc(size + 1, 1);
  if (log && !cl->GetProgramBuildInfo(job->loaded->program, device, CL_PROGRAM_BUILD_LOG, size, log, NULL) && *log) {
    const char *line = strstr(log, "error");
    if (!line) line = log + strspn(log, "\n");
    size_t length = strcspn(line, "\n");
    gfbi_extend_error(error, " (%.*s)", length < 300 ? (int)length : 300, line);
  }
  free(log);
}

static gfb_status build(const Job *job, const uint8_t *bytes, size_t size, uint32_t kind, gfb_error *error) {
  const OpenCL *cl = &job->runtime->cl;
  cl_context context = job->runtime->info.cl_context;
  cl_device_id device = job->runtime->info.device->cl_device;
  const char *text = (const char *)bytes;
  bool source = kind == GFB_CODE_SOURCE;
  cl_int code = CL_SUCCESS;
  job->loaded->program = source ? cl->CreateProgramWithSource(context, 1, &text, &size, &code)
                                : cl->CreateProgramWithBinary(context, 1, &device, &size, &bytes, NULL, &code);
  TRY(check_driver(error, code, source ? "CreateProgramWithSource" : "CreateProgramWithBinary"));
  const char *options = kind == GFB_CODE_CUBIN || kind == GFB_CODE_PTX ? "" : job->stored->options;
  gfb_status status = check_driver(
      error, gfbi_build_program(cl, job->loaded->program, job->runtime->info.device, options), "BuildProgram");
  if (status) append_build_log(job, error);
  return status;
}

static gfb_status check_kernel_limits(const gfb_runtime *runtime, const gfb_unit *unit, cl_kernel kernel,
                                      gfb_error *error) {
  const OpenCL *cl = &runtime->cl;
  const gfb_device *device = runtime->info.device;
  /* NVIDIA's driver reports 256 work-items and 48 KB, and rightly launches kernels that were compiled for more. */
  if (device->nvidia_capability) return GFB_OK;
  size_t limit = 0;
  cl_ulong local = 0;
  uint64_t group = 1;
  for (uint32_t i = 0; i < unit->dimensions; i++) group *= unit->local_size[i];
  cl_device_id id = device->cl_device;
  TRY(CL(cl, error, GetKernelWorkGroupInfo, kernel, id, CL_KERNEL_WORK_GROUP_SIZE, sizeof limit, &limit, NULL));
  TRY(CL(cl, error, GetKernelWorkGroupInfo, kernel, id, CL_KERNEL_LOCAL_MEM_SIZE, sizeof local, &local, NULL));
  if (group > limit)
    return FAIL(error, GFB_ERROR_NO_TARGET, "%s needs %" PRIu64 " work-items a group, and the driver allows it %zu",
                unit->kernel, group, limit);
  if (local > device->local_memory)
    return FAIL(error, GFB_ERROR_NO_TARGET, "%s needs %" PRIu64 " bytes of local memory, and the device has %" PRIu64,
                unit->kernel, (uint64_t)local, device->local_memory);
  return GFB_OK;
}

static gfb_status make_launch(const Job *job, const gfb_unit *unit, Launch *launch, gfb_error *error) {
  const OpenCL *cl = &job->runtime->cl;
  cl_int code = CL_SUCCESS;
  launch->kernel = cl->CreateKernel(job->loaded->program, unit->kernel, &code);
  TRY(check_driver(error, code, "CreateKernel"));
  launch->dimensions = unit->dimensions;
  for (uint32_t i = 0; i < unit->dimensions; i++) {
    launch->global[i] = (size_t)unit->global_size[i];
    launch->local[i] = (size_t)unit->local_size[i];
  }
  /* A hint, so a refusal costs only speed. */
  if (unit->batch_modifier && cl->SetKernelExecInfo && job->runtime->info.device->features & GFB_FEATURE_ARM_SCHEDULING)
    cl->SetKernelExecInfo(launch->kernel, CL_KERNEL_EXEC_INFO_WORKGROUP_BATCH_SIZE_MODIFIER_ARM, sizeof(cl_int),
                          &unit->batch_modifier);
  return check_kernel_limits(job->runtime, unit, launch->kernel, error);
}

static gfb_status make_launches(const Job *job, gfb_error *error) {
  const Workload *workload = job->binding->workload;
  for (uint32_t i = 0; i < workload->info.unit_count; i++)
    if (workload->units[i].info.program == job->index)
      TRY(make_launch(job, &workload->units[i].info, &job->binding->launches[i], error));
  return GFB_OK;
}

static void discard(const Job *job) {
  const Workload *workload = job->binding->workload;
  for (uint32_t i = 0; i < workload->info.unit_count; i++) {
    cl_kernel *kernel = &job->binding->launches[i].kernel;
    if (workload->units[i].info.program != job->index || !*kernel) continue;
    job->runtime->cl.ReleaseKernel(*kernel);
    *kernel = NULL;
  }
  if (job->loaded->program) job->runtime->cl.ReleaseProgram(job->loaded->program);
  job->loaded->program = NULL;
}

/* Takes over `bytes`. */
static gfb_status load_bytes(const Job *job, uint8_t *bytes, size_t size, uint32_t kind, gfb_error *error) {
  gfb_status status = build(job, bytes, size, kind, error);
  free(bytes);
  if (!status) status = make_launches(job, error);
  if (status) discard(job);
  return status;
}

static bool load_from_cache(const Job *job, const gfb_file_code *code) {
  const gfb_runtime *runtime = job->runtime;
  if (!runtime->cache_dir || code->kind != GFB_CODE_SOURCE) return false;
  size_t size = 0;
  uint8_t *binary = gfbi_read_cache(runtime, job->stored, code, &size);
  job->loaded->cached = binary && !load_bytes(job, binary, size, GFB_CODE_DRIVER_BINARY, NULL);
  return job->loaded->cached;
}

static gfb_status load_code(const Job *job, const gfb_file_code *code, gfb_error *error) {
  gfb_runtime *runtime = job->runtime;
  if (load_from_cache(job, code)) return GFB_OK;
  TRY(gfbi_match_code(job->binding->target, code, runtime->info.device, runtime->flags, error));
  uint8_t *bytes;
  TRY(gfbi_unpack_section(runtime->bundle, code->section, &bytes, error));
  TRY(load_bytes(job, bytes, (size_t)runtime->bundle->sections[code->section].file.size, code->kind, error));
  job->loaded->unsaved = runtime->cache_dir && code->kind == GFB_CODE_SOURCE;
  runtime->cache_due |= job->loaded->unsaved;
  return GFB_OK;
}

/* The failure of the last form is the program's; those before it go into the report. */
static gfb_status load_program(const Job *job, gfb_error *error) {
  for (uint32_t i = 0;; i++) {
    const gfb_file_code *code = &job->stored->codes[i];
    gfb_status status = load_code(job, code, error);
    if (!status) {
      job->loaded->maker = job->binding;
      job->loaded->code = code;
    }
    if (!status || status == GFB_ERROR_HOST_MEMORY || i + 1 == job->stored->code_count) return status;
    TRY(gfbi_report(job->binding, job->binding->target, code, error->message, error));
  }
}

gfb_status gfbi_make_kernels(gfb_runtime *runtime, Binding *binding, gfb_error *error) {
  const Workload *workload = binding->workload;
  binding->code_kind = workload->info.unit_count ? GFB_CODE_DRIVER_BINARY : GFB_CODE_SOURCE;
  for (uint32_t i = 0; i < workload->info.unit_count; i++) {
    if (binding->launches[i].kernel) continue;
    uint32_t index = workload->units[i].info.program;
    const Program *stored = &binding->target->programs[index];
    Job job = {runtime, binding, index, stored, &runtime->programs[stored - runtime->bundle->programs]};
    TRY(job.loaded->program ? make_launches(&job, error) : load_program(&job, error));
    if (job.loaded->code->kind > binding->code_kind) binding->code_kind = job.loaded->code->kind;
    binding->cached_programs += job.loaded->cached;
  }
  return GFB_OK;
}

/* A program has a place for a binary for each device of its context, and only ours was built. Drivers disagree on which
 * place is whose: PoCL lists all the devices but only the built binaries. So ours is the first that is not empty,
 * unless our device's own place is filled. */
gfb_status gfbi_fetch_binary(const gfb_runtime *runtime, cl_program program, size_t room, uint8_t **binary,
                             size_t *size, gfb_error *error) {
  const OpenCL *cl = &runtime->cl;
  cl_device_id devices[MAX_DEVICES] = {0};
  size_t sizes[MAX_DEVICES] = {0}, bytes = 0;
  uint8_t *binaries[MAX_DEVICES] = {0};
  *binary = NULL;
  *size = 0;
  TRY(CL(cl, error, GetProgramInfo, program, CL_PROGRAM_DEVICES, sizeof devices, devices, &bytes));
  size_t count = bytes / sizeof *devices, ours = count;
  TRY(CL(cl, error, GetProgramInfo, program, CL_PROGRAM_BINARY_SIZES, count * sizeof *sizes, sizes, NULL));
  for (size_t i = 0; i < count; i++)
    if (sizes[i] && (ours == count || devices[i] == runtime->info.device->cl_device)) ours = i;
  if (ours == count) return GFB_OK;
  uint8_t *fetched = binaries[ours] = malloc(sizes[ours] + room);
  if (!fetched) return FAIL_MEMORY(error);
  gfb_status status =
      CL(cl, error, GetProgramInfo, program, CL_PROGRAM_BINARIES, count * sizeof *binaries, binaries, NULL);
  if (status) {
    free(fetched);
    return status;
  }
  *binary = fetched;
  *size = sizes[ours];
  return GFB_OK;
}
