#include "ops/subgraph.h"

#include "ops/sequence.h"
#include "ops/walk.h"

const OnnxGraph *body_of(const Node *n) {
  const OnnxAttr *body = attr_find(n, "body", ONNX_ATTR_GRAPH);
  REQUIRE(n, body, "attribute 'body' is missing");
  survey_nodes(n->scope->lowering, output_nodes(n->ctx, body->graph));
  return body->graph;
}

Node body_call(const Node *n, const OnnxGraph *body) {
  Node call = *n;
  call.inputs = body->inputs.count;
  call.outputs = body->outputs.count;
  call.in = NEW_ARRAY(n->ctx, Tensor *, call.inputs);
  call.out = NEW_ARRAY(n->ctx, Tensor *, call.outputs);
  return call;
}

Tensor *tensor_result(const Node *call, int output) {
  Tensor *t = call->out[output];
  REQUIRE(call, t && !sequence_behind(call->scope, t) && !narrow_type(call->narrow, t),
          "output %d of its graph must be a tensor of 8 bits or more", output + 1);
  return t;
}
