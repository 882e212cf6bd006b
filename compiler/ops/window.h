/* The geometry of a window that slides over the spatial axes of [N, C, spatial...]. */
#ifndef OPS_WINDOW_H
#define OPS_WINDOW_H

#include "ops/node.h"

typedef enum { PAD_EXPLICIT, PAD_SAME_UPPER, PAD_SAME_LOWER, PAD_VALID } AutoPad;

typedef struct {
  int rank;
  AutoPad auto_pad;
  Shape kernel, out;
  int64_t stride[MAX_RANK], dilation[MAX_RANK];
  Expr before[MAX_RANK], after[MAX_RANK]; /* automatic pads depend on the size */
} Window;

static inline Shape spatial_shape(const Tensor *t) { return shape_part(t->shape, 2, rank_of(t)); }
static inline int64_t window_span(const Window *w, int axis) {
  return (w->kernel.dim[axis] - 1) * w->dilation[axis] + 1;
}

/* The node's strides, dilations and pads. `out` is left for the caller. */
Window read_window(const Node *n, Shape kernel);

/* The same with automatic pads settled, and `out` for an input of that spatial shape. */
Window window_over(const Node *n, Shape kernel, Shape input);

/* Likewise, with what ONNX Runtime allows a pool: auto_pad overrides pads, and a window may be larger than the input.
 */
Window pool_window_over(const Node *n, Shape kernel, Shape input);

/* kernel_shape, for the node's first operand. With weights it may be left out, and must be theirs. */
Shape read_kernel(const Node *n, const Tensor *weights);

/* Divides an axis's padding. The odd element goes after for SAME_UPPER, and otherwise before. */
void share_padding(Window *w, int axis, Expr total);

/* The same window less the outer taps that only ever meet padding, as most do where a dilation or a pool is larger
 * than the input. `first` gets the first that is kept along each axis. */
Window without_idle_taps(const Window *w, Shape input, int64_t *first);

/* Where a tap of the window at `position` falls in the unpadded input. */
Expr window_tap(const Window *w, int axis, Expr position, Expr tap);

/* A convolution of x by weights [M, C / groups, kernel...], whose shapes have been checked. */
Tensor *convolve(Type type, Tensor *x, Tensor *weights, int64_t groups, const Window *w);

/* The node's Conv without its bias, summed in that type. */
Tensor *checked_convolution(const Node *n, Type type);

/* The node's AveragePool. count_include_pad counts the pads, and on request what a window hangs over them too. */
Tensor *window_averages(const Node *n, bool counts_overhang);

/* Checks weights against the node's input and `group`, and returns the latter. */
int64_t convolution_groups(const Node *n, const Tensor *weights);

/* y [N, M, ...] plus an optional bias [M]. */
Tensor *with_bias(const Node *n, Tensor *y, Tensor *bias, Type type);

#endif
