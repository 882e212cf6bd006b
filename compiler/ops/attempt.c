/* The tensors of a failed attempt stay in the graph, where no output needs them. */
#include "ops/attempt.h"

static void take_back(Graph *graph, const Graph *before) {
  graph->demands.count = before->demands.count;
  graph->checks.count = before->checks.count;
  graph->counts.count = before->counts.count;
  graph->origin = before->origin;
  graph->region = before->region;
}

const char *attempt(const Node *n, Lowerer lower, void *user) {
  Graph before = *n->graph;
  const char *place = context_locate(n->ctx, NULL);
  context_locate(n->ctx, place);
  const char *failure = context_try(n->ctx, lower, user);
  context_locate(n->ctx, place);
  if (!failure) return NULL;
  take_back(n->graph, &before);
  return format(n->ctx, "%s", failure); /* which the next one would overwrite */
}

bool explore(const Node *n, Lowerer lower, void *user) {
  Graph before = *n->graph;
  bool answered = !attempt(n, lower, user);
  take_back(n->graph, &before);
  return answered;
}

void fail_again(const Node *n, const char *failure) {
  context_locate(n->ctx, NULL);
  fail(n->ctx, "%s", failure);
}
