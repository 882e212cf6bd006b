#include "ops/standard.h"

#include "ops/lower.h"

#define EXPORT_WITHOUT "is not supported; export the model without it, or without ONNX Runtime's optimizer"

Node standard_node(const Node *n, Tensor *a, Tensor *b, Tensor *c) {
  Node node = node_on(n, a, b, c);
  node.opset = NEWEST_OPSET;
  node.attrs = (OnnxAttrs){0};
  return node;
}

void give_int(Node *n, const char *name, int64_t value) {
  PUSH(n->ctx, n->attrs, (OnnxAttr){.name = name, .ref = "", .kind = ONNX_ATTR_INT, .i = value});
}

void give_float(Node *n, const char *name, double value) {
  PUSH(n->ctx, n->attrs, (OnnxAttr){.name = name, .ref = "", .kind = ONNX_ATTR_FLOAT, .f = (float)value});
}

void give_string(Node *n, const char *name, const char *value) {
  PUSH(n->ctx, n->attrs, (OnnxAttr){.name = name, .ref = "", .kind = ONNX_ATTR_STRING, .s = value});
}

Tensor *first_result(Node *n, void (*lower)(Node *n)) {
  lower(n);
  return n->out[0];
}

Tensor *added(const Node *n, Tensor *a, Tensor *b) {
  if (!b) return a;
  Node sum = standard_node(n, a, b, NULL);
  set_elements(&sum, ex_add(element(&sum, 0), element(&sum, 1)));
  return sum.out[0];
}

void refuse_input(const Node *n, int input, const char *role) {
  REQUIRE(n, !n->in[input], "the input %s " EXPORT_WITHOUT, role);
}

void refuse_flag(const Node *n, const char *name) {
  REQUIRE(n, !attr_int(n, name, 0, INT64_MIN, INT64_MAX), "attribute '%s' " EXPORT_WITHOUT, name);
}
