/* All trees are walked at once, a level at a time: each level is a map from a node to its child, by look-ups in one
 * table. A leaf is its own child. So the code grows with the depth alone, and a run takes trees times depth steps. */
#include "ops/forest.h"

#include <inttypes.h>

#include "ir/eval.h"
#include "ir/scalar.h"

enum { DEEPEST_TREE = 1024, MOST_WEIGHTS = 1 << 28, MOST_FEATURES = 1 << (31 - OUTCOME_BITS) };

/* The columns of the table, whose integers are as wide as the threshold, so that a node lies in one cache line. The
 * rule is the feature above a set of outcomes. A leaf has its row of weights in place of a threshold. */
enum { RULE, THRESHOLD, IF_FALSE, IF_TRUE, COLUMNS };

/* The most branches from a node to a leaf. Those that are known are kept plus 1. */
static int height(Context *ctx, const Forest *forest, int *known, int node, int depth) {
  const TreeNode *at = &forest->nodes.at[node];
  if (depth + (known[node] ? known[node] - 1 : 0) > DEEPEST_TREE)
    fail(ctx, "a tree has a loop, or is deeper than the limit of %d", DEEPEST_TREE);
  if (at->is_leaf) return 0;
  if (!known[node]) {
    int below_true = height(ctx, forest, known, at->if_true, depth + 1);
    known[node] = 2 + (int)max_i64(below_true, height(ctx, forest, known, at->if_false, depth + 1));
  }
  return known[node] - 1;
}

static int greatest_depth(Context *ctx, const Forest *forest) {
  int *known = NEW_ARRAY(ctx, int, forest->nodes.count), depth = 0;
  for (int i = 0; i < forest->roots.count; i++)
    depth = (int)max_i64(depth, height(ctx, forest, known, forest->roots.at[i], 0));
  return depth;
}

typedef struct {
  Tensor *table;
  int64_t leaves;
} Nodes;

static Nodes tabulate_nodes(const Forest *forest, const Tensor *x) {
  Context *ctx = x->graph->ctx;
  Type type = x->type == TYPE_F64 ? TYPE_I64 : TYPE_I32;
  void *data = allocate(ctx, (int64_t)forest->nodes.count * COLUMNS, (size_t)type_size(type));
  int64_t leaves = 0, features = min_i64(dim_of(x, 1), MOST_FEATURES);
  for (int64_t i = 0; i < forest->nodes.count; i++) {
    TreeNode node = forest->nodes.at[i];
    if (node.is_leaf) node = (TreeNode){true, .if_true = (int)i, .if_false = (int)i};
    if (node.feature < 0 || node.feature >= features)
      fail(ctx, "a tree reads feature %" PRId64 ", but the input has %" PRId64, node.feature, features);
    element_set(type, data, i * COLUMNS + RULE, (Scalar){.i = node.feature << OUTCOME_BITS | node.true_when});
    element_set(type, data, i * COLUMNS + IF_FALSE, (Scalar){.i = node.if_false});
    element_set(type, data, i * COLUMNS + IF_TRUE, (Scalar){.i = node.if_true});
    if (node.is_leaf)
      element_set(type, data, i * COLUMNS + THRESHOLD, (Scalar){.i = leaves++});
    else
      element_set(x->type, data, i * COLUMNS + THRESHOLD, (Scalar){.f = node.threshold});
  }
  return (Nodes){tensor_data(x->graph, type, SHAPE(forest->nodes.count, COLUMNS), data), leaves};
}

/* [leaves, targets] */
static Tensor *tabulate_votes(const Forest *forest, Nodes nodes, Type type, Op combine) {
  Graph *graph = nodes.table->graph;
  if (forest->targets > MOST_WEIGHTS / max_i64(nodes.leaves, 1))
    fail(graph->ctx, "the leaves times the targets are over the limit of %d", MOST_WEIGHTS);
  void *data = allocate(graph->ctx, nodes.leaves * forest->targets, (size_t)type_size(type));
  Scalar none = ex_identity(graph, combine, type)->value;
  for (int64_t i = 0; i < nodes.leaves * forest->targets; i++) element_set(type, data, i, none);
  for (const Vote *vote = forest->votes.at; vote != END_OF(forest->votes); vote++) {
    if (vote->target < 0 || vote->target >= forest->targets)
      fail(graph->ctx, "a leaf votes for target %" PRId64 ", but there are %" PRId64, vote->target, forest->targets);
    if (!forest->nodes.at[vote->leaf].is_leaf) continue; /* older converters write such votes */
    int64_t row = element_get(nodes.table->type, nodes.table->data, (int64_t)vote->leaf * COLUMNS + THRESHOLD).i;
    int64_t place = row * forest->targets + vote->target;
    element_set(type, data, place,
                scalar_apply(combine, type, element_get(type, data, place), (Scalar){.f = vote->weight}));
  }
  return tensor_data(graph, type, SHAPE(nodes.leaves, forest->targets), data);
}

/* The tables hold only valid places. The clamp lets index algebra see that. */
static Expr place_in(const Tensor *t, int axis, Expr value) {
  return ix_clamp(ex_cast(ex_cast(value, TYPE_I32), TYPE_INDEX), 0, dim_of(t, axis) - 1);
}

static Expr column_of(Tensor *table, Expr node, int column) {
  return ex_load(table, COORDS(place_in(table, 0, node), ex_index(table->graph, column)));
}

static Expr outcome(Expr value, Expr threshold, Expr like) {
  Expr rest = ex_select(ex_lt(threshold, value), ex_like(like, ABOVE), ex_like(like, UNORDERED));
  rest = ex_select(ex_eq(value, threshold), ex_like(like, EQUAL), rest);
  return ex_select(ex_lt(value, threshold), ex_like(like, BELOW), rest);
}

static Expr child_of(Tensor *table, Expr node, Tensor *x, Expr sample) {
  Expr rule = ex_cast(column_of(table, node, RULE), TYPE_I32);
  Expr value = ex_load(x, COORDS(sample, place_in(x, 1, ex_binary(OP_SHR, rule, ex_like(rule, OUTCOME_BITS)))));
  Expr threshold = ex_bitcast(column_of(table, node, THRESHOLD), x->type);
  Expr is_false = ex_equals(ex_and(rule, outcome(value, threshold, rule)), 0);
  Expr column = ex_select(is_false, ex_index(x->graph, IF_FALSE), ex_index(x->graph, IF_TRUE));
  return ex_cast(ex_load(table, COORDS(place_in(table, 0, node), column)), TYPE_I32);
}

/* [trees, samples], so that a tree stays in the cache while the samples pass through it. */
static Tensor *leaves_reached(const Forest *forest, Tensor *table, Tensor *x, int depth) {
  Graph *graph = x->graph;
  Shape shape = shape_with_size(SHAPE(forest->roots.count, 0), 1, size_of(x, 0));
  Coords at = coords_over(graph, shape);
  Expr node = ex_load(tensor_data(graph, TYPE_I32, SHAPE(forest->roots.count), forest->roots.at), COORDS(at.at[0]));
  for (int level = 0; level < depth; level++)
    node = load_each(tensor_map(TYPE_I32, shape, child_of(table, node, x, at.at[1])));
  return filled(TYPE_I32, shape, column_of(table, node, THRESHOLD));
}

Tensor *forest_scores(const Forest *forest, Tensor *x, Op combine) {
  Graph *graph = x->graph;
  if (!forest->roots.count) fail(graph->ctx, "there are no trees");
  int depth = greatest_depth(graph->ctx, forest);
  Nodes nodes = tabulate_nodes(forest, x);
  Tensor *leaves = leaves_reached(forest, nodes.table, x, depth);
  Tensor *weights = tabulate_votes(forest, nodes, x->type, combine);
  Reduction r =
      reduction_over(graph, shape_join(graph->ctx, leaves->shape, SHAPE(forest->targets)), one_axis(0), false);
  Expr leaf = place_in(weights, 0, ex_load(leaves, coords_part(r.at, 0, 2)));
  Tensor *scores = reduce(&r, combine, ex_load(weights, COORDS(leaf, r.at.at[2])));
  if (combine == OP_ADD) return scores;
  Expr score = load_each(scores), is_empty = ex_eq(score, ex_identity(graph, combine, x->type));
  return tensor_map(x->type, scores->shape, ex_select(is_empty, ex_like(score, 0), score));
}
