/* Graphs and their state, on a bundle of tests/golden: one graph sets an offset, and the other appends to a log of two
 * rows, sums each, and counts its runs. */
#include "fixture.h"
#include "spy.h"

enum { LOG, RUNS, OFFSET };
enum { MOST_PAST = 6, MOST_NEW = 3 };

static gfb_status start(Fixture *f) {
  gfb_runtime_options options = {.size = sizeof options, .lookup = spy_lookup};
  TRY(gfb_bundle_open(BUNDLE, NULL, &f->bundle, &f->error));
  TRY(gfb_runtime_create(f->bundle, &options, &f->runtime, &f->error));
  TRY(gfb_enqueue_input(f->runtime, "seed", &(int32_t){50}, sizeof(int32_t), &f->error));
  TRY(gfb_run(f->runtime, &f->error));
  return gfb_select_graph(f->runtime, "step", &f->error);
}

static Fixture *started(void **state) {
  Fixture *f = *state;
  spy_reset();
  assert_ok(f, start(f));
  return f;
}

/* That many ones to the first row, and twos to the second. */
static gfb_status append(Fixture *f, int count) {
  int32_t x[2 * MOST_NEW];
  for (int i = 0; i < 2 * count; i++) x[i] = 1 + i / count;
  TRY(gfb_set_sizes(f->runtime, &(gfb_size){"new", count}, 1, &f->error));
  TRY(gfb_enqueue_input(f->runtime, "x", x, 2 * (size_t)count * sizeof *x, &f->error));
  memset(x, 0, sizeof x); /* it has been copied */
  return gfb_run(f->runtime, &f->error);
}

static void assert_outputs(Fixture *f, int first_sum, int second_sum, int runs) {
  int32_t sums[2], count;
  assert_ok(f, gfb_get_output(f->runtime, "sums", sums, sizeof sums, &f->error));
  assert_ok(f, gfb_get_output(f->runtime, "count", &count, sizeof count, &f->error));
  assert_int_equal(sums[0], first_sum);
  assert_int_equal(sums[1], second_sum);
  assert_int_equal(count, runs);
}

static void describes_its_graphs_and_states(void **state) {
  Fixture *f = started(state);
  const gfb_model *model = gfb_bundle_model(f->bundle);
  const gfb_graph *step = gfb_bundle_graph(f->bundle, 1);
  assert_true(model->graph_count == 2 && model->state_count == 3 && model->input_count == 1 && !model->output_count);
  assert_true(!strcmp(step->name, "step") && step->first_shape == 1 && step->shape_count == 2 &&
              step->output_count == 2);
  assert_int_equal(gfb_runtime_describe(f->runtime)->graph, 1);
  assert_null(gfb_bundle_output(f->bundle, 0, 0));
  assert_null(gfb_bundle_graph(f->bundle, 2));
  assert_null(gfb_runtime_state(f->runtime, 3));

  const gfb_tensor *log = gfb_bundle_state(f->bundle, LOG);
  assert_true(!strcmp(log->name, "log") && log->dims[1] == MOST_PAST + MOST_NEW && !strcmp(log->axis_names[1], "past"));
  assert_int_equal(gfb_runtime_state(f->runtime, LOG)->size, 0);
  assert_refused(f, gfb_select_graph(f->runtime, "stop", &f->error), GFB_ERROR_ARGUMENT, "has 'start', 'step'");
  assert_refused(f, gfb_set_input(f->runtime, "seed", NULL, 0, &f->error), GFB_ERROR_ARGUMENT, "the model has 'x'");
}

static void steps_neither_wait_nor_allocate(void **state) {
  Fixture *f = started(state);
  long allocations = spy.allocations, buffers = spy.calls[CALL_CreateBuffer], waits = spy.waits;
  assert_ok(f, append(f, 3));
  assert_ok(f, append(f, 1));
  assert_ok(f, gfb_run(f->runtime, &f->error)); /* with the same input, and a longer log */
  assert_true(spy.allocations == allocations && spy.calls[CALL_CreateBuffer] == buffers && spy.waits == waits);
  assert_outputs(f, 105, 110, 3);
}

static void inputs_wait_once_their_room_is_used(void **state) {
  enum { MANY = 20000 };
  Fixture *f = started(state);
  assert_ok(f, gfb_select_graph(f->runtime, "start", &f->error));
  long waits = spy.waits;
  for (int32_t seed = 1; seed <= MANY; seed++)
    assert_ok(f, gfb_enqueue_input(f->runtime, "seed", &seed, sizeof seed, &f->error));
  assert_int_equal(spy.waits, waits + 1);
  int32_t offset;
  assert_ok(f, gfb_run(f->runtime, &f->error));
  assert_ok(f, gfb_get_state(f->runtime, "offset", &offset, sizeof offset, &f->error));
  assert_int_equal(offset, 2 * MANY);
}

static void a_full_cache_is_left_whole(void **state) {
  Fixture *f = started(state);
  for (int i = 0; i < 3; i++) assert_ok(f, append(f, 3));
  assert_refused(f, append(f, 1), GFB_ERROR_STATE_FULL, "'past' is 9, and was compiled up to 6");
  assert_refused(f, gfb_run(f->runtime, &f->error), GFB_ERROR_STATE_FULL, "is full");
  assert_outputs(f, 109, 118, 3);

  assert_ok(f, gfb_cut_state(f->runtime, 2, &f->error));
  assert_refused(f, gfb_set_sizes(f->runtime, &(gfb_size){"past", 3}, 1, &f->error), GFB_ERROR_ARGUMENT, "cannot be 3");
  assert_ok(f, append(f, 1));
  assert_outputs(f, 103, 106, 4);

  assert_ok(f, gfb_reset_state(f->runtime, &f->error));
  assert_ok(f, gfb_set_sizes(f->runtime, &(gfb_size){"past", 3}, 1, &f->error)); /* of zeros */
  assert_ok(f, append(f, 2));
  assert_outputs(f, 2, 4, 1);
  assert_int_equal(gfb_runtime_state(f->runtime, LOG)->dims[1], 5);
}

static void a_state_is_copied_dense(void **state) {
  Fixture *f = started(state);
  const int32_t given[] = {10, 20, 30, 40}, expected[] = {10, 20, 1, 30, 40, 2};
  int32_t found[COUNT_OF(expected)];
  assert_ok(f, gfb_set_state(f->runtime, "log", (int64_t[]){2, 2}, given, sizeof given, &f->error));
  assert_refused(f, gfb_set_state(f->runtime, "log", (int64_t[]){2, 3}, given, sizeof given, &f->error),
                 GFB_ERROR_ARGUMENT, "24 bytes");
  assert_refused(f, gfb_get_state(f->runtime, "next_log", found, 0, &f->error), GFB_ERROR_ARGUMENT, "has 'log'");
  assert_ok(f, append(f, 1));
  assert_ok(f, gfb_get_state(f->runtime, "log", found, sizeof found, &f->error));
  assert_memory_equal(found, expected, sizeof expected);
}

static void runtimes_that_share_weights_have_their_own_state(void **state) {
  Fixture *f = started(state), other = *f;
  gfb_runtime_options options = {.size = sizeof options, .shape = 1, .lookup = spy_lookup};
  options.cl_context = gfb_runtime_describe(f->runtime)->cl_context;
  assert_ok(f, gfb_runtime_create(f->bundle, &options, &other.runtime, &f->error));
  assert_ok(f, append(f, 3));
  assert_ok(&other, append(&other, 1));
  assert_outputs(f, 103, 106, 1);
  assert_outputs(&other, 1, 2, 1);
  gfb_runtime_release(other.runtime);
}

static void each_allocation_may_fail(void **state) {
  Fixture *f = *state;
  for (long failing = 1; failing == 1 || spy.failed; failing++) {
    spy_reset();
    spy.failing_allocation = failing;
    int32_t runs;
    gfb_status status = start(f);
    if (!status) status = gfb_get_state(f->runtime, "runs", &runs, sizeof runs, &f->error);
    if (!status) status = gfb_set_state(f->runtime, "runs", NULL, &runs, sizeof runs, &f->error);
    assert_true(status == GFB_OK || status == GFB_ERROR_HOST_MEMORY);
    gfb_runtime_release(f->runtime);
    gfb_bundle_close(f->bundle);
    f->runtime = NULL;
    f->bundle = NULL;
    assert_true(!spy.live_allocations && !spy.live_objects);
  }
  spy_reset();
}

static void wrong_records_are_refused(void **state) {
  static const FieldFault faults[] = {
      {FIELD(GRAPHS, graph, shape_count), GFB_ERROR_DAMAGED, "no shape sets"},
      {FIELD(GRAPHS, graph, output_count), GFB_ERROR_DAMAGED, "miscounts its ports"},
      {FIELD(STATES, state, stored_type), GFB_ERROR_TOO_NEW, "a state has type"},
      {FIELD(STATES, state, cache_axis), GFB_ERROR_DAMAGED, "lacks an axis"},
      {FIELD(STATES, state, capacity), GFB_ERROR_DAMAGED, "does not match its state"},
      {FIELD(STATES, state, least), GFB_ERROR_DAMAGED, "past its capacity"},
      {FIELD(STATE_AXES, state_axis, state), GFB_ERROR_DAMAGED, "no place"},
      {FIELD(STATE_AXES, state_axis, dimension), GFB_ERROR_DAMAGED, "no dimension"},
      {FIELD(STATE_AXES, state_axis, after_formula), GFB_ERROR_DAMAGED, "no size"},
      {FIELD(STATE_AXES, state_axis, after), GFB_ERROR_DAMAGED, "no size"},
  };
  fixture_check_faults(*state, BUNDLE, faults, COUNT_OF(faults));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      LOADER_TEST(describes_its_graphs_and_states),
      LOADER_TEST(steps_neither_wait_nor_allocate),
      LOADER_TEST(inputs_wait_once_their_room_is_used),
      LOADER_TEST(a_full_cache_is_left_whole),
      LOADER_TEST(a_state_is_copied_dense),
      LOADER_TEST(runtimes_that_share_weights_have_their_own_state),
      LOADER_TEST(each_allocation_may_fail),
      LOADER_TEST(wrong_records_are_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
