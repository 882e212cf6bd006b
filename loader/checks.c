/* Reads the optional tables by which a run is checked. */
#include "reader.h"

/* NULL unless the tensor has that word, and starts as zeros. */
static const gfb_tensor *flag_tensor(const Workload *workload, uint32_t id, uint32_t word) {
  const gfb_tensor *tensor = gfb_workload_tensor(&workload->info, id);
  if (!tensor || tensor->place != GFB_PLACE_ARENA || word >= tensor->size / sizeof(uint32_t)) return NULL;
  return workload->arenas[tensor->index].flags & GFB_ARENA_ZEROED ? tensor : NULL;
}

static gfb_status read_overflow_flag(Reader *reader, const gfb_file_overflow_flag *record, OverflowFlag *flag) {
  REQUIRE(reader, record->workload < reader->tables[GFB_SECTION_WORKLOADS].next, "an overflow flag has no workload");
  Workload *workload = &reader->workloads[record->workload];
  if (!workload->units) return GFB_OK; /* its target was set aside */
  *flag = (OverflowFlag){.unit = gfb_workload_unit(&workload->info, record->unit),
                         .summary = flag_tensor(workload, record->summary, 0),
                         .tensor = flag_tensor(workload, record->tensor, record->word),
                         .word = record->word,
                         .nodes = gfbi_read_string(reader, record->nodes)};
  REQUIRE(reader, flag->unit && flag->summary && flag->tensor && flag->nodes, "an overflow flag has no place");
  if (!workload->overflow_flags) workload->overflow_flags = flag;
  REQUIRE(reader, flag == workload->overflow_flags + workload->overflow_flag_count, "its overflow flags are out of order");
  REQUIRE(reader, flag->summary == workload->overflow_flags->summary, "a workload has two summaries of overflows");
  workload->overflow_flag_count++;
  return GFB_OK;
}

gfb_status gfbi_read_checks(Reader *reader) {
  const Table *table = &reader->tables[GFB_SECTION_OVERFLOW_FLAGS];
  const gfb_file_overflow_flag *records = table->records;
  OverflowFlag *flags = gfbi_bundle_allocate(reader->bundle, table->count, sizeof *flags);
  if (!flags) return FAIL_MEMORY(reader->error);
  for (uint32_t i = 0; i < table->count; i++) TRY(read_overflow_flag(reader, &records[i], &flags[i]));
  return GFB_OK;
}
