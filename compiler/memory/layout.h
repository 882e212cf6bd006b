/* How a tensor lies in its buffer: its axes in another order, perhaps padded, and perhaps cut into panels and words. */
#ifndef MEMORY_LAYOUT_H
#define MEMORY_LAYOUT_H

#include "ir/expr.h"

typedef struct {
  int order[MAX_RANK]; /* slowest first */
  Shape padded;
  int panel_axis;
  int64_t panel; /* if above 0, `order` counts that axis in panels, and the place in a panel is the fastest axis */
  int word_axis;
  int64_t word; /* likewise for the few elements of another axis that share a word; faster still than the panel */
} Layout;

Layout layout_plain(const Shape *shape);
bool layout_is_plain(const Layout *layout, const Shape *shape);
bool layout_equal(const Layout *a, const Layout *b); /* for tensors of one shape */
void layout_make_fastest(Layout *layout, int axis);
int layout_fastest_axis(const Layout *layout);
Shape layout_shape(Context *ctx, const Layout *layout);
Expr layout_position(Graph *graph, const Layout *layout, Coords at);

/* The tensor's coordinates at the variables of layout_shape(), and whether they are no padding. */
Coords layout_coords(Graph *graph, const Layout *layout, const Shape *shape, Expr *inside);

#endif
