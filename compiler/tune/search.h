/* The state of one search, shared by tuner.c, which steers it, and round.c, which runs in its children.
 *
 * Round 0 runs the default plan, and records what goes into and comes out of one unit of each config id. Round r plans
 * again with every config id at its r-th candidate, and replays those units against the record. At the end, the
 * winners must hold up in whole runs of the model as it ships (confirm.h). */
#ifndef TUNE_SEARCH_H
#define TUNE_SEARCH_H

#include "toolchain/process.h"
#include "tune/tuner.h"

typedef enum { TRIAL_UNTRIED, TRIAL_RUNNING, TRIAL_REJECTED, TRIAL_RIGHT, TRIAL_TIMED } TrialState;

/* One candidate of one config id. A child that dies leaves the culprit TRIAL_RUNNING. */
typedef struct {
  TrialState state;
  double seconds;
  int batch_modifier;
  char fault[512]; /* why it was rejected */
} Trial;

/* A buffer through which a unit meets other units. Settings change neither their number nor their layout. */
typedef struct {
  int64_t bytes;
  void *before, *after; /* `after` is NULL unless the unit writes it */
} Snapshot;

/* Trials and the snapshots' contents lie in shared memory. */
typedef struct {
  const char *id;
  int position, uses; /* of its first unit in the Run stage, and how many have it */
  Strings settings;   /* by round */
  Trial *trials;      /* by round */
  Vec(Snapshot) snapshots;
  bool overruled; /* its best candidate made the whole model slower */
} Config;

typedef struct {
  const Target *target;
  TuningSubject subject;
  Plan *plan; /* the default one */
  Weights weights;
  Vec(Config) configs;
  int lock; /* a file: a child that times holds it alone, and those that build share it */
} Search;

typedef struct {
  const Search *search;
  int number;
} Round;

Plan *search_plan(Context *ctx, const Search *search, const Map *settings, Weights *weights);
Unit *run_unit(const Plan *plan, int position);   /* NULL past the end */
int *count_users(Context *ctx, const Plan *plan); /* by buffer */
Arguments passing_arguments(Context *ctx, const Unit *unit, const int *users);
int best_round(const Config *config);     /* 0 when nothing clearly beats the default */
double median(double *values, int count); /* sorts them */
bool interrupt_is_pending(void);          /* a search holds Ctrl-C blocked */

const char *lost_link(const Search *search); /* NULL, or how the link to a remote device failed */
bool is_cut_short(const Search *search);     /* by that or by Ctrl-C, neither of which is a candidate's fault */

void run_round(Context *ctx, void *user, Text *output); /* a job's body, for a Round */

#endif
