#include "ops/counted.h"

#include <math.h>

#include "ir/counts.h"
#include "ir/eval.h"
#include "ir/interval.h"
#include "ir/region.h"
#include "ir/rewrite.h"
#include "ops/shape_values.h"
#include "ops/walk.h"

/* A bound that arithmetic gives past this is only that of a type, and no memory should be set aside for it. */
enum { MOST_DERIVED_BOUND = 1 << 24 };

/* ---- Values ---- */

static Expr value_element(const Node *n, Tensor *t, const char *role, int64_t position) {
  if (!t->constant) return element_as_index(t, position);
  if (type_is_float(t->type)) return ex_index(n->graph, constant_int(n, t, role));
  return ex_index(n->graph, element_get(t->type, evaluate(t), position).i);
}

Expr value_operand(const Node *n, Tensor *t, const char *role) {
  expect_scalar(n, t, role);
  return value_element(n, t, role, 0);
}

Sizes value_operands(const Node *n, Tensor *t, const char *role) {
  if (!t) return (Sizes){0};
  expect_list(n, t, role);
  int count = rank_of(t) ? (int)dim_of(t, 0) : 1;
  Expr *values = NEW_ARRAY(n->ctx, Expr, count);
  for (int i = 0; i < count; i++) values[i] = value_element(n, t, role, i);
  return (Sizes){values, count};
}

Sizes values_or_attr(const Node *n, int input, const char *name) {
  return n->in[input] ? value_operands(n, n->in[input], name) : sizes_or_attr(n, input, name);
}

/* ---- Bounds ---- */

static int64_t bound_named(const Node *n, const char *node) {
  const LowerOptions *options = n->scope->lowering->options;
  for (int i = 0; i < options->bounds.count; i++)
    if (!strcmp(options->bounds.at[i].node, node)) return options->bounds.at[i].most;
  return -1;
}

/* The lengths of a loop's items share the bound of their sum. */
static const char *bounded_node(const Node *n) {
  const Region *region = n->graph->region;
  return (region && region->takes_counts ? region->origin : n->graph->origin)->node;
}

int64_t own_bound(const Node *n) { return bound_named(n, bounded_node(n)); }
int64_t given_bound(const Node *n) { return own_bound(n) >= 0 ? own_bound(n) : bound_named(n, ""); }

const char *advice_on_input(Tensor *t) {
  while (t->kind != TENSOR_INPUT && !t->sources) {
    Exprs loads = tensor_loads(t);
    while (!loads.at[0]->tensor->reads_input) loads.at++;
    t = loads.at[0]->tensor;
  }
  Context *ctx = t->graph->ctx;
  if (t == t->graph->random_key) return "random numbers";
  if (t->sources) return format(ctx, "what node '%s' (%s) computes in a run", t->origin->node, t->origin->op);
  return format(ctx, "the input '%s'; fix that with --const %s", t->name,
                shell_word(ctx, format(ctx, "%s=VALUE", t->name)));
}

static const char *bound_flag(const Node *n) { return shell_word(n->ctx, format(n->ctx, "%s=N", bounded_node(n))); }

void ask_for_bound(const Node *n, Tensor *value, const char *role) {
  const char *otherwise = value->reads_input ? format(n->ctx, "\nIt follows from %s", advice_on_input(value)) : "";
  fail(n->ctx, "the data decides %s, and no operand bounds it; with N for the most that it may be, add --bound %s%s",
       role, bound_flag(n), otherwise);
}

/* NULL if there is none. A bound for this very node may be less than the operand's. */
static Expr choose_limit(const Node *n, Expr limit, double most) {
  if (!limit && most <= MOST_DERIVED_BOUND) limit = ex_index(n->graph, (int64_t)fmax(most, -MOST_DERIVED_BOUND));
  if (!limit) return given_bound(n) < 0 ? NULL : ex_index(n->graph, given_bound(n));
  int64_t own = own_bound(n);
  if (own >= 0) limit = ix_at_most(limit, own);
  return most < (double)limit->hi ? ix_at_most(limit, (int64_t)fmax(most, -MOST_DERIVED_BOUND)) : limit;
}

/* ---- Counts ---- */

static bool is_computed(const void *user, const Tensor *t) {
  (void)user;
  return t->data || t->constant;
}

/* For the host evaluator. All that is computed on the way is kept, or each count would compute it again. */
static int64_t evaluate_on_samples(const Map *samples, Tensor *value) {
  Tensors order = tensors_needed(value->graph, &value, 1, is_computed, NULL);
  for (int i = 0; i < order.count; i++) {
    Tensor *t = order.at[i];
    if (t->kind == TENSOR_INPUT && !t->data) t->data = map_get_string(samples, t->name);
    if (t->kind == TENSOR_INPUT && !t->data) t->data = allocate_block(t->graph->ctx, tensor_bytes(t)); /* a state */
  }
  for (int i = 0; i < order.count; i++)
    if (!order.at[i]->constant && !order.at[i]->region && !is_store_part(order.at[i])) evaluate(order.at[i]);
  return *(const int64_t *)evaluate(value);
}

void forget_sample_values(Graph *graph) {
  for (int i = 0; i < graph->tensors.count; i++) {
    Tensor *t = graph->tensors.at[i];
    if (t->constant || t->kind == TENSOR_INPUT) continue;
    release_block(graph->ctx, (void *)t->data);
    t->data = NULL;
  }
}

/* So that a length and the same length "or 0 if it is negative" are one count. */
static Expr without_idle_clamp(Expr value) {
  bool raises = value->op == OP_MAX && ex_is_const(value->arg[1]);
  return raises && interval_of(value->arg[0]).lo >= (double)value->arg[1]->lo ? value->arg[0] : value;
}

static Tensor *as_tensor(Expr value) { return tensor_map(TYPE_I64, (Shape){0}, ex_cast(value, TYPE_I64)); }

/* NULL if it is not known yet. */
static Expr known_size(const Node *n, Expr value) {
  if (value->is_size) return value;
  const Graph *graph = n->graph;
  for (const Count *count = graph->counts.at; count != END_OF(graph->counts); count++)
    if (count->value->body == ex_cast(value, TYPE_I64) ||
        count->value->body == count_in_any_run(value, count->leaf->lo))
      return count->leaf;
  Tensor *tensor = as_tensor(value);
  if (tensor->constant) return ex_index(n->graph, *(const int64_t *)evaluate(tensor));
  const Map *samples = n->scope->lowering->options->samples;
  return samples && !tensor->region ? ex_index(n->graph, evaluate_on_samples(samples, tensor)) : NULL;
}

Expr counted_within(const Node *n, Expr value, Expr limit) {
  Expr known = known_size(n, value);
  return known ? known : add_count(value, 0, limit);
}

Expr counted_size(const Node *n, Expr value, int64_t least, Expr limit, const char *role) {
  if (value->is_size) return value;
  value = without_idle_clamp(value);
  Expr known = known_size(n, value);
  if (known && !ex_is_const(known)) return known;
  if (known) {
    int64_t most = max_i64(limit ? limit->hi : MOST_DERIVED_BOUND, given_bound(n));
    REQUIRE(n, known->lo >= least && (known->lo <= most || as_tensor(value)->constant),
            "%s is %" PRId64 ", which is out of range", role, known->lo);
    return known;
  }

  Interval possible = interval_of(value);
  limit = choose_limit(n, limit, possible.hi);
  if (!limit) ask_for_bound(n, as_tensor(value), role);
  REQUIRE(n, limit->hi <= MAX_EXTENT, "%s may reach %" PRId64 ", and the limit is 2^31; add --bound %s", role,
          limit->hi, bound_flag(n));
  if (possible.lo > (double)least) least = (int64_t)fmin(possible.lo, (double)limit->hi);
  REQUIRE(n, least <= limit->hi, "%s must be at least %" PRId64 ", but is never more than %" PRId64, role, least,
          limit->hi);
  return add_count(value, least, limit);
}

Sizes counted_sizes(const Node *n, Sizes values, int64_t least, Expr limit, const char *role) {
  Expr *sizes = NEW_ARRAY(n->ctx, Expr, values.count);
  for (int i = 0; i < values.count; i++) sizes[i] = counted_size(n, values.at[i], least, limit, role);
  return (Sizes){values.at ? sizes : NULL, values.count};
}
