/* One round of a search. Its process plans and cross-compiles; the driver runs in a child of that, which is started
 * again after a candidate has killed it. */
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "target/build.h"
#include "target/samples.h"
#include "tune/batch.h"

enum { COMPILING_LAUNCH_SECONDS = 60 };

/* The system drops a dead process's lock. Unlocking first keeps two that both want it alone from deadlock. */
static void hold_lock(const Search *search, short type) {
  alarm(0);
  (void)fcntl(search->lock, F_SETLK, &(struct flock){.l_type = F_UNLCK});
  (void)fcntl(search->lock, F_SETLKW, &(struct flock){.l_type = type});
}

static void reject(Trial *trial, const char *fault) {
  trial->state = TRIAL_REJECTED;
  (void)snprintf(trial->fault, sizeof trial->fault, "%s", fault);
}

/* ---- On the device ---- */

static void record(Context *ctx, const Batch *batch, Session *session) {
  for (int i = 0; i < batch->plan.buffers.count; i++) {
    const Buffer *buffer = batch->plan.buffers.at[i];
    if (buffer->kind != BUFFER_INPUT) continue;
    session_write(session, buffer,
                  random_elements(ctx, buffer->type, buffer->bytes / type_size(buffer->type), (uint64_t)i));
  }
  Candidate *next = batch->candidates;
  for (int i = 0; i < batch->plan.units.count; i++) {
    const Unit *unit = batch->plan.units.at[i];
    Candidate *candidate = next < batch->candidates + batch->count && next->unit == unit ? next++ : NULL;
    Arguments passing = candidate ? passing_arguments(ctx, unit, batch->users) : (Arguments){0};
    alarm(BUILD_SECONDS);
    for (int k = 0; k < passing.count; k++)
      session_read(session, passing.at[k].buffer, candidate->config->snapshots.at[k].before);
    if (!unit->prepare) (void)session_launch(session, unit);
    for (int k = 0; k < passing.count; k++)
      if (passing.at[k].written) session_read(session, passing.at[k].buffer, candidate->config->snapshots.at[k].after);
    if (candidate) candidate->trial->state = TRIAL_RIGHT;
  }
}

static bool holds(Context *ctx, const Batch *batch, Session *session, const Buffer *buffer, const void *expected) {
  void *actual = allocate_block(ctx, buffer->bytes);
  session_read(session, buffer, actual);
  double tolerance = batch->search->subject.half || buffer->type == TYPE_F16 ? 1e-2 : 2e-4;
  bool near = drift(buffer->type, actual, expected, buffer->bytes / type_size(buffer->type)) <= tolerance;
  release_block(ctx, actual);
  return near;
}

static void restore_record(Context *ctx, Session *session, const Config *config, Arguments passing) {
  CHECK(ctx, passing.count == config->snapshots.count);
  for (int k = 0; k < passing.count; k++) {
    CHECK(ctx, passing.at[k].buffer->bytes == config->snapshots.at[k].bytes);
    session_write(session, passing.at[k].buffer, config->snapshots.at[k].before);
  }
}

static bool replays(Context *ctx, const Batch *batch, Session *session, const Candidate *candidate) {
  Arguments passing = passing_arguments(ctx, candidate->unit, batch->users);
  const Snapshot *snapshots = candidate->config->snapshots.at;
  restore_record(ctx, session, candidate->config, passing);
  (void)session_launch(session, candidate->unit);
  for (int k = 0; k < passing.count; k++)
    if (snapshots[k].after && !holds(ctx, batch, session, passing.at[k].buffer, snapshots[k].after)) return false;
  return true;
}

static void replay(Context *ctx, const Batch *batch, Session *session) {
  for (Candidate *candidate = batch->candidates; candidate < batch->candidates + batch->count; candidate++) {
    if (candidate->trial->state == TRIAL_REJECTED) continue;
    limit_time(candidate, batch->codes->kind == GFB_CODE_SOURCE ? COMPILING_LAUNCH_SECONDS : LAUNCH_SECONDS);
    candidate->trial->state = TRIAL_RUNNING;
    if (replays(ctx, batch, session, candidate))
      candidate->trial->state = TRIAL_RIGHT;
    else
      reject(candidate->trial, "its result is not the default's");
  }
}

static Session *open_batch(Context *ctx, const Batch *batch) {
  Session *session = session_open(ctx, batch->search->target->host->selector, &batch->plan, batch->weights);
  for (int i = 0; i < batch->programs; i++) session_add_program(session, batch->codes[i]);
  for (int i = 0; i < batch->plan.units.count; i++)
    if (batch->plan.units.at[i]->prepare) (void)session_launch(session, batch->plan.units.at[i]);
  return session;
}

static Session *open_defaults(Context *ctx, const Batch *batch) {
  Session *session = open_batch(ctx, batch->defaults);
  for (const Candidate *candidate = batch->candidates; candidate < batch->candidates + batch->count; candidate++) {
    const Unit *unit = run_unit(batch->search->plan, candidate->config->position);
    restore_record(ctx, session, candidate->config, passing_arguments(ctx, unit, batch->defaults->users));
    (void)session_launch(session, unit);
  }
  return session;
}

static void run_on_device(Context *ctx, void *user, Text *output) {
  const Batch *batch = user;
  (void)output;
  hold_lock(batch->search, F_RDLCK);
  alarm(BUILD_SECONDS);
  Session *session = open_batch(ctx, batch), *defaults = batch->defaults ? open_defaults(ctx, batch) : NULL;
  if (batch->round)
    replay(ctx, batch, session);
  else
    record(ctx, batch, session);
  hold_lock(batch->search, F_WRLCK);
  time_batch(ctx, batch, session, defaults);
}

/* ---- Around the device ---- */

static bool reject_culprit(const Batch *batch, const char *fault) {
  for (int i = 0; i < batch->count; i++) {
    if (batch->candidates[i].trial->state != TRIAL_RUNNING) continue;
    reject(batch->candidates[i].trial, fault);
    return true;
  }
  return false;
}

static void build(Context *ctx, Batch *batch) {
  /* The other rounds fill the other cores, so only round 0 gains from several programs. */
  int parts = batch->round ? 1 : count_parts(batch->search->target, &batch->plan);
  Sources sources = plan_sources(ctx, &batch->plan, parts, "tuning");
  batch->codes = build_for_session(ctx, batch->search->target, &batch->plan, sources);
  batch->programs = sources.count;
  if (batch->candidates && !batch->round)
    warm_driver_cache(ctx, batch->search->target, &batch->plan, batch->weights, sources.at[0], false);
}

static void build_and_run(Context *ctx, void *user) {
  Batch *batch = user;
  hold_lock(batch->search, F_RDLCK);
  build(ctx, batch);
  hold_lock(batch->search, F_UNLCK);
  Job job = {.body = run_on_device, .user = batch};
  do run_jobs(ctx, &job, 1, (Progress){0});
  while (job.failure && batch->round && reject_culprit(batch, job.failure));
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

/* When a program does not build, halving finds the candidate at fault. */
static void run_batch(Context *ctx, const Plan *whole, Batch batch) {
  if (!batch.count) return;
  batch.plan = select_units(ctx, whole, batch.candidates, batch.count);
  const char *failure = context_try(ctx, build_and_run, &batch);
  if (!failure) return;
  if (batch.count == 1) {
    reject(batch.candidates->trial, failure);
    return;
  }
  Batch rest = batch;
  batch.count /= 2;
  rest.candidates += batch.count;
  rest.count -= batch.count;
  run_batch(ctx, whole, batch);
  run_batch(ctx, whole, rest);
}

static Plan *plan_round(Context *ctx, const Search *search, int round, Weights *weights) {
  Map *settings = NEW(ctx, Map);
  for (const Config *c = search->configs.at; c < search->configs.at + search->configs.count; c++)
    if (round < c->settings.count) map_put_string(ctx, settings, c->id, c->settings.at[round]);
  hold_lock(search, F_RDLCK);
  return search_plan(ctx, search, settings, weights);
}

void run_round(Context *ctx, void *round, Text *output) {
  const Search *search = ((Round *)round)->search;
  int number = ((Round *)round)->number;
  (void)output;
  Weights weights = {0};
  const Plan *plan = number ? plan_round(ctx, search, number, &weights) : search->plan;
  Batch batch = {.search = search,
                 .round = number,
                 .plan = *plan,
                 .weights = number ? &weights : &search->weights,
                 .users = count_users(ctx, plan),
                 .candidates = NEW_ARRAY(ctx, Candidate, search->configs.count)};
  for (const Config *c = search->configs.at; c < search->configs.at + search->configs.count; c++) {
    if (number >= c->settings.count) continue;
    Unit *unit = run_unit(plan, c->position);
    CHECK(ctx, unit && unit->config_id && !strcmp(unit->config_id, c->id));
    /* The planner puts the default in place of settings that it finds invalid. */
    if (number && !strcmp(unit->settings, c->settings.at[0])) continue;
    batch.candidates[batch.count++] = (Candidate){c, &c->trials[number], unit};
  }
  /* A processor's speed drifts by more than candidates differ. Its driver has round 0's program in its cache. */
  if (number && search->target->machine.cpu) {
    batch.defaults = NEW(ctx, Batch);
    *batch.defaults = (Batch){
        .search = search, .plan = *search->plan, .weights = &search->weights, .users = count_users(ctx, search->plan)};
    build(ctx, batch.defaults);
  }
  if (number)
    run_batch(ctx, plan, batch);
  else
    build_and_run(ctx, &batch);
}
