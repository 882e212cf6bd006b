/* What the compiler knows of PoCL's cache of kernels on disk. */
#ifndef DEVICE_POCL_H
#define DEVICE_POCL_H

#include <gpufuse/gpufuse.h>

#include "base/context.h"

/* Whether what one process compiles for the device serves the others. */
bool has_shared_cache(const gfb_device *device);

/* For a binary, PoCL compiles each kernel a second time, in a general form for launches that the first does not cover.
 * This lets the first stand in for it. Call it once this process has launched the kernel; `most_items` is the largest
 * global size that it can ever have. With another driver, or another layout of the cache, it does nothing. */
void spare_second_compilation(Context *ctx, const char *kernel, int64_t most_items);

#endif
