/* From the metadata sections to the model, its shape sets and its targets. */
#include "reader.h"

#include <stdlib.h>
#include <string.h>

static const struct {
  uint16_t known, least;
} record_sizes[] = {
#define X(kind, record, least, flags) {sizeof(record), least},
    GFB_FILE_TABLES(X)
#undef X
};

const void *gfbi_take_records(Reader *reader, gfb_file_section_kind kind, uint64_t count) {
  Table *table = &reader->tables[kind];
  if (count > table->count - table->next) {
    (void)FAIL_DAMAGED(reader->error, "table %d has too few records", (int)kind);
    return NULL;
  }
  const char *first = (const char *)table->records + table->next * table->record_size;
  table->next += (uint32_t)count;
  return first;
}

const char *gfbi_read_string(Reader *reader, uint32_t offset) {
  if (offset < reader->tables[GFB_SECTION_STRINGS].count) return reader->strings + offset;
  (void)FAIL_DAMAGED(reader->error, "a string lies outside its table");
  return NULL;
}

static gfb_status unpack_table(Reader *reader, uint32_t index) {
  const gfb_file_section *section = &reader->bundle->sections[index].file;
  Table *table = &reader->tables[section->kind];
  size_t known = record_sizes[section->kind].known, stored = section->record_size;
  REQUIRE(reader, !table->records, "it has a table twice");
  REQUIRE(reader, stored >= record_sizes[section->kind].least && section->size % stored == 0,
          "a table's records have the wrong size");
  *table = (Table){NULL, known, (uint32_t)(section->size / stored), 0};
  return gfbi_unpack_records(reader->bundle, index, known, &table->records, reader->error);
}

static gfb_status unpack_tables(Reader *reader) {
  uint64_t total = 0;
  for (uint32_t i = 0; i < reader->bundle->model.section_count; i++) {
    const gfb_file_section *section = &reader->bundle->sections[i].file;
    if (section->kind >= GFB_FILE_TABLE_COUNT) continue;
    total += section->size;
    if (total > GFB_FILE_MAX_METADATA)
      return FAIL_DAMAGED(reader->error, "it claims %" PRIu64 " bytes of metadata, and the limit is %d", total,
                          GFB_FILE_MAX_METADATA);
    TRY(unpack_table(reader, i));
  }
  for (int kind = 0; kind < GFB_FILE_TABLE_COUNT; kind++) {
    Table *table = &reader->tables[kind];
    if (table->records) continue;
    REQUIRE(reader, kind >= GFB_FILE_FIRST_TABLE_COUNT, "a table is missing");
    *table = (Table){calloc(1, 1), record_sizes[kind].known, 0, 0}; /* a later table that is absent is empty */
    if (!table->records) return FAIL_MEMORY(reader->error);
  }
  return GFB_OK;
}

/* An array with an element for each record of a table. After a failure, *ok is false. */
static void *array_for(Reader *reader, gfb_file_section_kind kind, size_t size, bool *ok) {
  void *array = *ok ? gfbi_bundle_allocate(reader->bundle, reader->tables[kind].count, size) : NULL;
  *ok = array != NULL;
  return array;
}

/* For the tables that are used as they are. */
static void *keep_table(Reader *reader, gfb_file_section_kind kind, bool *ok) {
  Table *table = &reader->tables[kind];
  void *copy = array_for(reader, kind, table->record_size, ok);
  return copy ? memcpy(copy, table->records, table->count * table->record_size) : NULL;
}

static gfb_status allocate_arrays(Reader *reader) {
  gfb_bundle *bundle = reader->bundle;
  bool ok = true;
  reader->strings = keep_table(reader, GFB_SECTION_STRINGS, &ok);
  bundle->weights = keep_table(reader, GFB_SECTION_WEIGHTS, &ok);
  bundle->arenas = keep_table(reader, GFB_SECTION_ARENAS, &ok);
  reader->codes = keep_table(reader, GFB_SECTION_CODES, &ok);
  bundle->properties = array_for(reader, GFB_SECTION_PROPERTIES, sizeof(gfb_property), &ok);
  bundle->labels = array_for(reader, GFB_SECTION_SHAPES, sizeof(char *), &ok);
  bundle->ports = array_for(reader, GFB_SECTION_PORTS, sizeof(gfb_tensor), &ok);
  bundle->targets = array_for(reader, GFB_SECTION_TARGETS, sizeof(Target), &ok);
  bundle->programs = array_for(reader, GFB_SECTION_PROGRAMS, sizeof(Program), &ok);
  reader->workloads = array_for(reader, GFB_SECTION_WORKLOADS, sizeof(Workload), &ok);
  reader->tensors = array_for(reader, GFB_SECTION_TENSORS, sizeof(gfb_tensor), &ok);
  reader->units = array_for(reader, GFB_SECTION_UNITS, sizeof(Unit), &ok);
  reader->arguments = array_for(reader, GFB_SECTION_ARGUMENTS, sizeof(gfb_argument), &ok);
  reader->slots = array_for(reader, GFB_SECTION_ARENAS, sizeof(SharedSize), &ok);
  reader->written_by = array_for(reader, GFB_SECTION_PORTS, sizeof(Workload *), &ok);
  if (ok) reader->sections = gfbi_bundle_allocate(bundle, bundle->model.section_count, sizeof(SharedSize));
  return reader->sections ? GFB_OK : FAIL_MEMORY(reader->error);
}

static gfb_status read_model(Reader *reader) {
  gfb_bundle *bundle = reader->bundle;
  const Table *tables = reader->tables;
  uint32_t length = tables[GFB_SECTION_STRINGS].count;
  REQUIRE(reader, length && !reader->strings[length - 1], "its last string has no end");
  const gfb_file_model *record = gfbi_take_records(reader, GFB_SECTION_MODEL, 1);
  if (!record) return GFB_ERROR_DAMAGED;
  gfb_model *model = &bundle->model;
  model->name = gfbi_read_string(reader, record->name);
  model->producer = gfbi_read_string(reader, record->producer);
  model->fingerprint = record->fingerprint;
  bundle->input_slots = record->input_count;
  model->shape_count = tables[GFB_SECTION_SHAPES].count;
  model->property_count = tables[GFB_SECTION_PROPERTIES].count;
  model->target_count = tables[GFB_SECTION_TARGETS].count;
  bundle->weight_count = tables[GFB_SECTION_WEIGHTS].count;
  bundle->arena_count = tables[GFB_SECTION_ARENAS].count;
  bundle->program_count = tables[GFB_SECTION_PROGRAMS].count;
  uint64_t ports = (uint64_t)record->input_count + record->output_count;
  bundle->port_count = (uint32_t)ports;
  REQUIRE(reader, model->shape_count && model->target_count, "it has no shape set or no target");
  REQUIRE(reader, ports * model->shape_count == tables[GFB_SECTION_PORTS].count, "it miscounts inputs or outputs");
  return model->name && model->producer ? GFB_OK : GFB_ERROR_DAMAGED;
}

static gfb_status read_properties(Reader *reader) {
  const gfb_file_property *records = reader->tables[GFB_SECTION_PROPERTIES].records;
  for (uint32_t i = 0; i < reader->bundle->model.property_count; i++) {
    gfb_property *property = &reader->bundle->properties[i];
    *property = (gfb_property){gfbi_read_string(reader, records[i].key), gfbi_read_string(reader, records[i].value)};
    if (!property->key || !property->value) return GFB_ERROR_DAMAGED;
  }
  return GFB_OK;
}

static bool has_dense_size(const gfb_tensor *tensor) {
  uint64_t size = gfb_type_size(tensor->type);
  for (uint32_t i = 0; i < tensor->rank; i++)
    if (tensor->dims[i] == 0) return tensor->size == 0;
  for (uint32_t i = 0; i < tensor->rank; i++) {
    if ((uint64_t)tensor->dims[i] > GFB_FILE_MAX_BYTES / size) return false;
    size *= (uint64_t)tensor->dims[i];
  }
  return size == tensor->size;
}

/* Reads one input or output in all shape sets. */
static gfb_status read_port(Reader *reader, uint32_t number) {
  gfb_bundle *bundle = reader->bundle;
  const gfb_file_tensor *records = reader->tables[GFB_SECTION_PORTS].records;
  bool input = number < bundle->input_slots;
  uint64_t largest = 0;
  for (uint32_t shape = 0; shape < bundle->model.shape_count; shape++) {
    uint32_t i = shape * bundle->port_count + number;
    gfb_tensor *port = &bundle->ports[i];
    const gfb_graph *graph = gfbi_graph_of(bundle, shape);
    const gfb_tensor *first = shape_ports(bundle, graph->first_shape) + number;
    TRY(gfbi_read_tensor(reader, &records[i], port));
    if (!gfb_type_size(port->type))
      return FAIL_TOO_NEW(reader->error, "'%s' has type %" PRIu32, port->name, port->type);
    REQUIRE(reader, port->place == (input ? GFB_PLACE_INPUT : GFB_PLACE_OUTPUT) && port_number(bundle, port) == number,
            "an input or output is out of order");
    REQUIRE(reader, has_dense_size(port), "an input's or output's size is not that of its shape");
    REQUIRE(reader, port->name == first->name && port->type == first->type, "its shape sets differ in a name or type");
    REQUIRE(reader, port->index < (input ? graph->input_count : graph->output_count) || !port->size,
            "a port has no graph");
    if (port->size > largest) largest = port->size;
  }
  reader->io_bytes = add_bytes(reader->io_bytes, largest);
  return GFB_OK;
}

static gfb_status read_shapes(Reader *reader) {
  gfb_bundle *bundle = reader->bundle;
  const gfb_file_shape *records = reader->tables[GFB_SECTION_SHAPES].records;
  for (uint32_t i = 0; i < bundle->model.shape_count; i++) {
    bundle->labels[i] = gfbi_read_string(reader, records[i].label);
    if (!bundle->labels[i]) return GFB_ERROR_DAMAGED;
  }
  for (uint32_t i = 0; i < bundle->port_count; i++) TRY(read_port(reader, i));
  return GFB_OK;
}

static const gfb_file_section *section_of_kind(const gfb_bundle *bundle, uint32_t index, uint32_t kind) {
  bool found = index < bundle->model.section_count && bundle->sections[index].file.kind == kind;
  return found ? &bundle->sections[index].file : NULL;
}

static gfb_status read_weights(Reader *reader) {
  for (uint32_t i = 0; i < reader->bundle->weight_count; i++) {
    const gfb_file_weight *weight = &reader->bundle->weights[i];
    const gfb_file_section *section = section_of_kind(reader->bundle, weight->section, GFB_SECTION_WEIGHT_DATA);
    REQUIRE(reader, section && fits_within(weight->offset, weight->size, section->size),
            "a weight lies outside its section");
    REQUIRE(reader, weight->offset % GFB_FILE_TENSOR_ALIGNMENT == 0, "a weight is not aligned");
    reader->sections[weight->section].size = section->size;
  }
  return GFB_OK;
}

static gfb_status read_slots(Reader *reader) {
  for (uint32_t i = 0; i < reader->bundle->arena_count; i++) {
    const gfb_file_arena *arena = &reader->bundle->arenas[i];
    if (arena->size > GFB_FILE_MAX_BYTES)
      return FAIL_DAMAGED(reader->error, "an arena claims %" PRIu64 " bytes", arena->size);
    REQUIRE(reader, arena->slot < reader->bundle->arena_count, "an arena has no slot");
    SharedSize *slot = &reader->slots[arena->slot];
    REQUIRE(reader, !slot->size || slot->flags == arena->flags, "arenas of different kinds share a slot");
    slot->flags = arena->flags;
    if (arena->size > slot->size) slot->size = arena->size;
  }
  return GFB_OK;
}

static gfb_status read_program(Reader *reader, const gfb_file_program *record, Program *program, gfb_target *target) {
  *program = (Program){gfbi_read_string(reader, record->options),
                       reader->codes + reader->tables[GFB_SECTION_CODES].next, record->code_count};
  if (!program->options || !gfbi_take_records(reader, GFB_SECTION_CODES, record->code_count)) return GFB_ERROR_DAMAGED;
  REQUIRE(reader, program->code_count, "a program has no code");
  for (uint32_t i = 0; i < program->code_count; i++) {
    const gfb_file_code *code = &program->codes[i];
    const gfb_file_section *section = section_of_kind(reader->bundle, code->section, GFB_SECTION_CODE_DATA);
    REQUIRE(reader, section && section->size, "a program's code is missing");
    reader->sections[code->section].size = section->stored_size;
    count_once(&reader->sections[code->section], &target->stored_bytes);
    if (code->kind < 32) target->code_kinds |= 1U << code->kind;
  }
  return GFB_OK;
}

/* Keeps the reason, and empties the workloads, so that nothing looks at records that were not understood. */
static gfb_status set_aside(Reader *reader, Target *target, Workload *workloads) {
  size_t size = strlen(reader->error->message) + 1;
  char *reason = gfbi_bundle_allocate(reader->bundle, size, 1);
  if (!reason) return FAIL_MEMORY(reader->error);
  target->unreadable = memcpy(reason, reader->error->message, size);
  memset(workloads, 0, reader->bundle->model.shape_count * sizeof *workloads);
  return GFB_OK;
}

/* All of a target's records are claimed before any is judged, so that the next target finds its own whatever the
 * verdict. A feature that we do not know may bring rules that we do not know, so there a broken rule is no damage. */
static gfb_status read_workloads(Reader *reader, Target *target) {
  Workload *workloads = reader->workloads + reader->tables[GFB_SECTION_WORKLOADS].next;
  target->workloads = workloads;
  uint32_t count = reader->bundle->model.shape_count;
  for (uint32_t shape = 0; shape < count; shape++) TRY(gfbi_claim_workload(reader));
  gfb_status status = GFB_OK;
  for (uint32_t shape = 0; shape < count && !status; shape++)
    status = gfbi_read_workload(reader, target, &workloads[shape], shape);
  if (status == GFB_ERROR_DAMAGED && gfbi_has_unknown_feature(target->info.features))
    status = FAIL_TOO_NEW(reader->error, "a target has a feature that this one does not know");
  return status == GFB_ERROR_TOO_NEW ? set_aside(reader, target, workloads) : status;
}

static gfb_status read_target(Reader *reader, const gfb_file_target *record, Target *target) {
  target->info = (gfb_target){.name = gfbi_read_string(reader, record->name),
                              .identity = gfbi_read_string(reader, record->identity),
                              .features = record->features,
                              .local_memory = record->local_memory,
                              .group_size = record->group_size,
                              .device_class = record->device_class,
                              .min_capability = record->min_capability,
                              .max_capability = record->max_capability,
                              .program_count = record->program_count};
  Program *programs = reader->bundle->programs + reader->tables[GFB_SECTION_PROGRAMS].next;
  target->programs = programs;
  const gfb_file_program *records = gfbi_take_records(reader, GFB_SECTION_PROGRAMS, record->program_count);
  if (!records || !target->info.name || !target->info.identity) return GFB_ERROR_DAMAGED;
  for (uint32_t i = 0; i < record->program_count; i++)
    TRY(read_program(reader, &records[i], &programs[i], &target->info));
  return read_workloads(reader, target);
}

static gfb_status read_targets(Reader *reader) {
  gfb_bundle *bundle = reader->bundle;
  REQUIRE(reader, bundle->model.target_count <= GFB_FILE_MAX_TARGETS, "it has too many targets");
  const gfb_file_target *records = reader->tables[GFB_SECTION_TARGETS].records;
  bool readable = false;
  for (uint32_t i = 0; i < bundle->model.target_count; i++) {
    TRY(read_target(reader, &records[i], &bundle->targets[i]));
    readable |= !bundle->targets[i].unreadable;
  }
  return readable ? GFB_OK : FAIL(reader->error, GFB_ERROR_TOO_NEW, "%s", bundle->targets[0].unreadable);
}

static gfb_status read_all(Reader *reader) {
  TRY(unpack_tables(reader));
  TRY(allocate_arrays(reader));
  TRY(read_model(reader));
  TRY(read_properties(reader));
  TRY(gfbi_read_graphs(reader));
  TRY(gfbi_read_states(reader));
  TRY(read_shapes(reader));
  TRY(read_weights(reader));
  TRY(read_slots(reader));
  TRY(read_targets(reader));
  TRY(gfbi_read_size_tables(reader));
  TRY(gfbi_read_state_axes(reader));
  TRY(gfbi_read_repeats(reader));
  TRY(gfbi_read_random_keys(reader));
  TRY(gfbi_read_images(reader));
  return gfbi_read_checks(reader);
}

gfb_status gfbi_read_tables(gfb_bundle *bundle, gfb_error *error) {
  gfb_error cause = {0}; /* the app's stays untouched when a target is only set aside */
  Reader reader = {.bundle = bundle, .error = &cause};
  gfb_status status = read_all(&reader);
  if (status && error) *error = cause;
  for (int kind = 0; kind < GFB_FILE_TABLE_COUNT; kind++) free(reader.tables[kind].records);
  return status;
}
