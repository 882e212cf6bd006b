/* A wrong refusal would stop an app on a sound driver, so no tolerance is taken on trust. The graph is evaluated twice,
 * the second time with every float rounded more coarsely than a device would, and an output is allowed several times
 * what that did to it. */
#include "target/answers.h"

#include "fuse/half_range.h"
#include "ir/counts.h"
#include "ir/eval.h"
#include "ir/rewrite.h"
#include "loader/answers.h"
#include "rewrite/byte_blocks.h"
#include "target/samples.h"
#include <float.h>
#include <math.h>

enum { SEED = 1 };
enum { COARSE_FLOAT_BITS = 17, COARSE_HALF_BITS = 10 }; /* of a significand, which in truth has 24 or 11 */
enum { HALF_MIN_EXP = -13 };                            /* as FLT_MIN_EXP: below it, digits are lost */
enum { MARGIN = 4 };

/* A test that allows more than this, of an output's size or of its elements, would pass nearly anything. */
#define LOOSEST_SHARE 0.75

/* One evaluation. */
typedef struct {
  const Graph *graph;
  const Answers *answers;
  int bits;      /* to which floats are rounded; 0 for not at all */
  float **found; /* for each test */
  bool met_nan;
  double peak;
} Run;

/* Equal values stay equal, and small whole numbers whole. */
static void round_floats(Type type, void *elements, int64_t count, int bits) {
  int least_exponent = bits == COARSE_HALF_BITS ? HALF_MIN_EXP : FLT_MIN_EXP;
  for (int64_t i = 0; i < count; i++) {
    double value = element_get(type, elements, i).f;
    int exponent = 0;
    (void)frexp(value, &exponent);
    int last_place = (int)max_i64(exponent, least_exponent) - bits;
    double rounded = ldexp(rint(ldexp(value, -last_place)), last_place);
    bool fits = fabs(rounded) <= (type == TYPE_F16 ? LARGEST_HALF : FLT_MAX);
    if (fits) element_set(type, elements, i, (Scalar){.f = rounded});
  }
}

static void survey_floats(Run *run, Type type, const void *elements, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    double magnitude = fabs(element_get(type, elements, i).f);
    run->met_nan |= isnan(magnitude) != 0;
    if (isfinite(magnitude) && magnitude > run->peak) run->peak = magnitude;
  }
}

static Tensor *output_of(const Graph *graph, const BundleSelfTest *test) {
  return graph->outputs.at[test->record.output].tensor;
}

static uint32_t public_type(const Tensor *t) { return (uint32_t)type_onnx_code(t->type); }

static void pick(const Run *run, const Tensor *t, const void *elements) {
  for (int i = 0; i < run->answers->tests.count; i++) {
    const BundleSelfTest *test = &run->answers->tests.at[i];
    if (output_of(run->graph, test) == t)
      gfbi_pick_answers(&test->record, public_type(t), (uint64_t)tensor_elements(t), elements, run->found[i]);
  }
}

static void visit(void *user, const Tensor *t, void *elements) {
  Run *run = user;
  if (type_is_float(t->type) && !t->constant) {
    if (run->bits)
      round_floats(t->type, elements, tensor_elements(t), run->bits);
    else
      survey_floats(run, t->type, elements, tensor_elements(t));
  }
  pick(run, t, elements);
}

static Run run_graph(const Graph *graph, const Answers *answers, int bits) {
  Context *ctx = graph->ctx;
  Run run = {graph, answers, bits, .found = NEW_ARRAY(ctx, float *, answers->tests.count)};
  Tensors outputs = {0};
  for (int i = 0; i < answers->tests.count; i++) {
    run.found[i] = NEW_ARRAY(ctx, float, answers->tests.at[i].record.answer_count);
    PUSH(ctx, outputs, output_of(graph, &answers->tests.at[i]));
  }
  evaluate_each(&outputs, visit, &run);
  for (int i = 0; i < outputs.count; i++)
    if (outputs.at[i]->data) pick(&run, outputs.at[i], outputs.at[i]->data); /* an input or a weight */
  return run;
}

static void make_up_inputs(Graph *graph, Answers *answers, uint32_t floats) {
  for (int i = 0; i < answers->tests.count; i++) answers->tests.at[i].record.floats = floats;
  answers->inputs = NEW_ARRAY(graph->ctx, const void *, graph->inputs.count);
  for (int i = 0; i < graph->inputs.count; i++) {
    Tensor *t = graph->inputs.at[i].tensor;
    void *data = allocate_block(graph->ctx, tensor_bytes(t));
    gfbi_make_up_input(&answers->tests.at[0].record, (uint32_t)i, public_type(t), (uint64_t)tensor_elements(t), data);
    t->data = answers->inputs[i] = data;
  }
}

/* What comes after a count is left out: rounding may change the count, and made-up inputs may pass its bound. */
static Answers list_tests(Graph *graph, AnswerOptions options) {
  Answers answers = {0};
  Tensors needed = graph_needed(graph, NULL, NULL);
  const int *levels = find_levels(graph, &needed);
  int64_t count = min_i64(graph->outputs.count, options.outputs);
  for (int64_t i = 0; i < count; i++) {
    int64_t output = i * graph->outputs.count / count;
    if (levels[graph->outputs.at[output].tensor->id]) {
      PUSH(graph->ctx, answers.unsteady, graph->outputs.at[output].name);
      continue;
    }
    int64_t elements = tensor_elements(graph->outputs.at[output].tensor);
    gfb_file_self_test record = {.shape = (uint32_t)options.shape_set,
                                 .seed = SEED,
                                 .output = (uint32_t)output,
                                 .answer_count = (uint32_t)min_i64(elements, options.answers)};
    if (elements) PUSH(graph->ctx, answers.tests, (BundleSelfTest){.record = record});
  }
  return answers;
}

/* ---- Tolerances ---- */

/* Over the finite ones. */
static double root_mean_square(const float *values, uint32_t count) {
  double total = 0;
  for (uint32_t i = 0; i < count; i++)
    if (isfinite(values[i])) total += (double)values[i] * values[i];
  return sqrt(total / count);
}

static bool computes_floats(const Graph *graph) {
  for (int i = 0; i < graph->tensors.count; i++) {
    const Tensor *t = graph->tensors.at[i];
    if (!t->constant && type_is_float(t->type)) return true;
  }
  return false;
}

/* Sets the test's tolerance, and returns whether the test is worth having. */
static bool set_tolerance(const Graph *graph, bool half, BundleSelfTest *test, const float *coarse) {
  enum { SWAPPED_PAIR = 2, ELEMENTS_A_TIE = 16 };
  if (!computes_floats(graph)) return true;
  const Tensor *output = output_of(graph, test);
  uint32_t count = test->record.answer_count;
  double error = gfbi_answers_error(public_type(output), coarse, test->answers, count);
  if (!gfbi_is_magnitude(public_type(output))) {
    test->record.tolerance = (float)(MARGIN * error + 1.0 / ELEMENTS_A_TIE + (double)SWAPPED_PAIR / count);
    return test->record.tolerance <= LOOSEST_SHARE;
  }
  double size = root_mean_square(test->answers, count);
  double least = type_is_byte(output->type) ? 1 : drift_tolerance(graph, half) * size;
  test->record.tolerance = (float)fmax(MARGIN * sqrt(error), least);
  return test->record.tolerance < LOOSEST_SHARE * size;
}

static bool has_halves(const Graph *graph) {
  for (int i = 0; i < graph->tensors.count; i++)
    if (graph->tensors.at[i]->type == TYPE_F16) return true;
  return false;
}

Answers find_answers(Graph *graph, AnswerOptions options) {
  Answers answers = list_tests(graph, options);
  if (!answers.tests.count) return answers;
  make_up_inputs(graph, &answers, GFB_FILE_FLOATS_SIGNED);
  Run exact = run_graph(graph, &answers, 0);
  if (exact.met_nan) { /* as from the root or the logarithm of an input */
    make_up_inputs(graph, &answers, GFB_FILE_FLOATS_POSITIVE);
    exact = run_graph(graph, &answers, 0);
  }
  answers.peak = exact.peak;
  if (options.rounding) round_to_byte_blocks(graph, options.rounding); /* the same answers serve all targets */
  Run coarse = run_graph(graph, &answers, options.half || has_halves(graph) ? COARSE_HALF_BITS : COARSE_FLOAT_BITS);

  int kept = 0;
  for (int i = 0; i < answers.tests.count; i++) {
    BundleSelfTest test = {answers.tests.at[i].record, exact.found[i]};
    if (set_tolerance(graph, options.half, &test, coarse.found[i]))
      answers.tests.at[kept++] = test;
    else
      PUSH(graph->ctx, answers.unsteady, graph->outputs.at[test.record.output].name);
  }
  answers.tests.count = kept;
  return answers;
}
