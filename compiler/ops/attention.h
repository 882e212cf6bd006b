/* Heads packed in the last axis, which the attention operators share. */
#ifndef OPS_ATTENTION_H
#define OPS_ATTENTION_H

#include "ops/node.h"

/* From [batch, sequence, heads * size] to [batch, heads, sequence, size], and back. */
Tensor *split_heads(const Node *n, Tensor *x, const char *role, int64_t heads);
Tensor *merge_heads(Tensor *x);

/* Each head of [batch, heads, ...] repeated in place until there are that many. */
Tensor *repeat_heads(const Node *n, Tensor *x, int64_t heads);

void expect_keys_and_values(const Node *n, const Tensor *q, const Tensor *k, const Tensor *v); /* with heads apart */

#endif
