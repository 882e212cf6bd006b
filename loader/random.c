/* The key from which a run's kernels draw their random numbers. It travels in the command that writes it, so a run
 * waits for nothing and earlier runs keep theirs. */
#include "reader.h"
#include "runtime.h"

gfb_status gfbi_read_random_keys(Reader *reader) {
  const Table *table = &reader->tables[GFB_SECTION_RANDOM_KEYS];
  const gfb_file_random_key *records = table->records;
  for (uint32_t i = 0; i < table->count; i++) {
    REQUIRE(reader, records[i].workload < reader->tables[GFB_SECTION_WORKLOADS].next, "a random key has no workload");
    Workload *workload = &reader->workloads[records[i].workload];
    if (!workload->units) continue; /* its target was set aside */
    const gfb_tensor *key = gfb_workload_tensor(&workload->info, records[i].tensor);
    REQUIRE(reader, key && key->place == GFB_PLACE_ARENA && key->size == sizeof(uint64_t), "a random key has no place");
    workload->random_key = key;
  }
  return GFB_OK;
}

gfb_status gfbi_enqueue_random_key(gfb_runtime *runtime, cl_command_queue queue, gfb_error *error) {
  const gfb_tensor *key = runtime->selected->workload->random_key;
  if (!key) return GFB_OK;
  cl_mem buffer;
  size_t offset;
  TRY(gfbi_locate_tensor(runtime, runtime->selected, key, &buffer, &offset, error));
  TRY(CL_QUEUE(runtime, error, EnqueueFillBuffer, queue, buffer, &runtime->next_key, sizeof runtime->next_key, offset,
               sizeof runtime->next_key, 0, NULL, gfbi_command_event(runtime)));
  runtime->next_key++;
  return GFB_OK;
}

/* Keys count up from run to run, so neighbouring seeds are put far apart. */
gfb_status gfb_set_seed(gfb_runtime *runtime, uint64_t seed, gfb_error *error) {
  TRY(gfbi_check_usable(runtime, error));
  runtime->next_key = seed * GFB_FILE_SEED_STRIDE;
  return GFB_OK;
}
