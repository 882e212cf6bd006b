/* The tuner on the default device, through planners that spoil their candidates. A spoiled one does less work, so it
 * would win if it were let through. */
#include <math.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "onnx/expect.h"
#include "target/samples.h"
#include "tune/confirm.h"

typedef enum { WRONG_ANSWER, CRASH, INTERRUPT } Fault;

typedef struct {
  Fault fault;
  pid_t tuner;
} Saboteur;

static Graph *product(Context *ctx) {
  enum { SIZE = 192 };
  Graph *graph = graph_create(ctx);
  Shape square = SHAPE(SIZE, SIZE);
  Tensor *a = tensor_input(graph, "a", TYPE_F32, square);
  Tensor *b = tensor_data(graph, TYPE_F32, square, random_elements(ctx, TYPE_F32, SIZE * SIZE, 7));
  Expr m = ex_var(graph, 0, SIZE), n = ex_var(graph, 1, SIZE), k = ex_var(graph, 2, SIZE);
  graph_output(
      graph, "c",
      tensor_contract(TYPE_F32, square, SHAPE(SIZE), ex_load(a, (Coords){2, {m, k}}), ex_load(b, (Coords){2, {k, n}})));
  return graph;
}

static Plan *plan_and_spoil(Context *ctx, const void *user, const PlanOptions *options) {
  const Saboteur *saboteur = user;
  Plan *plan = plan_graph(product(ctx), options);
  Unit *unit = plan->units.at[plan->units.count - 1];
  unit->candidates.count = (int)min_i64(unit->candidates.count, 2); /* each takes seconds to build */
  if (!options->settings) return plan;
  StoredWeight *weight = options->weights->stored.at;
  switch (saboteur->fault) {
  case WRONG_ANSWER:
    unit->groups = ceil_div(unit->groups, 8);
    weight->data = allocate_block(ctx, weight->bytes);
    break;
  case CRASH: weight->data = (const void *)8; break; // NOLINT(performance-no-int-to-ptr)
  case INTERRUPT: kill(saboteur->tuner, SIGINT); pause();
  }
  return plan;
}

static void keeps_the_default(Context *ctx, Fault fault, Effort recorded) {
  (void)signal(SIGINT, SIG_DFL);
  (void)signal(SIGSEGV, SIG_DFL); /* cmocka would catch it, in the child too */
  Host host = host_with_device(ctx, (DeviceAddress){0});
  Target target = target_named(ctx, &host, "native");
  const Plan *plain =
      plan_graph(product(ctx), &(PlanOptions){.machine = target.machine, .weights = NEW(ctx, Weights), .tuning = true});
  const Unit *unit = plain->units.at[plain->units.count - 1];
  assert_true(unit->candidates.count > 0);

  Tuning tuning = {0};
  bool whole =
      tune(ctx, &target, (TuningSubject){plan_and_spoil, &(Saboteur){fault, getpid()}, false}, TUNE_RAPID, &tuning);
  assert_int_equal(whole, fault != INTERRUPT);
  const TuningEntry *entry = tuning_find(&tuning, unit->config_id);
  assert_non_null(entry);
  assert_string_equal(entry->settings, unit->settings);
  assert_int_equal(entry->effort, recorded);
}

static void passes_over_wrong_answers(void **state) { keeps_the_default(*state, WRONG_ANSWER, TUNE_RAPID); }
static void outlives_crashes(void **state) { keeps_the_default(*state, CRASH, TUNE_RAPID); }
static void keeps_what_it_found_at_ctrl_c(void **state) { keeps_the_default(*state, INTERRUPT, TUNE_NONE); }

static void aligns_plans_that_chain_differently(void **state) {
  TimedLaunch chained[] = {{1, 1}, {3, 4}, {2, 5}, {1, 2}}, broken[] = {{1, 0.5}, {1, 2}, {1, 2}, {3, 6}, {1, 1}};
  Spans spans = align_timelines(*state, &(Timeline){chained, 4, 4}, &(Timeline){broken, 5, 5});
  assert_int_equal(spans.count, 3);
  assert_true(spans.at[1].first_step == 1 && spans.at[1].end_step == 6);
  assert_true(spans.at[1].before == 9 && spans.at[1].after == 10);
  const char *ids[] = {"alone", "breaks", NULL, "twice", NULL, NULL, "twice"};
  assert_false(became_slower(&spans, ids, "alone"));
  assert_true(became_slower(&spans, ids, "breaks"));
  assert_false(became_slower(&spans, ids, "twice")); /* it gains in the last span what it loses in the middle one */
}

/* Two products in a row, which form a chain. As it ships with the winner, it may have a weight that cannot be read. */
static Plan *plan_chain(Context *ctx, const void *fatal_settings, const PlanOptions *options) {
  enum { SIZE = 64 };
  Graph *graph = graph_create(ctx);
  Shape square = SHAPE(SIZE, SIZE);
  Tensor *x = tensor_input(graph, "x", TYPE_F32, square);
  Tensor *w = tensor_data(graph, TYPE_F32, square, random_elements(ctx, TYPE_F32, SIZE * SIZE, 7));
  Expr m = ex_var(graph, 0, SIZE), n = ex_var(graph, 1, SIZE), k = ex_var(graph, 2, SIZE);
  for (int i = 0; i < 2; i++)
    x = tensor_contract(TYPE_F32, square, SHAPE(SIZE), ex_load(x, (Coords){2, {m, k}}),
                        ex_load(w, (Coords){2, {k, n}}));
  graph_output(graph, "y", x);
  Plan *plan = plan_graph(graph, options);
  if (fatal_settings && !strcmp(run_unit(plan, 0)->settings, fatal_settings))
    options->weights->stored.at->data = (const void *)8; // NOLINT(performance-no-int-to-ptr)
  return plan;
}

static void winners_must_run_in_their_chains(void **state) {
  Context *ctx = *state;
  (void)signal(SIGSEGV, SIG_DFL);
  Host host = host_with_device(ctx, (DeviceAddress){0});
  Target target = target_named(ctx, &host, "native");
  if (!target.machine.chains) skip();
  Search search = {.target = &target, .subject = {.plan = plan_chain}};
  search.plan = search_plan(ctx, &search, NULL, &search.weights);
  const Unit *first = run_unit(search.plan, 0);
  Trial trials[] = {{.state = TRIAL_TIMED, .seconds = 2}, {.state = TRIAL_TIMED, .seconds = 1}};
  const char *settings[] = {first->settings, first->candidates.at[0]};
  PUSH(ctx, search.configs, (Config){.id = first->config_id, .settings = {settings, 2, 2}, .trials = trials});

  Confirmation whole = confirm_winners(ctx, &search, &(Tuning){0}, (Progress){0});
  assert_true(whole.untuned > 0 && whole.tuned > 0);
  assert_true(!search.configs.at->overruled || whole.tuned == whole.untuned);

  search.configs.at->overruled = false;
  search.subject.user = settings[1];
  whole = confirm_winners(ctx, &search, &(Tuning){0}, (Progress){0});
  assert_true(whole.untuned == 0 && best_round(search.configs.at) == 0);
}

static void measures_drift(void **state) {
  (void)state;
  const float expected[] = {4, 1, NAN, INFINITY};
  assert_true(drift(TYPE_F32, (float[]){4, 2, -NAN, INFINITY}, expected, 4) == 0.25);
  assert_true(isinf(drift(TYPE_F32, (float[]){NAN, 1, NAN, INFINITY}, expected, 4)));
  assert_true(isinf(drift(TYPE_F32, (float[]){4, 1, NAN, -INFINITY}, expected, 4)));
  assert_true(isinf(drift(TYPE_I32, (int32_t[]){1}, (int32_t[]){2}, 1)));
  assert_true(drift(TYPE_U8, "abd", "abc", 3) == 0);
  assert_true(isinf(drift(TYPE_U8, "abe", "abc", 3)) && isinf(drift(TYPE_U8, "bcd", "abc", 3)));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(passes_over_wrong_answers),        TEST(outlives_crashes),
      TEST(keeps_what_it_found_at_ctrl_c),    TEST(aligns_plans_that_chain_differently),
      TEST(winners_must_run_in_their_chains), TEST(measures_drift),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
