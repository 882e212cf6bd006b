/* What the tuner found, and its text form: a line that gives the version, then a line for each config id, sorted.
 *
 *     gpufuse-tuning 1
 *     CONFIG_ID EFFORT TEMPLATE NAME=NUMBER ... [#tried=NUMBER] */
#ifndef TUNE_TUNING_FILE_H
#define TUNE_TUNING_FILE_H

#include "base/containers.h"
#include "base/text.h"

/* As an entry's effort, TUNE_NONE means a search that was cut short. */
typedef enum { TUNE_NONE, TUNE_RAPID, TUNE_NORMAL, TUNE_EXHAUSTIVE } Effort;
extern const char *const EFFORT_NAMES[]; /* ends with NULL */

typedef struct {
  const char *config_id, *settings;
  int batch_modifier;
  Effort effort;
  int tried; /* how many of the first candidates a search that was cut short got through */
  int line;  /* in the file that it came from, or 0 */
  bool used;
} TuningEntry;

/* A zeroed one is empty. */
typedef struct {
  Vec(TuningEntry *) entries;
  Map by_id;
  Map settings; /* for PlanOptions */
  bool changed;
} Tuning;

/* Skips a bad line with a warning, but fails on a file of another kind, which must not be written over. */
Tuning tuning_parse(Context *ctx, const char *path, const char *text, size_t length);
void tuning_print(Text *out, Tuning *tuning);

void tuning_put(Context *ctx, Tuning *tuning, TuningEntry entry);
TuningEntry *tuning_find(const Tuning *tuning, const char *config_id); /* NULL when absent */

#endif
