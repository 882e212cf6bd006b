/* The generator against its published answers, and the random operators' draws against their distributions. Each bound
 * is about five standard errors. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#undef fail /* the compiler has its own */

#include "ir/eval.h"
#include "ops/lower.h"
#include "ops/random.h"

enum { DRAWS = 40000 };
static const double NOISE = 0.025; /* five over the root of DRAWS */

#define assert_near(value, expected, bound) assert_true(fabs((value) - (expected)) <= (bound))

static int set_up(void **state) {
  *state = context_create();
  return 0;
}

static int tear_down(void **state) {
  context_destroy(*state);
  return 0;
}

static Graph *lowered(Context *ctx, const char *graph) {
  const char *text = format(ctx, "<opset_import: [\"\" : 21]> %s", graph);
  return lower_model(ctx, onnx_parse_text(ctx, "test", text, strlen(text)), &(LowerOptions){0});
}

static double *draws(const Graph *graph, int output) {
  Tensor *t = graph->outputs.at[output].tensor;
  assert_false(t->constant);
  assert_int_equal(tensor_elements(t), DRAWS);
  double *values = NEW_ARRAY(graph->ctx, double, DRAWS);
  for (int i = 0; i < DRAWS; i++) {
    Scalar value = element_get(t->type, evaluate(t), i);
    values[i] = type_is_float(t->type) ? value.f : (double)value.i;
  }
  return values;
}

static double moment(const double *x, double mean, double scale, int power) {
  double sum = 0;
  for (int i = 0; i < DRAWS; i++) sum += pow((x[i] - mean) / scale, power);
  return sum / DRAWS;
}

static double share_of(const double *x, double value) {
  int count = 0;
  for (int i = 0; i < DRAWS; i++) count += x[i] == value;
  return (double)count / DRAWS;
}

/* Of standard normal draws, where b is `lag` places ahead. */
static double correlation(const double *a, const double *b, int lag) {
  double sum = 0;
  for (int i = 0; i < DRAWS; i++) sum += a[i] * b[(i + lag) % DRAWS];
  return sum / DRAWS;
}

static Words words(Graph *graph, uint32_t low, uint32_t high) {
  return (Words){ex_number(graph, TYPE_I32, (int32_t)low), ex_number(graph, TYPE_I32, (int32_t)high)};
}

static void the_generator_is_threefry(void **state) {
  Graph *graph = graph_create(*state);
  Words bits = threefry(words(graph, 0x13198a2e, 0x03707344), words(graph, 0x243f6a88, 0x85a308d3));
  assert_int_equal((uint32_t)bits.low->value.i, 0xc4923a9c);
  assert_int_equal((uint32_t)bits.high->value.i, 0x483df7a0);
}

static void normal_draws_have_their_moments(void **state) {
  Graph *graph = lowered(*state, "g () => (y, z) { y = RandomNormal <shape = [200, 200], mean = 3.0, scale = 2.0> ()"
                                 "z = RandomNormalLike <mean = 3.0, scale = 2.0, dtype = 11> (y) }");
  for (int i = 0; i < 2; i++) {
    const double *x = draws(graph, i);
    assert_near(moment(x, 3, 2, 1), 0, NOISE);
    assert_near(moment(x, 3, 2, 2), 1, 1.5 * NOISE);
    assert_near(moment(x, 3, 2, 4), 3, 10 * NOISE);
  }
}

static void uniform_draws_fill_their_range_and_stay_below_its_end(void **state) {
  Graph *graph = lowered(*state, "g () => (x, y, z) { x = RandomUniform <shape = [40000], low = -3.0, high = -1.0> ()"
                                 "y = RandomUniformLike <low = -3.0, high = -1.0, dtype = 10> (x)"
                                 "z = RandomUniformLike <low = -3.0, high = -1.0, dtype = 11> (x) }");
  for (int i = 0; i < 3; i++) {
    const double *x = draws(graph, i);
    assert_near(moment(x, -2, 1, 1), 0, 0.6 * NOISE);
    assert_near(moment(x, -2, 1, 2), 1.0 / 3, 0.3 * NOISE);
    for (int k = 0; k < DRAWS; k++) assert_true(x[k] >= -3 && x[k] < -1);
  }
}

static void nodes_elements_and_runs_are_independent(void **state) {
  const char *text = "g () => (a, b) { [same] a = RandomNormal <shape = [40000], seed = 1.0> ()"
                     "[same] b = RandomNormal <shape = [40000], seed = 1.0> () }";
  Graph *first = lowered(*state, text), *second = lowered(*state, text);
  second->random_key->data = (const int32_t[]){1, 0};
  const double *a = draws(first, 0), *b = draws(first, 1), *next = draws(second, 0);
  for (int lag = 0; lag < 3; lag++) {
    assert_near(correlation(a, a, lag), !lag, 1.5 * NOISE);
    assert_near(correlation(a, b, lag), 0, NOISE);
    assert_near(correlation(a, next, lag), 0, NOISE);
  }
}

static void each_turn_of_a_loop_draws_afresh(void **state) {
  Graph *graph =
      lowered(*state, "g () => (all) <int64 turns = {4}> { all = Loop <body = b (int64 i, bool go) => (on, row)"
                      "{ on = Identity(go) row = RandomNormal <shape = [10000]> () }> (turns, \"\") }");
  const double *all = draws(graph, 0);
  assert_near(correlation(all, all, 0), 1, 1.5 * NOISE);
  assert_near(correlation(all, all, DRAWS / 4), 0, NOISE);
}

static void choices_have_their_chances(void **state) {
  Graph *graph = lowered(*state, "g () => (hit, class) <int64[1] n = {40000}, float p = {0.2},"
                                 "float[1,5] odds = {0, 1, 0, 3, 0}> { each = Expand(p, n) hit = Bernoulli(each)"
                                 "logits = Log(odds) class = Multinomial <sample_size = 40000> (logits) }");
  const double *hit = draws(graph, 0), *class = draws(graph, 1);
  assert_near(share_of(hit, 1), 0.2, NOISE / 2);
  assert_near(share_of(class, 1), 0.25, NOISE / 2);
  assert_near(share_of(class, 1) + share_of(class, 3), 1, 1e-6);
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
  const struct CMUnitTest tests[] = {TEST(the_generator_is_threefry),
                                     TEST(normal_draws_have_their_moments),
                                     TEST(uniform_draws_fill_their_range_and_stay_below_its_end),
                                     TEST(nodes_elements_and_runs_are_independent),
                                     TEST(each_turn_of_a_loop_draws_afresh),
                                     TEST(choices_have_their_chances)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
