/* What goes wrong around a runtime: failed events, misaligned memory, memory that runs out late, unusable devices and
 * fork(). PoCL is told to offer two devices. */
#include "fixture.h"
#include "spy.h"

#include <loader/platform.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define SPIED(...) ((gfb_runtime_options){.lookup = spy_lookup, __VA_ARGS__})

/* For the functions that the loader has no use for. */
#define DRIVER(name) ((__typeof__(name) *)gfbi_find_function(#name, gfbi_open_opencl()))

static const gfb_runtime_info *info(const Fixture *f) { return gfb_runtime_describe(f->runtime); }

static Fixture *start(void **state) {
  spy_reset();
  fixture_start(*state, SPIED());
  fixture_check_run(*state, 1);
  return *state;
}

static void release_event(void *event) { spy.real.ReleaseEvent(event); }
static void release_buffer(void *buffer) { spy.real.ReleaseMemObject(buffer); }
static void release_context(void *context) { spy.real.ReleaseContext(context); }

static cl_event user_event(Fixture *f) {
  cl_event event = DRIVER(clCreateUserEvent)(info(f)->cl_context, NULL);
  context_defer(f->ctx, release_event, event);
  return event;
}

static gfb_status get_y(Fixture *f) { return gfb_get_output(f->runtime, "y", (float[SMALL]){0}, 4 * SMALL, &f->error); }
static gfb_status set_x(Fixture *f) { return gfb_set_input(f->runtime, "x", (float[SMALL]){0}, 4 * SMALL, &f->error); }
static gfb_status run(Fixture *f) { return gfb_run(f->runtime, &f->error); }
static gfb_status finish(Fixture *f) { return gfb_wait(f->runtime, &f->error); }
static gfb_status select_large(Fixture *f) { return gfb_select_shape(f->runtime, 1, &f->error); }

static void an_event_that_fails_is_reported_by_the_next_call(void **state) {
  gfb_status (*const calls[])(Fixture *) = {get_y, set_x, run, finish, select_large};
  Fixture *f = *state;
  for (int i = 0; i < COUNT_OF(calls); i++) {
    gfb_runtime_release(f->runtime);
    f->runtime = NULL;
    start(state);
    cl_event failing = user_event(f), later = user_event(f);
    DRIVER(clSetUserEventStatus)(later, CL_COMPLETE);
    assert_ok(f, gfb_run_async(f->runtime, 1, &failing, NULL, &f->error));
    assert_ok(f, gfb_run_async(f->runtime, 1, &later, NULL, &f->error));
    DRIVER(clSetUserEventStatus)(failing, -7);
    assert_refused(f, calls[i](f), GFB_ERROR_DEVICE_LOST, "an event that a run waited for has failed");
    assert_true(f->error.driver_code < 0);
    assert_refused(f, get_y(f), GFB_ERROR_DEVICE_LOST, "an event");
  }
}

static void an_event_that_has_failed_already_costs_one_frame(void **state) {
  Fixture *f = start(state);
  cl_event events[] = {user_event(f), user_event(f)};
  long objects = spy.live_objects;
  DRIVER(clSetUserEventStatus)(events[1], -7);
  assert_refused(f, gfb_run_async(f->runtime, 2, events, NULL, &f->error), GFB_ERROR_ARGUMENT, "status -7");
  assert_refused(f, get_y(f), GFB_ERROR_ARGUMENT, "no run");
  DRIVER(clSetUserEventStatus)(events[0], -7); /* which no run waits for */
  fixture_check_run(f, 2);
  assert_int_equal(spy.live_objects, objects);
}

static void completed_events_are_let_go(void **state) {
  Fixture *f = start(state);
  long objects = spy.live_objects;
  for (int frame = 0; frame < 20; frame++) {
    cl_event captured = user_event(f);
    assert_ok(f, gfb_run_async(f->runtime, 1, &captured, NULL, &f->error));
    DRIVER(clSetUserEventStatus)(captured, CL_COMPLETE);
    assert_true(spy.live_objects > objects);
  }
  assert_ok(f, finish(f));
  assert_int_equal(spy.live_objects, objects);
}

static cl_mem wrap(Fixture *f, float *memory) {
  cl_mem buffer = spy.real.CreateBuffer(info(f)->cl_context, CL_MEM_USE_HOST_PTR, 4 * SMALL, memory, NULL);
  context_defer(f->ctx, release_buffer, buffer);
  return buffer;
}

static void kernels_never_see_misaligned_memory(void **state) {
  static _Alignas(64) float x[16 + SMALL], y[16 + SMALL];
  Fixture *f = start(state);
  for (int floats = 1; floats <= 16; floats *= 2) {
    long copies = spy.calls[CALL_EnqueueCopyBuffer];
    sample_input(x + floats, SMALL, floats);
    assert_ok(f, gfb_bind_input(f->runtime, "x", wrap(f, x + floats), &f->error));
    assert_ok(f, gfb_bind_output(f->runtime, "y", wrap(f, y + floats), &f->error));
    float result[SMALL];
    assert_ok(f, run(f) || gfb_get_output(f->runtime, "y", result, sizeof result, &f->error));
    assert_true(sample_is_right(result, SMALL, floats));
    assert_int_equal(spy.calls[CALL_EnqueueCopyBuffer] - copies, floats == 16 ? 0 : 2);
    assert_int_equal(spy.misaligned_arguments, 0);
  }
  spy.missing = "clEnqueueCopyBuffer";
  assert_ok(f, fixture_create(f, SPIED()));
  assert_refused(f, gfb_bind_input(f->runtime, "x", wrap(f, x + 1), &f->error), GFB_ERROR_ARGUMENT, "aligned to 64");
}

static void memory_that_runs_out_at_an_enqueue_loses_no_device(void **state) {
  const struct {
    const char *function;
    gfb_status (*call)(Fixture *);
  } cases[] = {
      {"EnqueueWriteBuffer", set_x}, {"EnqueueNDRangeKernel", run}, {"EnqueueReadBuffer", get_y}, {"Finish", finish}};
  Fixture *f = start(state);
  for (int i = 0; i < 2 * COUNT_OF(cases); i++) {
    bool host = i % 2;
    spy.failing_function = cases[i / 2].function;
    spy.failure = host ? CL_OUT_OF_HOST_MEMORY : CL_MEM_OBJECT_ALLOCATION_FAILURE;
    assert_refused(f, cases[i / 2].call(f), host ? GFB_ERROR_HOST_MEMORY : GFB_ERROR_DEVICE_MEMORY, "memory");
    assert_refused(f, get_y(f), GFB_ERROR_ARGUMENT, "no run");
    if (cases[i / 2].call == set_x) assert_refused(f, run(f), GFB_ERROR_ARGUMENT, "'x' has not been set");
    fixture_check_run(f, i);
  }
}

/* Those of PoCL; the test is skipped on any other driver. */
static void find_two_devices(Fixture *f, cl_device_id ids[2]) {
  cl_platform_id platform;
  cl_uint count = 0;
  fixture_open(f);
  spy_reset();
  spy.real.GetPlatformIDs(1, &platform, NULL);
  spy.real.GetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 2, ids, &count);
  if (count < 2) skip();
}

static void an_unusable_gpu_hides_no_other_device(void **state) {
  const cl_device_type gpu = CL_DEVICE_TYPE_GPU;
  const struct {
    Disguise disguise;
    const char *failing_function, *reason;
  } cases[] = {{{.type = gpu}, "CreateContext", "clCreateContext failed"},
               {{.type = gpu}, "CreateCommandQueue", "clCreateCommandQueue failed"},
               {{.type = gpu}, "BuildProgram", "clBuildProgram failed"},
               {{.type = gpu}, "EnqueueNDRangeKernel", "the device is lost"},
               {{.type = gpu, .max_group_size = 1}, NULL, "work-items a group"},
               {{.type = gpu, .global_memory = 100}, NULL, "the device has 100"},
               {{.type = gpu, .unavailable = true}, NULL, ""},
               {{.type = gpu}, "GetDeviceInfo", ""}};
  Fixture *f = *state;
  cl_device_id ids[2];
  find_two_devices(f, ids);
  for (int i = 0; i < COUNT_OF(cases); i++) {
    spy.disguise = cases[i].disguise;
    spy.disguised = ids[0];
    spy.failing_function = cases[i].failing_function;
    assert_ok(f, fixture_create(f, SPIED()));
    assert_ptr_equal(info(f)->device->cl_device, ids[1]);
    assert_holds(info(f)->report, cases[i].reason);
    fixture_check_run(f, i);
  }
  spy.failing_function = "CreateContext";
  assert_refused(f, fixture_create(f, SPIED(.device = "0")), GFB_ERROR_DRIVER, "clCreateContext");
  spy.disguised = NULL;
  spy.disguise.global_memory = 100;
  assert_refused(f, fixture_create(f, SPIED()), GFB_ERROR_DEVICE_MEMORY, "; then on ");
  assert_int_equal(spy.live_objects, 0);
}

static void each_device_of_a_context_has_a_cache(void **state) {
  Fixture *f = *state;
  cl_device_id ids[2];
  find_two_devices(f, ids);
  cl_context context = spy.real.CreateContext(NULL, 2, ids, NULL, NULL, NULL);
  context_defer(f->ctx, release_context, context);
  for (int i = 0; i < 2; i++) {
    const char *cache = format(f->ctx, "%s/cache%d", f->folder, i);
    for (uint32_t cached = 0; cached < 2; cached++) {
      assert_ok(f, fixture_create(f, SPIED(.cl_context = context, .cl_device = ids[i], .cache_dir = cache)));
      assert_int_equal(info(f)->cached_programs, cached);
      fixture_check_run(f, i);
    }
  }
}

static bool is_refused_without_the_driver(Fixture *f) {
  long calls = spy.total_calls;
  bool inherited = run(f) == GFB_ERROR_DEVICE_LOST && strstr(f->error.message, "forked");
  bool created = fixture_create(f, SPIED()) == GFB_ERROR_NO_DEVICE && strstr(f->error.message, "forked");
  return inherited && created && spy.total_calls == calls;
}

static void a_forked_child_is_refused(void **state) {
  Fixture *f = start(state);
  pid_t child = fork();
  if (!child) {
    alarm(60);
    _exit(!is_refused_without_the_driver(f));
  }
  int status = -1;
  assert_int_equal(waitpid(child, &status, 0), child);
  assert_int_equal(status, 0);
  fixture_check_run(f, 2);
}

int main(void) {
  setenv("POCL_DEVICES", "pthread pthread", 1);
  const struct CMUnitTest tests[] = {
      LOADER_TEST(an_event_that_fails_is_reported_by_the_next_call),
      LOADER_TEST(an_event_that_has_failed_already_costs_one_frame),
      LOADER_TEST(completed_events_are_let_go),
      LOADER_TEST(kernels_never_see_misaligned_memory),
      LOADER_TEST(memory_that_runs_out_at_an_enqueue_loses_no_device),
      LOADER_TEST(an_unusable_gpu_hides_no_other_device),
      LOADER_TEST(each_device_of_a_context_has_a_cache),
      LOADER_TEST(a_forked_child_is_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
