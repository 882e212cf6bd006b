/* The states of a runtime. Their contents change on the device, in the order of the queue; their shapes change here, as
 * each run is enqueued. The sizes follow those shapes only when the next run is prepared, so that until then the
 * outputs keep theirs. */
#include <stdlib.h>
#include <string.h>

#include "runtime.h"

#define EACH_AXIS(a, bundle, shape_set)                                                                                \
  for (const gfb_file_state_axis *a = (bundle)->state_axes; a < (bundle)->state_axes + (bundle)->state_axis_count;     \
       a++)                                                                                                            \
    if (a->shape == (shape_set))

/* ---- Buffers ---- */

gfb_status gfbi_clear_states(gfb_runtime *runtime, gfb_error *error) {
  static const uint8_t zero = 0;
  runtime->state_moved = runtime->bundle->model.state_count > 0;
  for (uint32_t i = 0; i < runtime->bundle->model.state_count; i++) {
    const State *described = &runtime->bundle->states[i];
    LiveState *state = &runtime->states[i];
    if (described->stored_size && !state->buffer)
      TRY(gfbi_create_buffer(runtime, CL_MEM_READ_WRITE, described->stored_size, NULL, &state->buffer, error));
    if (state->buffer)
      TRY(CL_QUEUE(runtime, error, EnqueueFillBuffer, runtime->info.cl_queue, state->buffer, &zero, 1, 0,
                   (size_t)described->stored_size, 0, NULL, gfbi_command_event(runtime)));
    state->info = described->info;
    state->blank = true;
    for (uint32_t axis = 0; axis < state->info.rank; axis++)
      resize_tensor(&state->info, axis, described->file.least[axis]);
  }
  return GFB_OK;
}

void gfbi_release_states(gfb_runtime *runtime) {
  for (uint32_t i = 0; i < runtime->bundle->model.state_count; i++) {
    if (runtime->states[i].buffer) runtime->cl.ReleaseMemObject(runtime->states[i].buffer);
    runtime->states[i].buffer = NULL;
  }
}

/* ---- The dimensions that they set ---- */

static int64_t greatest_size(const gfb_runtime *runtime, uint32_t dimension) {
  const gfb_graph *graph = &runtime->bundle->graphs[runtime->info.graph];
  int64_t greatest = 0;
  for (uint32_t i = 0; i < graph->shape_count; i++) {
    int64_t max = gfb_bundle_dimension(runtime->bundle, graph->first_shape + i, dimension)->max;
    if (max > greatest) greatest = max;
  }
  return greatest;
}

static const gfb_size *find_size(const gfb_size *sizes, uint32_t count, const char *name) {
  for (uint32_t i = 0; i < count; i++)
    if (!strcmp(sizes[i].dimension, name)) return &sizes[i];
  return NULL;
}

/* A blank state has no say beside one that holds something. */
gfb_status gfbi_sizes_of_states(const gfb_runtime *runtime, const gfb_size *given, uint32_t count, int64_t *sizes,
                                gfb_error *error) {
  const gfb_bundle *bundle = runtime->bundle;
  EACH_AXIS(a, bundle, runtime->info.shape) {
    if (a->dimension != GFB_FILE_NONE) sizes[a->dimension] = runtime->states[a->state].info.dims[a->axis];
  }
  EACH_AXIS(a, bundle, runtime->info.shape) {
    const LiveState *state = &runtime->states[a->state];
    if (a->dimension == GFB_FILE_NONE || state->blank) continue;
    const char *name = bundle->sizes.dimensions[a->dimension].name;
    int64_t size = sizes[a->dimension] = state->info.dims[a->axis], most = greatest_size(runtime, a->dimension);
    const gfb_size *other = find_size(given, count, name);
    if (other && other->value != size)
      return FAIL(error, GFB_ERROR_ARGUMENT,
                  "'%.200s' is %" PRId64 " in the state '%.200s', and cannot be %" PRId64 "; cut or reset the state",
                  name, size, state->info.name, other->value);
    if (size > most)
      return FAIL(error, GFB_ERROR_STATE_FULL,
                  "the state '%.200s' is full: '%.200s' is %" PRId64 ", and was compiled up to %" PRId64
                  "; cut or reset the state, or compile for more",
                  state->info.name, name, size, most);
  }
  return GFB_OK;
}

void gfbi_size_blank_states(gfb_runtime *runtime) {
  EACH_AXIS(a, runtime->bundle, runtime->info.shape) {
    LiveState *state = &runtime->states[a->state];
    if (a->dimension != GFB_FILE_NONE && state->blank && runtime->info.sizes[a->dimension] <= a->before)
      resize_tensor(&state->info, a->axis, runtime->info.sizes[a->dimension]);
  }
}

/* ---- Around a run ---- */

static int64_t size_now(const gfb_runtime *runtime, int64_t fixed, uint32_t formula) {
  return formula == GFB_FILE_NO_FORMULA ? fixed : runtime->selected->sizes.formulas[formula];
}

gfb_status gfbi_check_states(const gfb_runtime *runtime, gfb_error *error) {
  EACH_AXIS(a, runtime->bundle, runtime->info.shape) {
    const LiveState *state = &runtime->states[a->state];
    int64_t before = size_now(runtime, a->before, a->before_formula),
            after = size_now(runtime, a->after, a->after_formula);
    if (before > a->before || after > a->after || (a->after_formula != GFB_FILE_NO_FORMULA && after < 0))
      return FAIL(error, GFB_ERROR_ARGUMENT, "the state '%.200s' would be past its limit", state->info.name);
    if (a->before == GFB_FILE_UNTOUCHED || state->blank || state->info.dims[a->axis] == before) continue;
    return FAIL(error, GFB_ERROR_ARGUMENT,
                "axis %" PRIu32 " of the state '%.200s' has size %" PRId64 ", but this run takes %" PRId64
                "; keep the sizes of the run that wrote it, or reset the state",
                a->axis, state->info.name, state->info.dims[a->axis], before);
  }
  return GFB_OK;
}

void gfbi_advance_states(gfb_runtime *runtime) {
  EACH_AXIS(a, runtime->bundle, runtime->info.shape) {
    if (a->after == GFB_FILE_UNTOUCHED) continue;
    resize_tensor(&runtime->states[a->state].info, a->axis, size_now(runtime, a->after, a->after_formula));
    runtime->states[a->state].blank = false;
    runtime->state_moved = true;
  }
}

/* ---- For the app ---- */

const gfb_tensor *gfb_runtime_state(const gfb_runtime *runtime, uint32_t index) {
  return runtime && index < runtime->bundle->model.state_count ? &runtime->states[index].info : NULL;
}

gfb_status gfb_reset_state(gfb_runtime *runtime, gfb_error *error) {
  TRY(gfbi_check_usable(runtime, error));
  return gfbi_clear_states(runtime, error);
}

gfb_status gfb_cut_state(gfb_runtime *runtime, int64_t length, gfb_error *error) {
  TRY(gfbi_check_usable(runtime, error));
  const gfb_bundle *bundle = runtime->bundle;
  bool has_cache = false;
  for (uint32_t i = 0; i < bundle->model.state_count; i++) {
    uint32_t axis = bundle->states[i].file.cache_axis;
    const gfb_tensor *cache = &runtime->states[i].info;
    if (axis == GFB_FILE_NONE) continue;
    has_cache = true;
    if (length < 0 || length > cache->dims[axis])
      return FAIL(error, GFB_ERROR_ARGUMENT, "the cache '%.200s' has length %" PRId64 ", and cannot be cut to %" PRId64,
                  cache->name, cache->dims[axis], length);
  }
  if (!has_cache) return FAIL(error, GFB_ERROR_ARGUMENT, "the bundle has no state that grows, and so none to cut");
  for (uint32_t i = 0; i < bundle->model.state_count; i++) {
    uint32_t axis = bundle->states[i].file.cache_axis;
    if (axis != GFB_FILE_NONE) resize_tensor(&runtime->states[i].info, axis, length);
  }
  runtime->state_moved = true;
  return GFB_OK;
}
