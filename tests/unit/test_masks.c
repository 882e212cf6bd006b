/* Masks that an exporter builds from Range stay formulas. ranged/positions.onnxtxt checks their values. */
#include "planning.h"

enum { TOKENS = 384, BATCH = 2, LAYERS = 12 };

/* As transformers writes it: the padding is looked up by position, and joined with a `comparison` of a query's position
 * with a key's, or with `zero`. */
static const char *stack_of_attentions(Context *ctx, const char *comparison, const char *penalty) {
  Text text = {.ctx = ctx};
  text_printf(&text,
              "(float[batch, 2, tokens, 16] x0, bool[batch, tokens] padding) => (x%d)"
              " <int64 zero = {0}, int64 one = {1}, int64[1] flat = {-1}, int64[1] last = {1},"
              " int64[3] later = {1, 2, 3}, float open = {0}, float hidden = {%s}> {"
              " shape = Shape(padding) images = Gather(shape, zero) count = Gather(shape, one)"
              " keys = Range(zero, count, one) queries = Unsqueeze(keys, last)"
              " items = Range(zero, images, one) item = Unsqueeze(items, later) first = Mul(item, count)"
              " places = Add(first, keys) row = Reshape(padding, flat) real = Gather(row, places)"
              " allowed = GreaterOrEqual(queries, %s) seen = And(allowed, real) mask = Where(seen, open, hidden)",
              LAYERS, penalty, comparison);
  for (int i = 0; i < LAYERS; i++)
    text_printf(&text,
                " k%d = Transpose <perm = [0, 1, 3, 2]> (x%d) d%d = MatMul(x%d, k%d) s%d = Add(d%d, mask)"
                " p%d = Softmax(s%d) x%d = MatMul(p%d, x%d)",
                i, i, i, i, i, i, i, i, i, i + 1, i, i);
  text_printf(&text, " }");
  return text_string(&text);
}

static Plan *plan_tokens(Context *ctx, const char *target, const char *graph, bool ranged) {
  LowerOptions lowering = {0};
  PUSH(ctx, lowering.dims, (DimBinding){"batch", {ranged ? 1 : BATCH, BATCH, 1}});
  PUSH(ctx, lowering.dims, (DimBinding){"tokens", {ranged ? 2 : TOKENS, TOKENS, 1}});
  PlanOptions options = {.machine = machine_of(ctx, target), .half = true, .tuning = true};
  return plan_lowered_with(ctx, graph, lowering, options);
}

static void assert_no_mask_in_memory(Context *ctx, const char *comparison) {
  static const char *const targets[] = {"cpu:avx2", "portable", "nvidia:sm_90"};
  for (int i = 0; i < 2 * COUNT_OF(targets); i++) {
    const Plan *plan = plan_tokens(ctx, targets[i / 2], stack_of_attentions(ctx, comparison, "-1e30"), i % 2);
    assert_int_equal(plan->units.count, LAYERS);
    for (int id = 0; id < plan->buffers.count; id++)
      assert_true(shape_elements(&plan->buffers.at[id]->shape) < TOKENS * TOKENS);
  }
}

static void a_mask_of_padding_is_never_spelled_out(void **state) { assert_no_mask_in_memory(*state, "zero"); }
static void nor_is_a_causal_one(void **state) { assert_no_mask_in_memory(*state, "keys"); }

static bool stops_at_the_query(const Plan *plan) {
  const Step *step = plan->units.at[0]->steps.at[0];
  for (int i = 0; i < step->hooks.count; i++)
    if (!strcmp(step->hooks.at[i]->name, "seen_keys")) return step->hooks.at[i]->result->vars;
  fail_msg("the first step is no attention");
  return false;
}

static void keys_that_minus_infinity_hides_are_skipped(void **state) {
  for (int ranged = 0; ranged < 2; ranged++) {
    assert_true(stops_at_the_query(plan_tokens(*state, "cpu", stack_of_attentions(*state, "keys", "-inf"), ranged)));
    assert_false(stops_at_the_query(plan_tokens(*state, "cpu", stack_of_attentions(*state, "keys", "-1e30"), ranged)));
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {TEST(a_mask_of_padding_is_never_spelled_out), TEST(nor_is_a_causal_one),
                                     TEST(keys_that_minus_infinity_hides_are_skipped)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
