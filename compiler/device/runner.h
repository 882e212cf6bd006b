/* A runner is a device as the compiler uses it: it loads bundles, and runs them whole or a launch at a time.
 *
 * The bundle is the protocol. Only bytes and numbers cross this interface, never a plan or a handle of OpenCL's, so the
 * device may as well be another computer's.
 *
 * A driver can hang or crash and cannot be forked, so open a runner only in a job (toolchain/process.h). Everything
 * lasts until that process ends, and any call may fail(). */
#ifndef DEVICE_RUNNER_H
#define DEVICE_RUNNER_H

#include "bundle/bundle.h"
#include "device/device.h"

typedef struct Runner Runner;
typedef struct LoadedBundle LoadedBundle;

BundleBytes bundle_that_does_nothing(Context *ctx); /* by which a runner opens its device */

/* On the device that an app would get there with the selector. */
Runner *runner_open(Context *ctx, const DeviceAddress *address);
BundleBytes runner_description(const Runner *runner); /* for decode_description() */
const char *runner_banner(const Runner *runner);      /* see link_banner() */

/* Builds one target's programs for one shape set, and runs its Prepare stage and any self-test. The bytes must stay. */
LoadedBundle *runner_load(Runner *runner, BundleBytes bundle, const char *target, int shape_set);

/* The driver's binary of a program that some launch uses; empty if the driver gives none. */
BundleBytes runner_fetch_binary(LoadedBundle *loaded, int program);

/* One for each of the bundle's dimensions, if it has any. */
void runner_set_sizes(LoadedBundle *loaded, const int64_t *sizes, int count);
int64_t runner_input_bytes(const LoadedBundle *loaded, int index, int64_t most); /* at the present sizes */

/* Tensors and launches have the numbers that they have in the workload. Inputs and arena tensors can be written, and
 * all can be read. */
int runner_find_port(const LoadedBundle *loaded, gfb_place place, int index);
void runner_write(LoadedBundle *loaded, int tensor, const void *data, int64_t bytes);
void runner_read(LoadedBundle *loaded, int tensor, void *data, int64_t bytes);

/* Waits for one launch, and returns its seconds by the device's clock. */
double runner_launch(LoadedBundle *loaded, int launch);

/* For devices with GFB_FEATURE_ARM_SCHEDULING. */
void runner_set_batch_modifier(LoadedBundle *loaded, int launch, int modifier);

/* Waits for one run, and returns its seconds as an app would measure them. */
double runner_run(LoadedBundle *loaded);

/* Waits for one run, and gives each of the `count` launches of the Run stage the seconds from the end of the one
 * before to its own. */
void runner_profile(LoadedBundle *loaded, double *seconds, int count);

#endif
