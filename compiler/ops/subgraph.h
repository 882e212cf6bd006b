/* Calling the graph in a node's attribute. */
#ifndef OPS_SUBGRAPH_H
#define OPS_SUBGRAPH_H

#include "ops/node.h"

const OnnxGraph *body_of(const Node *n); /* the attribute 'body', whose operators are all supported */

/* A node for lower_subgraph(), with room for that graph's inputs and outputs. */
Node body_call(const Node *n, const OnnxGraph *body);

Tensor *tensor_result(const Node *call, int output); /* refuses a sequence, and integers below 8 bits */

#endif
