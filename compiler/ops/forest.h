/* An ensemble of decision trees, apart from the three ways in which ONNX writes one down. */
#ifndef OPS_FOREST_H
#define OPS_FOREST_H

#include "ops/build.h"

/* How a feature may compare with a threshold, one bit each. */
enum { BELOW = 1, EQUAL = 2, ABOVE = 4, UNORDERED = 8, OUTCOME_BITS = 4 };

typedef struct {
  bool is_leaf;
  int64_t feature;
  double threshold;
  unsigned true_when; /* a set of outcomes */
  int if_true, if_false;
} TreeNode;

typedef struct {
  int leaf; /* its place among the nodes */
  int64_t target;
  double weight;
} Vote;

typedef struct {
  Vec(TreeNode) nodes;
  Vec(int) roots;
  Vec(Vote) votes;
  int64_t targets;
} Forest;

/* From [samples, features] of float32 or float64 to [samples, targets]: the votes of the leaves that a sample reaches,
 * combined by OP_ADD, OP_MIN or OP_MAX. A target without any gets 0. Fails on a loop, or on a feature or a target that
 * does not exist. */
Tensor *forest_scores(const Forest *forest, Tensor *x, Op combine);

#endif
