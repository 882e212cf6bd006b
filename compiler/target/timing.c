/* Times a heat. Its units take turns, so that each meets the caches much as it does in a run. */
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "target/heat.h"

enum { MIN_PASSES = 5, MAX_PASSES = 200, BATCH_MODIFIER_REACH = 2 };

/* A candidate's time over its default's, by pass. */
typedef struct {
  int count;
  double at[MAX_PASSES];
} Ratios;

void limit_time(const Entrant *e, unsigned seconds) { alarm(seconds + (unsigned)(100 * e->config->trials[0].seconds)); }

/* Noise only ever adds time, so the best pass counts. */
static void time_once(Session *session, const Entrant *e, int reach) {
  Trial trial = *e->trial;
  limit_time(e, LAUNCH_SECONDS);
  e->trial->state = TRIAL_RUNNING;
  for (int modifier = -reach; modifier <= reach; modifier++) {
    if (reach) session_set_batch_modifier(session, e->unit, modifier);
    double seconds = session_launch(session, e->unit);
    if (seconds < trial.seconds) trial = (Trial){.state = trial.state, .seconds = seconds, .batch_modifier = modifier};
  }
  *e->trial = trial;
}

static int compare_numbers(const void *left, const void *right) {
  double a = *(const double *)left, b = *(const double *)right;
  return (a > b) - (a < b);
}

/* The two take turns to go first, and the median ratio counts. */
static void time_pair(const Heat *heat, Session *session, Session *defaults, const Entrant *e, Ratios *ratios) {
  const Unit *rival = run_unit(heat->search->plan, e->config->position);
  limit_time(e, LAUNCH_SECONDS);
  double theirs = ratios->count % 2 ? session_launch(defaults, rival) : 0;
  e->trial->state = TRIAL_RUNNING;
  double own = session_launch(session, e->unit);
  e->trial->state = TRIAL_RIGHT;
  if (ratios->count % 2 == 0) theirs = session_launch(defaults, rival);
  ratios->at[ratios->count++] = theirs > 0 ? own / theirs : 1;
  qsort(ratios->at, (size_t)ratios->count, sizeof *ratios->at, compare_numbers);
  e->trial->seconds = e->config->trials[0].seconds * ratios->at[ratios->count / 2];
}

void time_heat(Context *ctx, const Heat *heat, Session *session, Session *defaults) {
  const gfb_device *device = heat->search->target->host->device;
  int reach = device->features & GFB_FEATURE_ARM_SCHEDULING ? BATCH_MODIFIER_REACH : 0;
  /* On a GPU the default gets more passes, as an unlucky one would let worse settings win. */
  double end = seconds_now() + (device->device_class == GFB_CLASS_CPU ? 1.5 : heat->round ? 0.1 : 0.3);
  Ratios *ratios = NEW_ARRAY(ctx, Ratios, heat->count);
  for (int i = 0; i < heat->count; i++)
    heat->entrants[i].trial->seconds = heat->round ? INFINITY : BUILD_SECONDS / 100.0;
  for (int pass = 0; pass < MIN_PASSES || (pass < MAX_PASSES && seconds_now() < end); pass++) {
    for (int i = 0; i < heat->count; i++) {
      const Entrant *e = &heat->entrants[i];
      bool hopeless = pass > 2 && e->trial->seconds > 2 * e->config->trials[0].seconds;
      if (e->trial->state != TRIAL_RIGHT || hopeless) continue;
      if (defaults)
        time_pair(heat, session, defaults, e, &ratios[i]);
      else
        time_once(session, e, reach);
    }
  }
  for (int i = 0; i < heat->count; i++)
    if (heat->entrants[i].trial->state == TRIAL_RIGHT) heat->entrants[i].trial->state = TRIAL_TIMED;
}
