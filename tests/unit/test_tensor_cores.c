/* How products and attention reach the tensor cores. tests/kernels/large checks what those steps compute. */
#include "planning.h"

#include "codegen/codegen.h"

static Plan *plan_on(Context *ctx, const char *target, bool half, const char *graph) {
  Machine machine = machine_of(ctx, target);
  machine.chains = CHAINS_NONE;
  return plan_with(ctx, graph, (PlanOptions){machine, .half = half});
}

static bool is_paired(const Plan *plan) { return strstr(plan->units.at[0]->config_id, ":paired") != NULL; }

/* ---- Gates ---- */

static const char SWIGLU[] = "(float[200, 64] x, float[64, 96] w_gate, float[64, 96] w_up) => (y) {"
                             "gate = MatMul(x, w_gate) up = MatMul(x, w_up)"
                             "open = Sigmoid(gate) silu = Mul(gate, open) y = Mul(silu, up) }";

static const char *geglu(Context *ctx, const char *outputs, const char *more) {
  return format(
      ctx,
      "(float[200, 64] x, float[64, 192] w, float[192] w_bias) => (%s) { p = MatMul(x, w) all = Add(p, w_bias)"
      "value, raw = Split <axis = 1, num_outputs = 2> (all) gelu = Gelu(raw) y = Mul(value, gelu) %s }",
      outputs, more);
}

static void a_gate_is_in_its_products_store(void **state) {
  const char *graphs[] = {SWIGLU, geglu(*state, "y", ""), geglu(*state, "y, raw", "")};
  for (int i = 0; i < COUNT_OF(graphs); i++) {
    const Plan *plan = plan_on(*state, i ? "nvidia:sm_90" : "nvidia:sm_80", true, graphs[i]);
    assert_true(is_paired(plan));
    assert_int_equal(plan->units.count, 1);
  }
}

static void a_product_that_is_wanted_whole_is_not_paired(void **state) {
  assert_false(is_paired(plan_on(*state, "nvidia:sm_90", true, geglu(*state, "y, all", ""))));
  assert_false(is_paired(plan_on(*state, "nvidia:sm_90", true, geglu(*state, "y, z", "z = Softmax(p)"))));
  assert_false(is_paired(plan_on(*state, "nvidia:sm_90", true, geglu(*state, "y, z", "z = Transpose(all)"))));
}

/* The product itself may be beyond the range of halves. */
static void a_later_step_reads_a_side_after_its_scale(void **state) {
  const Plan *plan =
      plan_on(*state, "nvidia:sm_90", true,
              "(float[100, 64] x, float[64, 128] w, float[100, 1] s) => (y, z) <int64[4] pads = {1, 0, 1, -64}> {"
              "p = MatMul(x, w) scaled = Mul(p, s) a, b = Split <axis = 1, num_outputs = 2> (scaled) y = Mul(a, b)"
              "z = Pad <mode = \"edge\"> (scaled, pads) }");
  assert_true(is_paired(plan));
  Text stored = {.ctx = *state};
  for (int i = 0; i < plan->buffers.count; i++)
    if (plan->buffers.at[i]->kind == BUFFER_SCRATCH) text_printf(&stored, "%s ", plan->buffers.at[i]->name);
  assert_string_equal(text_string(&stored), "scaled ");
}

static void only_tensor_cores_get_pairs(void **state) {
  assert_false(is_paired(plan_on(*state, "nvidia:sm_90", false, SWIGLU)));
  assert_false(is_paired(plan_on(*state, "portable", true, SWIGLU)));
}

/* ---- The copy engine ---- */

/* How many factors of the last step it fetches. */
static int count_mapped(Context *ctx, const char *graph) {
  const Plan *plan = plan_on(ctx, "nvidia:sm_90", true, graph);
  const char *settings = plan->units.at[plan->units.count - 1]->settings;
  return strstr(settings, "mapped=2") ? 2 : strstr(settings, "mapped=1") != NULL;
}

static void only_plain_matrices_in_whole_runs_of_columns_are_mapped(void **state) {
  const char *product = "(float16[2000, 2048] x, float16[2048, %d] w) => (y) { y = MatMul(x, w) }";
  assert_int_equal(count_mapped(*state, format(*state, product, 1024)), 2);
  assert_int_equal(count_mapped(*state, format(*state, product, 1016)), 0);
  assert_int_equal(count_mapped(*state, "(float16[32, 14, 14, 256] x, float16[256, 256, 3, 3] w) => (y) {"
                                        "t = Transpose <perm = [0, 3, 1, 2]> (x) c = Conv <pads = [1, 1, 1, 1]> (t, w)"
                                        "y = Transpose <perm = [0, 2, 3, 1]> (c) }"),
                   1);
}

/* As PyTorch's attention has them, between layers that have the batch first. */
static void transposed_rows_are_taken_as_they_lie(void **state) {
  assert_int_equal(count_mapped(*state, "(float16[20, 100, 2048] x, float16[2048, 1024] w) => (y) {"
                                        "t = Transpose <perm = [1, 0, 2]> (x) y = MatMul(t, w) }"),
                   2);
}

static void settings_suit_a_step_of_the_same_id_whose_rows_have_gaps(void **state) {
  const char *even = "(float16[2048, 1024] x, float16[1024, 4096] w) => (y) { y = MatMul(x, w) }";
  const char *gaps =
      "(float16[2, 1100, 1024] x, float16[1024, 4096] w) => (y) <int64[1] from = {0}, int64[1] to = {1024},"
      "int64[1] axis = {1}> { rows = Slice(x, from, to, axis) y = MatMul(rows, w) }";
  const Unit *tuned = plan_on(*state, "nvidia:sm_90", true, even)->units.at[0];
  Map settings = {0};
  map_put_string(*state, &settings, tuned->config_id, tuned->settings);
  Plan *plan =
      plan_with(*state, gaps, (PlanOptions){machine_of(*state, "nvidia:sm_90"), .half = true, .settings = &settings});
  assert_non_null(strstr(plan->units.at[0]->settings, "mapped=2"));
  assert_non_null(strstr(generate_programs(plan, 1).at[0], "#define A_IS_MAPPED 0"));
}

static void only_a_weight_for_few_rows_leaves_the_cache_first(void **state) {
  const char *product = "(float16[%d, 4096] x, float16[4096, 4096] w) => (y) { y = MatMul(x, w) }";
  const char *few = generate_programs(plan_on(*state, "nvidia:sm_90", true, format(*state, product, 512)), 1).at[0];
  const char *many = generate_programs(plan_on(*state, "nvidia:sm_90", true, format(*state, product, 4096)), 1).at[0];
  assert_non_null(strstr(few, "#define B_IS_READ_ONCE 1"));
  assert_non_null(strstr(many, "#define B_IS_READ_ONCE 0"));
}

/* ---- Blocks ---- */

/* 33 x 4 blocks of 192 x 192 are one for each core. */
static void three_warpgroups_share_a_block_where_that_fills_the_cores(void **state) {
  const Plan *plan = plan_on(*state, "nvidia:sm_90", true,
                             "(float16[6300, 3072] x, float16[3072, 768] w) => (y) { y = MatMul(x, w) }");
  assert_non_null(strstr(plan->units.at[0]->settings, "bm=192 bn=192 team=3"));
  assert_int_equal(plan->units.at[0]->group_size, 512);
}

static const char *hook_text(Context *ctx, const char *source, const char *name) {
  const char *start = strstr(source, format(ctx, " %s(PARAMETERS", name));
  assert_non_null(start);
  return copy_string(ctx, start, (size_t)(strstr(start, "\n}") - start));
}

static void a_second_factor_is_copied_as_it_lies(void **state) {
  static const char *const graphs[] = {
      "(float16[30, 49, 256] a, float16[30, 256, 512] b) => (y) { y = MatMul(a, b) }",
      "(float16[30, 49, 256] a, float16[30, 512, 256] b) => (y) { y = Einsum <equation = \"bmk,bnk->bmn\"> (a, b) }"};
  for (int i = 0; i < 2 * COUNT_OF(graphs); i++) {
    Plan *plan = plan_on(*state, i % 2 ? "nvidia:sm_80" : "nvidia:sm_90", true, graphs[i / 2]);
    const char *source = generate_programs(plan, 1).at[0];
    assert_non_null(strstr(hook_text(*state, source, "load_b"), "stage_copy("));
    assert_non_null(strstr(source, i / 2 ? "#define B_ALONG_N 0" : "#define B_ALONG_N 1"));
  }
}

/* ---- Attention ---- */

static const char GROUPED_QUERIES[] =
    "(float16[1, 512, 3072] x, int32[1] last, float16[512, 32] w_cos, float16[512, 32] w_sin) => (y)"
    "<int32 total = {512}> { y, keys, values = com.microsoft.GroupQueryAttention"
    "<num_heads = 32, kv_num_heads = 8, do_rotary = 1> (x, , , , , last, total, w_cos, w_sin) }";

static void a_causal_mask_is_tested_only_at_its_edge(void **state) {
  const char *source = generate_programs(plan_on(*state, "nvidia:sm_90", true, GROUPED_QUERIES), 1).at[0];
  assert_non_null(strstr(hook_text(*state, source, "score"), "INFINITY"));
  assert_null(strstr(hook_text(*state, source, "open_score"), "INFINITY"));
  assert_non_null(strstr(source, "#define CAUSAL 1"));
}

int main(void) {
  const struct CMUnitTest tests[] = {TEST(a_gate_is_in_its_products_store),
                                     TEST(a_product_that_is_wanted_whole_is_not_paired),
                                     TEST(a_later_step_reads_a_side_after_its_scale),
                                     TEST(only_tensor_cores_get_pairs),
                                     TEST(only_plain_matrices_in_whole_runs_of_columns_are_mapped),
                                     TEST(transposed_rows_are_taken_as_they_lie),
                                     TEST(settings_suit_a_step_of_the_same_id_whose_rows_have_gaps),
                                     TEST(only_a_weight_for_few_rows_leaves_the_cache_first),
                                     TEST(three_warpgroups_share_a_block_where_that_fills_the_cores),
                                     TEST(a_second_factor_is_copied_as_it_lies),
                                     TEST(a_causal_mask_is_tested_only_at_its_edge)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
