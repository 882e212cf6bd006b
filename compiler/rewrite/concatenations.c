/* A concatenation that a convolution sums over would be copied whole, and in a dense block once for each layer.
 * Instead, each part gets its place in one buffer, where its producer writes it. A shorter concatenation of
 * neighbouring parts is then a slice of that buffer. This pass only finds those places; fusion and memory/ follow them.
 */
#include "rewrite/passes.h"
#include <stdlib.h>

enum { ALIGNMENT = 8 }; /* of each part, in elements, so that vectors stay whole */

typedef struct {
  Tensor *tensor;
  int axis;
  Tensors parts;
} Concatenation;

/* The axis along which the map is a concatenation of what it loads; or -1. */
static int find_parts(Tensor *t, Tensors *parts) {
  if (t->kind != TENSOR_MAP || t->constant || t->region || t->branch || t->home.whole || t->body->op != OP_SELECT)
    return -1;
  Exprs loads = ex_loads(t->body);
  for (int i = 0; i < loads.count; i++) {
    if (loads.at[i]->tensor->shape.rank != t->shape.rank || loads.at[i]->tensor->type != t->type) return -1;
    PUSH(t->graph->ctx, *parts, loads.at[i]->tensor);
  }
  for (int axis = 0; axis < t->shape.rank && parts->count > 1; axis++) {
    if (t->shape.size[axis]) continue;
    int64_t length = 0;
    for (int i = 0; i < parts->count; i++) length += parts->at[i]->shape.dim[axis];
    if (length == t->shape.dim[axis] && t->body == concatenation(&t->shape, parts->at, parts->count, axis)) return axis;
  }
  return -1;
}

/* The parts of nested concatenations count as its own. */
static void add_parts(Concatenation *c, const Tensors *parts) {
  for (int i = 0; i < parts->count; i++) {
    Tensors nested = {0};
    if (find_parts(parts->at[i], &nested) == c->axis)
      add_parts(c, &nested);
    else
      PUSH(c->tensor->graph->ctx, c->parts, parts->at[i]);
  }
}

/* Whether it has the shape of a part: that of the whole, but along the axis. */
static bool can_be_part(const Concatenation *c, const Tensor *part) {
  Shape shape = part->shape;
  shape.dim[c->axis] = c->tensor->shape.dim[c->axis];
  return !part->constant && part->shape.dim[c->axis] % ALIGNMENT == 0 && shape_equal(&shape, &c->tensor->shape);
}

/* By tensor id: whether a convolution reads it, through maps that keep its channels. */
static bool *find_convolved(Graph *graph, const Tensors *live) {
  bool *convolved = NEW_ARRAY(graph->ctx, bool, graph->tensors.count);
  for (int i = live->count - 1; i >= 0; i--) {
    Tensor *t = live->at[i];
    bool convolves = t->kind == TENSOR_CONTRACT && t->inner.rank > 1;
    if (t->constant || !(convolves || (t->kind == TENSOR_MAP && convolved[t->id]))) continue;
    Exprs loads = ex_loads(convolves ? t->lhs : t->body);
    for (int j = 0; j < loads.count; j++) {
      const Tensor *source = loads.at[j]->tensor;
      convolved[source->id] |= source->shape.rank > 2 && (convolves || source->shape.rank == t->shape.rank);
    }
  }
  return convolved;
}

typedef struct {
  const bool *is_output; /* by tensor id */
  Map stand_in;          /* from a part to the tensor that has its latest place: itself, or a copy */
} Placer;

/* Whether its producer can write it somewhere else than it would anyway. */
static bool can_move(const Placer *placer, const Tensor *part) {
  bool computed = part->kind != TENSOR_INPUT && part->kind != TENSOR_SCATTER && part->kind != TENSOR_STORE;
  return computed && !part->home.whole && !part->pinned && !placer->is_output[part->id];
}

static void settle(const Concatenation *c, Home home) {
  c->tensor->body = concatenation(&c->tensor->shape, c->parts.at, c->parts.count, c->axis);
  c->tensor->home = home;
}

static bool place_as_slice(Concatenation *c, const Placer *placer) {
  const Tensor *first = map_get(&placer->stand_in, c->parts.at[0]);
  if (!first) return false;
  int64_t offset = first->home.offset;
  for (int i = 0; i < c->parts.count; i++) {
    const Tensor *part = map_get(&placer->stand_in, c->parts.at[i]);
    if (!part || part->home.whole != first->home.whole || part->home.offset != offset) return false;
    offset += part->shape.dim[c->axis];
  }
  for (int i = 0; i < c->parts.count; i++) c->parts.at[i] = map_get(&placer->stand_in, c->parts.at[i]);
  settle(c, (Home){first->home.whole, c->axis, first->home.offset, .is_part = false});
  return true;
}

/* A part that cannot move is copied, which is no more than the concatenation would have done. */
static void place_as_whole(Concatenation *c, Placer *placer) {
  Tensor *whole = c->tensor;
  Graph *graph = whole->graph;
  int64_t offset = 0;
  for (int i = 0; i < c->parts.count; i++) {
    Tensor *part = c->parts.at[i], *placed = part;
    graph->origin = whole->origin;
    if (!can_move(placer, part)) placed = tensor_map(part->type, part->shape, ex_load(part, tensor_coords(part)));
    placed->home = (Home){whole, c->axis, offset, .is_part = true};
    map_put(graph->ctx, &placer->stand_in, part, placed);
    c->parts.at[i] = placed;
    offset += part->shape.dim[c->axis];
  }
  settle(c, (Home){whole, c->axis, 0, .is_part = false});
}

/* As a cast or a transposition of one is. It could be put in its place, but only by a step that copies it. */
static bool is_view_of_input(const Tensor *t) {
  while (t->kind == TENSOR_MAP && t->body->op == OP_LOAD) t = t->body->tensor;
  return t->kind == TENSOR_INPUT;
}

static bool is_worth_placing(const Concatenation *c, const Placer *placer) {
  bool any_moves = false;
  for (int i = 0; i < c->parts.count; i++) {
    if (!can_be_part(c, c->parts.at[i])) return false;
    any_moves |= can_move(placer, c->parts.at[i]) && !is_view_of_input(c->parts.at[i]);
  }
  return any_moves;
}

static int longer_first(const void *left, const void *right) {
  const Concatenation *a = left, *b = right;
  return a->parts.count != b->parts.count ? b->parts.count - a->parts.count : a->tensor->id - b->tensor->id;
}

void share_concatenations(Graph *graph) {
  enum { CHANNEL_AXIS = 1 };
  Tensors live = live_tensors(graph);
  const bool *convolved = find_convolved(graph, &live);
  bool *is_output = NEW_ARRAY(graph->ctx, bool, graph->tensors.count);
  for (int i = 0; i < graph->outputs.count; i++) is_output[graph->outputs.at[i].tensor->id] = true;

  Vec(Concatenation) found = {0};
  for (int i = 0; i < live.count; i++) {
    Concatenation c = {live.at[i], CHANNEL_AXIS, {0}};
    Tensors parts = {0};
    if (!convolved[c.tensor->id] || is_output[c.tensor->id] || find_parts(c.tensor, &parts) != CHANNEL_AXIS) continue;
    add_parts(&c, &parts);
    PUSH(graph->ctx, found, c);
  }
  if (found.count) qsort(found.at, (size_t)found.count, sizeof *found.at, longer_first);

  Placer placer = {is_output, {0}};
  for (int i = 0; i < found.count; i++) {
    Concatenation *c = &found.at[i];
    if (!place_as_slice(c, &placer) && is_worth_placing(c, &placer)) place_as_whole(c, &placer);
  }
}
