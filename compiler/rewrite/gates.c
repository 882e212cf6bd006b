/* A gated unit, such as SwiGLU, joins each column of a product's first half with the same column of its second:
 *
 *   y[m, i] = silu(p[m, i]) * p[m, i + N / 2]
 *
 * Such a product becomes *paired*: nothing reads it but a map for each half. Its step computes both halves of a column
 * in one work-item, so that the gate can be in the store. Maps of all the columns, as of a bias, move behind the cut.
 */
#include "rewrite/passes.h"

enum { FEWEST_COLUMNS = 32, ALIGNMENT = 8 }; /* of a half */
enum { MOST_DEPTH = 4 };                     /* of the maps before the cut */
enum { LOW = 1, HIGH = 2 };

typedef struct {
  Tensor *product;
  int axis;        /* of its columns */
  int64_t columns; /* of a half */
  Tensors cutters; /* the maps that read a part of one half */
  Tensor *halves[2];
  bool is_joined, is_read_whole;
} Pair;

/* What is known of each tensor. */
typedef struct {
  Pair *pair; /* the one that it follows from through maps alone, or NULL */
  int sides;  /* the halves that it follows from; 0 for the product, and for maps before the cut */
  int depth;  /* of such a map */
} Use;

static Pair *possible_pair(Tensor *t) {
  int axis = weight_axis(t);
  if (axis < 0 || t->region || t->branch || value_type(t->type) != TYPE_F32 || t->origin->keep_fp32) return NULL;
  int64_t columns = t->shape.dim[axis] / 2;
  if (t->shape.size[axis] || shape_is_ranged(&t->inner) || !axes_of(&t->inner, 0).count) return NULL;
  if (columns < FEWEST_COLUMNS || columns % ALIGNMENT || tensor_elements(t) <= THIN_ROWS * 2 * columns) return NULL;
  return KEEP(t->graph->ctx, Pair, t, axis, .columns = columns);
}

/* LOW or HIGH; 0 if the load reaches both. */
static int side_of(const Pair *pair, Expr load) {
  Expr column = load->arg[pair->axis];
  return column->hi < pair->columns ? LOW : column->lo >= pair->columns ? HIGH : 0;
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

/* False if the map can be neither before the cut nor after it. */
static bool follow_map(Use *uses, Tensor *t, Pair *pair, const Exprs *loads) {
  Use use = {.pair = pair};
  bool cuts = false;
  for (int i = 0; i < loads->count; i++) {
    const Use *operand = &uses[loads->at[i]->tensor->id];
    if (!operand->pair) continue;
    int sides = operand->sides ? operand->sides : side_of(pair, loads->at[i]);
    if (!sides && !reads_in_place(t, loads->at[i])) return false;
    if (!sides) use.depth = (int)max_i64(use.depth, operand->depth + 1);
    cuts |= sides && !operand->sides;
    use.sides |= sides;
  }
  if (use.depth && (use.sides || use.depth > MOST_DEPTH || t->pinned || t->home.whole)) return false;
  if (cuts) PUSH(t->graph->ctx, pair->cutters, t);
  if (use.sides == (LOW | HIGH))
    pair->is_joined |= 2 * tensor_elements(t) == tensor_elements(pair->product);
  else
    uses[t->id] = use;
  return true;
}

static void read_otherwise(const Use *use) {
  if (use->pair && !use->sides) use->pair->is_read_whole = true;
}

static void follow(Use *uses, Tensor *t) {
  Exprs loads = tensor_loads(t);
  Pair *pair = t->kind == TENSOR_MAP && !t->region && !t->branch ? only_pair_read(uses, &loads) : NULL;
  if (pair && follow_map(uses, t, pair, &loads)) return;
  for (int i = 0; i < loads.count; i++) read_otherwise(&uses[loads.at[i]->tensor->id]);
}

/* ---- The cut ---- */

static Tensor *half_of(const Pair *pair, int half) {
  Tensor *product = pair->product;
  Shape shape = product->shape;
  shape.dim[pair->axis] = pair->columns;
  Coords at = coords_of(product->graph, &shape, 0);
  at.at[pair->axis] = ix_add(at.at[pair->axis], half * pair->columns);
  return tensor_map(product->type, shape, ex_load(product, at));
}

static Expr read_half(void *user, Expr load) {
  const Use *use = &((const Use *)user)[load->tensor->id];
  if (!use->pair || use->sides) return load;
  if (use->depth) return ex_map_loads(ex_inline(load), read_half, user);
  int half = side_of(use->pair, load) == HIGH;
  Coords at = load_coords(load);
  at.at[use->pair->axis] = ix_add(at.at[use->pair->axis], -half * use->pair->columns);
  return ex_load_if(load_guard(load), use->pair->halves[half], at);
}

static void cut(Use *uses, Pair *pair) {
  pair->product->paired = true;
  pair->product->graph->origin = pair->product->origin;
  for (int half = 0; half < 2; half++) pair->halves[half] = half_of(pair, half);
  for (Tensor **t = pair->cutters.at; t != END_OF(pair->cutters); t++)
    become_map(*t, ex_map_loads((*t)->body, read_half, uses));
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
    PUSH(graph->ctx, pairs, pair);
  }
  for (int i = 0; i < results.count; i++) read_otherwise(&uses[results.at[i]->id]);
  for (int i = 0; i < pairs.count; i++)
    if (pairs.at[i]->is_joined && !pairs.at[i]->is_read_whole) cut(uses, pairs.at[i]);
}
