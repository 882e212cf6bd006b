#include "device/device.h"

#include "device/runner.h"
#include "toolchain/process.h"

enum { START_SECONDS = 300 };
enum { MOST_REMOTE_JOBS = 4 }; /* a board has few cores and little memory, and sshd refuses a crowd of logins */

/* The banner with its zero byte, then the description. */
static void send_description(Context *ctx, void *address, Text *out) {
  const Runner *runner = runner_open(ctx, address);
  const char *banner = runner_banner(runner);
  text_append(out, banner, strlen(banner) + 1);
  text_append(out, runner_description(runner).data, (size_t)runner_description(runner).size);
}

/* For a text that goes into messages. */
static const char *on_one_line(Context *ctx, const char *text) {
  char *line = format(ctx, "%s", text);
  for (char *c = line; (c = strchr(c, '\n'));) *c = ' ';
  return line;
}

const DeviceDescription *device_describe(Context *ctx, DeviceAddress *address) {
  Job job = {.body = send_description, .user = address, .seconds = START_SECONDS};
  Text answer = run_job(ctx, job, (Progress){.label = "starting the OpenCL driver"});
  if (!answer.length) fail(ctx, "the OpenCL driver ended its process as it started");
  const char *banner = answer.chars;
  size_t start = strlen(banner) + 1;
  if (*banner)
    warn(ctx, "--remote %s printed \"%s\" before 'gpufuse serve' started, which is skipped; silence the login script",
         shell_word(ctx, address->remote->command), banner);
  DeviceDescription *description = NEW(ctx, DeviceDescription);
  CHECK(ctx, decode_description((const uint8_t *)answer.chars + start, answer.length - start, description));
  gfb_device *device = &description->device;
  device->name = on_one_line(ctx, device->name);
  device->driver_version = on_one_line(ctx, device->driver_version);
  device->platform_name = on_one_line(ctx, device->platform_name);
  address->identity = device->identity;
  return description;
}

Architecture device_architecture(const DeviceDescription *description) {
  if (description->processor == PROCESSOR_X86_64) return ARCHITECTURE_X86_64;
  return description->processor == PROCESSOR_ARM64 ? ARCHITECTURE_ARM64 : ARCHITECTURE_OTHER;
}

int device_jobs(const DeviceAddress *address) {
  return address->remote ? (int)min_i64(count_cores(), MOST_REMOTE_JOBS) : count_cores();
}
