/* The options of lower_model(), and the limits that take a generated model to reach. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>
#undef fail /* the compiler has its own */

#include "ir/eval.h"
#include "ir/rewrite.h"
#include "ops/lower.h"

typedef struct {
  Context *ctx;
  const char *text;
  LowerOptions options;
  Graph *graph;
} Fixture;

static int set_up(void **state) {
  Context *ctx = context_create();
  Fixture *f = *state = NEW(ctx, Fixture);
  f->ctx = ctx;
  return 0;
}

static int tear_down(void **state) {
  context_destroy(((Fixture *)*state)->ctx);
  return 0;
}

static void parse_and_lower(Context *ctx, void *user) {
  Fixture *f = user;
  f->graph = lower_model(ctx, onnx_parse_text(ctx, "test", f->text, strlen(f->text)), &f->options);
}

static const char *attempt(Fixture *f, const char *graph) {
  f->text = format(f->ctx, "<opset_import: [\"\" : 21, \"local\" : 1, \"com.microsoft\" : 1]> %s", graph);
  const char *failure = context_try(f->ctx, parse_and_lower, f);
  context_locate(f->ctx, NULL);
  return failure ? failure : "";
}

static void lower(Fixture *f, const char *graph) { assert_string_equal(attempt(f, graph), ""); }

static void refuse(Fixture *f, const char *graph, const char *part) {
  const char *failure = attempt(f, graph);
  if (!strstr(failure, part)) assert_string_equal(failure, part);
}

static const char *ports(const Fixture *f, const Port *list, int count) {
  Text text = {.ctx = f->ctx};
  for (int i = 0; i < count; i++)
    text_printf(&text, "%s%s%s", i ? " " : "", list[i].name, shape_string(f->ctx, &list[i].tensor->shape));
  return text_string(&text);
}

static void expect_ports(const Fixture *f, const char *inputs, const char *outputs) {
  assert_string_equal(ports(f, f->graph->inputs.at, f->graph->inputs.count), inputs);
  assert_string_equal(ports(f, f->graph->outputs.at, f->graph->outputs.count), outputs);
}

static void dims_and_shapes_size_the_inputs(void **state) {
  Fixture *f = *state;
  const char *model = "g (float[n,?] a, float[n,1] b, float[2] unused) => (y) { y = Add(a, b) }";
  PUSH(f->ctx, f->options.dims, (DimBinding){"n", {4, 4, 1}});
  PUSH(f->ctx, f->options.shapes, (ShapeBinding){"a", .shape = SHAPE(4, 7)});
  lower(f, model);
  expect_ports(f, "a[4,7] b[4,1] unused[2]", "y[4,7]");
  f->options.shapes.at[0].shape = SHAPE(28);
  refuse(f, model, "--shape gives input 'a' 1 axes, but the model declares [4,?]");
  f->options.shapes.at[0].input = "c";
  refuse(f, model, "no input 'c'");
  f->options.dims.at[0].name = "m";
  refuse(f, model, "dimension named 'm'");
}

static void a_fixed_input_leaves_the_graph_and_must_fit(void **state) {
  Fixture *f = *state;
  const char *model = "g (float[6] x, int64[2] s) => (y) <int64[2] s = {6, 1}> { y = Reshape(x, s) }";
  lower(f, model);
  expect_ports(f, "x[6]", "y[6,1]");
  PUSH(f->ctx, f->options.consts, (ConstBinding){"s", {"", type_onnx_code(TYPE_I64), SHAPE(2), (int64_t[]){2, 3}, 16}});
  lower(f, model);
  expect_ports(f, "x[6]", "y[2,3]");
  f->options.consts.at[0].value.shape = SHAPE(1, 2);
  refuse(f, model, "shape [1,2], but the model declares [2]");
  f->options.consts.at[0].value.type = type_onnx_code(TYPE_F64);
  refuse(f, model, "type double, but the model declares int64");
}

static void cuts_leave_out_nodes_and_inputs(void **state) {
  Fixture *f = *state;
  const char *model = "g (float[2,3] x, float[2] z, float[1] w) => (y) {"
                      "  t = Transpose(x)  sum = Add(t, z)  scaled = Mul(sum, w)  y = ImageDecoder(scaled) }";
  PUSH(f->ctx, f->options.cut_to, "sum");
  lower(f, model);
  expect_ports(f, "x[2,3] z[2]", "sum[3,2]");
  PUSH(f->ctx, f->options.cut_from, "t");
  lower(f, model);
  expect_ports(f, "z[2] t[3,2]", "sum[3,2]");
  f->options.cut_from.at[0] = "scaled";
  refuse(f, model, "no output depends on 'scaled'");
}

static void a_declared_cut_needs_nothing_before_it(void **state) {
  Fixture *f = *state;
  PUSH(f->ctx, f->options.cut_from, "found");
  PUSH(f->ctx, f->options.dims, (DimBinding){"n", {5, 5, 1}});
  lower(f, "g (float[?] x) => (y) <int64[1,n] found> { found = ImageDecoder(x)  y = Neg(found) }");
  expect_ports(f, "found[1,5]", "y[1,5]");
}

static void keep_fp32_reaches_into_a_function(void **state) {
  Fixture *f = *state;
  const char *model = "g (float[2] x) => (y, z) { [\"kept\"] y = local.F(x)  z = local.F(x) }"
                      "<domain: \"local\", opset_import: [\"\" : 21]> F (a) => (b) { b = Exp(a) }";
  PUSH(f->ctx, f->options.keep_fp32, "kept");
  lower(f, model);
  assert_true(f->graph->outputs.at[0].tensor->origin->keep_fp32);
  assert_false(f->graph->outputs.at[1].tensor->origin->keep_fp32);
  f->options.keep_fp32.at[0] = "absent";
  refuse(f, model, "no node named 'absent'");
}

/* Function i calls function i + 1 once or twice. */
static const char *nested_functions(Fixture *f, int depth, bool twice) {
  Text text = {.ctx = f->ctx};
  text_printf(&text, "g (float[1] x) => (y) { y = local.F0(x) }");
  for (int i = 0; i < depth; i++) {
    const char *next = i + 1 < depth ? format(f->ctx, "local.F%d", i + 1) : "Exp";
    text_printf(&text,
                "<domain: \"local\", opset_import: [\"\" : 21, \"local\" : 1]> F%d (a) => (c) { b = %s(a)  c = %s(b) }",
                i, next, twice ? next : "Neg");
  }
  return text_string(&text);
}

static void functions_may_not_nest_or_expand_without_bound(void **state) {
  Fixture *f = *state;
  lower(f, nested_functions(f, ONNX_MAX_NESTING, false));
  refuse(f, nested_functions(f, ONNX_MAX_NESTING + 1, false), "nest deeper than the limit");
  refuse(f, nested_functions(f, 30, true), "more nodes than the limit");
}

static void long_lists_of_operands_become_trees(void **state) {
  Fixture *f = *state;
  enum { COUNT = 700 };
  Text values = {.ctx = f->ctx}, names = {.ctx = f->ctx};
  for (int i = 0; i < COUNT; i++) {
    text_printf(&values, "%sfloat[1] v%d = {%d}", i ? ", " : "", i, i);
    text_printf(&names, "%sv%d", i ? ", " : "", i);
  }
  lower(f, format(f->ctx, "g () => (joined, total) <%s> { joined = Concat <axis = 0> (%s)  total = Sum(%s) }",
                  text_string(&values), text_string(&names), text_string(&names)));
  for (int i = 0; i < f->graph->tensors.count; i++)
    assert_in_range(tensor_loads(f->graph->tensors.at[i]).count, 0, MAX_OPERANDS);
  const float *joined = evaluate(f->graph->outputs.at[0].tensor), *total = evaluate(f->graph->outputs.at[1].tensor);
  for (int i = 0; i < COUNT; i++) assert_int_equal((int)joined[i], i);
  assert_int_equal((int)*total, COUNT * (COUNT - 1) / 2);
}

/* The kinds and types of the tensors that a run computes. */
static const char *run_time_tensors(const Fixture *f) {
  Text text = {.ctx = f->ctx};
  Tensors needed = graph_needed(f->graph, NULL, NULL);
  for (int i = 0; i < needed.count; i++) {
    const Tensor *t = needed.at[i];
    if (!t->constant) text_printf(&text, "%d %s%s\n", t->kind, type_name(t->type), shape_string(f->ctx, &t->shape));
  }
  return text_string(&text);
}

static void qdq_and_qoperator_give_one_graph(void **state) {
  Fixture *f = *state;
  const char *head = "g (uint8[1,1,4] x) => (y) <int8[1,1,2] w = {1, 2}, int32[1] b = {3}, float s = {0.5},"
                     "float s2 = {0.25}, uint8 z = {7}, int8 wz = {0}>";
  lower(f, format(f->ctx,
                  "%s { c = QLinearConv <pads = [1, 0]> (x, s, z, w, s, wz, s, z, b)"
                  "y = com.microsoft.QLinearAdd(c, s, z, c, s, z, s, z) }",
                  head));
  const char *operators = run_time_tensors(f);
  lower(f, format(f->ctx,
                  "%s { xr = DequantizeLinear(x, s, z)  wr = DequantizeLinear(w, s, wz)"
                  "br = DequantizeLinear(b, s2)  cr = Conv <pads = [1, 0]> (xr, wr, br)  c = QuantizeLinear(cr, s, z)"
                  "p = DequantizeLinear(c, s, z)  q = DequantizeLinear(c, s, z)  r = Add(p, q)"
                  "y = QuantizeLinear(r, s, z) }",
                  head));
  assert_string_equal(run_time_tensors(f), operators);
}

static void the_manual_ends_with_the_table(void **state) {
  Text table = {.ctx = ((Fixture *)*state)->ctx};
  list_operators(&table);
  char *end = NEW_ARRAY(table.ctx, char, (int64_t)table.length + 1);
  FILE *manual = fopen(MANUAL, "rb");
  assert_non_null(manual);
  assert_int_equal(fseek(manual, -(long)table.length, SEEK_END), 0);
  assert_int_equal(fread(end, 1, table.length, manual), table.length);
  fclose(manual);
  assert_string_equal(end, text_string(&table));
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
  const struct CMUnitTest tests[] = {
      TEST(dims_and_shapes_size_the_inputs),     TEST(a_fixed_input_leaves_the_graph_and_must_fit),
      TEST(cuts_leave_out_nodes_and_inputs),     TEST(a_declared_cut_needs_nothing_before_it),
      TEST(keep_fp32_reaches_into_a_function),   TEST(functions_may_not_nest_or_expand_without_bound),
      TEST(long_lists_of_operands_become_trees), TEST(qdq_and_qoperator_give_one_graph),
      TEST(the_manual_ends_with_the_table),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
