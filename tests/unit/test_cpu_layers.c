/* Layers that a CPU would otherwise take far from their floors. */
#include "planning.h"

#include <stdlib.h>

static const Plan *plan_rows(Context *ctx, const char *graph, int64_t least, int64_t most) {
  LowerOptions lowering = {0};
  PUSH(ctx, lowering.dims, (DimBinding){"rows", {least, most, 1}});
  return plan_lowered_with(ctx, graph, lowering,
                           (PlanOptions){.machine = machine_of(ctx, "cpu:avx512"), .tuning = true});
}

static long parameter(const Plan *plan, const char *name) {
  const Step *step = plan->units.at[plan->units.count - 1]->steps.at[0];
  for (int i = 0; i < step->parameters.count; i++)
    if (!strcmp(step->parameters.at[i].name, name)) return strtol(step->parameters.at[i].value, NULL, 10);
  fail_msg("the last step has no %s", name);
  return 0;
}

static void only_ranged_rows_end_in_short_tiles(void **state) {
  const char *graph = "(float[rows, 384] x, float[384, 1536] w) => (y) { y = MatMul(x, w) }";
  const Plan *ranged = plan_rows(*state, graph, 1, 512), *fixed = plan_rows(*state, graph, 511, 511);
  assert_true(2 * parameter(ranged, "SHORT_M0") <= parameter(ranged, "M0"));
  assert_int_equal(parameter(fixed, "SHORT_M0"), parameter(fixed, "M0"));
}

/* As a linear attention divides each head by its last column, and projects them all. */
static void heads_among_k_are_packed_along_k(void **state) {
  const char *graph =
      "(float[1, 8, rows, 17] sums, float[1, 8, rows, 1] totals, float[64, 128, 1] w) => (y)"
      " <int64[1] start = {0}, int64[1] end = {16}, int64[1] last = {3}, int64[3] image = {1, 128, -1}> {"
      " heads = Slice(sums, start, end, last) mixed = Div(heads, totals)"
      " turned = Transpose <perm = [0, 1, 3, 2]> (mixed) x = Reshape(turned, image) y = Conv(x, w) }";
  assert_int_equal(parameter(plan_rows(*state, graph, 4, 1024), "A_ALONG_K"), 1);
}

/* One group over a small image. As a single row it would be gathered, by one core. */
static void a_norm_over_all_channels_is_cut_by_pixels(void **state) {
  const char *graph =
      "(float[rows, 8, 14, 14] x, float[320, 8, 1, 1] w_in, float[320] w_scale, float[320] w_shift) => (y) {"
      " a = Conv(x, w_in) y = GroupNormalization <num_groups = 1> (a, w_scale, w_shift) }";
  const Plan *plan = plan_rows(*state, graph, 1, 1);
  assert_non_null(strstr(plan->units.at[1]->config_id, ":r16"));
}

static bool pools_in_windows(Context *ctx, int side, int stride) {
  const char *graph = format(ctx,
                             "(float[rows, 3, 100, 100] x) => (y) {"
                             " y = AveragePool <kernel_shape = [%d, %d], strides = [%d, %d]> (x) }",
                             side, side, stride, stride);
  return strstr(plan_rows(ctx, graph, 1, 1)->units.at[0]->config_id, ":window:") != NULL;
}

/* As a blur before a model's first layer is. */
static void lanes_run_over_strided_windows_unless_their_lines_are_vectors(void **state) {
  assert_true(pools_in_windows(*state, 5, 2));
  assert_false(pools_in_windows(*state, 8, 2));
}

int main(void) {
  const struct CMUnitTest tests[] = {TEST(only_ranged_rows_end_in_short_tiles), TEST(heads_among_k_are_packed_along_k),
                                     TEST(a_norm_over_all_channels_is_cut_by_pixels),
                                     TEST(lanes_run_over_strided_windows_unless_their_lines_are_vectors)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
