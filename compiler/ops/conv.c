/* Convolutions: a pad map, a contraction whose coordinates are linear, and a map for the bias. */
#include "ops/window.h"

static Tensor *padded_input(Tensor *x, const Window *w) {
  Expr none = ex_index(x->graph, 0), before[MAX_RANK] = {none, none}, after[MAX_RANK] = {none, none};
  for (int i = 0; i < w->rank; i++) before[2 + i] = w->before[i], after[2 + i] = w->after[i];
  return padded(x, before, after, ex_number(x->graph, value_type(x->type), 0));
}

/* [N, channels..., spatial...], with the batch of x. */
static Shape image_shape(const Tensor *x, Shape channels, Shape spatial) {
  Context *ctx = x->graph->ctx;
  return shape_join(ctx, shape_join(ctx, SIZES(size_of(x, 0)), channels), spatial);
}

/* Groups get an axis of their own, [N, G, M / G, ...], except that a depthwise one is the channel and sums no other. */
Tensor *convolve(Type type, Tensor *x, Tensor *weights, int64_t groups, const Window *w) {
  Graph *g = x->graph;
  int64_t features = dim_of(weights, 0), depth = dim_of(weights, 1);
  bool depthwise = groups > 1 && depth == 1 && features == groups, grouped = groups > 1 && !depthwise;
  Shape shape = image_shape(x, grouped ? SHAPE(groups, features / groups) : SHAPE(features), w->out);
  Shape inner = depthwise ? w->kernel : shape_join(g->ctx, SHAPE(depth), w->kernel);
  Coords at = coords_over(g, shape), k = coords_inner(g, shape, inner), taps = coords_part(k, !depthwise, k.rank);
  Expr within = depthwise ? ex_index(g, 0) : k.at[0];
  Expr feature = grouped ? ex_add(ix_mul(at.at[1], features / groups), at.at[2]) : at.at[1];
  Coords source = COORDS(at.at[0], groups > 1 ? ex_add(ix_mul(at.at[1], depth), within) : within);
  for (int i = 0; i < w->rank; i++)
    source.at[source.rank++] = ex_add(window_tap(w, i, at.at[2 + grouped + i], taps.at[i]), w->before[i]);
  Expr lhs = ex_load(padded_input(x, w), source), rhs = ex_load(weights, coords_join(COORDS(feature, within), taps));
  return reshaped(tensor_contract(type, shape, inner, lhs, rhs), image_shape(x, SHAPE(features), w->out));
}

int64_t convolution_groups(const Node *n, const Tensor *weights) {
  int64_t groups = attr_int(n, "group", 1, 1, MAX_EXTENT);
  Expr given = size_of(n->in[0], 1);
  bool demanded = given->ranged && demand_equal(given, ix_mul(size_of(weights, 1), groups));
  int64_t channels = demanded ? dim_of(weights, 1) * groups : dim_of(n->in[0], 1);
  REQUIRE(n, channels % groups == 0 && dim_of(weights, 0) % groups == 0,
          "%" PRId64 " input and %" PRId64 " output channels do not divide into %" PRId64 " groups", channels,
          dim_of(weights, 0), groups);
  REQUIRE(n, dim_of(weights, 1) == channels / groups, "%s has shape %s, but the input has %" PRId64 " channels%s",
          describe(n, weights, "the weight"), shape_string(n->ctx, &weights->shape), channels / groups,
          groups > 1 ? " a group" : "");
  return groups;
}

Tensor *checked_convolution(const Node *n, Type type) {
  Tensor *x = n->in[0], *weights = n->in[1];
  Window whole = window_over(n, read_kernel(n, weights), spatial_shape(x));
  int64_t groups = convolution_groups(n, weights), first[MAX_RANK];
  Window w = without_idle_taps(&whole, spatial_shape(x), first);
  for (int i = 0; i < w.rank; i++)
    if (w.kernel.dim[i] < whole.kernel.dim[i]) weights = sliced(weights, 2 + i, first[i], w.kernel.dim[i]);
  return convolve(type, x, weights, groups, &w);
}

Tensor *with_bias(const Node *n, Tensor *y, Tensor *bias, Type type) {
  if (!bias) return converted(y, type);
  expect_shape(n, bias, "the bias", SIZES(size_of(y, 1)));
  return tensor_map(type, y->shape, ex_add(load_each(y), ex_load(bias, coords_part(tensor_coords(y), 1, 2))));
}

void lower_conv(Node *n) {
  Type type = n->in[0]->type;
  n->out[0] = with_bias(n, checked_convolution(n, n->in[2] ? value_type(type) : type), n->in[2], type);
}

static Window transposed_window(const Node *n) {
  Tensor *x = n->in[0];
  Window w = read_window(n, read_kernel(n, n->in[1]));
  Ints extra = attr_ints(n, "output_padding"), asked = attr_ints(n, "output_shape");
  if (extra.at) expect_ints(n, extra, "output_padding", w.rank, 0, MAX_EXTENT);
  if (asked.count == w.rank + 2) asked = (Ints){asked.at + 2, w.rank};
  if (asked.at) expect_ints(n, asked, "output_shape", w.rank, 1, MAX_EXTENT);
  for (int i = 0; i < w.rank; i++) {
    Expr size = size_of(x, 2 + i);
    int64_t more = extra.at ? extra.at[i] : 0;
    REQUIRE(n, size->hi <= MAX_EXTENT, "spatial axis %d is longer than %" PRId64, i, MAX_EXTENT);
    REQUIRE(n, more < max_i64(w.stride[i], w.dilation[i]),
            "output_padding must be less than the stride or the dilation");
    Expr full = ix_add(ix_mul(ix_add(size, -1), w.stride[i]), window_span(&w, i) + more);
    bool same = w.auto_pad == PAD_SAME_UPPER || w.auto_pad == PAD_SAME_LOWER;
    Expr out = same ? ix_mul(size, w.stride[i]) : ex_sub(full, ex_add(w.before[i], w.after[i]));
    if (asked.at) out = ex_index(n->graph, asked.at[i]);
    REQUIRE(n, demand_at_least(out, 1), "the pads leave nothing of spatial axis %d", i);
    shape_set_size(&w.out, i, out);
    if (asked.at || same) share_padding(&w, i, ix_at_least(ex_sub(full, out), 0));
  }
  checked_shape(n->ctx, w.out);
  return w;
}

/* Outputs that are a stride apart meet the same taps. So each phase of the stride is a feature of a plain convolution
 * with stride 1, which has this window. Its first output is the stride that holds the first output that is kept. */
static Window phase_window(const Window *w, Shape input) {
  Window p = *w;
  for (int i = 0; i < w->rank; i++) {
    int64_t stride = w->stride[i];
    Expr first = ix_div(w->before[i], stride);
    Expr end = ix_ceil_div(ex_add(w->before[i], shape_size(first->graph, &w->out, i)), stride);
    if (stride > 1) p.kernel.dim[i] = ceil_div(window_span(w, i), stride), p.dilation[i] = 1;
    p.stride[i] = 1;
    shape_set_size(&p.out, i, ex_sub(end, first));
    p.before[i] = ix_from(window_span(&p, i) - 1, first);
    p.after[i] = ex_sub(end, shape_size(first->graph, &input, i));
  }
  return p;
}

/* Whether a phase meets a weight at these taps of the phase window. If so, *tap gets that weight's place. */
static Expr has_tap(const Window *w, const Window *p, Coords phase, Coords taps, Coords *tap) {
  Expr found = ex_bool(phase.at[0]->graph, true);
  tap->rank = w->rank;
  for (int i = 0; i < w->rank; i++) {
    Expr back = ix_from(p->kernel.dim[i] - 1, taps.at[i]);
    Expr offset = ex_add(phase.at[i], ix_mul(back, w->stride[i] * p->dilation[i]));
    found = ex_and(found, ex_and(ix_below(offset, window_span(w, i)), ix_below(ix_mod(offset, w->dilation[i]), 1)));
    tap->at[i] = ix_div(offset, w->dilation[i]);
  }
  return found;
}

/* [G * phases * M, C / G, taps...] from [C, M, kernel...], flipped, with zeros where a phase has no tap. */
static Tensor *phase_weights(Tensor *weights, int64_t groups, const Window *w, const Window *p, Shape phases) {
  Graph *g = weights->graph;
  int64_t depth = dim_of(weights, 0) / groups;
  Shape features = shape_join(g->ctx, shape_join(g->ctx, SHAPE(groups), phases), SHAPE(dim_of(weights, 1)));
  Shape shape = checked_shape(g->ctx, shape_join(g->ctx, SHAPE(shape_elements(&features), depth), p->kernel));
  if (!shape_elements(&shape)) return zeros(g, weights->type, shape);
  Coords at = coords_over(g, shape), f = coords_unflatten(at.at[0], &features), tap;
  Expr is_tap = has_tap(w, p, coords_part(f, 1, f.rank - 1), coords_part(at, 2, at.rank), &tap);
  Coords source = coords_join(COORDS(ex_add(ix_mul(f.at[0], depth), at.at[1]), f.at[f.rank - 1]), tap);
  return tensor_map(weights->type, shape, ex_load_if(is_tap, weights, source));
}

static bool every_phase_has_every_tap(const Window *w) {
  for (int i = 0; i < w->rank; i++)
    if (w->stride[i] > 1 && (w->dilation[i] > 1 || w->kernel.dim[i] % w->stride[i])) return false;
  return true;
}

/* The result of convolve() where some phases lack taps. A weight of 0 would not keep an infinite input from them, so
 * each phase is a product of its own, [N, G, phases, M / G, ...], which reads only the inputs that it depends on. */
static Tensor *convolve_each_phase(Tensor *x, Tensor *weights, int64_t groups, const Window *w, const Window *p,
                                   Shape phases) {
  Graph *g = x->graph;
  int64_t depth = dim_of(weights, 1), count = shape_elements(&phases);
  Shape features = SHAPE(groups, count, dim_of(weights, 0) / groups / count);
  Shape shape = image_shape(x, features, p->out);
  Shape inner = shape_join(g->ctx, SHAPE(depth), p->kernel);
  Coords at = coords_over(g, shape), k = coords_inner(g, shape, inner), taps = coords_part(k, 1, k.rank), unused;
  Coords source = COORDS(at.at[0], ex_add(ix_mul(at.at[1], depth), k.at[0]));
  for (int i = 0; i < p->rank; i++)
    source.at[source.rank++] = ex_add(window_tap(p, i, at.at[4 + i], taps.at[i]), p->before[i]);
  Expr is_tap = has_tap(w, p, coords_unflatten(at.at[2], &phases), taps, &unused);
  Expr feature = coords_flatten(g, coords_part(at, 1, 4), &features);
  Expr lhs = ex_load_if(is_tap, padded_input(x, p), source);
  Expr rhs = ex_load(weights, coords_join(COORDS(feature), k));
  Tensor *y = tensor_contract(value_type(x->type), shape, inner, lhs, rhs);
  return reshaped(y, image_shape(x, SHAPE(dim_of(weights, 0)), p->out));
}

/* Moves the phases from the features of y to their places between its pixels, by reshapes, transposes and slices, all
 * of which fuse into the product's store. */
static Tensor *interleave_phases(Tensor *y, int64_t groups, const Window *w) {
  for (int i = 0; i < w->rank; i++) {
    int64_t features = dim_of(y, 1) / w->stride[i];
    Shape pixels = spatial_shape(y);
    Tensor *split = reshaped(y, image_shape(y, SHAPE(groups, w->stride[i], features / groups), pixels));
    shape_set_size(&pixels, i, ix_mul(size_of(y, 2 + i), w->stride[i]));
    y = reshaped(axis_moved(split, 2, 4 + i), image_shape(y, SHAPE(features), pixels));
  }
  for (int i = 0; i < w->rank; i++)
    y = sliced_by_sizes(y, 2 + i, ix_mod(w->before[i], w->stride[i]), shape_size(y->graph, &w->out, i));
  return y;
}

/* The same by one load, which is left to the reader. */
static Tensor *gather_phases(Tensor *y, int64_t groups, int64_t features, const Window *w) {
  Shape shape = image_shape(y, SHAPE(groups * features), w->out);
  Coords at = coords_over(y->graph, shape), source = at;
  if (!features) return zeros(y->graph, y->type, shape);
  Expr phase = ix_div(at.at[1], features);
  for (int i = 0; i < w->rank; i++) {
    Expr position = ex_add(at.at[2 + i], ix_mod(w->before[i], w->stride[i]));
    phase = ex_add(ix_mul(phase, w->stride[i]), ix_mod(position, w->stride[i]));
    source.at[2 + i] = ix_div(position, w->stride[i]);
  }
  source.at[1] = ex_add(ix_mul(phase, features), ix_mod(at.at[1], features));
  return tensor_map(y->type, shape, ex_load(y, source));
}

void lower_conv_transpose(Node *n) {
  Tensor *x = n->in[0], *weights = n->in[1];
  Window w = transposed_window(n), p = phase_window(&w, spatial_shape(x));
  int64_t groups = attr_int(n, "group", 1, 1, MAX_EXTENT);
  expect_shape(n, weights, "the weight", shape_with_size(weights->shape, 0, size_of(x, 1)));
  REQUIRE(n, dim_of(weights, 0) > 0 && dim_of(weights, 0) % groups == 0,
          "%" PRId64 " channels do not divide into %" PRId64 " groups", dim_of(weights, 0), groups);
  Shape phases = w.kernel;
  for (int i = 0; i < w.rank; i++) phases.dim[i] = w.stride[i];
  Tensor *by_phase = phase_weights(weights, groups, &w, &p, phases);
  Tensor *y = every_phase_has_every_tap(&w) ? convolve(value_type(x->type), x, by_phase, groups, &p)
                                            : convolve_each_phase(x, by_phase, groups, &w, &p, phases);

  /* A vector of the product that spanned two phases would have to be scattered. */
  enum { VECTOR = 8 };
  int64_t features = dim_of(weights, 1);
  y = features && features % VECTOR == 0 ? interleave_phases(y, groups, &w) : gather_phases(y, groups, features, &w);
  n->out[0] = with_bias(n, y, n->in[2], x->type);
}

void lower_causal_conv(Node *n) {
  Tensor *x = n->in[0], *weights = n->in[1];
  expect_rank(n, x, "the input", 3, 3);
  expect_rank(n, weights, "the weight", 3, 3);
  Expr length = size_of(x, 2), none = ex_index(n->graph, 0);
  int64_t channels = dim_of(x, 1), taps = min_i64(max_i64(dim_of(weights, 2), 1), MAX_EXTENT);
  expect_shape(n, weights, "the weight", SHAPE(channels, 1, taps));
  Window w = {.rank = 1, .kernel = SHAPE(taps), .out = SIZES(length), .stride = {1}, .before = {none}, .after = {none}};
  w.dilation[0] = attr_int(n, "dilation", 1, 1, MAX_EXTENT);
  Shape state = checked_shape(n->ctx, shape_with(x->shape, 2, window_span(&w, 0) - 1));
  expect_shape(n, n->in[3], "past_state", state);
  Tensor *past = n->in[3] ? n->in[3] : zeros(n->graph, x->type, state);
  Tensor *joined = concatenated((Tensor *[]){past, x}, 2, 2);
  Type wide = value_type(x->type);
  Expr y = load_each(with_bias(n, convolve(wide, joined, weights, channels, &w), n->in[2], wide));
  n->out[0] =
      tensor_map(x->type, x->shape, attr_choice(n, "activation", "none silu swish") ? ex_mul(y, ex_sigmoid(y)) : y);
  n->out[1] = sliced_by_sizes(joined, 2, length, ex_index(n->graph, state.dim[2]));
}

/* Each pixel sums the taps of the blocks that cover it. */
void lower_col2im(Node *n) {
  Tensor *x = n->in[0];
  expect_rank(n, x, "the input", 3, 3);
  Shape image = checked_shape(n->ctx, shape_operand(n, n->in[1], "image_shape"));
  expect_shape(n, n->in[2], "block_shape", n->in[1]->shape);
  Window w = window_over(n, checked_shape(n->ctx, shape_operand(n, n->in[2], "block_shape")), image);
  int64_t taps = shape_elements(&w.kernel), channels = dim_of(x, 1) / taps;
  expect_shape(n, x, "the input",
               SIZES(size_of(x, 0), ex_index(n->graph, channels * taps), shape_count(n->graph, &w.out)));
  Shape shape = checked_shape(n->ctx, image_shape(x, SHAPE(channels), image));
  Coords at = coords_over(n->graph, shape), k = coords_inner(n->graph, shape, w.kernel), block = k;
  Expr covers = ex_bool(n->graph, true);
  for (int i = 0; i < w.rank; i++) {
    Expr start = ex_sub(ex_add(at.at[2 + i], w.before[i]), ix_mul(k.at[i], w.dilation[i]));
    block.at[i] = ix_div(start, w.stride[i]);
    covers = ex_and(covers, ex_and(ix_inside(block.at[i], shape_size(n->graph, &w.out, i)),
                                   ix_below(ix_mod(start, w.stride[i]), 1)));
  }
  Expr row = ex_add(ix_mul(at.at[1], taps), coords_flatten(n->graph, k, &w.kernel));
  Expr body = ex_load_if(covers, x, COORDS(at.at[0], row, coords_flatten(n->graph, block, &w.out)));
  n->out[0] = tensor_reduce(x->type, shape, w.kernel, OP_ADD, body);
}
