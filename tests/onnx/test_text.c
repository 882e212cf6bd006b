#include <math.h>

#include "expect.h"
#include "onnx/model.h"

#define HEAD "<opset_import: [\"\" : 17]>\n"
#define GRAPH(nodes) HEAD "g (float[2] x) => (float[2] y) {" nodes "}"
#define CONSTANT(tensor) GRAPH("y = Constant <value = " tensor "> ()")

static void parse(Context *ctx, void *text) { (void)onnx_parse_text(ctx, "m.onnxtxt", text, strlen(text)); }

static const OnnxModel *every_form(void **state) { return onnx_read_model(*state, MODELS "/every_form.onnxtxt"); }

static void reads_the_header_and_types(void **state) {
  const OnnxModel *model = every_form(state);
  const OnnxValue *inputs = model->graph.inputs.at;
  assert_int_equal(model->ir_version, 10);
  assert_string_equal(model->opsets.at[0].domain, "");
  assert_int_equal(model->opsets.at[0].version, 21);
  assert_string_equal(model->metadata.at[0].value, "cat, \"dog\"");
  assert_string_equal(inputs[0].dims.at[0].name, "N");
  assert_int_equal(inputs[0].dims.at[1].size, 3);
  assert_int_equal(inputs[0].dims.at[2].size, -1);
  assert_true(inputs[1].has_shape && !inputs[1].dims.count);
  assert_string_equal(inputs[2].name, "any rank");
  assert_false(inputs[2].has_shape);
  assert_int_equal(inputs[3].kind, ONNX_VALUE_SEQUENCE);
  assert_int_equal(model->graph.outputs.at[1].kind, ONNX_VALUE_UNTYPED);
  assert_int_equal(model->graph.value_infos.count, 1);
}

static void reads_constants(void **state) {
  const OnnxTensor *t = every_form(state)->graph.initializers.at;
  assert_memory_equal(t[0].data, "\x80\x7f", 2);
  assert_memory_equal(t[1].data, "\x00\x3c\x00\xc0", 4);
  assert_memory_equal(t[2].data, "\x00\x38\x00\x40", 4);
  assert_int_equal(t[3].bytes, 2);
  assert_memory_equal(t[3].data, "\x21\x03", 2);
  assert_true(*(const uint64_t *)t[4].data == UINT64_MAX);
  const float *odd = t[5].data;
  assert_true(odd[0] == -INFINITY && isnan(odd[1]) && odd[2] == 1e-3F && odd[3] == 0.5F);
}

static void sorts_nodes_by_what_subgraphs_read_too(void **state) {
  const OnnxNode *nodes = every_form(state)->graph.nodes.at;
  assert_string_equal(nodes[0].op, "Constant");
  assert_string_equal(nodes[1].name, "the clip");
  assert_string_equal(nodes[1].inputs.at[1], "");
  assert_string_equal(nodes[2].attrs.at[0].graph->nodes.at[0].op, "Identity");
}

static void reads_attributes_and_functions(void **state) {
  const OnnxModel *model = every_form(state);
  const OnnxNode *call = &model->graph.nodes.at[3];
  const OnnxAttr *attrs = call->attrs.at;
  assert_string_equal(format(*state, "%s %s %s", call->domain, call->op, call->overload), "local.lib Twice fast");
  assert_true(attrs[0].kind == ONNX_ATTR_FLOAT && attrs[0].f == 2);
  assert_true(attrs[1].kind == ONNX_ATTR_INTS && !attrs[1].ints.count);
  assert_true(attrs[2].kind == ONNX_ATTR_FLOATS && attrs[2].floats.at[0] == 1 && attrs[2].floats.at[1] == 2.5F);
  assert_string_equal(attrs[3].strings.at[1], "b");
  const OnnxFunction *function = model->functions.at;
  assert_int_equal(function->defaults.count, 1);
  assert_int_equal(function->defaults.at[0].i, 2);
  assert_string_equal(function->body.nodes.at[0].attrs.at[0].ref, "by");
}

static void points_at_the_fault_however_the_file_was_saved(void **state) {
  const char *message = "m.onnxtxt:3:19: node 'y' (Add) uses the undefined tensor 'z'\n"
                        "   [\"\"] y = Add(x , z) # \xc3\xa9\n"
                        "                    ^";
  const char *ends[] = {"\n", "\r\n", "\r"};
  for (int i = 0; i < COUNT_OF(ends); i++) {
    const char *text = format(
        *state, "\xef\xbb\xbf<opset_import: [\"\" : 17]>%sg\xc2\xa0(x) => (y) {%s\t[\"\"] y = Add(x , z) # \xc3\xa9%s}",
        ends[i], ends[i], ends[i]);
    expect_failure(*state, parse, text, message);
  }
}

static void names_each_fault(void **state) {
  static const char *const cases[][2] = {
      {"", "the file is empty"},
      {"\xff\xfe<", "UTF-16"},
      {"g (x) => (x) {}", "imports no opset"},
      {"<opset: 3>", "1:2: expected a key"},
      {HEAD "g (float32[2] x) => (x) {}", "2:4: expected a type"},
      {HEAD "g (x) => (y) { y = Neg(x)", "but the file ends"},
      {HEAD "g (x, x) => (x) {}", "2:7: tensor 'x' is defined twice"},
      {GRAPH(""), "undefined tensor 'y'"},
      {GRAPH("y = Neg(x) y = Abs(x)"), "tensor 'y' is defined twice"},
      {GRAPH("y = Add(x, z) z = Neg(y)"), "has a cycle"},
      {GRAPH("y = If <then_branch = b () => (y) {}> (x)"), "has a cycle"},
      {GRAPH("y = Elu <alpha = 1.0, alpha = 2.0> (x)"), "'alpha' is given twice"},
      {GRAPH("y = Elu <alpha = @a> (x)"), "outside a function"},
      {GRAPH("y = Elu <alpha: int = 1.5> (x)"), "not of the kind stated"},
      {GRAPH("y = Elu <alpha = 1.5.2> (x)"), "expected a number"},
      {GRAPH("y = Pad <mode = \"edge> (x)"), "no closing quote"},
      {GRAPH("y = Pad <mode = \xe2\x80\x9c"
             "edge> (x)"),
       "plain double quotes"},
      {GRAPH("y = Squeeze <axes = []> (x)"), "needs its kind"},
      {CONSTANT("float[2] {1}"), "float[2] needs 2 values, but has 1"},
      {CONSTANT("float[1000000, 1000000] {1}"), "needs 1000000000000 values"},
      {CONSTANT("float[9999999, 9999999, 0] {}"), "past the limit"},
      {CONSTANT("float[1,1,1,1,1,1,1,1,1,1,1,1,1] {1}"), "13 axes"},
      {CONSTANT("float[N] {1}"), "a shape in numbers"},
      {CONSTANT("float {1e39}"), "out of its type's range"},
      {CONSTANT("int64 {9223372036854775808}"), "out of its type's range"},
      {CONSTANT("int8 {128}"), "is no int8"},
      {CONSTANT("uint8 {-1}"), "is no uint8"},
      {CONSTANT("int32 {1.5}"), "expected an integer"},
  };
  for (int i = 0; i < COUNT_OF(cases); i++) expect_failure(*state, parse, cases[i][0], cases[i][1]);
}

static void limits_nesting(void **state) {
  const char *openings[] = {"g () => () { = If <b = ", "seq("};
  for (int i = 0; i < COUNT_OF(openings); i++) {
    Text text = {.ctx = *state};
    text_printf(&text, HEAD "%s", i ? "g (" : "");
    for (int k = 0; k < 100000; k++) text_printf(&text, "%s", openings[i]);
    expect_failure(*state, parse, text_string(&text), "deeper than the limit of 32");
  }
}

static void sorts_a_long_chain_written_backwards(void **state) {
  enum { LENGTH = 100000 };
  Text text = {.ctx = *state};
  text_printf(&text, HEAD "g (t0) => (t%d) {", LENGTH);
  for (int i = LENGTH; i > 0; i--) text_printf(&text, "t%d = Neg(t%d)\n", i, i - 1);
  text_printf(&text, "}");
  const OnnxModel *model = onnx_parse_text(*state, "chain", text.chars, text.length);
  for (int i = 0; i < LENGTH; i++) assert_string_equal(model->graph.nodes.at[i].inputs.at[0], format(*state, "t%d", i));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(reads_the_header_and_types),
      TEST(reads_constants),
      TEST(sorts_nodes_by_what_subgraphs_read_too),
      TEST(reads_attributes_and_functions),
      TEST(points_at_the_fault_however_the_file_was_saved),
      TEST(names_each_fault),
      TEST(limits_nesting),
      TEST(sorts_a_long_chain_written_backwards),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
