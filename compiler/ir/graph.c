#include "ir/graph.h"

#include "ir/region.h"
#include "ir/rewrite.h"
#include "ir/sizes.h"

Graph *graph_create(Context *ctx) {
  static const Origin nowhere = {"", "", .keep_fp32 = false};
  Graph *graph = NEW(ctx, Graph);
  *graph = (Graph){.ctx = ctx,
                   .samples = {SAMPLE_SMALL, SAMPLE_MIDDLE, SAMPLE_LARGEST},
                   .sample = SAMPLE_MIDDLE,
                   .origin = &nowhere};
  return graph;
}

Tensors graph_results(const Graph *graph) {
  Tensors results = {0};
  for (int i = 0; i < graph->counts.count; i++) PUSH(graph->ctx, results, graph->counts.at[i].value);
  for (int i = 0; i < graph->outputs.count; i++) PUSH(graph->ctx, results, graph->outputs.at[i].tensor);
  for (int i = 0; i < graph->states.count; i++)
    if (graph->states.at[i].written) PUSH(graph->ctx, results, graph->states.at[i].written);
  return results;
}

void graph_output(Graph *graph, const char *name, Tensor *tensor) {
  PUSH(graph->ctx, graph->outputs, (Port){name, tensor});
}

static void check_shape(Context *ctx, const Shape *shape) {
  Shape spanned = *shape; /* an empty tensor's other axes still make strides */
  for (int i = 0; i < shape->rank; i++) {
    if (shape->dim[i] < 0) fail(ctx, "the shape %s has a negative extent", shape_string(ctx, shape));
    CHECK(ctx, !shape->size[i] || shape->dim[i] == size_bound(shape->size[i]));
    if (shape->size[i] && shape->size[i]->has_turn) fail(ctx, "a shape changes from one turn of the loop to the next");
    spanned.dim[i] = max_i64(shape->dim[i], 1);
  }
  if (shape_elements(&spanned) > MAX_ELEMENTS)
    fail(ctx, "the shape %s has more than 2^40 elements", shape_string(ctx, shape));
}

static Region *region_of_turns(Expr e, Region *region) {
  Exprs nodes = e->has_turn ? ex_nodes(e) : (Exprs){0};
  for (int i = 0; i < nodes.count; i++)
    if (nodes.at[i]->op == OP_TURN) region = inner_region(region, nodes.at[i]->region);
  return region;
}

static void enter_branches(Tensor *t) {
  Region *region = t->graph->region;
  while (region && !region->is_branch) region = region->outer;
  t->region = inner_region(t->region, region);
  t->branch = t->origin->branch;
}

static Tensor *add_tensor(Graph *graph, Tensor definition) {
  check_shape(graph->ctx, &definition.shape);
  check_shape(graph->ctx, &definition.inner);
  Tensor *t = NEW(graph->ctx, Tensor);
  *t = definition;
  t->graph = graph;
  t->id = graph->tensors.count;
  t->origin = graph->origin;
  t->reads_input = t->kind == TENSOR_INPUT;
  t->constant = !t->reads_input && !shape_is_ranged(&t->shape) && !shape_is_ranged(&t->inner);
  Expr *places[TENSOR_EXPRS];
  for (int i = 0, count = tensor_exprs(t, places); i < count; i++) {
    t->constant &= !(*places[i])->ranged;
    t->region = region_of_turns(*places[i], t->region);
  }
  Exprs loads = tensor_loads(t);
  for (int i = 0; i < loads.count; i++) {
    t->constant &= loads.at[i]->tensor->constant;
    t->reads_input |= loads.at[i]->tensor->reads_input;
    t->region = inner_region(t->region, loads.at[i]->tensor->region);
  }
  if (!t->constant && t->kind != TENSOR_INPUT) enter_branches(t);
  PUSH(graph->ctx, graph->tensors, t);
  return t;
}

Tensor *tensor_input(Graph *graph, const char *name, Type type, Shape shape) {
  Tensor *t = add_tensor(graph, (Tensor){.kind = TENSOR_INPUT, .type = type, .shape = shape, .name = name});
  PUSH(graph->ctx, graph->inputs, (Port){name, t});
  return t;
}

Tensor *graph_random_key(Graph *graph) {
  static const int32_t first_key[2] = {0};
  Tensor key = {.kind = TENSOR_INPUT, .type = TYPE_I32, .shape = SHAPE(2), .name = "random key", .data = first_key};
  if (!graph->random_key) graph->random_key = add_tensor(graph, key);
  return graph->random_key;
}

Tensor *tensor_data(Graph *graph, Type type, Shape shape, const void *data) {
  return add_tensor(graph, (Tensor){.kind = TENSOR_DATA, .type = type, .shape = shape, .data = data});
}

Tensor *tensor_in_store(Graph *graph, TensorKind kind, Type type, Shape shape) {
  Tensor *t = add_tensor(graph, (Tensor){.kind = kind, .type = type, .shape = shape});
  t->sources = NEW(graph->ctx, Tensors);
  t->constant = false;
  t->reads_input = true;
  return t;
}

Tensor *tensor_memory(Graph *graph, Type type, int64_t elements) {
  return add_tensor(graph, (Tensor){.kind = TENSOR_MEMORY, .type = type, .shape = SHAPE(elements)});
}

static Tensor *add_with_body(TensorKind kind, Type type, Shape shape, Shape inner, Op combine, Expr body) {
  CHECK(body->graph->ctx, body->type == value_type(type) && type != TYPE_INDEX);
  return add_tensor(
      body->graph,
      (Tensor){.kind = kind, .type = type, .shape = shape, .inner = inner, .combine = combine, .body = body});
}

Tensor *tensor_map(Type type, Shape shape, Expr body) {
  return add_with_body(TENSOR_MAP, type, shape, (Shape){0}, OP_CONST, body);
}

Tensor *tensor_reduce(Type type, Shape shape, Shape inner, Op combine, Expr body) {
  int64_t count = shape_elements(&inner);
  if (count <= 1) return tensor_map(type, shape, count ? body : ex_identity(body->graph, combine, type));
  return add_with_body(TENSOR_REDUCE, type, shape, inner, combine, body);
}

Tensor *tensor_contract(Type type, Shape shape, Shape inner, Expr lhs, Expr rhs) {
  if (!shape_elements(&inner)) return tensor_map(type, shape, ex_number(lhs->graph, type, 0));
  return add_tensor(lhs->graph, (Tensor){.kind = TENSOR_CONTRACT,
                                         .type = type,
                                         .shape = shape,
                                         .inner = inner,
                                         .combine = OP_ADD,
                                         .lhs = lhs,
                                         .rhs = rhs});
}

Tensor *tensor_scan(Type type, Shape shape, Op combine, Expr body) {
  return add_with_body(TENSOR_SCAN, type, shape, (Shape){0}, combine, body);
}

/* `inner` keeps the length of a row before it is cut; its variable is the last axis's. */
Tensor *tensor_sort(Shape from, Expr keep, bool largest_first, Expr body) {
  Tensor sort = {.kind = TENSOR_SORT, .type = TYPE_I64, .shape = from, .body = body};
  sort.descending = largest_first;
  shape_append_axis(body->graph->ctx, &sort.inner, &from, from.rank - 1);
  shape_set_size(&sort.shape, from.rank - 1, keep);
  return add_tensor(body->graph, sort);
}

Tensor *tensor_scatter(Tensor *base, Shape over, int serial, Op combine, Expr target, Expr update) {
  CHECK(base->graph->ctx, update->type == value_type(base->type) && target->type == TYPE_INDEX);
  Tensor scatter = {.kind = TENSOR_SCATTER,
                    .type = base->type,
                    .shape = base->shape,
                    .inner = over,
                    .combine = combine,
                    .serial = serial,
                    .target = target,
                    .body = update};
  scatter.base = ex_load(base, tensor_coords(base));
  return add_tensor(base->graph, scatter);
}

Tensor *tensor_suppress(Shape shape, Expr conflict, Expr candidates, Expr most_kept) {
  Tensor t = {.kind = TENSOR_SUPPRESS, .type = TYPE_BOOL, .shape = shape, .body = conflict};
  t.candidates = candidates;
  t.most_kept = most_kept;
  shape_append_axis(conflict->graph->ctx, &t.inner, &shape, shape.rank - 1);
  return add_tensor(conflict->graph, t);
}

Tensor *attention_spelled_out(const Tensor *attention) {
  Graph *graph = attention->graph;
  Type type = value_type(attention->type);
  Shape rows = attention->shape, keys = SHAPE(attention->inner.dim[0]);
  Slots vars = attention->query->vars | attention->key->vars | attention->body->vars;
  for (int i = 0; i < rows.rank; i++)
    if (!has_slot(vars, i)) rows.dim[i] = 1;
  Shape pairs = rows;
  shape_append(graph->ctx, &pairs, keys.dim[0]);
  Coords row = coords_of(graph, &rows, 0), pair = coords_of(graph, &pairs, 0);

  Expr dot =
      ex_load(tensor_contract(type, pairs, SHAPE(attention->inner.dim[1]), attention->query, attention->key), pair);
  Expr score = ex_load(tensor_map(type, pairs, ex_bind(attention->body, SLOT_DOT, dot)), pair);
  Expr most = ex_load(tensor_reduce(type, rows, keys, OP_MAX, score), row);
  Expr weight = ex_load(tensor_map(type, pairs, ex_unary(OP_EXP, ex_sub(score, most))), pair);
  Expr share = ex_div(weight, ex_load(tensor_reduce(type, rows, keys, OP_ADD, weight), row));
  if (attention->nan_is_0) share = ex_select(ex_ne(share, share), ex_like(share, 0), share);
  share = ex_load(tensor_map(type, pairs, share), pair);
  return tensor_contract(attention->type, attention->shape, keys, share, attention->values);
}

void become_map(Tensor *t, Expr body) {
  t->kind = TENSOR_MAP;
  t->inner = (Shape){0};
  t->combine = OP_CONST;
  t->body = body;
  t->lhs = t->rhs = t->values = NULL;
}

Expr concatenation(const Shape *shape, Tensor *const *parts, int count, int axis) {
  Coords at = coords_of(parts[0]->graph, shape, 0);
  Expr body = NULL, along = at.at[axis];
  Expr end = shape_size(along->graph, shape, axis);
  for (int i = count - 1; i >= 0; i--) {
    Expr start = ex_sub(end, shape_size(along->graph, &parts[i]->shape, axis));
    if (start == end) continue;
    Expr from = ex_le(start, along), inside = ex_and(from, ex_lt(along, end));
    at.at[axis] = ex_sub(along, start);
    Expr part = ex_load_if(inside, parts[i], at);
    body = body ? ex_select(ex_lt(along, end), part, body) : part;
    end = start;
  }
  return body;
}
