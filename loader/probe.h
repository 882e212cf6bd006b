/* What the compiler needs of a runtime beyond an app's calls: to fill any tensor, to launch one unit, and to take a
 * program's binary. Only the static library has these, and they may change from one release to the next. */
#ifndef LOADER_PROBE_H
#define LOADER_PROBE_H

#include <gpufuse/gpufuse.h>

/* The reverse of gfb_get_tensor(), for an input or a tensor in an arena. */
gfb_status gfbi_set_tensor(gfb_runtime *runtime, uint32_t id, const void *data, size_t size, gfb_error *error);

/* Launches one unit of the selected workload, waits for it, and gives its time by the device's clock. */
gfb_status gfbi_time_unit(gfb_runtime *runtime, uint32_t id, uint64_t *nanoseconds, gfb_error *error);

/* Replaces the unit's stored modifier. Needs GFB_FEATURE_ARM_SCHEDULING. */
gfb_status gfbi_set_batch_modifier(gfb_runtime *runtime, uint32_t id, int32_t modifier, gfb_error *error);

/* The driver's binary of one of the selected target's programs, for the caller to free. If the driver has none to give,
 * *size is 0. */
gfb_status gfbi_get_binary(gfb_runtime *runtime, uint32_t program, uint8_t **binary, size_t *size, gfb_error *error);

#endif
