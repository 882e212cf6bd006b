/* Searches each config id's settings on the host's device. */
#ifndef TUNE_TUNER_H
#define TUNE_TUNER_H

#include "target/target.h"
#include "tune/tuning_file.h"

/* Plans one model at one set of shapes, as often as it is asked. */
typedef struct {
  Plan *(*plan)(Context *ctx, const void *user, const PlanOptions *options);
  const void *user;
  bool half;
} TuningSubject;

/* Adds the best settings of each config id that `tuning` lacks or has searched with less effort. Returns false when
 * Ctrl-C or the loss of a remote device cut the search short; what was found by then is kept. */
bool tune(Context *ctx, const Target *target, TuningSubject subject, Effort effort, Tuning *tuning);

/* Times settings of the caller's choosing and keeps no winners, for fitting the families' costs. */
typedef struct {
  Strings (*choose)(Context *ctx, void *user,
                    const Unit *unit); /* the unit's own settings first; or none, to skip it */
  void (*record)(void *user, const char *config_id, const char *settings, double seconds);
  void *user;
  double seconds; /* allowed; the defaults and one wave of candidates are timed in any case */
} Survey;

void survey_settings(Context *ctx, const Target *target, TuningSubject subject, const Survey *survey);

#endif
