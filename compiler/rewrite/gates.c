/* A gated unit, such as SwiGLU, joins each column on the left side of a product with the same column on its right:
 *
 *   y[m, i] = silu(p[m, i]) * p[m, i + N / 2]
 *
 * Such a product becomes *paired*: nothing reads it but a map for each side. Its step computes both sides of a column
 * in one work-item, so that the gate can be in the store. A *wide* map of all its columns, such as one that adds a
 * bias, is cut into two sides as well. */
#include "rewrite/passes.h"

enum { FEWEST_COLUMNS = 32, ALIGNMENT = 8 }; /* of a side */
enum { LEFT = 1, RIGHT = 2 };

typedef struct {
  Tensor *product;
  int axis;        /* of its columns */
  int64_t columns; /* of a side */
  Tensors wide;    /* the product and its wide maps, in order */
  Tensors readers; /* the other maps that read those, each load within one side */
  bool is_joined, is_read_whole;
} Pair;

/* What is known of each tensor. */
typedef struct {
  Pair *pair;       /* the one that it follows from through maps alone, or NULL */
  int reach;        /* LEFT or RIGHT; 0 if it is wide */
  Tensor *sides[2]; /* of a wide one, once it is cut */
} Use;

static bool is_wide(const Use *use) { return use->pair && !use->reach; }

static Pair *possible_pair(Tensor *t) {
  int axis = weight_axis(t);
  if (axis < 0 || t->region || t->branch || value_type(t->type) != TYPE_F32 || t->origin->keep_fp32) return NULL;
  int64_t columns = t->shape.dim[axis] / 2;
  if (t->shape.size[axis] || shape_is_ranged(&t->inner) || !axes_of(&t->inner, 0).count) return NULL;
  if (columns < FEWEST_COLUMNS || columns % ALIGNMENT || tensor_elements(t) <= THIN_ROWS * 2 * columns) return NULL;
  return KEEP(t->graph->ctx, Pair, t, axis, .columns = columns);
}

/* Of a load of a wide tensor; 0 if it reaches both sides. */
static int reach_of(const Pair *pair, Expr load) {
  Expr column = load->arg[pair->axis];
  return column->hi < pair->columns ? LEFT : column->lo >= pair->columns ? RIGHT : 0;
}

static bool reads_in_place(const Tensor *t, Expr load) {
  return shape_equal(&t->shape, &load->tensor->shape) && load == ex_load(load->tensor, tensor_coords(t));
}

/* ---- Who reads a product ---- */

static Pair *only_pair_read(const Use *uses, const Exprs *loads) {
  Pair *only = NULL;
  for (int i = 0; i < loads->count; i++) {
    const Use *operand = &uses[loads->at[i]->tensor->id];
    if (only && operand->pair && operand->pair != only) return NULL;
    if (operand->pair) only = operand->pair;
  }
  return only;
}

/* False if the map is neither wide nor reads by sides. */
static bool follow_map(Use *uses, Tensor *t, Pair *pair, const Exprs *loads) {
  bool wide = false, reads_wide = false;
  int reach = 0;
  for (int i = 0; i < loads->count; i++) {
    const Use *operand = &uses[loads->at[i]->tensor->id];
    if (!operand->pair) continue;
    int own = is_wide(operand) ? reach_of(pair, loads->at[i]) : operand->reach;
    if (!own && !reads_in_place(t, loads->at[i])) return false;
    wide |= !own;
    reads_wide |= is_wide(operand);
    reach |= own;
  }
  if (wide && (reach || t->pinned || t->home.whole)) return false;
  Tensors *list = wide ? &pair->wide : &pair->readers;
  if (reads_wide) PUSH(t->graph->ctx, *list, t);
  if (reach == (LEFT | RIGHT))
    pair->is_joined |= 2 * tensor_elements(t) == tensor_elements(pair->product);
  else
    uses[t->id] = (Use){pair, .reach = reach};
  return true;
}

static void read_otherwise(const Use *use) {
  if (is_wide(use)) use->pair->is_read_whole = true;
}

static void follow(Use *uses, Tensor *t) {
  Exprs loads = tensor_loads(t);
  Pair *pair = t->kind == TENSOR_MAP && !t->region && !t->branch ? only_pair_read(uses, &loads) : NULL;
  if (pair && follow_map(uses, t, pair, &loads)) return;
  for (int i = 0; i < loads.count; i++) read_otherwise(&uses[loads.at[i]->tensor->id]);
}

/* ---- The cut ---- */

static Expr read_side(void *user, Expr load) {
  const Use *use = &((const Use *)user)[load->tensor->id];
  if (!is_wide(use)) return load;
  int side = reach_of(use->pair, load) == RIGHT;
  Coords at = load_coords(load);
  at.at[use->pair->axis] = ix_add(at.at[use->pair->axis], -side * use->pair->columns);
  return ex_load_if(load_guard(load), use->sides[side], at);
}

/* It keeps the node of the wide tensor, and so its precision. */
static Tensor *side_of(Use *uses, Tensor *wide, int side) {
  const Pair *pair = uses[wide->id].pair;
  Shape shape = wide->shape;
  shape.dim[pair->axis] = pair->columns;
  Coords at = coords_of(wide->graph, &shape, 0);
  at.at[pair->axis] = ix_add(at.at[pair->axis], side * pair->columns);
  Expr element = ex_load(wide, at);
  if (wide != pair->product) element = ex_map_loads(ex_inline(element), read_side, uses);
  wide->graph->origin = wide->origin;
  Tensor *part = tensor_map(wide->type, shape, element);
  part->name = wide->name;
  return part;
}

static void cut(Use *uses, const Pair *pair) {
  pair->product->paired = true;
  for (Tensor **t = pair->wide.at; t != END_OF(pair->wide); t++)
    for (int side = 0; side < 2; side++) uses[(*t)->id].sides[side] = side_of(uses, *t, side);
  for (Tensor **t = pair->readers.at; t != END_OF(pair->readers); t++)
    become_map(*t, ex_map_loads((*t)->body, read_side, uses));
}

void pair_gated_products(Graph *graph) {
  Tensors live = live_tensors(graph), results = graph_results(graph);
  Use *uses = NEW_ARRAY(graph->ctx, Use, graph->tensors.count);
  Vec(Pair *) pairs = {0};
  for (int i = 0; i < live.count; i++) {
    Tensor *t = live.at[i];
    if (t->constant) continue;
    follow(uses, t);
    Pair *pair = possible_pair(t);
    if (!pair) continue;
    uses[t->id].pair = pair;
    PUSH(graph->ctx, pair->wide, t);
    PUSH(graph->ctx, pairs, pair);
  }
  for (int i = 0; i < results.count; i++) read_otherwise(&uses[results.at[i]->id]);
  for (int i = 0; i < pairs.count; i++)
    if (pairs.at[i]->is_joined && !pairs.at[i]->is_read_whole) cut(uses, pairs.at[i]);
}
