#include "session.h"

#include "inputs.h"
#include "sizes.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

double now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static int compare_doubles(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double median(double *values, size_t count) {
  qsort(values, count, sizeof *values, compare_doubles);
  return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

static uint64_t runtime_flags(const Options *options) {
  uint64_t flags = 0;
  if (options->from_source) flags |= GFB_FROM_SOURCE;
  if (options->no_source) flags |= GFB_NO_SOURCE;
  if (options->self_test) flags |= GFB_ALWAYS_SELF_TEST;
  if (options->no_self_test) flags |= GFB_NO_SELF_TEST;
  return flags;
}

static void create_runtime(Session *session, const Options *options, uint32_t shape) {
  gfb_runtime_options wanted = {.size = sizeof wanted,
                                .flags = runtime_flags(options),
                                .device = options->device,
                                .target = options->target,
                                .cache_dir = options->cache_dir,
                                .shape = shape};
  show_progress("Loading...");
  double start = now_ms();
  MUST(gfb_runtime_create(session->bundle, &wanted, &session->runtime, &error));
  session->info = gfb_runtime_describe(session->runtime);
  session->context_ms = (double)session->info->context_ns / 1e6;
  session->load_ms += now_ms() - start - session->context_ms;
  show_progress(NULL);
}

static void explain_choice(const Session *session) {
  const gfb_runtime_info *info = session->info;
  remark("running the target %s from %s%s on %s", gfb_bundle_target(session->bundle, info->target)->name,
         gfb_code_kind_name(info->code_kind), info->cached_programs ? " (cached)" : "", info->device->name);
  if (info->self_test)
    remark("it passed its self-test%s", info->self_test == GFB_SELF_TEST_REMEMBERED ? " (cached)" : "");
  for (const char *line = info->report; *line; line = strchr(line, '\n') + 1)
    remark("passed over %.*s", (int)strcspn(line, "\n"), line);
}

Session session_start(const Options *options) {
  Session session = {0};
  double start = now_ms();
  MUST(gfb_bundle_open(options->bundle, NULL, &session.bundle, &error));
  session.load_ms = now_ms() - start;
  session.model = gfb_bundle_model(session.bundle);
  TensorFile *inputs = read_inputs(options, session.bundle);
  session.graph = choose_graph(options, session.bundle);
  uint32_t shape = choose_shape(options, session.bundle, inputs, &session.sizes);
  if (options->command == RUN) require_inputs(session.bundle, shape, inputs);
  create_runtime(&session, options, shape);
  session.seed = options->seed;
  MUST(gfb_set_seed(session.runtime, session.seed, &error));
  if (session.sizes) set_sizes(session.runtime, session.bundle, session.sizes);
  session.workload = gfb_bundle_workload(session.bundle, session.info->target, session.info->shape);
  check_input_shapes(session.runtime, inputs);
  if (options->self_test && !session.info->self_test)
    die("the bundle has no self-test for these shapes; compile it with --self-test");
  if (options->verbose) explain_choice(&session);
  if (options->command == BENCH) invent_inputs(session.runtime, inputs);
  for (uint32_t i = 0; i < session.graph->input_count; i++) {
    const char *name = gfb_bundle_input(session.bundle, shape, i)->name;
    if (inputs[i].data) MUST(gfb_set_input(session.runtime, name, inputs[i].data, inputs[i].size, &error));
    free(inputs[i].data);
  }
  free(inputs);
  return session;
}

void session_end(Session *session) {
  free(session->sizes);
  gfb_runtime_release(session->runtime);
  gfb_bundle_close(session->bundle);
}

void session_cut_caches(const Session *session) {
  const gfb_tensor *state;
  for (uint32_t i = 0; (state = gfb_runtime_state(session->runtime, i)); i++) {
    for (uint32_t axis = 0; axis < state->rank; axis++) {
      if (!state->axis_names[axis]) continue;
      int64_t length = session->sizes[find_dimension(session->bundle, state->axis_names[axis])];
      if (length < state->dims[axis]) MUST(gfb_cut_state(session->runtime, length, &error));
      return;
    }
  }
}

void session_rewind(const Session *session) {
  MUST(gfb_set_seed(session->runtime, session->seed, &error));
  if (!session->model->state_count) return;
  MUST(gfb_reset_state(session->runtime, &error));
  if (session->sizes) set_sizes(session->runtime, session->bundle, session->sizes);
}

void session_warn_of_overflow(const Session *session) {
  gfb_error error;
  gfb_status status = gfb_check_overflow(session->runtime, NULL, &error);
  if (status == GFB_ERROR_OVERFLOW)
    remark("warning: %s", error.message);
  else if (status)
    die("%s", error.message);
}

TensorFile *session_read_outputs(const Session *session) {
  TensorFile *outputs = allocate(session->graph->output_count, sizeof *outputs);
  MUST(gfb_wait(session->runtime, &error)); /* for the sizes that the data decides */
  for (uint32_t i = 0; i < session->graph->output_count; i++) {
    const gfb_tensor *port = gfb_runtime_output(session->runtime, i);
    outputs[i] = tensor_like(port);
    MUST(gfb_get_output(session->runtime, port->name, outputs[i].data, outputs[i].size, &error));
  }
  return outputs;
}

void session_free_outputs(const Session *session, TensorFile *outputs) {
  for (uint32_t i = 0; i < session->graph->output_count; i++) free(outputs[i].data);
  free(outputs);
}
