/* Sizes that the data decides. Kernels work them out and test them; the host only reads a run's report, and only when
 * the app waits for that run anyway. */
#include "runtime.h"

static gfb_tensor *counted_output(const gfb_runtime *runtime, const gfb_file_counted_axis *axis) {
  return &runtime->selected->ranged_ports[runtime->bundle->input_slots + axis->output];
}

static int64_t bound_of(const gfb_runtime *runtime, const gfb_file_counted_axis *axis) {
  return gfb_bundle_output(runtime->bundle, runtime->info.shape, axis->output)->dims[axis->axis];
}

void gfbi_forget_counts(gfb_runtime *runtime) {
  if (!runtime->selected) return; /* it is still being created */
  const SizeReport *report = &runtime->selected->workload->report;
  for (uint32_t i = 0; i < report->axis_count; i++) {
    const gfb_file_counted_axis *axis = &report->axes[i];
    resize_tensor(counted_output(runtime, axis), axis->axis, bound_of(runtime, axis));
  }
  runtime->reporter = NULL;
}

static gfb_status fail_check(const SizeReport *report, const int32_t *words, gfb_error *error) {
  uint32_t number = (uint32_t)words[GFB_REPORT_FAILED] - 1;
  if (number >= report->check_count) return FAIL_DAMAGED(error, "a run reports a check that it does not have");
  const ReportedCheck *check = &report->checks[number];
  const int32_t *values = words + GFB_REPORT_VALUES;
  gfbi_set_error(error, GFB_ERROR_DATA_SIZE, "the model does not take this data: %.800s", check->text);
  if (check->value_count == 1) gfbi_extend_error(error, ", but it is %" PRId32, values[0]);
  if (check->value_count == 2)
    gfbi_extend_error(error, ", but they are %" PRId32 " and %" PRId32, values[0], values[1]);
  return GFB_ERROR_DATA_SIZE;
}

gfb_status gfbi_learn_counts(gfb_runtime *runtime, gfb_error *error) {
  if (runtime->reporter != runtime->selected) return GFB_OK;
  const SizeReport *report = &runtime->selected->workload->report;
  int32_t *words = runtime->selected->report_words;
  cl_mem buffer;
  size_t offset;
  TRY(gfbi_locate_tensor(runtime, runtime->selected, report->tensor, &buffer, &offset, error));
  TRY(gfbi_read_buffer(runtime, buffer, offset, words, (GFB_REPORT_AXES + report->axis_count) * sizeof *words, error));
  if (words[GFB_REPORT_FAILED]) return fail_check(report, words, error);

  for (uint32_t i = 0; i < report->axis_count; i++) {
    const gfb_file_counted_axis *axis = &report->axes[i];
    int32_t size = words[GFB_REPORT_AXES + i];
    if (size < 0 || size > bound_of(runtime, axis)) return FAIL_DAMAGED(error, "a run reports a size past its bound");
    resize_tensor(counted_output(runtime, axis), axis->axis, size);
  }
  runtime->reporter = NULL;
  return GFB_OK;
}
