/* The tiers of a plan with wide ranges. kernels_tiers checks that they compute the right thing. */
#include "planning.h"

#include "ir/rewrite.h"
#include <stdlib.h>

static const char LAYERS[] =
    "(float[rows, 384] x, float[384, 1536] w1, float[1536, 384] w2, float[384, 1536] w3, float[1536, 384] w4) => (y) {"
    "a = MatMul(x, w1) b = MatMul(a, w2) c = MatMul(b, w3) y = MatMul(c, w4) }";

static Plan *plan_rows(Context *ctx, int64_t least, int64_t most, PlanOptions options) {
  LowerOptions lowering = {0};
  PUSH(ctx, lowering.dims, (DimBinding){"rows", {least, most, 1}});
  options.machine = machine_of(ctx, "nvidia:sm_90");
  options.half = true;
  return plan_lowered_with(ctx, LAYERS, lowering, options);
}

static Units launches_at(const Plan *plan, int64_t rows) {
  Graph *graph = plan->graph;
  Units launches = {0};
  for (int i = 0; i < plan->units.count; i++) {
    Expr groups = ex_replace(plan->units.at[i]->ranged_groups, graph->dimensions.at[0].steps, ex_index(graph, rows));
    assert_true(ex_is_const(groups));
    if (groups->lo) PUSH(graph->ctx, launches, plan->units.at[i]);
  }
  if (!launches.at) abort();
  return launches;
}

static void few_rows_get_a_chain_and_many_get_launches(void **state) {
  Plan *plan = plan_rows(*state, 1, 16384, (PlanOptions){0});
  assert_int_equal(launches_at(plan, 12).count, 1);
  assert_int_equal(launches_at(plan, 16384).count, 4);
  assert_non_null(strstr(launches_at(plan, 16384).at[0]->settings, "bm=128"));
}

static void every_size_runs_each_step_once(void **state) {
  Plan *plan = plan_rows(*state, 1, 16384, (PlanOptions){0});
  for (int64_t rows = 1; rows <= 16384; rows += 1 + rows / 16) {
    Units launches = launches_at(plan, rows);
    int steps = 0;
    for (int i = 0; i < launches.count; i++) {
      assert_ptr_equal(launches.at[i]->tier, launches.at[0]->tier);
      steps += launches.at[i]->steps.count;
    }
    assert_int_equal(steps, 4);
  }
}

/* The largest rows need a and b, or b and c, at once. Partial sums are only for the few rows that split K. */
static void tiers_share_their_scratch(void **state) {
  const int64_t needed = 16384 * (1536 + 384) * 2;
  assert_in_range(plan_rows(*state, 1, 16384, (PlanOptions){0})->arenas.at[0].bytes, needed, needed * 3 / 2);
}

static void a_narrow_range_or_little_work_has_no_tiers(void **state) {
  assert_null(plan_rows(*state, 8192, 16384, (PlanOptions){0})->units.at[0]->tier);
  assert_null(plan_rows(*state, 1, 64, (PlanOptions){0})->units.at[0]->tier);
}

static void the_tuner_sees_the_tier_of_the_initial_sizes(void **state) {
  Plan *tuned = plan_rows(*state, 1, 16384, (PlanOptions){.tuning = true});
  Plan *shipped = plan_rows(*state, 1, 16384, (PlanOptions){0});
  Units launches = launches_at(shipped, shipped->graph->dimensions.at[0].size->samples[SAMPLE_MIDDLE]);
  assert_int_equal(tuned->units.count, 4);
  assert_string_equal(tuned->units.at[0]->config_id, launches.at[0]->config_id);
  assert_string_not_equal(tuned->units.at[0]->config_id, launches_at(shipped, 16384).at[0]->config_id);
}

/* The last launch of twelve such layers, which are too few for a table at a fixed size. */
static const Unit *chain_of_layers(Context *ctx, int64_t least_rows, const char *weight, const char *attributes) {
  Text graph = {.ctx = ctx};
  text_printf(&graph, "(float[1, 64, rows, 8] t0, float[%s] w) => (t12) {", weight);
  for (int i = 0; i < 12; i++) text_printf(&graph, "t%d = Conv <%s> (t%d, w) ", i + 1, attributes, i);
  text_printf(&graph, "}");
  LowerOptions lowering = {0};
  PUSH(ctx, lowering.dims, (DimBinding){"rows", {least_rows, 40, 1}});
  PlanOptions options = {machine_of(ctx, "nvidia:sm_90"), .half = true};
  const Plan *plan = plan_lowered_with(ctx, text_string(&graph), lowering, options);
  const Unit *last = plan->units.at[plan->units.count - 1];
  assert_true(last->steps.count > 8);
  return last;
}

static bool hoists_addresses(const Unit *chain) {
  const Step *step = chain->steps.at[0];
  for (int i = 0; i < step->parameters.count; i++)
    if (!strcmp(step->parameters.at[i].name, "local_id")) return false;
  return true;
}

static void ranged_windows_share_their_code_sooner_than_other_steps(void **state) {
  const char *depthwise = "group = 64, pads = [1, 1, 1, 1]";
  const Unit *ranged = chain_of_layers(*state, 1, "64, 1, 3, 3", depthwise);
  const Unit *fixed = chain_of_layers(*state, 40, "64, 1, 3, 3", depthwise);
  assert_true(ranged->is_long && hoists_addresses(ranged));
  assert_false(fixed->is_long || hoists_addresses(fixed));
  assert_false(chain_of_layers(*state, 1, "64, 64, 1, 1", "group = 1")->is_long);
}

int main(void) {
  const struct CMUnitTest tests[] = {TEST(few_rows_get_a_chain_and_many_get_launches),
                                     TEST(every_size_runs_each_step_once),
                                     TEST(tiers_share_their_scratch),
                                     TEST(ranged_windows_share_their_code_sooner_than_other_steps),
                                     TEST(a_narrow_range_or_little_work_has_no_tiers),
                                     TEST(the_tuner_sees_the_tier_of_the_initial_sizes)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
