/* --tune and --tuning-file. */
#include <string.h>
#include <sys/stat.h>

#include "driver/compilation.h"
#include "driver/files.h"
#include "tune/tuner.h"

enum { MAX_TUNING_BYTES = 64 << 20 };

void read_tuning(Compilation *c) {
  const char *path = c->options->tuning_file;
  if (!path) return;
  Text text = {.ctx = c->ctx};
  bool tuning = c->options->tune != TUNE_NONE;
  if (tuning)
    claim_destination(c->ctx, path, &c->files_read);
  else
    PUSH(c->ctx, c->files_read, path);
  bool exists = read_file(&text, path, MAX_TUNING_BYTES);
  if (!exists && !tuning) fail(c->ctx, "there is no tuning file '%s'; --tune rapid would make it", path);
  c->tuning = tuning_parse(c->ctx, path, text_string(&text), text.length);
  c->tuning.changed = !exists;
  if (!tuning && !c->tuning.entries.count) warn(c->ctx, "the tuning file '%s' has no entries", path);
}

static void write_tuning(Compilation *c, const char *path) {
  Text text = {.ctx = c->ctx};
  tuning_print(&text, &c->tuning);
  write_file(&text, path);
  c->tuning.changed = false;
}

typedef struct {
  const Compilation *c;
  const ShapeSet *set;
} TunedSet;

/* States are plain inputs and outputs here, so that every timed run is the same. */
static Plan *plan_set(Context *ctx, const ShapeSet *set, const PlanOptions *options) {
  LowerOptions lowering = set->options;
  lowering.states.count = 0;
  return plan_graph(lower_model(ctx, set->model, &lowering), options);
}

/* With the weights as the leading set will lay them out, since that is how they ship. */
static Plan *plan_as_shipped(Context *ctx, const void *user, const PlanOptions *options) {
  const TunedSet *tuned = user;
  if (tuned->set != tuned->c->leading) {
    PlanOptions leading = *options;
    leading.settings = &tuned->c->tuning.settings;
    leading.tuning = false;
    (void)plan_set(ctx, tuned->c->leading, &leading);
  }
  return plan_set(ctx, tuned->set, options);
}

static bool is_portable(const Target *target) { return !strcmp(target->name, "portable"); }

/* Beside a target for this device, `portable` is for other devices, and this one's timings say nothing about them. */
static bool is_worth_tuning(const Compilation *c, const Target *target) {
  for (const Target *other = c->runnable.at; other != END_OF(c->runnable); other++)
    if (is_portable(target) && !is_portable(other) && other->host == target->host && target_runs_here(other))
      return false;
  return target_runs_here(target);
}

static bool tune_set(Compilation *c, const Target *target, const ShapeSet *set) {
  TuningSubject subject = {plan_as_shipped, &(TunedSet){c, set}, c->options->half};
  bool whole = tune(c->ctx, target, subject, c->options->tune, &c->tuning);
  if (c->options->tuning_file && c->tuning.changed) write_tuning(c, c->options->tuning_file);
  return whole;
}

/* False if it was interrupted. */
static bool tune_target(Compilation *c, const Target *target) {
  if (!tune_set(c, target, c->leading)) return false;
  EACH_SET(c, set) {
    if (set != c->leading && !tune_set(c, target, set)) return false;
  }
  return true;
}

static bool can_be_tuned(const Compilation *c, const Target *target) {
  for (int i = 0; i < c->runnable.count; i++)
    if (!strcmp(c->runnable.at[i].name, target->name) && target_runs_here(&c->runnable.at[i])) return true;
  warn(c->ctx, "'%s' cannot be tuned on %s", target->name,
       c->hosts.count > 1 ? "any of these devices" : target->host->device->name);
  return false;
}

/* Where devices share config ids, the first settles them. */
void tune_targets(Compilation *c) {
  if (c->options->tune == TUNE_NONE) return;
  bool any = false;
  for (int i = 0; i < c->targets.count; i++) any |= can_be_tuned(c, &c->targets.at[i]);
  if (!any) fail(c->ctx, "no target runs on this device; tune where one does, and replay its --tuning-file here");
  for (const Target *target = c->runnable.at; target != END_OF(c->runnable); target++) {
    if (!is_worth_tuning(c, target) || tune_target(c, target)) continue;
    if (lost_remote(c)) fail(c->ctx, "%s", lost_remote(c));
    warn(c->ctx, "tuning was interrupted; compiling with what it found (Ctrl-C again stops that)");
    return;
  }
}

/* A remote device fails through no fault of the user's. With no tuning file, the results get a new one beside the
 * bundle. */
const char *rescue_tuning(Compilation *c) {
  const Options *o = c->options;
  if (!o->remotes.count || o->tune == TUNE_NONE || !c->tuning.entries.count) return "";
  if (o->tuning_file)
    return format(c->ctx, "\nWhat has been tuned is in '%s', and the next run goes on from there", o->tuning_file);
  struct stat taken;
  const char *stem = o->output && (stat(o->output, &taken) || S_ISREG(taken.st_mode)) ? o->output : "gpufusec";
  const char *path = format(c->ctx, "%s.tuning", stem);
  for (int number = 2; !lstat(path, &taken); number++) path = format(c->ctx, "%s.%d.tuning", stem, number);
  write_tuning(c, path);
  return format(c->ctx, "\nTo go on from what has been tuned, add --tuning-file %s", shell_word(c->ctx, path));
}

void report_unused_tuning(const Compilation *c) {
  int count = 0;
  const TuningEntry *first = NULL;
  for (int i = 0; i < c->tuning.entries.count; i++) {
    const TuningEntry *entry = c->tuning.entries.at[i];
    if (entry->used || !entry->line) continue;
    if (!count++) first = entry;
  }
  if (first)
    warn(c->ctx, "%s: skipped %d of %d entries, such as '%s', as stale or for another model, shape or target",
         c->options->tuning_file, count, c->tuning.entries.count, first->config_id);
}
