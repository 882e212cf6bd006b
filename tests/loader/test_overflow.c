/* Overflow flags. The sample's counter stands for one, as each run raises it. */
#include "fixture.h"
#include "spy.h"

static BundleWorkload *workload_of(const Fixture *f, int shape) {
  return &f->sample->targets.at[0].workloads.at[shape];
}

/* Each run of the first shape set raises its flag, and none of the second's does. */
static Fixture *start(void **state) {
  Fixture *f = *state;
  workload_of(f, 0)->units.at[UNIT_TICKET].kernel = "count";
  sample_add_overflow_flags(f->ctx, f->sample);
  spy_reset();
  fixture_start(f, (gfb_runtime_options){.lookup = spy_lookup});
  return f;
}

static void an_overflow_is_reported_once_with_its_launch(void **state) {
  Fixture *f = start(state);
  const char *launch = "";
  assert_ok(f, gfb_check_overflow(f->runtime, &launch, &f->error));
  assert_null(launch);
  assert_int_equal(spy.calls[CALL_EnqueueReadBuffer], 1);
  for (int seed = 0; seed < 2; seed++) {
    fixture_check_run(f, seed); /* which also finds the counter back at 0 */
    assert_refused(f, gfb_check_overflow(f->runtime, &launch, &f->error), GFB_ERROR_OVERFLOW, "ticket, at 'a', 'b'");
    assert_string_equal(launch, "ticket");
    assert_ok(f, gfb_check_overflow(f->runtime, NULL, &f->error));
  }
}

static void a_switch_of_shapes_does_not_lose_it(void **state) {
  Fixture *f = start(state);
  fixture_check_run(f, 1);
  assert_ok(f, gfb_select_shape(f->runtime, 1, &f->error));
  fixture_check_run(f, 1);
  assert_refused(f, gfb_check_overflow(f->runtime, NULL, &f->error), GFB_ERROR_OVERFLOW, "ticket");
  assert_ok(f, gfb_check_overflow(f->runtime, NULL, &f->error));
}

static void without_flags_the_driver_is_not_called(void **state) {
  Fixture *f = *state;
  spy_reset();
  fixture_start(f, (gfb_runtime_options){.lookup = spy_lookup});
  long calls = spy.total_calls;
  assert_ok(f, gfb_check_overflow(f->runtime, NULL, &f->error));
  assert_int_equal(spy.total_calls, calls);
  assert_refused(f, gfb_check_overflow(NULL, NULL, &f->error), GFB_ERROR_ARGUMENT, "null");
}

static void a_flag_without_a_place_is_refused(void **state) {
  static const BundleOverflowFlag faulty[] = {
      {UNIT_COUNT, T_COUNTER, T_COUNTER, 0, ""},  {UNIT_TICKET, TENSOR_COUNT, T_COUNTER, 0, ""},
      {UNIT_TICKET, T_COUNTER, T_COUNTER, 1, ""}, {UNIT_TICKET, T_COUNTER, T_SCALED, 0, ""},
      {UNIT_TICKET, T_COUNTER, T_GAIN, 0, ""},    {UNIT_TICKET, T_EMPTY, T_COUNTER, 0, ""}};
  Fixture *f = *state;
  sample_add_overflow_flags(f->ctx, f->sample);
  for (int i = 0; i < COUNT_OF(faulty); i++) {
    workload_of(f, 1)->overflow_flags.at[0] = faulty[i];
    BundleBytes bytes = bundle_encode(f->ctx, f->sample);
    assert_refused(f, gfb_bundle_open_memory(bytes.data, (size_t)bytes.size, NULL, &f->bundle, &f->error),
                   GFB_ERROR_DAMAGED, "an overflow flag has no place");
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      LOADER_TEST(an_overflow_is_reported_once_with_its_launch), LOADER_TEST(a_switch_of_shapes_does_not_lose_it),
      LOADER_TEST(without_flags_the_driver_is_not_called), LOADER_TEST(a_flag_without_a_place_is_refused)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
