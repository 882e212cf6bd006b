/* Reads the tables of a bundle whose sizes are set at run time. */
#include <inttypes.h>
#include <string.h>

#include "reader.h"

static uint32_t count_of(const Reader *reader, gfb_file_section_kind kind) { return reader->tables[kind].count; }

void *gfbi_keep_records(Reader *reader, gfb_file_section_kind kind) {
  const Table *table = &reader->tables[kind];
  void *copy = gfbi_bundle_allocate(reader->bundle, table->count, table->record_size);
  return copy ? memcpy(copy, table->records, table->count * table->record_size) : NULL;
}

static gfb_status read_dimensions(Reader *reader) {
  gfb_bundle *bundle = reader->bundle;
  const gfb_file_dimension *records = reader->tables[GFB_SECTION_DIMENSIONS].records;
  uint32_t total = count_of(reader, GFB_SECTION_DIMENSIONS), each = total / bundle->model.shape_count;
  REQUIRE(reader, total % bundle->model.shape_count == 0, "it miscounts dimensions");
  bundle->model.dimension_count = each;
  for (uint32_t i = 0; i < total; i++) {
    const gfb_file_dimension *record = &records[i];
    gfb_dimension *dimension = &bundle->sizes.dimensions[i];
    *dimension = (gfb_dimension){gfbi_read_string(reader, record->name),
                                 record->min,
                                 record->max,
                                 record->step,
                                 record->initial,
                                 .follows_state = 0};
    REQUIRE(reader, dimension->name && record->name == records[i % each].name, "its shape sets differ in a dimension");
    REQUIRE(reader, dimension->min >= 0 && dimension->step > 0 && dimension_takes(dimension, dimension->initial),
            "a dimension has no range");
  }
  return GFB_OK;
}

/* Each counts as a formula only once it is checked, so none can use a later one. */
static gfb_status read_formulas(Reader *reader) {
  const gfb_model *model = &reader->bundle->model;
  SizeTables *tables = &reader->bundle->sizes;
  for (; tables->formula_count < count_of(reader, GFB_SECTION_FORMULAS); tables->formula_count++) {
    const gfb_file_formula *formula = &tables->formulas[tables->formula_count];
    uint32_t operation = formula->operation;
    if (operation > GFB_FORMULA_RECIPROCAL)
      return FAIL_TOO_NEW(reader->error, "a size has the operation %" PRIu32, operation);
    bool valid = model->dimension_count && formula->shape < model->shape_count;
    if (operation == GFB_FORMULA_DIMENSION) valid = valid && (uint64_t)formula->value < model->dimension_count;
    int operands = operation <= GFB_FORMULA_DIMENSION ? 0 : operation == GFB_FORMULA_SELECT ? 3 : 2;
    for (int i = 0; i < operands; i++) valid = valid && is_formula_of(tables, formula->operands[i], formula->shape);
    REQUIRE(reader, valid, "a formula lacks an operand");
  }
  return GFB_OK;
}

static gfb_status read_demands(Reader *reader) {
  SizeTables *tables = &reader->bundle->sizes;
  const gfb_file_demand *records = reader->tables[GFB_SECTION_DEMANDS].records;
  tables->demand_count = count_of(reader, GFB_SECTION_DEMANDS);
  for (uint32_t i = 0; i < tables->demand_count; i++) {
    Demand *demand = &tables->demands[i];
    *demand =
        (Demand){records[i].relation, records[i].left, records[i].right, gfbi_read_string(reader, records[i].text)};
    REQUIRE(reader, demand->text && demand->relation < tables->formula_count, "a demand has no formula");
    uint32_t shape = tables->formulas[demand->relation].shape;
    REQUIRE(reader,
            demand->left == GFB_FILE_NO_FORMULA ||
                (is_formula_of(tables, demand->left, shape) && is_formula_of(tables, demand->right, shape)),
            "a demand has no formula");
  }
  return GFB_OK;
}

static gfb_status read_ranged_axes(Reader *reader) {
  gfb_bundle *bundle = reader->bundle;
  bundle->sizes.axis_count = count_of(reader, GFB_SECTION_RANGED_AXES);
  for (uint32_t i = 0; i < bundle->sizes.axis_count; i++) {
    const gfb_file_ranged_axis *axis = &bundle->sizes.axes[i];
    REQUIRE(reader,
            axis->port < count_of(reader, GFB_SECTION_PORTS) && axis->axis < bundle->ports[axis->port].rank &&
                is_formula_of(&bundle->sizes, axis->formula, axis->port / bundle->port_count),
            "a ranged axis has no place");
    const char *name = gfbi_read_string(reader, axis->name);
    if (!name) return GFB_ERROR_DAMAGED;
    bundle->ports[axis->port].axis_names[axis->axis] = name;
  }
  return GFB_OK;
}

static gfb_status read_ranged_unit(Reader *reader, const gfb_file_ranged_unit *record,
                                   const gfb_file_size_argument *all_arguments) {
  const SizeTables *tables = &reader->bundle->sizes;
  const gfb_file_size_argument *arguments = all_arguments + reader->tables[GFB_SECTION_SIZE_ARGUMENTS].next;
  if (!gfbi_take_records(reader, GFB_SECTION_SIZE_ARGUMENTS, record->argument_count)) return GFB_ERROR_DAMAGED;
  REQUIRE(reader, record->workload < reader->tables[GFB_SECTION_WORKLOADS].next, "a ranged launch has no workload");
  const Workload *workload = &reader->workloads[record->workload];
  if (!workload->units) return GFB_OK; /* its target was set aside */
  uint32_t shape = record->workload % reader->bundle->model.shape_count;
  bool valid = record->unit < workload->info.unit_count && is_none_or_formula_of(tables, record->groups, shape);
  valid = valid && is_formula_of(tables, record->flops, shape) && is_formula_of(tables, record->bytes, shape);
  for (uint32_t i = 0; i < record->argument_count; i++)
    valid = valid && is_formula_of(tables, arguments[i].formula, shape);
  REQUIRE(reader, valid && workload->units[record->unit].info.local_size[0], "a ranged launch has no formula");
  Unit *unit = &reader->units[workload->units - reader->units] + record->unit;
  unit->ranged = record;
  unit->size_arguments = arguments;
  return GFB_OK;
}

static gfb_status read_counted_axis(Reader *reader, const gfb_file_counted_axis *axis, uint32_t shape) {
  gfb_bundle *bundle = reader->bundle;
  const gfb_tensor *output = gfb_bundle_output(bundle, shape, axis->output);
  REQUIRE(reader, output && axis->axis < output->rank, "a counted axis has no place");
  const char *name = gfbi_read_string(reader, axis->name);
  bundle->ports[output - bundle->ports].axis_names[axis->axis] = name;
  return name ? GFB_OK : GFB_ERROR_DAMAGED;
}

/* `report` already points to its children. */
static gfb_status read_report(Reader *reader, const gfb_file_report *record, SizeReport report) {
  if (!gfbi_take_records(reader, GFB_SECTION_CHECKS, report.check_count) ||
      !gfbi_take_records(reader, GFB_SECTION_COUNTED_AXES, report.axis_count))
    return GFB_ERROR_DAMAGED;
  REQUIRE(reader, record->workload < reader->tables[GFB_SECTION_WORKLOADS].next, "a report has no workload");
  Workload *workload = &reader->workloads[record->workload];
  if (!workload->units) return GFB_OK; /* its target was set aside */
  report.tensor = gfb_workload_tensor(&workload->info, record->tensor);
  uint64_t bytes = (GFB_REPORT_AXES + (uint64_t)report.axis_count) * sizeof(int32_t);
  REQUIRE(reader, report.tensor && report.tensor->place == GFB_PLACE_ARENA && report.tensor->size >= bytes,
          "a report has no place");
  for (uint32_t i = 0; i < report.axis_count; i++)
    TRY(read_counted_axis(reader, &report.axes[i], record->workload % reader->bundle->model.shape_count));
  workload->report = report;
  return GFB_OK;
}

static gfb_status read_reports(Reader *reader) {
  const Table *tables = reader->tables;
  if (!count_of(reader, GFB_SECTION_REPORTS)) return GFB_OK;
  ReportedCheck *checks = gfbi_bundle_allocate(reader->bundle, count_of(reader, GFB_SECTION_CHECKS), sizeof *checks);
  const gfb_file_counted_axis *axes = gfbi_keep_records(reader, GFB_SECTION_COUNTED_AXES);
  if (!checks || !axes) return FAIL_MEMORY(reader->error);
  const gfb_file_check *check_records = tables[GFB_SECTION_CHECKS].records;
  for (uint32_t i = 0; i < count_of(reader, GFB_SECTION_CHECKS); i++) {
    checks[i] = (ReportedCheck){gfbi_read_string(reader, check_records[i].text), check_records[i].value_count};
    if (!checks[i].text) return GFB_ERROR_DAMAGED;
  }
  const gfb_file_report *records = tables[GFB_SECTION_REPORTS].records;
  for (uint32_t i = 0; i < count_of(reader, GFB_SECTION_REPORTS); i++) {
    SizeReport report = {NULL, checks + tables[GFB_SECTION_CHECKS].next, axes + tables[GFB_SECTION_COUNTED_AXES].next,
                         records[i].check_count, records[i].axis_count};
    TRY(read_report(reader, &records[i], report));
  }
  return GFB_OK;
}

gfb_status gfbi_read_size_tables(Reader *reader) {
  gfb_bundle *bundle = reader->bundle;
  SizeTables *tables = &bundle->sizes;
  TRY(read_reports(reader));
  if (!count_of(reader, GFB_SECTION_DIMENSIONS)) {
    REQUIRE(reader, !count_of(reader, GFB_SECTION_RANGED_UNITS), "it has ranged launches, but no dimension");
    return GFB_OK;
  }
  tables->dimensions = gfbi_bundle_allocate(bundle, count_of(reader, GFB_SECTION_DIMENSIONS), sizeof(gfb_dimension));
  tables->demands = gfbi_bundle_allocate(bundle, count_of(reader, GFB_SECTION_DEMANDS), sizeof(Demand));
  tables->formulas = gfbi_keep_records(reader, GFB_SECTION_FORMULAS);
  tables->axes = gfbi_keep_records(reader, GFB_SECTION_RANGED_AXES);
  const gfb_file_ranged_unit *units = gfbi_keep_records(reader, GFB_SECTION_RANGED_UNITS);
  const gfb_file_size_argument *arguments = gfbi_keep_records(reader, GFB_SECTION_SIZE_ARGUMENTS);
  if (!tables->dimensions || !tables->demands || !tables->formulas || !tables->axes || !units || !arguments)
    return FAIL_MEMORY(reader->error);
  TRY(read_dimensions(reader));
  TRY(read_formulas(reader));
  TRY(read_demands(reader));
  TRY(read_ranged_axes(reader));
  for (uint32_t i = 0; i < count_of(reader, GFB_SECTION_RANGED_UNITS); i++)
    TRY(read_ranged_unit(reader, &units[i], arguments));
  return GFB_OK;
}
