/* A pass may make one tensor for readers in several branches. It must then be computed whichever of them is taken. */
#include "rewrite/branches.h"

#include "ir/live.h"
#include "ir/rewrite.h"

static bool encloses(const Branch *outer, const Branch *inner) {
  while (inner && inner != outer) inner = inner->outer;
  return inner == outer;
}

void share_between_branches(Graph *graph, int first_new) {
  Tensors live = live_tensors(graph);
  for (int i = live.count - 1; i >= 0; i--) {
    Tensor *reader = live.at[i];
    Exprs loads = reader->constant || reader->sources ? (Exprs){0} : tensor_loads(reader);
    for (int k = 0; k < loads.count; k++) {
      Tensor *operand = loads.at[k]->tensor;
      while (operand->id >= first_new && !encloses(operand->branch, reader->branch))
        operand->branch = operand->branch->outer;
      CHECK(graph->ctx, encloses(operand->branch, reader->branch) || !ex_is(load_guard(loads.at[k]), 1));
    }
  }
}
