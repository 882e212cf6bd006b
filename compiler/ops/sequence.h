/* Sequences and optionals, which exist only while a model is lowered. Each is stood for by a tensor that holds nothing,
 * its handle, so it passes through names, functions and branches as any value does. An optional that holds a value is
 * that value. */
#ifndef OPS_SEQUENCE_H
#define OPS_SEQUENCE_H

#include "ops/node.h"

/* It has a list of items, or a stack, or both; or else it is joined. */
typedef struct {
  Type type;
  Tensors items;
  Tensor *stack; /* the items along a new first axis, which may be ranged; or NULL */
  bool is_none;  /* it is no sequence, but an empty optional */

  /* Items whose lengths the data decides exist only as their concatenation along that axis. */
  Tensor *joined;
  int joined_axis;
} Sequence;

Tensor *sequence_handle(const Node *n, Sequence sequence);
const Sequence *sequence_behind(const struct Scope *scope, const Tensor *handle); /* NULL for an ordinary tensor */
const char *sequence_kind(const Sequence *sequence);                              /* for messages: "a sequence" */

Expr sequence_length(const Node *n, const Sequence *sequence);
Tensors sequence_items(const Node *n, const Sequence *sequence); /* refuses a ranged length */

/* Demands that the items have one shape. NULL if they cannot, or there is none. */
Tensor *sequence_stack(const Node *n, const Sequence *sequence);

#endif
