/* Pools: a reduction over the window, with a guarded load. */
#include "ops/window.h"

typedef struct {
  Window window;
  Reduction over; /* its coordinates are the input's, and may lie in the padding */
  Expr inside, value;
} Pool;

static Pool read_pool(const Node *n) {
  Tensor *x = n->in[0];
  Pool p = {.window = pool_window_over(n, read_kernel(n, NULL), spatial_shape(x)), .inside = ex_bool(n->graph, true)};
  p.over.shape = shape_join(n->ctx, shape_part(x->shape, 0, 2), p.window.out);
  int64_t first[MAX_RANK];
  Window busy = without_idle_taps(&p.window, spatial_shape(x), first);
  p.over.inner = busy.kernel;
  p.over.at = coords_over(n->graph, p.over.shape);
  Coords taps = coords_inner(n->graph, p.over.shape, p.over.inner);
  for (int i = 0; i < taps.rank; i++) {
    REQUIRE(n, demand(ix_below(ex_max(p.window.before[i], p.window.after[i]), window_span(&p.window, i))),
            "the pads of spatial axis %d must be smaller than the window", i);
    p.over.at.at[2 + i] = window_tap(&busy, i, p.over.at.at[2 + i], taps.at[i]);
    p.inside = ex_and(p.inside, ix_inside(p.over.at.at[2 + i], size_of(x, 2 + i)));
  }
  p.value = ex_load_if(p.inside, x, p.over.at);
  return p;
}

/* The position in the whole input of each window's first maximum. storage_order only changes how it is numbered. */
static Tensor *maximum_positions(const Node *n, const Pool *p, Tensor *maxima, bool column_major) {
  Tensor *x = n->in[0];
  Expr found = ex_and(p->inside, ex_or(ex_eq(p->value, load_each(maxima)), ex_is_nan(p->value)));
  Expr elements = shape_count(n->graph, &x->shape);
  Expr position = ex_select(found, coords_flatten(n->graph, p->over.at, &x->shape), elements);
  Tensor *first = reduce(&p->over, OP_MIN, ex_cast(position, TYPE_I64));
  if (!column_major || !tensor_elements(x)) return first;
  Coords at = coords_unflatten(ix_nearest(ex_cast(load_each(first), TYPE_INDEX), elements), &x->shape);
  position = ex_add(ex_mul(at.at[0], size_of(x, 1)), at.at[1]);
  for (int i = at.rank - 1; i >= 2; i--) position = ex_add(ex_mul(position, size_of(x, i)), at.at[i]);
  return filled(TYPE_I64, first->shape, position);
}

void lower_max_pool(Node *n) {
  Pool p = read_pool(n);
  bool column_major = attr_flag(n, "storage_order", false);
  Expr body = ex_select(p.inside, p.value, ex_lowest(n->graph, p.value->type));
  n->out[0] = tensor_reduce(n->in[0]->type, p.over.shape, p.over.inner, OP_MAX, body);
  if (n->outputs > 1 && n->opset >= 8) n->out[1] = maximum_positions(n, &p, n->out[0], column_major);
}

/* How many of a window's taps along an axis fall before a position in the input. */
static Expr taps_before(const Window *w, int axis, Expr window, Expr position) {
  Expr start = window_tap(w, axis, window, ex_index(window->graph, 0));
  return ix_clamp(ix_div(ex_sub(ix_add(position, w->dilation[axis] - 1), start), w->dilation[axis]), 0,
                  w->kernel.dim[axis]);
}

Tensor *window_averages(const Node *n, bool counts_overhang) {
  Pool p = read_pool(n);
  const Window *w = &p.window;
  bool with_pads = attr_flag(n, "count_include_pad", false);
  Tensor *sum = reduce(&p.over, OP_ADD, p.value);
  Coords at = tensor_coords(sum);
  Expr count = ex_like(p.value, 1), zero = ex_index(n->graph, 0);
  for (int i = 0; i < w->rank; i++) {
    Expr end = taps_before(w, i, at.at[2 + i], ex_add(size_of(n->in[0], 2 + i), with_pads ? w->after[i] : zero));
    if (with_pads && counts_overhang) end = ex_index(n->graph, w->kernel.dim[i]);
    count = ex_mul(count, ex_cast(with_pads ? end : ex_sub(end, taps_before(w, i, at.at[2 + i], zero)), count->type));
  }
  return tensor_map(n->in[0]->type, sum->shape, ex_div(load_each(sum), count));
}

void lower_average_pool(Node *n) { n->out[0] = window_averages(n, false); }

static void set_lp_norm(Node *n, const Reduction *r, Expr value) {
  double p = (double)attr_int(n, "p", 2, 1, MAX_EXTENT);
  Expr sum = load_each(reduce(r, OP_ADD, ex_power(ex_abs(value), p)));
  n->out[0] = tensor_map(n->in[0]->type, r->shape, p == 2 ? ex_sqrt(sum) : ex_power(sum, 1 / p));
}

void lower_lp_pool(Node *n) {
  Pool p = read_pool(n);
  set_lp_norm(n, &p.over, p.value);
}

static Reduction whole_image(const Node *n) {
  expect_rank(n, n->in[0], "the input", 3, MAX_MODEL_RANK);
  return reduction_over(n->graph, n->in[0]->shape, axes_between(2, rank_of(n->in[0])), true);
}

void lower_global_average_pool(Node *n) {
  Reduction r = whole_image(n);
  n->out[0] = reduce_mean(&r, n->in[0]->type, ex_load(n->in[0], r.at));
}

void lower_global_max_pool(Node *n) {
  Reduction r = whole_image(n);
  n->out[0] = tensor_reduce(n->in[0]->type, r.shape, r.inner, OP_MAX, ex_load(n->in[0], r.at));
}

void lower_global_lp_pool(Node *n) {
  Reduction r = whole_image(n);
  set_lp_norm(n, &r, ex_load(n->in[0], r.at));
}

/* Indices count through the whole output, as MaxPool's do through its input. Overlapping windows repeat them. */
void lower_max_unpool(Node *n) {
  Tensor *x = n->in[0], *indices = n->in[1];
  Window w = read_window(n, read_kernel(n, NULL));
  expect_shape(n, indices, "the indices", x->shape);
  expect_shape(n, n->in[2], "output_shape", SHAPE(rank_of(x)));
  Shape shape = x->shape;
  for (int i = 0; i < w.rank; i++) {
    Expr last = ix_mul(ix_add(ix_at_most(size_of(x, 2 + i), MAX_EXTENT), -1), w.stride[i]);
    shape_set_size(&shape, 2 + i, ex_sub(ix_add(last, w.kernel.dim[i]), ex_add(w.before[i], w.after[i])));
  }
  if (n->in[2]) shape = shape_operand(n, n->in[2], "output_shape");
  REQUIRE(n,
          demand_equal(shape_size(n->graph, &shape, 0), size_of(x, 0)) &&
              demand_equal(shape_size(n->graph, &shape, 1), size_of(x, 1)),
          "output_shape must keep the batch and the channels");
  Tensor *base = zeros(n->graph, x->type, checked_shape(n->ctx, shape));
  expect_indices(n, indices, "the indices", 0, tensor_elements(base));
  n->out[0] =
      tensor_scatter(base, x->shape, w.rank, COMBINE_REPLACE, ex_cast(load_each(indices), TYPE_INDEX), load_each(x));
}
