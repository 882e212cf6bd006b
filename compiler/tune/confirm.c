#include "tune/confirm.h"

#include <string.h>
#include <unistd.h>

#include "target/build.h"
#include "target/samples.h"
#include "tune/batch.h"

/* A winner has shown its worth alone, so it falls only to a loss that is more than noise. */
#define NOISE 1.02
#define TIMING_SECONDS 2.0

enum { MIN_PASSES = 7, MAX_PASSES = 101 };

/* The plans that compete: with no winner, with all, and with those that no span speaks against. */
enum { NO_WINNERS, ALL_WINNERS, SOME_WINNERS, VARIANT_COUNT };

Spans align_timelines(Context *ctx, const Timeline *before, const Timeline *after) {
  Spans spans = {0};
  Span span = {0};
  for (int i = 0, k = 0, steps_before = 0, steps_after = 0; i < before->count || k < after->count;) {
    if (steps_before <= steps_after) {
      CHECK(ctx, i < before->count);
      steps_before += before->at[i].steps;
      span.before += before->at[i++].seconds;
    } else {
      CHECK(ctx, k < after->count);
      steps_after += after->at[k].steps;
      span.after += after->at[k++].seconds;
    }
    if (steps_before != steps_after) continue;
    span.end_step = steps_before;
    PUSH(ctx, spans, span);
    span = (Span){.first_step = steps_before};
  }
  return spans;
}

static bool has_id(const Span *span, const char *const *ids, const char *id) {
  for (int step = span->first_step; step < span->end_step; step++)
    if (ids[step] && !strcmp(ids[step], id)) return true;
  return false;
}

bool became_slower(const Spans *spans, const char *const *ids, const char *id) {
  double before = 0, after = 0;
  for (const Span *span = spans->at; span < spans->at + spans->count; span++) {
    if (!has_id(span, ids, id)) continue;
    before += span->before;
    after += span->after;
  }
  return after > NOISE * before;
}

/* ---- On the device ---- */

/* The model as it would ship with some of the winners. The times lie in shared memory. */
typedef struct {
  bool *takes; /* by config: whether it has the winner */
  Plan *plan;
  Weights weights;
  Executable executable;
  Timeline timeline;
  double *seconds; /* of a whole run */
} Variant;

typedef struct {
  const Search *search;
  const Tuning *settled;
  Variant variants[VARIANT_COUNT];
  int count;

  /* The verdict, in shared memory. */
  bool *kept; /* by config */
  Confirmation *times;
} Contest;

static LoadedBundle *load_variant(Context *ctx, Runner *runner, const Variant *variant) {
  alarm(BUILD_SECONDS);
  BundleBytes bundle = bundle_encode(ctx, assemble_bundle(ctx, &variant->executable));
  LoadedBundle *loaded = runner_load(runner, bundle, variant->executable.target->name, 0);
  const Graph *graph = variant->plan->graph;
  for (int i = 0; i < graph->inputs.count; i++) {
    const Tensor *input = graph->inputs.at[i].tensor;
    const void *data = random_elements(ctx, input->type, tensor_elements(input), (uint64_t)i);
    int64_t bytes = runner_input_bytes(loaded, i, tensor_bytes(input));
    runner_write(loaded, runner_find_port(loaded, GFB_PLACE_INPUT, i), data, bytes);
  }
  (void)runner_run(loaded); /* a driver may compile at the first launch */
  return loaded;
}

/* One variant's times, by pass. */
typedef struct {
  LoadedBundle *loaded;
  double whole[MAX_PASSES];
  double *launches[MAX_PASSES];
} Samples;

static void keep_medians(const Variant *variant, Samples *samples, int passes) {
  *variant->seconds = median(samples->whole, passes);
  for (int i = 0; i < variant->timeline.count; i++) {
    double seconds[MAX_PASSES];
    for (int pass = 0; pass < passes; pass++) seconds[pass] = samples->launches[pass][i];
    variant->timeline.at[i].seconds = median(seconds, passes);
  }
}

/* The variants take turns, so that a drift in the device's speed touches all alike. */
static void time_variants(Context *ctx, void *user, Text *output) {
  const Contest *contest = user;
  (void)output;
  alarm(BUILD_SECONDS);
  Runner *runner = runner_open(ctx, &contest->search->target->host->address);
  Samples *samples = NEW_ARRAY(ctx, Samples, contest->count);
  for (int i = 0; i < contest->count; i++) samples[i].loaded = load_variant(ctx, runner, &contest->variants[i]);
  double end = seconds_now() + TIMING_SECONDS;
  int pass = 0;
  for (; pass < MIN_PASSES || (pass < MAX_PASSES && seconds_now() < end); pass++) {
    alarm(BUILD_SECONDS);
    for (int i = 0; i < contest->count; i++) {
      /* The profile goes first, and so also leaves this variant's weights in the caches, as an app's last run would. */
      int launches = contest->variants[i].timeline.count;
      samples[i].launches[pass] = NEW_ARRAY(ctx, double, launches);
      runner_profile(samples[i].loaded, samples[i].launches[pass], launches);
      samples[i].whole[pass] = runner_run(samples[i].loaded);
    }
  }
  for (int i = 0; i < contest->count; i++) keep_medians(&contest->variants[i], &samples[i], pass);
}

/* ---- Around the device ---- */

static const Map *variant_settings(Context *ctx, const Contest *contest, const bool *takes) {
  Map *settings = NEW(ctx, Map);
  for (int i = 0; i < contest->settled->entries.count; i++) {
    const TuningEntry *entry = contest->settled->entries.at[i];
    map_put_string(ctx, settings, entry->config_id, entry->settings);
  }
  for (int i = 0; i < contest->search->configs.count; i++) {
    const Config *config = &contest->search->configs.at[i];
    map_put_string(ctx, settings, config->id, config->settings.at[takes[i] ? best_round(config) : 0]);
  }
  return settings;
}

/* Plans the next variant. Returns whether it has a chain. */
static bool add_variant(Context *ctx, Contest *contest, bool *takes) {
  const Search *search = contest->search;
  Variant *variant = &contest->variants[contest->count++];
  PlanOptions options = {.machine = search->target->machine,
                         .half = search->subject.half,
                         .weights = &variant->weights,
                         .settings = variant_settings(ctx, contest, takes),
                         .one_tier = true};
  variant->takes = takes;
  variant->plan = search->subject.plan(ctx, search->subject.user, &options);
  variant->seconds = allocate_shared(ctx, sizeof(double));
  Timeline *timeline = &variant->timeline;
  timeline->at = allocate_shared(ctx, variant->plan->units.count * (int64_t)sizeof(TimedLaunch));
  bool chained = false;
  for (const Unit *unit; (unit = run_unit(variant->plan, timeline->count)); timeline->count++) {
    timeline->at[timeline->count].steps = unit->steps.count;
    chained |= unit->steps.count > 1;
  }
  return chained;
}

static void build_and_time(Context *ctx, Contest *contest) {
  const Target *target = contest->search->target;
  for (Variant *variant = contest->variants; variant < contest->variants + contest->count; variant++) {
    if (variant->executable.target) continue;
    Sources sources = plan_sources(ctx, variant->plan, count_parts(target, variant->plan), "tuning");
    warm_driver_cache(ctx, target, variant->plan, &variant->weights, sources.at[0]);
    variant->executable = build_executable(ctx, target, variant->plan, &variant->weights, sources);
  }
  (void)run_job(ctx, (Job){.body = time_variants, .user = contest}, (Progress){0});
}

/* The winners that no span speaks against, or NULL if those are all of them or none. */
static bool *sift_winners(Context *ctx, const Contest *contest) {
  const Search *search = contest->search;
  const Variant *none = &contest->variants[NO_WINNERS], *all = &contest->variants[ALL_WINNERS];
  Spans spans = align_timelines(ctx, &none->timeline, &all->timeline);
  Strings ids = {0};
  for (const Unit *step; (step = run_unit(search->plan, ids.count));) PUSH(ctx, ids, step->config_id);
  CHECK(ctx, ids.at && spans.count && spans.at[spans.count - 1].end_step == ids.count);
  bool *takes = NEW_ARRAY(ctx, bool, search->configs.count);
  int winners = 0, left = 0;
  for (int i = 0; i < search->configs.count; i++) {
    takes[i] = all->takes[i] && !became_slower(&spans, ids.at, search->configs.at[i].id);
    winners += all->takes[i];
    left += takes[i];
  }
  return left && left < winners ? takes : NULL;
}

static const Variant *pick_variant(const Contest *contest) {
  const Variant *none = &contest->variants[NO_WINNERS], *best = &contest->variants[ALL_WINNERS];
  if (contest->count > SOME_WINNERS && *contest->variants[SOME_WINNERS].seconds < *best->seconds)
    best = &contest->variants[SOME_WINNERS];
  return *best->seconds > NOISE * *none->seconds ? none : best;
}

static void run_contest(Context *ctx, void *user, Text *output) {
  Contest *contest = user;
  int configs = contest->search->configs.count;
  (void)output;
  bool chained = add_variant(ctx, contest, NEW_ARRAY(ctx, bool, configs));
  chained |= add_variant(ctx, contest, contest->kept);
  if (!chained) return; /* the rounds timed the very kernels that ship */
  build_and_time(ctx, contest);
  bool *some = sift_winners(ctx, contest);
  if (some) {
    (void)add_variant(ctx, contest, some);
    build_and_time(ctx, contest);
  }
  const Variant *best = pick_variant(contest);
  memmove(contest->kept, best->takes, (size_t)configs * sizeof(bool));
  *contest->times = (Confirmation){*contest->variants[NO_WINNERS].seconds, *best->seconds};
}

Confirmation confirm_winners(Context *ctx, Search *search, const Tuning *settled, Progress progress) {
  Contest contest = {.search = search,
                     .settled = settled,
                     .kept = allocate_shared(ctx, search->configs.count * (int64_t)sizeof(bool)),
                     .times = allocate_shared(ctx, sizeof(Confirmation))};
  bool any = false;
  for (int i = 0; i < search->configs.count; i++) any |= contest.kept[i] = best_round(&search->configs.at[i]) > 0;
  if (!any) return *contest.times;
  Job job = {.body = run_contest, .user = &contest};
  run_jobs(ctx, &job, 1, progress);
  if (is_cut_short(search)) return (Confirmation){0}; /* what was found stands, marked as partial */
  if (job.failure) warn(ctx, "keeping the defaults, as the tuned model does not run whole: %s", job.failure);
  for (int i = 0; i < search->configs.count; i++) search->configs.at[i].overruled = job.failure || !contest.kept[i];
  return *contest.times;
}
