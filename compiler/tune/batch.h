/* What round.c, which builds and checks candidates, shares with timing.c. */
#ifndef TUNE_BATCH_H
#define TUNE_BATCH_H

#include "target/session.h"
#include "tune/search.h"

enum { BUILD_SECONDS = 900, LAUNCH_SECONDS = 10 };

typedef struct {
  const Config *config;
  Trial *trial;
  Unit *unit;
} Candidate;

/* Candidates that are built together. */
typedef struct Batch {
  const Search *search;
  int round;
  Plan plan; /* with the units to build alone */
  const Weights *weights;
  const int *users;
  Candidate *candidates;
  int count;
  BundleCode *codes;
  int programs;
  struct Batch *defaults; /* round 0's kernels without candidates, if these are to be timed beside them */
} Batch;

/* Ends this process unless the candidate's next launch is over in time. */
void limit_time(const Candidate *candidate, unsigned seconds);

/* Times the candidates that are TRIAL_RIGHT. `defaults` is a session of batch->defaults, or NULL. */
void time_batch(Context *ctx, const Batch *batch, Session *session, Session *defaults);

#endif
