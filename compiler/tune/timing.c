/* Times a batch. Its units take turns, so that each meets the caches much as it does in a run. */
#include <math.h>
#include <unistd.h>

#include "tune/batch.h"

enum { MIN_PASSES = 5, MAX_PASSES = 200, BATCH_MODIFIER_REACH = 2 };

/* A candidate's time over its default's, by pass. */
typedef struct {
  int count;
  double at[MAX_PASSES];
} Ratios;

void limit_time(const Candidate *candidate, unsigned seconds) {
  alarm(seconds + (unsigned)(100 * candidate->config->trials[0].seconds));
}

/* Noise only ever adds time, so the best pass counts. */
static void time_once(LoadedBundle *probe, const Candidate *candidate, int reach) {
  Trial trial = *candidate->trial;
  limit_time(candidate, LAUNCH_SECONDS);
  candidate->trial->state = TRIAL_RUNNING;
  for (int modifier = -reach; modifier <= reach; modifier++) {
    if (reach) runner_set_batch_modifier(probe, candidate->launch, modifier);
    double seconds = runner_launch(probe, candidate->launch);
    if (seconds < trial.seconds) trial = (Trial){.state = trial.state, .seconds = seconds, .batch_modifier = modifier};
  }
  *candidate->trial = trial;
}

/* The two take turns to go first, and the median ratio counts. */
static void time_pair(const Batch *batch, int number, Ratios *ratios) {
  const Candidate *candidate = &batch->candidates[number], *rival = &batch->defaults->candidates[number];
  limit_time(candidate, LAUNCH_SECONDS);
  double theirs = ratios->count % 2 ? runner_launch(batch->defaults->probe, rival->launch) : 0;
  candidate->trial->state = TRIAL_RUNNING;
  double own = runner_launch(batch->probe, candidate->launch);
  candidate->trial->state = TRIAL_RIGHT;
  if (ratios->count % 2 == 0) theirs = runner_launch(batch->defaults->probe, rival->launch);
  ratios->at[ratios->count++] = theirs > 0 ? own / theirs : 1;
  candidate->trial->seconds = candidate->config->trials[0].seconds * median(ratios->at, ratios->count);
}

void time_batch(Context *ctx, const Batch *batch) {
  const gfb_device *device = batch->search->target->host->device;
  int reach = device->features & GFB_FEATURE_ARM_SCHEDULING ? BATCH_MODIFIER_REACH : 0;
  /* On a GPU the default gets more passes, as an unlucky one would let worse settings win. */
  double end = seconds_now() + (device->device_class == GFB_CLASS_CPU ? 1.5 : batch->round ? 0.1 : 0.3);
  Ratios *ratios = NEW_ARRAY(ctx, Ratios, batch->count);
  for (int i = 0; i < batch->count; i++)
    batch->candidates[i].trial->seconds = batch->round ? INFINITY : BUILD_SECONDS / 100.0;
  for (int pass = 0; pass < MIN_PASSES || (pass < MAX_PASSES && seconds_now() < end); pass++) {
    for (int i = 0; i < batch->count; i++) {
      const Candidate *candidate = &batch->candidates[i];
      bool hopeless = pass > 2 && candidate->trial->seconds > 2 * candidate->config->trials[0].seconds;
      if (candidate->trial->state != TRIAL_RIGHT || hopeless) continue;
      if (batch->defaults)
        time_pair(batch, i, &ratios[i]);
      else
        time_once(batch->probe, candidate, reach);
    }
  }
  for (int i = 0; i < batch->count; i++)
    if (batch->candidates[i].trial->state == TRIAL_RIGHT) batch->candidates[i].trial->state = TRIAL_TIMED;
}
