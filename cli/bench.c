/* gpufuse bench. A run's time is the host's clock around gfb_run() and gfb_wait(), with the inputs on the device. */
#include "profile.h"
#include "sizes.h"
#include "workload.h"

#include <stdlib.h>
#include <string.h>

enum { MIN_RUNS = 5, MAX_TIMED_RUNS = 1 << 20 };
static const double WARM_UP_MS = 100, PROGRESS_MS = 500;

typedef struct {
  double first_run_ms, median_ms, min_ms, p90_ms;
  uint32_t runs;
  uint64_t peak_memory;
} Timings;

static double time_run(const Session *session) {
  session_cut_caches(session);
  double start = now_ms();
  MUST(gfb_run(session->runtime, &error));
  MUST(gfb_wait(session->runtime, &error));
  return now_ms() - start;
}

static void tick(double *next, const char *doing, uint32_t runs) {
  if (now_ms() < *next) return;
  *next = now_ms() + PROGRESS_MS;
  Phrase phrase = {""};
  extend(&phrase, "%s run %" PRIu32 "...", doing, runs + 1);
  show_progress(phrase.text);
}

static void time_runs(const Session *session, const Options *options, Timings *timings) {
  for (double warm = now_ms() + WARM_UP_MS; now_ms() < warm;) time_run(session);
  uint32_t least = options->runs ? options->runs : MIN_RUNS, most = options->runs ? options->runs : MAX_TIMED_RUNS;
  double *times = allocate(most, sizeof *times), next_tick = 0;
  double deadline = now_ms() + 1e3 * (options->seconds > 0 ? options->seconds : 1);
  uint32_t runs = 0;
  for (; runs < least || (runs < most && now_ms() < deadline); runs++) {
    tick(&next_tick, "Timing", runs);
    times[runs] = time_run(session);
  }
  timings->runs = runs;
  timings->median_ms = median(times, runs);
  timings->min_ms = times[0];
  timings->p90_ms = times[(size_t)runs * 9 / 10];
  free(times);
}

/* Apart from the timed runs, since reading the outputs would disturb the device's caches and clocks. */
static void check_repeats(const Session *session, const TensorFile *first, uint32_t runs) {
  double next_tick = 0;
  for (uint32_t run = 0; run < runs; run++) {
    tick(&next_tick, "Checking", run);
    session_rewind(session);
    MUST(gfb_run(session->runtime, &error));
    TensorFile *outputs = session_read_outputs(session);
    for (uint32_t i = 0; i < session->graph->output_count; i++)
      if (outputs[i].size != first[i].size || memcmp(outputs[i].data, first[i].data, first[i].size) != 0)
        die("checked run %" PRIu32 " of %" PRIu32 " gave other bits than the first run in the output '%s'", run + 1,
            runs, gfb_runtime_output(session->runtime, i)->name);
    session_free_outputs(session, outputs);
  }
}

/* Of the whole process, the driver included; 0 where it is not known. getrusage() would count the parent's as well. */
static uint64_t peak_memory(void) {
  FILE *status = fopen("/proc/self/status", "r");
  if (!status) return 0;
  uint64_t kilobytes = 0;
  for (char line[256]; fgets(line, sizeof line, status);)
    if (!strncmp(line, "VmHWM:", 6)) kilobytes = strtoull(line + 6, NULL, 10);
  fclose(status);
  return kilobytes * 1024;
}

static Timings measure(const Session *session, const Options *options) {
  Timings timings = {.first_run_ms = time_run(session)};
  TensorFile *first = options->runs ? session_read_outputs(session) : NULL;
  time_runs(session, options, &timings);
  timings.peak_memory = peak_memory();
  if (first) {
    check_repeats(session, first, options->runs);
    session_free_outputs(session, first);
  }
  show_progress(NULL);
  return timings;
}

static void print_results(const Session *session, const Options *options, const Timings *timings) {
  const gfb_runtime_info *info = session->info;
  const char *label = gfb_bundle_shape_label(session->bundle, info->shape);
  say("device     %s", info->device->name);
  say("target     %s, from %s%s", gfb_bundle_target(session->bundle, info->target)->name,
      gfb_code_kind_name(info->code_kind), info->cached_programs ? " (cached)" : "");
  if (*label) say("shape      %s", label);
  if (info->sizes) say("sizes      %s", sizes_phrase(session->bundle, info->sizes).text);
  say("work       %s", work_phrase(session->workload, session->runtime).text);
  say("memory     %s", memory_phrase(session->workload).text);
  if (timings->peak_memory) say("process    %s at its peak, with the driver", bytes_phrase(timings->peak_memory).text);
  say("context    %.1f ms", session->context_ms);
  say("load       %.1f ms", session->load_ms);
  say("first run  %.3f ms", timings->first_run_ms);
  say("median     %.3f ms over %" PRIu32 " runs; the fastest took %.3f ms, and nine in ten at most %.3f ms",
      timings->median_ms, timings->runs, timings->min_ms, timings->p90_ms);
  if (options->runs) say("repeats    %" PRIu32 " more runs gave the same bits as the first", options->runs);
}

static void write_results(Json *json, const Session *session, const Options *options, const Timings *timings) {
  const gfb_runtime_info *info = session->info;
  json_string(json, "device", info->device->name);
  json_string(json, "target", gfb_bundle_target(session->bundle, info->target)->name);
  json_string(json, "code_kind", gfb_code_kind_name(info->code_kind));
  json_count(json, "cached_programs", info->cached_programs);
  json_string(json, "shape", gfb_bundle_shape_label(session->bundle, info->shape));
  json_open(json, "sizes", '{');
  const gfb_dimension *dimension;
  for (uint32_t i = 0; (dimension = gfb_bundle_dimension(session->bundle, info->shape, i)); i++)
    json_count(json, dimension->name, (uint64_t)info->sizes[i]);
  json_close(json, '}');
  json_number(json, "context_ms", session->context_ms);
  json_number(json, "load_ms", session->load_ms);
  json_number(json, "first_run_ms", timings->first_run_ms);
  json_number(json, "median_ms", timings->median_ms);
  json_number(json, "min_ms", timings->min_ms);
  json_number(json, "p90_ms", timings->p90_ms);
  json_count(json, "runs", timings->runs);
  json_count(json, "identical_runs", options->runs);
  json_count(json, "peak_rss_bytes", timings->peak_memory);
  write_workload_totals(json, session->workload, session->runtime);
}

void command_bench(const Options *options) {
  Session session = session_start(options);
  Timings timings = measure(&session, options);
  session_warn_of_overflow(&session);
  Profile profile = options->profile || options->trace ? profile_take(&session) : (Profile){0};
  if (options->trace) profile_write_trace(&profile, options->trace);
  if (options->json) {
    Json json = {.file = stdout};
    json_open(&json, NULL, '{');
    write_results(&json, &session, options, &timings);
    if (options->profile) profile_write_json(&profile, &json);
    json_close(&json, '}');
  } else {
    print_results(&session, options, &timings);
    if (options->profile) profile_print(&profile);
  }
  profile_free(&profile);
  session_end(&session);
}
