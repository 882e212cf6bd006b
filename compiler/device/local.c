/* The runner for this computer's devices: the loader, with its errors turned into fail(). */
#include "device/runner.h"

#include <stdlib.h>

#include "loader/probe.h"
#include "toolchain/process.h"

#define SECONDS_A_NANOSECOND 1e-9

struct Runner {
  Context *ctx;
  const gfb_runtime_info *first; /* of the runtime that chose the device; all later ones share its context */
};

struct LoadedBundle {
  Context *ctx;
  const gfb_bundle *bundle;
  gfb_runtime *runtime;
  const gfb_workload *workload;
  gfb_error error;
};

static void close_bundle(void *bundle) { gfb_bundle_close(bundle); }
static void release_runtime(void *runtime) { gfb_runtime_release(runtime); }

static void check(const LoadedBundle *loaded, gfb_status status) {
  if (status) fail(loaded->ctx, "%s", loaded->error.message);
}

/* `advice` follows the loader's sentence if it cannot create the runtime. */
static LoadedBundle *load(Context *ctx, BundleBytes bytes, gfb_runtime_options options, const char *advice) {
  LoadedBundle *loaded = NEW(ctx, LoadedBundle);
  loaded->ctx = ctx;
  gfb_bundle *bundle;
  check(loaded, gfb_bundle_open_memory(bytes.data, (size_t)bytes.size, NULL, &bundle, &loaded->error));
  context_defer(ctx, close_bundle, bundle);
  loaded->bundle = bundle;
  options.size = sizeof options;
  if (gfb_runtime_create(bundle, &options, &loaded->runtime, &loaded->error))
    fail(ctx, "%s%s", loaded->error.message, advice);
  context_defer(ctx, release_runtime, loaded->runtime);
  loaded->workload = gfb_bundle_workload(bundle, gfb_runtime_describe(loaded->runtime)->target, options.shape);
  return loaded;
}

/* A bundle that does nothing suits any device that works, so the loader's own choice passes over those that do not. */
Runner *runner_open(Context *ctx, const char *selector) {
  Bundle nothing = {0};
  BundleTarget target = {0};
  PUSH(ctx, target.workloads, (BundleWorkload){0});
  PUSH(ctx, nothing.shape_sets, (BundleShapeSet){0});
  PUSH(ctx, nothing.targets, target);
  const LoadedBundle *first = load(ctx, bundle_encode(ctx, &nothing), (gfb_runtime_options){.device = selector},
                                   "; '--target portable' compiles without a device");
  Runner *runner = NEW(ctx, Runner);
  *runner = (Runner){ctx, gfb_runtime_describe(first->runtime)};
  return runner;
}

const gfb_device *runner_describe(const Runner *runner) { return runner->first->device; }

LoadedBundle *runner_load(Runner *runner, BundleBytes bundle, const char *target, int shape_set) {
  gfb_runtime_options options = {.flags = GFB_ALWAYS_SELF_TEST,
                                 .target = target,
                                 .shape = (uint32_t)shape_set,
                                 .cl_device = runner->first->device->cl_device,
                                 .cl_context = runner->first->cl_context};
  return load(runner->ctx, bundle, options, "");
}

BundleBytes runner_fetch_binary(LoadedBundle *loaded, int program) {
  uint8_t *binary;
  size_t size;
  check(loaded, gfbi_get_binary(loaded->runtime, (uint32_t)program, &binary, &size, &loaded->error));
  context_defer(loaded->ctx, free, binary);
  return (BundleBytes){binary, (int64_t)size};
}

/* The sizes may belong to a narrower shape set than the one that was loaded. */
void runner_set_sizes(LoadedBundle *loaded, const int64_t *sizes) {
  uint32_t count = gfb_bundle_model(loaded->bundle)->dimension_count;
  gfb_size *named = NEW_ARRAY(loaded->ctx, gfb_size, count);
  for (uint32_t i = 0; i < count; i++)
    named[i] = (gfb_size){gfb_bundle_dimension(loaded->bundle, 0, i)->name, sizes[i]};
  check(loaded, gfb_set_sizes(loaded->runtime, named, count, &loaded->error));
  const gfb_runtime_info *info = gfb_runtime_describe(loaded->runtime);
  loaded->workload = gfb_bundle_workload(loaded->bundle, info->target, info->shape);
}

int64_t runner_input_bytes(const LoadedBundle *loaded, int index) {
  return (int64_t)gfb_runtime_input(loaded->runtime, (uint32_t)index)->size;
}

int runner_find_port(const LoadedBundle *loaded, gfb_place place, int index) {
  const gfb_tensor *tensor;
  for (uint32_t id = 0; (tensor = gfb_workload_tensor(loaded->workload, id)); id++)
    if (tensor->place == place && tensor->index == (uint32_t)index) return (int)id;
  fail(loaded->ctx, "internal error: the workload has no tensor for port %d", index);
}

void runner_write(LoadedBundle *loaded, int tensor, const void *data, int64_t bytes) {
  check(loaded, gfbi_set_tensor(loaded->runtime, (uint32_t)tensor, data, (size_t)bytes, &loaded->error));
}

void runner_read(LoadedBundle *loaded, int tensor, void *data, int64_t bytes) {
  check(loaded, gfb_get_tensor(loaded->runtime, (uint32_t)tensor, data, (size_t)bytes, &loaded->error));
}

double runner_launch(LoadedBundle *loaded, int launch) {
  uint64_t nanoseconds;
  check(loaded, gfbi_time_unit(loaded->runtime, (uint32_t)launch, &nanoseconds, &loaded->error));
  return (double)nanoseconds * SECONDS_A_NANOSECOND;
}

void runner_set_batch_modifier(LoadedBundle *loaded, int launch, int modifier) {
  check(loaded, gfbi_set_batch_modifier(loaded->runtime, (uint32_t)launch, modifier, &loaded->error));
}

double runner_run(LoadedBundle *loaded) {
  double start = seconds_now();
  check(loaded, gfb_run(loaded->runtime, &loaded->error));
  check(loaded, gfb_wait(loaded->runtime, &loaded->error));
  return seconds_now() - start;
}

void runner_profile(LoadedBundle *loaded, double *seconds) {
  uint32_t count = loaded->workload->unit_count, first = count - loaded->workload->dispatches;
  uint64_t *starts = allocate_block(loaded->ctx, 2 * (int64_t)count * (int64_t)sizeof *starts), *ends = starts + count;
  check(loaded, gfb_profile(loaded->runtime, starts, ends, count, &loaded->error));
  for (uint32_t i = first; i < count; i++) {
    uint64_t since = i == first ? starts[i] : ends[i - 1];
    seconds[i - first] = ends[i] > since ? (double)(ends[i] - since) * SECONDS_A_NANOSECOND : 0;
  }
  release_block(loaded->ctx, starts);
}
