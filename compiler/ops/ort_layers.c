/* The norms, activations and products that ONNX Runtime's tools fuse, taken apart again. */
#include <string.h>

#include "ops/activation.h"
#include "ops/standard.h"

static const float BERT_EPSILON = 1e-12F;

/* ---- Norms ---- */

static Node last_axis_norm(const Node *n, Tensor *x, Tensor *scale, Tensor *bias) {
  Node norm = standard_node(n, x, scale, bias);
  give_float(&norm, "epsilon", attr_float(n, "epsilon", BERT_EPSILON));
  return norm;
}

/* The variant is 1 for the simplified form, which has no mean and no beta. */
void lower_skip_layer_norm(Node *n) {
  enum { INPUT, SKIP, GAMMA, BETA };
  enum { SUM_OUTPUT = 3 };
  bool simplified = n->variant;
  Tensor *x = n->in[INPUT], *bias = n->in[simplified ? BETA : BETA + 1];
  expect_rank(n, x, "the input", 2, 3);
  expect_broadcast(n, n->in[SKIP], "the skip", x->shape);
  expect_shape(n, bias, "the bias", SIZES(size_of(x, -1)));
  Tensor *sum = added(n, added(n, x, bias), n->in[SKIP]);
  Node norm = last_axis_norm(n, sum, n->in[GAMMA], simplified ? NULL : n->in[BETA]);
  (simplified ? lower_rms_norm : lower_layer_norm)(&norm);
  n->out[0] = norm.out[0];
  n->out[1] = simplified ? zeros(n->graph, TYPE_F32, norm.out[1]->shape) : norm.out[1];
  n->out[2] = norm.out[simplified ? 1 : 2];
  n->out[SUM_OUTPUT] = sum;
}

/* How many tokens of each sample are no padding. */
static Tensor *count_tokens(const Node *n, Tensor *mask, Shape tokens) {
  if (!mask) return zeros(n->graph, TYPE_I32, shape_part(tokens, 0, 1));
  Reduction r = reduction_over(n->graph, tokens, one_axis(1), false);
  return reduce(&r, OP_ADD, ex_cast(ex_equals(ex_load(mask, r.at), 1), TYPE_I32));
}

void lower_embed_layer_norm(Node *n) {
  enum { IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, GAMMA, BETA, MASK, POSITION_IDS };
  Tensor *ids = n->in[IDS], *positions = n->in[POSITIONS];
  expect_rank(n, ids, "input_ids", 2, 2);
  for (int table = WORDS; table <= SEGMENTS; table++) expect_rank(n, n->in[table], "an embedding", 2, 2);
  REQUIRE(n, !n->in[SEGMENT_IDS] == !n->in[SEGMENTS], "segment_ids and segment_embedding must be given together");
  expect_shape(n, n->in[SEGMENT_IDS], "segment_ids", ids->shape);
  expect_shape(n, n->in[MASK], "the mask", ids->shape);
  expect_broadcast(n, n->in[POSITION_IDS], "position_ids", ids->shape);

  if (n->in[POSITION_IDS]) {
    positions = gathered(n, positions, n->in[POSITION_IDS], 0);
  } else {
    REQUIRE(n, demand(ex_le(size_of(ids, 1), size_of(positions, 0))), "there are more tokens than positions");
    positions = sliced_by_sizes(positions, 0, ex_index(n->graph, 0), size_of(ids, 1));
  }
  Tensor *sum = added(n, gathered(n, n->in[WORDS], ids, 0), positions);
  if (n->in[SEGMENTS]) sum = added(n, sum, gathered(n, n->in[SEGMENTS], n->in[SEGMENT_IDS], 0));
  Node norm = last_axis_norm(n, sum, n->in[GAMMA], n->in[BETA]);
  n->out[0] = first_result(&norm, lower_layer_norm);
  n->out[1] = count_tokens(n, n->in[MASK], ids->shape);
  n->out[2] = sum;
}

/* ---- Activations ---- */

/* The variant is 1 for the form with tanh. */
void lower_bias_gelu(Node *n) {
  expect_rank(n, n->in[1], "the bias", 1, 1);
  expect_broadcast(n, n->in[1], "the bias", n->in[0]->shape);
  Node gelu = standard_node(n, added(n, n->in[0], n->in[1]), NULL, NULL);
  give_string(&gelu, "approximate", n->variant ? "tanh" : "none");
  n->out[0] = first_result(&gelu, lower_gelu);
}

void lower_quick_gelu(Node *n) {
  Node swish = standard_node(n, n->in[0], NULL, NULL);
  give_float(&swish, "alpha", attr_float(n, "alpha", 1.702F));
  n->out[0] = first_result(&swish, lower_swish);
}

/* x through the node's attribute 'activation', whose first parameters are given. */
static Tensor *activated(const Node *n, Tensor *x, const double *parameters, int count) {
  enum { CLIP_PARAMETERS = 2 };
  if (!attr_find(n, "activation", ONNX_ATTR_STRING)) return x;
  const char *name = attr_string(n, "activation");
  Node step = standard_node(n, x, NULL, NULL);
  if (!strcmp(name, "HardSwish")) return first_result(&step, lower_hard_swish);
  if (!strcmp(name, "Clip")) {
    REQUIRE(n, count == CLIP_PARAMETERS, "the activation Clip needs a minimum and a maximum");
    return tensor_map(x->type, x->shape, ex_clamp(load_each(x), parameters[0], parameters[1]));
  }
  if (count > 0) give_float(&step, "alpha", parameters[0]);
  if (count > 1) give_float(&step, "beta", parameters[1]);
  if (!strcmp(name, "Selu")) {
    if (attr_find(n, "activation_gamma", ONNX_ATTR_FLOAT))
      give_float(&step, "gamma", attr_float(n, "activation_gamma", 0));
    return first_result(&step, lower_selu);
  }
  step.variant = (int)named_activation(n, name).kind;
  return first_result(&step, lower_activation);
}

/* ---- Products ---- */

void lower_fused_conv(Node *n) {
  Node conv = node_on(n, n->in[0], n->in[1], n->in[2]);
  Tensor *y = first_result(&conv, lower_conv);
  expect_shape(n, n->in[3], "Z", y->shape);
  const OnnxAttr *given = attr_find(n, "activation_params", ONNX_ATTR_FLOATS);
  double parameters[2];
  int count = given ? given->floats.count : 0;
  REQUIRE(n, count <= COUNT_OF(parameters), "attribute 'activation_params' has more than two numbers");
  for (int i = 0; i < count; i++) parameters[i] = given->floats.at[i];
  n->out[0] = activated(n, added(n, y, n->in[3]), parameters, count);
}

void lower_fused_gemm(Node *n) {
  static const char *const names[] = {"activation_alpha", "activation_beta"};
  double parameters[COUNT_OF(names)];
  int count = 0;
  for (; count < COUNT_OF(names) && attr_find(n, names[count], ONNX_ATTR_FLOAT); count++)
    parameters[count] = attr_float(n, names[count], 0);
  REQUIRE(n, count || !attr_find(n, names[1], ONNX_ATTR_FLOAT), "attribute '%s' needs '%s' too", names[1], names[0]);
  Node gemm = node_on(n, n->in[0], n->in[1], n->in[2]);
  n->out[0] = activated(n, first_result(&gemm, lower_gemm), parameters, count);
}

/* With that attribute, a factor's rows are its first axis, and its batch follows them. */
static Tensor *batch_first(const Node *n, Tensor *x, const char *attribute) {
  if (!attr_flag(n, attribute, false)) return x;
  expect_rank(n, x, "a factor whose batch is transposed", 3, MAX_MODEL_RANK);
  return axis_moved(x, 0, rank_of(x) - 2);
}

void lower_fused_matmul(Node *n) {
  Tensor *a = batch_first(n, n->in[0], "transBatchA"), *b = batch_first(n, n->in[1], "transBatchB");
  bool swap_a = attr_flag(n, "transA", false) && rank_of(a) > 1,
       swap_b = attr_flag(n, "transB", false) && rank_of(b) > 1;
  Tensor *product = matrix_product(value_type(a->type), a, swap_a, b, swap_b);
  n->out[0] = tensor_map(a->type, product->shape, ex_times(load_each(product), attr_float(n, "alpha", 1)));
}
