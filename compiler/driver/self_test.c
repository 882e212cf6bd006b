/* --self-test: shares a fixed number of answers among the outputs of the sets of shapes. */
#include "driver/compilation.h"
#include "fuse/half_range.h"
#include "rewrite/byte_blocks.h"
#include "target/answers.h"

enum { MOST_BYTES = 15000 }; /* so that with the sections' own entries it adds under 16 KB */
enum { MOST_TESTS = 112, MOST_ANSWERS = 3072, MOST_ANSWERS_AN_OUTPUT = 1024 };
_Static_assert(MOST_TESTS * sizeof(gfb_file_self_test) + MOST_ANSWERS * sizeof(float) <= MOST_BYTES, "it stays small");

static void test_set(Compilation *c, AnswerOptions options) {
  ShapeSet *set = &c->sets.at[options.shape_set];
  Graph *graph = lower_at_sizes(c, set, NULL);
  for (int i = 0; i < c->targets.count; i++)
    if (rounds_to_byte_blocks(graph, &c->targets.at[i].machine)) options.rounding = &c->targets.at[i].machine;
  Answers answers = find_answers(graph, options);
  for (int i = 0; i < answers.unsteady.count; i++)
    warn(c->ctx, "the self-test leaves out the output '%s'%s%s, where it could not tell rounding from a fault",
         answers.unsteady.at[i], *set->label ? " at " : "", set->label);
  for (int i = 0; i < answers.tests.count; i++) PUSH(c->ctx, c->bundle.self_tests, answers.tests.at[i]);

  /* An overflow would be blamed on the driver. */
  if (options.half && answers.tests.count && nears_half_limit(answers.peak))
    fit_half_ranges_to(c, set, NULL, answers.inputs, "the self-test's input");
}

void add_self_test(Compilation *c) {
  if (!c->options->self_test) return;
  int all_outputs = 0;
  for (int i = 0; i < c->sets.count; i++)
    all_outputs = (int)max_i64(all_outputs, c->sets.at[i].unplanned->outputs.count);
  int outputs = (int)min_i64(max_i64(all_outputs, 1), MOST_TESTS);
  int sets = (int)min_i64(c->sets.count, MOST_TESTS / outputs);
  if (outputs < all_outputs || sets < c->sets.count)
    warn(c->ctx, "the self-test has room for %d of the %d outputs, in %d of the %d sets of shapes", outputs,
         all_outputs, sets, c->sets.count);

  AnswerOptions options = {.half = c->options->half, .outputs = outputs};
  options.answers = (int)min_i64(MOST_ANSWERS / (sets * outputs), MOST_ANSWERS_AN_OUTPUT);
  for (int i = 0; i < sets; i++) {
    options.shape_set = i * c->sets.count / sets;
    test_set(c, options);
  }
}
