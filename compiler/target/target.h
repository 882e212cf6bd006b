/* What --target names: a machine to plan for, and the way from source to the code that a bundle holds. */
#ifndef TARGET_TARGET_H
#define TARGET_TARGET_H

#include "bundle/bundle.h"
#include "device/device.h"
#include "toolchain/toolchain.h"

/* This computer's tools, and one device. */
typedef struct {
  Toolchain tools;
  DeviceAddress address;
  const DeviceDescription *description; /* NULL where nothing needs a device */
  const gfb_device *device;             /* within that */
} Host;

Host host_with_device(Context *ctx, DeviceAddress address);

typedef struct {
  const char *name;
  Machine machine;
  gfb_code_kind kind; /* of its best code */
  gfb_device_class device_class;
  const Host *host;
} Target;

const char *const *target_names(Context *ctx); /* ends with NULL; other cards' numbers are valid too */
bool target_name_is_valid(Context *ctx, const char *name);

/* `native` needs the host's device. Fails where the host lacks a tool. */
Target target_named(Context *ctx, const Host *host, const char *name);

/* Whether the host's device can run the target's best code. */
bool target_runs_here(const Target *target);

/* That, or the target is for another maker's GPUs. Named, it then gives right answers, but its timings mean nothing. */
bool target_can_be_checked_here(const Target *target);

/* The target's requirements, with no programs and no workloads yet. */
BundleTarget target_describe(const Target *target);

#endif
