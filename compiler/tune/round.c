/* One round of a search. Its process plans and cross-compiles; the driver runs in a child of that, which is started
 * again after a candidate has killed it. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "target/build.h"
#include "tune/batch.h"

/* The system drops a dead process's lock. Unlocking first keeps two that both want it alone from deadlock. */
static void hold_lock(const Search *search, short type) {
  alarm(0);
  (void)fcntl(search->lock, F_SETLK, &(struct flock){.l_type = F_UNLCK});
  (void)fcntl(search->lock, F_SETLKW, &(struct flock){.l_type = type});
}

static void run_on_device(Context *ctx, void *user, Text *output) {
  Batch *batch = user;
  (void)output;
  hold_lock(batch->search, F_RDLCK);
  alarm(BUILD_SECONDS);
  check_batch(ctx, runner_open(ctx, &batch->search->target->host->address), batch);
  hold_lock(batch->search, F_WRLCK);
  time_batch(ctx, batch);
}

static bool reject_culprit(const Batch *batch, const char *fault) {
  for (int i = 0; i < batch->count; i++) {
    if (batch->candidates[i].trial->state != TRIAL_RUNNING) continue;
    reject(batch->candidates[i].trial, fault);
    return true;
  }
  return false;
}

/* Other rounds fill the other cores, so only the default plan, which is built alone, gains from several programs. */
static Executable build_defaults(Context *ctx, const Search *search, bool warm) {
  Sources sources = plan_sources(ctx, search->plan, count_parts(search->target, search->plan), "tuning");
  if (warm) warm_driver_cache(ctx, search->target, search->plan, &search->weights, sources.at[0]);
  return build_executable(ctx, search->target, search->plan, &search->weights, sources);
}

/* The driver's process starts again without the candidate that killed it. */
static void run_built(Context *ctx, Batch *batch) {
  hold_lock(batch->search, F_UNLCK);
  Job job = {.body = run_on_device, .user = batch};
  do run_jobs(ctx, &job, 1, (Progress){0});
  while (job.failure && batch->round && !lost_link(batch->search) && reject_culprit(batch, job.failure));
  if (job.failure) fail(ctx, "%s", job.failure);
}

/* The candidates' units, after the Prepare units that they depend on. */
static Plan select_units(Context *ctx, const Plan *whole, const Candidate *candidates, int count) {
  bool *needed = NEW_ARRAY(ctx, bool, whole->buffers.count), *kept = NEW_ARRAY(ctx, bool, whole->units.count);
  for (int i = whole->units.count - 1; i >= 0; i--) {
    const Unit *unit = whole->units.at[i];
    kept[i] = count && candidates[count - 1].unit == unit;
    count -= kept[i];
    for (int k = 0; k < unit->arguments.count && unit->prepare; k++)
      kept[i] |= unit->arguments.at[k].written && needed[unit->arguments.at[k].buffer->id];
    for (int k = 0; k < unit->arguments.count && kept[i]; k++) needed[unit->arguments.at[k].buffer->id] = true;
  }
  Plan part = *whole;
  memset(&part.units, 0, sizeof part.units);
  for (int i = 0; i < whole->units.count; i++)
    if (kept[i]) PUSH(ctx, part.units, whole->units.at[i]);
  return part;
}

/* Round 0's kernels for the batch's config ids. */
static Batch *pair_with_defaults(Context *ctx, const Batch *batch, const Executable *defaults) {
  Batch *pair = NEW(ctx, Batch);
  *pair = (Batch){.search = batch->search,
                  .executable = *defaults,
                  .users = count_users(ctx, &defaults->plan),
                  .candidates = NEW_ARRAY(ctx, Candidate, batch->count),
                  .count = batch->count};
  for (int i = 0; i < batch->count; i++) {
    const Config *config = batch->candidates[i].config;
    pair->candidates[i] = (Candidate){.config = config, .unit = run_unit(&defaults->plan, config->position)};
  }
  pair->executable.plan = select_units(ctx, &defaults->plan, pair->candidates, pair->count);
  return pair;
}

/* Some of a later round's candidates, not yet built. */
typedef struct {
  Batch batch;
  const Plan *plan;
  const Weights *weights;
  const Executable *defaults; /* NULL unless they are timed beside the candidates */
} Attempt;

static void build_and_run(Context *ctx, void *user) {
  Attempt *attempt = user;
  Batch *batch = &attempt->batch;
  hold_lock(batch->search, F_RDLCK);
  Plan part = select_units(ctx, attempt->plan, batch->candidates, batch->count);
  Sources sources = plan_sources(ctx, &part, 1, "tuning");
  batch->executable = build_executable(ctx, batch->search->target, &part, attempt->weights, sources);
  if (attempt->defaults) batch->defaults = pair_with_defaults(ctx, batch, attempt->defaults);
  run_built(ctx, batch);
}

/* When a program does not build or load, halving finds the candidate at fault. */
static void run_or_halve(Context *ctx, Attempt attempt) {
  Batch *batch = &attempt.batch;
  if (!batch->count || lost_link(batch->search)) return;
  const char *failure = context_try(ctx, build_and_run, &attempt);
  if (!failure || lost_link(batch->search)) return;
  if (batch->count == 1) {
    reject(batch->candidates->trial, failure);
    return;
  }
  Attempt rest = attempt;
  batch->count /= 2;
  rest.batch.candidates += batch->count;
  rest.batch.count -= batch->count;
  run_or_halve(ctx, attempt);
  run_or_halve(ctx, rest);
}

static Plan *plan_round(Context *ctx, const Search *search, int round, Weights *weights) {
  Map *settings = NEW(ctx, Map);
  for (const Config *c = search->configs.at; c != END_OF(search->configs); c++)
    if (round < c->settings.count) map_put_string(ctx, settings, c->id, c->settings.at[round]);
  hold_lock(search, F_RDLCK);
  return search_plan(ctx, search, settings, weights);
}

static Batch list_candidates(Context *ctx, const Search *search, int round, const Plan *plan) {
  Batch batch = {.search = search,
                 .round = round,
                 .users = count_users(ctx, plan),
                 .candidates = NEW_ARRAY(ctx, Candidate, search->configs.count)};
  for (const Config *c = search->configs.at; c != END_OF(search->configs); c++) {
    if (round >= c->settings.count) continue;
    Unit *unit = run_unit(plan, c->position);
    CHECK(ctx, unit && unit->config_id && !strcmp(unit->config_id, c->id));
    /* The planner puts the default in place of settings that it finds invalid. */
    if (round && !strcmp(unit->settings, c->settings.at[0])) continue;
    batch.candidates[batch.count++] = (Candidate){.config = c, .trial = &c->trials[round], .unit = unit};
  }
  return batch;
}

static void run_first_round(Context *ctx, const Search *search) {
  Batch batch = list_candidates(ctx, search, 0, search->plan);
  batch.executable = build_defaults(ctx, search, true);
  run_built(ctx, &batch);
}

static void run_later_round(Context *ctx, const Search *search, int round) {
  Weights weights = {0};
  const Plan *plan = plan_round(ctx, search, round, &weights);
  Attempt attempt = {list_candidates(ctx, search, round, plan), plan, &weights, NULL};
  /* A CPU's speed drifts by more than candidates differ. Its driver has round 0's program in its cache. */
  Executable defaults;
  if (search->target->machine.cpu) {
    defaults = build_defaults(ctx, search, false);
    attempt.defaults = &defaults;
  }
  run_or_halve(ctx, attempt);
}

void run_round(Context *ctx, void *user, Text *output) {
  const Round *round = user;
  (void)output;
  if (round->number)
    run_later_round(ctx, round->search, round->number);
  else
    run_first_round(ctx, round->search);
}
