#include "target/target.h"

#include <stdlib.h>
#include <string.h>

#include "loader/drivers.h"

enum { OLDEST_CAPABILITY = 75 };

#if defined(__x86_64__)
enum { CHAINS_WERE_TRIED = true };
#else
enum { CHAINS_WERE_TRIED = false };
#endif

#if defined(__aarch64__)
enum { NARROW_REGISTERS = 32 };
#else
enum { NARROW_REGISTERS = 16 };
#endif

const char *const TARGET_NAMES[] = {
    "native",       "portable",     "cpu",          "cpu:avx2",     "cpu:avx512",   "cpu:neon", "nvidia",
    "nvidia:sm_75", "nvidia:sm_80", "nvidia:sm_86", "nvidia:sm_89", "nvidia:sm_90", NULL};

/* The NN of nvidia:sm_NN, or 0. */
static int named_capability(const char *name) {
  if (strncmp(name, "nvidia:sm_", 10) != 0) return 0;
  size_t digits = strspn(name + 10, "0123456789");
  return digits <= 3 && !name[10 + digits] && name[10] != '0' ? (int)strtol(name + 10, NULL, 10) : 0;
}

bool target_name_is_valid(const char *name) {
  for (const char *const *known = TARGET_NAMES; *known; known++)
    if (!strcmp(name, *known)) return true;
  return named_capability(name) >= OLDEST_CAPABILITY;
}

/* Plain `cpu` has AVX2's tiles, which fit the registers of nearly every processor in use. */
static Machine named_cpu(const char *name) {
  enum { CORES = 8 };
  if (!strcmp(name, "cpu:avx512")) return machine_cpu(16, 32, CORES);
  return !strcmp(name, "cpu:neon") ? machine_cpu(4, 32, CORES) : machine_cpu(8, 16, CORES);
}

static void assemble_probe(Context *ctx, void *user) {
  const Target *target = user;
  Source source = {"probe.cl", format(ctx,
                                      "kernel void probe(global int *x) {\n"
                                      "  volatile local char all[%lld];\n"
                                      "  x[0] = all[x[1]];\n"
                                      "}",
                                      (long long)target->machine.local_memory)};
  Text ptx = compile_ptx(ctx, &target->host->tools, &(Plan){.machine = target->machine}, source);
  (void)assemble_cubin(ctx, &target->host->tools, &target->machine, &ptx);
}

/* The tools may be there and still not know this card, or, before CUDA 13, all of its local memory. */
static void choose_nvidia_path(Context *ctx, Target *target, int capability) {
  target->machine = machine_nvidia(ctx, capability, true);
  const char *obstacle = toolchain_lacks(&target->host->tools, true);
  if (!obstacle) obstacle = context_try(ctx, assemble_probe, target);
  if (!obstacle) {
    target->kind = GFB_CODE_CUBIN;
    return;
  }
  warn(ctx, "the driver will build the kernels instead of ptxas, so they load and run more slowly%s: %s",
       capability == 90 ? ", without wgmma or more than 48 KB of local memory" : "", obstacle);
  target->machine = machine_nvidia(ctx, capability, false);
}

static void describe_native(Context *ctx, Target *target, const gfb_device *device) {
  int cores = (int)max_i64(device->compute_units, 1), width = (int)device->float_vector_width;
  int64_t group_size = min_i64((int64_t)device->max_group_size, (int64_t)device->max_group_dims[0]);
  Machine *machine = &target->machine;
  target->kind = GFB_CODE_DRIVER_BINARY;
  target->device_class = (gfb_device_class)device->device_class;
  if (device->nvidia_capability >= OLDEST_CAPABILITY) {
    choose_nvidia_path(ctx, target, (int)device->nvidia_capability);
  } else if (device->device_class == GFB_CLASS_CPU && driver_takes_cpu_kernels(device)) {
    *machine = width >= 16 ? machine_cpu(16, 32, cores) : machine_cpu(width >= 8 ? 8 : 4, NARROW_REGISTERS, cores);
    machine->chains = CHAINS_WERE_TRIED;
  } else {
    *machine = machine_gpu(cores, (int)min_i64(group_size, 1024), (int64_t)device->local_memory);
    if (device->device_class == GFB_CLASS_CPU) target->device_class = GFB_CLASS_ANY; /* its kernels are plain OpenCL */
  }
  machine->cores = cores;
  machine->arguments = (int)min_i64(machine->arguments, (int64_t)(device->max_argument_bytes / sizeof(uint64_t)));
  machine->buffer_bytes = (int64_t)device->max_allocation;
  machine->fp64 = device->features & GFB_FEATURE_FP64;
}

Target target_named(Context *ctx, const Host *host, const char *name) {
  Target target = {.name = name, .kind = GFB_CODE_SOURCE, .host = host};
  if (!strcmp(name, "native")) {
    describe_native(ctx, &target, host->device);
  } else if (!strcmp(name, "portable")) {
    target.machine = machine_portable();
  } else if (!strncmp(name, "cpu", 3)) {
    target.machine = named_cpu(name);
    target.device_class = GFB_CLASS_CPU;
  } else {
    int capability = named_capability(name);
    const char *lack = toolchain_lacks(&host->tools, capability);
    if (lack) fail(ctx, "cannot compile for '%s': %s", name, lack);
    target.machine = machine_nvidia(ctx, capability ? capability : OLDEST_CAPABILITY, capability);
    target.kind = capability ? GFB_CODE_CUBIN : GFB_CODE_PTX;
    target.device_class = GFB_CLASS_GPU;
  }
  return target;
}

bool target_runs_here(const Target *target) {
  const gfb_device *device = target->host->device;
  if (target->kind == GFB_CODE_CUBIN) return (int)device->nvidia_capability == target->machine.capability;
  if (target->kind == GFB_CODE_PTX) return (int)device->nvidia_capability >= target->machine.capability;
  if (target->device_class == GFB_CLASS_CPU && !driver_takes_cpu_kernels(device)) return false;
  return target->device_class == GFB_CLASS_ANY || target->device_class == device->device_class;
}

BundleTarget target_describe(const Target *target) {
  return (BundleTarget){.name = target->name,
                        .identity = target->kind == GFB_CODE_DRIVER_BINARY ? target->host->device->identity : NULL,
                        .device_class = target->device_class,
                        .min_capability = target->machine.capability,
                        .max_capability = machine_is_exact(&target->machine) ? target->machine.capability : 0};
}
