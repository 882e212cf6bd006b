/* Round 0 records what goes into and comes out of its candidates, and the later rounds must reproduce that. */
#include <stdio.h>
#include <unistd.h>

#include "target/samples.h"
#include "tune/batch.h"

enum { COMPILING_LAUNCH_SECONDS = 60 }; /* from source, a driver may compile a kernel at its first launch */

/* The most that a candidate's result may differ from the default's, as a part of the largest value. */
#define FLOAT_TOLERANCE 2e-4
#define HALF_TOLERANCE 1e-2

void reject(Trial *trial, const char *fault) {
  trial->state = TRIAL_REJECTED;
  (void)snprintf(trial->fault, sizeof trial->fault, "%s", fault);
}

/* Candidates are timed over and over in turn, so none may overwrite the operands of another. */
static void load(Context *ctx, Runner *runner, Batch *batch) {
  const Plan *plan = &batch->executable.plan;
  bool *apart = NEW_ARRAY(ctx, bool, plan->buffers.count);
  for (Candidate *candidate = batch->candidates; candidate < batch->candidates + batch->count; candidate++) {
    const Arguments *arguments = &candidate->unit->arguments;
    for (int k = 0; k < arguments->count; k++) apart[arguments->at[k].buffer->id] = true;
    candidate->launch = 0;
    while (plan->units.at[candidate->launch] != candidate->unit) candidate->launch++;
  }
  batch->probe = load_probe(ctx, runner, &batch->executable, (ProbeOptions){.apart = apart});
}

static void record_candidate(Context *ctx, const Batch *batch, const Candidate *candidate) {
  Arguments passing = passing_arguments(ctx, candidate->unit, batch->users);
  const Snapshot *snapshots = candidate->config->snapshots.at;
  for (int k = 0; k < passing.count; k++) read_buffer(batch->probe, passing.at[k].buffer, snapshots[k].before);
  (void)runner_launch(batch->probe, candidate->launch);
  for (int k = 0; k < passing.count; k++)
    if (passing.at[k].written) read_buffer(batch->probe, passing.at[k].buffer, snapshots[k].after);
  candidate->trial->state = TRIAL_RIGHT;
}

static void record(Context *ctx, const Batch *batch) {
  const Plan *plan = &batch->executable.plan;
  for (int id = 0; id < plan->buffers.count; id++) {
    const Buffer *buffer = plan->buffers.at[id];
    if (buffer->kind != BUFFER_INPUT || !batch->users[id]) continue;
    int64_t elements = buffer->bytes / type_size(buffer->type);
    write_buffer(batch->probe, buffer, random_elements(ctx, buffer->type, elements, (uint64_t)id));
  }
  const Candidate *next = batch->candidates;
  for (int launch = 0; launch < plan->units.count; launch++) {
    alarm(BUILD_SECONDS);
    if (next < batch->candidates + batch->count && next->launch == launch)
      record_candidate(ctx, batch, next++);
    else if (!plan->units.at[launch]->prepare)
      (void)runner_launch(batch->probe, launch);
  }
}

static bool holds(Context *ctx, const Batch *batch, const Buffer *buffer, const void *expected) {
  void *actual = allocate_block(ctx, buffer->bytes);
  read_buffer(batch->probe, buffer, actual);
  double tolerance = batch->search->subject.half || buffer->type == TYPE_F16 ? HALF_TOLERANCE : FLOAT_TOLERANCE;
  bool near = drift(buffer->type, actual, expected, buffer->bytes / type_size(buffer->type)) <= tolerance;
  release_block(ctx, actual);
  return near;
}

/* Returns the buffers that it filled, in the order of the record's snapshots. */
static Arguments launch_on_record(Context *ctx, const Batch *batch, const Candidate *candidate) {
  Arguments passing = passing_arguments(ctx, candidate->unit, batch->users);
  const Config *config = candidate->config;
  CHECK(ctx, passing.count == config->snapshots.count);
  for (int k = 0; k < passing.count; k++) {
    CHECK(ctx, passing.at[k].buffer->bytes == config->snapshots.at[k].bytes);
    write_buffer(batch->probe, passing.at[k].buffer, config->snapshots.at[k].before);
  }
  (void)runner_launch(batch->probe, candidate->launch);
  return passing;
}

static bool replays(Context *ctx, const Batch *batch, const Candidate *candidate) {
  Arguments passing = launch_on_record(ctx, batch, candidate);
  const Snapshot *snapshots = candidate->config->snapshots.at;
  for (int k = 0; k < passing.count; k++)
    if (snapshots[k].after && !holds(ctx, batch, passing.at[k].buffer, snapshots[k].after)) return false;
  return true;
}

static void replay(Context *ctx, const Batch *batch) {
  bool from_source = batch->executable.programs->codes.at->kind == GFB_CODE_SOURCE;
  for (Candidate *candidate = batch->candidates; candidate < batch->candidates + batch->count; candidate++) {
    if (candidate->trial->state == TRIAL_REJECTED) continue;
    limit_time(candidate, from_source ? COMPILING_LAUNCH_SECONDS : LAUNCH_SECONDS);
    candidate->trial->state = TRIAL_RUNNING;
    if (replays(ctx, batch, candidate))
      candidate->trial->state = TRIAL_RIGHT;
    else
      reject(candidate->trial, "its result is not the default's");
  }
}

void check_batch(Context *ctx, Runner *runner, Batch *batch) {
  alarm(BUILD_SECONDS);
  load(ctx, runner, batch);
  if (batch->defaults) {
    load(ctx, runner, batch->defaults);
    for (int i = 0; i < batch->count; i++)
      (void)launch_on_record(ctx, batch->defaults, &batch->defaults->candidates[i]);
  }
  if (batch->round)
    replay(ctx, batch);
  else
    record(ctx, batch);
}
