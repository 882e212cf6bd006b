/* If. Where the compiler knows the condition, only that branch is lowered. Otherwise both are, and each result chooses
 * between two tensors:
 *
 *   - A condition that holds for a whole run is a size, and the steps of the other Branch have no tiles.
 *   - One that changes within a loop is the limit of a region with a single turn, for each branch. */
#include "ops/branch.h"

#include "ir/print.h"
#include "ir/region.h"
#include "ir/rewrite.h"
#include "ops/attempt.h"
#include "ops/counted.h"
#include "ops/sequence.h"
#include "ops/shape_values.h"
#include "ops/subgraph.h"

static const OnnxGraph *branch_named(const Node *n, const char *name) {
  const OnnxAttr *attr = attr_find(n, name, ONNX_ATTR_GRAPH);
  REQUIRE(n, attr, "attribute '%s' is missing", name);
  REQUIRE(n, !attr->graph->inputs.count && attr->graph->outputs.count == n->outputs,
          "'%s' must have no inputs, and as many outputs as the node", name);
  return attr->graph;
}

/* ---- Lowering one branch ---- */

/* The node's own origin, for what it does within one branch. */
static const Origin *within_branch(const Node *n, Expr condition) {
  Origin *inside = NEW(n->ctx, Origin);
  *inside = *n->graph->origin;
  const Branch *outer = inside->branch;
  inside->branch = KEEP(n->ctx, Branch, outer, outer ? ex_and(outer->taken, condition) : condition);
  return inside;
}

typedef struct {
  Node call;
  const OnnxGraph *body;
  const Origin *inside;
} BranchCall;

static void call_branch(Context *ctx, void *user) {
  (void)ctx;
  BranchCall *branch = user;
  Graph *graph = branch->call.graph;
  const Origin *own = graph->origin;
  graph->origin = branch->inside;
  lower_subgraph(&branch->call, branch->body);
  graph->origin = own;
}

static const char *advice_on_condition(const Node *n) {
  Tensor *condition = n->in[0];
  if (!condition->reads_input) return advice_on_range(ranged_source(condition));
  return format(n->ctx, "the condition follows from %s", advice_on_input(condition));
}

static Tensor **lower_branch(const Node *n, const OnnxGraph *body, const Origin *inside) {
  BranchCall branch = {body_call(n, body), body, inside};
  const char *failure = attempt(n, call_branch, &branch);
  if (failure)
    fail_again(n, format(n->ctx, "%s\nThat is in a branch of node '%s' (If), where both are compiled; %s", failure,
                         inside->node, advice_on_condition(n)));
  return branch.call.out;
}

static Tensor **lower_branch_in_loop(const Node *n, const OnnxGraph *body, Expr condition) {
  Expr first = ex_index(n->graph, 0);
  Region *region = begin_region(n->graph, ex_index(n->graph, 1));
  limit_turns(region, ex_select(condition, region->turns, first));
  region->is_branch = true;
  Node call = body_call(n, body);
  lower_subgraph(&call, body);
  for (int i = 0; i < n->outputs; i++) call.out[i] = stack_rows(region, tensor_result(&call, i), first);
  end_region(region);
  for (int i = 0; i < n->outputs; i++) call.out[i] = row_of(call.out[i], first);
  return call.out;
}

/* ---- Choosing between results ---- */

/* Arithmetic on shapes stays a formula, so that later nodes can still take it for sizes. */
static Expr element_if(Expr taken, Tensor *t, const Shape *shape) {
  Expr load = ex_load(t, coords_over(t->graph, *shape));
  if (!shape_equal(&t->shape, shape) || t->reads_input) return ex_guarded(taken, load, ex_like(load, 0));
  if (t->constant) return load;
  return t->kind == TENSOR_MAP && !t->body->loads ? ex_inline(load) : ex_guarded(taken, load, ex_like(load, 0));
}

static _Noreturn void refuse_results(const Node *n, int output, const char *then, const char *otherwise) {
  const char *advice = n->in[0]->region ? "they must be alike within a loop" : advice_on_condition(n);
  fail(n->ctx, "output %d is %s in one branch, and %s in the other; %s", output + 1, then, otherwise, advice);
}

static const char *value_in_words(const Node *n, const Tensor *t) {
  const Sequence *sequence = sequence_behind(n->scope, t);
  if (!sequence) return format(n->ctx, "%s%s", type_name(t->type), shape_text(n->graph, t->shape));
  if (sequence->is_none) return sequence_kind(sequence);
  return format(n->ctx, "a sequence of %s of type %s", expr_string(sequence_length(n, sequence)), type_name(t->type));
}

Tensor *chosen_tensor(Expr condition, Tensor *then, Tensor *otherwise) {
  if (then->type != otherwise->type || rank_of(then) != rank_of(otherwise)) return NULL;
  bool varies = !condition->is_size || condition->has_turn;
  Shape shape = then->shape;
  for (int i = 0; i < shape.rank; i++) {
    Expr a = size_of(then, i), b = size_of(otherwise, i),
         size = varies ? common_size(a, b) : ex_select(condition, a, b);
    if (!size) return NULL;
    shape_set_size(&shape, i, size);
  }
  Expr element =
      ex_select(condition, element_if(condition, then, &shape), element_if(ex_not(condition), otherwise, &shape));
  return tensor_map(then->type, shape, element);
}

/* These two return NULL as that does. */
static Tensor *chosen_sequence(const Node *n, Expr condition, const Sequence *then, const Sequence *otherwise) {
  if (then->is_none != otherwise->is_none || then->type != otherwise->type) return NULL;
  Sequence chosen = {then->type, .is_none = then->is_none};
  if (then->stack && otherwise->stack) {
    chosen.stack = chosen_tensor(condition, then->stack, otherwise->stack);
    return chosen.stack ? sequence_handle(n, chosen) : NULL;
  }
  if (sequence_length(n, then) != sequence_length(n, otherwise)) return NULL;
  Tensors a = sequence_items(n, then), b = sequence_items(n, otherwise);
  for (int i = 0; i < a.count; i++) {
    Tensor *item = chosen_tensor(condition, a.at[i], b.at[i]);
    if (!item) return NULL;
    PUSH(n->ctx, chosen.items, item);
  }
  return sequence_handle(n, chosen);
}

static Tensor *chosen_value(const Node *n, Expr condition, Tensor *then, Tensor *otherwise) {
  if (then == otherwise) return then;
  const Sequence *a = sequence_behind(n->scope, then), *b = sequence_behind(n->scope, otherwise);
  if (a || b) return a && b ? chosen_sequence(n, condition, a, b) : NULL;
  int narrow = narrow_type(n->narrow, then);
  Tensor *chosen = narrow == narrow_type(n->narrow, otherwise) ? chosen_tensor(condition, then, otherwise) : NULL;
  return chosen && narrow ? mark_narrow(n->narrow, chosen, narrow) : chosen;
}

void lower_if(Node *n) {
  const OnnxGraph *then = branch_named(n, "then_branch"), *otherwise = branch_named(n, "else_branch");
  Expr value = value_operand(n, n->in[0], "the condition");
  bool varies = n->in[0]->region && !ex_is_const(value);
  if (!varies) value = counted_within(n, value, ex_index(n->graph, 1));
  Expr condition = ex_lt(ex_index(n->graph, 0), value);
  if (ex_is_const(condition)) {
    lower_subgraph(n, condition->value.i ? then : otherwise);
    return;
  }

  const Origin *first = within_branch(n, condition), *second = within_branch(n, ex_not(condition));
  Tensor **a = varies ? lower_branch_in_loop(n, then, condition) : lower_branch(n, then, first);
  Tensor **b = varies ? lower_branch_in_loop(n, otherwise, ex_not(condition)) : lower_branch(n, otherwise, second);
  for (int i = 0; i < n->outputs; i++) {
    REQUIRE(n, a[i] && b[i], "a branch has no output %d", i + 1);
    n->out[i] = chosen_value(n, condition, a[i], b[i]);
    if (!n->out[i]) refuse_results(n, i, value_in_words(n, a[i]), value_in_words(n, b[i]));
    if (!varies && a[i] != b[i]) n->out[i]->choice = KEEP(n->ctx, Choice, condition, {a[i], b[i]}, {first, second});
  }
}
