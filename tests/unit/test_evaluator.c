/* The evaluator's own ground: ONNX's test data covers what operators mean. */
#include "unit.h"

#include "ir/eval.h"
#include "ir/rewrite.h"
#include "ir/verify.h"
#include <string.h>

static void a_guard_reaches_the_loads_of_an_inlined_map(void **state) {
  Graph *graph = graph_create(*state);
  static const float data[] = {1, 2, 3};
  Tensor *x = tensor_data(graph, TYPE_F32, SHAPE(3), data);
  Expr element = ex_load(x, tensor_coords(x)), inner = ix_add(ex_var(graph, 0, 5), -1);
  Tensor *shifted = tensor_map(TYPE_F32, x->shape, ex_add(element, ex_like(element, 10)));
  Expr padded = ex_inline(ex_load_if(ix_within(inner, 0, 3), shifted, (Coords){1, {inner}}));
  static const float expected[] = {0, 11, 12, 13, 0};
  assert_memory_equal(evaluate(tensor_map(TYPE_F32, SHAPE(5), padded)), expected, sizeof expected);
}

static void a_long_chain_needs_no_deep_stack(void **state) {
  Graph *graph = graph_create(*state);
  Tensor *t = tensor_map(TYPE_I32, SHAPE(2), ex_cast(ex_var(graph, 0, 2), TYPE_I32));
  for (int i = 0; i < 100000; i++) {
    Expr before = ex_load(t, tensor_coords(t));
    t = tensor_map(TYPE_I32, t->shape, ex_add(before, ex_like(before, 1)));
  }
  assert_int_equal(((const int32_t *)evaluate(t))[1], 100001);
}

static void evaluate_huge(Context *ctx, void *user) {
  (void)user;
  Graph *graph = graph_create(ctx);
  evaluate(tensor_map(TYPE_F32, SHAPE(1 << 20, 1 << 15), ex_number(graph, TYPE_F32, 1)));
}

static void a_huge_constant_is_refused(void **state) {
  assert_non_null(strstr(context_try(*state, evaluate_huge, NULL), "constant of 137438953472 bytes"));
}

static void verify_stray_variable(Context *ctx, void *user) {
  (void)user;
  Graph *graph = graph_create(ctx);
  graph_output(graph, "y", tensor_map(TYPE_I64, SHAPE(4), ex_cast(ex_var(graph, 1, 4), TYPE_I64)));
  verify_graph(graph);
}

static void the_verifier_finds_a_stray_variable(void **state) {
  assert_non_null(strstr(context_try(*state, verify_stray_variable, NULL), "not one of its axes"));
}

int main(void) {
  const struct CMUnitTest tests[] = {TEST(a_guard_reaches_the_loads_of_an_inlined_map),
                                     TEST(a_long_chain_needs_no_deep_stack), TEST(a_huge_constant_is_refused),
                                     TEST(the_verifier_finds_a_stray_variable)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
