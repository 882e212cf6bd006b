/* Launching. The host's time for each launch is the latency of a small model, so a run is one loop of enqueues with no
 * event, no argument but the turn of a loop, and no flush that the app did not ask for. */
#include "runtime.h"

#include <stdlib.h>

gfb_status gfbi_enqueue_unit(gfb_runtime *runtime, const Binding *binding, uint32_t id, cl_command_queue queue,
                             cl_event *event, gfb_error *error) {
  const Launch *launch = &binding->launches[id];
  if (!launch->global[0]) /* nothing to do at these sizes */
    return event ? CL_QUEUE(runtime, error, EnqueueMarkerWithWaitList, queue, 0, NULL, event) : GFB_OK;
  const Unit *unit = &binding->workload->units[id];
  for (uint32_t i = 0; i < unit->depth; i++) {
    uint32_t place = unit->info.argument_count + (unit->ranged ? unit->ranged->argument_count : 0) + i;
    TRY(CL(&runtime->cl, error, SetKernelArg, launch->kernel, place, sizeof(cl_int), &runtime->turns[i]));
  }
  cl_int code = runtime->cl.EnqueueNDRangeKernel(queue, launch->kernel, launch->dimensions, NULL, launch->global,
                                                 launch->local[0] ? launch->local : NULL, 0, NULL, event);
  if (code == CL_SUCCESS) return GFB_OK;
  gfb_status status = gfbi_check_queue(runtime, code, "EnqueueNDRangeKernel", error);
  gfbi_extend_error(error, " (in %s)", unit->info.name);
  if (runtime->lost.status) gfbi_extend_error(&runtime->lost, " (in %s)", unit->info.name);
  return status;
}

/* What a profile knows of a unit. */
typedef struct {
  cl_event event; /* of its last launch, until that is counted */
  uint64_t start, duration;
} Timing;

static gfb_status count_launch(gfb_runtime *runtime, Timing *timing, gfb_error *error) {
  if (!timing->event) return GFB_OK;
  uint64_t start = 0, end = 0;
  TRY(gfbi_read_times(&runtime->cl, timing->event, &start, &end, error));
  runtime->cl.ReleaseEvent(timing->event);
  *timing = (Timing){NULL, timing->start ? timing->start : start, timing->duration + (end - start)};
  return GFB_OK;
}

typedef struct {
  gfb_runtime *runtime;
  const Binding *binding;
  cl_command_queue queue;
  Timing *timings; /* NULL, or one for each unit of the workload */
  uint32_t unflushed;
} Enqueuer;

static gfb_status enqueue_launch(Enqueuer *e, uint32_t id, gfb_error *error) {
  gfb_runtime *runtime = e->runtime;
  if (e->timings && e->timings[id].event) { /* that of the turn before */
    TRY(CL_QUEUE(runtime, error, Finish, e->queue));
    TRY(count_launch(runtime, &e->timings[id], error));
  }
  cl_event *event = e->timings ? &e->timings[id].event : gfbi_command_event(runtime);
  TRY(gfbi_enqueue_unit(runtime, e->binding, id, e->queue, event, error));
  if (++e->unflushed != runtime->flush_every) return GFB_OK;
  e->unflushed = 0;
  return CL_QUEUE(runtime, error, Flush, e->queue);
}

static int64_t count_turns(const Binding *binding, const gfb_file_repeat *repeat) {
  int64_t turns = repeat->formula == GFB_FILE_NO_FORMULA ? repeat->turns : binding->sizes.formulas[repeat->formula];
  return turns < repeat->turns ? turns : repeat->turns;
}

/* The units from `id` to before `end`, which lie in `depth` loops. Those within are among the repeats from `next` on.
 */
static gfb_status enqueue_units(Enqueuer *e, uint32_t id, uint32_t end, uint32_t depth, uint32_t next,
                                gfb_error *error) {
  const Workload *workload = e->binding->workload;
  while (id < end) {
    if (workload->units[id].depth == depth) {
      TRY(enqueue_launch(e, id++, error));
      continue;
    }
    while (workload->repeats[next].unit < id) next++;
    const gfb_file_repeat *repeat = &workload->repeats[next];
    for (cl_int turn = 0; turn < count_turns(e->binding, repeat); turn++) {
      e->runtime->turns[depth] = turn;
      TRY(enqueue_units(e, id, id + repeat->unit_count, depth + 1, next + 1, error));
    }
    id += repeat->unit_count;
  }
  return GFB_OK;
}

static gfb_status enqueue_stage(gfb_runtime *runtime, const Binding *binding, gfb_stage stage, cl_command_queue queue,
                                Timing *timings, gfb_error *error) {
  const gfb_workload *workload = &binding->workload->info;
  uint32_t prepared = workload->unit_count - workload->dispatches;
  Enqueuer e = {runtime, binding, queue, timings, 0};
  if (stage == GFB_STAGE_PREPARE) return enqueue_units(&e, 0, prepared, 0, 0, error);
  return enqueue_units(&e, prepared, workload->unit_count, 0, 0, error);
}

static gfb_status finish(gfb_runtime *runtime, gfb_error *error) {
  TRY_BLOCKING(runtime, error, Finish, runtime->info.cl_queue);
  return GFB_OK;
}

gfb_status gfbi_run_stage(gfb_runtime *runtime, const Binding *binding, gfb_stage stage, gfb_error *error) {
  TRY(gfbi_check_awaited(runtime, error));
  TRY(enqueue_stage(runtime, binding, stage, runtime->info.cl_queue, NULL, error));
  return finish(runtime, error);
}

static gfb_status enqueue_run(gfb_runtime *runtime, cl_command_queue queue, Timing *timings, gfb_error *error) {
  gfbi_forget_counts(runtime);
  if (runtime->staging) TRY(gfbi_copy_staged(runtime, GFB_PLACE_INPUT, queue, error));
  TRY(gfbi_enqueue_random_key(runtime, queue, error));
  TRY(enqueue_stage(runtime, runtime->selected, GFB_STAGE_RUN, queue, timings, error));
  if (runtime->staging) TRY(gfbi_copy_staged(runtime, GFB_PLACE_OUTPUT, queue, error));
  runtime->runs++;
  if (runtime->selected->workload->report.tensor) runtime->reporter = runtime->selected;
  gfbi_advance_states(runtime);
  return GFB_OK;
}

static gfb_status get_ready(gfb_runtime *runtime, gfb_error *error) {
  TRY(gfbi_check_usable(runtime, error));
  TRY(gfbi_check_awaited(runtime, error));
  TRY(follow_states(runtime, error));
  TRY(gfbi_check_states(runtime, error));
  return runtime->ready ? GFB_OK : gfbi_connect_ports(runtime, error);
}

gfb_status gfb_run(gfb_runtime *runtime, gfb_error *error) {
  TRY(get_ready(runtime, error));
  return enqueue_run(runtime, runtime->info.cl_queue, NULL, error);
}

gfb_status gfb_run_async(gfb_runtime *runtime, uint32_t wait_count, const gfb_cl_event *wait, gfb_cl_event *done,
                         gfb_error *error) {
  if (done) *done = NULL;
  if (wait_count && !wait) return FAIL_NULL(error);
  TRY(get_ready(runtime, error));
  if (wait_count) TRY(gfbi_await(runtime, wait_count, wait, error));
  TRY(enqueue_run(runtime, runtime->info.cl_queue, NULL, error));
  cl_event marker = NULL;
  if (done) TRY(CL_QUEUE(runtime, error, EnqueueMarkerWithWaitList, runtime->info.cl_queue, 0, NULL, &marker));
  gfb_status status = CL_QUEUE(runtime, error, Flush, runtime->info.cl_queue);
  if (status && marker) runtime->cl.ReleaseEvent(marker);
  if (!status && done) *done = marker;
  return status;
}

gfb_status gfb_wait(gfb_runtime *runtime, gfb_error *error) {
  TRY(gfbi_check_usable(runtime, error));
  TRY(finish(runtime, error));
  if (runtime->runs) gfbi_write_cache(runtime);
  return gfbi_learn_counts(runtime, error);
}

/* Profiling slows a queue down, so it gets one of its own. */
gfb_status gfbi_start_profiling(gfb_runtime *runtime, gfb_error *error) {
  TRY(get_ready(runtime, error));
  cl_int code = CL_SUCCESS;
  if (!runtime->profiling_queue)
    runtime->profiling_queue = runtime->cl.CreateCommandQueue(runtime->info.cl_context, runtime->info.device->cl_device,
                                                              CL_QUEUE_PROFILING_ENABLE, &code);
  TRY(check_driver(error, code, "CreateCommandQueue"));
  return finish(runtime, error);
}

static gfb_status run_with_events(gfb_runtime *runtime, Timing *timings, gfb_error *error) {
  TRY(gfbi_start_profiling(runtime, error));
  gfb_status status = enqueue_run(runtime, runtime->profiling_queue, timings, error);
  cl_int code = runtime->cl.Finish(runtime->profiling_queue); /* part of a run must not overlap the next one either */
  return status ? status : gfbi_check_queue(runtime, code, "Finish", error);
}

gfb_status gfbi_read_times(const OpenCL *cl, cl_event event, uint64_t *start, uint64_t *end, gfb_error *error) {
  TRY(CL(cl, error, GetEventProfilingInfo, event, CL_PROFILING_COMMAND_START, sizeof *start, start, NULL));
  return CL(cl, error, GetEventProfilingInfo, event, CL_PROFILING_COMMAND_END, sizeof *end, end, NULL);
}

gfb_status gfb_profile(gfb_runtime *runtime, uint64_t *start_ns, uint64_t *end_ns, uint32_t count, gfb_error *error) {
  if (count && (!start_ns || !end_ns)) return FAIL_NULL(error);
  TRY(gfbi_check_usable(runtime, error));
  TRY(follow_states(runtime, error)); /* which may lead to another workload */
  uint32_t units = runtime->selected->workload->info.unit_count;
  if (count != units)
    return FAIL(error, GFB_ERROR_ARGUMENT, "there are %" PRIu32 " unit workloads, not %" PRIu32, units, count);
  Timing *timings = calloc(count + 1, sizeof *timings);
  if (!timings) return FAIL_MEMORY(error);
  gfb_status status = run_with_events(runtime, timings, error);
  const Workload *workload = runtime->selected->workload;
  for (uint32_t i = 0; i < count; i++) {
    if (!status) status = count_launch(runtime, &timings[i], error);
    if (timings[i].event) runtime->cl.ReleaseEvent(timings[i].event);
    bool follows = i && workload->units[i].depth && end_ns[i - 1] > timings[i].start;
    start_ns[i] = follows ? end_ns[i - 1] : timings[i].start;
    end_ns[i] = start_ns[i] + timings[i].duration;
  }
  free(timings);
  return status;
}
