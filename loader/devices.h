/* Devices as the driver describes them. */
#ifndef LOADER_DEVICES_H
#define LOADER_DEVICES_H

#include "opencl.h"

/* Lists all devices, or just `only` where that is not NULL. */
gfb_status gfbi_list_devices(const OpenCL *cl, cl_device_id only, gfb_devices **devices, gfb_error *error);

#endif
