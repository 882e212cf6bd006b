/* The planner's decisions for the GPUs of boards, phones and laptops. */
#include "planning.h"

#include <gpufuse/gpufuse.h>
#include <stdlib.h>
#include <string.h>

/* The second convolution has halves to read under fp16. */
static const char CONVOLUTIONS[] = "(float[1, 3, 56, 56] x, float[64, 3, 3, 3] w1, float[128, 64, 3, 3] w2) => (y) {"
                                   "a = Conv <pads = [1, 1, 1, 1]> (x, w1) y = Conv <pads = [1, 1, 1, 1]> (a, w2) }";

static const Unit *last_unit(const Plan *plan) { return plan->units.at[plan->units.count - 1]; }

static long setting(const Unit *unit, const char *name) {
  const char *found = strstr(unit->settings, name);
  assert_non_null(found);
  return strtol(found + strlen(name), NULL, 10);
}

static const char *parameter(const Unit *unit, const char *name) {
  const Step *step = unit->steps.at[0];
  for (int i = 0; i < step->parameters.count; i++)
    if (!strcmp(step->parameters.at[i].name, name)) return step->parameters.at[i].value;
  return "";
}

static void a_large_product_has_16_sums_an_item_and_on_a_phone_no_local_memory(void **state) {
  static const char *const targets[] = {"mali", "adreno", "intel", "amd"};
  for (int i = 0; i < 2 * COUNT_OF(targets); i++) {
    Machine machine = machine_of(*state, targets[i / 2]);
    const Plan *plan = plan_with(*state, CONVOLUTIONS, (PlanOptions){machine, .half = i % 2});
    const Unit *unit = last_unit(plan);
    assert_true(setting(unit, " m0=") >= 4 && setting(unit, " n0=") >= 4);
    assert_true(setting(unit, " m0=") * setting(unit, " n0=") <= machine.item_registers / 2);
    if (i / 2 >= 2) continue;
    assert_int_equal(unit->local_memory, 0);
    assert_string_equal(parameter(unit, "TAPS"), "9");
    assert_int_equal(setting(unit, " halves="), i % 2);
    assert_int_equal(plan->features & GFB_FEATURE_IMAGES, i / 2 == 1 ? GFB_FEATURE_IMAGES : 0);
  }
}

static void a_model_of_halves_is_multiplied_in_floats_unless_fp16_is_asked_for(void **state) {
  const char *graph = "(float16[64, 64] x, float16[64, 64] w) => (y) { y = MatMul(x, w) }";
  for (int half = 0; half <= 1; half++)
    assert_int_equal(plan_with(*state, graph, (PlanOptions){machine_of(*state, "mali"), .half = half})->half_math,
                     half);
}

static void floats_are_stored_as_portable_has_them(void **state) {
  Weights weights = {0};
  (void)plan_with(*state, CONVOLUTIONS, (PlanOptions){machine_of(*state, "portable"), .weights = &weights});
  Plan *plan = plan_with(*state, CONVOLUTIONS, (PlanOptions){machine_of(*state, "adreno"), .weights = &weights});
  assert_false(plan->units.at[0]->prepare);
}

static void bytes_get_the_signs_that_the_instruction_wants(void **state) {
  static const struct {
    const char *target, *input, *dot;
  } rows[] = {{"mali", "uint8", "dot_ss"}, {"adreno", "int8", "dot_us"}, {"intel", "uint8", "dot_us"}};
  for (int i = 0; i < COUNT_OF(rows); i++) {
    const char *graph =
        format(*state, "(%s[64, 64] x, int8[64, 64] w) => (y) { y = MatMulInteger(x, w) }", rows[i].input);
    const Plan *plan = plan_with(*state, graph, (PlanOptions){.machine = machine_of(*state, rows[i].target)});
    assert_string_equal(parameter(last_unit(plan), "DOT"), rows[i].dot);
  }
}

static bool has_step(const Plan *plan, const char *family) {
  for (int i = 0; i < plan->units.count; i++)
    if (!strncmp(plan->units.at[i]->settings, family, strlen(family))) return true;
  return false;
}

static void attention_is_one_step_where_it_fits_the_registers_or_its_scores_fit_no_buffer(void **state) {
  static const struct {
    const char *target;
    int length, depth;
    bool one_step;
  } rows[] = {{"amd", 128, 32, true},    {"amd", 128, 64, false},  {"intel", 128, 32, false},
              {"adreno", 128, 8, false}, {"mali", 8192, 32, true}, {"portable", 128, 64, true}};
  for (int i = 0; i < COUNT_OF(rows); i++) {
    const char *type = format(*state, "float[2, %d, %d]", rows[i].length, rows[i].depth);
    const char *graph = format(*state,
                               "(%s q, %s k, %s v) => (y) { t = Transpose <perm = [0, 2, 1]> (k)"
                               "s = MatMul(q, t) p = Softmax(s) y = MatMul(p, v) }",
                               type, type, type);
    const Plan *plan = plan_with(*state, graph, (PlanOptions){.machine = machine_of(*state, rows[i].target)});
    assert_int_equal(has_step(plan, "attention"), rows[i].one_step);
  }
}

static void a_window_leaves_most_of_the_budget_of_registers_to_its_loads(void **state) {
  const char *graph = "(float[1, 56, 56, 96] x, float[96, 1, 3, 3] w) => (y) { t = Transpose <perm = [0, 3, 1, 2]> (x)"
                      "c = Conv <group = 96, pads = [1, 1, 1, 1]> (t, w) y = Transpose <perm = [0, 2, 3, 1]> (c) }";
  Machine mali = machine_of(*state, "mali");
  const Unit *unit = last_unit(plan_with(*state, graph, (PlanOptions){.machine = mali}));
  assert_in_range(setting(unit, " by=") * setting(unit, " bx=") * setting(unit, " lanes="), 8, mali.item_registers / 3);
}

static void only_a_machine_with_subgroups_asks_for_them(void **state) {
  const char *graph = "(float[8, 1024] x) => (y) { y = Softmax(x) }";
  assert_true(plan_with(*state, graph, (PlanOptions){.machine = machine_of(*state, "intel")})->subgroup_sums);
  assert_false(plan_with(*state, graph, (PlanOptions){.machine = machine_of(*state, "portable")})->subgroup_sums);
}

static Machine native_gpu(Context *ctx, uint64_t features) {
  DeviceFacts facts = {"A GPU",
                       .cores = 96,
                       .group_size = 32,
                       .arguments = 128,
                       .local_memory = 32 << 10,
                       .buffer_bytes = 1 << 28,
                       .features = features};
  return machine_of_device(ctx, &facts, false);
}

static void native_takes_the_makers_row_within_the_devices_limits(void **state) {
  assert_false(native_gpu(*state, GFB_FEATURE_IMAGES).maker);
  assert_int_equal(native_gpu(*state, GFB_FEATURE_INTEL_GPU).cores, 6);
  assert_int_equal(native_gpu(*state, GFB_FEATURE_AMD_GPU).cores, 96);
  assert_true(native_gpu(*state, GFB_FEATURE_ADRENO | GFB_FEATURE_IMAGES).weight_images);
  const Plan *plan = plan_with(*state, CONVOLUTIONS, (PlanOptions){.machine = native_gpu(*state, GFB_FEATURE_ADRENO)});
  assert_int_equal(setting(last_unit(plan), " image="), 0);
  assert_int_equal(last_unit(plan)->group_size, 32);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(a_large_product_has_16_sums_an_item_and_on_a_phone_no_local_memory),
      TEST(a_model_of_halves_is_multiplied_in_floats_unless_fp16_is_asked_for),
      TEST(floats_are_stored_as_portable_has_them),
      TEST(bytes_get_the_signs_that_the_instruction_wants),
      TEST(attention_is_one_step_where_it_fits_the_registers_or_its_scores_fit_no_buffer),
      TEST(a_window_leaves_most_of_the_budget_of_registers_to_its_loads),
      TEST(only_a_machine_with_subgroups_asks_for_them),
      TEST(native_takes_the_makers_row_within_the_devices_limits)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
