/* Lowers an operator that is defined by standard ones through theirs, so that it fuses as they would. */
#ifndef OPS_STANDARD_H
#define OPS_STANDARD_H

#include "ops/node.h"

/* A node on those operands, at the newest opset, with no attributes until they are given. */
Node standard_node(const Node *n, Tensor *a, Tensor *b, Tensor *c);
void give_int(Node *n, const char *name, int64_t value);
void give_float(Node *n, const char *name, double value);
void give_string(Node *n, const char *name, const char *value);
Tensor *first_result(Node *n, void (*lower)(Node *n));

Tensor *added(const Node *n, Tensor *a, Tensor *b); /* broadcast; a itself if b is NULL */

/* For a form of an operator that has no lowering. */
void refuse_input(const Node *n, int input, const char *role);
void refuse_flag(const Node *n, const char *name);

#endif
