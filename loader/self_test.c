/* Runs a bundle's self-test on a target that has just been built. It has buffers of its own for the inputs and outputs,
 * since a shape set that fails must leave those of the selected one as they were. */
#include "answers.h"
#include "runtime.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
  gfb_runtime *runtime;
  const Binding *binding;
  const SelfTest *test;
  const gfb_tensor *ports;
  cl_mem *buffers; /* by port */
  void *host;      /* as large as any port */
  float *answers;  /* as many as any output may have */
} Trial;

static uint64_t element_count(const gfb_tensor *port) { return port->size / gfb_type_size(port->type); }

static gfb_status make_port(const Trial *trial, uint32_t number, gfb_error *error) {
  const gfb_tensor *port = &trial->ports[number];
  if (!port->size) return GFB_OK;
  TRY(gfbi_create_buffer(trial->runtime, CL_MEM_READ_WRITE, port->size, NULL, &trial->buffers[number], error));
  if (port->place == GFB_PLACE_OUTPUT)
    memset(trial->host, 0xff,
           (size_t)port->size); /* NaN, as new memory may still hold an earlier test's right answer */
  else
    gfbi_make_up_input(trial->test->outputs, port->index, port->type, element_count(port), trial->host);
  return gfbi_write_buffer(trial->runtime, trial->buffers[number], 0, trial->host, (size_t)port->size, error);
}

/* Selecting the shape set will point the kernels at the real ports again. */
static gfb_status connect_unit(const Trial *trial, uint32_t id, gfb_error *error) {
  const Workload *workload = trial->binding->workload;
  const Unit *unit = &workload->units[id];
  for (uint32_t i = 0; i < unit->info.argument_count; i++) {
    const gfb_tensor *tensor = &workload->tensors[unit->arguments[i].tensor];
    if (!is_port(tensor)) continue;
    const cl_mem *buffer = &trial->buffers[port_number(trial->runtime->bundle, tensor)];
    TRY(CL(&trial->runtime->cl, error, SetKernelArg, trial->binding->launches[id].kernel, i, sizeof(cl_mem), buffer));
  }
  return GFB_OK;
}

static gfb_status blame_driver(const gfb_runtime *runtime, gfb_error *error) {
  const gfb_device *device = runtime->info.device;
  return FAIL(error, GFB_ERROR_SELF_TEST, "the driver %.100s %.100s fails the self-test", device->platform_name,
              device->driver_version);
}

static gfb_status check_output(const Trial *trial, const gfb_file_self_test *record, const float *expected,
                               gfb_error *error) {
  uint32_t number = trial->runtime->bundle->input_slots + record->output;
  const gfb_tensor *port = &trial->ports[number];
  TRY(gfbi_read_buffer(trial->runtime, trial->buffers[number], 0, trial->host, (size_t)port->size, error));
  gfbi_pick_answers(record, port->type, element_count(port), trial->host, trial->answers);
  double found = gfbi_answers_error(port->type, trial->answers, expected, record->answer_count);
  double tolerance = record->tolerance, allowed = gfbi_is_magnitude(port->type) ? tolerance * tolerance : tolerance;
  if (found <= allowed) return GFB_OK;
  gfb_status status = blame_driver(trial->runtime, error);
  gfbi_extend_error(error, ": the output '%.200s' has a mean square error of %.2g, where %.2g is allowed", port->name,
                    found, allowed);
  return status;
}

static gfb_status run_trial(const Trial *trial, gfb_error *error) {
  gfb_runtime *runtime = trial->runtime;
  for (uint32_t i = 0; i < runtime->bundle->port_count; i++) TRY(make_port(trial, i, error));
  for (uint32_t i = 0; i < trial->binding->workload->info.unit_count; i++) TRY(connect_unit(trial, i, error));
  TRY(gfbi_run_stage(runtime, trial->binding, GFB_STAGE_RUN, error));
  TRY(gfbi_clear_states(runtime, error)); /* which were blank, as the runtime is still being created */
  const OverflowFlag *overflow = NULL;    /* which is not the app's to hear of */
  TRY(gfbi_take_overflows(runtime, trial->binding, &overflow, error));

  const float *expected = trial->test->answers;
  for (uint32_t i = 0; i < trial->test->output_count; i++) {
    TRY(check_output(trial, &trial->test->outputs[i], expected, error));
    expected += trial->test->outputs[i].answer_count;
  }
  return GFB_OK;
}

static gfb_status run_self_test(gfb_runtime *runtime, const Binding *binding, uint32_t shape, gfb_error *error) {
  const gfb_bundle *bundle = runtime->bundle;
  Trial trial = {runtime, binding, &bundle->self_tests[shape], .ports = binding->ports};
  uint64_t largest = 1;
  for (uint32_t i = 0; i < bundle->port_count; i++)
    if (trial.ports[i].size > largest) largest = trial.ports[i].size;
  trial.buffers = calloc(bundle->port_count + 1, sizeof(cl_mem));
  trial.host = malloc((size_t)largest);
  trial.answers = malloc(GFB_FILE_MAX_ANSWERS * sizeof *trial.answers);

  gfb_status status = GFB_ERROR_HOST_MEMORY;
  if (trial.buffers && trial.host && trial.answers)
    status = run_trial(&trial, error);
  else
    (void)FAIL_MEMORY(error);
  for (uint32_t i = 0; trial.buffers && i < bundle->port_count; i++)
    if (trial.buffers[i]) runtime->cl.ReleaseMemObject(trial.buffers[i]);
  free(trial.buffers);
  free(trial.host);
  free(trial.answers);
  return status;
}

/* A driver's binary and a cubin were compiled where the bundle was, and could be verified there. */
static bool is_due(const gfb_runtime *runtime, uint32_t shape, uint32_t code_kind) {
  if (!runtime->bundle->self_tests[shape].output_count || runtime->flags & GFB_NO_SELF_TEST) return false;
  return runtime->flags & GFB_ALWAYS_SELF_TEST || code_kind == GFB_CODE_PTX || code_kind == GFB_CODE_SOURCE;
}

static Verdict recall(const gfb_runtime *runtime, const Target *target, uint32_t shape, uint32_t code_kind) {
  return runtime->flags & GFB_ALWAYS_SELF_TEST ? VERDICT_NONE : gfbi_read_verdict(runtime, target, shape, code_kind);
}

gfb_status gfbi_refuse_known_failure(const gfb_runtime *runtime, const Target *target, uint32_t shape,
                                     uint32_t code_kind, gfb_error *error) {
  if (!is_due(runtime, shape, code_kind) || recall(runtime, target, shape, code_kind) != VERDICT_FAILED) return GFB_OK;
  gfb_status status = blame_driver(runtime, error);
  gfbi_extend_error(error, ", as the cache remembers");
  return status;
}

gfb_status gfbi_self_test(gfb_runtime *runtime, Binding *binding, uint32_t shape, gfb_error *error) {
  if (!is_due(runtime, shape, binding->code_kind)) return GFB_OK;
  TRY(gfbi_refuse_known_failure(runtime, binding->target, shape, binding->code_kind, error));
  if (recall(runtime, binding->target, shape, binding->code_kind) == VERDICT_PASSED) {
    binding->self_test = GFB_SELF_TEST_REMEMBERED;
    return GFB_OK;
  }
  gfb_status status = run_self_test(runtime, binding, shape, error);
  if (status && status != GFB_ERROR_SELF_TEST) return status; /* which is no verdict */
  gfbi_write_verdict(runtime, binding->target, shape, binding->code_kind, status ? VERDICT_FAILED : VERDICT_PASSED);
  if (!status) binding->self_test = GFB_SELF_TEST_PASSED;
  return status;
}
