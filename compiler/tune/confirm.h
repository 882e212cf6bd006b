/* The last stage of a search, which times what ships.
 *
 * The rounds time each step as a launch of its own. In a bundle, short steps share a launch as a chain, and a tiling
 * that wins alone may lose there, or may break the chain in two. So where there are chains, the model is built as it
 * would ship, with the defaults and with the winners, and whole runs decide. */
#ifndef TUNE_CONFIRM_H
#define TUNE_CONFIRM_H

#include "tune/search.h"

/* A launch of a whole run. */
typedef struct {
  int steps;
  double seconds;
} TimedLaunch;

typedef Vec(TimedLaunch) Timeline;

/* Two plans of one model have the same steps in the same order, but may divide them into launches differently. A span
 * is a shortest run of steps that begins and ends with a launch in both, and so has a time in both. */
typedef struct {
  int first_step, end_step;
  double before, after; /* seconds */
} Span;

typedef Vec(Span) Spans;

Spans align_timelines(Context *ctx, const Timeline *before, const Timeline *after);

/* Whether the spans that hold a step of the config id, taken together, became slower. `ids` has each step's, or NULL.
 */
bool became_slower(const Spans *spans, const char *const *ids, const char *id);

/* Seconds of a whole run, or 0 where none was needed or none succeeded. */
typedef struct {
  double untuned, tuned;
} Confirmation;

/* Sets Config.overruled. `settled` has the settings of the config ids that were not searched. */
Confirmation confirm_winners(Context *ctx, Search *search, const Tuning *settled, Progress progress);

#endif
