/* The device that `native`, tuning and --verify use. */
#ifndef DEVICE_DEVICE_H
#define DEVICE_DEVICE_H

#include <gpufuse/gpufuse.h>

#include "machine/machine.h"

/* Describes the device that --device's text selects; NULL selects the default. Its handles are NULL, as the driver ran
 * in a child process. */
gfb_device *device_describe(Context *ctx, const char *selector);

Architecture device_architecture(void); /* of the computer that runs its driver */

#endif
