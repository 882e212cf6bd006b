/* Copies a state to and from the host. On the device it lies at its capacity, and perhaps in halves; the app sees it
 * dense, in the model's type. */
#include <stdlib.h>
#include <string.h>

#include "halves.h"
#include "runtime.h"

static gfb_status find_state(const gfb_runtime *runtime, const char *name, uint32_t *index, gfb_error *error) {
  TRY(gfbi_check_usable(runtime, error));
  if (!name) return FAIL_NULL(error);
  uint32_t count = runtime->bundle->model.state_count;
  for (*index = 0; *index < count; ++*index)
    if (!strcmp(runtime->states[*index].info.name, name)) return GFB_OK;
  gfbi_set_error(error, GFB_ERROR_ARGUMENT, "there is no state '%.200s'; the bundle has%s", name, count ? "" : " none");
  for (uint32_t i = 0; i < count; i++)
    gfbi_extend_error(error, "%s '%.200s'", i ? "," : "", runtime->states[i].info.name);
  return GFB_ERROR_ARGUMENT;
}

/* In elements, of the one at that row-major position of `shape`. */
static size_t stored_position(const State *state, const gfb_tensor *shape, uint64_t position) {
  uint64_t stored = 0, stride = 1;
  for (uint32_t axis = shape->rank; axis--;) {
    stored += position % (uint64_t)shape->dims[axis] * stride;
    position /= (uint64_t)shape->dims[axis];
    stride *= (uint64_t)state->info.dims[axis];
  }
  return (size_t)stored;
}

static size_t row_length(const gfb_tensor *shape) { return shape->rank ? (size_t)shape->dims[shape->rank - 1] : 1; }

static void unpack_rows(const State *state, const gfb_tensor *shape, const void *stored, uint8_t *dense) {
  size_t bytes = gfb_type_size(shape->type), length = row_length(shape);
  for (size_t first = 0; first < shape->size / bytes; first += length) {
    size_t from = stored_position(state, shape, first);
    if (state->file.stored_type == shape->type) {
      memcpy(dense + first * bytes, (const uint8_t *)stored + from * bytes, length * bytes);
      continue;
    }
    for (size_t i = 0; i < length; i++) {
      float value = gfbi_float_of_half(((const uint16_t *)stored)[from + i]);
      memcpy(dense + (first + i) * bytes, &value, bytes);
    }
  }
}

/* Returns false if a value is too large for a half. */
static bool pack_rows(const State *state, const gfb_tensor *shape, const uint8_t *dense, void *stored) {
  size_t bytes = gfb_type_size(shape->type), length = row_length(shape);
  for (size_t first = 0; first < shape->size / bytes; first += length) {
    size_t to = stored_position(state, shape, first);
    if (state->file.stored_type == shape->type) {
      memcpy((uint8_t *)stored + to * bytes, dense + first * bytes, length * bytes);
      continue;
    }
    for (size_t i = 0; i < length; i++) {
      float value;
      memcpy(&value, dense + (first + i) * bytes, sizeof value);
      if (!gfbi_half_of_float(value, (uint16_t *)stored + to + i)) return false;
    }
  }
  return true;
}

gfb_status gfb_get_state(gfb_runtime *runtime, const char *name, void *data, size_t size, gfb_error *error) {
  uint32_t index;
  TRY(find_state(runtime, name, &index, error));
  const State *described = &runtime->bundle->states[index];
  const LiveState *state = &runtime->states[index];
  TRY(gfbi_check_host_buffer(&state->info, data, size, error));
  if (!size) return GFB_OK;
  void *stored = malloc((size_t)described->stored_size);
  if (!stored) return FAIL_MEMORY(error);
  gfb_status status = gfbi_read_buffer(runtime, state->buffer, 0, stored, (size_t)described->stored_size, error);
  if (!status) unpack_rows(described, &state->info, stored, data);
  free(stored);
  return status;
}

static gfb_status write_state(gfb_runtime *runtime, const State *described, const LiveState *next, const void *data,
                              gfb_error *error) {
  void *stored = calloc((size_t)described->stored_size, 1);
  if (!stored) return FAIL_MEMORY(error);
  gfb_status status = GFB_ERROR_ARGUMENT;
  if (pack_rows(described, &next->info, data, stored))
    status = gfbi_write_buffer(runtime, next->buffer, 0, stored, (size_t)described->stored_size, error);
  else
    gfbi_set_error(error, status, "a value is too large for the state '%.200s', which is kept in float16",
                   next->info.name);
  free(stored);
  return status;
}

gfb_status gfb_set_state(gfb_runtime *runtime, const char *name, const int64_t *dims, const void *data, size_t size,
                         gfb_error *error) {
  uint32_t index;
  TRY(find_state(runtime, name, &index, error));
  const State *described = &runtime->bundle->states[index];
  LiveState next = runtime->states[index];
  for (uint32_t axis = 0; dims && axis < next.info.rank; axis++) {
    if (dims[axis] < 0 || dims[axis] > described->info.dims[axis])
      return FAIL(error, GFB_ERROR_ARGUMENT,
                  "axis %" PRIu32 " of the state '%.200s' has room for %" PRId64 ", and cannot have size %" PRId64,
                  axis, name, described->info.dims[axis], dims[axis]);
    resize_tensor(&next.info, axis, dims[axis]);
  }
  TRY(gfbi_check_host_buffer(&next.info, data, size, error));
  if (size) TRY(write_state(runtime, described, &next, data, error));
  next.blank = false;
  runtime->states[index] = next;
  runtime->state_moved = true;
  return GFB_OK;
}
