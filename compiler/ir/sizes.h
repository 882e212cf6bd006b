/* Sizes that are set at run time. A dimension is a leaf of index expressions, and a size is any index that follows from
 * dimensions alone, such as (height + 1) / 2. A fixed size is a constant, so the same code serves both. Tensors are
 * dense at their real sizes, in buffers that would hold them at their bounds. */
#ifndef IR_SIZES_H
#define IR_SIZES_H

#include "ir/graph.h"

/* Returns its size: a constant where the range has one value. */
Expr add_dimension(Graph *graph, const char *name, SizeRange range);

/* The least value of a dimension that the model takes, and the node that refuses the one before it. */
typedef struct {
  int64_t value;
  const Origin *origin;
} LeastSize;

/* The same, where index algebra may count on that value, and the loader checks it. */
Expr add_dimension_from(Graph *graph, const char *name, SizeRange range, LeastSize least);

/* At least 2 for a ranged size, since an axis of 1 is left out everywhere. */
static inline int64_t size_bound(Expr size) { return ex_is_const(size) ? size->lo : max_i64(size->hi, 2); }

static inline int64_t size_usual(Expr size) { return size->samples[size->graph->samples.usual]; }

/* For estimates: its value at the graph's present sample, and at least 1. */
static inline int64_t size_likely(Expr size) { return max_i64(size->samples[size->graph->sample], 1); }

static inline Expr shape_size(Graph *graph, const Shape *shape, int axis) {
  return shape->size[axis] ? shape->size[axis] : ex_index(graph, shape->dim[axis]);
}

void shape_set_size(Shape *shape, int axis, Expr size);
void shape_append_size(Shape *shape, Expr size);
Expr shape_count(Graph *graph, const Shape *shape); /* of its elements */

Shape shape_of_sizes(const Expr *sizes, int rank);
#define SIZES(...) shape_of_sizes((Expr[]){__VA_ARGS__}, COUNT_OF(((Expr[]){__VA_ARGS__})))

static inline Expr size_div(Expr x, Expr size) { return ex_binary(OP_SIZE_DIV, x, size); }
static inline Expr size_mod(Expr x, Expr size) { return ex_binary(OP_SIZE_MOD, x, size); }
static inline Expr size_ceil_div(Expr x, Expr size) { return size_div(ix_add(ex_add(x, size), -1), size); }
static inline Expr ix_ceil_div(Expr x, int64_t c) { return ix_div(ix_add(x, c - 1), c); }
static inline Expr ix_at_least(Expr x, int64_t c) { return ex_max(x, ex_index(x->graph, c)); }
static inline Expr ix_at_most(Expr x, int64_t c) { return ex_min(x, ex_index(x->graph, c)); }

/* Whether a relation of sizes can hold. If it need not, the loader is told to check it for the node being lowered. */
bool demand(Expr relation);
bool demand_equal(Expr a, Expr b);
static inline bool demand_multiple(Expr size, int64_t unit) {
  return demand_equal(ix_mod(size, unit), ex_index(size->graph, 0));
}
static inline bool demand_at_least(Expr size, int64_t least) {
  return demand(ex_le(ex_index(size->graph, least), size));
}

Expr ex_at_largest(Expr e); /* with each dimension and count at its greatest value */

const Dimension *find_dimension(const Graph *graph, const char *name); /* NULL if there is none */
bool graph_is_ranged(const Graph *graph);
const char *demand_string(const Demand *demand); /* "node 'sum' (Add) needs a and b to be equal" */

#endif
