#include "ir/sizes.h"
#include "rewrite/passes.h"

Tensor *channels_last_copy(Tensor *input, int channel_axis, const Shape *padded) {
  Graph *graph = input->graph;
  int last = padded->rank - 1;
  CHECK(graph->ctx, channel_axis >= 0 && channel_axis <= last);
  Shape shape = {0};
  for (int i = 0; i <= last; i++)
    if (i != channel_axis) shape_append_axis(graph->ctx, &shape, padded, i);
  shape_append_axis(graph->ctx, &shape, padded, channel_axis);

  Coords own = coords_of(graph, &shape, 0), at = {.rank = shape.rank};
  Expr inside = ex_bool(graph, true);
  for (int i = last; i >= 0; i--) {
    at.at[i] = own.at[i == channel_axis ? last : i - (i > channel_axis)];
    inside = ex_and(inside, ex_lt(at.at[i], shape_size(graph, &input->shape, i)));
  }
  Tensor *copy = tensor_map(input->type, shape, ex_load_if(inside, input, at));
  copy->pinned = true;
  return copy;
}
