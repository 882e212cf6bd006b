/* Names from a model stay text. */
#include "driver/reports.h"
#include "onnx/expect.h"

#define AWKWARD "a\"*/\\\n\x1b?&\xc2\x9b\xc3\xa9"

static void holds(const Text *text, const char *part) {
  if (!strstr(text_string(text), part)) assert_string_equal(text_string(text), part);
}

static void in_the_header(void **state) {
  BundlePort inputs[] = {{AWKWARD, TYPE_F16, SHAPE(2, 3)}, {"A", TYPE_I64, {0}}, {"...", TYPE_BOOL, SHAPE(0)}};
  BundleShapeSet set = {.label = "", .inputs = {inputs, COUNT_OF(inputs), 0}};
  Text out = {.ctx = *state};
  print_header(&out, &(Bundle){.shape_sets = {&set, 1, 0}}, "a.b/3d net.gfb");
  holds(&out, "#define BUNDLE_3D_NET_INPUT_A_NAME \"a\\\"*/\\\\\\012\\033\\?&\\302\\233\\303\\251\"\n");
  holds(&out, "_INPUT_A_SHAPE {2, 3}\n");
  holds(&out, "_INPUT_A_SIZE 12 ");
  holds(&out, "_INPUT_A_1_SIZE 8 ");
  holds(&out, "_INPUT_2_SIZE 0 ");
}

static void in_the_explanation_and_the_drawing(void **state) {
  Buffer buffer = {.kind = BUFFER_INPUT, .name = AWKWARD}, *buffers[] = {&buffer};
  Plan plan = {.buffers = {buffers, 1, 0}};
  Text explanation = {.ctx = *state}, drawing = {.ctx = *state};
  print_explanation(&explanation, &plan, "");
  holds(&explanation, "%0 a\"*/\\\\x0a\\x1b?&\\xc2\\x9b\xc3\xa9:");
  print_drawing(&drawing, &plan, "");
  holds(&drawing, "label=\"a\\\"*/\\\\\\\\x0a\\\\x1b?&amp;\\\\xc2\\\\x9b\xc3\xa9\\n");
}

static void in_the_depfile(void **state) {
  const char *sources[] = {"my net.onnx", "$(x)#1", "a\nb: c", "w; b"};
  Text out = {.ctx = *state};
  print_depfile(&out, "out dir/n.gfb", (OnnxNames){sources, COUNT_OF(sources), 0});
  assert_string_equal(text_string(&out), "out\\ dir/n.gfb: \\\n  my\\ net.onnx \\\n  $$(x)\\#1\n");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(in_the_header),
      TEST(in_the_explanation_and_the_drawing),
      TEST(in_the_depfile),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
