/* Measured times, and their text form:
 *
 *     gpufuse-timings 1
 *     CONFIG_ID MICROSECONDS FAMILY NAME=NUMBER ... */
#ifndef COSTS_TIMINGS_H
#define COSTS_TIMINGS_H

#include "base/containers.h"
#include "base/text.h"

typedef struct {
  const char *config_id, *settings;
  double seconds;
} Timing;

/* Start one as `Timings timings = {.ctx = ctx}`. */
typedef struct {
  Context *ctx;
  Vec(Timing *) all;
  Map by_key; /* from an id, and from an id with its settings */
} Timings;

/* Copies the strings. Of two times for one tiling the shorter stays, as noise only adds time. */
void timings_add(Timings *timings, Timing timing);

bool timings_have(const Timings *timings, const char *config_id);
const Timing *timings_find(const Timings *timings, const char *config_id, const char *settings); /* or NULL */

void timings_parse(Timings *timings, const char *path, const char *text);
void timings_print(Text *out, const Timings *timings);

#endif
