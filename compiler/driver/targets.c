/* Finds the tools and the device, and says what `native` means here. */
#include "device/device.h"
#include "driver/compilation.h"
#include "driver/names.h"

static void announce_native(const Compilation *c) {
  const gfb_device *device = c->host.device;
  if (device->device_class == GFB_CLASS_CPU && !c->options->device)
    warn(c->ctx, "'native' is this computer's CPU (%s), which the app may never meet; choose with --device or --target",
         device->name);
  else
    note(c->ctx, "'native' is %s (%s %s)", device->name, device->platform_name, device->driver_version);
}

void choose_targets(Compilation *c) {
  const Options *o = c->options;
  bool native = names_hold(o->targets, "native");
  c->host = (Host){.tools = toolchain_find(c->ctx), .selector = o->device};
  if (native || o->tune != TUNE_NONE || o->verify) c->host.device = device_describe(c->ctx, o->device);
  if (native) announce_native(c);
  for (int i = 0; i < o->targets.count; i++) {
    PUSH(c->ctx, c->targets, target_named(c->ctx, &c->host, o->targets.at[i]));
    if (o->no_chains) c->targets.at[i].machine.chains = CHAINS_NONE;
  }
  if (!c->host.tools.clang) warn(c->ctx, "clang was not found, so the kernels' syntax is not checked");
}
