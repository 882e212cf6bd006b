#include "device/device.h"

#include <sys/utsname.h>

#include <string.h>

#include "device/runner.h"
#include "toolchain/process.h"

enum { START_SECONDS = 300 };

/* The structure, then its strings. */
static void send_description(Context *ctx, void *selector, Text *out) {
  const gfb_device *device = runner_describe(runner_open(ctx, selector));
  const char *strings[] = {device->name, device->platform_name, device->driver_version, device->identity};
  text_append(out, (const char *)device, sizeof *device);
  for (int i = 0; i < COUNT_OF(strings); i++) text_append(out, strings[i], strlen(strings[i]) + 1);
}

gfb_device *device_describe(Context *ctx, const char *selector) {
  Job job = {.body = send_description, .user = (void *)selector, .seconds = START_SECONDS};
  Text answer = run_job(ctx, job, (Progress){.label = "starting the OpenCL driver"});
  if (answer.length < sizeof(gfb_device)) fail(ctx, "the OpenCL driver ended its process as it started");
  gfb_device *device = memcpy(NEW(ctx, gfb_device), answer.chars, sizeof *device);
  const char **strings[] = {&device->name, &device->platform_name, &device->driver_version, &device->identity};
  const char *next = answer.chars + sizeof *device;
  for (int i = 0; i < COUNT_OF(strings); i++, next += strlen(next) + 1) *strings[i] = next;
  device->cl_platform = NULL;
  device->cl_device = NULL;
  return device;
}

Architecture device_architecture(void) {
  struct utsname system;
  if (uname(&system)) return ARCHITECTURE_OTHER;
  if (!strcmp(system.machine, "x86_64")) return ARCHITECTURE_X86_64;
  return !strcmp(system.machine, "aarch64") ? ARCHITECTURE_ARM64 : ARCHITECTURE_OTHER;
}
