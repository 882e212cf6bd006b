/* Activations: one map each, in forms that stay finite for large inputs. */
#include "ops/activation.h"

#include <math.h>
#include <strings.h>

static const Activation activations[] = {
    {"Relu", ACT_RELU, 0, 0, 0},
    {"Tanh", ACT_TANH, 0, 0, 0},
    {"Sigmoid", ACT_SIGMOID, 0, 0, 0},
    {"Affine", ACT_AFFINE, 2, 1, 0},
    {"LeakyRelu", ACT_LEAKY_RELU, 1, 0.01F, 0},
    {"ThresholdedRelu", ACT_THRESHOLDED_RELU, 1, 1, 0},
    {"ScaledTanh", ACT_SCALED_TANH, 2, 1, 1},
    {"HardSigmoid", ACT_HARD_SIGMOID, 2, 0.2F, 0.5},
    {"Elu", ACT_ELU, 1, 1, 0},
    {"Softsign", ACT_SOFTSIGN, 0, 0, 0},
    {"Softplus", ACT_SOFTPLUS, 0, 0, 0},
};

Activation default_activation(ActivationKind kind) { return activations[kind]; }

Activation named_activation(const Node *n, const char *name) {
  for (int i = 0; i < COUNT_OF(activations); i++)
    if (!strcasecmp(activations[i].name, name)) return activations[i];
  fail(n->ctx, "'%s' is not an activation", name);
}

static Expr relu(Expr x) { return ex_max(x, ex_like(x, 0)); }
static Expr hard_sigmoid(Expr x, double alpha, double beta) {
  return ex_clamp(ex_plus(ex_times(x, alpha), beta), 0, 1);
}
static Expr softplus(Expr x) { return ex_add(relu(x), ex_unary(OP_LOG1P, ex_exp(ex_neg(ex_abs(x))))); }
static Expr elu(Expr x, double alpha) { return ex_select(ex_negative(x), ex_times(ex_unary(OP_EXPM1, x), alpha), x); }

Expr activate(Activation f, Expr x) {
  switch (f.kind) {
  case ACT_RELU: return relu(x);
  case ACT_TANH: return ex_unary(OP_TANH, x);
  case ACT_SIGMOID: return ex_sigmoid(x);
  case ACT_AFFINE: return ex_plus(ex_times(x, f.alpha), f.beta);
  case ACT_LEAKY_RELU: return ex_select(ex_negative(x), ex_times(x, f.alpha), x);
  case ACT_THRESHOLDED_RELU: return ex_select(ex_lt(ex_like(x, f.alpha), x), x, ex_like(x, 0));
  case ACT_SCALED_TANH: return ex_times(ex_unary(OP_TANH, ex_times(x, f.beta)), f.alpha);
  case ACT_HARD_SIGMOID: return hard_sigmoid(x, f.alpha, f.beta);
  case ACT_ELU: return elu(x, f.alpha);
  case ACT_SOFTSIGN: return ex_div(x, ex_plus(ex_abs(x), 1));
  default: return softplus(x);
  }
}

void lower_activation(Node *n) {
  Activation f = default_activation((ActivationKind)n->variant);
  f.alpha = attr_float(n, "alpha", f.alpha);
  f.beta = attr_float(n, "beta", f.beta);
  set_elements(n, activate(f, element(n, 0)));
}

void lower_prelu(Node *n) {
  expect_broadcast(n, n->in[1], "the slope", n->in[0]->shape);
  Expr x = element(n, 0);
  set_elements(n, ex_select(ex_negative(x), ex_mul(x, element(n, 1)), x));
}

void lower_selu(Node *n) {
  Expr y = elu(element(n, 0), attr_float(n, "alpha", 1.67326319217681884765625));
  set_elements(n, ex_times(y, attr_float(n, "gamma", 1.05070102214813232421875)));
}

void lower_celu(Node *n) {
  double alpha = attr_float(n, "alpha", 1);
  REQUIRE(n, alpha != 0, "attribute 'alpha' must not be 0");
  Expr x = element(n, 0);
  set_elements(n, ex_select(ex_negative(x), ex_times(ex_unary(OP_EXPM1, ex_over(x, alpha)), alpha), x));
}

void lower_hard_swish(Node *n) {
  Expr x = element(n, 0);
  set_elements(n, ex_mul(x, hard_sigmoid(x, 1.0 / 6, 0.5)));
}

void lower_mish(Node *n) {
  Expr x = element(n, 0);
  set_elements(n, ex_mul(x, ex_unary(OP_TANH, softplus(x))));
}

void lower_shrink(Node *n) {
  Expr stored = element(n, 0), x = type_is_float(stored->type) ? stored : ex_cast(stored, TYPE_F32);
  double bias = attr_float(n, "bias", 0), threshold = attr_float(n, "lambd", 0.5);
  Expr above = ex_select(ex_lt(ex_like(x, threshold), x), ex_plus(x, -bias), ex_like(x, 0));
  set_elements(n, ex_cast(ex_select(ex_lt(x, ex_like(x, -threshold)), ex_plus(x, bias), above), stored->type));
}

/* The gated forms, SwiGLU and GeGLU, have a second operand. */
static void set_gated(Node *n, Expr activated) {
  expect_shape(n, n->in[1], "the value", n->in[0]->shape);
  set_elements(n, n->in[1] ? ex_mul(activated, element(n, 1)) : activated);
}

void lower_swish(Node *n) {
  Expr x = element(n, 0);
  set_gated(n, ex_mul(x, ex_sigmoid(ex_times(x, attr_float(n, "alpha", 1)))));
}

void lower_gelu(Node *n) {
  Expr x = element(n, 0), step;
  if (attr_choice(n, "approximate", "none tanh"))
    step = ex_unary(OP_TANH, ex_times(ex_add(x, ex_times(ex_power(x, 3), 0.044715)), sqrt(2 / acos(-1))));
  else
    step = ex_unary(OP_ERF, ex_times(x, sqrt(0.5)));
  set_gated(n, ex_mul(ex_times(x, 0.5), ex_plus(step, 1)));
}
