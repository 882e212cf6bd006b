/* Sizes that the data decides. The test writes the sample's report, as a run's kernels would. */
#include "fixture.h"
#include "loader/probe.h"
#include "spy.h"

static Fixture *start(void **state) {
  Fixture *f = *state;
  float x[SMALL];
  sample_add_report(f->ctx, f->sample);
  spy_reset();
  fixture_start(f, (gfb_runtime_options){.lookup = spy_lookup});
  sample_input(x, SMALL, 1);
  assert_ok(f, gfb_set_input(f->runtime, "x", x, sizeof x, &f->error));
  return f;
}

static void run_reporting(Fixture *f, int32_t failed, int32_t length) {
  int32_t words[] = {failed, 70, -3, length};
  assert_ok(f, gfbi_set_tensor(f->runtime, TENSOR_COUNT, words, sizeof words, &f->error));
  assert_ok(f, gfb_run(f->runtime, &f->error));
}

static int64_t length_of_y(const Fixture *f) { return gfb_runtime_output(f->runtime, 0)->dims[0]; }

static void an_output_is_at_its_bound_until_the_app_waits(void **state) {
  Fixture *f = start(state);
  assert_string_equal(gfb_bundle_output(f->bundle, 0, 0)->axis_names[0], "count(a)");
  for (int32_t length = SMALL; length >= 0; length -= 4) {
    float y[SMALL];
    long reads = spy.calls[CALL_EnqueueReadBuffer];
    run_reporting(f, 0, length);
    assert_int_equal(spy.calls[CALL_EnqueueReadBuffer], reads);
    assert_int_equal(length_of_y(f), SMALL);
    assert_ok(f, gfb_wait(f->runtime, &f->error));
    assert_int_equal(length_of_y(f), length);
    assert_ok(f, gfb_get_output(f->runtime, "y", y, (size_t)length * sizeof *y, &f->error));
    assert_true(sample_is_right(y, length, 1));
    assert_int_equal(spy.calls[CALL_EnqueueReadBuffer], reads + 1 + (length > 0));
  }
  assert_int_equal(gfb_bundle_output(f->bundle, 0, 0)->dims[0], SMALL);
}

static void reading_an_output_waits_too(void **state) {
  Fixture *f = start(state);
  float y[SMALL];
  run_reporting(f, 0, 3);
  assert_refused(f, gfb_get_output(f->runtime, "y", y, sizeof y, &f->error), GFB_ERROR_ARGUMENT, "float32[3]");
  assert_ok(f, gfb_get_output(f->runtime, "y", y, 3 * sizeof *y, &f->error));
}

static void a_failure_lasts_until_the_next_run(void **state) {
  Fixture *f = start(state);
  int32_t ticket;
  run_reporting(f, 1, 2);
  assert_refused(f, gfb_wait(f->runtime, &f->error), GFB_ERROR_DATA_SIZE, "node 'a' needs few, but it is 70");
  assert_refused(f, gfb_get_output(f->runtime, "ticket", &ticket, sizeof ticket, &f->error), GFB_ERROR_DATA_SIZE,
                 "'a'");
  run_reporting(f, 2, 2);
  assert_refused(f, gfb_wait(f->runtime, &f->error), GFB_ERROR_DATA_SIZE, "needs equals, but they are 70 and -3");
  run_reporting(f, 0, 2);
  assert_ok(f, gfb_wait(f->runtime, &f->error));
}

static void another_shape_set_forgets_the_report(void **state) {
  Fixture *f = start(state);
  run_reporting(f, 1, 2);
  assert_ok(f, gfb_select_shape(f->runtime, 1, &f->error));
  fixture_check_run(f, 1);
  assert_ok(f, gfb_select_shape(f->runtime, 0, &f->error));
  assert_ok(f, gfb_wait(f->runtime, &f->error));
  assert_int_equal(length_of_y(f), SMALL);
}

static void an_impossible_report_is_not_believed(void **state) {
  Fixture *f = start(state);
  run_reporting(f, 3, 2);
  assert_refused(f, gfb_wait(f->runtime, &f->error), GFB_ERROR_DAMAGED, "a check that it does not have");
  run_reporting(f, 0, SMALL + 1);
  assert_refused(f, gfb_wait(f->runtime, &f->error), GFB_ERROR_DAMAGED, "past its bound");
  run_reporting(f, 0, -1);
  assert_refused(f, gfb_wait(f->runtime, &f->error), GFB_ERROR_DAMAGED, "past its bound");
}

static void each_field_is_checked(void **state) {
  static const FieldFault faults[] = {
      {FIELD(REPORTS, report, workload), GFB_ERROR_DAMAGED, "a report has no workload"},
      {FIELD(REPORTS, report, tensor), GFB_ERROR_DAMAGED, "a report has no place"},
      {FIELD(REPORTS, report, check_count), GFB_ERROR_DAMAGED, "too few records"},
      {FIELD(REPORTS, report, axis_count), GFB_ERROR_DAMAGED, "too few records"},
      {FIELD(CHECKS, check, text), GFB_ERROR_DAMAGED, "a string lies outside"},
      {FIELD(COUNTED_AXES, counted_axis, output), GFB_ERROR_DAMAGED, "a counted axis has no place"},
      {FIELD(COUNTED_AXES, counted_axis, axis), GFB_ERROR_DAMAGED, "a counted axis has no place"},
      {FIELD(COUNTED_AXES, counted_axis, name), GFB_ERROR_DAMAGED, "a string lies outside"}};
  Fixture *f = *state;
  sample_add_report(f->ctx, f->sample);
  bundle_write(f->ctx, f->sample, f->path);
  fixture_check_faults(f, f->path, faults, COUNT_OF(faults));
}

int main(void) {
  const struct CMUnitTest tests[] = {LOADER_TEST(an_output_is_at_its_bound_until_the_app_waits),
                                     LOADER_TEST(reading_an_output_waits_too),
                                     LOADER_TEST(a_failure_lasts_until_the_next_run),
                                     LOADER_TEST(another_shape_set_forgets_the_report),
                                     LOADER_TEST(an_impossible_report_is_not_believed),
                                     LOADER_TEST(each_field_is_checked)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
