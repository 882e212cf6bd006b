#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "onnx/expect.h"
#include "toolchain/process.h"

static void behave(Context *ctx, void *how, Text *output) {
  if (!strcmp(how, "fail")) fail(ctx, "it failed by itself");
  if (!strcmp(how, "hang")) pause();
  if (!strcmp(how, "die") && fputs("last words\n", stderr)) (void)raise(SIGKILL);
  text_printf(output, "%s", (char *)how);
}

static void a_job_that_fails_dies_or_hangs_costs_only_itself(void **state) {
  Job jobs[] = {{.body = behave, .user = "fail"},
                {.body = behave, .user = "hang", .seconds = 1},
                {.body = behave, .user = "die"},
                {.body = behave, .user = "answer"}};
  run_jobs(*state, jobs, COUNT_OF(jobs), (Progress){0});
  assert_string_equal(jobs[0].failure, "it failed by itself");
  assert_non_null(strstr(jobs[1].failure, "ran out of time"));
  assert_non_null(strstr(jobs[2].failure, "last words"));
  assert_null(jobs[3].failure);
  assert_string_equal(text_string(&jobs[3].output), "answer");
}

static void run_missing_program(Context *ctx, void *user) {
  (void)run_program(ctx, (const char *[]){user, NULL}, "", 0);
}

static void passes_more_through_a_program_than_a_pipe_holds(void **state) {
  enum { SIZE = 1 << 20 };
  char *input = memset(allocate_block(*state, SIZE), 'x', SIZE);
  Text output = run_program(*state, (const char *[]){"/bin/cat", NULL}, input, SIZE);
  assert_int_equal(output.length, SIZE);
  assert_memory_equal(output.chars, input, SIZE);
  expect_failure(*state, run_missing_program, "./no such program", "No such file");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(a_job_that_fails_dies_or_hangs_costs_only_itself),
      TEST(passes_more_through_a_program_than_a_pipe_holds),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
