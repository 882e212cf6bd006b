#include "measure.h"

#include "family/family.h"

typedef struct {
  const Target *target;
  TuningSubject subject;
  int most;
  double seconds;
  Timings *timings;
} Measurement;

static void add_once(Context *ctx, Strings *list, const char *settings) {
  for (int i = 0; i < list->count; i++)
    if (!strcmp(list->at[i], settings)) return;
  PUSH(ctx, *list, settings);
}

/* The tuner's candidates are those that the present costs favour, and alone would never show that another is better.
 * So they take turns with tilings from the whole ranking, more of them from its cheaper end. Steps of the golden ratio
 * keep those evenly spread wherever the time limit cuts the list. */
static Strings choose(Context *ctx, void *user, const Unit *unit) {
  const double golden_ratio = 0.6180339887;
  const Measurement *m = user;
  const Tilings *valid = unit->steps.at[0]->tilings;
  Strings settings = {0};
  if (!valid || timings_have(m->timings, unit->config_id)) return settings;
  PUSH(ctx, settings, unit->settings);
  for (int i = 0; i < m->most && settings.count < m->most; i++) {
    if (i < unit->candidates.count) add_once(ctx, &settings, unit->candidates.at[i]);
    double place = fmod((i + 1) * golden_ratio, 1);
    const Tiling *other = &valid->at[(int)(place * place * valid->count)];
    if (settings.count < m->most) add_once(ctx, &settings, tiling_settings(ctx, other));
  }
  return settings;
}

static void record(void *user, const char *config_id, const char *settings, double seconds) {
  const Measurement *m = user;
  if (seconds > 0 && isfinite(seconds)) timings_add(m->timings, (Timing){config_id, settings, seconds});
}

static void run_survey(Context *ctx, void *user) {
  const Measurement *m = user;
  survey_settings(ctx, m->target, m->subject, &(Survey){choose, record, user, m->seconds});
}

/* In a context of its own, as a search keeps a copy of every activation. */
void measure(const Target *target, TuningSubject subject, int most, double seconds, Timings *timings) {
  Context *own = context_create();
  const char *failure = context_try(own, run_survey, &(Measurement){target, subject, most, seconds, timings});
  if (failure) failure = format(timings->ctx, "%s", failure);
  context_destroy(own);
  if (failure) fail(timings->ctx, "%s", failure);
}
