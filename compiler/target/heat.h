/* What round.c, which builds and checks candidates, shares with timing.c. */
#ifndef TARGET_HEAT_H
#define TARGET_HEAT_H

#include "target/search.h"
#include "target/session.h"

enum { BUILD_SECONDS = 900, LAUNCH_SECONDS = 10 };

typedef struct {
  const Config *config;
  Trial *trial;
  Unit *unit;
} Entrant;

/* Entrants that are built together. */
typedef struct Heat {
  const Search *search;
  int round;
  Plan plan; /* with the units to build alone */
  const Weights *weights;
  const int *users;
  Entrant *entrants;
  int count;
  BundleCode *codes;
  int programs;
  struct Heat *defaults; /* round 0's kernels without entrants, if these are to be timed beside them */
} Heat;

/* Ends this process unless the entrant's next launch is over in time. */
void limit_time(const Entrant *e, unsigned seconds);

/* Times the entrants that are TRIAL_RIGHT. `defaults` is a session of heat->defaults, or NULL. */
void time_heat(Context *ctx, const Heat *heat, Session *session, Session *defaults);

#endif
