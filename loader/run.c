/* Launching. The host's time for each launch is the latency of a small model, so a run is one loop of enqueues with no
 * event, no argument and no flush that the app did not ask for. */
#include "runtime.h"

#include <stdlib.h>

gfb_status gfbi_enqueue_unit(gfb_runtime *runtime, const Binding *binding, uint32_t id, cl_command_queue queue,
                             cl_event *event, gfb_error *error) {
  const Launch *launch = &binding->launches[id];
  if (!launch->global[0]) /* nothing to do at these sizes */
    return event ? CL_QUEUE(runtime, error, EnqueueMarkerWithWaitList, queue, 0, NULL, event) : GFB_OK;
  cl_int code = runtime->cl.EnqueueNDRangeKernel(queue, launch->kernel, launch->dimensions, NULL, launch->global,
                                                 launch->local[0] ? launch->local : NULL, 0, NULL, event);
  if (code == CL_SUCCESS) return GFB_OK;
  const Unit *unit = &binding->workload->units[id];
  gfb_status status = gfbi_check_queue(runtime, code, "EnqueueNDRangeKernel", error);
  gfbi_extend_error(error, " (in %s)", unit->info.name);
  if (runtime->lost.status) gfbi_extend_error(&runtime->lost, " (in %s)", unit->info.name);
  return status;
}

/* `events` is NULL, or has a place for each unit of the workload. */
static gfb_status enqueue_stage(gfb_runtime *runtime, const Binding *binding, gfb_stage stage, cl_command_queue queue,
                                cl_event *events, gfb_error *error) {
  const gfb_workload *workload = &binding->workload->info;
  uint32_t prepared = workload->unit_count - workload->dispatches, unflushed = 0;
  uint32_t first = stage == GFB_STAGE_RUN ? prepared : 0,
           end = stage == GFB_STAGE_RUN ? workload->unit_count : prepared;
  for (uint32_t i = first; i < end; i++) {
    cl_event *event = events ? &events[i] : gfbi_command_event(runtime);
    TRY(gfbi_enqueue_unit(runtime, binding, i, queue, event, error));
    if (++unflushed != runtime->flush_every) continue;
    unflushed = 0;
    TRY(CL_QUEUE(runtime, error, Flush, queue));
  }
  return GFB_OK;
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

static gfb_status enqueue_run(gfb_runtime *runtime, cl_command_queue queue, cl_event *events, gfb_error *error) {
  if (runtime->staging) TRY(gfbi_copy_staged(runtime, GFB_PLACE_INPUT, queue, error));
  TRY(enqueue_stage(runtime, runtime->selected, GFB_STAGE_RUN, queue, events, error));
  if (runtime->staging) TRY(gfbi_copy_staged(runtime, GFB_PLACE_OUTPUT, queue, error));
  runtime->runs++;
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
  return GFB_OK;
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

static gfb_status run_with_events(gfb_runtime *runtime, cl_event *events, gfb_error *error) {
  TRY(gfbi_start_profiling(runtime, error));
  gfb_status status = enqueue_run(runtime, runtime->profiling_queue, events, error);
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
  cl_event *events = calloc(count + 1, sizeof(cl_event));
  if (!events) return FAIL_MEMORY(error);
  gfb_status status = run_with_events(runtime, events, error);
  for (uint32_t i = 0; i < count; i++) {
    start_ns[i] = end_ns[i] = 0;
    if (events[i] && !status) status = gfbi_read_times(&runtime->cl, events[i], &start_ns[i], &end_ns[i], error);
    if (events[i]) runtime->cl.ReleaseEvent(events[i]);
  }
  free(events);
  return status;
}
