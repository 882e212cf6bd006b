/* Fails call 1, then call 2, and so on, until an app's whole life meets no fault; and lives that life many times. */
#include "fixture.h"
#include "spy.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct {
  Fixture *f;
  gfb_runtime_options options;
  bool forget_cache;
  gfb_bundle *bundle;
  gfb_runtime *runtime, *guest;
  cl_mem buffer;
  cl_event event;
} App;

static gfb_status checked_run(gfb_runtime *runtime, gfb_error *error) {
  bool right = true;
  gfb_status status = sample_run(runtime, 5, &right, error);
  assert_true(right);
  return status;
}

static gfb_status share_with_guest(App *app, gfb_error *error) {
  gfb_runtime_options options = app->options;
  options.cl_queue = gfb_runtime_describe(app->runtime)->cl_queue;
  TRY(gfb_runtime_create(app->bundle, &options, &app->guest, error));
  TRY(gfb_select_shape(app->runtime, 1, error));
  return checked_run(app->runtime, error);
}

static gfb_status use_every_call(App *app, gfb_error *error) {
  uint64_t starts[UNIT_COUNT], ends[UNIT_COUNT];
  TRY(gfb_bundle_open(app->f->path, NULL, &app->bundle, error));
  TRY(gfb_runtime_create(app->bundle, &app->options, &app->runtime, error));
  static _Alignas(64) float memory[SMALL + 1]; /* used from its second float, so that the output is staged */
  cl_context context = gfb_runtime_describe(app->runtime)->cl_context;
  app->buffer = spy.real.CreateBuffer(context, CL_MEM_USE_HOST_PTR, 4 * SMALL, memory + 1, NULL);
  TRY(gfb_bind_output(app->runtime, "y", app->buffer, error));
  TRY(checked_run(app->runtime, error));
  TRY(gfb_run_async(app->runtime, 0, NULL, &app->event, error));
  TRY(gfb_run_async(app->runtime, 1, &app->event, NULL, error));
  TRY(gfb_profile(app->runtime, starts, ends, UNIT_COUNT, error));
  TRY(gfb_wait(app->runtime, error));
  TRY(gfb_check_overflow(app->runtime, NULL, error));
  return app->options.cache_dir ? GFB_OK : share_with_guest(app, error);
}

/* After a failure a runtime either still works or is lost, and then says so to every call without asking the driver. */
static void check_survivor(gfb_runtime *runtime, const gfb_error *cause) {
  gfb_error error;
  long calls = spy.total_calls;
  gfb_status status = checked_run(runtime, &error);
  if (status == GFB_OK) return;
  assert_true(status == GFB_ERROR_DEVICE_LOST && cause->status == status && error.driver_code == spy.failure);
  assert_string_equal(error.message, cause->message);
  assert_true(gfb_run(runtime, NULL) == status && gfb_wait(runtime, NULL) == status);
  assert_true(gfb_select_shape(runtime, 1, NULL) == status && gfb_bind_input(runtime, "x", NULL, NULL) == status);
  assert_int_equal(spy.total_calls, calls);
}

static gfb_status live(App app) {
  gfb_error error = {0};
  gfb_status status = use_every_call(&app, &error);
  if (status) assert_true(spy.failed && error.status == status && *error.message);
  if (status && app.runtime) check_survivor(app.runtime, &error);
  gfb_runtime_release(app.guest);
  gfb_runtime_release(app.runtime);
  gfb_bundle_close(app.bundle);
  if (app.buffer) spy.real.ReleaseMemObject(app.buffer);
  if (app.event) spy.real.ReleaseEvent(app.event);
  assert_int_equal(spy.live_objects, app.event != NULL);
  assert_int_equal(spy.live_allocations, 0);
  return status;
}

/* `counter` is the spy's failing_call or failing_allocation. */
static void fail_each_in_turn(App app, long *counter, cl_int failure) {
  long faults = 0, refusals = 0;
  for (;; faults++) {
    const char *entry = app.forget_cache ? fixture_file(app.f, app.options.cache_dir, 0) : NULL;
    if (entry) remove(entry);
    spy_reset();
    spy.failure = failure;
    *counter = faults + 1;
    gfb_status status = live(app);
    if (!spy.failed) break;
    if (counter == &spy.failing_allocation && status) assert_int_equal(status, GFB_ERROR_HOST_MEMORY);
    refusals += status != GFB_OK;
  }
  *counter = 0;
  print_message("%ld faults: %ld errors, and the right answer after the rest\n", faults, refusals);
  assert_true(refusals > faults / 4); /* the rest hit a release, or a target that has a fallback */
}

static App make_app(Fixture *f, bool cached) {
  f->sample = sample_bundle(f->ctx, true);
  sample_add_overflow_flags(f->ctx, f->sample);
  if (!cached) sample_add_self_test(f->ctx, f->sample);
  if (!cached) fixture_add_native(f);
  fixture_start(f, (gfb_runtime_options){0}); /* while one context lives, PoCL need not start its compiler anew */
  gfb_runtime_options options = {
      .size = sizeof options, .flags = GFB_ALWAYS_SELF_TEST, .lookup = spy_lookup, .flush_every = 3};
  if (cached) options.cache_dir = format(f->ctx, "%s/cache", f->folder);
  return (App){.f = f, .options = options};
}

static void each_opencl_call_fails_in_turn(void **state) {
  fail_each_in_turn(make_app(*state, false), &spy.failing_call, CL_OUT_OF_RESOURCES);
}

static void each_allocation_fails_in_turn(void **state) {
  fail_each_in_turn(make_app(*state, false), &spy.failing_allocation, 0);
}

static void each_call_and_allocation_fails_while_the_cache_is_written_or_read(void **state) {
  App app = make_app(*state, true);
  for (int reading = 0; reading < 2; reading++) {
    app.forget_cache = !reading;
    fail_each_in_turn(app, &spy.failing_call, CL_OUT_OF_HOST_MEMORY);
    fail_each_in_turn(app, &spy.failing_allocation, 0);
  }
}

static long resident_kb(void) {
  char line[128] = "";
  FILE *file = fopen("/proc/self/statm", "r");
  const char *second = file && fgets(line, sizeof line, file) ? strchr(line, ' ') : NULL;
  if (file) fclose(file);
  return second ? strtol(second, NULL, 10) * sysconf(_SC_PAGESIZE) / 1024 : 0;
}

/* What the loader holds must not grow at all. The process's size, which the driver shares in, is only printed. */
static void soak(Fixture *f, int rounds, void (*round)(Fixture *f, int number)) {
  fixture_add_native(f);
  fixture_open(f);
  spy_reset();
  assert_ok(f, fixture_create(f, (gfb_runtime_options){.lookup = spy_lookup}));
  Spy settled = spy;
  long resident = 0;
  for (int i = 0; i < rounds; i++) {
    round(f, i);
    if (i == rounds / 10) resident = resident_kb();
  }
  assert_int_equal(spy.live_objects, settled.live_objects);
  assert_int_equal(spy.live_allocations, settled.live_allocations);
  print_message("%ld kB resident after a tenth of the rounds, %ld kB at the end\n", resident, resident_kb());
}

static void hundred_runs(Fixture *f, int number) {
  fixture_check_run(f, number);
  for (int i = 1; i < 100; i++) assert_ok(f, gfb_run(f->runtime, &f->error));
}

static void new_runtime(Fixture *f, int number) {
  assert_ok(f, fixture_create(f, (gfb_runtime_options){.lookup = spy_lookup}));
  fixture_check_run(f, number);
}

static void a_hundred_thousand_runs_hold_nothing(void **state) { soak(*state, 1000, hundred_runs); }
static void a_thousand_runtimes_leave_nothing(void **state) { soak(*state, 1000, new_runtime); }

int main(void) {
  const struct CMUnitTest tests[] = {
      LOADER_TEST(each_opencl_call_fails_in_turn),
      LOADER_TEST(each_allocation_fails_in_turn),
      LOADER_TEST(each_call_and_allocation_fails_while_the_cache_is_written_or_read),
      LOADER_TEST(a_hundred_thousand_runs_hold_nothing),
      LOADER_TEST(a_thousand_runtimes_leave_nothing),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
