/* Reads the optional tables by which a run is checked. */
#include "reader.h"

#include <string.h>

/* ---- Overflow flags ---- */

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
  REQUIRE(reader, flag == workload->overflow_flags + workload->overflow_flag_count,
          "its overflow flags are out of order");
  REQUIRE(reader, flag->summary == workload->overflow_flags->summary, "a workload has two summaries of overflows");
  workload->overflow_flag_count++;
  return GFB_OK;
}

static gfb_status read_overflow_flags(Reader *reader) {
  const Table *table = &reader->tables[GFB_SECTION_OVERFLOW_FLAGS];
  const gfb_file_overflow_flag *records = table->records;
  OverflowFlag *flags = gfbi_bundle_allocate(reader->bundle, table->count, sizeof *flags);
  if (!flags) return FAIL_MEMORY(reader->error);
  for (uint32_t i = 0; i < table->count; i++) TRY(read_overflow_flag(reader, &records[i], &flags[i]));
  return GFB_OK;
}

/* ---- Self-tests ---- */

static gfb_status read_self_test(Reader *reader, const gfb_file_self_test *record, const float *all_answers) {
  gfb_bundle *bundle = reader->bundle;
  const gfb_tensor *output = gfb_bundle_output(bundle, record->shape, record->output);
  REQUIRE(reader, output, "a self-test has no output");
  uint64_t count = record->answer_count;
  REQUIRE(reader, count && count <= GFB_FILE_MAX_ANSWERS && count * gfb_type_size(output->type) <= output->size,
          "a self-test miscounts its answers");
  REQUIRE(reader, record->tolerance >= 0, "a self-test has no tolerance");
  const float *answers = all_answers + reader->tables[GFB_SECTION_ANSWERS].next;
  if (!gfbi_take_records(reader, GFB_SECTION_ANSWERS, count)) return GFB_ERROR_DAMAGED;
  if (record->floats > GFB_FILE_FLOATS_POSITIVE) return GFB_OK; /* only a later loader can make its inputs */

  SelfTest *test = &bundle->self_tests[record->shape];
  if (!test->output_count) {
    *test = (SelfTest){.outputs = record, .answers = answers};
    bundle->model.self_test_count++;
  }
  REQUIRE(reader, record == test->outputs + test->output_count, "its self-tests are out of order");
  REQUIRE(reader, record->seed == test->outputs->seed && record->floats == test->outputs->floats,
          "a self-test has two sets of inputs");
  test->output_count++;
  return GFB_OK;
}

static gfb_status read_self_tests(Reader *reader) {
  gfb_bundle *bundle = reader->bundle;
  const Table *tests = &reader->tables[GFB_SECTION_SELF_TESTS], *answers = &reader->tables[GFB_SECTION_ANSWERS];
  gfb_file_self_test *records = gfbi_bundle_allocate(bundle, tests->count, sizeof *records);
  float *values = gfbi_bundle_allocate(bundle, answers->count, sizeof *values);
  bundle->self_tests = gfbi_bundle_allocate(bundle, bundle->model.shape_count, sizeof(SelfTest));
  if (!records || !values || !bundle->self_tests) return FAIL_MEMORY(reader->error);
  memcpy(records, tests->records, tests->count * sizeof *records);
  for (uint32_t i = 0; i < answers->count; i++) values[i] = ((const gfb_file_answer *)answers->records)[i].value;
  for (uint32_t i = 0; i < tests->count; i++) TRY(read_self_test(reader, &records[i], values));
  return GFB_OK;
}

gfb_status gfbi_read_checks(Reader *reader) {
  TRY(read_overflow_flags(reader));
  return read_self_tests(reader);
}
