/* Devices as the driver describes them. */
#ifndef LOADER_DEVICES_H
#define LOADER_DEVICES_H

#include "opencl.h"

enum { MAX_DEVICES = 64 }; /* of one platform or context */

/* Lists the `count` devices in `ids`, or those of all platforms if `count` is 0. */
gfb_status gfbi_list_devices(const OpenCL *cl, const cl_device_id *ids, size_t count, gfb_devices **devices,
                             gfb_error *error);

/* The devices that `text` may mean, best first: number 0 is that of gfb_devices_find(). NULL past the last. */
const gfb_device *gfbi_device_choice(const gfb_devices *devices, const char *text, uint32_t number);

#endif
