/* Lowering that may be taken back. */
#ifndef OPS_ATTEMPT_H
#define OPS_ATTEMPT_H

#include "ops/node.h"

typedef void (*Lowerer)(Context *ctx, void *user);

/* Returns NULL, or the message of a failure, after which the graph demands no more than it did before. */
const char *attempt(const Node *n, Lowerer lower, void *user);

/* The same for a question whose tensors are of no further use, so that even a success is taken back. */
bool explore(const Node *n, Lowerer lower, void *user);

_Noreturn void fail_again(const Node *n, const char *failure); /* which names its node already */

#endif
