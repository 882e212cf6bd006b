/* Each launch's time on the device's clock, as a table, as JSON and as a timeline. */
#ifndef CLI_PROFILE_H
#define CLI_PROFILE_H

#include "json.h"
#include "session.h"

typedef struct {
  const Session *session;
  uint32_t first, end; /* the ids of the Run stage */
  uint32_t passes;
  uint64_t *start_ns, *end_ns; /* by pass, then by id */
  double *median_ms, total_ms; /* by id, and their sum */

  /* OpenCL tells no peak rates, so floors are reckoned from the best that any of these launches did. */
  double best_flops_per_second, best_bytes_per_second, shortest_ms;
} Profile;

Profile profile_take(const Session *session);
void profile_free(Profile *profile);

void profile_print(const Profile *profile);
void profile_write_json(const Profile *profile, Json *json);
void profile_write_trace(const Profile *profile, const char *path); /* in the Trace Event format */

#endif
