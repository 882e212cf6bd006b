/* Reads which launches lie in loops. */
#include "reader.h"

/* Records come by their first units. So if both ends of one lie in equally many earlier ones, it crosses none. */
static gfb_status read_repeat(Reader *reader, Workload *workload, const gfb_file_repeat *repeat) {
  const gfb_workload *info = &workload->info;
  uint32_t shape = repeat->workload % reader->bundle->model.shape_count;
  REQUIRE(reader,
          repeat->unit_count && repeat->unit >= info->unit_count - info->dispatches &&
              fits_within(repeat->unit, repeat->unit_count, info->unit_count),
          "a loop lies outside its run");
  REQUIRE(reader, repeat->turns <= INT32_MAX && is_none_or_formula_of(&reader->bundle->sizes, repeat->formula, shape),
          "a loop has no count");
  if (!workload->repeat_count++) workload->repeats = repeat;
  bool in_order =
      repeat == workload->repeats || (repeat[-1].workload == repeat->workload && repeat[-1].unit <= repeat->unit);
  Unit *units = &reader->units[workload->units - reader->units] + repeat->unit;
  REQUIRE(reader,
          in_order && units[0].depth == units[repeat->unit_count - 1].depth && units[0].depth < GFB_FILE_MAX_NESTING,
          "its loops do not nest");
  for (uint32_t i = 0; i < repeat->unit_count; i++) units[i].depth++;
  return GFB_OK;
}

gfb_status gfbi_read_repeats(Reader *reader) {
  const gfb_file_repeat *repeats = gfbi_keep_records(reader, GFB_SECTION_REPEATS);
  if (!repeats) return FAIL_MEMORY(reader->error);
  for (uint32_t i = 0; i < reader->tables[GFB_SECTION_REPEATS].count; i++) {
    REQUIRE(reader, repeats[i].workload < reader->tables[GFB_SECTION_WORKLOADS].next, "a loop has no workload");
    Workload *workload = &reader->workloads[repeats[i].workload];
    if (workload->units) TRY(read_repeat(reader, workload, &repeats[i])); /* else its target was set aside */
  }
  return GFB_OK;
}
