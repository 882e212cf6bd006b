/* The part of ops/build.h that makes tensors. A step that would change nothing returns its operand. */
#include "ops/build.h"
#include "ir/counts.h"
#include "ir/print.h"
#include "ir/rewrite.h"

#include <inttypes.h>

Tensor *filled(Type type, Shape shape, Expr value) { return tensor_map(type, shape, ex_cast(value, type)); }

Tensor *zeros(Graph *graph, Type type, Shape shape) {
  return tensor_map(type, shape, ex_number(graph, value_type(type), 0));
}

Tensor *converted(Tensor *x, Type type) { return x->type == type ? x : filled(type, x->shape, load_each(x)); }

Tensor *reshaped(Tensor *x, Shape shape) {
  if (shape_equal(&x->shape, &shape)) return x;
  if (!tensor_elements(x)) return zeros(x->graph, x->type, shape);
  Expr position = coords_flatten(x->graph, coords_over(x->graph, shape), &shape);
  return tensor_map(x->type, shape, ex_load(x, coords_unflatten(position, &x->shape)));
}

Tensor *transposed(Tensor *x, const int *from) {
  Shape shape = x->shape;
  for (int i = 0; i < shape.rank; i++) shape_copy_axis(&shape, i, &x->shape, from[i]);
  Coords at = coords_over(x->graph, shape), source = at;
  for (int i = 0; i < shape.rank; i++) source.at[from[i]] = at.at[i];
  return tensor_map(x->type, shape, ex_load(x, source));
}

Tensor *axis_moved(Tensor *x, int from, int to) {
  if (from == to) return x;
  Shape shape = shape_moved(x->shape, from, to);
  return tensor_map(x->type, shape, ex_load(x, coords_moved(coords_over(x->graph, shape), to, from)));
}

Tensor *sliced_by_sizes(Tensor *x, int axis, Expr start, Expr count) {
  if (count == size_of(x, axis)) return x;
  Shape shape = shape_with_size(x->shape, axis, count);
  Coords at = coords_over(x->graph, shape);
  return tensor_map(x->type, shape, ex_load(x, coords_with(at, axis, ex_add(at.at[axis], start))));
}

Tensor *sliced(Tensor *x, int axis, int64_t start, int64_t count) {
  return sliced_by_sizes(x, axis, ex_index(x->graph, start), ex_index(x->graph, count));
}

/* Index algebra spells a sum out wherever it is used, so one of many counts gets a count of its own. */
static Expr in_few_terms(Expr length) {
  enum { MOST_COUNTS = 3 };
  Graph *graph = length->graph;
  Exprs nodes = length->counted ? ex_nodes(length) : (Exprs){0};
  int counts = 0;
  for (int i = 0; i < nodes.count; i++) counts += nodes.at[i]->op == OP_COUNT;
  if (counts <= MOST_COUNTS || length->hi > INT32_MAX) return length;
  for (const Count *known = graph->counts.at; known != END_OF(graph->counts); known++)
    if (known->value->body == ex_cast(length, TYPE_I64)) return known->leaf;
  return add_count(length, max_i64(length->lo, 0), length);
}

static Tensor *concatenated_in_one_map(Tensor *const *parts, int count, int axis) {
  Expr length = size_of(parts[0], axis);
  for (int i = 1; i < count; i++) length = ex_add(length, size_of(parts[i], axis));
  Shape shape = shape_with_size(parts[0]->shape, axis, in_few_terms(length));
  return shape.dim[axis] ? tensor_map(parts[0]->type, shape, concatenation(&shape, parts, count, axis)) : parts[0];
}

static Tensor *appended(Tensor *const *parts, int axis) {
  Tensor *t = concatenated_in_one_map(parts, 2, axis);
  if (t == parts[0] || t == parts[1] || !tensor_elements(parts[1])) return t;
  Expr place = ex_add(size_of(parts[0], axis), tensor_coords(parts[1]).at[axis]);
  t->splice = KEEP(t->graph->ctx, Splice, parts[0], parts[1], axis, place);
  return t;
}

Tensor *concatenated(Tensor *const *parts, int count, int axis) {
  if (count == 1) return parts[0];
  if (count == 2) return appended(parts, axis);
  if (count <= MAX_OPERANDS) return concatenated_in_one_map(parts, count, axis);
  int groups = (int)ceil_div(count, MAX_OPERANDS);
  Tensor **joined = NEW_ARRAY(parts[0]->graph->ctx, Tensor *, groups);
  for (int i = 0; i < groups; i++)
    joined[i] = concatenated(parts + i * MAX_OPERANDS, (int)min_i64(MAX_OPERANDS, count - i * MAX_OPERANDS), axis);
  return concatenated(joined, groups, axis);
}

Tensor *spliced(Tensor *base, Tensor *part, int axis, Expr start, Expr length) {
  Graph *graph = base->graph;
  Shape shape = shape_with_size(base->shape, axis, length);
  Coords at = coords_over(graph, shape);
  Expr old = ex_number(graph, value_type(base->type), 0), step = ex_sub(at.at[axis], start);
  if (tensor_elements(base)) old = ex_load_if(ex_lt(at.at[axis], size_of(base, axis)), base, at);
  Expr body = load_or(ix_inside(step, size_of(part, axis)), part, coords_with(at, axis, step), old);
  Tensor *t = tensor_map(base->type, shape, body);
  t->splice = KEEP(graph->ctx, Splice, base, part, axis, ex_add(start, tensor_coords(part).at[axis]));
  return t;
}

Tensor *padded(Tensor *x, const Expr *before, const Expr *after, Expr value) {
  Shape shape = x->shape;
  bool changes = false;
  for (int i = 0; i < shape.rank; i++) {
    shape_set_size(&shape, i, ex_add(size_of(x, i), ex_add(before[i], after[i])));
    changes |= !ex_is(before[i], 0) || !ex_is(after[i], 0);
  }
  if (!changes) return x;
  if (!tensor_elements(x)) return filled(x->type, shape, value);
  Coords at = coords_over(x->graph, shape);
  Expr inside = ex_bool(x->graph, true);
  for (int i = 0; i < shape.rank; i++) {
    at.at[i] = ex_sub(at.at[i], before[i]);
    inside = ex_and(inside, ix_inside(at.at[i], size_of(x, i)));
  }
  return tensor_map(x->type, shape, load_or(inside, x, at, value));
}

/* One side of a product: a stack of matrices, or a vector, which has no free axis. */
typedef struct {
  Tensor *tensor;
  Shape batch, free;
  bool summed_last;
  Expr summed;
} Factor;

static Factor factor_of(Tensor *t, bool summed_last) {
  if (rank_of(t) == 0) fail(t->graph->ctx, "a scalar cannot be a factor of a matrix product");
  if (rank_of(t) == 1) return (Factor){.tensor = t, .summed = size_of(t, 0)};
  return (Factor){t, shape_part(t->shape, 0, rank_of(t) - 2), SIZES(size_of(t, summed_last ? -2 : -1)), summed_last,
                  size_of(t, summed_last ? -1 : -2)};
}

static Expr load_factor(const Factor *f, Coords batch, Coords free, Coords summed) {
  Coords matrix = f->summed_last ? coords_join(free, summed) : coords_join(summed, free);
  return load_broadcast(f->tensor, coords_join(batch, matrix));
}

Tensor *matrix_product(Type type, Tensor *a, bool swap_a, Tensor *b, bool swap_b) {
  Context *ctx = a->graph->ctx;
  Factor left = factor_of(a, !swap_a), right = factor_of(b, swap_b);
  Expr summed = common_size(left.summed, right.summed);
  if (!summed)
    fail(ctx, "shapes %s and %s cannot be multiplied: rows of %s meet columns of %s", shape_text(a->graph, a->shape),
         shape_text(a->graph, b->shape), expr_string(left.summed), expr_string(right.summed));
  Shape stack = shape_broadcast(a->graph, left.batch, right.batch), inner = SIZES(summed);
  Shape shape = shape_join(ctx, shape_join(ctx, stack, left.free), right.free);
  Coords at = coords_over(a->graph, shape), k = coords_inner(a->graph, shape, inner);
  Coords batch = coords_part(at, 0, stack.rank);
  int columns = stack.rank + left.free.rank;
  Expr lhs = load_factor(&left, batch, coords_part(at, stack.rank, columns), k);
  Expr rhs = load_factor(&right, batch, coords_part(at, columns, at.rank), k);
  return tensor_contract(type, shape, inner, lhs, rhs);
}

Reduction reduction_over(Graph *graph, Shape shape, AxisSet axes, bool keep_axes) {
  Reduction r = {.at.rank = shape.rank};
  for (int i = 0; i < shape.rank; i++) {
    shape_append_axis(graph->ctx, has_axis(axes, i) ? &r.inner : &r.shape, &shape, i);
    if (has_axis(axes, i) && keep_axes) shape_append(graph->ctx, &r.shape, 1);
  }
  for (int i = 0, kept = 0, summed = r.shape.rank; i < shape.rank; i++) {
    r.at.at[i] = ex_var_below(has_axis(axes, i) ? summed++ : kept, shape_size(graph, &shape, i));
    kept += !has_axis(axes, i) || keep_axes;
  }
  return r;
}

Tensor *reduce(const Reduction *r, Op combine, Expr body) {
  return tensor_reduce(body->type, r->shape, r->inner, combine, body);
}

Tensor *reduce_mean(const Reduction *r, Type type, Expr body) {
  Tensor *sum = reduce(r, OP_ADD, body);
  Expr count = ex_cast(shape_count(sum->graph, &r->inner), body->type);
  return tensor_map(type, r->shape, ex_cast(ex_div(load_each(sum), count), value_type(type)));
}

Tensor *reduced(Tensor *x, AxisSet axes, Op combine) {
  Reduction r = reduction_over(x->graph, x->shape, axes, true);
  return reduce(&r, combine, ex_load(x, r.at));
}

static Expr less_the_maximum(Tensor *x, AxisSet axes) {
  Tensor *maximum = reduced(x, axes, OP_MAX);
  return ex_sub(load_each(x), load_broadcast(maximum, tensor_coords(x)));
}

Tensor *softmax(Tensor *x, AxisSet axes, Type type) {
  Tensor *weights = tensor_map(value_type(x->type), x->shape, ex_exp(less_the_maximum(x, axes)));
  Tensor *sum = reduced(weights, axes, OP_ADD);
  return tensor_map(type, x->shape, ex_div(load_each(weights), load_broadcast(sum, tensor_coords(x))));
}

Tensor *log_softmax(Tensor *x, AxisSet axes, Type type) {
  Expr shifted = less_the_maximum(x, axes);
  Tensor *sum = reduced(tensor_map(shifted->type, x->shape, ex_exp(shifted)), axes, OP_ADD);
  return tensor_map(type, x->shape, ex_sub(shifted, ex_unary(OP_LOG, load_broadcast(sum, tensor_coords(x)))));
}
