/* Running: inputs and outputs, shape sets, and sharing a context, buffers and events with the app. */
#include "fixture.h"
#include "image.h"
#include "spy.h"

#include <loader/probe.h>
#include <stdio.h>
#include <stdlib.h>

#define SPIED(...) ((gfb_runtime_options){.lookup = spy_lookup, __VA_ARGS__})

static Fixture *start(void **state) {
  spy_reset();
  fixture_start(*state, SPIED());
  return *state;
}

static const gfb_runtime_info *info(const Fixture *f) { return gfb_runtime_describe(f->runtime); }

static void runs_through_the_systems_library(void **state) {
  Fixture *f = *state;
  fixture_open(f);
  assert_ok(f, gfb_runtime_create(f->bundle, NULL, &f->runtime, &f->error));
  gfb_bundle_close(f->bundle); /* the runtime keeps it alive */
  f->bundle = NULL;
  assert_int_equal(remove(f->path), 0);
  fixture_check_run(f, 1);
  fixture_check_run(f, 2);
  assert_ok(f, gfb_get_output(f->runtime, "none", NULL, 0, &f->error));
}

static void wrong_calls_are_refused_and_harm_nothing(void **state) {
  Fixture *f = start(state);
  float data[LARGE] = {0};
  gfb_runtime *r = f->runtime;
  assert_refused(f, gfb_run(r, &f->error), GFB_ERROR_ARGUMENT, "'x' has not been set");
  assert_refused(f, gfb_get_output(r, "y", data, 32, &f->error), GFB_ERROR_ARGUMENT, "no run");
  assert_refused(f, gfb_set_input(r, "y", data, 32, &f->error), GFB_ERROR_ARGUMENT, "has 'x', 'spare'");
  assert_refused(f, gfb_set_input(r, "x", data, 28, &f->error), GFB_ERROR_ARGUMENT, "float32[2,4], which is 32 bytes");
  assert_refused(f, gfb_set_input(r, "x", NULL, 32, &f->error), GFB_ERROR_ARGUMENT, "null");
  assert_refused(f, gfb_set_input(r, NULL, data, 32, &f->error), GFB_ERROR_ARGUMENT, "null");
  assert_refused(f, gfb_get_tensor(r, TENSOR_COUNT, data, 32, &f->error), GFB_ERROR_ARGUMENT, "no tensor");
  assert_refused(f, gfb_select_shape(r, 2, &f->error), GFB_ERROR_ARGUMENT, "no shape set 2");
  assert_refused(f, gfb_run(NULL, &f->error), GFB_ERROR_ARGUMENT, "null");
  fixture_check_run(f, 3);
  assert_refused(f, gfb_get_output(r, "y", data, 36, &f->error), GFB_ERROR_ARGUMENT, "has 36");
}

static void a_run_is_only_its_launches(void **state) {
  Fixture *f = start(state);
  fixture_check_run(f, 4);
  Spy before = spy;
  assert_ok(f, gfb_run(f->runtime, &f->error));
  assert_int_equal(spy.calls[CALL_EnqueueNDRangeKernel] - before.calls[CALL_EnqueueNDRangeKernel], SAMPLE_DISPATCHES);
  assert_int_equal(spy.total_calls - before.total_calls, SAMPLE_DISPATCHES);
  assert_true(spy.events == 0 && spy.allocations == before.allocations);
  float y[SMALL];
  assert_ok(f, gfb_get_output(f->runtime, "y", y, sizeof y, &f->error));
  assert_true(sample_is_right(y, SMALL, 4)); /* the input kept its value */
  fixture_check_run(f, 5);
  assert_int_equal(spy.calls[CALL_SetKernelArg], before.calls[CALL_SetKernelArg]);
}

static void flushes_as_often_as_asked(void **state) {
  Fixture *f = *state;
  spy_reset();
  fixture_start(f, SPIED(.flush_every = 2));
  fixture_check_run(f, 0);
  assert_int_equal(spy.calls[CALL_Flush], SAMPLE_DISPATCHES / 2);
}

static void a_zeroed_arena_keeps_its_contents(void **state) {
  Fixture *f = *state;
  sample_count_runs(f->sample);
  start(state);
  fixture_check_run(f, 0);
  for (uint32_t run = 1, ticket = 0; run < 4; run++) {
    assert_ok(f, gfb_run(f->runtime, &f->error) || gfb_get_output(f->runtime, "ticket", &ticket, 4, &f->error));
    assert_int_equal(ticket, run);
  }
}

static void shape_sets_share_memory_and_load_their_own_programs(void **state) {
  Fixture *f = start(state);
  fixture_check_run(f, 1);
  assert_int_equal(spy.calls[CALL_BuildProgram], 1);
  long buffers = spy.calls[CALL_CreateBuffer];
  assert_ok(f, gfb_select_shape(f->runtime, 1, &f->error));
  assert_int_equal(spy.calls[CALL_BuildProgram], 2);
  assert_int_equal(spy.calls[CALL_CreateBuffer], buffers + 1); /* the counters, which have no key to share by */
  assert_refused(f, gfb_run(f->runtime, &f->error), GFB_ERROR_ARGUMENT, "has not been set");
  fixture_check_run(f, 2);
  long calls = spy.total_calls;
  assert_ok(f, gfb_select_shape(f->runtime, 0, &f->error));
  assert_int_equal(spy.total_calls, calls);
  float y[SMALL];
  assert_refused(f, gfb_get_output(f->runtime, "y", y, sizeof y, &f->error), GFB_ERROR_ARGUMENT, "no run");
  fixture_check_run(f, 3);
}

static void a_shape_set_that_does_not_fit_leaves_the_others_usable(void **state) {
  Fixture *f = *state;
  f->sample->targets.at[0].workloads.at[1].arenas.at[1].size = (int64_t)1 << 43;
  start(state);
  assert_refused(f, gfb_select_shape(f->runtime, 1, &f->error), GFB_ERROR_DEVICE_MEMORY, "8796093022208 bytes");
  assert_int_equal(info(f)->shape, 0);
  fixture_check_run(f, 1);
}

static void a_cpu_uses_aligned_weights_in_place(void **state) {
  Fixture *f = *state;
  f->sample = sample_bundle(f->ctx, true);
  fixture_open(f);
  for (cl_device_type type = CL_DEVICE_TYPE_CPU; type <= CL_DEVICE_TYPE_GPU; type *= 2) {
    spy_reset();
    spy.disguise.type = type;
    assert_ok(f, fixture_create(f, SPIED()));
    fixture_check_run(f, 1);
    assert_int_equal(spy.host_pointer_buffers, type == CL_DEVICE_TYPE_CPU);
  }
}

static void runs_from_memory_at_any_alignment(void **state) {
  Fixture *f = *state;
  bundle_write(f->ctx, sample_bundle(f->ctx, true), f->path);
  Image image = image_read(f->ctx, f->path);
  uint8_t *odd = memcpy((uint8_t *)allocate(f->ctx, (int64_t)image.size + 1, 1) + 1, image.bytes, image.size);
  assert_ok(f, gfb_bundle_open_memory(odd, image.size, NULL, &f->bundle, &f->error));
  assert_ok(f, fixture_create(f, (gfb_runtime_options){0}));
  fixture_check_run(f, 1);
}

static void a_copy_outlives_an_overwritten_file(void **state) {
  Fixture *f = *state;
  bundle_write(f->ctx, sample_bundle(f->ctx, true), f->path);
  gfb_bundle_options options = {sizeof options, GFB_OPEN_COPY};
  assert_ok(f, gfb_bundle_open(f->path, &options, &f->bundle, &f->error));
  FILE *emptied = fopen(f->path, "wb");
  assert_true(emptied && !fclose(emptied));
  assert_ok(f, fixture_create(f, (gfb_runtime_options){0}));
  fixture_check_run(f, 1);
}

static void runtimes_in_one_context_share_weights(void **state) {
  Fixture *f = start(state);
  gfb_runtime *first = f->runtime;
  f->runtime = NULL;
  assert_ok(f, fixture_create(f, SPIED(.cl_context = gfb_runtime_describe(first)->cl_context)));
  assert_true(spy.read_only_buffers == 1 && spy.calls[CALL_CreateContext] == 1);
  assert_ptr_not_equal(info(f)->cl_queue, gfb_runtime_describe(first)->cl_queue);
  gfb_runtime_release(first);
  fixture_check_run(f, 1);
}

static void uses_the_apps_queue_if_it_is_in_order(void **state) {
  Fixture *f = start(state);
  cl_device_id device = info(f)->device->cl_device;
  cl_context context = spy.real.CreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = spy.real.CreateCommandQueue(context, device, 0, NULL);
  cl_command_queue unordered =
      spy.real.CreateCommandQueue(context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, NULL);
  gfb_runtime *none;
  gfb_runtime_options mixed = {.size = sizeof mixed, .cl_queue = queue, .cl_context = info(f)->cl_context};
  assert_refused(f, gfb_runtime_create(f->bundle, &mixed, &none, &f->error), GFB_ERROR_ARGUMENT, "another context");
  assert_refused(f, fixture_create(f, SPIED(.cl_queue = unordered)), GFB_ERROR_ARGUMENT, "out-of-order");
  assert_ok(f, fixture_create(f, SPIED(.cl_queue = queue)));
  assert_true(info(f)->cl_queue == queue && info(f)->cl_context == context);
  spy.real.ReleaseCommandQueue(unordered);
  spy.real.ReleaseCommandQueue(queue);
  spy.real.ReleaseContext(context);
  fixture_check_run(f, 1);
}

static void release_buffer(void *buffer) { spy.real.ReleaseMemObject(buffer); }

static cl_mem app_buffer(Fixture *f, cl_mem_flags flags, size_t size) {
  cl_mem buffer = spy.real.CreateBuffer(info(f)->cl_context, flags, size, NULL, NULL);
  context_defer(f->ctx, release_buffer, buffer);
  return buffer;
}

static cl_mem app_view(Fixture *f, cl_mem parent, size_t origin) {
  cl_buffer_region region = {origin, 4 * SMALL};
  cl_mem view = spy.real.CreateSubBuffer(parent, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, NULL);
  context_defer(f->ctx, release_buffer, view);
  return view;
}

static void binds_other_buffers_for_each_frame(void **state) {
  Fixture *f = start(state);
  fixture_check_run(f, 9);
  float data[SMALL];
  cl_mem outputs[3];
  for (int frame = 0; frame < 3; frame++) {
    cl_mem input = app_buffer(f, CL_MEM_READ_ONLY, sizeof data);
    outputs[frame] = app_buffer(f, CL_MEM_READ_WRITE, 2 * sizeof data);
    sample_input(data, SMALL, frame);
    spy.real.EnqueueWriteBuffer(info(f)->cl_queue, input, CL_TRUE, 0, sizeof data, data, 0, NULL, NULL);
    long set = spy.calls[CALL_SetKernelArg];
    assert_ok(f, gfb_bind_input(f->runtime, "x", input, &f->error));
    assert_ok(f, gfb_bind_output(f->runtime, "y", outputs[frame], &f->error));
    assert_refused(f, gfb_get_output(f->runtime, "y", data, sizeof data, &f->error), GFB_ERROR_ARGUMENT, "no run");
    assert_ok(f, gfb_run(f->runtime, &f->error));
    assert_int_equal(spy.calls[CALL_SetKernelArg], set + 2);
  }
  for (int frame = 0; frame < 3; frame++) {
    spy.real.EnqueueReadBuffer(info(f)->cl_queue, outputs[frame], CL_TRUE, 0, sizeof data, data, 0, NULL, NULL);
    assert_true(sample_is_right(data, SMALL, frame));
  }
  assert_ok(f, gfb_bind_input(f->runtime, "x", NULL, &f->error) || gfb_run(f->runtime, &f->error));
  assert_ok(f, gfb_get_output(f->runtime, "y", data, sizeof data, &f->error));
  assert_true(sample_is_right(data, SMALL, 9));
}

static void unfit_buffers_are_refused(void **state) {
  Fixture *f = start(state);
  gfb_runtime *r = f->runtime;
  cl_context other = spy.real.CreateContext(NULL, 1, &info(f)->device->cl_device, NULL, NULL, NULL);
  cl_mem foreign = spy.real.CreateBuffer(other, CL_MEM_READ_WRITE, 32, NULL, NULL);
  assert_refused(f, gfb_bind_input(r, "x", foreign, &f->error), GFB_ERROR_ARGUMENT, "another context");
  spy.real.ReleaseMemObject(foreign);
  spy.real.ReleaseContext(other);
  assert_refused(f, gfb_bind_input(r, "x", app_buffer(f, CL_MEM_READ_ONLY, 31), &f->error), GFB_ERROR_ARGUMENT, "31");
  assert_refused(f, gfb_bind_output(r, "y", app_buffer(f, CL_MEM_READ_ONLY, 32), &f->error), GFB_ERROR_ARGUMENT,
                 "read-only");
  assert_refused(f, gfb_bind_input(r, "x", app_buffer(f, CL_MEM_WRITE_ONLY, 32), &f->error), GFB_ERROR_ARGUMENT,
                 "write-only");
  assert_ok(f, gfb_bind_input(r, "x", app_buffer(f, CL_MEM_READ_ONLY | CL_MEM_HOST_NO_ACCESS, 32), &f->error));
  assert_refused(f, gfb_set_input(r, "x", (float[SMALL]){0}, 32, &f->error), GFB_ERROR_ARGUMENT, "forbid");
}

static void an_output_may_overlap_nothing(void **state) {
  Fixture *f = start(state);
  cl_mem whole = app_buffer(f, CL_MEM_READ_WRITE, 4096);
  assert_ok(f, gfb_bind_input(f->runtime, "x", whole, &f->error));
  assert_ok(f, gfb_bind_output(f->runtime, "y", app_view(f, whole, 0), &f->error));
  assert_refused(f, gfb_run(f->runtime, &f->error), GFB_ERROR_ARGUMENT, "'y' overlaps that of the input 'x'");
  assert_ok(f, gfb_bind_input(f->runtime, "x", app_view(f, whole, 2048), &f->error));
  fixture_check_run(f, 1);
}

/* The input arrives on another queue, behind a long fill, and the result is read there too. */
static void an_asynchronous_run_is_ordered_by_events(void **state) {
  Fixture *f = start(state);
  const OpenCL *cl = &spy.real;
  fixture_check_run(f, 0);
  float x[SMALL], y[SMALL];
  cl_mem input = app_buffer(f, CL_MEM_READ_ONLY, sizeof x), output = app_buffer(f, CL_MEM_READ_WRITE, sizeof y);
  cl_command_queue other = cl->CreateCommandQueue(info(f)->cl_context, info(f)->device->cl_device, 0, NULL);
  cl_event written, done;
  sample_input(x, SMALL, 7);
  assert_ok(f,
            gfb_bind_input(f->runtime, "x", input, &f->error) || gfb_bind_output(f->runtime, "y", output, &f->error));
  cl->EnqueueFillBuffer(other, app_buffer(f, CL_MEM_READ_WRITE, 1 << 25), "", 1, 0, 1 << 25, 0, NULL, NULL);
  cl->EnqueueWriteBuffer(other, input, CL_FALSE, 0, sizeof x, x, 0, NULL, &written);
  cl->Flush(other);
  assert_ok(f, gfb_run_async(f->runtime, 1, &written, &done, &f->error));
  assert_true(spy.calls[CALL_EnqueueBarrierWithWaitList] == 1 && spy.calls[CALL_Flush] == 1);
  assert_int_equal(cl->EnqueueReadBuffer(other, output, CL_TRUE, 0, sizeof y, y, 1, &done, NULL), CL_SUCCESS);
  assert_true(sample_is_right(y, SMALL, 7));
  cl->ReleaseEvent(written);
  cl->ReleaseEvent(done);
  cl->ReleaseCommandQueue(other);
}

static void profiles_each_launch_and_shows_any_tensor(void **state) {
  Fixture *f = start(state);
  float x[SMALL], doubled[SMALL], y[SMALL];
  uint64_t starts[UNIT_COUNT], ends[UNIT_COUNT];
  sample_input(x, SMALL, 2);
  assert_ok(f, gfb_set_input(f->runtime, "x", x, sizeof x, &f->error));
  assert_refused(f, gfb_profile(f->runtime, starts, ends, 1, &f->error), GFB_ERROR_ARGUMENT, "5 unit workloads");
  assert_ok(f, gfb_profile(f->runtime, starts, ends, UNIT_COUNT, &f->error));
  assert_int_equal(ends[UNIT_DOUBLE], 0);
  for (int id = UNIT_SCALE; id < UNIT_COUNT; id++) assert_true(starts[id] > starts[id - 1] && ends[id] >= starts[id]);
  assert_ok(f, gfb_get_tensor(f->runtime, T_DOUBLED, doubled, sizeof doubled, &f->error));
  assert_true(doubled[0] == -4 && doubled[4] == 4);
  assert_ok(f, gfb_get_tensor(f->runtime, T_Y, y, sizeof y, &f->error));
  assert_true(sample_is_right(y, SMALL, 2));
}

static void the_compiler_can_launch_one_unit_on_its_own_data(void **state) {
  Fixture *f = start(state);
  float x[SMALL] = {1, 2}, factors[SMALL] = {3, 4}, scaled[SMALL];
  uint64_t nanoseconds = 0;
  assert_ok(f, gfbi_set_tensor(f->runtime, T_X, x, sizeof x, &f->error));
  assert_ok(f, gfbi_set_tensor(f->runtime, T_DOUBLED, factors, sizeof factors, &f->error));
  long launches = spy.calls[CALL_EnqueueNDRangeKernel], objects = spy.live_objects;
  assert_ok(f, gfbi_time_unit(f->runtime, UNIT_SCALE, &nanoseconds, &f->error));
  assert_true(spy.calls[CALL_EnqueueNDRangeKernel] == launches + 1 && spy.live_objects == objects + 1); /* a queue */
  assert_ok(f, gfb_get_tensor(f->runtime, T_SCALED, scaled, sizeof scaled, &f->error));
  assert_true(scaled[0] == 3 && scaled[1] == 8);
  assert_refused(f, gfbi_set_tensor(f->runtime, T_GAIN, x, 4 * LARGE, &f->error), GFB_ERROR_ARGUMENT, "written");
  assert_refused(f, gfbi_time_unit(f->runtime, UNIT_COUNT, &nanoseconds, &f->error), GFB_ERROR_ARGUMENT, "no unit");
  assert_refused(f, gfbi_set_batch_modifier(f->runtime, UNIT_SCALE, 1, &f->error), GFB_ERROR_ARGUMENT, "modifier");
  uint8_t *binary;
  size_t size;
  assert_refused(f, gfbi_get_binary(f->runtime, 1, &binary, &size, &f->error), GFB_ERROR_ARGUMENT, "no launch");
  assert_ok(f, gfbi_get_binary(f->runtime, 0, &binary, &size, &f->error));
  assert_true(binary && size);
  free(binary);
  spy.disguise.extensions = "cl_arm_scheduling_controls";
  assert_ok(f, fixture_create(f, SPIED()) || gfbi_set_batch_modifier(f->runtime, UNIT_SCALE, -1, &f->error));
  assert_int_equal(spy.batch_modifier, -1);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      LOADER_TEST(runs_through_the_systems_library),
      LOADER_TEST(wrong_calls_are_refused_and_harm_nothing),
      LOADER_TEST(a_run_is_only_its_launches),
      LOADER_TEST(flushes_as_often_as_asked),
      LOADER_TEST(a_zeroed_arena_keeps_its_contents),
      LOADER_TEST(shape_sets_share_memory_and_load_their_own_programs),
      LOADER_TEST(a_shape_set_that_does_not_fit_leaves_the_others_usable),
      LOADER_TEST(a_cpu_uses_aligned_weights_in_place),
      LOADER_TEST(runs_from_memory_at_any_alignment),
      LOADER_TEST(a_copy_outlives_an_overwritten_file),
      LOADER_TEST(runtimes_in_one_context_share_weights),
      LOADER_TEST(uses_the_apps_queue_if_it_is_in_order),
      LOADER_TEST(binds_other_buffers_for_each_frame),
      LOADER_TEST(unfit_buffers_are_refused),
      LOADER_TEST(an_output_may_overlap_nothing),
      LOADER_TEST(an_asynchronous_run_is_ordered_by_events),
      LOADER_TEST(profiles_each_launch_and_shows_any_tensor),
      LOADER_TEST(the_compiler_can_launch_one_unit_on_its_own_data),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
