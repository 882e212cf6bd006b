/* The fit, on timings that are made from known terms. */
#include "unit/unit.h"

#include "base/hash.h"
#include "ops/lower.h"
#include "report.h"

extern const Family gemm_tensor_family, gemm_local_family;

static double *term(CostModel *model, const Family *family, const char *name) {
  int i = 0;
  while (strcmp(family->costs[i].name, name) != 0) i++;
  return &model->terms[family_number(family)][i];
}

static Plan *plan_gemm(Context *ctx, const Machine *machine, int m, int n, int k) {
  const char *text = format(ctx,
                            "<ir_version: 8, opset_import: [\"\" : 21]>"
                            "g (float16[%d, %d] a, float16[%d, %d] b) => (y) { y = Gemm <transB = 1> (a, b) }",
                            m, k, n, k);
  Graph *graph = lower_model(ctx, onnx_parse_text(ctx, "test", text, strlen(text)), &(LowerOptions){0});
  return plan_graph(graph, &(PlanOptions){*machine, .half = true, .weights = NEW(ctx, Weights), .tuning = true});
}

/* Every fifth tiling on tensor cores, with up to 2% of noise. */
static void add_timings(Timings *timings, const Step *step, const CostModel *truth) {
  for (int i = 0; i < step->tilings->count; i += 5) {
    const Tiling *tiling = &step->tilings->at[i];
    if (tiling->family != &gemm_tensor_family) continue;
    double noise = 0.98 + 0.04 * (double)(hash_mix((uint64_t)timings->all.count, 1) % 1000) / 1000;
    const char *settings = tiling_settings(timings->ctx, tiling);
    timings_add(timings, (Timing){step->config_id, settings, noise * predicted_seconds(truth, tiling)});
  }
}

/* By way of the text form. */
static Cases synthetic_cases(Context *ctx, const Machine *machine, const CostModel *truth) {
  static const int rows[] = {64, 200, 1024, 8192}, columns[] = {128, 768, 3072}, depths[] = {64, 512, 4096};
  Cases cases = {0};
  for (int i = 0; i < COUNT_OF(rows) * COUNT_OF(columns) * COUNT_OF(depths); i++) {
    Plan *plan = plan_gemm(ctx, machine, rows[i / 9], columns[i / 3 % 3], depths[i % 3]);
    Timings made = {.ctx = ctx}, read = {.ctx = ctx};
    Text text = {.ctx = ctx};
    add_timings(&made, plan->units.at[0]->steps.at[0], truth);
    timings_print(&text, &made);
    timings_parse(&read, "test", text_string(&text));
    add_cases(ctx, &cases, plan, &read);
  }
  return cases;
}

static Score score_of(const CostModel *model, const Cases *cases) {
  Score score = {0};
  for (int i = 0; i < cases->count; i++) add_to_score(&score, model, &cases->at[i]);
  return score;
}

static void assert_near(double found, double wanted, double share) {
  if (!(fabs(found / wanted - 1) <= share)) fail_msg("%g is not within %g of %g", found, share, wanted);
}

/* Cycles and the clock can be traded for one another, so terms are compared as times. */
static double seconds_of(CostModel *model, const char *name) {
  return *term(model, &gemm_tensor_family, name) / model->clock_hertz;
}

static void known_terms_are_found_again(void **state) {
  Context *ctx = *state;
  Machine machine;
  assert_true(machine_of_target(ctx, "nvidia:sm_90", &machine));
  CostModel truth = present_model(ctx, &machine, &(Cases){0});
  truth.clock_hertz = 1.4e9;
  truth.overhead_seconds = 3e-6;
  *term(&truth, &gemm_tensor_family, "copy") *= 0.6;
  *term(&truth, &gemm_tensor_family, "latency") *= 1.6;
  *term(&truth, &gemm_tensor_family, "split_start") *= 2.5;
  Cases cases = synthetic_cases(ctx, &machine, &truth);

  CostModel before = present_model(ctx, &machine, &cases);
  CostModel after = fit_model(ctx, &before, &cases, 0.01);
  assert_near(seconds_of(&after, "copy"), seconds_of(&truth, "copy"), 0.05);
  assert_near(seconds_of(&after, "latency"), seconds_of(&truth, "latency"), 0.05);
  assert_near(seconds_of(&after, "split_start"), seconds_of(&truth, "split_start"), 0.05);
  assert_near(after.clock_hertz, truth.clock_hertz, 0.15);
  assert_near(after.overhead_seconds, truth.overhead_seconds, 0.1);

  Score old = score_of(&before, &cases), new = score_of(&after, &cases);
  assert_true(sqrt(old.squared_error / old.cases) > 0.08 && sqrt(new.squared_error / new.cases) < 0.02);
  assert_true(new.log_regret < old.log_regret &&new.worst_regret < 1.05);

  /* The timings say nothing of these. */
  assert_near(*term(&after, &gemm_tensor_family, "mma_rate"), *term(&before, &gemm_tensor_family, "mma_rate"), 1e-9);
  assert_near(*term(&after, &gemm_local_family, "fetch"), *term(&before, &gemm_local_family, "fetch"), 1e-9);

  Text report = {.ctx = ctx};
  report_fit(&report, &machine, &cases, 0.01);
  assert_non_null(strstr(text_string(&report), "{\"gemm_tensor\", \"split_start\", "));
}

int main(void) {
  const struct CMUnitTest tests[] = {TEST(known_terms_are_found_again)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
