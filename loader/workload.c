/* Reads one workload, and checks that its launches stay within its tensors' rules and its tensors within their
 * buffers. */
#include "reader.h"

#include <string.h>

gfb_status gfbi_read_tensor(Reader *reader, const gfb_file_tensor *record, gfb_tensor *tensor) {
  *tensor = (gfb_tensor){.name = gfbi_read_string(reader, record->name),
                         .type = record->type,
                         .rank = record->rank,
                         .size = record->size,
                         .place = record->place,
                         .index = record->index,
                         .offset = record->offset};
  if (!tensor->name) return GFB_ERROR_DAMAGED;
  REQUIRE(reader, record->rank <= GFB_MAX_RANK, "a tensor has too many axes");
  if (record->size > GFB_FILE_MAX_BYTES)
    return FAIL_DAMAGED(reader->error, "'%s' claims %" PRIu64 " bytes", tensor->name, record->size);
  bool plain = record->storage == 0 && record->place <= GFB_PLACE_STATE;
  for (uint32_t i = 0; i < record->rank; i++) {
    REQUIRE(reader, record->dims[i] >= 0, "a tensor has a negative dimension");
    tensor->dims[i] = record->dims[i];
    plain = plain && record->strides[i] == 0;
  }
  return plain ? GFB_OK : FAIL_TOO_NEW(reader->error, "'%s' is not a dense tensor in a buffer", tensor->name);
}

static gfb_status place_tensor(Reader *reader, Workload *workload, uint32_t shape, const gfb_tensor *tensor) {
  const gfb_bundle *bundle = reader->bundle;
  if (is_port(tensor)) {
    const gfb_tensor *port =
        (tensor->place == GFB_PLACE_INPUT ? gfb_bundle_input : gfb_bundle_output)(bundle, shape, tensor->index);
    REQUIRE(reader, port && port->size == tensor->size, "a tensor does not match its input or output");
  } else if (tensor->place == GFB_PLACE_STATE) {
    REQUIRE(reader,
            tensor->index < bundle->model.state_count && bundle->states[tensor->index].stored_size == tensor->size &&
                !tensor->offset,
            "a tensor does not match its state");
    workload->info.persistent_bytes = add_bytes(workload->info.persistent_bytes, tensor->size);
  } else if (tensor->place == GFB_PLACE_WEIGHT) {
    REQUIRE(reader, tensor->index < bundle->weight_count && bundle->weights[tensor->index].size == tensor->size,
            "a tensor does not match its weight");
    count_once(&reader->sections[bundle->weights[tensor->index].section], &workload->info.weight_bytes);
  } else if (tensor->size) {
    REQUIRE(reader,
            tensor->index < workload->info.arena_count &&
                fits_within(tensor->offset, tensor->size, workload->arenas[tensor->index].size),
            "a tensor lies outside its arena");
    REQUIRE(reader, tensor->offset % GFB_FILE_TENSOR_ALIGNMENT == 0, "a tensor is not aligned");
  }
  return GFB_OK;
}

static bool has_valid_window(const gfb_file_unit *record) {
  if (record->dimensions < 1 || record->dimensions > 3) return false;
  for (uint32_t i = 0; i < record->dimensions; i++) {
    uint64_t global = record->global_size[i], local = record->local_size[i];
    if (!global || global > GFB_FILE_MAX_BYTES || local > 1 << 20 || !local != !record->local_size[0]) return false;
    if (local && global % local) return false;
  }
  return true;
}

static gfb_status read_argument(Reader *reader, const Workload *workload, const Unit *unit,
                                const gfb_file_argument *record, gfb_argument *argument) {
  if (record->kind > GFB_ARGUMENT_OFFSET)
    return FAIL_TOO_NEW(reader->error, "a kernel has an argument of kind %" PRIu32, record->kind);
  REQUIRE(reader, record->tensor < workload->info.tensor_count && record->access <= (GFB_READ | GFB_WRITE),
          "a kernel's argument is no tensor");
  *argument = (gfb_argument){record->tensor, record->access, record->kind};
  const gfb_tensor *tensor = &workload->tensors[record->tensor];
  REQUIRE(reader, record->kind == GFB_ARGUMENT_TENSOR || (tensor->size && !is_port(tensor)),
          "an argument has no buffer");
  REQUIRE(reader, tensor_offset(reader->bundle, tensor) / GFB_FILE_TENSOR_ALIGNMENT <= UINT32_MAX,
          "an argument's offset is too large");
  REQUIRE(reader, unit->info.stage == GFB_STAGE_RUN || (!is_port(tensor) && tensor->place != GFB_PLACE_STATE),
          "its Prepare stage uses an input or output");
  if (!(record->access & GFB_WRITE)) return GFB_OK;
  REQUIRE(reader, tensor->place != GFB_PLACE_INPUT && tensor->place != GFB_PLACE_WEIGHT,
          "a kernel writes an input or a weight");
  if (tensor->place == GFB_PLACE_OUTPUT) reader->written_by[tensor->index] = workload;
  return GFB_OK;
}

static gfb_status read_unit(Reader *reader, const Workload *workload, const gfb_file_unit *record, Unit *unit) {
  unit->info = (gfb_unit){.name = gfbi_read_string(reader, record->name),
                          .kernel = gfbi_read_string(reader, record->kernel),
                          .config_id = gfbi_read_string(reader, record->config_id),
                          .stage = record->stage,
                          .program = record->program,
                          .dimensions = record->dimensions,
                          .batch_modifier = record->batch_modifier,
                          .flops = record->flops,
                          .bytes = record->bytes,
                          .argument_count = record->argument_count};
  unit->loop_turns = record->loop_turns;
  if (!unit->info.name || !unit->info.kernel || !unit->info.config_id) return GFB_ERROR_DAMAGED;
  REQUIRE(reader, has_valid_window(record), "a launch has impossible sizes");
  memcpy(unit->info.global_size, record->global_size, record->dimensions * sizeof(uint64_t));
  memcpy(unit->info.local_size, record->local_size, record->dimensions * sizeof(uint64_t));
  ptrdiff_t first = unit->arguments - reader->arguments;
  const gfb_file_argument *records = reader->tables[GFB_SECTION_ARGUMENTS].records;
  for (uint32_t i = 0; i < record->argument_count; i++)
    TRY(read_argument(reader, workload, unit, &records[first + i], &reader->arguments[first + i]));
  return GFB_OK;
}

static gfb_status read_arenas(Reader *reader, Workload *workload) {
  gfb_workload *info = &workload->info;
  for (uint32_t i = 0; i < info->arena_count; i++) {
    const gfb_file_arena *arena = &workload->arenas[i];
    if (arena->flags & ~(uint32_t)(GFB_ARENA_PERSISTENT | GFB_ARENA_ZEROED))
      return FAIL_TOO_NEW(reader->error, "an arena has flags %" PRIu32, arena->flags);
    count_once(&reader->slots[arena->slot], arena->flags ? &info->persistent_bytes : &info->scratch_bytes);
  }
  return GFB_OK;
}

static gfb_status read_tensors(Reader *reader, Workload *workload, uint32_t shape) {
  ptrdiff_t first = workload->tensors - reader->tensors;
  const gfb_file_tensor *records = reader->tables[GFB_SECTION_TENSORS].records;
  for (uint32_t i = 0; i < workload->info.tensor_count; i++) {
    TRY(gfbi_read_tensor(reader, &records[first + i], &reader->tensors[first + i]));
    TRY(place_tensor(reader, workload, shape, &workload->tensors[i]));
  }
  return GFB_OK;
}

static gfb_status read_units(Reader *reader, Workload *workload, const Target *target) {
  ptrdiff_t first = workload->units - reader->units;
  const gfb_file_unit *records = reader->tables[GFB_SECTION_UNITS].records;
  for (uint32_t i = 0; i < workload->info.unit_count; i++) {
    const gfb_file_unit *record = &records[first + i];
    uint32_t stage = record->stage;
    if (stage > GFB_STAGE_RUN) return FAIL_TOO_NEW(reader->error, "a launch belongs to stage %" PRIu32, stage);
    REQUIRE(reader, stage == GFB_STAGE_RUN || !workload->info.dispatches, "its stages are out of order");
    REQUIRE(reader, record->program < target->info.program_count, "a launch has no program");
    TRY(read_unit(reader, workload, record, &reader->units[first + i]));
    workload->info.dispatches += stage == GFB_STAGE_RUN;
  }
  return GFB_OK;
}

static gfb_status check_outputs(Reader *reader, const Workload *workload, uint32_t shape) {
  for (uint32_t i = 0; i < gfbi_graph_of(reader->bundle, shape)->output_count; i++) {
    const gfb_tensor *output = gfb_bundle_output(reader->bundle, shape, i);
    if (output->size && reader->written_by[i] != workload)
      return FAIL_DAMAGED(reader->error, "nothing writes the output '%s'", output->name);
  }
  return GFB_OK;
}

gfb_status gfbi_claim_workload(Reader *reader) {
  const Table *tables = reader->tables;
  Workload *workload = reader->workloads + tables[GFB_SECTION_WORKLOADS].next;
  const gfb_file_workload *record = gfbi_take_records(reader, GFB_SECTION_WORKLOADS, 1);
  if (!record) return GFB_ERROR_DAMAGED;
  Unit *units = reader->units + tables[GFB_SECTION_UNITS].next;
  *workload = (Workload){.info = {.tensor_count = record->tensor_count,
                                  .unit_count = record->unit_count,
                                  .arena_count = record->arena_count,
                                  .io_bytes = reader->io_bytes},
                         .arenas = reader->bundle->arenas + tables[GFB_SECTION_ARENAS].next,
                         .tensors = reader->tensors + tables[GFB_SECTION_TENSORS].next,
                         .units = units};
  const gfb_file_unit *unit_records = gfbi_take_records(reader, GFB_SECTION_UNITS, record->unit_count);
  if (!unit_records || !gfbi_take_records(reader, GFB_SECTION_ARENAS, record->arena_count) ||
      !gfbi_take_records(reader, GFB_SECTION_TENSORS, record->tensor_count))
    return GFB_ERROR_DAMAGED;
  for (uint32_t i = 0; i < record->unit_count; i++) {
    units[i].arguments = reader->arguments + tables[GFB_SECTION_ARGUMENTS].next;
    if (!gfbi_take_records(reader, GFB_SECTION_ARGUMENTS, unit_records[i].argument_count)) return GFB_ERROR_DAMAGED;
  }
  return GFB_OK;
}

gfb_status gfbi_read_workload(Reader *reader, const Target *target, Workload *workload, uint32_t shape) {
  TRY(read_arenas(reader, workload));
  TRY(read_tensors(reader, workload, shape));
  TRY(read_units(reader, workload, target));
  return check_outputs(reader, workload, shape);
}
