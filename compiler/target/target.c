#include "target/target.h"

#include <string.h>

#include "loader/drivers.h"

Host host_with_device(Context *ctx, DeviceAddress address) {
  const DeviceDescription *description = device_describe(ctx, &address);
  return (Host){toolchain_find(ctx), address, description, &description->device};
}

const char *const *target_names(Context *ctx) {
  Strings names = {0};
  PUSH(ctx, names, "native");
  for (int i = 0; names.at[i]; i++) PUSH(ctx, names, machine_target_name(i));
  return names.at;
}

bool target_name_is_valid(Context *ctx, const char *name) {
  Machine machine;
  return !strcmp(name, "native") || machine_of_target(ctx, name, &machine);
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
static bool can_assemble(Context *ctx, Target *target) {
  const char *obstacle = toolchain_lacks(&target->host->tools, true);
  if (!obstacle) obstacle = context_try(ctx, assemble_probe, target);
  if (!obstacle) return true;
  warn(ctx, "the driver will build the kernels instead of ptxas, so they load and run more slowly%s: %s",
       target->machine.exact ? ", without wgmma or more than 48 KB of local memory" : "", obstacle);
  return false;
}

static DeviceFacts facts_of(const Host *host) {
  const gfb_device *device = host->device;
  uint64_t group_size =
      device->max_group_size < device->max_group_dims[0] ? device->max_group_size : device->max_group_dims[0];
  return (DeviceFacts){.name = device->name,
                       .cpu = device->device_class == GFB_CLASS_CPU && driver_takes_cpu_kernels(device),
                       .architecture = device_architecture(host->description),
                       .capability = (int)device->nvidia_capability,
                       .cores = (int)device->compute_units,
                       .float_lanes = (int)device->float_vector_width,
                       .group_size = (int)min_i64((int64_t)group_size, INT32_MAX),
                       .arguments = (int)min_i64((int64_t)(device->max_argument_bytes / sizeof(uint64_t)), INT32_MAX),
                       .local_memory = (int64_t)device->local_memory,
                       .buffer_bytes = (int64_t)device->max_allocation,
                       .features = device->features};
}

static Target native_target(Context *ctx, const Host *host) {
  DeviceFacts facts = facts_of(host);
  Target target = {"native", machine_of_device(ctx, &facts, true), GFB_CODE_DRIVER_BINARY,
                   (gfb_device_class)host->device->device_class, host};
  if (target.machine.cubin && !can_assemble(ctx, &target)) target.machine = machine_of_device(ctx, &facts, false);
  if (target.machine.cubin) target.kind = GFB_CODE_CUBIN;
  if (target.device_class == GFB_CLASS_CPU && !facts.cpu)
    target.device_class = GFB_CLASS_ANY; /* it has a GPU's kernels */
  return target;
}

Target target_named(Context *ctx, const Host *host, const char *name) {
  if (!strcmp(name, "native")) return native_target(ctx, host);
  Target target = {.name = name, .kind = GFB_CODE_SOURCE, .host = host};
  CHECK(ctx, machine_of_target(ctx, name, &target.machine));
  if (target.machine.cpu) target.device_class = GFB_CLASS_CPU;
  if (target.machine.maker) target.device_class = GFB_CLASS_GPU;
  if (!target.machine.capability) return target;
  const char *lack = toolchain_lacks(&host->tools, target.machine.cubin);
  if (lack) fail(ctx, "cannot compile for '%s': %s", name, lack);
  target.kind = target.machine.cubin ? GFB_CODE_CUBIN : GFB_CODE_PTX;
  target.device_class = GFB_CLASS_GPU;
  return target;
}

bool target_runs_here(const Target *target) {
  const gfb_device *device = target->host->device;
  if (target->kind == GFB_CODE_CUBIN) return (int)device->nvidia_capability == target->machine.capability;
  if (target->kind == GFB_CODE_PTX) return (int)device->nvidia_capability >= target->machine.capability;
  if (target->machine.maker & ~device->features) return false;
  if (target->device_class == GFB_CLASS_CPU && !driver_takes_cpu_kernels(device)) return false;
  if (target->machine.word_product && target->machine.word_product->feature & ~device->features) return false;
  return target->device_class == GFB_CLASS_ANY || target->device_class == device->device_class;
}

bool target_can_be_checked_here(const Target *target) {
  if (target->machine.weight_images && !(target->host->device->features & GFB_FEATURE_IMAGES)) return false;
  return target->machine.maker || target_runs_here(target);
}

BundleTarget target_describe(const Target *target) {
  bool for_one_device = target->kind == GFB_CODE_DRIVER_BINARY;
  return (BundleTarget){.name = target->name,
                        .identity = for_one_device ? target->host->device->identity : NULL,
                        .features = for_one_device ? 0 : target->machine.maker,
                        .device_class = target->device_class,
                        .min_capability = target->machine.capability,
                        .max_capability = target->machine.exact ? target->machine.capability : 0};
}
