/* Finds the tools and the devices, and says what `native` means on each. */
#include "driver/compilation.h"
#include "driver/names.h"

static bool is_native(const char *target) { return !strcmp(target, "native"); }

static void announce_native(const Compilation *c, const Host *host) {
  const gfb_device *device = host->device;
  const Remote *remote = host->address.remote;
  if (device->device_class == GFB_CLASS_CPU && !c->options->device && !remote)
    warn(c->ctx, "'native' is this computer's CPU (%s), which the app may never meet; choose with --device or --target",
         device->name);
  else
    note(c->ctx, "'native' is %s (%s %s)%s%s", device->name, device->platform_name, device->driver_version,
         remote ? ", behind --remote " : "", remote ? shell_word(c->ctx, remote->command) : "");
}

/* The loader could not tell two devices of one identity apart. */
static void add_device(Compilation *c, const Remote *remote) {
  Host *host = NEW(c->ctx, Host);
  *host = host_with_device(c->ctx, (DeviceAddress){c->options->device, .remote = remote});
  for (int i = 0; i < c->hosts.count && remote; i++) {
    if (strcmp(c->hosts.at[i]->device->identity, host->device->identity) != 0) continue;
    warn(c->ctx, "--remote %s is left out, as an earlier one has the same device and driver",
         shell_word(c->ctx, remote->command));
    return;
  }
  PUSH(c->ctx, c->hosts, host);
}

static void find_hosts(Compilation *c) {
  const Options *o = c->options;
  if (names_hold(o->targets, "native") || o->tune != TUNE_NONE || o->verify || o->report) {
    if (!o->remotes.count) add_device(c, NULL);
    for (int i = 0; i < o->remotes.count; i++) add_device(c, o->remotes.at[i]);
    return;
  }
  if (o->remotes.count)
    warn(c->ctx, "--remote is not used, as only '--target native', --tune and --verify need a device");
  PUSH(c->ctx, c->hosts, KEEP(c->ctx, Host, .tools = toolchain_find(c->ctx)));
}

static void add_target(Compilation *c, const Host *host, const char *name) {
  if (is_native(name) && !c->options->report) announce_native(c, host);
  Target target = target_named(c->ctx, host, name);
  if (c->options->no_chains) target.machine.chains = CHAINS_NONE;
  PUSH(c->ctx, c->targets, target);
  for (int i = 0; i < c->hosts.count && host->device; i++) {
    target.host = c->hosts.at[i];
    if ((target.host == host || !is_native(name)) && target_can_be_checked_here(&target))
      PUSH(c->ctx, c->runnable, target);
  }
}

void choose_targets(Compilation *c) {
  find_hosts(c);
  for (int i = 0; i < c->options->targets.count; i++) {
    const char *name = c->options->targets.at[i];
    for (int k = 0; k < (is_native(name) ? c->hosts.count : 1); k++) add_target(c, c->hosts.at[k], name);
  }
  if (!c->hosts.at[0]->tools.clang && !c->options->report)
    warn(c->ctx, "clang was not found, so the kernels' syntax is not checked");
}

const char *lost_remote(const Compilation *c) {
  for (int i = 0; i < c->options->remotes.count; i++)
    if (remote_failure(c->options->remotes.at[i])) return remote_failure(c->options->remotes.at[i]);
  return NULL;
}
