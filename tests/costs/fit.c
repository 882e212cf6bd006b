/* The unknowns are the logarithms of the factors by which numbers change, so that none can turn negative, and the
 * errors are those of the logarithm of time, so that short steps count as much as long ones. */
#include "fit.h"

#include "least_squares.h"

/* The error that all tilings of a config id share changes no choice, and counts only by this share. */
#define SHARED_ERROR_WEIGHT 0.3
/* Errors beyond this count less than squared, as some tiling always spills its registers. */
#define OUTLIER_ERROR 0.2
/* Keeps the overhead finite where every step is far longer. */
#define TIMING_PULL 0.001
/* Wide enough to see over the small steps that rounding puts in an estimate. */
#define DIFFERENCE 0.03

typedef struct {
  double *number; /* in Fit.model */
  double start, pull;
} Unknown;

typedef struct {
  const Cases *cases;
  CostModel *model;
  Vec(Unknown) unknowns;
} Fit;

int family_number(const Family *family) {
  int number = 0;
  while (families[number] != family) number++;
  return number;
}

double predicted_seconds(const CostModel *model, const Tiling *tiling) {
  const Family *family = tiling->family;
  double cycles = family->estimate(tiling->problem, tiling->tile, model->terms[family_number(family)]);
  return model->overhead_seconds + cycles / model->clock_hertz;
}

/* Its square is the pseudo-Huber loss. */
static double softened(double error) { return error * sqrt(2 / (1 + hypot(1, error / OUTLIER_ERROR))); }

/* Each config id has the same weight, however many timings it has. */
static void case_residuals(const CostModel *model, const Case *c, double *residuals) {
  int count = c->samples.count;
  double shared = 0;
  for (int i = 0; i < count; i++) {
    residuals[i] = log(predicted_seconds(model, c->samples.at[i].tiling) / c->samples.at[i].seconds);
    shared += residuals[i] / count;
  }
  for (int i = 0; i < count; i++)
    residuals[i] = softened(residuals[i] - (1 - SHARED_ERROR_WEIGHT) * shared) / sqrt(count);
}

static void set_numbers(const Fit *fit, const double *x) {
  for (int i = 0; i < fit->unknowns.count; i++) *fit->unknowns.at[i].number = fit->unknowns.at[i].start * exp(x[i]);
}

static void evaluate_fit(const void *user, const double *x, double *residuals) {
  const Fit *fit = user;
  set_numbers(fit, x);
  for (int i = 0; i < fit->unknowns.count; i++) *residuals++ = fit->unknowns.at[i].pull * x[i];
  for (int i = 0; i < fit->cases->count; i++) {
    case_residuals(fit->model, &fit->cases->at[i], residuals);
    residuals += fit->cases->at[i].samples.count;
  }
}

static void add_unknown(Context *ctx, Fit *fit, double *number, double pull) {
  PUSH(ctx, fit->unknowns, (Unknown){number, *number, pull});
}

static void solve(Context *ctx, Fit *fit) {
  add_unknown(ctx, fit, &fit->model->clock_hertz, TIMING_PULL);
  add_unknown(ctx, fit, &fit->model->overhead_seconds, TIMING_PULL);
  int count = fit->unknowns.count;
  double *x = NEW_ARRAY(ctx, double, count);
  minimize(ctx, &(LeastSquares){count, count + count_samples(fit->cases), evaluate_fit, fit, DIFFERENCE}, x);
  set_numbers(fit, x);
}

CostModel present_model(Context *ctx, const Machine *machine, const Cases *cases) {
  CostModel model = {.clock_hertz = 2e9, .overhead_seconds = 2e-6};
  for (int i = 0; families[i]; i++) {
    CHECK(ctx, i < MAX_FAMILIES);
    family_costs(families[i], machine, model.terms[i]);
  }
  solve(ctx, &(Fit){.cases = cases, .model = &model});
  return model;
}

static bool is_timed(const Cases *cases, const Family *family) {
  for (int i = 0; i < cases->count; i++)
    for (int k = 0; k < cases->at[i].samples.count; k++)
      if (cases->at[i].samples.at[k].tiling->family == family) return true;
  return false;
}

CostModel fit_model(Context *ctx, const CostModel *start, const Cases *cases, double pull) {
  CostModel model = *start;
  Fit fit = {.cases = cases, .model = &model};
  for (int i = 0; families[i]; i++) {
    if (!families[i]->costs || !is_timed(cases, families[i])) continue;
    for (int k = 0; families[i]->costs[k].name; k++) add_unknown(ctx, &fit, &model.terms[i][k], pull);
  }
  solve(ctx, &fit);
  return model;
}
