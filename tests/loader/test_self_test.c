/* A bundle's self-test, on a sound driver and on one that miscompiles. */
#include "fixture.h"
#include "spy.h"

#include <loader/answers.h>
#include <math.h>
#include <stdio.h>

#define SPIED(...) ((gfb_runtime_options){.lookup = spy_lookup, __VA_ARGS__})

enum { PREPARE_LAUNCHES = UNIT_COUNT - SAMPLE_DISPATCHES };

static const gfb_runtime_info *info(const Fixture *f) { return gfb_runtime_describe(f->runtime); }
static const char *cache(const Fixture *f) { return format(f->ctx, "%s/cache", f->folder); }

static Fixture *open_tested(void **state) {
  Fixture *f = *state;
  sample_add_self_test(f->ctx, f->sample);
  fixture_open(f);
  spy_reset();
  return f;
}

/* Creates the runtime, and counts the runs that this took. */
static void expect_start(Fixture *f, gfb_runtime_options options, gfb_self_test outcome, int runs) {
  spy.calls[CALL_EnqueueNDRangeKernel] = 0;
  assert_ok(f, fixture_create(f, options));
  assert_int_equal(info(f)->self_test, outcome);
  assert_int_equal(spy.calls[CALL_EnqueueNDRangeKernel], PREPARE_LAUNCHES + runs * SAMPLE_DISPATCHES);
}

static void it_costs_one_run_at_the_first_start(void **state) {
  Fixture *f = open_tested(state);
  assert_int_equal(gfb_bundle_model(f->bundle)->self_test_count, 2);
  expect_start(f, SPIED(.cache_dir = cache(f)), GFB_SELF_TEST_PASSED, 1);
  assert_refused(f, gfb_run(f->runtime, &f->error), GFB_ERROR_ARGUMENT, "has not been set");
  fixture_check_run(f, 1);
  expect_start(f, SPIED(.cache_dir = cache(f)), GFB_SELF_TEST_REMEMBERED, 0);
  expect_start(f, SPIED(.cache_dir = cache(f), .flags = GFB_ALWAYS_SELF_TEST), GFB_SELF_TEST_PASSED, 1);
  expect_start(f, SPIED(.flags = GFB_NO_SELF_TEST), GFB_SELF_TEST_SKIPPED, 0);
  assert_refused(f, fixture_create(f, SPIED(.flags = GFB_NO_SELF_TEST | GFB_ALWAYS_SELF_TEST)), GFB_ERROR_ARGUMENT,
                 "both");
}

static void a_verdict_holds_for_one_driver_shape_and_bundle(void **state) {
  Fixture *f = open_tested(state);
  expect_start(f, SPIED(.cache_dir = cache(f)), GFB_SELF_TEST_PASSED, 1);
  expect_start(f, SPIED(.cache_dir = cache(f), .shape = 1), GFB_SELF_TEST_PASSED, 1);
  spy.disguise.driver_version = "updated";
  expect_start(f, SPIED(.cache_dir = cache(f)), GFB_SELF_TEST_PASSED, 1);
  f->sample->name = "another";
  fixture_open(f);
  expect_start(f, SPIED(.cache_dir = cache(f)), GFB_SELF_TEST_PASSED, 1);
}

static void a_binary_is_tested_only_on_request(void **state) {
  fixture_add_native(*state);
  Fixture *f = open_tested(state);
  expect_start(f, SPIED(), GFB_SELF_TEST_SKIPPED, 0);
  assert_string_equal(fixture_target(f), "native");
  expect_start(f, SPIED(.flags = GFB_ALWAYS_SELF_TEST), GFB_SELF_TEST_PASSED, 1);
}

static void a_wrong_driver_is_refused_by_name(void **state) {
  Fixture *f = open_tested(state);
  spy.disguise.driver_version = "6.6.6";
  spy.wrong_programs = 1;
  assert_refused(f, fixture_create(f, SPIED(.cache_dir = cache(f))), GFB_ERROR_SELF_TEST,
                 "6.6.6 fails the self-test: the output 'y'");
  assert_int_equal(spy.live_objects, 0);
  assert_refused(f, fixture_create(f, SPIED(.cache_dir = cache(f))), GFB_ERROR_SELF_TEST, "as the cache remembers");
  assert_int_equal(spy.calls[CALL_BuildProgram], 1);

  spy.wrong_programs = 1;
  bool right = true;
  assert_ok(f, fixture_create(f, SPIED(.flags = GFB_NO_SELF_TEST)));
  assert_ok(f, sample_run(f->runtime, 1, &right, &f->error));
  assert_false(right);

  /* The driver has mended its ways, and an app that asks finds that out for all. */
  expect_start(f, SPIED(.cache_dir = cache(f), .flags = GFB_ALWAYS_SELF_TEST), GFB_SELF_TEST_PASSED, 1);
  expect_start(f, SPIED(.cache_dir = cache(f)), GFB_SELF_TEST_REMEMBERED, 0);
}

static void the_next_target_takes_over(void **state) {
  Fixture *f = *state;
  sample_add_code(f->ctx, sample_add_target(f->ctx, f->sample, "spare"), GFB_CODE_SOURCE, 0, sample_source);
  open_tested(state);
  spy.wrong_programs = 1;
  for (int start = 0; start < 2; start++) {
    assert_ok(f, fixture_create(f, SPIED(.cache_dir = cache(f))));
    assert_string_equal(fixture_target(f), "spare");
    assert_holds(info(f)->report, "portable: the driver");
    fixture_check_run(f, start);
  }
}

static void a_shape_set_that_fails_leaves_the_selected_one_whole(void **state) {
  Fixture *f = open_tested(state);
  assert_ok(f, fixture_create(f, SPIED()));
  fixture_check_run(f, 3);
  spy.wrong_programs = 1;
  assert_refused(f, gfb_select_shape(f->runtime, 1, &f->error), GFB_ERROR_SELF_TEST, "self-test");
  float y[SMALL];
  assert_ok(f, gfb_run(f->runtime, &f->error));
  assert_ok(f, gfb_get_output(f->runtime, "y", y, sizeof y, &f->error));
  assert_true(sample_is_right(y, SMALL, 3));
}

static void a_damaged_verdict_is_found_anew(void **state) {
  Fixture *f = open_tested(state);
  spy.wrong_programs = 1;
  assert_int_equal(fixture_create(f, SPIED(.cache_dir = cache(f))), GFB_ERROR_SELF_TEST);
  assert_null(fixture_file(f, cache(f), 1)); /* the wrong program was not kept */
  FILE *verdict = fopen(fixture_file(f, cache(f), 0), "r+b");
  assert_true(verdict && fputc(1, verdict) == 1 && !fclose(verdict));
  expect_start(f, SPIED(.cache_dir = cache(f)), GFB_SELF_TEST_PASSED, 1);
}

static void impossible_tests_are_refused(void **state) {
  static const gfb_file_self_test faulty[] = {
      {.shape = 2, .seed = 7, .answer_count = 1},       {.seed = 7, .output = 3, .answer_count = 1},
      {.seed = 7, .output = 2, .answer_count = 1},      {.seed = 7, .answer_count = 0},
      {.seed = 7, .answer_count = 1, .tolerance = NAN}, {.seed = 8, .answer_count = 1},
      {.shape = 1, .seed = 7, .answer_count = 1}};
  Fixture *f = *state;
  sample_add_self_test(f->ctx, f->sample);
  for (int i = 0; i < COUNT_OF(faulty); i++) {
    f->sample->self_tests.at[0].record = faulty[i];
    BundleBytes bytes = bundle_encode(f->ctx, f->sample);
    assert_refused(f, gfb_bundle_open_memory(bytes.data, (size_t)bytes.size, NULL, &f->bundle, &f->error),
                   GFB_ERROR_DAMAGED, "self-test");
  }
}

static void halves_hold_the_same_inputs_as_floats(void **state) {
  (void)state;
  enum { COUNT = 20000 };
  static uint16_t halves[COUNT];
  static float floats[COUNT], widened[COUNT];
  gfb_file_self_test test = {.answer_count = COUNT};
  gfbi_make_up_input(&test, 0, GFB_FLOAT16, COUNT, halves);
  gfbi_make_up_input(&test, 0, GFB_FLOAT32, COUNT, floats);
  for (int i = 0; i < COUNT; i++) assert_true(half_to_float(halves[i]) == floats[i]);
  assert_true(floats[0] == (float)(0xe220a8397b1dcdafU % 2048) / 1024 - 1); /* SplitMix64's first number from 0 */

  for (int i = 0; i < COUNT; i++) halves[i] = (uint16_t)(i * 4);
  gfbi_pick_answers(&test, GFB_FLOAT16, COUNT, halves, widened);
  for (int i = 0; i < COUNT; i++) floats[i] = half_to_float(halves[i]);
  assert_true(gfbi_answers_error(GFB_FLOAT16, widened, floats, COUNT) == 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {LOADER_TEST(it_costs_one_run_at_the_first_start),
                                     LOADER_TEST(a_verdict_holds_for_one_driver_shape_and_bundle),
                                     LOADER_TEST(a_binary_is_tested_only_on_request),
                                     LOADER_TEST(a_wrong_driver_is_refused_by_name),
                                     LOADER_TEST(the_next_target_takes_over),
                                     LOADER_TEST(a_shape_set_that_fails_leaves_the_selected_one_whole),
                                     LOADER_TEST(a_damaged_verdict_is_found_anew),
                                     LOADER_TEST(impossible_tests_are_refused),
                                     LOADER_TEST(halves_hold_the_same_inputs_as_floats)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
