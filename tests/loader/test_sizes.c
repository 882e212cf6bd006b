/* Sizes at run time, on a bundle of tests/golden: sums of neighbouring pairs, in the rows of one input and then of
 * another, which also comes back column by column. */
#include "fixture.h"
#include "spy.h"

enum { MOST_ROWS = 40, MOST_EXTRA = 6, MOST_WIDTH = 30, MOST_ELEMENTS = (MOST_ROWS + MOST_EXTRA) * MOST_WIDTH };
enum { ROWS, EXTRA, WIDTH };

static gfb_status start(Fixture *f) {
  gfb_runtime_options options = {.size = sizeof options, .lookup = spy_lookup};
  TRY(gfb_bundle_open(BUNDLE, NULL, &f->bundle, &f->error));
  return gfb_runtime_create(f->bundle, &options, &f->runtime, &f->error);
}

static Fixture *started(void **state) {
  Fixture *f = *state;
  spy_reset();
  assert_ok(f, start(f));
  return f;
}

static gfb_status set_sizes(Fixture *f, int64_t rows, int64_t extra, int64_t width) {
  gfb_size sizes[] = {{"width", width}, {"rows", rows}, {"extra", extra}};
  return gfb_set_sizes(f->runtime, sizes, COUNT_OF(sizes), &f->error);
}

/* Each element is its place among those of both inputs. */
static gfb_status set_inputs(Fixture *f) {
  static int32_t counting[MOST_ELEMENTS];
  for (int i = 0; i < MOST_ELEMENTS; i++) counting[i] = i;
  size_t bytes = (size_t)gfb_runtime_input(f->runtime, 0)->size;
  TRY(gfb_set_input(f->runtime, "x", counting, bytes, &f->error));
  return gfb_set_input(f->runtime, "more", counting + bytes / 4, (size_t)gfb_runtime_input(f->runtime, 1)->size,
                       &f->error);
}

static gfb_status run_and_check(Fixture *f, int64_t rows, int64_t extra, int64_t width) {
  int32_t sums[MOST_ELEMENTS], column[MOST_ELEMENTS];
  const gfb_tensor *port = gfb_runtime_output(f->runtime, 0);
  assert_true(port->rank == 2 && port->dims[0] == rows + extra && port->dims[1] == width / 2);
  TRY(gfb_run(f->runtime, &f->error));
  TRY(gfb_get_output(f->runtime, "sums", sums, (size_t)((rows + extra) * width * 2), &f->error));
  TRY(gfb_get_output(f->runtime, "column", column, (size_t)(extra * width * 4), &f->error));
  for (int64_t i = 0; i < (rows + extra) * width / 2; i++) assert_int_equal(sums[i], 4 * i + 1);
  for (int64_t i = 0; i < extra * width; i++) assert_int_equal(column[i], (rows + i % extra) * width + i / extra);
  return GFB_OK;
}

static gfb_status run_at(Fixture *f, int64_t rows, int64_t extra, int64_t width) {
  TRY(set_sizes(f, rows, extra, width));
  TRY(set_inputs(f));
  return run_and_check(f, rows, extra, width);
}

static void describes_its_dimensions(void **state) {
  Fixture *f = started(state);
  const gfb_dimension *rows = gfb_bundle_dimension(f->bundle, 1, ROWS);
  assert_int_equal(gfb_bundle_model(f->bundle)->dimension_count, 3);
  assert_true(!strcmp(rows->name, "rows") && rows->min == 2 && rows->max == MOST_ROWS && rows->step == 1);
  assert_null(gfb_bundle_dimension(f->bundle, 1, 3));
  assert_null(gfb_bundle_dimension(f->bundle, 2, 0));
  const gfb_tensor *x = gfb_bundle_input(f->bundle, 0, 0);
  assert_true(!x->axis_names[0] && !strcmp(x->axis_names[1], "width") && x->dims[1] == MOST_WIDTH);
  assert_null(gfb_runtime_input(f->runtime, 2));
  assert_null(gfb_runtime_output(f->runtime, 2));

  const gfb_runtime_info *info = gfb_runtime_describe(f->runtime);
  assert_int_equal(info->self_test, GFB_SELF_TEST_PASSED);
  assert_int_equal(info->sizes[WIDTH], gfb_bundle_dimension(f->bundle, 0, WIDTH)->initial);
  assert_ok(f, set_inputs(f));
  assert_ok(f, run_and_check(f, 1, info->sizes[EXTRA], info->sizes[WIDTH]));
}

static void picks_the_set_and_is_right_at_every_width(void **state) {
  Fixture *f = started(state);
  for (int64_t width = MOST_WIDTH; width > 0; width -= 2) {
    int64_t rows = width % 4 ? width + 10 : 1;
    assert_ok(f, run_at(f, rows, (width + 4) % 7, width));
    assert_int_equal(gfb_runtime_describe(f->runtime)->shape, rows > 1);
  }
}

static void a_change_only_sets_arguments(void **state) {
  Fixture *f = started(state);
  long others = spy.total_calls - spy.calls[CALL_SetKernelArg], allocations = spy.allocations;
  assert_ok(f, set_sizes(f, 1, 0, 4));
  assert_ok(f, set_sizes(f, MOST_ROWS, MOST_EXTRA, MOST_WIDTH));
  assert_int_equal(spy.total_calls - spy.calls[CALL_SetKernelArg], others);
  assert_int_equal(spy.allocations, allocations);
}

static void a_refusal_changes_nothing(void **state) {
  Fixture *f = started(state);
  assert_ok(f, run_at(f, 5, 2, 6));
  assert_refused(f, set_sizes(f, 41, 2, 6), GFB_ERROR_ARGUMENT,
                 "not compiled for rows=41,extra=2,width=6, but for 'rows=1,");
  assert_refused(f, set_sizes(f, 5, -1, 6), GFB_ERROR_ARGUMENT, "extra=-1");
  assert_refused(f, set_sizes(f, 1, 3, 7), GFB_ERROR_ARGUMENT, "rows=1,extra=3,width=7: node 'pair' (Reshape) needs");
  assert_holds(f->error.message, "but they are 24 and 28");
  gfb_size wrong[] = {{"depth", 1}, {"rows", 3}, {"rows", 4}, {NULL, 1}};
  assert_refused(f, gfb_set_sizes(f->runtime, wrong, 1, &f->error), GFB_ERROR_ARGUMENT, "has 'rows', 'extra', 'width'");
  assert_refused(f, gfb_set_sizes(f->runtime, wrong + 1, 2, &f->error), GFB_ERROR_ARGUMENT, "both 3 and 4");
  assert_refused(f, gfb_set_sizes(f->runtime, wrong + 3, 1, &f->error), GFB_ERROR_ARGUMENT, "null");
  assert_refused(f, gfb_set_sizes(f->runtime, NULL, 1, &f->error), GFB_ERROR_ARGUMENT, "null");
  assert_ok(f, run_and_check(f, 5, 2, 6));
}

static void forgets_only_what_changes(void **state) {
  Fixture *f = started(state);
  int32_t sums[MOST_ELEMENTS];
  assert_ok(f, run_at(f, 5, 2, 6));
  assert_ok(f, set_sizes(f, 5, 2, 6));
  assert_ok(f, gfb_get_output(f->runtime, "sums", sums, 7 * 3 * 4, &f->error));
  assert_ok(f, gfb_set_sizes(f->runtime, &(gfb_size){"extra", 3}, 1, &f->error));
  assert_refused(f, gfb_get_output(f->runtime, "sums", sums, 8 * 3 * 4, &f->error), GFB_ERROR_ARGUMENT, "no run has");
  assert_refused(f, gfb_run(f->runtime, &f->error), GFB_ERROR_ARGUMENT, "'more' has not been set");
  assert_refused(f, gfb_set_input(f->runtime, "more", sums, 2 * 6 * 4, &f->error), GFB_ERROR_ARGUMENT, "int32[3,6]");
  assert_ok(f, gfb_set_sizes(f->runtime, &(gfb_size){"extra", 0}, 1, &f->error));
  assert_ok(f, run_and_check(f, 5, 0, 6)); /* x has kept its value, and an empty input needs none */
}

static void a_bound_buffer_serves_at_any_size(void **state) {
  Fixture *f = started(state);
  assert_ok(f, set_sizes(f, 2, 0, 2));
  cl_context context = gfb_runtime_describe(f->runtime)->cl_context;
  cl_mem small = spy.real.CreateBuffer(context, CL_MEM_READ_WRITE, 64, NULL, NULL);
  cl_mem large = spy.real.CreateBuffer(context, CL_MEM_READ_WRITE, MOST_ELEMENTS * 2, NULL, NULL);
  assert_refused(f, gfb_bind_output(f->runtime, "sums", small, &f->error), GFB_ERROR_ARGUMENT, "int32[46,15]");
  assert_ok(f, gfb_bind_output(f->runtime, "sums", large, &f->error));
  assert_ok(f, run_at(f, 3, 1, 4));
  int32_t last = 0;
  spy.real.EnqueueReadBuffer(gfb_runtime_describe(f->runtime)->cl_queue, large, CL_TRUE, 7 * 4, 4, &last, 0, NULL,
                             NULL);
  assert_int_equal(last, 4 * 7 + 1);
  spy.real.ReleaseMemObject(small);
  spy.real.ReleaseMemObject(large);
}

static void profiles_the_present_sizes(void **state) {
  Fixture *f = started(state);
  assert_ok(f, run_at(f, 10, 0, 8));
  uint32_t count = gfb_bundle_workload(f->bundle, 0, 1)->unit_count, idle = 0;
  uint64_t starts[8], ends[8], flops = 0;
  assert_ok(f, gfb_profile(f->runtime, starts, ends, count, &f->error));
  for (uint32_t id = 0; id < count; id++) {
    idle += !gfb_runtime_unit(f->runtime, id)->global_size[0];
    flops += gfb_runtime_unit(f->runtime, id)->flops;
  }
  assert_int_equal(idle, 1);
  assert_int_equal(flops, 2 * 10 * 8);
  assert_null(gfb_runtime_unit(f->runtime, count));
}

static void each_allocation_may_fail(void **state) {
  Fixture *f = *state;
  for (long failing = 1; failing == 1 || spy.failed; failing++) {
    spy_reset();
    spy.failing_allocation = failing;
    gfb_status status = start(f);
    assert_int_equal(status ? status : run_at(f, 3, 1, 4), status ? GFB_ERROR_HOST_MEMORY : GFB_OK);
    gfb_runtime_release(f->runtime);
    gfb_bundle_close(f->bundle);
    f->runtime = NULL;
    f->bundle = NULL;
    assert_true(!spy.live_allocations && !spy.live_objects);
  }
  spy_reset();
}

static void half_set_sizes_never_run(void **state) {
  Fixture *f = started(state);
  spy.failing_function = "SetKernelArg";
  spy.failure = CL_OUT_OF_RESOURCES;
  assert_refused(f, set_sizes(f, 1, 1, 2), GFB_ERROR_DEVICE_LOST, "SetKernelArg");
  assert_refused(f, gfb_run(f->runtime, &f->error), GFB_ERROR_DEVICE_LOST, "SetKernelArg");
}

static void wrong_records_are_refused(void **state) {
  static const FieldFault faults[] = {
      {FIELD(DIMENSIONS, dimension, name), GFB_ERROR_DAMAGED, "dimension"},
      {FIELD(DIMENSIONS, dimension, initial), GFB_ERROR_DAMAGED, "no range"},
      {FIELD(FORMULAS, formula, shape), GFB_ERROR_DAMAGED, "lacks an operand"},
      {FIELD(FORMULAS, formula, operation), GFB_ERROR_TOO_NEW, "operation"},
      {FIELD(DEMANDS, demand, relation), GFB_ERROR_DAMAGED, "demand"},
      {FIELD(DEMANDS, demand, right), GFB_ERROR_DAMAGED, "demand"},
      {FIELD(RANGED_AXES, ranged_axis, port), GFB_ERROR_DAMAGED, "ranged axis"},
      {FIELD(RANGED_AXES, ranged_axis, axis), GFB_ERROR_DAMAGED, "ranged axis"},
      {FIELD(RANGED_AXES, ranged_axis, formula), GFB_ERROR_DAMAGED, "ranged axis"},
      {FIELD(RANGED_UNITS, ranged_unit, workload), GFB_ERROR_DAMAGED, "no workload"},
      {FIELD(RANGED_UNITS, ranged_unit, unit), GFB_ERROR_DAMAGED, "ranged launch"},
      {FIELD(RANGED_UNITS, ranged_unit, groups), GFB_ERROR_DAMAGED, "ranged launch"},
      {FIELD(RANGED_UNITS, ranged_unit, flops), GFB_ERROR_DAMAGED, "ranged launch"},
      {FIELD(RANGED_UNITS, ranged_unit, argument_count), GFB_ERROR_DAMAGED, "too few records"},
      {FIELD(SIZE_ARGUMENTS, size_argument, formula), GFB_ERROR_DAMAGED, "ranged launch"},
  };
  fixture_check_faults(*state, BUNDLE, faults, COUNT_OF(faults));
}

static void fixed_shapes_have_no_dimensions(void **state) {
  Fixture *f = *state;
  fixture_start(f, (gfb_runtime_options){.shape = 1});
  assert_null(gfb_runtime_describe(f->runtime)->sizes);
  assert_ptr_equal(gfb_runtime_input(f->runtime, 0), gfb_bundle_input(f->bundle, 1, 0));
  assert_refused(f, gfb_set_sizes(f->runtime, &(gfb_size){"n", 8}, 1, &f->error), GFB_ERROR_ARGUMENT,
                 "only fixed shapes");
  assert_ok(f, gfb_set_sizes(f->runtime, NULL, 0, &f->error));
  assert_int_equal(gfb_runtime_describe(f->runtime)->shape, 1);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      LOADER_TEST(describes_its_dimensions),        LOADER_TEST(picks_the_set_and_is_right_at_every_width),
      LOADER_TEST(a_change_only_sets_arguments),    LOADER_TEST(a_refusal_changes_nothing),
      LOADER_TEST(forgets_only_what_changes),       LOADER_TEST(a_bound_buffer_serves_at_any_size),
      LOADER_TEST(profiles_the_present_sizes),      LOADER_TEST(each_allocation_may_fail),
      LOADER_TEST(half_set_sizes_never_run),        LOADER_TEST(wrong_records_are_refused),
      LOADER_TEST(fixed_shapes_have_no_dimensions),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
