/* What round.c, which builds candidates, shares with replay.c, which checks them, and timing.c. */
#ifndef TUNE_BATCH_H
#define TUNE_BATCH_H

#include "target/probe.h"
#include "tune/search.h"

enum { BUILD_SECONDS = 900, LAUNCH_SECONDS = 10 };

typedef struct {
  const Config *config;
  Trial *trial;
  Unit *unit;
  int launch; /* its number in its batch's probe */
} Candidate;

/* Candidates that are built together, in the order of their launches. */
typedef struct Batch {
  const Search *search;
  int round;
  Executable executable; /* after round 0, with only the candidates' launches and the Prepare units that they need */
  const int *users;      /* by buffer, in the whole plan */
  Candidate *candidates;
  int count;
  LoadedBundle *probe;    /* in the process that has the device */
  struct Batch *defaults; /* round 0's candidates of the same config ids, if these are to be timed beside them */
} Batch;

/* Ends this process unless the candidate's next launch is over in time. */
void limit_time(const Candidate *candidate, unsigned seconds);

void reject(Trial *trial, const char *fault);

/* replay.c: loads the batch, and leaves each candidate TRIAL_RIGHT or TRIAL_REJECTED. */
void check_batch(Context *ctx, Runner *runner, Batch *batch);

/* timing.c: times the candidates that are TRIAL_RIGHT. */
void time_batch(Context *ctx, const Batch *batch);

#endif
