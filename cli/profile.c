#include "profile.h"

#include "files.h"
#include "workload.h"

#include <stdlib.h>

enum { MIN_PASSES = 3, MAX_PASSES = 25 };
static const double BUDGET_MS = 1000;

static size_t place(const Profile *profile, uint32_t pass, uint32_t id) { return (size_t)pass * profile->end + id; }

/* The signed difference, as a driver's clock may step back. */
static double span_ns(uint64_t from, uint64_t to) { return (double)(int64_t)(to - from); }

static double unit_median_ms(const Profile *profile, uint32_t id) {
  double times[MAX_PASSES];
  for (uint32_t pass = 0; pass < profile->passes; pass++)
    times[pass] = span_ns(profile->start_ns[place(profile, pass, id)], profile->end_ns[place(profile, pass, id)]) / 1e6;
  return median(times, profile->passes);
}

/* At these sizes. */
static bool is_launched(const Profile *profile, uint32_t id) {
  return gfb_runtime_unit(profile->session->runtime, id)->global_size[0] > 0;
}

static double per_second(uint64_t amount, double ms) { return ms > 0 ? (double)amount / ms * 1e3 : 0; }
static double greater(double a, double b) { return a > b ? a : b; }

static void note_bests(Profile *profile, uint32_t id) {
  const gfb_unit *unit = gfb_runtime_unit(profile->session->runtime, id);
  double ms = profile->median_ms[id];
  profile->best_flops_per_second = greater(profile->best_flops_per_second, per_second(unit->flops, ms));
  profile->best_bytes_per_second = greater(profile->best_bytes_per_second, per_second(unit->bytes, ms));
  if (profile->shortest_ms == 0 || ms < profile->shortest_ms) profile->shortest_ms = ms;
}

Profile profile_take(const Session *session) {
  uint32_t units = session->workload->unit_count;
  Profile profile = {.session = session,
                     .first = units - session->workload->dispatches,
                     .end = units,
                     .start_ns = allocate((size_t)MAX_PASSES * units, sizeof(uint64_t)),
                     .end_ns = allocate((size_t)MAX_PASSES * units, sizeof(uint64_t)),
                     .median_ms = allocate(units, sizeof(double))};
  double deadline = now_ms() + BUDGET_MS;
  while (profile.passes < MIN_PASSES || (profile.passes < MAX_PASSES && now_ms() < deadline)) {
    size_t row = place(&profile, profile.passes++, 0);
    session_cut_caches(session);
    MUST(gfb_profile(session->runtime, profile.start_ns + row, profile.end_ns + row, units, &error));
  }
  for (uint32_t id = profile.first; id < units; id++) {
    if (!is_launched(&profile, id)) continue;
    profile.median_ms[id] = unit_median_ms(&profile, id);
    profile.total_ms += profile.median_ms[id];
    note_bests(&profile, id);
  }
  return profile;
}

void profile_free(Profile *profile) {
  free(profile->start_ns);
  free(profile->end_ns);
  free(profile->median_ms);
}

/* The least time that its arithmetic, its bytes or a launch alone would take. */
static double floor_ms(const Profile *profile, const gfb_unit *unit) {
  double ms = profile->shortest_ms;
  if (unit->flops && profile->best_flops_per_second > 0)
    ms = greater(ms, (double)unit->flops / profile->best_flops_per_second * 1e3);
  if (unit->bytes && profile->best_bytes_per_second > 0)
    ms = greater(ms, (double)unit->bytes / profile->best_bytes_per_second * 1e3);
  return ms;
}

/* A launch that is a small share of the run is not worth a mark, however slow it is. */
static bool is_far_from_floor(const Profile *profile, uint32_t id) {
  const double far = 6, least_share = 0.01;
  double ms = profile->median_ms[id];
  return ms > far * floor_ms(profile, gfb_runtime_unit(profile->session->runtime, id)) &&
         ms > least_share * profile->total_ms;
}

void profile_print(const Profile *profile) {
  putchar('\n');
  say("%5s %10s %6s %10s %8s %12s  %s", "unit", "us", "share", "GFLOP/s", "GB/s", "groups", "name and config id");
  for (uint32_t id = profile->first; id < profile->end; id++) {
    if (!is_launched(profile, id)) continue;
    const gfb_unit *unit = gfb_runtime_unit(profile->session->runtime, id);
    double ms = profile->median_ms[id], share = profile->total_ms > 0 ? 100 * ms / profile->total_ms : 0;
    Phrase mark = {""};
    if (is_far_from_floor(profile, id))
      extend(&mark, "  <- far from its floor of %.1f us", floor_ms(profile, unit) * 1e3);
    say("%5" PRIu32 " %10.1f %5.1f%% %10.1f %8.1f %12s  %s  %s%s", id, ms * 1e3, share,
        per_second(unit->flops, ms) / 1e9, per_second(unit->bytes, ms) / 1e9, window_phrase(unit).text, unit->name,
        unit->config_id, mark.text);
  }
  say("%5s %10.1f", "all", profile->total_ms * 1e3);
}

void profile_write_json(const Profile *profile, Json *json) {
  json_number(json, "profile_ms", profile->total_ms);
  json_open(json, "profile", '[');
  for (uint32_t id = profile->first; id < profile->end; id++) {
    const gfb_unit *unit = gfb_runtime_unit(profile->session->runtime, id);
    json_open(json, NULL, '{');
    json_count(json, "id", id);
    json_number(json, "ms", profile->median_ms[id]);
    json_number(json, "flops_per_second", per_second(unit->flops, profile->median_ms[id]));
    json_number(json, "bytes_per_second", per_second(unit->bytes, profile->median_ms[id]));
    json_number(json, "floor_ms", floor_ms(profile, unit));
    json_bool(json, "far_from_floor", is_far_from_floor(profile, id));
    write_unit(json, unit);
    json_close(json, '}');
  }
  json_close(json, ']');
}

static void open_event(Json *json, const char *phase, const char *name, uint64_t track) {
  json_open(json, NULL, '{');
  json_string(json, "ph", phase);
  json_string(json, "name", name);
  json_count(json, "pid", 1);
  json_count(json, "tid", track);
}

static void write_label(Json *json, const char *kind, uint64_t track, const char *label) {
  open_event(json, "M", kind, track);
  json_open(json, "args", '{');
  json_string(json, "name", label);
  json_close(json, '}');
  json_close(json, '}');
}

/* From the start of one launch to the end of another, given by their places; `unit` may be NULL. */
static void write_slice(Json *json, const Profile *profile, size_t from, size_t to, const gfb_unit *unit) {
  open_event(json, "X", unit ? unit->name : "run", unit ? 2 : 1);
  json_number(json, "ts", span_ns(profile->start_ns[profile->first], profile->start_ns[from]) / 1e3);
  json_number(json, "dur", span_ns(profile->start_ns[from], profile->end_ns[to]) / 1e3);
  json_open(json, "args", '{');
  if (unit) write_unit(json, unit);
  json_close(json, '}');
  json_close(json, '}');
}

static bool write_trace(FILE *file, size_t index, const void *user) {
  (void)index;
  const Profile *profile = user;
  Json json = {.file = file};
  json_open(&json, NULL, '{');
  json_open(&json, "traceEvents", '[');
  write_label(&json, "process_name", 1, profile->session->info->device->name);
  write_label(&json, "thread_name", 1, "runs");
  write_label(&json, "thread_name", 2, "launches");
  for (uint32_t pass = 0; pass < profile->passes && profile->first < profile->end; pass++) {
    write_slice(&json, profile, place(profile, pass, profile->first), place(profile, pass, profile->end - 1), NULL);
    for (uint32_t id = profile->first; id < profile->end; id++)
      if (is_launched(profile, id))
        write_slice(&json, profile, place(profile, pass, id), place(profile, pass, id),
                    gfb_runtime_unit(profile->session->runtime, id));
  }
  json_close(&json, ']');
  json_close(&json, '}');
  return !ferror(file);
}

void profile_write_trace(const Profile *profile, const char *path) {
  write_files((char *[]){(char *)path}, 1, write_trace, profile);
}
