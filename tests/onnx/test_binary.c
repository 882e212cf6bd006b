/* Messages are put together by hand, with the field numbers of ONNX's specification. */
#include "expect.h"
#include "onnx/model.h"

enum { FLOAT = 1, UINT8 = 2, INT16 = 5, INT64 = 7, BOOL = 9, UINT32 = 12, INT4 = 22, FLOAT6 = 27 };
enum { DIMS = 1, DATA_TYPE = 2, FLOAT_DATA = 4, INT32_DATA = 5, INT64_DATA = 7, NAME = 8, RAW = 9, UINT64_DATA = 11 };

static void varint(Text *out, uint64_t value) {
  do text_append(out, &(char){(char)((value & 127) | (value > 127 ? 128 : 0))}, 1);
  while (value >>= 7);
}

/* Each appends a field to a message and returns it. */
static Text number(Text out, unsigned field, int64_t value) {
  varint(&out, field << 3);
  varint(&out, (uint64_t)value);
  return out;
}

static Text bytes(Text out, unsigned field, const void *data, size_t size) {
  varint(&out, field << 3 | 2);
  varint(&out, size);
  text_append(&out, data, size);
  return out;
}

static Text string(Text out, unsigned field, const char *text) { return bytes(out, field, text, strlen(text)); }
static Text nested(Text out, unsigned field, Text inner) { return bytes(out, field, inner.chars, inner.length); }
static Text empty(Context *ctx) { return (Text){.ctx = ctx}; }

static Text vector(Context *ctx, int type, int64_t length) {
  return string(number(number(empty(ctx), DIMS, length), DATA_TYPE, type), NAME, "w");
}

static Text model_of(Text graph) {
  return nested(nested(number(empty(graph.ctx), 1, 8), 7, graph), 8, number(empty(graph.ctx), 2, 17));
}

static Text holding(Text tensor) { return model_of(nested(empty(tensor.ctx), 5, tensor)); }
static OnnxModel *parsed(Text model) {
  return onnx_parse_binary(model.ctx, "m.onnx", text_string(&model), model.length);
}

static void parse(Context *ctx, void *model) {
  (void)ctx;
  (void)parsed(*(Text *)model);
}

static void refused(Text model, const char *part) { expect_failure(model.ctx, parse, &model, part); }

static void gives(Text model, const void *expected, size_t size) {
  const OnnxTensor *t = parsed(model)->graph.initializers.at;
  assert_int_equal(t->bytes, size);
  assert_memory_equal(t->data, expected, size);
}

static void reads_each_spelling_of_a_tensor(void **state) {
  Context *ctx = *state;
  const float floats[] = {1.5F, -2};
  gives(holding(bytes(vector(ctx, FLOAT, 2), RAW, floats, 8)), floats, 8);
  gives(holding(bytes(vector(ctx, FLOAT, 2), FLOAT_DATA, floats, 8)), floats, 8);
  gives(holding(number(vector(ctx, INT64, 1), INT64_DATA, -3)), &(int64_t){-3}, 8);
  gives(holding(number(vector(ctx, INT16, 1), INT32_DATA, -3)), &(int16_t){-3}, 2);
  gives(holding(number(vector(ctx, UINT32, 1), UINT64_DATA, UINT32_MAX)), "\xff\xff\xff\xff", 4);
  gives(holding(bytes(vector(ctx, BOOL, 2), RAW, "\0\7", 2)), "\0\1", 2);
  gives(holding(number(number(vector(ctx, INT4, 3), INT32_DATA, 0xf1), INT32_DATA, 2)), "\xf1\x02", 2);
  gives(holding(number(number(vector(ctx, FLOAT6, 2), INT32_DATA, 1), INT32_DATA, 63)), "\xc1\x0f", 2);
  gives(holding(vector(ctx, FLOAT, 0)), "", 0);
}

static void refuses_a_tensor_that_breaks_its_declaration(void **state) {
  Context *ctx = *state;
  refused(holding(bytes(vector(ctx, FLOAT, 2), RAW, "1234", 4)), "'w' is float[2] and needs 8 bytes, but has 4");
  refused(holding(vector(ctx, UINT8, (int64_t)1 << 39)), "values, but has 0");
  refused(holding(number(vector(ctx, UINT8, 1), INT32_DATA, 256)), "256, which is no uint8");
  refused(holding(vector(ctx, FLOAT, -1)), "negative dimension");
  refused(holding(vector(ctx, 99, 1)), "unknown element type 99");
  refused(holding(bytes(vector(ctx, FLOAT, 0), NAME, "a\0b", 3)), "zero byte");
}

static Text sparse_at(Context *ctx, int64_t position) {
  Text values = bytes(vector(ctx, UINT8, 1), RAW, "\7", 1),
       indices = number(vector(ctx, INT64, 1), INT64_DATA, position);
  return model_of(nested(empty(ctx), 15, number(nested(nested(empty(ctx), 1, values), 2, indices), 3, 4)));
}

static void makes_a_sparse_tensor_dense(void **state) {
  gives(sparse_at(*state, 2), "\0\0\7\0", 4);
  refused(sparse_at(*state, 4), "outside its shape");
}

static Text graph_with_attribute(Text attribute) {
  Context *ctx = attribute.ctx;
  return nested(empty(ctx), 1, nested(string(empty(ctx), 4, "If"), 5, string(attribute, 1, "a")));
}

static void infers_the_kind_of_an_early_attribute(void **state) {
  const OnnxAttr *attr = parsed(model_of(graph_with_attribute(number(empty(*state), 8, 5))))->graph.nodes.at->attrs.at;
  assert_int_equal(attr->kind, ONNX_ATTR_INTS);
  assert_int_equal(attr->ints.at[0], 5);
}

enum { LARGE = 1 << 18 };

static const char *large_bytes(Context *ctx) {
  char *data = allocate_block(ctx, LARGE);
  for (int i = 0; i < LARGE; i++) data[i] = (char)(i % 101);
  return data;
}

static void reads_a_large_tensor_wherever_it_lies(void **state) {
  Context *ctx = *state;
  const char *data = large_bytes(ctx);
  gives(holding(bytes(vector(ctx, FLOAT, LARGE / 4), RAW, data, LARGE)), data, LARGE);
  gives(holding(bytes(vector(ctx, FLOAT, LARGE / 4), FLOAT_DATA, data, LARGE)), data, LARGE);
  Text halves = bytes(vector(ctx, FLOAT, LARGE / 4), FLOAT_DATA, data, LARGE / 2);
  gives(holding(bytes(halves, FLOAT_DATA, data + LARGE / 2, LARGE / 2)), data, LARGE);
  const char *truths = parsed(holding(bytes(vector(ctx, BOOL, LARGE), RAW, data, LARGE)))->graph.initializers.at->data;
  assert_memory_equal(truths, "\0\1\1", 3);

  Text inner = graph_with_attribute(nested(empty(ctx), 5, bytes(vector(ctx, UINT8, LARGE), RAW, data, LARGE)));
  const OnnxGraph *branch =
      parsed(model_of(graph_with_attribute(nested(empty(ctx), 6, inner))))->graph.nodes.at->attrs.at->graph;
  assert_memory_equal(branch->nodes.at->attrs.at->tensor->data, data, LARGE);
}

static void refuses_a_large_tensor_that_is_damaged(void **state) {
  enum { START = 1000, LENGTH = 1001 }; /* the reader's own fields */
  Context *ctx = *state;
  refused(holding(bytes(vector(ctx, FLOAT, LARGE), RAW, large_bytes(ctx), LARGE)),
          "needs 1048576 bytes, but has 262144");
  refused(holding(number(number(vector(ctx, UINT8, LARGE), START, 4), LENGTH, LARGE)), "'w' is damaged");
  Text model = holding(bytes(vector(ctx, UINT8, LARGE), RAW, large_bytes(ctx), LARGE));
  model.length -= LARGE / 4;
  refused(model, "truncated");
}

static void limits_nesting(void **state) {
  Text graph = empty(*state);
  for (int depth = 1; depth < ONNX_MAX_NESTING; depth++) graph = graph_with_attribute(nested(empty(*state), 6, graph));
  assert_non_null(parsed(model_of(graph))->graph.nodes.at->attrs.at->graph);
  refused(model_of(graph_with_attribute(nested(empty(*state), 6, graph))), "deeper than the limit");
}

static void refuses_every_truncation(void **state) {
  Text model = holding(bytes(vector(*state, FLOAT, 1), RAW, "1234", 4));
  while (--model.length) refused(model, "truncated");
  refused(model, "empty");
}

static void says_what_a_wrong_file_is(void **state) {
  static const char *const cases[][2] = {{"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
                                         {"PK\3\4", "zip archive"},
                                         {"<ir_version: 8>", ".onnxtxt"}};
  for (int i = 0; i < COUNT_OF(cases); i++) {
    Text file = empty(*state);
    text_printf(&file, "%s", cases[i][0]);
    refused(file, cases[i][1]);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(reads_each_spelling_of_a_tensor),
      TEST(refuses_a_tensor_that_breaks_its_declaration),
      TEST(reads_a_large_tensor_wherever_it_lies),
      TEST(refuses_a_large_tensor_that_is_damaged),
      TEST(makes_a_sparse_tensor_dense),
      TEST(infers_the_kind_of_an_early_attribute),
      TEST(limits_nesting),
      TEST(refuses_every_truncation),
      TEST(says_what_a_wrong_file_is),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
