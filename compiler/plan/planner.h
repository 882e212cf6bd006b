/* What the parts of the planner share while they turn groups into steps. */
#ifndef PLAN_PLANNER_H
#define PLAN_PLANNER_H

#include "plan/step.h"

typedef struct {
  Context *ctx;
  Graph *graph;
  const PlanOptions *options;
  const Machine *machine;
  Fusion fusion;
  Plan *plan;
  bool narrow; /* the group at hand works on halves or bytes */
  Vec(Step *) steps;
  Map buffer_of;  /* from a tensor of the graph, or a buffer's memory */
  Map content_of; /* from a constant to the key of its contents */
  Map weight_of;  /* from the key of contents and a layout to the buffer */
  Map table_of;   /* from a constant factor to its [batch, K, N] form */
  Map warned;     /* config ids */
} Planner;

/* buffers.c */

Buffer *new_buffer(Planner *p, BufferKind kind, Type type, Shape shape);
void add_port_buffers(Planner *p);

/* Gives each stored member a buffer whose axes follow `order`, an order of the group's domain. */
void add_group_buffers(Planner *p, const Group *group, const Axes *order);
Expr load_buffer(Expr guard, const Buffer *buffer, Expr position);

/* e with every load turned into one of memory. A weight gets the layout that makes its lanes contiguous. */
Expr to_memory(Planner *p, Expr e);

/* How far the widest load of the roots moves for each step along an axis; infinity if it does not. */
double stride_along(const Planner *p, const Exprs *roots, const Axes *space, Axis axis);
void sort_by_stride(const Planner *p, const Exprs *roots, const Axes *space, Axes *axes);

/* How many of e's loads are neither one element nor consecutive ones across the lanes of a vector along some axes. */
int count_gathers(const Planner *p, Expr e, const Axes *along, int lanes);
bool is_narrow(const Planner *p, Expr e); /* whether a half can hold it */

/* weights.c */

Buffer *weight_buffer(Planner *p, Tensor *constant, const Layout *layout, bool may_narrow);

/* hooks.c */

Step *new_step(Planner *p, const Group *group, const char *template, int64_t threads);
void define(Planner *p, Step *step, const char *name, int64_t value);
void define_text(Planner *p, Step *step, const char *name, const char *value);
void define_type(Planner *p, Step *step, const char *name, Type type, int lanes);
void define_buffer(Planner *p, Step *step, const char *name, Buffer *buffer); /* which its template uses itself */
void add_argument(Context *ctx, Arguments *arguments, Argument argument);
void finish_step(Planner *p, Step *step, int64_t tiles);

/* A hook under construction: its indices take the slots from 0, and `bindings` put the group's domain on them. */
typedef struct {
  Planner *planner;
  Hook *hook;
  Bindings bindings;
  Expr inside; /* false for lanes and indices past the end */
} Builder;

Builder begin_hook(Planner *p, Step *step, const char *name, int lanes);
Expr hook_index(Builder *b, const char *name, int64_t extent);
Expr hook_value(Builder *b, const char *name, int slot, Type type, bool vector);

Expr hook_sum(Builder *b, int slot, Type type); /* the next element of the array `sums` */

/* The position of an element, or with `vector` of each lane, from a new index that runs over `extent` elements. */
Expr hook_position(Builder *b, const char *name, int64_t extent, bool vector);

/* The same for an index over some axes, which it binds. It may run on to `padded` elements, or 0 for just those. */
void hook_axes(Builder *b, const char *name, const Axes *axes, bool vector, int64_t padded);

/* An expression of the domain on the hook's indices, with `outside` past the end. */
Expr hook_expr(const Builder *b, Expr e, Expr outside);
void hook_store(Builder *b, Buffer *buffer, Expr position, Expr guard, Expr value);

typedef enum { STORE_ALL, STORE_ROWS, STORE_ELEMENTS } Stores;
void hook_stores(Builder *b, const Group *group, Stores which);

Exprs group_exprs(Planner *p, const Group *group); /* the values of its stored members, and its passes' terms */
int widest_vector(const Planner *p);
int vector_lanes(const Planner *p, const Axes *axes, int most);

/* tiling.c */

enum { TILING_VALUES = 8 };

typedef struct {
  int value[TILING_VALUES];
  double cost;
  bool chains;                  /* see can_chain() */
  const char *template, *names; /* if it is for another template than the step began with */
} Tiling;

typedef Vec(Tiling) Tilings;

/* Takes the options' settings for `work` if they are among the valid tilings, else the cheapest. Each of the words of
 * `names` becomes a parameter, in capitals. A tiling with a template of its own makes that the step's. */
Tiling choose_tiling(Planner *p, Step *step, const char *work, const char *names, Tilings *valid);

/* One for each kind of step. */

typedef struct {
  const Group *group;
  Axes rows, columns;
  const Pass *passes;
  int pass_count;
} Reduction;

typedef struct {
  const Group *group;
  Axes batch, m, n, k, all;
  Expr a, b;
  Type type;
  bool packed; /* b is a weight */
  int64_t flops;
} Product;

Step *new_grid_step(Planner *p, const Group *group, const char *template); /* one that ends in kernels/map.cl */
void finish_grid_step(Planner *p, Step *step, int64_t rows, int64_t columns);
void plan_map(Planner *p, const Group *group);
Step *plan_fill(Planner *p, const Group *group, Buffer *buffer, Expr value); /* value runs over the buffer's shape */
void plan_window(Planner *p, const Reduction *r);
void plan_reduction(Planner *p, Reduction r);
void plan_product(Planner *p, const Group *group);
void plan_register_gemm(Planner *p, const Product *product);
void plan_local_gemm(Planner *p, const Product *product);
bool plan_tensor_gemm(Planner *p, const Product *product); /* false where tensor cores do not apply */
void plan_attention(Planner *p, const Group *group);
void plan_scan(Planner *p, const Group *group);
void plan_sort(Planner *p, const Group *group);
void plan_scatter(Planner *p, const Group *group);

/* product.c */

static inline bool multiplies_bytes(const Product *product) {
  return product->type == TYPE_I32 && type_is_byte(product->a->type) && type_is_byte(product->b->type);
}
static inline char sign_letter(Expr byte) { return byte->type == TYPE_U8 ? 'u' : 's'; }

enum { AXIS_BATCH, AXIS_K, AXIS_N };

/* A weight b as [batch, K, N], in panels of N, or with K fastest when `panel` is 0. */
Buffer *pack_factor(Planner *p, const Product *product, int64_t padded_k, int64_t padded_n, int64_t panel);
bool runs_along_k(const Planner *p, const Product *product, Expr factor, const Axes *own);
const char *product_work(Planner *p, const Product *product);

/* load_a(batch, m, k) or load_b(batch, n, k); `packed` is from pack_factor(), or NULL. */
Hook *add_factor_hook(Planner *p, Step *step, const Product *product, bool is_b, const Buffer *packed, bool along_k,
                      int lanes, int64_t padded_k);
void add_product_store(Planner *p, Step *step, const Product *product, int lanes);
void define_sizes(Planner *p, Step *step, const Product *product); /* M, N, K and its FLOPs */
void finish_product(Planner *p, Step *step, const Product *product, int64_t bm, int64_t bn, int64_t split);

/* units.c, memory.c */

bool can_chain(const Planner *p, int64_t flops, int64_t threads, int64_t local_memory);
void form_units(Planner *p);
void write_signature(Planner *p, Unit *unit);
void plan_memory(Plan *plan, bool keep_buffers);

#endif
