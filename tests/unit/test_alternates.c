/* Second steps for small sizes on a CPU. kernels_alternates_* check that they compute the right thing. */
#include "planning.h"

#include "ir/rewrite.h"

enum { CHANNELS = 256, TAPS = 9, LARGEST_SIDE = 40 };

static const char CONVOLUTION[] =
    "(float[1, side, side, 256] x, float[256, 256, 3, 3] w) => (y) <float middle = {3.1}> {"
    " image = Transpose <perm = [0, 3, 1, 2]> (x) signed = Sub(w, middle)"
    " planes = Conv <pads = [1, 1, 1, 1]> (image, signed)"
    " y = Transpose <perm = [0, 2, 3, 1]> (planes) }";

static Plan *plan_sides(Context *ctx, const char *target, int64_t least, PlanOptions options) {
  LowerOptions lowering = {0};
  PUSH(ctx, lowering.dims, (DimBinding){"side", {least, LARGEST_SIDE, 1}});
  options.machine = machine_of(ctx, target);
  options.machine.cores = 2;
  return plan_lowered_with(ctx, CONVOLUTION, lowering, options);
}

static int64_t value_at(Expr size, int64_t side) {
  Expr value = ex_replace(size, size->graph->dimensions.at[0].steps, ex_index(size->graph, side));
  assert_true(ex_is_const(value));
  return value->lo;
}

static Steps run_steps(const Plan *plan) {
  Steps steps = {0};
  for (int i = 0; i < plan->units.count; i++)
    if (!plan->units.at[i]->prepare) PUSH(plan->graph->ctx, steps, plan->units.at[i]->steps.at[0]);
  return steps;
}

/* Fails unless just one has tiles, and counts all the work. */
static const Step *step_at(const Plan *plan, int64_t side) {
  Steps steps = run_steps(plan);
  assert_int_equal(steps.count, 2);
  int taken = value_at(steps.at[0]->ranged_tiles, side) ? 0 : 1;
  assert_true(value_at(steps.at[taken]->ranged_tiles, side) > 0);
  assert_int_equal(value_at(steps.at[taken]->flops, side), 2 * side * side * CHANNELS * CHANNELS * TAPS);
  assert_int_equal(value_at(steps.at[1 - taken]->ranged_tiles, side), 0);
  assert_int_equal(value_at(steps.at[1 - taken]->flops, side), 0);
  return steps.at[taken];
}

static void a_few_pixels_leave_winograds_method(void **state) {
  const Plan *plan = plan_sides(*state, "cpu:avx512", 1, (PlanOptions){0});
  assert_non_null(strstr(step_at(plan, 2)->settings, "gemm_registers"));
  assert_non_null(strstr(step_at(plan, LARGEST_SIDE)->settings, "winograd"));
}

static void every_size_takes_one_of_the_two(void **state) {
  const Plan *plan = plan_sides(*state, "cpu:avx512", 1, (PlanOptions){0});
  int changes = 0;
  for (int64_t side = 1; side < LARGEST_SIDE; side++) changes += step_at(plan, side) != step_at(plan, side + 1);
  assert_int_equal(changes, 1);
}

static void the_two_share_their_weight(void **state) {
  const int64_t one_copy = (int64_t)sizeof(float) * CHANNELS * CHANNELS * TAPS;
  const Plan *plan = plan_sides(*state, "cpu:avx512", 1, (PlanOptions){0});
  int64_t bytes = 0;
  for (int i = 0; i < plan->buffers.count; i++)
    if (plan->buffers.at[i]->weight) bytes += plan->buffers.at[i]->bytes;
  assert_in_range(bytes, one_copy, one_copy * 3 / 2);
}

static void the_tuner_sees_the_step_of_the_initial_sizes(void **state) {
  const Plan *shipped = plan_sides(*state, "cpu:avx512", 1, (PlanOptions){0});
  Steps tuned = run_steps(plan_sides(*state, "cpu:avx512", 1, (PlanOptions){.tuning = true}));
  assert_int_equal(tuned.count, 1);
  int64_t initial = size_usual(shipped->graph->dimensions.at[0].size);
  assert_string_equal(tuned.at[0]->config_id, step_at(shipped, initial)->config_id);
}

static void a_narrow_range_or_a_gpu_has_none(void **state) {
  assert_int_equal(run_steps(plan_sides(*state, "cpu:avx512", 32, (PlanOptions){0})).count, 1);
  assert_int_equal(run_steps(plan_sides(*state, "portable", 1, (PlanOptions){0})).count, 1);
}

int main(void) {
  const struct CMUnitTest tests[] = {TEST(a_few_pixels_leave_winograds_method), TEST(every_size_takes_one_of_the_two),
                                     TEST(the_two_share_their_weight),
                                     TEST(the_tuner_sees_the_step_of_the_initial_sizes),
                                     TEST(a_narrow_range_or_a_gpu_has_none)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
