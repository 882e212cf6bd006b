/* A member reaches memory only if it is an output, or a later group reads it. So, going backwards: a group is live when
 * one of its members is stored, and then what it loads is stored too. */
#include "fuse/storage.h"

#include "base/text.h"

static void store_operands(const Fusion *fusion, const Group *reader, Expr e, Map *seen) {
  const Origin *origin = reader->members.at[0]->origin;
  Exprs nodes = {0};
  ex_collect(e, seen, &nodes);
  for (int i = 0; i < nodes.count; i++) {
    if (nodes.at[i]->op != OP_LOAD) continue;
    Fused *operand = fused(fusion, nodes.at[i]->tensor);
    if (!operand->group || operand->stored) continue;
    CHECK(fusion->graph->ctx, !nodes.at[i]->tensor->paired);
    operand->stored = true;
    if (operand->role == ROLE_ASSEMBLED) store_operands(fusion, reader, nodes.at[i]->tensor->body, seen);
    if (!operand->reason)
      operand->reason = format(fusion->graph->ctx, "%s '%s' reads it in a later step", origin->op, origin->node);
  }
}

static void mark_group(const Fusion *fusion, Group *group) {
  for (int i = 0; i < group->members.count; i++) group->live |= fused(fusion, group->members.at[i])->stored;
  if (!group->live) return;
  Map seen = {0};
  Exprs exprs = group_exprs(fusion, group);
  for (int i = 0; i < exprs.count; i++) store_operands(fusion, group, exprs.at[i], &seen);
  Expr *places[TENSOR_EXPRS];
  int count = group->root ? tensor_exprs(group->root, places) : 0;
  for (int i = 0; i < count; i++) store_operands(fusion, group, *places[i], &seen);
  map_release(fusion->graph->ctx, &seen);
}

void mark_stored_tensors(const Fusion *fusion) {
  for (int i = fusion->groups.count - 1; i >= 0; i--) mark_group(fusion, fusion->groups.at[i]);
}
