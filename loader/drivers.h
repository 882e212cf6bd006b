/* What we know of particular drivers that they do not say of themselves. The compiler shares it. */
#ifndef LOADER_DRIVERS_H
#define LOADER_DRIVERS_H

#include <gpufuse/gpufuse.h>
#include <stdbool.h>
#include <string.h>

enum { GPU_MAKERS = GFB_FEATURE_MALI | GFB_FEATURE_ADRENO | GFB_FEATURE_INTEL_GPU | GFB_FEATURE_AMD_GPU };

/* Kernels shaped for a CPU ask for more than OpenCL promises: clang's built-ins, large private arrays and loops of any
 * length. A driver that lacks one of these may end the process or give wrong results, so only those that were tried get
 * them. A description that the app made up may name no platform. */
static inline bool driver_takes_cpu_kernels(const gfb_device *device) {
  const char *platform = device->platform_name;
  return !platform || !strcmp(platform, "Portable Computing Language") || !strcmp(platform, "Intel(R) OpenCL");
}

/* Instructions that a driver does not know of reach the CPU as inline assembly, which Intel's runtime refuses. */
static inline bool driver_takes_assembly(const gfb_device *device) {
  return device->device_class == GFB_CLASS_CPU && !strcmp(device->platform_name, "Portable Computing Language");
}

/* How many turns all the loops of one work-item may take together. Mesa's llvmpipe then leaves each loop early, with no
 * error. Layers over it, such as Zink, keep its name in theirs. */
static inline uint64_t driver_loop_limit(const gfb_device *device) {
  enum { LLVMPIPE_TURNS = 65535 };
  return device->name && strstr(device->name, "llvmpipe") ? LLVMPIPE_TURNS : UINT64_MAX;
}

#endif
