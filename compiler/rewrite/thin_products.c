/* A product of a few rows with a weight is over so soon that a step before or after it costs as much again. Each of its
 * sums can be a plain reduction in the shape of whatever wants it, which fusion then gives one step with the others:
 *
 * - A norm's scale leaves the sum, and its statistic becomes a further sum of each result:
 *     sum(x * scale(sum(x * x)) * w)  ->  sum(x * w) * scale(sum(x * x))
 * - A map that reads the product in several places, as a gate or a rotation does, gets a sum for each:
 *     y[i] = p[i] * p[i + 512]  ->  y[i] = sum(x * w[i]) * sum(x * w[i + 512])
 *   Here y is one of p's *maps*, and its *spelling* in loads of p has two *places*. It is an *end*, since something
 *   that is no such map reads it. The other ends of a product that is taken apart get sums for their slices. */
#include "rewrite/passes.h"

enum { WHOLE_VECTOR = 8, MOST_MAPS = 8, MOST_NODES = 200, MOST_PLACES = 3 };

typedef struct {
  Tensor *product;
  int number;       /* in the graph's order */
  Expr term, scale; /* the product is the sum of the first, times the second unless that is NULL */
  Tensors maps;     /* that follow from it through maps alone */
} Thin;

/* What is known of each tensor. */
typedef struct {
  Thin *source;  /* the latest thin product that it depends on, or NULL */
  Expr spelling; /* of that product and its maps: an element, in loads of the product */
  bool is_end;   /* something else than one of those maps wants it */
  bool is_whole; /* something wants more than a slice of it */
  bool is_taken; /* it is, or follows from, a slice that is to have sums of its own */
} Use;

static bool is_thin(const Tensor *t) {
  if (t->kind != TENSOR_CONTRACT || t->constant || t->region || value_type(t->type) != TYPE_F32) return false;
  if (t->origin->keep_fp32) return false; /* which fuse/precision.c heeds in a contraction's weight */
  if (t->inner.rank != 1 || shape_is_ranged(&t->shape) || shape_is_ranged(&t->inner)) return false;
  if (t->rhs->op != OP_LOAD || !t->rhs->tensor->constant || t->lhs->type != TYPE_F32 || t->rhs->type != TYPE_F32)
    return false;
  Axes outer = axes_of(&t->shape, 0), rows = axes_among(&outer, ~t->rhs->vars);
  bool has_batch = t->lhs->vars & t->rhs->vars & slots_below(t->shape.rank);
  return tensor_elements(t) && !has_batch && axes_size(&rows) <= THIN_ROWS && t->inner.dim[0] &&
         t->inner.dim[0] % WHOLE_VECTOR == 0;
}

/* ---- A norm's scale ---- */

static bool is_load_of_map(Expr e) {
  return e->op == OP_LOAD && e->tensor->kind == TENSOR_MAP && !e->tensor->constant && ex_is(load_guard(e), 1);
}

/* A reduction's term, if that is a square; else NULL. */
static Expr square_in(const Tensor *t) {
  Expr term = is_load_of_map(t->body) ? ex_inline(t->body) : t->body;
  return term->op == OP_MUL && term->arg[0] == term->arg[1] ? term : NULL;
}

/* What has a finite sum of squares is small enough to be multiplied before it is scaled. */
static bool is_statistic(const Tensor *product, const Tensor *t) {
  if (t->kind != TENSOR_REDUCE || t->combine != OP_ADD || t->type != TYPE_F32 || t->constant) return false;
  return !shape_is_ranged(&t->inner) && shape_elements(&t->inner) == product->inner.dim[0] && square_in(t);
}

static Expr inline_map(void *user, Expr load) {
  (void)user;
  return is_load_of_map(load) ? ex_inline(load) : load;
}

/* e in loads of statistics and constants; or NULL if it is no such thing. */
static Expr from_statistics(const Tensor *product, Expr e) {
  for (int i = 0; i < MOST_MAPS && ex_nodes(e).count < MOST_NODES; i++) e = ex_map_loads(e, inline_map, NULL);
  Exprs loads = ex_loads(e);
  int statistics = 0;
  for (int i = 0; i < loads.count; i++) {
    if (loads.at[i]->tensor->constant) continue;
    if (!is_statistic(product, loads.at[i]->tensor) || !ex_is(load_guard(loads.at[i]), 1)) return NULL;
    statistics++;
  }
  return statistics == 1 ? e : NULL;
}

/* Looks among e's factors for one that follows from a statistic. Returns the others, and sets *scale; or NULL. */
static Expr without_scale(const Tensor *product, Expr e, int maps, Expr *scale) {
  if (e->op == OP_ROUND_HALF) return without_scale(product, e->arg[0], maps, scale);
  if (is_load_of_map(e)) return maps ? without_scale(product, ex_inline(e), maps - 1, scale) : NULL;
  if (e->op != OP_MUL && e->op != OP_DIV) return NULL;
  for (int i = e->op == OP_DIV; i < 2; i++) {
    Expr found = has_slot(e->arg[i]->vars, product->shape.rank) ? NULL : from_statistics(product, e->arg[i]);
    if (!found) continue;
    *scale = e->op == OP_DIV ? ex_div(ex_like(e, 1), found) : found;
    return e->arg[1 - i];
  }
  Expr rest = without_scale(product, e->arg[0], maps, scale);
  if (rest) return ex_binary(e->op, rest, e->arg[1]);
  rest = e->op == OP_MUL ? without_scale(product, e->arg[1], maps, scale) : NULL;
  return rest ? ex_mul(e->arg[0], rest) : NULL;
}

static Thin *new_thin(Tensor *product, int number) {
  Thin *thin = KEEP(product->graph->ctx, Thin, product, .number = number);
  Expr factor = without_scale(product, product->lhs, MOST_MAPS, &thin->scale);
  thin->term = ex_mul(factor ? factor : product->lhs, without_views(product->rhs));
  return thin;
}

/* ---- Sums in a reader's shape ---- */

typedef struct {
  const Thin *thin;
  const Tensor *reader;
  Map sums; /* by term */
} Taker;

static Expr own_column(const Taker *taker) {
  return ex_var(taker->reader->graph, taker->reader->shape.rank, taker->thin->product->inner.dim[0]);
}

static Expr own_sum(Taker *taker, Expr term) {
  Tensor *sum = map_get(&taker->sums, term);
  if (!sum) sum = tensor_reduce(TYPE_F32, taker->reader->shape, taker->thin->product->inner, OP_ADD, term);
  map_put(term->graph->ctx, &taker->sums, term, sum);
  return ex_load(sum, tensor_coords(sum));
}

static Expr take_statistic(void *user, Expr load) {
  Taker *taker = user;
  const Tensor *statistic = load->tensor;
  if (statistic->constant) return load;
  Axes inner = axes_of(&statistic->inner, statistic->shape.rank);
  Bindings bindings = {0};
  bind_coords(&bindings, 0, load_coords(load));
  bind_axes(&bindings, &inner, own_column(taker));
  return own_sum(taker, ex_substitute(square_in(statistic), &bindings));
}

/* A half's load goes, and with it the chance for exactness.c to round it where that matters. */
static Expr as_loaded(Expr load, Expr value) {
  return load->tensor->type == TYPE_F16 ? ex_cast(value, TYPE_F16) : value;
}

/* Where the load's guard fails, some other element is summed, so that the sum needs none. */
static Expr take_product(void *user, Expr load) {
  Taker *taker = user;
  const Tensor *product = taker->thin->product;
  if (load->tensor != product) return load;
  Bindings bindings = {0};
  for (int i = 0; i < product->shape.rank; i++) bindings.of[i] = ix_clamp(load->arg[i], 0, product->shape.dim[i] - 1);
  bindings.of[product->shape.rank] = own_column(taker);
  Expr value = own_sum(taker, ex_substitute(taker->thin->term, &bindings));
  if (taker->thin->scale)
    value = ex_mul(value, ex_map_loads(ex_substitute(taker->thin->scale, &bindings), take_statistic, taker));
  return ex_select(load_guard(load), as_loaded(load, value), ex_like(value, 0));
}

static void give_own_sums(const Thin *thin, Tensor *reader, Expr spelling) {
  reader->graph->origin = thin->product->origin;
  become_map(reader, ex_map_loads(spelling, take_product, &(Taker){thin, reader, {0}}));
}

/* ---- Who reads a product ---- */

typedef struct {
  const Use *uses;
  const Thin *source;
} Speller;

static Expr spell_operand(void *user, Expr load) {
  const Speller *speller = user;
  const Use *operand = &speller->uses[load->tensor->id];
  if (operand->source != speller->source) return load;
  Bindings bindings = {0};
  bind_coords(&bindings, 0, load_coords(load));
  Expr value = ex_substitute(operand->spelling, &bindings);
  return ex_guarded(load_guard(load),
                    value->op == OP_LOAD && value->tensor->type == load->tensor->type ? value : as_loaded(load, value),
                    ex_like(load, 0));
}

/* In how many places an element of t reads its product. */
static int count_places(const Use *use) {
  Exprs loads = ex_loads(use->spelling);
  int places = 0;
  for (int i = 0; i < loads.count; i++) places += loads.at[i]->tensor == use->source->product;
  return places;
}

static bool can_be_spelled(const Use *uses, const Tensor *t, const Exprs *loads) {
  const Thin *source = uses[t->id].source;
  if (t->kind != TENSOR_MAP || t->pinned || t->region || t->branch != source->product->branch) return false;
  if (shape_is_ranged(&t->shape) || tensor_elements(t) > tensor_elements(source->product)) return false;
  for (int i = 0; i < loads->count; i++) {
    Expr load = loads->at[i];
    const Use *operand = &uses[load->tensor->id];
    if (operand->source != source) continue;
    if (!operand->spelling || load->tensor->home.whole || ex_nodes(operand->spelling).count > MOST_NODES) return false;
    for (int k = 0; k < load->count; k++)
      if (load->arg[k]->loads || load->arg[k]->ranged) return false;
  }
  return true;
}

static void follow(Use *uses, Tensor *t) {
  Use *use = &uses[t->id];
  Exprs loads = tensor_loads(t);
  for (int i = 0; i < loads.count; i++) {
    Thin *source = uses[loads.at[i]->tensor->id].source;
    if (source && (!use->source || source->number > use->source->number)) use->source = source;
  }
  if (use->source && can_be_spelled(uses, t, &loads)) {
    use->spelling = ex_map_loads(t->body, spell_operand, &(Speller){uses, use->source});
    PUSH(t->graph->ctx, use->source->maps, t);
  }
  for (int i = 0; i < loads.count; i++) {
    Use *operand = &uses[loads.at[i]->tensor->id];
    operand->is_end |= !use->spelling || operand->source != use->source;
    operand->is_whole |= operand->is_end || tensor_elements(t) >= tensor_elements(loads.at[i]->tensor);
  }
}

/* A gate reads each result once, and nothing else reads any. What goes to a state is worth some sums that are made
 * twice, since it would need a step of its own. */
static bool joins_results(const Use *uses, const Tensor *t) {
  const Use *use = &uses[t->id];
  const Thin *thin = use->source;
  int places = count_places(use), ends = uses[thin->product->id].is_end;
  if (!use->is_end || places < 2 || places > MOST_PLACES) return false;
  for (int i = 0; i < thin->maps.count; i++) ends += uses[thin->maps.at[i]->id].is_end;
  if (t->home.is_part) return !uses[thin->product->id].is_end;
  return ends == 1 && places * tensor_elements(t) == tensor_elements(thin->product);
}

/* The first map on its way that has only a part of the product, and is not just cut further. */
static bool take_slice(Use *uses, Tensor *t) {
  Use *use = &uses[t->id];
  Exprs loads = tensor_loads(t);
  for (int i = 0; i < loads.count; i++) {
    const Use *operand = &uses[loads.at[i]->tensor->id];
    use->is_taken |= operand->source == use->source && operand->is_taken;
  }
  if (use->is_taken) return false;
  bool is_part = tensor_elements(t) < tensor_elements(use->source->product);
  use->is_taken = is_part && (use->is_whole || use->is_end) && count_places(use) == 1;
  return use->is_taken;
}

static void take_apart(Use *uses, const Thin *thin) {
  Tensors readers = {0};
  bool any_joins = false;
  for (int i = 0; i < thin->maps.count; i++) {
    Tensor *t = thin->maps.at[i];
    bool joins = joins_results(uses, t);
    any_joins |= joins;
    if (take_slice(uses, t) || joins) PUSH(t->graph->ctx, readers, t);
  }
  for (int i = 0; any_joins && i < readers.count; i++)
    give_own_sums(thin, readers.at[i], uses[readers.at[i]->id].spelling);
  if (thin->scale) give_own_sums(thin, thin->product, uses[thin->product->id].spelling);
}

void spread_thin_products(Graph *graph, const Machine *machine) {
  if (!machine->async_copies) return;
  Tensors live = live_tensors(graph), results = graph_results(graph);
  Use *uses = NEW_ARRAY(graph->ctx, Use, graph->tensors.count);
  Vec(Thin *) products = {0};
  for (int i = 0; i < live.count; i++) {
    Tensor *t = live.at[i];
    if (t->constant || !tensor_elements(t)) continue;
    follow(uses, t);
    if (!is_thin(t)) continue;
    uses[t->id] = (Use){new_thin(t, products.count), .spelling = ex_load(t, tensor_coords(t))};
    PUSH(graph->ctx, products, uses[t->id].source);
  }
  for (int i = 0; i < results.count; i++) uses[results.at[i]->id].is_end = true;
  for (int i = 0; i < products.count; i++) take_apart(uses, products.at[i]);
}
