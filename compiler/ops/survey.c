/* A look at the nodes before any is lowered: which are needed, and whether all of those are supported. */
#include <string.h>

#include "ops/walk.h"

const char *function_key(Context *ctx, const char *domain, const char *name, const char *overload) {
  return format(ctx, "%s\n%s\n%s", domain, name, overload);
}

const char *node_name(const OnnxNode *node) {
  for (int i = 0; !*node->name && i < node->outputs.count; i++)
    if (*node->outputs.at[i]) return node->outputs.at[i];
  return node->name;
}

const char *qualified_name(Context *ctx, const OnnxNode *node) {
  return *node->domain ? format(ctx, "%s.%s", node->domain, node->op) : node->op;
}

const OnnxFunction *find_function(const Lowering *l, const OnnxNode *node) {
  if (!l->functions.count) return NULL;
  return map_get_string(&l->functions, function_key(l->ctx, node->domain, node->op, node->overload));
}

const Operator *find_operator(const Lowering *l, const OnnxNode *node) {
  return strchr(node->op, '.') ? NULL : map_get_string(&l->operators, qualified_name(l->ctx, node));
}

static void want(Context *ctx, Map *wanted, const char *name) {
  if (*name) map_put_string(ctx, wanted, name, name);
}

static void want_outputs(Context *ctx, Map *wanted, const OnnxGraph *graph) {
  for (int i = 0; i < graph->outputs.count; i++) want(ctx, wanted, graph->outputs.at[i].name);
}

static void add_operands(Context *ctx, OnnxNames *names, const OnnxNode *node) {
  for (int i = 0; i < node->inputs.count; i++) PUSH(ctx, *names, node->inputs.at[i]);
  for (int i = 0; i < node->attrs.count; i++) {
    const OnnxGraph *branch = node->attrs.at[i].graph;
    if (!branch) continue;
    for (int j = 0; j < branch->outputs.count; j++) PUSH(ctx, *names, branch->outputs.at[j].name);
    for (int j = 0; j < branch->nodes.count; j++) add_operands(ctx, names, &branch->nodes.at[j]);
  }
}

OnnxNames operand_names(Context *ctx, const OnnxNode *node) {
  OnnxNames names = {0};
  add_operands(ctx, &names, node);
  return names;
}

static bool is_needed(const OnnxNode *node, const Map *wanted, const Map *given) {
  for (int i = 0; i < node->outputs.count; i++)
    if (map_get_string(wanted, node->outputs.at[i]) && !map_get_string(given, node->outputs.at[i])) return true;
  return false;
}

NodeList needed_nodes(Context *ctx, const OnnxGraph *graph, Map *wanted, const Map *given) {
  const OnnxNode **end = NEW_ARRAY(ctx, const OnnxNode *, graph->nodes.count) + graph->nodes.count;
  int count = 0;
  OnnxNames operands = {0};
  for (int i = graph->nodes.count - 1; i >= 0; i--) {
    if (!is_needed(&graph->nodes.at[i], wanted, given)) continue;
    operands.count = 0;
    add_operands(ctx, &operands, &graph->nodes.at[i]);
    for (int k = 0; k < operands.count; k++) want(ctx, wanted, operands.at[k]);
    end[-++count] = &graph->nodes.at[i];
  }
  return (NodeList){end - count, count, count};
}

NodeList output_nodes(Context *ctx, const OnnxGraph *graph) {
  Map wanted = {0};
  want_outputs(ctx, &wanted, graph);
  NodeList nodes = needed_nodes(ctx, graph, &wanted, &(Map){0});
  map_release(ctx, &wanted);
  return nodes;
}

static int64_t survey_list(Lowering *l, NodeList nodes, int depth);

static int64_t survey_function(Lowering *l, const OnnxFunction *function, int depth) {
  int64_t *size = map_get(&l->surveyed, function);
  if (size && *size < 0) fail(l->ctx, "function '%s' calls itself", function->name);
  if (size) return *size;
  if (depth > ONNX_MAX_NESTING) fail(l->ctx, "functions nest deeper than the limit of %d", ONNX_MAX_NESTING);
  size = NEW(l->ctx, int64_t);
  *size = -1;
  map_put(l->ctx, &l->surveyed, function, size);
  return *size = survey_list(l, output_nodes(l->ctx, &function->body), depth);
}

static void check_node_count(Context *ctx, int64_t count) {
  if (count > ONNX_MAX_NODES)
    fail(ctx, "with its functions inlined, the model has more nodes than the limit of %d", ONNX_MAX_NODES);
}

/* Returns how many nodes the list expands to. */
static int64_t survey_list(Lowering *l, NodeList nodes, int depth) {
  int64_t count = nodes.count;
  for (int i = 0; i < nodes.count; i++) {
    const OnnxFunction *function = find_function(l, nodes.at[i]);
    const Operator *op = find_operator(l, nodes.at[i]);
    if (function)
      count += survey_function(l, function, depth + 1);
    else if (!op || !op->lower)
      refuse_unsupported(l, nodes.at[i]);
    check_node_count(l->ctx, count);
  }
  return count;
}

void survey_nodes(Lowering *l, NodeList nodes) {
  l->nodes += survey_list(l, nodes, 0);
  check_node_count(l->ctx, l->nodes);
}
