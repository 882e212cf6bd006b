/* Whether what is in the runtime's queue can be trusted: failed calls, and failed events of the app's. */
#include "runtime.h"

#include <stdlib.h>
#include <string.h>

gfb_status gfbi_check_usable(const gfb_runtime *runtime, gfb_error *error) {
  if (!runtime) return FAIL(error, GFB_ERROR_ARGUMENT, "the runtime is a null pointer");
  if (gfbi_was_forked()) return FAIL_FORKED(error, GFB_ERROR_DEVICE_LOST);
  if (runtime->lost.status && error) *error = runtime->lost;
  return runtime->lost.status;
}

static gfb_status lose_device(gfb_runtime *runtime, cl_int code, const char *cause, gfb_error *error) {
  gfbi_set_error(&runtime->lost, GFB_ERROR_DEVICE_LOST, "the device is lost: %s", cause);
  runtime->lost.driver_code = code;
  return gfbi_check_usable(runtime, error);
}

/* Many drivers allocate a buffer at its first use, so memory runs out at an enqueue. The device is then unharmed, but
 * there is no telling how much of the last run was done. */
gfb_status gfbi_check_queue(gfb_runtime *runtime, cl_int code, const char *function, gfb_error *error) {
  if (code == CL_SUCCESS) return GFB_OK;
  gfb_error cause;
  gfb_status status = gfbi_driver_error(&cause, code, function);
  if (status == GFB_ERROR_DRIVER) return lose_device(runtime, code, cause.message, error);
  gfbi_forget_outputs(runtime);
  if (error) *error = cause;
  return status;
}

static bool can_watch_events(const OpenCL *cl) { return cl->GetEventInfo && cl->RetainEvent; }

/* CL_COMPLETE is 0, the states before it are positive, and a failure is negative. */
static cl_int query_state(const OpenCL *cl, cl_event event, cl_int *state) {
  return cl->GetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof *state, state, NULL);
}

/* After a failed event, OpenCL leaves it to the driver which later commands run, and whether the context still works.
 */
gfb_status gfbi_check_awaited(gfb_runtime *runtime, gfb_error *error) {
  for (size_t i = 0; i < runtime->awaited_count;) {
    cl_event event = runtime->awaited[i];
    cl_int state = CL_COMPLETE; /* stays so for a place whose command was refused */
    if (event) TRY(gfbi_check_queue(runtime, query_state(&runtime->cl, event, &state), "GetEventInfo", error));
    if (state < CL_COMPLETE) return lose_device(runtime, state, "an event that a run waited for has failed", error);
    if (state > CL_COMPLETE) {
      i++;
      continue;
    }
    if (event) runtime->cl.ReleaseEvent(event);
    runtime->awaited[i] = runtime->awaited[--runtime->awaited_count];
  }
  return GFB_OK;
}

static bool make_room(gfb_runtime *runtime) {
  if (runtime->awaited_count < runtime->awaited_capacity) return true;
  size_t capacity = 2 * runtime->awaited_capacity + 8;
  cl_event *larger = realloc(runtime->awaited, capacity * sizeof(cl_event));
  if (!larger) return false;
  runtime->awaited = larger;
  runtime->awaited_capacity = capacity;
  return true;
}

/* When a command fails, PoCL 3.1 frees its event unless someone holds it, then locks it and aborts the process. So on
 * PoCL the commands behind an awaited event are awaited too. */
cl_event *gfbi_command_event(gfb_runtime *runtime) {
  bool at_risk = runtime->awaited_count && !strcmp(runtime->info.device->platform_name, "Portable Computing Language");
  if (!at_risk || !make_room(runtime)) return NULL;
  runtime->awaited[runtime->awaited_count] = NULL;
  return &runtime->awaited[runtime->awaited_count++];
}

static gfb_status fail_invalid_event(gfb_error *error) {
  return FAIL(error, GFB_ERROR_ARGUMENT, "an event to wait for is not valid in the runtime's context");
}

/* An event that has failed already is kept from the queue, which leaves the runtime unharmed. */
static gfb_status watch(gfb_runtime *runtime, cl_event event, gfb_error *error) {
  cl_int state = CL_QUEUED, code = query_state(&runtime->cl, event, &state);
  if (code == CL_INVALID_EVENT) return fail_invalid_event(error);
  TRY(check_driver(error, code, "GetEventInfo"));
  if (state < CL_COMPLETE)
    return FAIL(error, GFB_ERROR_ARGUMENT, "an event to wait for has failed with status %d, so nothing was run", state);
  if (!make_room(runtime)) return FAIL_MEMORY(error);
  TRY(CL(&runtime->cl, error, RetainEvent, event));
  runtime->awaited[runtime->awaited_count++] = event;
  return GFB_OK;
}

static gfb_status enqueue_barrier(gfb_runtime *runtime, uint32_t count, const cl_event *events, gfb_error *error) {
  for (uint32_t i = 0; i < count && can_watch_events(&runtime->cl); i++) TRY(watch(runtime, events[i], error));
  cl_int code =
      runtime->cl.EnqueueBarrierWithWaitList(runtime->info.cl_queue, count, events, gfbi_command_event(runtime));
  if (code == CL_INVALID_EVENT_WAIT_LIST || code == CL_INVALID_CONTEXT) return fail_invalid_event(error);
  return gfbi_check_queue(runtime, code, "EnqueueBarrierWithWaitList", error);
}

static void keep_awaited(gfb_runtime *runtime, size_t count) {
  while (runtime->awaited_count > count) {
    cl_event event = runtime->awaited[--runtime->awaited_count];
    if (event) runtime->cl.ReleaseEvent(event);
  }
}

gfb_status gfbi_await(gfb_runtime *runtime, uint32_t count, const cl_event *events, gfb_error *error) {
  size_t before = runtime->awaited_count;
  gfb_status status = enqueue_barrier(runtime, count, events, error);
  if (status) {
    keep_awaited(runtime, before);
    gfbi_forget_outputs(runtime); /* so that the last frame is not taken for this one */
  }
  return status;
}

void gfbi_release_awaited(gfb_runtime *runtime) {
  keep_awaited(runtime, 0);
  free(runtime->awaited);
  runtime->awaited = NULL;
  runtime->awaited_capacity = 0;
}
