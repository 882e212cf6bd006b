/* TreeEnsembleRegressor, TreeEnsembleClassifier and TreeEnsemble: from their attributes to a Forest. */
#include <math.h>
#include <stdlib.h>

#include "ir/eval.h"
#include "ops/forest.h"
#include "ops/ml.h"

/* In the order of TreeEnsemble's numbers. */
#define MODES "BRANCH_LEQ BRANCH_LT BRANCH_GTE BRANCH_GT BRANCH_EQ BRANCH_NEQ LEAF"
enum { MODE_EQUAL = 4, MODE_LEAF = 6, MODE_MEMBER = 6 };
enum { AVERAGE, SUM, MINIMUM, MAXIMUM };

static unsigned true_outcomes(int64_t mode, bool missing_is_true) {
  static const unsigned of_mode[] = {BELOW | EQUAL, BELOW, ABOVE | EQUAL, ABOVE, EQUAL, BELOW | ABOVE | UNORDERED};
  return of_mode[mode] | (missing_is_true ? UNORDERED : 0U);
}

static const int64_t *int_column(const Node *n, const char *name, int count, int64_t highest) {
  Ints list = attr_ints(n, name);
  expect_ints(n, list, name, count, INT64_MIN, highest);
  return list.at;
}

static const double *real_column(const Node *n, const char *name, int64_t count) {
  return evaluate(attr_table(n, name, TYPE_F64, SHAPE(count)));
}

static const int64_t *missing_is_true(const Node *n, int count) {
  const char *name = "nodes_missing_value_tracks_true";
  return attr_ints(n, name).count ? int_column(n, name, count, 1) : NEW_ARRAY(n->ctx, int64_t, count);
}

/* ---- The older operators, where a node is known by its tree's id and its own ---- */

typedef struct {
  int64_t tree, id;
  int place;
} NodeId;

typedef Vec(NodeId) NodeIds;

static int compare_ids(const void *left, const void *right) {
  const NodeId *a = left, *b = right;
  if (a->tree != b->tree) return a->tree < b->tree ? -1 : 1;
  return (a->id > b->id) - (a->id < b->id);
}

static int find_node(const Node *n, NodeIds ids, int64_t tree, int64_t id) {
  const NodeId *found = bsearch(&(NodeId){tree, id, 0}, ids.at, (size_t)ids.count, sizeof *ids.at, compare_ids);
  REQUIRE(n, found, "tree %" PRId64 " has no node %" PRId64, tree, id);
  return found->place;
}

/* A tree's root is the first of its nodes in the lists. */
static NodeIds index_nodes(const Node *n, const int64_t *trees, int count, Forest *forest) {
  const int64_t *own = int_column(n, "nodes_nodeids", count, INT64_MAX);
  NodeIds ids = {NEW_ARRAY(n->ctx, NodeId, count), count, count};
  for (int i = 0; i < count; i++) ids.at[i] = (NodeId){trees[i], own[i], i};
  qsort(ids.at, (size_t)count, sizeof *ids.at, compare_ids);
  for (int i = 0; i < count; i++) {
    NodeId node = ids.at[i];
    REQUIRE(n, !i || compare_ids(&ids.at[i - 1], &node), "tree %" PRId64 " has node %" PRId64 " twice", node.tree,
            node.id);
    if (!i || node.tree != ids.at[i - 1].tree) PUSH(n->ctx, forest->roots, node.place);
    int *root = &forest->roots.at[forest->roots.count - 1];
    *root = (int)min_i64(*root, node.place);
  }
  return ids;
}

static NodeIds read_nodes(const Node *n, Forest *forest) {
  const OnnxAttr *modes = attr_find(n, "nodes_modes", ONNX_ATTR_STRINGS);
  REQUIRE(n, modes, "attribute 'nodes_modes' is missing");
  int count = modes->strings.count;
  const int64_t *trees = int_column(n, "nodes_treeids", count, INT64_MAX);
  const int64_t *features = int_column(n, "nodes_featureids", count, INT64_MAX), *missing = missing_is_true(n, count);
  const int64_t *if_true = int_column(n, "nodes_truenodeids", count, INT64_MAX);
  const int64_t *if_false = int_column(n, "nodes_falsenodeids", count, INT64_MAX);
  const double *thresholds = real_column(n, "nodes_values", count);
  NodeIds ids = index_nodes(n, trees, count, forest);
  for (int i = 0; i < count; i++) {
    int mode = word_position(MODES, modes->strings.at[i]);
    REQUIRE(n, mode >= 0, "a node's mode is '%s', but must be one of: " MODES, modes->strings.at[i]);
    TreeNode node = {.is_leaf = mode == MODE_LEAF, .feature = features[i], .threshold = thresholds[i]};
    if (!node.is_leaf) {
      node.true_when = true_outcomes(mode, missing[i]);
      node.if_true = find_node(n, ids, trees[i], if_true[i]);
      node.if_false = find_node(n, ids, trees[i], if_false[i]);
    }
    PUSH(n->ctx, forest->nodes, node);
  }
  return ids;
}

/* The names of the votes' attributes start with `prefix`. */
static Forest read_forest(const Node *n, const char *prefix, int64_t targets) {
  Forest forest = {.targets = targets};
  NodeIds ids = read_nodes(n, &forest);
  Ints voted = attr_ints(n, format(n->ctx, "%s_ids", prefix));
  const int64_t *trees = int_column(n, format(n->ctx, "%s_treeids", prefix), voted.count, INT64_MAX);
  const int64_t *leaves = int_column(n, format(n->ctx, "%s_nodeids", prefix), voted.count, INT64_MAX);
  const double *weights = real_column(n, format(n->ctx, "%s_weights", prefix), voted.count);
  for (int i = 0; i < voted.count; i++)
    PUSH(n->ctx, forest.votes, (Vote){find_node(n, ids, trees[i], leaves[i]), voted.at[i], weights[i]});
  return forest;
}

/* Thresholds lie between neighbouring values, so --precision fp16 leaves the node alone. */
static Tensor *aggregated(const Node *n, const Forest *forest, int aggregate) {
  keep_in_fp32(n);
  Tensor *x = read_samples(n, n->in[0]->type == TYPE_F64 ? TYPE_F64 : TYPE_F32);
  Tensor *scores = forest_scores(forest, x, aggregate == MINIMUM ? OP_MIN : aggregate == MAXIMUM ? OP_MAX : OP_ADD);
  Expr score = ex_over(load_each(scores), aggregate == AVERAGE ? forest->roots.count : 1);
  if (attr_numbers(n, "base_values", x->type))
    score = ex_add(
        score, load_broadcast(attr_table(n, "base_values", x->type, SHAPE(forest->targets)), tensor_coords(scores)));
  return tensor_map(x->type, scores->shape, score);
}

void lower_tree_regressor(Node *n) {
  Forest forest = read_forest(n, "target", attr_int(n, "n_targets", REQUIRED, 1, MAX_EXTENT));
  static const int aggregates[] = {SUM, AVERAGE, MINIMUM, MAXIMUM};
  Tensor *scores = aggregated(n, &forest, aggregates[attr_choice(n, "aggregate_function", "SUM AVERAGE MIN MAX")]);
  n->out[0] = converted(regression(scores, read_post_transform(n)), TYPE_F32);
}

/* Votes are often tied, and then the first class wins. Their sums differ by up to this share, with the order of adding.
 */
static const double ROUNDING_OF_VOTES = 2e-6;

static Tensor *with_ties_restored(Tensor *scores) {
  Expr score = load_each(scores), best = load_broadcast(reduced(scores, one_axis(1), OP_MAX), tensor_coords(scores));
  return tensor_map(scores->type, scores->shape,
                    ex_min(score, ex_sub(best, ex_times(ex_abs(best), ROUNDING_OF_VOTES))));
}

static bool has_one_score(const Forest *forest) {
  for (int i = 0; i < forest->votes.count; i++)
    if (forest->votes.at[i].target) return false;
  return true;
}

/* Converters give a forest for two classes one score, as votes for the first. It is a probability if no weight is
 * negative and nothing is to be done to it, and else a margin. */
static void classify_by_one_score(Node *n, Forest *forest, Tensor *labels) {
  PostTransform transform = read_post_transform(n);
  bool is_probability = transform == POST_NONE;
  forest->targets = 1;
  for (int i = 0; i < forest->votes.count; i++) is_probability &= forest->votes.at[i].weight >= 0;
  if (transform != POST_LOGISTIC) expect_plain_score(n);
  Tensor *score = aggregated(n, forest, SUM);
  n->out[0] = labels_by_threshold(labels, score, is_probability ? 0.5 * (1 + ROUNDING_OF_VOTES) : 0);
  n->out[1] = converted(post_transformed(both_scores(score, is_probability), transform), TYPE_F32);
}

void lower_tree_classifier(Node *n) {
  Tensor *labels = read_labels(n, "classlabels_int64s");
  Forest forest = read_forest(n, "class", dim_of(labels, 0));
  if (forest.targets == 2 && has_one_score(&forest)) {
    classify_by_one_score(n, &forest, labels);
    return;
  }
  Tensor *scores = aggregated(n, &forest, SUM);
  n->out[0] = best_labels(n, labels, with_ties_restored(scores));
  n->out[1] = converted(post_transformed(scores, read_post_transform(n)), TYPE_F32);
}

/* ---- TreeEnsemble, which numbers branches and leaves apart. Here the leaves follow the branches. ---- */

static const int *read_children(const Node *n, const char *side, int branches, int leaves) {
  const int64_t *ids = int_column(n, format(n->ctx, "nodes_%snodeids", side), branches, INT64_MAX);
  const int64_t *is_leaf = int_column(n, format(n->ctx, "nodes_%sleafs", side), branches, 1);
  int *children = NEW_ARRAY(n->ctx, int, branches);
  for (int i = 0; i < branches; i++) {
    REQUIRE(n, ids[i] >= 0 && ids[i] < (is_leaf[i] ? leaves : branches), "there is no %s %" PRId64,
            is_leaf[i] ? "leaf" : "node", ids[i]);
    children[i] = (int)ids[i] + (is_leaf[i] ? branches : 0);
  }
  return children;
}

/* The sets lie one after another, each ended by a NaN. */
typedef struct {
  const double *values;
  int64_t count, next;
} Sets;

/* A test of membership becomes a chain of tests for equality. */
static void spell_out_set(const Node *n, Forest *forest, int place, Sets *sets) {
  int64_t first = sets->next;
  for (; sets->next < sets->count && !isnan(sets->values[sets->next]); sets->next++) {
    TreeNode later = forest->nodes.at[place];
    forest->nodes.at[place].threshold = sets->values[sets->next];
    if (sets->next == first) continue;
    forest->nodes.at[place].if_false = forest->nodes.count;
    PUSH(n->ctx, forest->nodes, later);
  }
  REQUIRE(n, sets->next > first, "membership_values has no values for node %d", place);
  sets->next++;
}

void lower_tree_ensemble(Node *n) {
  Forest forest = {.targets = attr_int(n, "n_targets", REQUIRED, 1, MAX_EXTENT)};
  Ints features = attr_ints(n, "nodes_featureids"), targets = attr_ints(n, "leaf_targetids");
  Ints roots = attr_ints(n, "tree_roots");
  int branches = features.count, leaves = targets.count;
  Ints modes = {evaluate(attr_table(n, "nodes_modes", TYPE_I64, SHAPE(branches))), branches};
  expect_ints(n, modes, "nodes_modes", branches, 0, MODE_MEMBER);
  expect_ints(n, roots, "tree_roots", roots.count, 0, branches - 1);
  const double *thresholds = real_column(n, "nodes_splits", branches),
               *weights = real_column(n, "leaf_weights", leaves);
  const int *if_true = read_children(n, "true", branches, leaves),
            *if_false = read_children(n, "false", branches, leaves);
  const int64_t *missing = missing_is_true(n, branches);

  for (int i = 0; i < roots.count; i++) PUSH(n->ctx, forest.roots, (int)roots.at[i]);
  for (int i = 0; i < branches; i++) {
    unsigned true_when = true_outcomes(modes.at[i] == MODE_MEMBER ? MODE_EQUAL : modes.at[i], missing[i]);
    PUSH(n->ctx, forest.nodes, (TreeNode){false, features.at[i], thresholds[i], true_when, if_true[i], if_false[i]});
  }
  for (int i = 0; i < leaves; i++) {
    PUSH(n->ctx, forest.nodes, (TreeNode){.is_leaf = true});
    PUSH(n->ctx, forest.votes, (Vote){branches + i, targets.at[i], weights[i]});
  }
  Tensor *members = attr_numbers(n, "membership_values", TYPE_F64);
  Sets sets = {members ? evaluate(members) : NULL, members ? tensor_elements(members) : 0, 0};
  for (int i = 0; i < branches; i++)
    if (modes.at[i] == MODE_MEMBER) spell_out_set(n, &forest, i, &sets);

  Tensor *scores = aggregated(n, &forest, (int)attr_int(n, "aggregate_function", SUM, AVERAGE, MAXIMUM));
  PostTransform transform = (PostTransform)attr_int(n, "post_transform", POST_NONE, POST_NONE, POST_PROBIT);
  n->out[0] = converted(regression(scores, transform), n->in[0]->type);
}
