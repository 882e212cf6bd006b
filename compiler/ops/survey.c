/* A look at the nodes before any is lowered: which are needed, and whether all of those are supported. */
#include <string.h>

#include "ops/walk.h"

enum { NAMES_SHOWN = 8 };

const char *function_key(Context *ctx, const char *domain, const char *name, const char *overload) {
  return format(ctx, "%s\n%s\n%s", domain, name, overload);
}

const char *node_name(const OnnxNode *node) {
  for (int i = 0; !*node->name && i < node->outputs.count; i++)
    if (*node->outputs.at[i]) return node->outputs.at[i];
  return node->name;
}

static const char *qualified_name(Context *ctx, const OnnxNode *node) {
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

static void want_operands(Context *ctx, Map *wanted, const OnnxNode *node) {
  for (int i = 0; i < node->inputs.count; i++) want(ctx, wanted, node->inputs.at[i]);
  for (int i = 0; i < node->attrs.count; i++) {
    const OnnxGraph *branch = node->attrs.at[i].graph;
    if (!branch) continue;
    want_outputs(ctx, wanted, branch);
    for (int j = 0; j < branch->nodes.count; j++) want_operands(ctx, wanted, &branch->nodes.at[j]);
  }
}

static bool is_needed(const OnnxNode *node, const Map *wanted, const Map *given) {
  for (int i = 0; i < node->outputs.count; i++)
    if (map_get_string(wanted, node->outputs.at[i]) && !map_get_string(given, node->outputs.at[i])) return true;
  return false;
}

NodeList needed_nodes(Context *ctx, const OnnxGraph *graph, Map *wanted, const Map *given) {
  const OnnxNode **end = NEW_ARRAY(ctx, const OnnxNode *, graph->nodes.count) + graph->nodes.count;
  int count = 0;
  for (int i = graph->nodes.count - 1; i >= 0; i--) {
    if (!is_needed(&graph->nodes.at[i], wanted, given)) continue;
    want_operands(ctx, wanted, &graph->nodes.at[i]);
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

typedef struct {
  const char *op, *why;
  OnnxNames nodes;
} Unsupported;

typedef struct {
  Lowering *lowering;
  Map by_op;
  Vec(Unsupported *) found;
} Survey;

static void record_unsupported(Survey *s, const OnnxNode *node, const Operator *op) {
  Context *ctx = s->lowering->ctx;
  const char *name = qualified_name(ctx, node);
  Unsupported *entry = map_get_string(&s->by_op, name);
  if (!entry) {
    entry = NEW(ctx, Unsupported);
    *entry = (Unsupported){.op = name, .why = op ? op->refusal : "it is not a known operator"};
    map_put_string(ctx, &s->by_op, name, entry);
    PUSH(ctx, s->found, entry);
  }
  PUSH(ctx, entry->nodes, node_name(node));
}

static int64_t survey_list(Survey *s, NodeList nodes, int depth);

static int64_t survey_function(Survey *s, const OnnxFunction *function, int depth) {
  Lowering *l = s->lowering;
  int64_t *size = map_get(&l->surveyed, function);
  if (size && *size < 0) fail(l->ctx, "function '%s' calls itself", function->name);
  if (size) return *size;
  if (depth > ONNX_MAX_NESTING) fail(l->ctx, "functions nest deeper than the limit of %d", ONNX_MAX_NESTING);
  size = NEW(l->ctx, int64_t);
  *size = -1;
  map_put(l->ctx, &l->surveyed, function, size);
  return *size = survey_list(s, output_nodes(l->ctx, &function->body), depth);
}

static void check_node_count(Context *ctx, int64_t count) {
  if (count > ONNX_MAX_NODES)
    fail(ctx, "with its functions inlined, the model has more nodes than the limit of %d", ONNX_MAX_NODES);
}

/* Returns how many nodes the list expands to. */
static int64_t survey_list(Survey *s, NodeList nodes, int depth) {
  int64_t count = nodes.count;
  for (int i = 0; i < nodes.count; i++) {
    const OnnxFunction *function = find_function(s->lowering, nodes.at[i]);
    const Operator *op = find_operator(s->lowering, nodes.at[i]);
    if (function)
      count += survey_function(s, function, depth + 1);
    else if (!op || !op->lower)
      record_unsupported(s, nodes.at[i], op);
    check_node_count(s->lowering->ctx, count);
  }
  return count;
}

static void print_unsupported(Text *out, const Unsupported *entry) {
  int count = entry->nodes.count;
  text_printf(out, "\n  %s, in node%s", entry->op, count > 1 ? "s" : "");
  for (int i = 0; i < count && i < NAMES_SHOWN; i++) text_printf(out, "%s '%s'", i ? "," : "", entry->nodes.at[i]);
  if (count > NAMES_SHOWN) text_printf(out, " and %d more", count - NAMES_SHOWN);
  text_printf(out, ": %s", entry->why);
}

void survey_nodes(Lowering *l, NodeList nodes) {
  Survey s = {.lowering = l};
  l->nodes += survey_list(&s, nodes, 0);
  check_node_count(l->ctx, l->nodes);
  if (!s.found.count) return;
  Text list = {.ctx = l->ctx};
  for (int i = 0; i < s.found.count; i++) print_unsupported(&list, s.found.at[i]);
  fail(l->ctx, "unsupported operator%s:%s", s.found.count > 1 ? "s" : "", text_string(&list));
}
