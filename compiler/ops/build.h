/* What lowerings are built from: shapes and coordinates cut and joined, loads that broadcast, and whole-tensor steps
 * that several operators share. Nothing here knows ONNX. */
#ifndef OPS_BUILD_H
#define OPS_BUILD_H

#include "ir/graph.h"
#include "ir/sizes.h"

#define COORDS(...) ((Coords){COUNT_OF(((Expr[]){__VA_ARGS__})), {__VA_ARGS__}})

/* A set of axes, one bit each. */
typedef uint32_t AxisSet;

static inline AxisSet one_axis(int axis) { return 1U << axis; }
static inline AxisSet axes_between(int first, int end) { return one_axis(end) - one_axis(first); }
static inline bool has_axis(AxisSet axes, int axis) { return axes >> axis & 1; }

static inline int rank_of(const Tensor *t) { return t->shape.rank; }

/* The size of an axis, where -1 is the last. dim_of() refuses a ranged one, so it is safe to use wherever that is not
 * provided for. */
Expr size_of(const Tensor *t, int axis);
int64_t dim_of(const Tensor *t, int axis);
static inline bool is_single(const Tensor *t, int axis) { return ex_is(size_of(t, axis), 1); }

/* The next step that ends the refusal of a ranged size. */
const char *advice_on_range(Expr size);

/* The size of two axes that must be equal, which is demanded where it cannot be proved; NULL if they never are. */
Expr common_size(Expr a, Expr b);
const char *shape_text(Graph *graph, Shape shape); /* for messages: "[batch,384]" */

Shape shape_part(Shape shape, int first, int end);
Shape shape_join(Context *ctx, Shape a, Shape b);
Shape shape_with(Shape shape, int axis, int64_t dim);
Shape shape_with_size(Shape shape, int axis, Expr size);
Shape shape_moved(Shape shape, int from, int to);
Shape shape_broadcast(Graph *graph, Shape a, Shape b); /* fails where NumPy would; a ranged size never counts as 1 */
Expr shape_span(const Tensor *t, int first, int end);  /* the elements of a part */

Coords coords_over(Graph *graph, Shape shape);
Coords coords_inner(Graph *graph, Shape shape, Shape inner);
Coords coords_part(Coords at, int first, int end);
Coords coords_join(Coords a, Coords b);
Coords coords_with(Coords at, int axis, Expr index);
Coords coords_moved(Coords at, int from, int to);

Expr load_broadcast(Tensor *t, Coords at); /* at the last coordinates; an axis of one element ignores its own */
Expr load_scalar(Tensor *t);
Expr load_or(Expr guard, Tensor *t, Coords at, Expr otherwise);
static inline Expr load_each(Tensor *t) { return ex_load(t, tensor_coords(t)); }

static inline Expr ex_neg(Expr x) { return ex_unary(OP_NEG, x); }
static inline Expr ex_abs(Expr x) { return ex_unary(OP_ABS, x); }
static inline Expr ex_exp(Expr x) { return ex_unary(OP_EXP, x); }
static inline Expr ex_sqrt(Expr x) { return ex_unary(OP_SQRT, x); }
static inline Expr ex_floor(Expr x) { return ex_unary(OP_FLOOR, x); }
static inline Expr ex_square(Expr x) { return ex_mul(x, x); }
static inline Expr ex_plus(Expr x, double c) { return c == 0 ? x : ex_add(x, ex_like(x, c)); }
static inline Expr ex_times(Expr x, double c) { return c == 1 ? x : ex_mul(x, ex_like(x, c)); }
static inline Expr ex_over(Expr x, double c) { return c == 1 ? x : ex_div(x, ex_like(x, c)); }
static inline Expr ex_inverse(Expr x) { return ex_div(ex_like(x, 1), x); }
static inline Expr ex_is_nan(Expr x) { return ex_ne(x, x); }
static inline Expr ex_negative(Expr x) { return ex_lt(x, ex_like(x, 0)); }
static inline Expr ex_equals(Expr x, double c) { return ex_eq(x, ex_like(x, c)); }
static inline Expr ex_clamp(Expr x, double lo, double hi) { return ex_min(ex_max(x, ex_like(x, lo)), ex_like(x, hi)); }
static inline Expr ex_sigmoid(Expr x) { return ex_inverse(ex_plus(ex_exp(ex_neg(x)), 1)); }
static inline Expr ix_from(int64_t c, Expr x) { return ix_add(ix_mul(x, -1), c); } /* c - x */
Expr ex_power(Expr x, double exponent);
Expr ex_floored_mod(Expr a, Expr b);     /* takes the sign of b */
Expr ix_reflect(Expr x, Expr size);      /* mirrored about the first and the last element */
Expr ix_nearest(Expr x, Expr size);      /* the nearest place in an axis */
Expr ix_from_end(Expr value, Expr size); /* an index from data, where -1 is the last element */

Tensor *filled(Type type, Shape shape, Expr value);
Tensor *zeros(Graph *graph, Type type, Shape shape);
Tensor *converted(Tensor *x, Type type);
Tensor *reshaped(Tensor *x, Shape shape);
Tensor *transposed(Tensor *x, const int *from); /* axis i of the result is axis from[i] of x */
Tensor *axis_moved(Tensor *x, int from, int to);
Tensor *sliced(Tensor *x, int axis, int64_t start, int64_t count);
Tensor *sliced_by_sizes(Tensor *x, int axis, Expr start, Expr count);
Tensor *concatenated(Tensor *const *parts, int count, int axis);
/* base at that length along an axis, with `part` from `start` on, which may depend on the variables of earlier axes. */
Tensor *spliced(Tensor *base, Tensor *part, int axis, Expr start, Expr length);
Tensor *padded(Tensor *x, const Expr *before, const Expr *after, Expr value); /* a negative pad crops */

/* The product of NumPy's matmul, either operand's last two axes swapped on request. */
Tensor *matrix_product(Type type, Tensor *a, bool swap_a, Tensor *b, bool swap_b);

/* A reduction over some axes of a shape. `at` gives the coordinates in that shape, for a body to load at. */
typedef struct {
  Shape shape, inner;
  Coords at;
} Reduction;

Reduction reduction_over(Graph *graph, Shape shape, AxisSet axes, bool keep_axes);
Tensor *reduce(const Reduction *r, Op combine, Expr body);
Tensor *reduce_mean(const Reduction *r, Type type, Expr body);
Tensor *reduced(Tensor *x, AxisSet axes, Op combine); /* keeps the axes, and does not round to float16 */
Tensor *softmax(Tensor *x, AxisSet axes, Type type);
Tensor *log_softmax(Tensor *x, AxisSet axes, Type type);

#endif
