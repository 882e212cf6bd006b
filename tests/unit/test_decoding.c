/* How NVIDIA's cards get one token's work. tests/kernels/decoding checks what those steps compute. */
#include "planning.h"

#include "codegen/codegen.h"
#include "memory/weights.h"

/* A norm, a gate and a product back to the width, from x<i> to x<i + 1>. */
static const char LAYER[] =
    "squares# = Mul(x#, x#) mean# = ReduceMean(squares#, last) root# = Sqrt(mean#) normed# = Div(x#, root#) "
    "gate# = MatMul(normed#, w_gate) up# = MatMul(normed#, w_up) open# = Sigmoid(gate#) gated# = Mul(open#, up#)"
    "down# = MatMul(gated#, w_down) ";

static const char *layers(Context *ctx, int rows, int count) {
  Text text = {.ctx = ctx};
  text_printf(&text,
              "(float[%d, 256] x0, float[256, 512] w_gate, float[256, 512] w_up, float[512, 256] w_down) => (x%d)"
              "<int64[1] last = {-1}> {",
              rows, count);
  for (int i = 0; i < count; i++) {
    for (const char *c = LAYER; *c; c++) *c == '#' ? text_printf(&text, "%d", i) : text_append(&text, c, 1);
    text_printf(&text, "x%d = Add(x%d, down%d) ", i + 1, i, i);
  }
  text_printf(&text, "}");
  return text_string(&text);
}

static Plan *plan_on(Context *ctx, const char *target, const char *graph) {
  return plan_with(ctx, graph, (PlanOptions){machine_of(ctx, target), .half = true});
}

static const char *families_of(Context *ctx, const Plan *plan) {
  Text names = {.ctx = ctx};
  for (int u = 0; u < plan->units.count; u++)
    for (int s = 0; s < plan->units.at[u]->steps.count; s++)
      text_printf(&names, "%s ", plan->units.at[u]->steps.at[s]->templates.at[0]);
  return text_string(&names);
}

static int count_in(const char *text, const char *part) {
  int count = 0;
  for (const char *at = text; (at = strstr(at, part)); at++) count++;
  return count;
}

static void a_norm_and_a_gate_share_their_products_step(void **state) {
  for (int rows = 1; rows <= 4; rows += 3)
    assert_string_equal(families_of(*state, plan_on(*state, "nvidia:sm_90", layers(*state, rows, 1))),
                        "gemm_stream gemm_stream ");
}

static void a_token_reads_the_weights_as_a_prompt_leaves_them(void **state) {
  Weights weights = {0};
  PlanOptions options = {machine_of(*state, "nvidia:sm_90"), .half = true, .weights = &weights};
  plan_with(*state, layers(*state, 8000, 1), options);
  int stored = weights.stored.count;
  const Plan *token = plan_with(*state, layers(*state, 1, 1), options);
  assert_string_equal(families_of(*state, token), "gemm_stream gemm_stream ");
  assert_int_equal(weights.stored.count, stored);
  for (int i = 0; i < token->buffers.count; i++) assert_int_not_equal(token->buffers.at[i]->kind, BUFFER_PREPARED);
}

/* Floats have no tensor cores, and a prompt leaves their weights in panels. */
static void a_token_in_floats_runs_along_those_panels(void **state) {
  PlanOptions options = {machine_of(*state, "nvidia:sm_90"), .weights = &(Weights){0}};
  plan_with(*state, layers(*state, 100, 1), options);
  const Plan *token = plan_with(*state, layers(*state, 1, 1), options);
  assert_non_null(strstr(token->units.at[0]->config_id, ":p3:r4"));
}

static void an_embedding_that_is_the_transposed_projection_is_stored_once(void **state) {
  const char *graph =
      "(int64[1] ids, float[64, 500] w) => (y) { t = Transpose(w) x = Gather(t, ids) y = MatMul(x, w) }";
  static const char *const targets[] = {"nvidia:sm_90", "cpu"};
  for (int i = 0; i < COUNT_OF(targets); i++) {
    Weights weights = {0};
    plan_with(*state, graph, (PlanOptions){machine_of(*state, targets[i]), .half = true, .weights = &weights});
    assert_int_equal(weights.stored.count, 1);
  }
}

static const char TIED_HEAD[] =
    "(int64[1] ids, float[256, 5000] w) => (y) <int64[1] last = {-1}> { t = Transpose(w) x = Gather(t, ids) "
    "squares = Mul(x, x) mean = ReduceMean(squares, last) root = Sqrt(mean) n = Div(x, root) y = MatMul(n, w) }";

static void a_tied_projection_after_a_norm_streams(void **state) {
  assert_non_null(strstr(families_of(*state, plan_on(*state, "nvidia:sm_90", TIED_HEAD)), "gemm_stream"));
}

static void a_kept_product_keeps_its_weight_in_floats(void **state) {
  LowerOptions lowering = {0};
  PUSH(*state, lowering.keep_fp32, "y");
  const char *graph =
      "(float[1, 256] x, float[500, 256] w) => (y) <int64[1] last = {-1}> { t = Transpose(w) "
      "squares = Mul(x, x) mean = ReduceMean(squares, last) root = Sqrt(mean) n = Div(x, root) y = MatMul(n, t) }";
  const Plan *plan =
      plan_lowered_with(*state, graph, lowering, (PlanOptions){machine_of(*state, "nvidia:sm_90"), .half = true});
  int in_floats = 0;
  for (int i = 0; i < plan->buffers.count; i++)
    in_floats += plan->buffers.at[i]->weight && plan->buffers.at[i]->type == TYPE_F32;
  assert_int_equal(in_floats, 1);
}

static void halves_are_rounded_before_they_are_compared(void **state) {
  Plan *plan = plan_on(*state, "nvidia:sm_90",
                       "(float16[1, 64] x, float16[64, 128] w) => (y) { p = MatMul(x, w) "
                       "a, b = Split <axis = 1, num_outputs = 2> (p) y = Equal(a, b) }");
  assert_string_equal(families_of(*state, plan), "gemm_stream ");
  assert_int_equal(count_in(strstr(generate_programs(plan, 1).at[0], "#define PARAMETERS"), "round_half_1("), 2);
}

static void only_a_sum_of_squares_leaves_the_product(void **state) {
  const char *graph = "(float[1, 256] x, float[256, 512] w) => (y) <int64[1] last = {-1}> "
                      "{ e = Exp(x) total = ReduceSum(e, last) p = Div(e, total) y = MatMul(p, w) }";
  assert_string_equal(families_of(*state, plan_on(*state, "nvidia:sm_90", graph)), "rows gemm_stream ");
}

static void repeated_layers_are_one_launch_whose_code_does_not_grow(void **state) {
  int calls[2];
  for (int i = 0; i < 2; i++) {
    Plan *plan = plan_on(*state, "nvidia:sm_90", layers(*state, 1, i ? 60 : 20));
    assert_int_equal(plan->units.count, 1);
    const char *source = generate_programs(plan, 1).at[0];
    assert_int_equal(count_in(source, "\n    STEP("), plan->units.at[0]->steps.count);
    calls[i] = count_in(source, "    case ");
  }
  assert_true(calls[0] > 0);
  assert_int_equal(calls[0], calls[1]);
}

static void tables_stay_within_constant_memory(void **state) {
  const Plan *plan = plan_on(*state, "nvidia:sm_90", layers(*state, 1, 700));
  int64_t entries = 0;
  for (int u = 0; u < plan->units.count; u++) {
    const Unit *unit = plan->units.at[u];
    for (int s = 0; unit->is_long && s < unit->steps.count; s++) entries += 1 + unit->steps.at[s]->arguments.count;
  }
  assert_true(plan->units.count > 1);
  assert_in_range(entries * 2 * (int64_t)sizeof(uint32_t), 1, 48 << 10);
}

static void one_query_has_its_keys_split_and_grouped_heads_read_together(void **state) {
  const char *graph =
      "(float[32, 1, 64] q, float[8, 1, 4000, 64] k, float[8, 1, 4000, 64] v) => (y)"
      "<int64[4] wide = {8, 4, 4000, 64}, int64[3] flat = {32, 4000, 64}> {"
      "kw = Expand(k, wide) kf = Reshape(kw, flat) kt = Transpose <perm = [0, 2, 1]> (kf)"
      "vw = Expand(v, wide) vf = Reshape(vw, flat) s = MatMul(q, kt) p = Softmax(s) y = MatMul(p, vf) }";
  static const char *const targets[] = {"nvidia", "nvidia:sm_80", "nvidia:sm_90"};
  for (int i = 0; i < COUNT_OF(targets); i++) {
    Plan *plan = plan_on(*state, targets[i], graph);
    assert_string_equal(families_of(*state, plan), "attention_split ");
    assert_true(plan->units.at[0]->groups > 32);
    assert_non_null(strstr(generate_programs(plan, 1).at[0], "#define HEADS 4\n"));
  }
}

static bool is_stack(Context *ctx, int rows, int count) {
  const Plan *plan = plan_on(ctx, "nvidia:sm_90", layers(ctx, rows, count));
  return plan->machine.chain_flops > machine_of(ctx, "nvidia:sm_90").chain_flops;
}

/* At 1,500 rows the gate's product has 0.8 GFLOP. At 6,000 it has 3.1, and more results than a chain's groups hold. */
static void a_stack_of_layers_chains_longer_products(void **state) {
  assert_int_equal(plan_on(*state, "nvidia:sm_90", layers(*state, 1500, 8))->units.count, 1);
  assert_true(is_stack(*state, 4000, 8));
  assert_false(is_stack(*state, 6000, 8));
  assert_false(is_stack(*state, 1500, 3));
}

static void a_stacks_steps_take_one_round_of_its_groups(void **state) {
  const Plan *plan = plan_on(*state, "nvidia:sm_90", layers(*state, 1500, 8));
  const Unit *chain = plan->units.at[0];
  for (int i = 0; i < chain->steps.count; i++) assert_in_range(chain->steps.at[i]->tiles, 1, 2 * plan->machine.cores);
}

static const char *attention_and_layer(Context *ctx, int inner) {
  return format(ctx,
                "(float[8, 1, 64] q, float[8, 64, 300] k, float[8, 300, 64] v, float[512, 512] w_out,"
                "float[512, %d] w_up) => (y) <int64[2] row = {1, 512}> { s = MatMul(q, k) p = Softmax(s)"
                "heads = MatMul(p, v) all = Reshape(heads, row) out = MatMul(all, w_out) y = MatMul(out, w_up) }",
                inner);
}

static void the_stream_after_an_attention_reads_ahead(void **state) {
  const Plan *plan = plan_on(*state, "nvidia:sm_90", attention_and_layer(*state, 8192));
  const Unit *chain = plan->units.at[0];
  assert_string_equal(families_of(*state, plan), "attention_split gemm_stream gemm_stream ");
  assert_string_equal(chain->steps.at[1]->read_ahead->name, "w_up");
  assert_in_range(chain->bytes, 512 * 8192 * 2, 512 * 8192 * 3); /* which counts once */
  assert_null(plan_on(*state, "nvidia:sm_90", attention_and_layer(*state, 64))->units.at[0]->steps.at[1]->read_ahead);
}

int main(void) {
  const struct CMUnitTest tests[] = {TEST(a_norm_and_a_gate_share_their_products_step),
                                     TEST(a_token_reads_the_weights_as_a_prompt_leaves_them),
                                     TEST(a_token_in_floats_runs_along_those_panels),
                                     TEST(an_embedding_that_is_the_transposed_projection_is_stored_once),
                                     TEST(a_tied_projection_after_a_norm_streams),
                                     TEST(a_kept_product_keeps_its_weight_in_floats),
                                     TEST(halves_are_rounded_before_they_are_compared),
                                     TEST(only_a_sum_of_squares_leaves_the_product),
                                     TEST(repeated_layers_are_one_launch_whose_code_does_not_grow),
                                     TEST(a_stack_of_layers_chains_longer_products),
                                     TEST(a_stacks_steps_take_one_round_of_its_groups),
                                     TEST(the_stream_after_an_attention_reads_ahead),
                                     TEST(tables_stay_within_constant_memory),
                                     TEST(one_query_has_its_keys_split_and_grouped_heads_read_together)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
