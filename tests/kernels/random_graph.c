#include "random_graph.h"

#include "base/hash.h"
#include "base/text.h"
#include "ir/rewrite.h"
#include "target/samples.h"

enum { STEPS = 12, MOST_ELEMENTS = 6000 };

typedef struct {
  Graph *graph;
  uint64_t state;
  Tensors made;
} Maker;

static int below(Maker *m, int64_t count) { return (int)((m->state = hash_mix(m->state, 1)) % (uint64_t)count); }

static int64_t some_extent(Maker *m) {
  static const int64_t extents[] = {1, 2, 3, 4, 5, 6, 8, 12, 16, 17};
  return extents[below(m, COUNT_OF(extents))];
}

static Tensor *source(Maker *m, Shape shape, bool constant) {
  Context *ctx = m->graph->ctx;
  if (!constant) return tensor_input(m->graph, format(ctx, "x%d", m->graph->inputs.count), TYPE_F32, shape);
  return tensor_data(m->graph, TYPE_F32, shape, random_elements(ctx, TYPE_F32, shape_elements(&shape), m->state));
}

static Expr whole(Tensor *x) { return ex_load(x, tensor_coords(x)); }

/* An earlier tensor that broadcasts to x, which makes diamonds; else a new one. */
static Expr partner(Maker *m, Tensor *x) {
  for (int i = m->made.count - 2; i >= 0; i--) {
    Tensor *other = m->made.at[i];
    bool fits = other != x && other->shape.rank == x->shape.rank;
    for (int a = 0; fits && a < x->shape.rank; a++)
      fits = other->shape.dim[a] == 1 || other->shape.dim[a] == x->shape.dim[a];
    if (fits && below(m, 3)) return ex_load(other, tensor_coords(x));
  }
  Shape shape = x->shape;
  shape.dim[below(m, shape.rank)] = 1;
  return ex_load(source(m, shape, below(m, 2)), tensor_coords(x));
}

static Tensor *arithmetic(Maker *m, Tensor *x) {
  static const Op binary[] = {OP_ADD, OP_MIN, OP_MUL, OP_MAX}, unary[] = {OP_TANH, OP_ABS, OP_ERF, OP_NEG};
  Expr other = partner(m, x), e = ex_binary(binary[below(m, COUNT_OF(binary))], whole(x), other);
  return tensor_map(TYPE_F32, x->shape, below(m, 2) ? e : ex_unary(unary[below(m, COUNT_OF(unary))], e));
}

static Tensor *transpose(Maker *m, Tensor *x) {
  int a = below(m, x->shape.rank), b = below(m, x->shape.rank);
  Shape shape = x->shape;
  shape.dim[a] = x->shape.dim[b];
  shape.dim[b] = x->shape.dim[a];
  Coords own = coords_of(m->graph, &shape, 0), at = own;
  at.at[a] = own.at[b];
  at.at[b] = own.at[a];
  return tensor_map(TYPE_F32, shape, ex_load(x, at));
}

static Tensor *reshape(Maker *m, Tensor *x) {
  Shape shape = {.rank = 1 + below(m, 4)};
  int64_t left = tensor_elements(x);
  for (int i = shape.rank - 1; i > 0; i--) {
    while (!shape.dim[i] || left % shape.dim[i]) shape.dim[i] = some_extent(m);
    left /= shape.dim[i];
  }
  shape.dim[0] = left;
  Expr position = coords_flatten(m->graph, coords_of(m->graph, &shape, 0), &shape);
  return tensor_map(TYPE_F32, shape, ex_load(x, coords_unflatten(position, &x->shape)));
}

/* A slice with a step, or with `pads` one that runs past both ends. */
static Tensor *window(Maker *m, Tensor *x, bool pads) {
  int axis = below(m, x->shape.rank);
  int64_t extent = x->shape.dim[axis], start = pads ? -below(m, 3) : below(m, extent), step = 1 + !below(m, 3);
  Shape shape = x->shape;
  shape.dim[axis] = pads ? extent + below(m, 5) : 1 + below(m, ceil_div(extent - start, step));
  Coords at = coords_of(m->graph, &shape, 0);
  at.at[axis] = ix_add(ix_mul(at.at[axis], step), start);
  Expr inside = ix_within(at.at[axis], 0, extent), value = ex_load_if(inside, x, at);
  return tensor_map(TYPE_F32, shape, ex_select(inside, value, ex_like(value, below(m, 2))));
}

static Tensor *reduce(Maker *m, Tensor *x) {
  int axis = below(m, x->shape.rank);
  Shape shape = x->shape, inner = SHAPE(shape.dim[axis]);
  shape.dim[axis] = 1;
  Coords at = coords_of(m->graph, &shape, 0);
  at.at[axis] = ex_var(m->graph, shape.rank, inner.dim[0]);
  Tensor *result = tensor_reduce(TYPE_F32, shape, inner, below(m, 2) ? OP_ADD : OP_MAX, ex_load(x, at));
  if (!below(m, 3)) return result;
  PUSH(m->graph->ctx, m->made, result);
  Expr spread = ex_load(result, tensor_coords(x));
  return tensor_map(TYPE_F32, x->shape, ex_sub(whole(x), ex_mul(spread, ex_like(spread, 0.3))));
}

static Tensor *product(Maker *m, Tensor *x) {
  int axis = below(m, x->shape.rank);
  Shape shape = x->shape, inner = SHAPE(shape.dim[axis]);
  shape.dim[axis] = some_extent(m);
  Coords at = coords_of(m->graph, &shape, 0),
         in_factor = {2, {ex_var(m->graph, shape.rank, inner.dim[0]), at.at[axis]}};
  at.at[axis] = in_factor.at[0];
  Expr factor = ex_load(source(m, SHAPE(inner.dim[0], shape.dim[axis]), below(m, 2)), in_factor);
  return tensor_contract(TYPE_F32, shape, inner, ex_load(x, at), factor);
}

static Tensor *grow(Maker *m, Tensor *x) {
  switch (below(m, 10)) {
  case 0: return transpose(m, x);
  case 1: return reshape(m, x);
  case 2: return window(m, x, false);
  case 3: return window(m, x, true);
  case 4: return product(m, x);
  case 5:
  case 6: return reduce(m, x);
  default: return arithmetic(m, x);
  }
}

Graph *random_graph(Context *ctx, uint64_t seed, int parts) {
  Maker m = {graph_create(ctx), hash_mix(seed, 7), {0}};
  for (int part = 0; part < parts; part++) {
    Shape shape = {.rank = 3};
    for (int i = 0; i < shape.rank; i++) shape.dim[i] = some_extent(&m);
    m.made = (Tensors){0};
    for (Tensor *x = source(&m, shape, false); m.made.count < STEPS;) {
      PUSH(ctx, m.made, x);
      Tensor *next = grow(&m, x);
      if (tensor_elements(next) <= MOST_ELEMENTS) x = next;
      if (m.made.count >= STEPS || !below(&m, 6)) graph_output(m.graph, format(ctx, "y%d", m.graph->outputs.count), x);
    }
  }
  return m.graph;
}
