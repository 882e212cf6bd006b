/* The activations that recurrent operators can name, as functions of a value and up to two parameters. */
#ifndef OPS_ACTIVATION_H
#define OPS_ACTIVATION_H

#include "ops/node.h"

typedef enum {
  ACT_RELU,
  ACT_TANH,
  ACT_SIGMOID,
  ACT_AFFINE,
  ACT_LEAKY_RELU,
  ACT_THRESHOLDED_RELU,
  ACT_SCALED_TANH,
  ACT_HARD_SIGMOID,
  ACT_ELU,
  ACT_SOFTSIGN,
  ACT_SOFTPLUS,
} ActivationKind;

typedef struct {
  const char *name;
  ActivationKind kind;
  int parameters; /* alpha, then beta */
  double alpha, beta;
} Activation;

Activation default_activation(ActivationKind kind);
Activation named_activation(const Node *n, const char *name);
Expr activate(Activation f, Expr x);

#endif
