/* One round of a search. Its process plans and cross-compiles; the driver runs in a child of that, which is started
 * again after a candidate has killed it. */
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "target/build.h"
#include "target/heat.h"
#include "target/samples.h"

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

static void record(Context *ctx, const Heat *heat, Session *session) {
  for (int i = 0; i < heat->plan.buffers.count; i++) {
    const Buffer *buffer = heat->plan.buffers.at[i];
    if (buffer->kind != BUFFER_INPUT) continue;
    session_write(session, buffer,
                  random_elements(ctx, buffer->type, buffer->bytes / type_size(buffer->type), (uint64_t)i));
  }
  Entrant *next = heat->entrants;
  for (int i = 0; i < heat->plan.units.count; i++) {
    const Unit *unit = heat->plan.units.at[i];
    Entrant *e = next < heat->entrants + heat->count && next->unit == unit ? next++ : NULL;
    Arguments passing = e ? passing_arguments(ctx, unit, heat->users) : (Arguments){0};
    alarm(BUILD_SECONDS);
    for (int k = 0; k < passing.count; k++)
      session_read(session, passing.at[k].buffer, e->config->snapshots.at[k].before);
    if (!unit->prepare) (void)session_launch(session, unit);
    for (int k = 0; k < passing.count; k++)
      if (passing.at[k].written) session_read(session, passing.at[k].buffer, e->config->snapshots.at[k].after);
    if (e) e->trial->state = TRIAL_RIGHT;
  }
}

static bool holds(Context *ctx, const Heat *heat, Session *session, const Buffer *buffer, const void *expected) {
  void *actual = allocate_block(ctx, buffer->bytes);
  session_read(session, buffer, actual);
  double tolerance = heat->search->planner.half || buffer->type == TYPE_F16 ? 1e-2 : 2e-4;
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

static bool replays(Context *ctx, const Heat *heat, Session *session, const Entrant *e) {
  Arguments passing = passing_arguments(ctx, e->unit, heat->users);
  const Snapshot *snapshots = e->config->snapshots.at;
  restore_record(ctx, session, e->config, passing);
  (void)session_launch(session, e->unit);
  for (int k = 0; k < passing.count; k++)
    if (snapshots[k].after && !holds(ctx, heat, session, passing.at[k].buffer, snapshots[k].after)) return false;
  return true;
}

static void replay(Context *ctx, const Heat *heat, Session *session) {
  for (Entrant *e = heat->entrants; e < heat->entrants + heat->count; e++) {
    if (e->trial->state == TRIAL_REJECTED) continue;
    limit_time(e, heat->codes->kind == GFB_CODE_SOURCE ? COMPILING_LAUNCH_SECONDS : LAUNCH_SECONDS);
    e->trial->state = TRIAL_RUNNING;
    if (replays(ctx, heat, session, e))
      e->trial->state = TRIAL_RIGHT;
    else
      reject(e->trial, "its result is not the default's");
  }
}

static Session *open_heat(Context *ctx, const Heat *heat) {
  Session *session = session_open(ctx, heat->search->target->host->selector, &heat->plan, heat->weights);
  for (int i = 0; i < heat->programs; i++) session_add_program(session, heat->codes[i]);
  for (int i = 0; i < heat->plan.units.count; i++)
    if (heat->plan.units.at[i]->prepare) (void)session_launch(session, heat->plan.units.at[i]);
  return session;
}

static Session *open_defaults(Context *ctx, const Heat *heat) {
  Session *session = open_heat(ctx, heat->defaults);
  for (const Entrant *e = heat->entrants; e < heat->entrants + heat->count; e++) {
    const Unit *unit = run_unit(heat->search->plan, e->config->position);
    restore_record(ctx, session, e->config, passing_arguments(ctx, unit, heat->defaults->users));
    (void)session_launch(session, unit);
  }
  return session;
}

static void run_on_device(Context *ctx, void *user, Text *output) {
  const Heat *heat = user;
  (void)output;
  hold_lock(heat->search, F_RDLCK);
  alarm(BUILD_SECONDS);
  Session *session = open_heat(ctx, heat), *defaults = heat->defaults ? open_defaults(ctx, heat) : NULL;
  if (heat->round)
    replay(ctx, heat, session);
  else
    record(ctx, heat, session);
  hold_lock(heat->search, F_WRLCK);
  time_heat(ctx, heat, session, defaults);
}

/* ---- Around the device ---- */

static bool reject_culprit(const Heat *heat, const char *fault) {
  for (int i = 0; i < heat->count; i++) {
    if (heat->entrants[i].trial->state != TRIAL_RUNNING) continue;
    reject(heat->entrants[i].trial, fault);
    return true;
  }
  return false;
}

static void build(Context *ctx, Heat *heat) {
  /* The other rounds fill the other cores, so only round 0 gains from several programs. */
  int parts = heat->round ? 1 : count_parts(heat->search->target, &heat->plan);
  Sources sources = plan_sources(ctx, &heat->plan, parts, "tuning");
  heat->codes = build_for_session(ctx, heat->search->target, &heat->plan, sources);
  heat->programs = sources.count;
  if (heat->entrants && !heat->round)
    warm_driver_cache(ctx, heat->search->target, &heat->plan, heat->weights, sources.at[0], false);
}

static void build_and_run(Context *ctx, void *user) {
  Heat *heat = user;
  hold_lock(heat->search, F_RDLCK);
  build(ctx, heat);
  hold_lock(heat->search, F_UNLCK);
  Job job = {.body = run_on_device, .user = heat};
  do run_jobs(ctx, &job, 1, (Progress){0});
  while (job.failure && heat->round && reject_culprit(heat, job.failure));
  if (job.failure) fail(ctx, "%s", job.failure);
}

/* The entrants' units, after the Prepare units that they depend on. */
static Plan select_units(Context *ctx, const Plan *whole, const Entrant *entrants, int count) {
  bool *needed = NEW_ARRAY(ctx, bool, whole->buffers.count), *kept = NEW_ARRAY(ctx, bool, whole->units.count);
  for (int i = whole->units.count - 1; i >= 0; i--) {
    const Unit *unit = whole->units.at[i];
    kept[i] = count && entrants[count - 1].unit == unit;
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
static void run_heat(Context *ctx, const Plan *whole, Heat heat) {
  if (!heat.count) return;
  heat.plan = select_units(ctx, whole, heat.entrants, heat.count);
  const char *failure = context_try(ctx, build_and_run, &heat);
  if (!failure) return;
  if (heat.count == 1) {
    reject(heat.entrants->trial, failure);
    return;
  }
  Heat rest = heat;
  heat.count /= 2;
  rest.entrants += heat.count;
  rest.count -= heat.count;
  run_heat(ctx, whole, heat);
  run_heat(ctx, whole, rest);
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
  Heat heat = {.search = search,
               .round = number,
               .plan = *plan,
               .weights = number ? &weights : &search->weights,
               .users = count_users(ctx, plan),
               .entrants = NEW_ARRAY(ctx, Entrant, search->configs.count)};
  for (const Config *c = search->configs.at; c < search->configs.at + search->configs.count; c++) {
    if (number >= c->settings.count) continue;
    Unit *unit = run_unit(plan, c->position);
    CHECK(ctx, unit && unit->config_id && !strcmp(unit->config_id, c->id));
    /* The planner puts the default in place of settings that it finds invalid. */
    if (number && !strcmp(unit->settings, c->settings.at[0])) continue;
    heat.entrants[heat.count++] = (Entrant){c, &c->trials[number], unit};
  }
  /* A processor's speed drifts by more than candidates differ. Its driver has round 0's program in its cache. */
  if (number && search->target->machine.cpu) {
    heat.defaults = NEW(ctx, Heat);
    *heat.defaults = (Heat){
        .search = search, .plan = *search->plan, .weights = &search->weights, .users = count_users(ctx, search->plan)};
    build(ctx, heat.defaults);
  }
  if (number)
    run_heat(ctx, plan, heat);
  else
    build_and_run(ctx, &heat);
}
