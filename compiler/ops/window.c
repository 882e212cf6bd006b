#include "ops/window.h"

static void read_list(const Node *n, const char *name, int count, int64_t fallback, int64_t *values) {
  Ints list = attr_ints(n, name);
  if (list.at) expect_ints(n, list, name, count, fallback, MAX_EXTENT);
  for (int i = 0; i < count; i++) values[i] = list.at ? list.at[i] : fallback;
}

Window read_window(const Node *n, Shape kernel) {
  Window w = {.rank = kernel.rank, .kernel = kernel, .out.rank = kernel.rank};
  w.auto_pad = (AutoPad)attr_choice(n, "auto_pad", "NOTSET SAME_UPPER SAME_LOWER VALID");
  int64_t pads[2 * MAX_RANK] = {0};
  read_list(n, "strides", w.rank, 1, w.stride);
  read_list(n, "dilations", w.rank, 1, w.dilation);
  read_list(n, "pads", 2 * w.rank, 0, pads);
  for (int i = 0; i < w.rank; i++) {
    w.before[i] = pads[i], w.after[i] = pads[w.rank + i];
    REQUIRE(n, w.auto_pad == PAD_EXPLICIT || !(w.before[i] || w.after[i]), "pads and auto_pad cannot both be given");
    REQUIRE(n, kernel.dim[i] >= 1 && kernel.dim[i] <= MAX_EXTENT && window_span(&w, i) <= MAX_EXTENT,
            "a kernel of shape %s is empty, or spans more than %" PRId64, shape_string(n->ctx, &kernel), MAX_EXTENT);
  }
  return w;
}

void share_padding(Window *w, int axis, int64_t total) {
  w->before[axis] = w->auto_pad == PAD_SAME_UPPER ? total / 2 : total - total / 2;
  w->after[axis] = total - w->before[axis];
}

Window window_over(const Node *n, Shape kernel, Shape input) {
  Window w = read_window(n, kernel);
  bool round_up = attr_flag(n, "ceil_mode", false);
  for (int i = 0; i < w.rank; i++) {
    int64_t size = input.dim[i], stride = w.stride[i], span = window_span(&w, i);
    if (w.auto_pad == PAD_SAME_UPPER || w.auto_pad == PAD_SAME_LOWER)
      share_padding(&w, i, max_i64((ceil_div(size, stride) - 1) * stride + span - size, 0));
    int64_t room = size + w.before[i] + w.after[i] - span, last = floor_div(room, stride);
    /* ceil_mode adds a window that overhangs, but none that starts in the padding after the input. */
    if (round_up) last = ceil_div(room, stride) - (ceil_div(room, stride) * stride >= size + w.before[i]);
    REQUIRE(n, last >= 0 || size == 0,
            "the window spans %" PRId64 ", but spatial axis %d has size %" PRId64 " with its pads", span, i,
            room + span);
    w.out.dim[i] = max_i64(last + 1, 0);
  }
  checked_shape(n->ctx, w.out);
  return w;
}

Shape read_kernel(const Node *n, const Tensor *weights) {
  const Tensor *x = n->in[0];
  expect_rank(n, x, "the input", 3, MAX_MODEL_RANK);
  expect_rank(n, weights, "the weight", rank_of(x), rank_of(x));
  Ints list = attr_ints(n, "kernel_shape");
  if (weights && !list.at) return spatial_shape(weights);
  Shape kernel = {.rank = rank_of(x) - 2};
  expect_ints(n, list, "kernel_shape", kernel.rank, 1, MAX_EXTENT);
  for (int i = 0; i < kernel.rank; i++) kernel.dim[i] = list.at[i];
  if (weights)
    expect_shape(n, weights, "for that kernel_shape the weight",
                 shape_join(n->ctx, shape_part(weights->shape, 0, 2), kernel));
  return checked_shape(n->ctx, kernel);
}

Expr window_tap(const Window *w, int axis, Expr position, Expr tap) {
  return ix_add(ex_add(ix_mul(position, w->stride[axis]), ix_mul(tap, w->dilation[axis])), -w->before[axis]);
}
