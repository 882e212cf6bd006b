/* Steers a search (search.h): rounds run in waves, one round a core, until the candidates or the time run out. */
#include <errno.h>
#include <limits.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "tune/confirm.h"

enum { MAX_WARNINGS = 10 };

/* A config id under `share` of a run's time keeps its default, as building a candidate costs the same for all. */
static const struct {
  int candidates;
  double share, cpu_seconds, gpu_seconds;
} EFFORTS[] = {
    [TUNE_RAPID] = {8, 0.01, 100, 25},
    [TUNE_NORMAL] = {32, 0.002, 600, 50},
    [TUNE_EXHAUSTIVE] = {INT_MAX, 0, INFINITY, INFINITY},
};

typedef struct {
  Search search;
  Context *lasting; /* the caller's, for results; the search has a context of its own */
  Tuning *tuning;
  Effort effort;
  const Survey *survey; /* in place of those two */
  double deadline;
  bool interrupted;
} Tuner;

/* Whether the entry could have come from this release's search. */
static bool is_current(const Unit *unit, const TuningEntry *known) {
  if (!known) return false;
  bool listed = !strcmp(known->settings, unit->settings);
  for (int i = 0; i < unit->candidates.count; i++) listed |= !strcmp(known->settings, unit->candidates.at[i]);
  return listed;
}

static int count_tried(const Unit *unit, const TuningEntry *known) {
  return is_current(unit, known) ? known->tried : 0;
}

/* What an earlier search found comes first among the candidates, so that it need not be found again. One that
 * was cut short is taken up where it ended. */
static Strings list_settings(Context *ctx, const Tuner *tuner, const Unit *unit, const TuningEntry *known) {
  Strings settings = {0};
  PUSH(ctx, settings, unit->settings);
  if (known && strcmp(known->settings, unit->settings) != 0) PUSH(ctx, settings, known->settings);
  for (int i = count_tried(unit, known); i < unit->candidates.count && i < EFFORTS[tuner->effort].candidates; i++)
    if (!known || strcmp(known->settings, unit->candidates.at[i]) != 0) PUSH(ctx, settings, unit->candidates.at[i]);
  return settings;
}

static Config make_config(Context *ctx, const Unit *unit, Strings settings, const int *users) {
  Config config = {.id = unit->config_id,
                   .settings = settings,
                   .trials = allocate_shared(ctx, settings.count * (int64_t)sizeof(Trial))};
  Arguments passing = passing_arguments(ctx, unit, users);
  for (int i = 0; i < passing.count; i++) {
    int64_t bytes = passing.at[i].buffer->bytes;
    PUSH(ctx, config.snapshots,
         (Snapshot){bytes, allocate_shared(ctx, bytes), passing.at[i].written ? allocate_shared(ctx, bytes) : NULL});
  }
  return config;
}

/* None where the unit is not to be timed. */
static Strings settings_to_time(Context *ctx, const Tuner *tuner, const Unit *unit) {
  if (tuner->survey) return tuner->survey->choose(ctx, tuner->survey->user, unit);
  const TuningEntry *known = tuning_find(tuner->tuning, unit->config_id);
  bool settled = is_current(unit, known) && known->effort >= tuner->effort;
  return settled ? (Strings){0} : list_settings(ctx, tuner, unit, known);
}

static void list_configs(Context *ctx, Tuner *tuner) {
  Search *search = &tuner->search;
  const int *users = count_users(ctx, search->plan);
  bool modifiers = search->target->host->device->features & GFB_FEATURE_ARM_SCHEDULING;
  Map uses = {0};
  const Unit *unit;
  for (int position = 0; (unit = run_unit(search->plan, position)); position++) {
    if (!unit->config_id || !unit->settings || (!unit->candidates.count && !modifiers)) continue;
    if (unit->steps.at[0]->size_table) continue; /* launched alone, it would have no sizes */
    int *count = map_get_string(&uses, unit->config_id);
    if (!count) map_put_string(ctx, &uses, unit->config_id, count = NEW(ctx, int));
    if ((*count)++) continue;
    Strings settings = settings_to_time(ctx, tuner, unit);
    if (!settings.count) continue;
    PUSH(ctx, search->configs, make_config(ctx, unit, settings, users));
    search->configs.at[search->configs.count - 1].position = position;
  }
  for (int i = 0; i < search->configs.count; i++)
    search->configs.at[i].uses = *(int *)map_get_string(&uses, search->configs.at[i].id);
}

static double total_seconds(const Search *search, bool tuned) {
  double total = 0;
  for (const Config *c = search->configs.at; c != END_OF(search->configs); c++)
    total += c->uses * c->trials[tuned ? best_round(c) : 0].seconds;
  return total;
}

static void drop_minor_configs(Tuner *tuner) {
  double least = total_seconds(&tuner->search, false) * EFFORTS[tuner->effort].share;
  for (Config *c = tuner->search.configs.at; c != END_OF(tuner->search.configs); c++) {
    if (c->uses * c->trials[0].seconds < least)
      c->settings.count = tuning_find(tuner->tuning, c->id) && c->settings.count > 1 ? 2 : 1;
  }
}

/* The default's included. */
static int count_rounds(const Search *search) {
  int rounds = 1;
  for (const Config *c = search->configs.at; c != END_OF(search->configs); c++)
    if (c->settings.count > rounds) rounds = c->settings.count;
  return rounds;
}

static void run_wave(Context *ctx, Tuner *tuner, int first, int count, Progress progress) {
  Round *rounds = NEW_ARRAY(ctx, Round, count);
  Job *jobs = NEW_ARRAY(ctx, Job, count);
  for (int i = 0; i < count; i++) {
    rounds[i] = (Round){&tuner->search, first + i};
    jobs[i] = (Job){.body = run_round, .user = &rounds[i]};
  }
  run_jobs(ctx, jobs, count, progress);
  tuner->interrupted = is_cut_short(&tuner->search);
  for (int i = 0; i < count && !tuner->interrupted; i++) {
    if (jobs[i].failure && !first) fail(ctx, "the untuned kernels do not run: %s", jobs[i].failure);
    if (jobs[i].failure) warn(ctx, "round %d of tuning was lost: %s", first + i, jobs[i].failure);
  }
}

/* What must follow the rounds, in units of the time that the defaults took: the bundle's own build, which is half as
 * much again for a driver's binary, and with chains those of the whole runs. */
static double builds_to_come(const Target *target) {
  double bundle = target->kind == GFB_CODE_DRIVER_BINARY ? 1.5 : 1;
  return bundle + (target->machine.chains ? 2 : 0);
}

/* A wave starts only if it should end in time, going by the one before; the first always does. */
static void run_waves(Context *ctx, Tuner *tuner) {
  const char *name = tuner->search.target->name;
  double started = seconds_now();
  run_wave(ctx, tuner, 0, 1, (Progress){.label = format(ctx, "tuning %s: timing the defaults", name)});
  if (!tuner->survey) {
    tuner->deadline -= (seconds_now() - started) * builds_to_come(tuner->search.target);
    drop_minor_configs(tuner);
  }
  int rounds = count_rounds(&tuner->search), cores = device_jobs(&tuner->search.target->host->address);
  for (int first = 1; first < rounds && !tuner->interrupted; first += cores) {
    double now = seconds_now(), wave = now - started;
    int count = (int)min_i64(cores, rounds - first);
    if (first > 1 && now + wave > tuner->deadline) break;
    started = now;
    Progress progress = {
        format(ctx, "tuning %s: candidates %d to %d of %d", name, first, first + count - 1, rounds - 1),
        fmin(now + wave * (double)ceil_div(rounds - first, cores), tuner->deadline)};
    run_wave(ctx, tuner, first, count, progress);
  }
}

/* The round that had these settings, if it got to the end; else -1. */
static int finished_round(const Config *config, const char *settings) {
  for (int round = 0; round < config->settings.count; round++) {
    TrialState state = config->trials[round].state;
    if (!strcmp(config->settings.at[round], settings) && (state == TRIAL_TIMED || state == TRIAL_REJECTED))
      return round;
  }
  return -1;
}

static void keep_best(const Tuner *tuner, const Config *config) {
  Context *ctx = tuner->lasting;
  int best = best_round(config);
  TuningEntry entry = {.config_id = format(ctx, "%s", config->id),
                       .settings = format(ctx, "%s", config->settings.at[best]),
                       .batch_modifier = config->trials[best].batch_modifier,
                       .effort = tuner->effort};
  if (tuner->interrupted) {
    const TuningEntry *known = tuning_find(tuner->tuning, config->id);
    if (known && finished_round(config, known->settings) < 0) return; /* nothing has been compared with it */
    entry.effort = known && !strcmp(known->settings, entry.settings) ? known->effort : TUNE_NONE;
    const Unit *unit = run_unit(tuner->search.plan, config->position);
    entry.tried = count_tried(unit, known);
    while (entry.tried < unit->candidates.count && finished_round(config, unit->candidates.at[entry.tried]) >= 0)
      entry.tried++;
  }
  tuning_put(ctx, tuner->tuning, entry);
}

static void keep_results(const Tuner *tuner) {
  Context *ctx = tuner->lasting;
  const Search *search = &tuner->search;
  int timed = 0, rejected = 0;
  for (const Config *c = search->configs.at; c != END_OF(search->configs); c++) {
    for (int round = 1; round < c->settings.count; round++) {
      timed += c->trials[round].state == TRIAL_TIMED;
      if (c->trials[round].state == TRIAL_REJECTED && rejected++ < MAX_WARNINGS)
        warn(ctx, "passed over '%s' for %s: %s", c->settings.at[round], c->id, c->trials[round].fault);
    }
    if (c->trials[0].state == TRIAL_TIMED) keep_best(tuner, c);
  }
  if (timed + rejected)
    note(ctx, "tuned %d config ids of '%s' from %.3f ms to %.3f ms: %d candidates timed, %d passed over",
         search->configs.count, search->target->name, total_seconds(search, false) * 1e3,
         total_seconds(search, true) * 1e3, timed, rejected);
}

static void close_file(void *file) { (void)fclose(file); }

static void time_candidates(Context *ctx, Tuner *tuner) {
  Search *search = &tuner->search;
  search->plan = search_plan(ctx, search, NULL, &search->weights);
  list_configs(ctx, tuner);
  if (!search->configs.count) return;
  FILE *lock = tmpfile();
  if (!lock) fail(ctx, "cannot make a temporary file: %s", strerror(errno));
  context_defer(ctx, close_file, lock);
  search->lock = fileno(lock);
  run_waves(ctx, tuner);
}

static void search_all(Context *ctx, void *user) {
  Tuner *tuner = user;
  Search *search = &tuner->search;
  time_candidates(ctx, tuner);
  if (!search->configs.count) return;
  Confirmation whole = {0};
  if (!tuner->interrupted) {
    Progress progress = {.label = format(ctx, "tuning %s: timing whole runs", search->target->name)};
    whole = confirm_winners(ctx, search, tuner->tuning, progress);
    tuner->interrupted = is_cut_short(search);
  }
  keep_results(tuner);
  if (whole.untuned > 0)
    note(tuner->lasting, "with its chains, a whole run of '%s' went from %.3f ms to %.3f ms", search->target->name,
         whole.untuned * 1e3, whole.tuned * 1e3);
}

bool tune(Context *ctx, const Target *target, TuningSubject subject, Effort effort, Tuning *tuning) {
  /* A board's own processor builds its candidates, which takes as long as on a CPU. */
  bool cpu = target->host->device->device_class == GFB_CLASS_CPU || target->host->address.remote;
  Tuner tuner = {.search = {.target = target, .subject = subject},
                 .lasting = ctx,
                 .tuning = tuning,
                 .effort = effort,
                 .deadline = seconds_now() + (cpu ? EFFORTS[effort].cpu_seconds : EFFORTS[effort].gpu_seconds)};
  sigset_t interrupt, before;
  sigemptyset(&interrupt);
  sigaddset(&interrupt, SIGINT);
  sigprocmask(SIG_BLOCK, &interrupt, &before);

  Context *own = context_create();
  const char *failure = context_try(own, search_all, &tuner);
  if (failure) failure = format(ctx, "%s", failure);
  context_destroy(own);

  bool interrupted = is_cut_short(&tuner.search);
  while (sigtimedwait(&interrupt, NULL, &(struct timespec){0}) == SIGINT) continue; /* ours and the sender's */
  sigprocmask(SIG_SETMASK, &before, NULL);
  if (failure) fail(ctx, "%s", failure);
  return !interrupted;
}

void survey_settings(Context *ctx, const Target *target, TuningSubject subject, const Survey *survey) {
  Tuner tuner = {
      .search = {.target = target, .subject = subject}, .survey = survey, .deadline = seconds_now() + survey->seconds};
  time_candidates(ctx, &tuner);
  if (lost_link(&tuner.search)) fail(ctx, "%s", lost_link(&tuner.search));
  for (int i = 0; i < tuner.search.configs.count; i++) {
    const Config *c = &tuner.search.configs.at[i];
    for (int round = 0; round < c->settings.count; round++) {
      const Trial *trial = &c->trials[round];
      if (trial->state == TRIAL_TIMED) survey->record(survey->user, c->id, c->settings.at[round], trial->seconds);
      if (trial->state == TRIAL_REJECTED)
        warn(ctx, "passed over '%s' for %s: %s", c->settings.at[round], c->id, trial->fault);
    }
  }
}
