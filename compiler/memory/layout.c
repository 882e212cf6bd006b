#include "memory/layout.h"

#include "ir/sizes.h"

Layout layout_plain(const Shape *shape) {
  Layout layout = {.padded = *shape};
  for (int i = 0; i < shape->rank; i++) layout.order[i] = i;
  return layout;
}

bool layout_is_plain(const Layout *layout, const Shape *shape) {
  for (int i = 0, previous = -1; i < shape->rank; i++) {
    if (shape->dim[layout->order[i]] == 1) continue;
    if (layout->order[i] < previous) return false;
    previous = layout->order[i];
  }
  return !layout->panel && !layout->word && shape_equal(&layout->padded, shape);
}

/* Axes of one element may be anywhere. */
static Shape long_axes_in_order(const Layout *layout) {
  Shape axes = {0};
  for (int i = 0; i < layout->padded.rank; i++)
    if (layout->padded.dim[layout->order[i]] > 1) axes.dim[axes.rank++] = layout->order[i];
  return axes;
}

bool layout_equal(const Layout *a, const Layout *b) {
  Shape a_axes = long_axes_in_order(a), b_axes = long_axes_in_order(b);
  bool same_panels = a->panel == b->panel && (!a->panel || a->panel_axis == b->panel_axis);
  bool same_words = a->word == b->word && (!a->word || a->word_axis == b->word_axis);
  return same_panels && same_words && shape_equal(&a->padded, &b->padded) && shape_equal(&a_axes, &b_axes);
}

int layout_fastest_axis(const Layout *layout) {
  if (layout->word) return layout->word_axis;
  return layout->panel ? layout->panel_axis : layout->order[layout->padded.rank - 1];
}

void layout_make_fastest(Layout *layout, int axis) {
  for (int i = 0; i + 1 < layout->padded.rank; i++) {
    if (layout->order[i] != axis) continue;
    layout->order[i] = layout->order[i + 1];
    layout->order[i + 1] = axis;
  }
}

/* How many elements of an axis each step along it passes over. */
static int64_t piece_of(const Layout *layout, int axis) {
  if (layout->panel && axis == layout->panel_axis) return layout->panel;
  return layout->word && axis == layout->word_axis ? layout->word : 1;
}

Shape layout_shape(Context *ctx, const Layout *layout) {
  Shape shape = {0};
  for (int i = 0; i < layout->padded.rank; i++) {
    shape_append_axis(ctx, &shape, &layout->padded, layout->order[i]);
    shape.dim[i] /= piece_of(layout, layout->order[i]);
  }
  if (layout->panel) shape_append(ctx, &shape, layout->panel);
  if (layout->word) shape_append(ctx, &shape, layout->word);
  return shape;
}

Expr layout_position(Graph *graph, const Layout *layout, Coords at) {
  Shape shape = layout_shape(graph->ctx, layout);
  Coords placed = {.rank = shape.rank};
  for (int i = 0; i < at.rank; i++) placed.at[i] = ix_div(at.at[layout->order[i]], piece_of(layout, layout->order[i]));
  if (layout->panel) placed.at[at.rank] = ix_mod(at.at[layout->panel_axis], layout->panel);
  if (layout->word) placed.at[shape.rank - 1] = ix_mod(at.at[layout->word_axis], layout->word);
  return coords_flatten(graph, placed, &shape);
}

Coords layout_coords(Graph *graph, const Layout *layout, const Shape *shape, Expr *inside) {
  Shape memory = layout_shape(graph->ctx, layout);
  Coords placed = coords_of(graph, &memory, 0), at = {.rank = shape->rank};
  *inside = ex_bool(graph, true);
  for (int i = 0; i < at.rank; i++) {
    int axis = layout->order[i];
    at.at[axis] = ix_mul(placed.at[i], piece_of(layout, axis));
    if (layout->panel && axis == layout->panel_axis) at.at[axis] = ex_add(at.at[axis], placed.at[at.rank]);
    if (layout->word && axis == layout->word_axis) at.at[axis] = ex_add(at.at[axis], placed.at[memory.rank - 1]);
    *inside = ex_and(*inside, ex_lt(at.at[axis], shape_size(graph, shape, axis)));
  }
  return at;
}
