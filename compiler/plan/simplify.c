/* The small rewrites, and what all rewrites share. */
#include "plan/passes.h"

#include "ir/eval.h"
#include <math.h>
#include <string.h>

static bool is_constant(const void *user, const Tensor *t) {
  (void)user;
  return t->constant || !tensor_elements(t);
}

Tensors live_tensors(Graph *graph) { return graph_needed(graph, is_constant, NULL); }

int *count_readers(Graph *graph, const Tensors *live) {
  int *readers = NEW_ARRAY(graph->ctx, int, graph->tensors.count);
  Tensor **last = NEW_ARRAY(graph->ctx, Tensor *, graph->tensors.count);
  for (int i = 0; i < graph->outputs.count; i++) readers[graph->outputs.at[i].tensor->id]++;
  for (int i = 0; i < live->count; i++) {
    Exprs loads = tensor_loads(live->at[i]);
    for (int j = 0; j < loads.count; j++) {
      int id = loads.at[j]->tensor->id;
      readers[id] += last[id] != live->at[i];
      last[id] = live->at[i];
    }
  }
  return readers;
}

void become_map(Tensor *t, Expr body) {
  t->kind = TENSOR_MAP;
  t->inner = (Shape){0};
  t->combine = OP_CONST;
  t->body = body;
  t->lhs = t->rhs = t->values = NULL;
}

Expr tabulate(Expr e, const Axes *axes) {
  Graph *graph = e->graph;
  Axes used = axes_among(axes, e->vars);
  Shape shape = {0};
  Coords at = {.rank = used.count};
  Bindings bindings = {0};
  for (int i = 0; i < used.count; i++) {
    shape_append(graph->ctx, &shape, used.at[i].extent);
    at.at[i] = ex_var(graph, used.at[i].slot, used.at[i].extent);
    bindings.of[used.at[i].slot] = ex_var(graph, i, used.at[i].extent);
  }
  Exprs loads = ex_loads(e);
  bool halves = loads.count && e->type == TYPE_F32;
  for (int i = 0; i < loads.count; i++) halves &= loads.at[i]->tensor->type == TYPE_F16;
  Tensor *table = tensor_map(halves ? TYPE_F16 : e->type, shape, ex_substitute(e, &bindings));
  table->pinned = true;
  if (loads.count) table->name = loads.at[0]->tensor->name;
  return ex_load(table, at);
}

/* The bytes that a constant is made from, looking through at most *budget maps, and none that is costly to compute. */
static int64_t source_bytes(Tensor *t, int *budget) {
  if (t->kind != TENSOR_MAP || --*budget < 0) return tensor_bytes(t);
  int64_t bytes = 0;
  Exprs nodes = ex_nodes(t->body);
  for (int i = 0; i < nodes.count; i++) {
    if (nodes.at[i]->op == OP_LOAD) bytes += source_bytes(nodes.at[i]->tensor, budget);
    if (op_cost(nodes.at[i]->op) >= op_cost(OP_EXP)) return tensor_bytes(t);
  }
  return min_i64(bytes, tensor_bytes(t));
}

bool better_computed(Tensor *constant) {
  enum { SMALL_BYTES = 4096, MOST_MAPS = 12 };
  int budget = MOST_MAPS;
  if (constant->pinned || tensor_bytes(constant) <= SMALL_BYTES) return false;
  int64_t saving = type_size(constant->type) == 1 ? 2 : 3; /* a half made a float is not worth unpacking */
  return saving * source_bytes(constant, &budget) <= tensor_bytes(constant) && budget >= 0;
}

bool reads_only_weights(Expr e) {
  Exprs loads = ex_loads(e);
  for (int i = 0; i < loads.count; i++)
    if (!loads.at[i]->tensor->constant || better_computed(loads.at[i]->tensor)) return false;
  return true;
}

/* Each output has a buffer of its own, which some kernel must write. */
void separate_outputs(Graph *graph) {
  Map taken = {0};
  for (int i = 0; i < graph->outputs.count; i++) {
    Port *port = &graph->outputs.at[i];
    Tensor *t = port->tensor;
    if (t->constant || t->kind == TENSOR_INPUT || map_get(&taken, t)) {
      graph->origin = t->origin;
      port->tensor = tensor_map(t->type, t->shape, ex_load(t, tensor_coords(t)));
      port->tensor->constant = false;
      port->tensor->name = port->name;
    }
    map_put(graph->ctx, &taken, t, t);
  }
}

/* One element, or a short list of equal integers, as zero points often are. */
static bool is_uniform(Tensor *t) {
  enum { SHORT = 1 << 16 };
  int64_t count = tensor_elements(t);
  if (count == 1 || t->kind != TENSOR_DATA || type_is_float(t->type) || count > SHORT) return count == 1;
  return !memcmp(t->data, (const char *)t->data + type_size(t->type), (size_t)(tensor_bytes(t) - type_size(t->type)));
}

static Expr literal_for(void *user, Expr load) {
  (void)user;
  Tensor *t = load->tensor;
  if (t->kind == TENSOR_MAP && ex_is_const(t->body)) return ex_inline(load);
  if (!t->constant || !is_uniform(t)) return load;
  Expr value = ex_scalar(t->graph, t->type, element_get(t->type, evaluate(t), 0));
  return ex_select(load_guard(load), value, ex_like(value, 0));
}

void inline_scalars(Graph *graph) {
  Tensors all = graph_needed(graph, NULL, NULL);
  for (int i = 0; i < all.count; i++) {
    Tensor *t = all.at[i];
    if (t->constant && tensor_elements(t) <= 1) continue;
    Expr *places[TENSOR_EXPRS];
    for (int j = 0, count = tensor_exprs(t, places); j < count; j++)
      *places[j] = ex_map_loads(*places[j], literal_for, NULL);
  }
}

/* The operand of `e` that reads a tensor of t's shape in place, for t alone; *other gets the constant beside it. */
static Tensor *beside_constant(const Tensor *t, Expr e, Op op, const int *readers, Expr *other) {
  for (int i = 0; e->op == op && i < 2; i++) {
    Tensor *x = e->arg[i]->op == OP_LOAD ? e->arg[i]->tensor : NULL;
    if (!x || x->constant || readers[x->id] != 1 || !shape_equal(&x->shape, &t->shape)) continue;
    *other = e->arg[1 - i];
    if (e->arg[i] == ex_load(x, tensor_coords(x)) && reads_only_weights(*other)) return x;
  }
  return NULL;
}

/* A scale near 0 or infinity would change which products overflow or turn into NaN. */
static bool is_moderate(Tensor *scale) {
  const void *data = evaluate(scale);
  for (int64_t i = 0; i < tensor_elements(scale); i++) {
    double size = fabs(element_get(scale->type, data, i).f);
    if (!(size > 1e-20 && size < 1e4)) return false;
  }
  return true;
}

/* (product + bias) * scale + shift, as a batch norm leaves it, moves the scale into the weights. */
static void fold_scale(Tensor *t, const int *readers) {
  Expr scaled = t->body, scale, shift = NULL, bias = NULL;
  if (scaled->op == OP_ADD && reads_only_weights(scaled->arg[1])) {
    shift = scaled->arg[1];
    scaled = scaled->arg[0];
  }
  Tensor *product = beside_constant(t, scaled, OP_MUL, readers, &scale);
  if (product && product->kind == TENSOR_MAP) product = beside_constant(t, product->body, OP_ADD, readers, &bias);
  if (!product || product->kind != TENSOR_CONTRACT || product->type != TYPE_F32 || !scale->vars) return;
  if (scale->vars & ~product->rhs->vars || product->rhs->type != TYPE_F32 || !reads_only_weights(product->rhs)) return;
  Axes outer = axes_of(&t->shape, 0), inner = axes_of(&product->inner, t->shape.rank), all = axes_join(&outer, &inner);
  t->graph->origin = product->origin;
  if (!is_moderate(tabulate(scale, &outer)->tensor)) return;
  product->rhs = tabulate(ex_mul(product->rhs, scale), &all);
  product->name = NULL;
  if (bias) shift = shift ? ex_add(ex_mul(bias, scale), shift) : ex_mul(bias, scale);
  t->body = ex_load(product, tensor_coords(t));
  if (shift) t->body = ex_add(t->body, tabulate(shift, &outer));
}

void fold_scales(Graph *graph) {
  Tensors live = live_tensors(graph);
  int *readers = count_readers(graph, &live);
  for (int i = 0; i < live.count; i++)
    if (live.at[i]->kind == TENSOR_MAP && !live.at[i]->constant && live.at[i]->type == TYPE_F32)
      fold_scale(live.at[i], readers);
}

/* Two levels keep every core busy when there are few rows, and keep a long float sum accurate. */
static void split_reduction(Tensor *t) {
  enum { CHUNK = 4096 };
  Graph *graph = t->graph;
  Type type = value_type(t->type);
  Axes inner = axes_of(&t->inner, t->shape.rank);
  int64_t length = axes_size(&inner), chunks = ceil_div(length, CHUNK);
  Shape shape = t->shape;
  shape_append(graph->ctx, &shape, chunks);
  Expr position = ix_mul(ex_var(graph, t->shape.rank, chunks), CHUNK);
  position = ex_add(position, ex_var(graph, shape.rank, CHUNK));
  Bindings bindings = {0};
  bind_axes(&bindings, &inner, position);
  Expr term = t->body ? t->body : ex_mul(ex_cast(t->lhs, type), ex_cast(t->rhs, type));
  term = ex_substitute(term, &bindings);
  term = ex_guarded(ix_below(position, length), term, ex_identity(graph, t->combine, type));
  graph->origin = t->origin;
  t->body = ex_load(tensor_reduce(type, shape, SHAPE(CHUNK), t->combine, term), coords_of(graph, &shape, 0));
  t->kind = TENSOR_REDUCE;
  t->inner = SHAPE(chunks);
  t->lhs = t->rhs = NULL;
}

void split_long_reductions(Graph *graph) {
  enum { LONG = 1 << 16, FEW_ROWS = 64 };
  Tensors live = live_tensors(graph);
  for (int i = 0; i < live.count; i++) {
    Tensor *t = live.at[i];
    bool reduces = t->kind == TENSOR_REDUCE || (t->kind == TENSOR_CONTRACT && tensor_elements(t) < FEW_ROWS);
    if (reduces && !t->constant && shape_elements(&t->inner) > LONG && t->shape.rank < MAX_RANK) split_reduction(t);
  }
}
