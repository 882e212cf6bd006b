#include "memory/packing.h"

#include "base/mapping.h"
#include "ir/constants.h"
#include "ir/eval.h"
#include "ir/rewrite.h"

enum { SLICE_BYTES = 64 << 20 };

Tensor *packed_weight(const Buffer *buffer) {
  Tensor *constant = buffer->weight->constant;
  if (buffer->type == constant->type && layout_is_plain(&buffer->layout, &constant->shape)) return constant;
  Expr inside;
  Coords at = layout_coords(constant->graph, &buffer->layout, &constant->shape, &inside);
  Expr element = ex_load_if(inside, constant, at);
  if (constant->kind == TENSOR_MAP && !constant->data) element = ex_inline(element); /* one pass, and no copy between */
  return tensor_map(buffer->type, buffer->shape, element);
}

static void stream_data(const Tensor *t, ByteSink sink) {
  for (int64_t done = 0; done < tensor_bytes(t); done += SLICE_BYTES) {
    int64_t bytes = min_i64(tensor_bytes(t) - done, SLICE_BYTES);
    sink.take(sink.user, (const char *)t->data + done, bytes);
    note_bytes_read(t->graph->ctx, bytes);
  }
}

static void stream_whole(Tensor *t, ByteSink sink) {
  void *block = evaluate_block(t);
  sink.take(sink.user, block, tensor_bytes(t));
  release_block(t->graph->ctx, block);
}

static Expr past_views(void *user, Expr load) {
  (void)user;
  return without_views(load);
}

/* Whether each slice would compute a large operand all over again. */
static bool reads_computed_operand(Expr element) {
  Exprs loads = ex_loads(element);
  for (int i = 0; i < loads.count; i++)
    if (!loads.at[i]->tensor->data && tensor_bytes(loads.at[i]->tensor) > SLICE_BYTES) return true;
  return false;
}

/* A large map is cut along its first axis that has more than one element. */
static void stream_map(Tensor *t, ByteSink sink) {
  Expr element = ex_map_loads(t->body, past_views, NULL);
  int axis = 0;
  while (axis < t->shape.rank && t->shape.dim[axis] == 1) axis++;
  if (tensor_bytes(t) <= SLICE_BYTES || reads_computed_operand(element)) {
    stream_whole(tensor_map(t->type, t->shape, element), sink);
    return;
  }
  int64_t extent = t->shape.dim[axis], rows = max_i64(SLICE_BYTES / (tensor_bytes(t) / extent), 1);
  for (int64_t first = 0; first < extent; first += rows) {
    Shape slice = t->shape;
    slice.dim[axis] = min_i64(rows, extent - first);
    Expr row = ix_add(ex_var(t->graph, axis, slice.dim[axis]), first);
    stream_whole(tensor_map(t->type, slice, ex_bind(element, axis, row)), sink);
  }
}

static void stream_weight(const void *weights, int index, ByteSink sink) {
  Tensor *t = ((const Weights *)weights)->stored.at[index].packed;
  t->graph->origin = t->origin;
  if (t->data)
    stream_data(t, sink);
  else if (t->kind == TENSOR_MAP)
    stream_map(t, sink);
  else
    stream_whole(t, sink);
}

ByteSource deferred_weights(const Weights *weights) { return (ByteSource){stream_weight, weights}; }
