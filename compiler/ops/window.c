#include "ops/window.h"
#include "ir/print.h"

static void read_list(const Node *n, const char *name, int count, int64_t fallback, int64_t *values) {
  Ints list = attr_ints(n, name);
  if (list.at) expect_ints(n, list, name, count, fallback, MAX_EXTENT);
  for (int i = 0; i < count; i++) values[i] = list.at ? list.at[i] : fallback;
}

static Window read_geometry(const Node *n, Shape kernel, bool is_pool) {
  if (shape_is_ranged(&kernel))
    fail(n->ctx, "the kernel has shape %s, but must have a fixed one; %s", shape_text(n->graph, kernel),
         advice_on_range(shape_count(n->graph, &kernel)));
  Window w = {.rank = kernel.rank, .kernel = kernel, .out.rank = kernel.rank};
  const OnnxAttr *mode = attr_find(n, "auto_pad", ONNX_ATTR_STRING);
  if (mode && *mode->s) w.auto_pad = (AutoPad)attr_choice(n, "auto_pad", "NOTSET SAME_UPPER SAME_LOWER VALID");
  int64_t pads[2 * MAX_RANK] = {0};
  read_list(n, "strides", w.rank, 1, w.stride);
  read_list(n, "dilations", w.rank, 1, w.dilation);
  if (!is_pool || w.auto_pad == PAD_EXPLICIT) read_list(n, "pads", 2 * w.rank, 0, pads);
  for (int i = 0; i < w.rank; i++) {
    w.before[i] = ex_index(n->graph, pads[i]);
    w.after[i] = ex_index(n->graph, pads[w.rank + i]);
    REQUIRE(n, w.auto_pad == PAD_EXPLICIT || !(pads[i] || pads[w.rank + i]), "pads and auto_pad cannot both be given");
    REQUIRE(n, kernel.dim[i] >= 1 && kernel.dim[i] <= MAX_EXTENT && window_span(&w, i) <= MAX_EXTENT,
            "a kernel of shape %s is empty, or spans more than %" PRId64, shape_string(n->ctx, &kernel), MAX_EXTENT);
  }
  return w;
}

Window read_window(const Node *n, Shape kernel) { return read_geometry(n, kernel, false); }

void share_padding(Window *w, int axis, Expr total) {
  w->before[axis] = w->auto_pad == PAD_SAME_UPPER ? ix_div(total, 2) : ix_ceil_div(total, 2);
  w->after[axis] = ex_sub(total, w->before[axis]);
}

static Window slide(const Node *n, Shape kernel, Shape input, bool is_pool) {
  Window w = read_geometry(n, kernel, is_pool);
  bool round_up = attr_flag(n, "ceil_mode", false);
  for (int i = 0; i < w.rank; i++) {
    Expr size = shape_size(n->graph, &input, i), windows;
    int64_t stride = w.stride[i], span = window_span(&w, i);
    bool same = w.auto_pad == PAD_SAME_UPPER || w.auto_pad == PAD_SAME_LOWER;
    if (same) share_padding(&w, i, ix_at_least(ix_from(span - 1, ix_mod(ix_add(size, -1), stride)), 0));
    Expr room = ix_add(ex_add(size, ex_add(w.before[i], w.after[i])), -span);
    if (same) {
      windows = ix_ceil_div(size, stride);
    } else if (round_up) { /* It adds a window that overhangs, but none that starts in the padding after the input. */
      Expr last = ix_ceil_div(room, stride);
      windows = ex_select(ex_lt(ix_mul(last, stride), ex_add(size, w.before[i])), ix_add(last, 1), last);
    } else if (is_pool && ex_is_const(room) && room->lo < 0) { /* one window, if it overhangs by less than a stride */
      windows = ex_index(n->graph, room->lo > -stride);
    } else {
      windows = ix_add(ix_div(room, stride), 1);
    }
    Expr empty = ix_below(size, 1);
    REQUIRE(n, demand(ex_or(empty, ex_le(ex_index(n->graph, 1), windows))),
            "the window spans %" PRId64 ", but spatial axis %d has size %s with its pads", span, i,
            expr_string(ix_add(room, span)));
    shape_set_size(&w.out, i, !ex_is(empty, 0) ? ix_at_least(windows, 0) : windows);
  }
  checked_shape(n->ctx, w.out);
  return w;
}

Window window_over(const Node *n, Shape kernel, Shape input) { return slide(n, kernel, input, false); }
Window pool_window_over(const Node *n, Shape kernel, Shape input) { return slide(n, kernel, input, true); }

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

Window without_idle_taps(const Window *w, Shape input, int64_t *first) {
  Window kept = *w;
  for (int i = 0; i < w->rank; i++) {
    int64_t dilation = w->dilation[i], taps = w->kernel.dim[i];
    int64_t last_start = (w->out.dim[i] - 1) * w->stride[i] - w->before[i]->lo; /* of any window, in the input */
    int64_t end = min_i64(floor_div(input.dim[i] - 1 + w->before[i]->hi, dilation) + 1, taps);
    first[i] = max_i64(-floor_div(last_start, dilation), 0);
    if (first[i] >= end || !input.dim[i]) first[i] = 0, end = taps; /* none meets the input */
    kept.kernel.dim[i] = end - first[i];
    kept.before[i] = ix_add(w->before[i], -first[i] * dilation);
    kept.after[i] = ix_add(w->after[i], (end - taps) * dilation);
  }
  return kept;
}

Expr window_tap(const Window *w, int axis, Expr position, Expr tap) {
  return ex_sub(ex_add(ix_mul(position, w->stride[axis]), ix_mul(tap, w->dilation[axis])), w->before[axis]);
}
