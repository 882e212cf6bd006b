#include "onnx/expect.h"
#include "tune/tuning_file.h"

static void parse(Context *ctx, void *text) { (void)tuning_parse(ctx, "t", text, strlen(text)); }

static void rewrites(Context *ctx, const char *text, const char *expected) {
  Tuning tuning = tuning_parse(ctx, "t", text, strlen(text));
  Text out = {.ctx = ctx};
  tuning_print(&out, &tuning);
  assert_string_equal(text_string(&out), expected);
}

static void reads_the_same_however_it_was_saved(void **state) {
  const char *plain = "gpufuse-tuning 1\na normal map\nb partial gemm m=1 batch_modifier=-2\n";
  rewrites(*state, plain, plain);
  rewrites(*state, "\xef\xbb\xbfgpufuse-tuning 1\r\nb partial gemm m=1 batch_modifier=-2\r\n\r\na normal map", plain);
  rewrites(*state, "# mine\n gpufuse-tuning\t1 \ra  normal\tmap # why\nb partial gemm batch_modifier=-2 m=1\n", plain);
  rewrites(*state, "", "gpufuse-tuning 1\n");
}

static void keeps_the_batch_modifier_from_the_planner(void **state) {
  const char *text = "gpufuse-tuning 1\nb rapid gemm m=1 batch_modifier=-2";
  Tuning tuning = tuning_parse(*state, "t", text, strlen(text));
  assert_string_equal(map_get_string(&tuning.settings, "b"), "gemm m=1");
  assert_int_equal(tuning_find(&tuning, "b")->batch_modifier, -2);
}

static void keeps_only_the_comment_that_counts_tried_candidates(void **state) {
  rewrites(
      *state,
      "gpufuse-tuning 1\n#tried=1\na partial map m=1 #tried=5 so far\nb rapid map #tried=-1\nc rapid map # tried=3\n"
      "d partial #tried=2\n",
      "gpufuse-tuning 1\na partial map m=1 #tried=5\nb rapid map\nc rapid map\n");
}

static void skips_only_the_bad_lines(void **state) {
  rewrites(*state,
           "gpufuse-tuning 1\n<<<<<<< HEAD\na rapid map\n=======\na normal gemm\nb quick map\nc rapid m\x01p\n"
           "d rapid map batch_modifier=99\ne exhaustive map\n",
           "gpufuse-tuning 1\na rapid map\ne exhaustive map\n");
}

static void refuses_another_kind_of_file_and_a_later_version(void **state) {
  expect_failure(*state, parse, "a rapid map\n", "not a tuning file");
  expect_failure(*state, parse, "gpufuse-tuning 2\n", "has version 2");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(reads_the_same_however_it_was_saved),
      TEST(keeps_the_batch_modifier_from_the_planner),
      TEST(keeps_only_the_comment_that_counts_tried_candidates),
      TEST(skips_only_the_bad_lines),
      TEST(refuses_another_kind_of_file_and_a_later_version),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
