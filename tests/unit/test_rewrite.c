/* The rewrites for tensor cores, whose kernels need a card: each applies to its graph, and keeps what that computes. */
#include "unit.h"

#include "ir/eval.h"
#include "ops/lower.h"
#include "rewrite/pipeline.h"
#include "target/samples.h"
#include <string.h>

/* Inputs named w... become weights. */
static Graph *lower_text(Context *ctx, const char *graph) {
  const char *text = format(ctx, "<ir_version: 8, opset_import: [\"\" : 17]> g %s", graph);
  const OnnxModel *model = onnx_parse_text(ctx, "test", text, strlen(text));
  const Graph *open = lower_model(ctx, model, &(LowerOptions){0});
  LowerOptions options = {0};
  for (int i = 0; i < open->inputs.count; i++) {
    const Tensor *t = open->inputs.at[i].tensor;
    if (*t->name != 'w') continue;
    void *data = random_elements(ctx, t->type, tensor_elements(t), 100 + (uint64_t)i);
    OnnxTensor value = {t->name, type_onnx_code(t->type), t->shape, data, tensor_bytes(t)};
    PUSH(ctx, options.consts, (ConstBinding){t->name, value});
  }
  return lower_model(ctx, model, &options);
}

static const void *first_output(const Graph *graph) {
  for (int i = 0; i < graph->inputs.count; i++) {
    Tensor *t = graph->inputs.at[i].tensor;
    t->data = random_elements(graph->ctx, t->type, tensor_elements(t), (uint64_t)i);
  }
  return evaluate(graph->outputs.at[0].tensor);
}

static void check_pass(Context *ctx, const char *pass, const char *text) {
  Machine machine;
  assert_true(machine_of_target(ctx, "nvidia:sm_90", &machine));
  Graph *before = lower_text(ctx, text), *after = lower_text(ctx, text);
  Text log = {.ctx = ctx};
  after->fp16 = true;
  rewrite_graph(after, &machine, &log);
  assert_non_null(strstr(text_string(&log), format(ctx, "# After %s\n", pass)));
  int64_t count = tensor_elements(before->outputs.at[0].tensor);
  assert_true(drift(TYPE_F32, first_output(after), first_output(before), count) < 1e-5);
}

static void few_channels_are_widened(void **state) {
  check_pass(*state, "widen_few_channels",
             "(float[1, 3, 341, 339] x, float[2, 3, 7, 7] w) => (y) {"
             "y = Conv <pads = [3, 3, 3, 3], strides = [2, 2]> (x, w) }");
}

static void taps_become_outputs(void **state) {
  check_pass(*state, "spread_few_outputs",
             "(float[1, 32, 131, 127] x, float[2, 32, 7, 7] w) => (y) { y = Conv <pads = [3, 3, 3, 3]> (x, w) }");
}

static void ragged_channels_are_padded(void **state) {
  check_pass(*state, "pad_ragged_channels",
             "(float[1, 19, 113, 111] x, float[4, 19, 5, 5] w) => (y) { y = Conv <pads = [2, 1, 2, 0]> (x, w) }");
  check_pass(*state, "pad_ragged_channels",
             "(float[7, 650, 100] a, float[7, 100, 1500] b) => (y) { y = MatMul(a, b) }");
}

static void a_constant_of_equal_truths_is_not_loaded(void **state) {
  check_pass(*state, "inline_scalars",
             "(float[5] x) => (y) <int64[4, 1] rows = {0, 1, 2, 3}, int64[4, 1] low = {-1, 0, 1, 2},"
             "float[5] other = {1, 2, 3, 4, 5}> { all = Greater(rows, low) y = Where(all, x, other) }");
}

static void a_gates_product_is_cut_with_the_maps_before_the_gate(void **state) {
  check_pass(*state, "pair_gated_products",
             "(float[9, 24] x, float[24, 80] w, float[80] w_bias, float[9, 80] skip) => (y) { p = MatMul(x, w)"
             "biased = Add(p, w_bias) bent = Tanh(biased) all = Sum(bent, p, skip)"
             "left, right = Split <axis = 1> (all) open = Sigmoid(right) y = Mul(left, open) }");
}

int main(void) {
  const struct CMUnitTest tests[] = {TEST(few_channels_are_widened), TEST(taps_become_outputs),
                                     TEST(ragged_channels_are_padded), TEST(a_constant_of_equal_truths_is_not_loaded),
                                     TEST(a_gates_product_is_cut_with_the_maps_before_the_gate)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
