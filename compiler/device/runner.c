/* Each call is a request (toolkit/protocol.h), which the service answers in this process or at the far end of a link.
 */
#include "device/runner.h"

#include "device/link.h"
#include "toolkit/service.h"

#define SECONDS_A_NANOSECOND 1e-9

enum { MOST_DESCRIPTION_BYTES = 1 << 20, MOST_BINARY_BYTES = 1 << 30 };

struct Runner {
  Context *ctx;
  Link *link; /* or NULL, to use the service */
  Service service;
  BundleBytes description;
};

struct LoadedBundle {
  Runner *runner;
  uint32_t number;
};

/* `advice` follows the loader's sentence if it fails. */
static Message ask(Runner *runner, Message request, size_t most_bytes, const char *advice) {
  Message reply =
      runner->link ? link_exchange(runner->link, &request, most_bytes) : service_answer(&runner->service, &request);
  if (reply.kind == REPLY_FAILED) fail(runner->ctx, "%s%s", reply.text, advice);
  return reply;
}

static void require(const Runner *runner, bool reply_fits) {
  if (!reply_fits && runner->link) link_refuse_reply(runner->link);
  CHECK(runner->ctx, reply_fits);
}

/* For a reply with that many bytes of data. */
static Message ask_bundle(const LoadedBundle *loaded, Message request, size_t bytes) {
  request.bundle = loaded->number;
  Message reply = ask(loaded->runner, request, bytes, "");
  require(loaded->runner, reply.size == bytes && reply.number >= 0 && reply.index <= INT32_MAX);
  return reply;
}

static BundleBytes keep_data(Context *ctx, Message reply) {
  void *data = allocate_block(ctx, (int64_t)reply.size);
  if (reply.size) memcpy(data, reply.data, reply.size);
  return (BundleBytes){data, (int64_t)reply.size};
}

BundleBytes bundle_that_does_nothing(Context *ctx) {
  Bundle nothing = {0};
  BundleTarget target = {0};
  PUSH(ctx, target.workloads, (BundleWorkload){0});
  PUSH(ctx, nothing.shape_sets, (BundleShapeSet){0});
  PUSH(ctx, nothing.targets, target);
  return bundle_encode(ctx, &nothing);
}

Runner *runner_open(Context *ctx, const DeviceAddress *address) {
  const Remote *remote = address->remote;
  Runner *runner = KEEP(ctx, Runner, ctx, .link = remote ? link_open(ctx, remote) : NULL);
  BundleBytes nothing = bundle_that_does_nothing(ctx);
  Message request = {REQUEST_OPEN, .text = address->selector, .data = nothing.data, .size = (size_t)nothing.size};
  const char *advice = remote
                           ? format(ctx, "; see 'gpufuse devices' behind --remote %s", shell_word(ctx, remote->command))
                           : "; '--target portable' compiles without a device";
  runner->description = keep_data(ctx, ask(runner, request, MOST_DESCRIPTION_BYTES, advice));
  DeviceDescription opened;
  require(runner, decode_description(runner->description.data, (size_t)runner->description.size, &opened));
  if (remote && address->identity && strcmp(address->identity, opened.device.identity) != 0)
    remote_fail(ctx, remote, "reaches another device or driver than it did at first; make it reach one alone");
  return runner;
}

BundleBytes runner_description(const Runner *runner) { return runner->description; }

const char *runner_banner(const Runner *runner) { return runner->link ? link_banner(runner->link) : ""; }

LoadedBundle *runner_load(Runner *runner, BundleBytes bundle, const char *target, int shape_set) {
  Message request = {REQUEST_LOAD, .index = (uint32_t)shape_set, .text = target, .data = bundle.data,
                     .size = (size_t)bundle.size};
  return KEEP(runner->ctx, LoadedBundle, runner, .number = ask(runner, request, 0, "").bundle);
}

BundleBytes runner_fetch_binary(LoadedBundle *loaded, int program) {
  Message request = {REQUEST_BINARY, loaded->number, .index = (uint32_t)program};
  return keep_data(loaded->runner->ctx, ask(loaded->runner, request, MOST_BINARY_BYTES, ""));
}

void runner_set_sizes(LoadedBundle *loaded, const int64_t *sizes, int count) {
  uint8_t *numbers = allocate(loaded->runner->ctx, count, NUMBER_BYTES);
  for (int i = 0; i < count; i++) put_number(numbers + i * NUMBER_BYTES, (uint64_t)sizes[i]);
  (void)ask_bundle(loaded, (Message){REQUEST_SIZES, .data = numbers, .size = (size_t)count * NUMBER_BYTES}, 0);
}

int64_t runner_input_bytes(const LoadedBundle *loaded, int index, int64_t most) {
  int64_t bytes = ask_bundle(loaded, (Message){REQUEST_INPUT_BYTES, .index = (uint32_t)index}, 0).number;
  require(loaded->runner, bytes <= most);
  return bytes;
}

int runner_find_port(const LoadedBundle *loaded, gfb_place place, int index) {
  return (int)ask_bundle(loaded, (Message){REQUEST_PORT, .index = (uint32_t)index, .number = place}, 0).index;
}

void runner_write(LoadedBundle *loaded, int tensor, const void *data, int64_t bytes) {
  (void)ask_bundle(loaded, (Message){REQUEST_WRITE, .index = (uint32_t)tensor, .data = data, .size = (size_t)bytes}, 0);
}

void runner_read(LoadedBundle *loaded, int tensor, void *data, int64_t bytes) {
  Message reply =
      ask_bundle(loaded, (Message){REQUEST_READ, .index = (uint32_t)tensor, .number = bytes}, (size_t)bytes);
  if (bytes) memcpy(data, reply.data, reply.size);
}

double runner_launch(LoadedBundle *loaded, int launch) {
  Message reply = ask_bundle(loaded, (Message){REQUEST_LAUNCH, .index = (uint32_t)launch}, 0);
  return (double)reply.number * SECONDS_A_NANOSECOND;
}

void runner_set_batch_modifier(LoadedBundle *loaded, int launch, int modifier) {
  (void)ask_bundle(loaded, (Message){REQUEST_BATCH_MODIFIER, .index = (uint32_t)launch, .number = modifier}, 0);
}

double runner_run(LoadedBundle *loaded) {
  return (double)ask_bundle(loaded, (Message){.kind = REQUEST_RUN}, 0).number * SECONDS_A_NANOSECOND;
}

void runner_profile(LoadedBundle *loaded, double *seconds, int count) {
  const uint8_t *numbers = ask_bundle(loaded, (Message){.kind = REQUEST_PROFILE}, (size_t)count * NUMBER_BYTES).data;
  for (int i = 0; i < count; i++) seconds[i] = (double)get_number(numbers + i * NUMBER_BYTES) * SECONDS_A_NANOSECOND;
}
