#include "workload.h"

typedef struct {
  uint64_t launches, flops, bytes;
} Work;

static Work work_of_a_run(const gfb_workload *workload, const gfb_runtime *runtime) {
  Work work = {0};
  for (uint32_t id = workload->unit_count - workload->dispatches; id < workload->unit_count; id++) {
    const gfb_unit *unit = runtime ? gfb_runtime_unit(runtime, id) : gfb_workload_unit(workload, id);
    work.launches += unit->global_size[0] && (unit->flops || unit->bytes); /* else it is for other sizes */
    work.flops += unit->flops;
    work.bytes += unit->bytes;
  }
  return work;
}

void write_workload_totals(Json *json, const gfb_workload *workload, const gfb_runtime *runtime) {
  Work work = work_of_a_run(workload, runtime);
  json_count(json, "dispatches", workload->dispatches);
  json_count(json, "prepare_dispatches", workload->unit_count - workload->dispatches);
  json_count(json, "flops", work.flops);
  json_count(json, "bytes", work.bytes);
  json_count(json, "weight_bytes", workload->weight_bytes);
  json_count(json, "persistent_bytes", workload->persistent_bytes);
  json_count(json, "scratch_bytes", workload->scratch_bytes);
  json_count(json, "io_bytes", workload->io_bytes);
}

Phrase work_phrase(const gfb_workload *workload, const gfb_runtime *runtime) {
  Work work = work_of_a_run(workload, runtime);
  Phrase phrase = {""};
  extend(&phrase, "%" PRIu64 " launch%s, %s and %s moved a run", work.launches, work.launches == 1 ? "" : "es",
         amount_phrase(work.flops, "FLOP").text, bytes_phrase(work.bytes).text);
  if (workload->unit_count > workload->dispatches)
    extend(&phrase, "; %" PRIu32 " to prepare", workload->unit_count - workload->dispatches);
  return phrase;
}

Phrase memory_phrase(const gfb_workload *workload) {
  Phrase phrase = {""};
  extend(&phrase, "%s of weights, %s prepared, %s of scratch, %s of inputs and outputs",
         bytes_phrase(workload->weight_bytes).text, bytes_phrase(workload->persistent_bytes).text,
         bytes_phrase(workload->scratch_bytes).text, bytes_phrase(workload->io_bytes).text);
  return phrase;
}

static void write_sizes(Json *json, const char *key, const uint64_t *sizes, uint32_t count) {
  json_open(json, key, '[');
  for (uint32_t i = 0; i < count; i++) json_count(json, NULL, sizes[i]);
  json_close(json, ']');
}

void write_unit(Json *json, const gfb_unit *unit) {
  json_string(json, "name", unit->name);
  json_string(json, "kernel", unit->kernel);
  json_string(json, "config_id", unit->config_id);
  json_string(json, "stage", unit->stage == GFB_STAGE_RUN ? "run" : "prepare");
  write_sizes(json, "global_size", unit->global_size, unit->dimensions);
  write_sizes(json, "local_size", unit->local_size, unit->dimensions);
  json_count(json, "flops", unit->flops);
  json_count(json, "bytes", unit->bytes);
}

Phrase window_phrase(const gfb_unit *unit) {
  uint64_t items = 1, group = 1;
  for (uint32_t i = 0; i < unit->dimensions; i++) {
    items *= unit->global_size[i];
    group *= unit->local_size[i];
  }
  Phrase phrase = {""};
  extend(&phrase, "%" PRIu64, group ? items / group : items);
  if (group) extend(&phrase, "x%" PRIu64, group);
  return phrase;
}
