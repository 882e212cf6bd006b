/* Selecting a shape set: try its targets in order of preference until one is ready to run, and keep a report of the
 * rest. */
#include "runtime.h"

#include <stdlib.h>
#include <string.h>

static gfb_status add_line(char **report, const char *line, size_t length, gfb_error *error) {
  size_t used = *report ? strlen(*report) : 0;
  char *longer = realloc(*report, used + length + 2);
  if (!longer) return FAIL_MEMORY(error);
  memcpy(longer + used, line, length);
  memcpy(longer + used + length, "\n", 2);
  *report = longer;
  return GFB_OK;
}

gfb_status gfbi_report(Binding *binding, const Target *target, const gfb_file_code *code, const char *reason,
                       gfb_error *error) {
  gfb_error line; /* for its escaping */
  gfbi_set_error(&line, GFB_OK, "%.200s%s%s: %s", target->info.name, code ? ", " : "",
                 code ? gfb_code_kind_name(code->kind) : "", reason);
  if (binding->report && strstr(binding->report, line.message)) return GFB_OK; /* programs tend to fail alike */
  return add_line(&binding->report, line.message, strlen(line.message), error);
}

gfb_status gfbi_report_device(gfb_runtime *runtime, const gfb_device *device, const char *reason, gfb_error *error) {
  gfb_error line;
  gfbi_set_error(&line, GFB_OK, "the device %.200s: %s", device->name, reason);
  return add_line(&runtime->device_report, line.message, strlen(line.message), error);
}

/* A later shape set may share what this one made, so for a live binding this is right only at the runtime's end. */
void gfbi_release_binding(gfb_runtime *runtime, Binding *binding) {
  const OpenCL *cl = &runtime->cl;
  if (!binding->target) return;
  for (uint32_t i = 0; binding->launches && i < binding->workload->info.unit_count; i++)
    if (binding->launches[i].kernel) cl->ReleaseKernel(binding->launches[i].kernel);
  for (uint32_t i = 0; binding->views && i < binding->workload->info.tensor_count; i++) {
    if (binding->views[i].part) cl->ReleaseMemObject(binding->views[i].part);
    if (binding->views[i].image) cl->ReleaseMemObject(binding->views[i].image);
  }
  for (uint32_t i = 0; i < runtime->bundle->program_count; i++) {
    if (runtime->programs[i].maker != binding) continue;
    cl->ReleaseProgram(runtime->programs[i].program);
    runtime->programs[i] = (LoadedProgram){0};
  }
  for (uint32_t i = 0; i < runtime->bundle->arena_count; i++) {
    if (runtime->slots[i].maker != binding) continue;
    cl->ReleaseMemObject(runtime->slots[i].buffer);
    runtime->slots[i] = (Slot){0};
  }
  free(binding->launches);
  free(binding->views);
  free(binding->ranged_ports);
  free(binding->report_words);
  free(binding->ranged_units);
  free(binding->sizes.dimensions);
  *binding = (Binding){.report = binding->report};
}

/* With a cache, forbidden source may have been built before, which only loading it can tell. */
static uint64_t matching_flags(const gfb_runtime *runtime) {
  return runtime->cache_dir ? runtime->flags & ~(uint64_t)GFB_NO_SOURCE : runtime->flags;
}

static gfb_status bind_target(gfb_runtime *runtime, Binding *binding, const Target *target, uint32_t shape,
                              gfb_error *error) {
  uint32_t kind;
  TRY(gfbi_match_target(runtime->bundle, target, shape, runtime->info.device, matching_flags(runtime),
                        runtime->target_name != NULL, &kind, error));
  TRY(gfbi_refuse_known_failure(runtime, target, shape, kind, error));

  binding->target = target;
  binding->workload = &target->workloads[shape];
  binding->launches = calloc(binding->workload->info.unit_count + 1, sizeof(Launch));
  binding->views = calloc(binding->workload->info.tensor_count + 1, sizeof(TensorViews));
  if (!binding->launches || !binding->views) return FAIL_MEMORY(error);
  TRY(gfbi_make_kernels(runtime, binding, error));
  TRY(gfbi_make_buffers(runtime, binding, shape, error));
  TRY(gfbi_start_sizes(runtime, binding, shape, error));
  TRY(gfbi_run_stage(runtime, binding, GFB_STAGE_PREPARE, error));
  return gfbi_self_test(runtime, binding, shape, error);
}

/* Of many failures, the app hears the status of the first that says more than "does not suit". */
static void keep_cause(gfb_error *outcome, const gfb_error *cause) {
  if (outcome->status != GFB_ERROR_NO_TARGET) return;
  outcome->status = cause->status;
  outcome->driver_code = cause->driver_code;
}

static gfb_status report_mismatches(gfb_runtime *runtime, Binding *binding, uint32_t shape, gfb_error *outcome) {
  const char *name = runtime->target_name;
  for (uint32_t i = 0, kind; i < runtime->bundle->model.target_count; i++) {
    const Target *target = &runtime->bundle->targets[i];
    gfb_error cause;
    if (name && strcmp(name, target->info.name) != 0)
      gfbi_set_error(&cause, GFB_ERROR_NO_TARGET, "another target was asked for");
    else if (!gfbi_match_target(runtime->bundle, target, shape, runtime->info.device, matching_flags(runtime),
                                name != NULL, &kind, &cause))
      continue;
    keep_cause(outcome, &cause);
    TRY(gfbi_report(binding, target, NULL, cause.message, outcome));
  }
  return GFB_OK;
}

static gfb_status fail_with_report(const gfb_runtime *runtime, const Binding *binding, gfb_error *outcome) {
  gfbi_extend_error(outcome, "no target in the bundle runs on %s", runtime->info.device->name);
  for (const char *line = binding->report; line && *line; line = strchr(line, '\n') + 1)
    gfbi_extend_error(outcome, "; %.*s", (int)strcspn(line, "\n"), line);
  return outcome->status;
}

static bool ends_the_search(gfb_status status) {
  return status == GFB_ERROR_HOST_MEMORY || status == GFB_ERROR_DEVICE_LOST || status == GFB_ERROR_DAMAGED;
}

static gfb_status try_targets(gfb_runtime *runtime, Binding *binding, uint32_t shape, gfb_error *outcome) {
  TRY(report_mismatches(runtime, binding, shape, outcome));
  uint64_t rank = 0;
  const Target *target;
  while ((target = gfbi_next_target(runtime->bundle, shape, runtime->info.device, matching_flags(runtime),
                                    runtime->target_name, &rank))) {
    gfb_error cause;
    if (binding->target) {
      TRY(gfbi_report(binding, target, NULL, "it suits the device, but another is preferred", outcome));
    } else if (bind_target(runtime, binding, target, shape, &cause)) {
      gfbi_release_binding(runtime, binding);
      if (ends_the_search(cause.status)) return (*outcome = cause).status;
      keep_cause(outcome, &cause);
      TRY(gfbi_report(binding, target, NULL, cause.message, outcome));
    }
  }
  return binding->target ? GFB_OK : fail_with_report(runtime, binding, outcome);
}

gfb_status gfbi_bind_shape(gfb_runtime *runtime, uint32_t shape, gfb_error *error) {
  Binding *binding = &runtime->bindings[shape];
  if (binding->target) return GFB_OK;
  gfb_error outcome = {GFB_ERROR_NO_TARGET, 0, ""};
  if (binding->report && runtime->bundle->model.state_count) { /* a second self-test would overwrite the state */
    (void)fail_with_report(runtime, binding, &outcome);
    return error ? (*error = outcome).status : outcome.status;
  }
  free(binding->report);
  binding->report = NULL;
  gfb_status status = try_targets(runtime, binding, shape, &outcome);
  const char *devices = runtime->device_report;
  if (!status && devices) status = add_line(&binding->report, devices, strlen(devices) - 1, &outcome);
  if (status) {
    gfbi_release_binding(runtime, binding);
    if (error) *error = outcome;
  } else if (runtime->info.device->device_class != GFB_CLASS_CPU) {
    gfbi_write_cache(runtime); /* a CPU driver finishes compiling at the first launch, so there it waits for that */
  }
  return status;
}

/* A set that does not suit the device is left for gfb_select_shape() to say why, if the app ever wants it. */
gfb_status gfbi_bind_all_shapes(gfb_runtime *runtime, gfb_error *error) {
  const gfb_model *model = &runtime->bundle->model;
  for (uint32_t shape = 0; (model->dimension_count || model->state_count) && shape < model->shape_count; shape++) {
    gfb_error cause;
    if (ends_the_search(gfbi_bind_shape(runtime, shape, &cause))) return (*error = cause).status;
  }
  return GFB_OK;
}

gfb_status gfb_select_shape(gfb_runtime *runtime, uint32_t shape, gfb_error *error) {
  TRY(gfbi_check_usable(runtime, error));
  TRY(gfbi_check_shape(runtime->bundle, shape, error));
  Binding *binding = &runtime->bindings[shape];
  if (binding == runtime->selected) return GFB_OK;
  TRY(gfbi_bind_shape(runtime, shape, error));
  runtime->selected = binding;
  binding->unchecked = true;
  const gfb_graph *graph = gfbi_graph_of(runtime->bundle, shape);
  runtime->info.shape = shape;
  runtime->info.graph = (uint32_t)(graph - runtime->bundle->graphs);
  runtime->graph_shapes[runtime->info.graph] = shape - graph->first_shape;
  runtime->state_moved = runtime->bundle->model.state_count > 0;
  runtime->info.sizes = binding->sizes.dimensions;
  runtime->info.target = (uint32_t)(binding->target - runtime->bundle->targets);
  runtime->info.code_kind = binding->code_kind;
  runtime->info.cached_programs = binding->cached_programs;
  runtime->info.self_test = binding->self_test;
  runtime->info.report = binding->report ? binding->report : "";
  gfbi_reset_ports(runtime);
  gfbi_forget_counts(runtime);
  return GFB_OK;
}

gfb_status gfb_select_graph(gfb_runtime *runtime, const char *name, gfb_error *error) {
  TRY(gfbi_check_usable(runtime, error));
  if (!name) return FAIL_NULL(error);
  const gfb_graph *graph;
  for (uint32_t i = 0; (graph = gfb_bundle_graph(runtime->bundle, i)); i++)
    if (!strcmp(graph->name, name))
      return gfb_select_shape(runtime, graph->first_shape + runtime->graph_shapes[i], error);
  gfbi_set_error(error, GFB_ERROR_ARGUMENT, "there is no graph '%.200s'; the bundle has", name);
  for (uint32_t i = 0; (graph = gfb_bundle_graph(runtime->bundle, i)); i++)
    gfbi_extend_error(error, "%s '%.200s'", i ? "," : "", graph->name);
  return GFB_ERROR_ARGUMENT;
}
