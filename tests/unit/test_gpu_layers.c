/* Layers that a GPU's general families would do slowly get their own. tests/kernels checks what those compute. */
#include "planning.h"

#include "codegen/codegen.h"

static const char *const GPUS[] = {"portable", "nvidia:sm_80", "nvidia:sm_90"};

static Plan *plan_on(Context *ctx, const char *target, const char *graph) {
  Machine machine = machine_of(ctx, target);
  machine.chains = CHAINS_NONE;
  return plan_with(ctx, graph, (PlanOptions){machine, .half = true});
}

static const char *family_of(const Unit *unit) {
  const Strings *templates = &unit->steps.at[0]->templates;
  return templates->at[templates->count - 1];
}

/* On every GPU the graph is these steps, each named by its family. */
static void expect_families(Context *ctx, const char *wanted, const char *graph) {
  for (int i = 0; i < COUNT_OF(GPUS); i++) {
    const Plan *plan = plan_on(ctx, GPUS[i], graph);
    Text names = {.ctx = ctx};
    for (int j = 0; j < plan->units.count; j++) text_printf(&names, "%s%s", j ? " " : "", family_of(plan->units.at[j]));
    assert_string_equal(text_string(&names), wanted);
  }
}

static bool source_has(Plan *plan, const char *text) {
  return strstr(strstr(generate_programs(plan, 1).at[0], "#define PARAMETERS"), text) != NULL;
}

static void top_k_sorts_no_whole_row(void **state) {
  const char *graph = "(float[%d, %d] x) => (y) <int64[1] k = {%d}> { y, places = TopK(x, k) }";
  expect_families(*state, "insertion", format(*state, graph, 50000, 60, 4));
  expect_families(*state, "radix_select", format(*state, graph, 500, 6000, 200));
}

static void small_groups_of_channels_are_multiplied_side_by_side(void **state) {
  expect_families(*state, "gemm_grouped",
                  "(float[8, 50, 50, 128] x, float[128, 4, 3, 3] w) => (y) { t = Transpose <perm = [0, 3, 1, 2]> (x)"
                  "c = Conv <group = 32> (t, w) y = Transpose <perm = [0, 2, 3, 1]> (c) }");
}

static void tensor_cores_fetch_the_input_of_a_narrow_convolution_once(void **state) {
  const char *graph =
      "(float[30, 40, 40, 128] x, float[%d, %d, 3, 3] w) => (y) { t = Transpose <perm = [0, 3, 1, 2]> (x)"
      "c = Conv <group = %d> (t, w) y = Transpose <perm = [0, 2, 3, 1]> (c) }";
  assert_true(source_has(plan_on(*state, "nvidia:sm_90", format(*state, graph, 128, 16, 8)), "offset_of("));
  assert_true(source_has(plan_on(*state, "nvidia:sm_80", format(*state, graph, 16, 128, 1)), "offset_of("));
  assert_false(source_has(plan_on(*state, "nvidia:sm_90", format(*state, graph, 128, 128, 1)), "offset_of("));
}

static void only_a_large_transposition_goes_through_local_memory(void **state) {
  const char *graph = "(float[%d, 50] x, float[50, %d] z) => (y) { t = Transpose(x) y = Add(t, z) }";
  expect_families(*state, "transpose", format(*state, graph, 20000, 20000));
  expect_families(*state, "transpose", format(*state, graph, 3000, 3000));
  expect_families(*state, "map", format(*state, graph, 150, 150));
}

/* The float family has a work-item for each query, so all but one of a group would idle. */
static void many_heads_with_one_query_keep_their_groups_busy(void **state) {
  const char *graph = "(float[9000, 1, 64] q, float[9000, 64, 77] k, float[9000, 77, 64] v) => (y) {"
                      "s = MatMul(q, k) p = Softmax(s) y = MatMul(p, v) }";
  const Plan *plan = plan_on(*state, "nvidia:sm_90", graph);
  assert_non_null(strstr(family_of(plan->units.at[plan->units.count - 1]), "attention_"));
}

static void a_small_resize_by_a_whole_factor_is_one_step_with_no_table(void **state) {
  const char *graph = "(float[%d, 192, 7, 7] x) => (y) <float[4] s = {1, 1, 4, %s}> {"
                      "y = Resize <mode = \"linear\"> (x, , s) }";
  Plan *whole = plan_on(*state, "nvidia:sm_90", format(*state, graph, 7, "4"));
  assert_int_equal(whole->peak_live, 0);
  assert_false(source_has(whole, "global int *"));
  assert_true(source_has(plan_on(*state, "nvidia:sm_90", format(*state, graph, 7, "2.5")), "global int *"));
  assert_true(plan_on(*state, "nvidia:sm_90", format(*state, graph, 700, "4"))->peak_live > 0);
}

static void no_level_of_a_whole_mean_leaves_one_group_much_to_do(void **state) {
  static const char *const graphs[] = {
      "(float[598, 64, 768] x) => (y) { y = ReduceMean(x) }",
      "(float[598, 768, 64] x) => (y) { t = Transpose <perm = [0, 2, 1]> (x) y = ReduceMean(t) }"};
  for (int i = 0; i < COUNT_OF(graphs); i++) {
    const Plan *plan = plan_on(*state, "nvidia:sm_90", graphs[i]);
    assert_int_equal(plan->units.count, 2 + i);
    assert_true(plan->units.at[plan->units.count - 1]->bytes < 32 << 10);
  }
}

static void a_norm_over_few_pixels_of_many_channels_gathers_nothing(void **state) {
  const char *graph = "(float[60, 13, 13, 512] x, float[512] w, float[512] w_shift) => (y) {"
                      "t = Transpose <perm = [0, 3, 1, 2]> (x) n = GroupNormalization <num_groups = 1> (t, w, w_shift)"
                      "y = Transpose <perm = [0, 2, 3, 1]> (n) }";
  assert_false(source_has(plan_on(*state, "nvidia:sm_90", graph), "EACH_LANE("));
}

static void a_norm_after_a_depthwise_layer_of_one_axis_reads_along_the_channels(void **state) {
  const char *graph = "(float[2, 3000, 64] x, float[64, 1, 3] w, float[64] w_scale, float[64] w_shift) => (y) {"
                      "t = Transpose <perm = [0, 2, 1]> (x) c = Conv <group = 64, pads = [1, 1]> (t, w)"
                      "n = GroupNormalization <num_groups = 1> (c, w_scale, w_shift)"
                      "y = Transpose <perm = [0, 2, 1]> (n) }";
  const Plan *plan = plan_on(*state, "nvidia:sm_90", graph);
  int along_channels = 0;
  for (int i = 0; i < plan->units.count; i++) along_channels += strstr(plan->units.at[i]->config_id, ":p2:r") != NULL;
  assert_int_equal(along_channels, 1);
}

/* As PyTorch exports a group norm. */
static void a_norm_over_a_flattened_image_gathers_nothing(void **state) {
  const char *graph = "(float[1, 16, 16, 64] x, float[192, 64, 1, 1] w, float[1] w_one, float[1] w_zero) => (y)"
                      "<int64[3] flat = {1, 1, -1}, int64[4] image = {1, 192, 16, 16}> {"
                      "t = Transpose <perm = [0, 3, 1, 2]> (x) c = Conv(t, w) f = Reshape(c, flat)"
                      "n = InstanceNormalization(f, w_one, w_zero) i = Reshape(n, image)"
                      "y = Transpose <perm = [0, 2, 3, 1]> (i) }";
  assert_false(source_has(plan_on(*state, "nvidia:sm_90", graph), "EACH_LANE("));
}

static void tensor_cores_copy_from_each_part_of_a_concatenation(void **state) {
  const char *graph = "(float16[200, 64] a, float16[200, 128] b, float16[200, 64] c, float16[256, 96] w) => (y) {"
                      "x = Concat <axis = 1> (a, b, c) y = MatMul(x, w) }";
  Plan *plan = plan_on(*state, "nvidia:sm_90", graph);
  assert_int_equal(plan->units.count, 1);
  assert_false(source_has(plan, "stage_halves(to"));
}

static void tensor_cores_copy_rows_of_any_even_length(void **state) {
  const char *graph = "(float16[200, %d] x, float16[%d, 96] w) => (y) { y = MatMul(x, w) }";
  assert_true(source_has(plan_on(*state, "nvidia:sm_80", format(*state, graph, 180, 180)), "stage_by_8(to"));
  assert_true(source_has(plan_on(*state, "nvidia:sm_90", format(*state, graph, 250, 250)), "stage_by_4(to"));
  assert_true(source_has(plan_on(*state, "nvidia:sm_90", format(*state, graph, 181, 181)), "stage_halves(to"));
}

static void a_product_over_tokens_gathers_nothing(void **state) {
  const char *graph = "(float[4, 196, 128] x, float[128] w_scale, float[196, 64] w) => (y) {"
                      "n = LayerNormalization(x, w_scale) t = Transpose <perm = [0, 2, 1]> (n) p = MatMul(t, w)"
                      "y = Transpose <perm = [0, 2, 1]> (p) }";
  Plan *plan = plan_on(*state, "nvidia:sm_90", graph);
  assert_non_null(strstr(plan->units.at[1]->config_id, ":m64:n512:k196:"));
  assert_false(source_has(plan, "EACH_LANE("));
  assert_non_null(strstr(plan_on(*state, "portable", graph)->units.at[1]->config_id, ":m512:n64:k196:"));
}

static void a_norm_over_many_pixels_of_few_channels_fills_the_device(void **state) {
  const char *graph = "(float[1, 128, 128, 8] x, float[16, 8, 1, 1] w, float[16] w_scale, float[16] w_shift) => (y) {"
                      "t = Transpose <perm = [0, 3, 1, 2]> (x) c = Conv(t, w)"
                      "y = InstanceNormalization(c, w_scale, w_shift) }";
  assert_true(plan_on(*state, "nvidia:sm_90", graph)->units.at[1]->groups >= 64);
}

static void a_bias_by_relative_positions_is_stored_unless_it_is_large(void **state) {
  const char *graph = "(float[12, %d, 16] q, float[12, 16, 256] k, float[12, 256, 16] v, float[60, 12] w,"
                      "int64[%d, 256] w_places) => (y) { rows = Gather(w, w_places)"
                      "bias = Transpose <perm = [2, 0, 1]> (rows) s = MatMul(q, k) b = Add(s, bias) p = Softmax(b)"
                      "y = MatMul(p, v) }";
  assert_false(source_has(plan_on(*state, "nvidia:sm_90", format(*state, graph, 64, 64)), "global long *"));
  assert_true(source_has(plan_on(*state, "nvidia:sm_90", format(*state, graph, 2048, 2048)), "global long *"));
}

static void a_weight_from_a_code_book_stays_packed(void **state) {
  const char *graph = "(float[64, 256] x, float[60, 8] w, int32[256, 32] w_codes) => (y) <int64[2] s = {256, 256}> {"
                      "vectors = Gather(w, w_codes) matrix = Reshape(vectors, s) y = MatMul(x, matrix) }";
  assert_true(source_has(plan_on(*state, "nvidia:sm_90", graph), "global int *"));
}

static void the_last_level_of_a_long_sum_stays_float(void **state) {
  const char *graph = "(float[512, 8, 16, 32] x, float[3, 8, 1, 1] w, float[512, 64] w_out) => (y)"
                      "<int64[2] rows = {512, 1536}, int64[1] axes = {1}> { c = Conv(x, w) r = Reshape(c, rows)"
                      "a = Abs(r) s = ReduceSum <keepdims = 0> (a, axes) y = MatMul(s, w_out) }";
  const Plan *plan = plan_on(*state, "portable", graph);
  const Arguments *last = &plan->units.at[plan->units.count - 1]->arguments;
  int floats = 0;
  for (int i = 0; i < last->count; i++) floats += last->at[i].buffer->bytes == 512 * sizeof(float);
  assert_int_equal(floats, 1);
}

/* As between the branches of a selective kernel. */
static void only_a_short_sum_is_stored_as_halves(void **state) {
  const char *graph = "(float[4, %d, 32, 20, 20] x, float[64, 32, 3, 3] w) => (y) <int64[1] axes = {1}> {"
                      "s = ReduceSum <keepdims = 0> (x, axes) y = Conv(s, w) }";
  const int64_t elements = 4 * 32 * 20 * 20;
  assert_int_equal(plan_on(*state, "portable", format(*state, graph, 2))->peak_live, 2 * elements);
  assert_int_equal(plan_on(*state, "portable", format(*state, graph, 9))->peak_live, 4 * elements);
}

/* As DeBERTa's relative positions are, for each head. */
static void a_broadcast_of_a_long_formula_is_not_stored(void **state) {
  Text graph = {.ctx = *state};
  text_printf(&graph, "(float[48, 64, 64] x, float[64, 64] w) => (y) <int64[3] heads = {48, 64, 64}> { t0 = Neg(w)");
  for (int i = 0; i < 20; i++) text_printf(&graph, " t%d = Add(t%d, w)", i + 1, i);
  text_printf(&graph, " each = Expand(t20, heads) y = Mul(x, each) }");
  const Plan *plan = plan_on(*state, "portable", text_string(&graph));
  const int64_t bytes_of_x = 48 * 64 * 64 * 4;
  assert_true(plan->units.at[0]->bytes < 2 * bytes_of_x + bytes_of_x / 10);
}

static void a_group_takes_many_short_rows_of_running_totals(void **state) {
  const char *graph = "(float[262144, 21] x) => (y) <int64 axis = {1}> { y = CumSum(x, axis) }";
  assert_int_equal(plan_on(*state, "nvidia:sm_90", graph)->units.at[0]->groups, 262144 / 32);
}

static void running_totals_take_whole_vectors_where_a_row_has_them(void **state) {
  const char *graph = "(float[5000, %d] x) => (y) <int64 axis = {1}> { y = CumSum(x, axis) }";
  assert_false(source_has(plan_on(*state, "nvidia:sm_90", format(*state, graph, 768)), "#define LANES 1\n"));
  assert_true(source_has(plan_on(*state, "nvidia:sm_90", format(*state, graph, 1001)), "#define LANES 1\n"));
}

static void a_cast_of_a_scatter_takes_no_pass_of_its_own(void **state) {
  const char *graph = "(float[90, 64] x, int64[9, 1] at, float[9, 64] rows) => (y) {"
                      "s = ScatterND %s (x, at, rows) y = Cast <to = 10> (s) }";
  expect_families(*state, "map map", format(*state, graph, ""));
  expect_families(*state, "map map map", format(*state, graph, "<reduction = \"add\">"));
}

static void a_transposed_convolution_stores_its_phases_in_place(void **state) {
  const char *graph = "(float[2, 16, 9, 9] x, float[16, 24, %d, %d] w) => (y) {"
                      "y = ConvTranspose <strides = [2, 2], pads = [1, 1, 1, 1]> (x, w) }";
  for (int taps = 2; taps <= 4; taps++)
    assert_int_equal(plan_on(*state, "portable", format(*state, graph, taps, taps))->units.count, 1);
}

static void only_ragged_rows_leave_the_tensor_cores_as_columns(void **state) {
  const char *graph = "(float[9000, 256] x, float[256, %d] w) => (y) { p = MatMul(x, w) y = Cast <to = 10> (p) }";
  assert_true(source_has(plan_on(*state, "nvidia:sm_80", format(*state, graph, 101)), "row_to_column("));
  assert_false(source_has(plan_on(*state, "nvidia:sm_80", format(*state, graph, 104)), "row_to_column("));
}

static void a_large_map_has_vectors_across_odd_rows(void **state) {
  const char *graph = "(float[%d, 19] x, float[19] scales) => (y) { y = Mul(x, scales) }";
  assert_int_equal(
      plan_on(*state, "portable", format(*state, graph, 9001))->units.at[0]->steps.at[0]->hooks.at[0]->lanes, 4);
  assert_int_equal(plan_on(*state, "portable", format(*state, graph, 91))->units.at[0]->steps.at[0]->hooks.at[0]->lanes,
                   1);
}

/* It is taken neither when both conditions are false nor when both are true. */
static void a_step_in_an_inner_else_has_a_group_for_each_tile(void **state) {
  const Plan *plan =
      plan_on(*state, "nvidia:sm_90",
              "(float[4096, 256] x, bool c, bool d, float[256, 4096] w) => (y) <int64[2] s = {4096, 4096}> {"
              "y = If(c) <then_branch = t () => (float[4096, 4096] o) {"
              "  o = If(d) <then_branch = tt () => (float[4096, 4096] a) { a = ConstantOfShape(s) },"
              "             else_branch = te () => (float[4096, 4096] b) { b = MatMul(x, w) }> },"
              "else_branch = e () => (float[4096, 4096] z) { z = ConstantOfShape(s) }> }");
  int products = 0;
  for (int i = 0; i < plan->units.count; i++)
    if (strstr(plan->units.at[i]->config_id, "gemm")) products += plan->units.at[i]->groups >= plan->machine.cores;
  assert_int_equal(products, 1);
}

/* Left to itself, clang unrolls all of a fixed loop that no 4 divides, and none of a ranged one. */
static void long_columns_go_in_batches(void **state) {
  const char *graph = "(float[2000, %s, 64] x) => (y) <int64[1] axes = {1}> { y = ReduceMax(x, axes) }";
  PlanOptions options = {machine_of(*state, "nvidia:sm_90"), .half = true};
  LowerOptions ranged = {0};
  PUSH(*state, ranged.dims, (DimBinding){"n", {1, 201, 1}});
  const char *batches = "#define COLUMNS_A_BATCH";
  assert_true(source_has(plan_with(*state, format(*state, graph, "3001"), options), batches));
  assert_true(source_has(plan_lowered_with(*state, format(*state, graph, "n"), ranged, options), batches));
  assert_false(source_has(plan_with(*state, format(*state, graph, "11"), options), batches));
}

int main(void) {
  const struct CMUnitTest tests[] = {TEST(top_k_sorts_no_whole_row),
                                     TEST(small_groups_of_channels_are_multiplied_side_by_side),
                                     TEST(tensor_cores_fetch_the_input_of_a_narrow_convolution_once),
                                     TEST(a_step_in_an_inner_else_has_a_group_for_each_tile),
                                     TEST(only_a_large_transposition_goes_through_local_memory),
                                     TEST(many_heads_with_one_query_keep_their_groups_busy),
                                     TEST(a_small_resize_by_a_whole_factor_is_one_step_with_no_table),
                                     TEST(no_level_of_a_whole_mean_leaves_one_group_much_to_do),
                                     TEST(a_norm_over_few_pixels_of_many_channels_gathers_nothing),
                                     TEST(a_norm_after_a_depthwise_layer_of_one_axis_reads_along_the_channels),
                                     TEST(a_norm_over_a_flattened_image_gathers_nothing),
                                     TEST(tensor_cores_copy_from_each_part_of_a_concatenation),
                                     TEST(tensor_cores_copy_rows_of_any_even_length),
                                     TEST(only_a_short_sum_is_stored_as_halves),
                                     TEST(a_product_over_tokens_gathers_nothing),
                                     TEST(a_norm_over_many_pixels_of_few_channels_fills_the_device),
                                     TEST(a_bias_by_relative_positions_is_stored_unless_it_is_large),
                                     TEST(a_weight_from_a_code_book_stays_packed),
                                     TEST(the_last_level_of_a_long_sum_stays_float),
                                     TEST(a_broadcast_of_a_long_formula_is_not_stored),
                                     TEST(a_group_takes_many_short_rows_of_running_totals),
                                     TEST(running_totals_take_whole_vectors_where_a_row_has_them),
                                     TEST(a_cast_of_a_scatter_takes_no_pass_of_its_own),
                                     TEST(a_transposed_convolution_stores_its_phases_in_place),
                                     TEST(only_ragged_rows_leave_the_tensor_cores_as_columns),
                                     TEST(a_large_map_has_vectors_across_odd_rows),
                                     TEST(long_columns_go_in_batches)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
