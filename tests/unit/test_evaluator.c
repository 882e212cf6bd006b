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

/* Its rows, columns and batch lie mixed among the axes, and the columns do not fill their last panel. */
static void expect_the_plain_sum(Tensor *x) {
  Graph *graph = x->graph;
  Shape shape = SHAPE(3, 2, 19, 5), inner = SHAPE(4, 7);
  Coords at = coords_of(graph, &shape, 0), k = coords_of(graph, &inner, shape.rank);
  Expr left = ex_add(ex_add(ix_mul(at.at[0], 31), ix_mul(at.at[1], 17)), ex_add(ix_mul(at.at[3], 7), k.at[1]));
  Expr right = ex_add(ex_add(ix_mul(at.at[1], 29), ix_mul(at.at[2], 3)), ex_add(ix_mul(k.at[0], 11), k.at[1]));
  Expr lhs = ex_load(x, (Coords){1, {left}}), rhs = ex_load(x, (Coords){1, {right}});
  Tensor *plain = tensor_reduce(x->type, shape, inner, OP_ADD, ex_mul(lhs, rhs));
  assert_memory_equal(evaluate(tensor_contract(x->type, shape, inner, lhs, rhs)), evaluate(plain),
                      (size_t)tensor_bytes(plain));
}

static void a_packed_contraction_equals_the_plain_sum(void **state) {
  enum { COUNT = 160, WRAPS_WHEN_SQUARED = 100003 };
  static float floats[COUNT];
  static int32_t integers[COUNT];
  for (int i = 0; i < COUNT; i++) {
    floats[i] = (float)(i * i % 23 - 11);
    integers[i] = (i * i % 23 - 11) * WRAPS_WHEN_SQUARED;
  }
  Graph *graph = graph_create(*state);
  expect_the_plain_sum(tensor_data(graph, TYPE_F32, SHAPE(COUNT), floats));
  expect_the_plain_sum(tensor_data(graph, TYPE_I32, SHAPE(COUNT), integers));
}

/* Panels of 16 columns from a matrix that starts at an odd byte. The last panel is padded, and so are the rows. */
static void a_copy_takes_each_element_from_its_place(void **state) {
  enum { ROWS = 50, COLUMNS = 37, PANEL = 16, PANELS = 3, PADDED_ROWS = ROWS + 2 };
  static const Type types[] = {TYPE_U8, TYPE_I16, TYPE_F32};
  Graph *graph = graph_create(*state);
  char *bytes = allocate_block(*state, 1 + ROWS * COLUMNS * sizeof(float));
  for (size_t i = 0; i < ROWS * COLUMNS * sizeof(float); i++) bytes[1 + i] = (char)(1 + i % 61);
  Expr row = ex_var(graph, 1, PADDED_ROWS);
  Expr column = ex_add(ix_mul(ex_var(graph, 0, PANELS), PANEL), ex_var(graph, 2, PANEL));
  Expr inside = ex_and(ex_lt(row, ex_index(graph, ROWS)), ex_lt(column, ex_index(graph, COLUMNS)));
  for (int trial = 0; trial < 2 * COUNT_OF(types); trial++) {
    Type type = types[trial / 2];
    bool transposed = trial % 2;
    Tensor *matrix = tensor_data(graph, type, transposed ? SHAPE(COLUMNS, ROWS) : SHAPE(ROWS, COLUMNS), bytes + 1);
    Expr load = ex_load_if(inside, matrix, (Coords){2, {transposed ? column : row, transposed ? row : column}});
    const void *packed = evaluate(tensor_map(type, SHAPE(PANELS, PADDED_ROWS, PANEL), load));
    for (int i = 0; i < PANELS * PADDED_ROWS * PANEL; i++) {
      int y = i / PANEL % PADDED_ROWS, x = i / (PANEL * PADDED_ROWS) * PANEL + i % PANEL;
      int position = transposed ? x * ROWS + y : y * COLUMNS + x;
      int64_t expected = y < ROWS && x < COLUMNS ? element_get(type, bytes + 1, position).i : 0;
      assert_int_equal(element_get(type, packed, i).i, expected);
    }
  }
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
                                     TEST(a_long_chain_needs_no_deep_stack),
                                     TEST(a_huge_constant_is_refused),
                                     TEST(the_verifier_finds_a_stray_variable),
                                     TEST(a_packed_contraction_equals_the_plain_sum),
                                     TEST(a_copy_takes_each_element_from_its_place)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
