#include "ir/eval.h"

#include "base/text.h"
#include "ir/eval_copy.h"
#include "ir/eval_gemm.h"
#include "ir/order.h"
#include "ir/region.h"
#include "ir/rewrite.h"
#include "ir/scalar.h"
#include "ir/sweep.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { KEPT_BYTES = 4096 }; /* constants this small are computed only once */

/* A tensor that lies in its file may start at any byte. */
#define UNALIGNED(type) (((const struct __attribute__((packed)) { type value; } *)data)[position].value)

Scalar element_get(Type type, const void *data, int64_t position) {
  switch (type) {
  case TYPE_BOOL: return (Scalar){.i = ((const uint8_t *)data)[position] != 0};
  case TYPE_U8: return (Scalar){.i = ((const uint8_t *)data)[position]};
  case TYPE_I8: return scalar_fit(type, (Scalar){.i = ((const uint8_t *)data)[position]});
  case TYPE_U16: return (Scalar){.i = UNALIGNED(uint16_t)};
  case TYPE_I16: return (Scalar){.i = UNALIGNED(int16_t)};
  case TYPE_U32: return (Scalar){.i = UNALIGNED(uint32_t)};
  case TYPE_I32: return (Scalar){.i = UNALIGNED(int32_t)};
  case TYPE_F16: return (Scalar){.f = half_to_float(UNALIGNED(uint16_t))};
  case TYPE_F32: return (Scalar){.f = UNALIGNED(float)};
  case TYPE_F64: return (Scalar){.f = UNALIGNED(double)};
  default: return (Scalar){.i = UNALIGNED(int64_t)};
  }
}

void element_set(Type type, void *data, int64_t position, Scalar value) {
  switch (type) {
  case TYPE_BOOL:
  case TYPE_U8:
  case TYPE_I8: ((uint8_t *)data)[position] = (uint8_t)value.i; break;
  case TYPE_U16:
  case TYPE_I16: ((uint16_t *)data)[position] = (uint16_t)value.i; break;
  case TYPE_U32:
  case TYPE_I32: ((uint32_t *)data)[position] = (uint32_t)value.i; break;
  case TYPE_F16: ((uint16_t *)data)[position] = half_from_float((float)value.f); break;
  case TYPE_F32: ((float *)data)[position] = (float)value.f; break;
  case TYPE_F64: ((double *)data)[position] = value.f; break;
  default: ((int64_t *)data)[position] = value.i;
  }
}

/* Where a sweep's (position, value) pairs go. */
typedef struct {
  Type type;
  Op combine;
  void *data;
  int64_t elements;
} Sink;

static void deposit(void *user, const Row rows[SWEEP_ROOTS], int count) {
  const Sink *sink = user;
  for (int i = 0; i < count; i++) {
    int64_t position = rows[0].at[i * rows[0].step].i;
    Scalar value = rows[1].at[i * rows[1].step];
    if (position < 0 || position >= sink->elements) continue;
    if (sink->combine == OP_ADD && sink->type == TYPE_F64) {
      ((double *)sink->data)[position] += value.f;
      continue;
    }
    if (sink->combine != COMBINE_REPLACE)
      value = scalar_apply(sink->combine, value_type(sink->type), element_get(sink->type, sink->data, position), value);
    element_set(sink->type, sink->data, position, value);
  }
}

/* Over `shape` and then `inner`. Without a position, each value goes to its own place in `shape`. */
static void fill(const Map *data, Sink sink, const Shape *shape, const Shape *inner, Expr position, Expr value) {
  Graph *graph = value->graph;
  Sweep s = {.in_order = position != NULL, .data = data, .visit = deposit, .user = &sink};
  for (int i = 0; i < shape->rank; i++) s.extent[s.rank++] = shape->dim[i];
  for (int i = 0; inner && i < inner->rank; i++) s.extent[s.rank++] = inner->dim[i];
  s.roots[0] = position ? position : coords_flatten(graph, coords_of(graph, shape, 0), shape);
  s.roots[1] = value;
  sweep(&s);
}

/* Floats are combined in double, which makes this the better side of any comparison. */
static Sink double_sink(const Tensor *t, Type type, int64_t elements) {
  Type held = type_is_float(type) ? TYPE_F64 : type;
  return (Sink){held, COMBINE_REPLACE, allocate_block(t->graph->ctx, elements * type_size(held)), elements};
}

static void compute_reduction(const Tensor *t, const Map *data, void *out) {
  Type type = value_type(t->type);
  Expr body = t->kind == TENSOR_REDUCE ? t->body : ex_mul(ex_cast(t->lhs, type), ex_cast(t->rhs, type));
  Sink sums = double_sink(t, type, tensor_elements(t));
  fill(data, sums, &t->shape, NULL, NULL, ex_identity(t->graph, t->combine, type));
  sums.combine = t->combine;
  fill(data, sums, &t->shape, &t->inner, NULL, body);
  for (int64_t i = 0; i < sums.elements; i++) element_set(t->type, out, i, element_get(sums.type, sums.data, i));
  release_block(t->graph->ctx, sums.data);
}

static void compute_scan(const Tensor *t, const Map *data, void *out) {
  Sink items = double_sink(t, t->type, tensor_elements(t));
  fill(data, items, &t->shape, NULL, NULL, t->body);
  int64_t length = t->shape.rank ? t->shape.dim[t->shape.rank - 1] : 1;
  Scalar total = {0};
  for (int64_t i = 0; i < items.elements; i++) {
    Scalar item = element_get(items.type, items.data, i);
    total = i % length ? scalar_apply(t->combine, items.type, total, item) : item;
    element_set(t->type, out, i, total);
  }
  release_block(t->graph->ctx, items.data);
}

typedef struct {
  uint64_t key;
  int64_t position;
} Ranked;

/* An unsigned number in the value's order, with NaN last. */
static uint64_t sort_key(Type type, Scalar x) {
  const uint64_t sign = (uint64_t)1 << 63;
  if (!type_is_float(type)) return type_is_signed(type) ? (uint64_t)x.i ^ sign : (uint64_t)x.i;
  if (isnan(x.f)) return UINT64_MAX;
  return x.f < 0 ? ~(uint64_t)x.i : (uint64_t)x.i | sign;
}

static int compare_ranked(const void *left, const void *right) {
  const Ranked *a = left, *b = right;
  return a->key != b->key ? (a->key < b->key ? -1 : 1) : a->position < b->position ? -1 : 1;
}

static void compute_sort(const Tensor *t, const Map *data, int64_t *out) {
  Shape from = t->shape;
  int64_t keep = from.dim[from.rank - 1], length = from.dim[from.rank - 1] = t->inner.dim[0];
  Sink items = double_sink(t, t->body->type, shape_elements(&from));
  fill(data, items, &from, NULL, NULL, t->body);
  Ranked *row = allocate_block(t->graph->ctx, length * (int64_t)sizeof *row);
  for (int64_t start = 0; start < items.elements; start += length) {
    for (int64_t i = 0; i < length; i++) {
      uint64_t key = sort_key(items.type, element_get(items.type, items.data, start + i));
      row[i] = (Ranked){t->descending ? ~key : key, i};
    }
    qsort(row, (size_t)length, sizeof *row, compare_ranked);
    for (int64_t i = 0; i < keep; i++) *out++ = row[i].position;
  }
  release_block(t->graph->ctx, row);
  release_block(t->graph->ctx, items.data);
}

/* Pairs come in order, so the fate of each earlier element is known. */
typedef struct {
  uint8_t *kept;
  int64_t length;
} Suppression;

static void drop_conflicting(void *user, const Row rows[SWEEP_ROOTS], int count) {
  const Suppression *s = user;
  for (int i = 0; i < count; i++) {
    if (!rows[1].at[i * rows[1].step].i) continue;
    int64_t pair = rows[0].at[i * rows[0].step].i, own = pair / s->length;
    int64_t other = own - own % s->length + pair % s->length;
    if (other < own && s->kept[other]) s->kept[own] = false;
  }
}

static void compute_suppression(const Tensor *t, const Map *data, uint8_t *kept) {
  Graph *graph = t->graph;
  Shape rows = t->shape, pairs = t->shape;
  int64_t length = t->shape.dim[--rows.rank];
  Expr is_candidate = ex_lt(tensor_coords(t).at[rows.rank], t->candidates);
  fill(data, (Sink){TYPE_BOOL, COMBINE_REPLACE, kept, tensor_elements(t)}, &t->shape, NULL, NULL, is_candidate);

  shape_append(graph->ctx, &pairs, length);
  Sweep s = {pairs.rank, .in_order = true, .data = data, .visit = drop_conflicting,
             .user = &(Suppression){kept, length}};
  memcpy(s.extent, pairs.dim, sizeof pairs.dim);
  s.roots[0] = coords_flatten(graph, coords_of(graph, &pairs, 0), &pairs);
  s.roots[1] = t->body;
  sweep(&s);

  Sink room = double_sink(t, TYPE_I64, shape_elements(&rows));
  fill(data, room, &rows, NULL, NULL, ex_cast(t->most_kept, TYPE_I64));
  for (int64_t i = 0; i < tensor_elements(t); i++) kept[i] = kept[i] && ((int64_t *)room.data)[i / length]-- > 0;
  release_block(graph->ctx, room.data);
}

static void check_limits(const Tensor *t) {
  Context *ctx = t->graph->ctx;
  bool nested = t->kind == TENSOR_REDUCE || t->kind == TENSOR_CONTRACT || t->kind == TENSOR_SUPPRESS;
  double work = (double)shape_elements(&t->inner) * (nested || t->kind == TENSOR_SORT ? (double)tensor_elements(t) : 1);
  if (t->kind == TENSOR_INPUT) fail(ctx, "the value of input '%s' is needed at compile time", t->name);
  CHECK(ctx, !shape_is_ranged(&t->shape) && !shape_is_ranged(&t->inner));
  if (tensor_bytes(t) > MAX_FOLDED_BYTES)
    fail(ctx, "node '%s' would make a constant of %lld bytes; the limit is %lld", t->origin->node,
         (long long)tensor_bytes(t), (long long)MAX_FOLDED_BYTES);
  if (work > (double)MAX_FOLDED_WORK)
    fail(ctx, "node '%s' would take %.3g steps at compile time; the limit is %lld", t->origin->node, work,
         (long long)MAX_FOLDED_WORK);
}

static void *evaluate_with(Tensor *root, const Map *known);

static void *compute(Tensor *t, const Map *data) {
  if (t->kind == TENSOR_ATTENTION) return evaluate_with(attention_spelled_out(t), data);
  Sink out = {t->type, COMBINE_REPLACE, allocate_block(t->graph->ctx, tensor_bytes(t)), tensor_elements(t)};
  if (!out.elements || evaluate_as_gemm(t, data, out.data) || evaluate_as_copy(t, data, out.data)) return out.data;
  switch (t->kind) {
  case TENSOR_MAP: fill(data, out, &t->shape, NULL, NULL, t->body); break;
  case TENSOR_SCAN: compute_scan(t, data, out.data); break;
  case TENSOR_SORT: compute_sort(t, data, out.data); break;
  case TENSOR_SUPPRESS: compute_suppression(t, data, out.data); break;
  case TENSOR_SCATTER:
    fill(data, out, &t->shape, NULL, NULL, t->base);
    out.combine = t->combine;
    fill(data, out, &t->inner, NULL, t->target, t->body);
    break;
  default: compute_reduction(t, data, out.data);
  }
  return out.data;
}

static bool has_data(const void *known, const Tensor *t) { return t->data || map_get(known, t); }

/* ---- Many tensors ---- */

typedef struct {
  Context *ctx;
  Tensors order;
  Exprs *loads; /* by place in that */
  const Map *known;
  Map data;        /* from a tensor to its elements */
  Map owned;       /* those of them that are still to be released */
  Map last_reader; /* in its own region; itself where a loop within that reads it later */
  TensorVisitor visit;
  void *user;
} Evaluation;

static void release_elements(Evaluation *e, const Tensor *t) {
  void *block = map_get(&e->owned, t);
  if (!block) return;
  release_block(e->ctx, block);
  map_put(e->ctx, &e->owned, t, NULL);
}

static void own_elements(Evaluation *e, const Tensor *t, void *block) {
  map_put(e->ctx, &e->data, t, block);
  map_put(e->ctx, &e->owned, t, block);
}

static char *store_elements(Evaluation *e, const Tensor *store) {
  if (!map_get(&e->owned, store)) own_elements(e, store, allocate_block(e->ctx, tensor_bytes(store)));
  return map_get(&e->owned, store);
}

static void write_part(Evaluation *e, const Tensor *part) {
  const Tensor *store = part->home.whole;
  Coords at = tensor_coords(part);
  at.at[0] = part->home.place;
  Sink sink = {store->type, COMBINE_REPLACE, store_elements(e, store), tensor_elements(store)};
  fill(&e->data, sink, &part->shape, NULL, coords_flatten(part->graph, at, &store->shape), part->body);
}

static void compute_in_order(Evaluation *e, int place) {
  Tensor *t = e->order.at[place];
  if (is_store_part(t))
    write_part(e, t);
  else if (t->sources)
    map_put(e->ctx, &e->data, t, store_elements(e, t->home.whole ? t->home.whole : t));
  else
    own_elements(e, t, compute(t, &e->data));

  void *block = map_get(&e->data, t);
  bool is_read = map_get(&e->last_reader, t) != NULL;
  if (e->visit && block) e->visit(e->user, t, block);
  if (e->visit && !is_read) release_elements(e, t);
  if (is_read && t->constant && tensor_bytes(t) <= KEPT_BYTES) {
    t->data = block;
    map_put(e->ctx, &e->owned, t, NULL);
  }
  for (int i = 0; i < e->loads[place].count; i++) {
    const Tensor *operand = e->loads[place].at[i]->tensor;
    if (map_get(&e->last_reader, operand) == t) release_elements(e, operand);
  }
}

/* A turn that a carried limit stops passes that limit on. */
static bool is_past_limit(Evaluation *e, const Region *region) {
  if (!region->limit) return false;
  int32_t *rows = (int32_t *)store_elements(e, region->limit),
          limit = rows[region->carries_limit ? region->now % 2 : 0];
  if (region->now < limit) return false;
  if (region->carries_limit) rows[0] = rows[1] = limit;
  return true;
}

static void compute_range(Evaluation *e, const Region *region, int first, int end);

static void run_region(Evaluation *e, Region *region, int first, int end) {
  CHECK(e->ctx, ex_is_const(region->turns));
  for (region->now = 0; region->now < region->turns->lo && !is_past_limit(e, region); region->now++) {
    compute_range(e, region, first, end);
    for (int i = first; i < end; i++) release_elements(e, e->order.at[i]);
  }
}

static void compute_range(Evaluation *e, const Region *region, int first, int end) {
  for (int place = first; place < end;) {
    Region *nested = region_below(region, e->order.at[place]->region);
    int start = place++;
    while (nested && place < end && region_encloses(nested, e->order.at[place]->region)) place++;
    if (nested)
      run_region(e, nested, start, place);
    else if (!has_data(e->known, e->order.at[start]))
      compute_in_order(e, start);
  }
}

/* A tensor in a region can only be computed with all that the region's turns need. */
static Tensors evaluation_order(const Tensors *wanted, const Map *known) {
  Graph *graph = wanted->at[0]->graph;
  Tensors roots = {0};
  for (int i = 0; i < wanted->count; i++) {
    PUSH(graph->ctx, roots, wanted->at[i]);
    for (const Region *region = wanted->at[i]->region; region; region = region->outer)
      for (int k = 0; k < region->essential.count; k++) PUSH(graph->ctx, roots, region->essential.at[k]);
  }
  Tensors order = tensors_needed(graph, roots.at, roots.count, has_data, known);
  bool has_regions = false;
  for (int i = 0; i < order.count; i++) has_regions |= order.at[i]->region != NULL;
  if (has_regions) sort_by_depth(&order);
  return order;
}

/* Returns the last root's elements, unless there is a visitor, which is then the only one to see them. */
static void *evaluate_roots(const Tensors *roots, const Map *known, TensorVisitor visit, void *user) {
  Context *ctx = roots->at[0]->graph->ctx;
  Evaluation e = {ctx, evaluation_order(roots, known), .known = known, .visit = visit, .user = user};
  e.loads = NEW_ARRAY(ctx, Exprs, e.order.count);
  for (int i = 0; i < e.order.count; i++) {
    Tensor *t = e.order.at[i];
    if (has_data(known, t)) {
      map_put(ctx, &e.data, t, t->data ? t->data : map_get(known, t));
      continue;
    }
    check_limits(t);
    e.loads[i] = tensor_loads(t);
    for (int j = 0; j < e.loads[i].count; j++) {
      const Tensor *operand = e.loads[i].at[j]->tensor;
      map_put(ctx, &e.last_reader, operand, operand->region == t->region ? t : operand);
    }
  }
  compute_range(&e, NULL, 0, e.order.count);

  const Tensor *root = visit ? NULL : roots->at[roots->count - 1];
  void *block = root ? map_get(&e.owned, root) : NULL;
  for (int i = 0; i < e.order.count; i++)
    if (e.order.at[i] != root) release_elements(&e, e.order.at[i]);
  map_release(ctx, &e.data);
  map_release(ctx, &e.owned);
  map_release(ctx, &e.last_reader);
  return block;
}

static void *evaluate_with(Tensor *root, const Map *known) {
  return evaluate_roots(&(Tensors){.at = &root, .count = 1}, known, NULL, NULL);
}

void evaluate_each(const Tensors *roots, TensorVisitor visit, void *user) {
  if (roots->count) (void)evaluate_roots(roots, &(Map){0}, visit, user);
}

void *evaluate_block(Tensor *t) {
  if (!t->data) return evaluate_with(t, &(Map){0});
  return memcpy(allocate_block(t->graph->ctx, tensor_bytes(t)), t->data, (size_t)tensor_bytes(t));
}

const void *evaluate(Tensor *t) {
  if (!t->data) t->data = evaluate_block(t);
  return t->data;
}
