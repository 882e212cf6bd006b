/* Launches that a run repeats. */
#include "fixture.h"
#include "spy.h"

enum { ALL_TURNS = 012456 }; /* two of three */

static Fixture *start(void **state, uint32_t outer, uint32_t inner) {
  Fixture *f = *state;
  sample_add_loops(f->ctx, f->sample, outer, inner);
  spy_reset();
  fixture_start(f, (gfb_runtime_options){.lookup = spy_lookup});
  float x[SMALL];
  sample_input(x, SMALL, 1);
  assert_ok(f, gfb_set_input(f->runtime, "x", x, sizeof x, &f->error));
  return f;
}

static uint32_t ticket(Fixture *f) {
  uint32_t value = 0;
  assert_ok(f, gfb_get_output(f->runtime, "ticket", &value, sizeof value, &f->error));
  return value;
}

static void turns_come_in_order_and_nothing_waits(void **state) {
  Fixture *f = start(state, 2, 3);
  long waits = spy.calls[CALL_Finish];
  assert_ok(f, gfb_run(f->runtime, &f->error));
  assert_int_equal(spy.calls[CALL_Finish], waits);
  assert_int_equal(ticket(f), ALL_TURNS);
}

static void a_loop_may_have_no_turn(void **state) {
  Fixture *f = start(state, 2, 0);
  long launches = spy.calls[CALL_EnqueueNDRangeKernel];
  assert_ok(f, gfb_run(f->runtime, &f->error));
  assert_int_equal(spy.calls[CALL_EnqueueNDRangeKernel] - launches, SAMPLE_DISPATCHES - 1);
}

static void a_profile_takes_all_turns_and_keeps_no_event(void **state) {
  Fixture *f = start(state, 2, 3);
  uint64_t starts[UNIT_COUNT], ends[UNIT_COUNT];
  assert_ok(f, gfb_profile(f->runtime, starts, ends, UNIT_COUNT, &f->error));
  assert_int_equal(ticket(f), ALL_TURNS);
  assert_true(starts[UNIT_TICKET] >= ends[UNIT_TABLE] && ends[UNIT_TICKET] >= starts[UNIT_TICKET]);
  gfb_runtime_release(f->runtime);
  f->runtime = NULL;
  assert_int_equal(spy.live_objects, 0);
}

static void expect_damage(Fixture *f, const char *message) {
  BundleBytes bytes = bundle_encode(f->ctx, f->sample);
  assert_refused(f, gfb_bundle_open_memory(bytes.data, (size_t)bytes.size, NULL, &f->bundle, &f->error),
                 GFB_ERROR_DAMAGED, message);
}

static void wrong_records_are_refused(void **state) {
  static const struct {
    gfb_file_repeat second; /* after one over UNIT_BIAS and UNIT_TABLE */
    const char *message;
  } faults[] = {
      {{0, UNIT_DOUBLE, 1, 2, GFB_FILE_NONE}, "outside its run"},
      {{0, UNIT_TICKET, 2, 2, GFB_FILE_NONE}, "outside its run"},
      {{0, UNIT_TICKET, 0, 2, GFB_FILE_NONE}, "outside its run"},
      {{0, UNIT_TICKET, 1, 1U << 31, GFB_FILE_NONE}, "no count"},
      {{0, UNIT_TICKET, 1, 2, 0}, "no count"},
      {{0, UNIT_TABLE, 2, 2, GFB_FILE_NONE}, "do not nest"},
      {{0, UNIT_SCALE, 1, 2, GFB_FILE_NONE}, "do not nest"},
  };
  Fixture *f = *state;
  sample_add_loops(f->ctx, f->sample, 1, 1);
  BundleWorkload *workload = &f->sample->targets.at[0].workloads.at[0];
  gfb_file_repeat first = workload->repeats.at[0] = (gfb_file_repeat){0, UNIT_BIAS, 2, 2, GFB_FILE_NONE};
  for (int i = 0; i < COUNT_OF(faults); i++) {
    workload->repeats.at[1] = faults[i].second;
    expect_damage(f, faults[i].message);
  }
  for (workload->repeats.count = 0; workload->repeats.count <= GFB_FILE_MAX_NESTING;)
    PUSH(f->ctx, workload->repeats, first);
  expect_damage(f, "do not nest");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      LOADER_TEST(turns_come_in_order_and_nothing_waits), LOADER_TEST(a_loop_may_have_no_turn),
      LOADER_TEST(a_profile_takes_all_turns_and_keeps_no_event), LOADER_TEST(wrong_records_are_refused)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
