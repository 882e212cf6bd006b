/* What the operators of the domain ai.onnx.ml share. They keep their parameters in attributes. */
#ifndef OPS_ML_H
#define OPS_ML_H

#include "ops/node.h"

/* A list of floats, integers, or a tensor under NAME_as_tensor, as one axis of that type. NULL if absent or empty. */
Tensor *attr_numbers(const Node *n, const char *name, Type type);

/* The same, which must be there, at that shape. */
Tensor *attr_table(const Node *n, const char *name, Type type, Shape shape);

/* The node's input as [samples, features]. A vector is one sample. */
Tensor *read_samples(const Node *n, Type type);

Tensor *read_labels(const Node *n, const char *name); /* int64; strings are refused */

/* In the order of post_transform's words. */
typedef enum { POST_NONE, POST_SOFTMAX, POST_LOGISTIC, POST_SOFTMAX_ZERO, POST_PROBIT } PostTransform;

PostTransform read_post_transform(const Node *n);
void expect_plain_score(const Node *n); /* where runtimes disagree on what a transform of one score means */

/* These take scores as [samples, classes]. */
Tensor *post_transformed(Tensor *scores, PostTransform transform);
Tensor *regression(Tensor *scores, PostTransform transform); /* the same, as ONNX Runtime does it for a regressor */
Tensor *best_labels(const Node *n, Tensor *labels, Tensor *scores); /* the first among equals */

/* For a model with one score, which speaks for the second of two classes. The first class gets `total` less that. */
Tensor *both_scores(Tensor *score, double total);
Tensor *labels_by_threshold(Tensor *labels, Tensor *score, double threshold);

#endif
