/* A device that `native`, tuning and --verify use, on this computer or on another. */
#ifndef DEVICE_DEVICE_H
#define DEVICE_DEVICE_H

#include "device/remote.h"
#include "machine/machine.h"
#include "toolkit/protocol.h"

/* A zeroed one is this computer's default device. */
typedef struct {
  const char *selector; /* --device, or NULL */
  const Remote *remote; /* or NULL */
  const char *identity; /* of the device, once it has been described */
} DeviceAddress;

/* The driver runs in a child process, or farther away. */
const DeviceDescription *device_describe(Context *ctx, DeviceAddress *address);

Architecture device_architecture(const DeviceDescription *description); /* of the computer that runs its driver */

/* How many jobs may have the device at a time. */
int device_jobs(const DeviceAddress *address);

#endif
