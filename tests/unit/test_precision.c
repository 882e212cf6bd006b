/* With --precision fp16, what a half cannot hold stays in float, and the layers after it do not. */
#include "planning.h"

/* Two convolutions with `middle` between them, which makes c of a. */
static const Plan *plan_layers(Context *ctx, const char *constants, const char *middle) {
  const char *graph = format(ctx,
                             "(float[1, 64, 32, 48] x, float[64, 64, 1, 1] w_first, float[64, 64, 1, 1] w_last,"
                             " float[64, 1, 1] w_scale, float[32, 48] w_image, float[64, 64, 1, 1] w) => (y) <%s> {"
                             " a = Conv(x, w_first) %s y = Conv(c, w_last) }",
                             constants, middle);
  return plan_with(ctx, graph, (PlanOptions){machine_of(ctx, "nvidia:sm_80"), .half = true});
}

static int count_float_products(const Plan *plan) {
  int count = 0;
  for (int i = 0; i < plan->units.count; i++) {
    const Group *group = plan->units.at[i]->steps.at[0]->group;
    count += group && group->root && !group->precision.half_operands;
  }
  return count;
}

static void a_count_beyond_the_range_is_harmless_as_a_divisor(void **state) {
  const char *centred = "mean = ReduceMean(a) c = Sub(a, mean)";
  assert_int_equal(count_float_products(plan_layers(*state, "float unused = {0}", centred)), 0);
  assert_int_equal(count_float_products(plan_layers(*state, "float huge = {1e5}", "c = Mul(a, huge)")), 1);
}

static void other_quotients_may_leave_the_range(void **state) {
  assert_int_equal(count_float_products(plan_layers(*state, "float huge = {1e7}", "c = Div(a, huge)")), 1);
  const char *by_tiny = "small = Mul(w_image, tiny) b = Div(a, small) c = Add(a, b)";
  assert_int_equal(count_float_products(plan_layers(*state, "float tiny = {1e-6}", by_tiny)), 1);
}

static void a_layer_scale_stays_out_of_the_weights(void **state) {
  const char *block = "b = Conv(a, w) scale = Mul(w_scale, tiny) scaled = Mul(b, scale) c = Add(a, scaled)";
  assert_int_equal(count_float_products(plan_layers(*state, "float tiny = {1e-6}", block)), 0);
}

static void tiny_weights_matter_until_a_residual_is_added(void **state) {
  const char *tiny = "float tiny = {1e-6}", *layer = "small = Mul(w, tiny) b = Conv(a, small)";
  assert_int_equal(count_float_products(plan_layers(*state, tiny, format(*state, "%s c = Add(a, b)", layer))), 1);
  assert_int_equal(count_float_products(plan_layers(*state, tiny, format(*state, "%s c = Relu(b)", layer))), 2);
  const char *biased = format(*state, "%s bias = Mul(w_scale, tiny) c = Add(b, bias)", layer);
  assert_int_equal(count_float_products(plan_layers(*state, tiny, biased)), 2);
}

static void a_tiny_weight_is_not_merged_with_its_sibling(void **state) {
  const char *heads = "small = Mul(w, tiny) b = Conv(a, small) other = Conv(a, w) c = Mul(b, other)";
  assert_int_equal(count_float_products(plan_layers(*state, "float tiny = {1e-6}", heads)), 2);
  assert_int_equal(count_float_products(plan_layers(*state, "float tiny = {0.5}", heads)), 0);
  const char *packed = "small = Mul(w, tiny) both = Concat <axis = 0> (w, small)"
                       " usual, part = Split <num_outputs = 2> (both)"
                       " b = Conv(a, part) other = Conv(a, usual) c = Mul(b, other)";
  assert_int_equal(count_float_products(plan_layers(*state, "float tiny = {1e-6}", packed)), 2);
}

/* Of the first convolution's step, whose sum with a tiny term is b. */
static Type stored_type(Context *ctx, const char *after) {
  const char *middle = format(ctx, "size = Abs(a) b = Add(size, tiny) filtered = Conv(b, w) %s", after);
  const Step *step = plan_layers(ctx, "float tiny = {1e-8}", middle)->units.at[0]->steps.at[0];
  const Argument *argument = step->arguments.at;
  while (!argument->written) argument++;
  return argument->buffer->type;
}

static void a_tiny_term_is_an_epsilon_unless_a_bias_hides_it(void **state) {
  assert_int_equal(stored_type(*state, "d = Add(filtered, w_scale) c = Relu(d)"), TYPE_F16);
  assert_int_equal(stored_type(*state, "d = Add(filtered, w_scale) c = Div(d, b)"), TYPE_F32);
  assert_int_equal(stored_type(*state, "d = Add(filtered, w_scale) e = Greater(b, d) c = Where(e, d, w_scale)"),
                   TYPE_F32);
  assert_int_equal(stored_type(*state, "d = Conv(filtered, w) c = Log(d)"), TYPE_F32);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(a_count_beyond_the_range_is_harmless_as_a_divisor), TEST(other_quotients_may_leave_the_range),
      TEST(a_tiny_weight_is_not_merged_with_its_sibling),      TEST(a_layer_scale_stays_out_of_the_weights),
      TEST(tiny_weights_matter_until_a_residual_is_added),     TEST(a_tiny_term_is_an_epsilon_unless_a_bias_hides_it)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
