/* Questions about a finished group. */
#include "fuse/fusion.h"

#include "ir/constants.h"

bool weight_is_lhs(const Group *group) {
  const Tensor *written = group->members.at[0]; /* where a quantized weight is not yet inlined */
  return reads_only_weights(written->lhs) && !reads_only_weights(written->rhs);
}

Exprs group_exprs(const Fusion *fusion, const Group *group) {
  Context *ctx = fusion->graph->ctx;
  Exprs exprs = {0};
  for (int i = 0; i < group->passes.count; i++) PUSH(ctx, exprs, group->passes.at[i].term);
  for (int i = 0; i < group->members.count; i++) {
    const Fused *member = fused(fusion, group->members.at[i]);
    if (member->stored) PUSH(ctx, exprs, member->value);
  }
  return exprs;
}
