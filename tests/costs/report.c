#include "report.h"

enum { FOLDS = 4 };

static bool prefers_untimed(const CostModel *model, const Case *c, double least_timed) {
  for (int i = 0; i < c->valid->count; i++)
    if (c->valid->at[i].family->estimate && predicted_seconds(model, &c->valid->at[i]) < least_timed) return true;
  return false;
}

void add_to_score(Score *score, const CostModel *model, const Case *c) {
  double least_predicted = INFINITY, chosen = 0, best = INFINITY;
  for (int i = 0; i < c->samples.count; i++) {
    const Sample *sample = &c->samples.at[i];
    double predicted = predicted_seconds(model, sample->tiling);
    score->squared_error += pow(log(predicted / sample->seconds), 2) / c->samples.count;
    best = fmin(best, sample->seconds);
    if (predicted >= least_predicted) continue;
    least_predicted = predicted;
    chosen = sample->seconds;
  }
  score->cases++;
  score->log_regret += log(chosen / best);
  score->worst_regret = fmax(score->worst_regret, chosen / best);
  score->chosen_seconds += c->uses * chosen;
  score->best_seconds += c->uses * best;
  score->untimed += prefers_untimed(model, c, least_predicted);
}

/* For each case, a model that was fitted without it: to all the folds but its own. */
static CostModel *cross_validate(Context *ctx, const CostModel *start, const Cases *cases, double pull) {
  CostModel *models = NEW_ARRAY(ctx, CostModel, FOLDS);
  for (int fold = 0; fold < FOLDS; fold++) {
    Cases others = {0};
    for (int i = 0; i < cases->count; i++)
      if (i % FOLDS != fold) PUSH(ctx, others, cases->at[i]);
    models[fold] = fit_model(ctx, start, &others, pull);
  }
  return models;
}

/* Case i is scored by model i modulo their count. */
typedef struct {
  const char *label;
  const CostModel *models;
  int count;
} Contender;

/* Of the cases whose present default is of that family, or of all for NULL. */
static void print_score(Text *out, const Cases *cases, const Family *family, Contender contender) {
  Score s = {0};
  for (int i = 0; i < cases->count; i++)
    if (!family || cases->at[i].valid->at[0].family == family)
      add_to_score(&s, &contender.models[i % contender.count], &cases->at[i]);
  if (!s.cases) return;
  text_printf(out, "%-18s %-9s %4d %7.3f %12.3f %7.3f %7.3f %8d\n", family ? family->name : "all", contender.label,
              s.cases, sqrt(s.squared_error / s.cases), exp(s.log_regret / s.cases), s.chosen_seconds / s.best_seconds,
              s.worst_regret, s.untimed);
}

static void print_scores(Text *out, const Cases *cases, const Contender *contenders, int count) {
  text_printf(out, "%-18s %-9s %4s %7s %12s %7s %7s %8s\n", "family", "terms", "ids", "error", "regret: mean", "total",
              "worst", "untimed");
  for (const Family *const *family = families; *family; family++)
    for (int i = 0; i < count; i++) print_score(out, cases, *family, contenders[i]);
  for (int i = 0; i < count; i++) print_score(out, cases, NULL, contenders[i]);
}

/* Every term that is not the family's usual one, so that the rows can replace the machine's own. */
static void print_rows(Text *out, const Machine *machine, const CostModel *before, const CostModel *after) {
  const double least_change = 0.005;
  text_printf(out, "static const CostOverride %s_costs[] = {\n", machine->name);
  for (int i = 0; families[i]; i++) {
    const CostTerm *terms = families[i]->costs;
    for (int k = 0; terms && terms[k].name; k++) {
      if (fabs(after->terms[i][k] - terms[k].value) <= least_change * fabs(terms[k].value)) continue;
      text_printf(out, "    {\"%s\", \"%s\", %.4g}, /* was %.4g */\n", families[i]->name, terms[k].name,
                  after->terms[i][k], before->terms[i][k]);
    }
  }
  text_printf(out, "    {0},\n};\n");
}

static void print_clock(Text *out, const char *label, const CostModel *model) {
  text_printf(out, "%s: %.3g GHz, and %.3g us a launch\n", label, model->clock_hertz * 1e-9,
              model->overhead_seconds * 1e6);
}

void report_fit(Text *out, const Machine *machine, const Cases *cases, double pull) {
  Context *ctx = out->ctx;
  CostModel before = present_model(ctx, machine, cases);
  CostModel after = fit_model(ctx, &before, cases, pull);
  Contender contenders[] = {
      {"before", &before, 1}, {"after", &after, 1}, {"held out", cross_validate(ctx, &before, cases, pull), FOLDS}};

  text_printf(out, "%d timings of %d config ids on %s\n", count_samples(cases), cases->count, machine->name);
  print_clock(out, "before", &before);
  print_clock(out, "after", &after);
  text_printf(out, "\n");
  print_scores(out, cases, contenders, COUNT_OF(contenders));
  text_printf(out, "\n");
  print_rows(out, machine, &before, &after);
}
