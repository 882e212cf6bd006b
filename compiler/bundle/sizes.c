/* The records of sizes that are set at run time. All lists of formulas become one table. */
#include "bundle/writer.h"

static uint32_t count_records(const Writer *w, gfb_file_section_kind kind, size_t record_size) {
  return (uint32_t)(w->tables[kind].length / record_size);
}

/* Returns the place of the first. */
static uint32_t add_formulas(Writer *w, const BundleFormulas *formulas, int shape_set) {
  uint32_t first = count_records(w, GFB_SECTION_FORMULAS, sizeof(gfb_file_formula));
  for (int i = 0; i < formulas->count; i++) {
    gfb_file_formula record = formulas->at[i];
    record.shape = (uint32_t)shape_set;
    for (int k = 0; k < COUNT_OF(record.operands); k++) record.operands[k] += first;
    ADD_RECORD(w, FORMULAS, record);
  }
  return first;
}

static uint32_t moved(uint32_t formula, uint32_t first) {
  return formula == GFB_FILE_NO_FORMULA ? formula : first + formula;
}

static void add_state_axes(Writer *w, int shape_set, uint32_t first) {
  const BundleShapeSet *set = &w->bundle->shape_sets.at[shape_set];
  for (int i = 0; i < set->state_axes.count; i++) {
    gfb_file_state_axis record = set->state_axes.at[i];
    record.shape = (uint32_t)shape_set;
    record.before_formula = moved(record.before_formula, first);
    record.after_formula = moved(record.after_formula, first);
    ADD_RECORD(w, STATE_AXES, record);
  }
}

static void add_sizes_of_shape_set(Writer *w, int shape_set) {
  const BundleShapeSet *set = &w->bundle->shape_sets.at[shape_set];
  for (int i = 0; i < set->dimensions.count; i++) {
    BundleDimension d = set->dimensions.at[i];
    gfb_file_dimension record = {add_string(w, d.name), 0, d.range.min, d.range.max, d.range.step, d.initial};
    ADD_RECORD(w, DIMENSIONS, record);
  }
  uint32_t first = add_formulas(w, &set->formulas, shape_set);
  for (int i = 0; i < set->demands.count; i++) {
    BundleDemand d = set->demands.at[i];
    gfb_file_demand record = {first + d.relation, moved(d.left, first), moved(d.right, first), add_string(w, d.text)};
    ADD_RECORD(w, DEMANDS, record);
  }
  for (int i = 0; i < set->ranged_axes.count; i++) {
    BundleRangedAxis a = set->ranged_axes.at[i];
    int place = a.port < set->inputs.count ? a.port : a.port - set->inputs.count + w->input_slots;
    int port = shape_set * (w->input_slots + w->output_slots) + place;
    gfb_file_ranged_axis record = {(uint32_t)port, (uint32_t)a.axis, first + a.formula, add_string(w, a.name)};
    ADD_RECORD(w, RANGED_AXES, record);
  }
  add_state_axes(w, shape_set, first);
}

bool bundle_has_ranges(const Bundle *bundle) {
  for (const BundleShapeSet *set = bundle->shape_sets.at; set != END_OF(bundle->shape_sets); set++)
    for (int i = 0; i < set->dimensions.count; i++)
      if (set->dimensions.at[i].range.min < set->dimensions.at[i].range.max || bundle->states.count) return true;
  return false;
}

void add_sizes_of_shape_sets(Writer *w) {
  bool has_ranges = bundle_has_ranges(w->bundle);
  for (int i = 0; i < w->bundle->shape_sets.count; i++) {
    if (has_ranges)
      add_sizes_of_shape_set(w, i);
    else
      add_state_axes(w, i, 0);
  }
}

static void add_report(Writer *w, const BundleReport *report, uint32_t workload) {
  gfb_file_report record = {workload, (uint32_t)report->tensor, (uint32_t)report->checks.count,
                            (uint32_t)report->axes.count};
  ADD_RECORD(w, REPORTS, record);
  for (int i = 0; i < report->checks.count; i++) {
    gfb_file_check check = {add_string(w, report->checks.at[i].text), (uint32_t)report->checks.at[i].values};
    ADD_RECORD(w, CHECKS, check);
  }
  for (int i = 0; i < report->axes.count; i++) {
    BundleCountedAxis a = report->axes.at[i];
    gfb_file_counted_axis axis = {(uint32_t)a.output, (uint32_t)a.axis, add_string(w, a.name)};
    ADD_RECORD(w, COUNTED_AXES, axis);
  }
}

void add_sizes_of_workload(Writer *w, const BundleWorkload *workload, int shape_set) {
  uint32_t first = add_formulas(w, &workload->formulas, shape_set);
  uint32_t number = count_records(w, GFB_SECTION_WORKLOADS, sizeof(gfb_file_workload));
  for (int i = 0; i < workload->repeats.count; i++) {
    gfb_file_repeat record = workload->repeats.at[i];
    record.workload = number;
    record.formula = moved(record.formula, first);
    ADD_RECORD(w, REPEATS, record);
  }
  if (workload->report.exists) add_report(w, &workload->report, number);
  for (int i = 0; i < workload->ranged_units.count; i++) {
    const BundleRangedUnit *unit = &workload->ranged_units.at[i];
    gfb_file_ranged_unit record = {number,
                                   (uint32_t)unit->unit,
                                   moved(unit->groups, first),
                                   first + unit->flops,
                                   first + unit->bytes,
                                   (uint32_t)unit->arguments.count};
    ADD_RECORD(w, RANGED_UNITS, record);
    for (int k = 0; k < unit->arguments.count; k++) {
      gfb_file_size_argument argument = {first + unit->arguments.at[k]};
      ADD_RECORD(w, SIZE_ARGUMENTS, argument);
    }
  }
}
