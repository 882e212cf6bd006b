/* The message for operators that cannot be lowered: all of them at once, and the cut that avoids them. */
#include <string.h>

#include "ops/walk.h"

enum { NAMES_SHOWN = 8, DEEPEST_SEARCH = 4 * ONNX_MAX_NESTING };

typedef struct {
  const char *op, *why;
  OnnxNames nodes;
} Unsupported;

typedef struct {
  const Lowering *lowering;
  Map verdicts; /* from a node or a graph to a bool: whether it holds an unsupported operator */
  Map by_op;
  Vec(Unsupported *) found;
} Search;

static const char *why_unsupported(const OnnxNode *node, const Operator *op) {
  if (op) return op->refusal;
  if (!strncmp(node->domain, "com.microsoft", strlen("com.microsoft")))
    return "it is ONNX Runtime's own; if its optimizer made this model, compile the original";
  return "it is not a known operator";
}

static void record(Search *s, const OnnxNode *node, const Operator *op, const OnnxNode *owner) {
  Context *ctx = s->lowering->ctx;
  const char *name = qualified_name(ctx, node);
  Unsupported *entry = map_get_string(&s->by_op, name);
  if (!entry) {
    entry = KEEP(ctx, Unsupported, .op = name, .why = why_unsupported(node, op));
    map_put_string(ctx, &s->by_op, name, entry);
    PUSH(ctx, s->found, entry);
  }
  const char *inside = owner ? format(ctx, " (inside the %s '%s')", owner->op, node_name(owner)) : "";
  PUSH(ctx, entry->nodes, format(ctx, "'%s'%s", node_name(node), inside));
}

static bool search_node(Search *s, const OnnxNode *node, const OnnxNode *owner, int depth);

/* `owner` is the node whose branch or body this is, or NULL. */
static bool search_graph(Search *s, const OnnxGraph *graph, const OnnxNode *owner, int depth) {
  Context *ctx = s->lowering->ctx;
  bool *holds = map_get(&s->verdicts, graph);
  if (holds || depth > DEEPEST_SEARCH) return holds && *holds;
  holds = NEW(ctx, bool);
  map_put(ctx, &s->verdicts, graph, holds);
  NodeList nodes = output_nodes(ctx, graph);
  for (int i = 0; i < nodes.count; i++) *holds |= search_node(s, nodes.at[i], owner, depth + 1);
  return *holds;
}

static bool search_node(Search *s, const OnnxNode *node, const OnnxNode *owner, int depth) {
  bool *holds = map_get(&s->verdicts, node);
  if (holds) return *holds;
  holds = NEW(s->lowering->ctx, bool);
  map_put(s->lowering->ctx, &s->verdicts, node, holds);
  const OnnxFunction *function = find_function(s->lowering, node);
  const Operator *op = find_operator(s->lowering, node);
  if (function) {
    *holds = search_graph(s, &function->body, owner, depth);
  } else if (!op || !op->lower) {
    *holds = true;
    record(s, node, op, owner);
  }
  for (int i = 0; i < node->attrs.count; i++)
    if (node->attrs.at[i].graph) *holds |= search_graph(s, node->attrs.at[i].graph, node, depth);
  return *holds;
}

static const char *list_found(const Search *s) {
  Text out = {.ctx = s->lowering->ctx};
  text_printf(&out, "unsupported operator%s:", s->found.count > 1 ? "s" : "");
  for (int k = 0; k < s->found.count; k++) {
    const Unsupported *entry = s->found.at[k];
    int count = entry->nodes.count;
    text_printf(&out, "\n  %s, in node%s", entry->op, count > 1 ? "s" : "");
    for (int i = 0; i < count && i < NAMES_SHOWN; i++) text_printf(&out, "%s %s", i ? "," : "", entry->nodes.at[i]);
    if (count > NAMES_SHOWN) text_printf(&out, " and %d more", count - NAMES_SHOWN);
    text_printf(&out, ": %s", entry->why);
  }
  return text_string(&out);
}

/* What a tensor of the main graph depends on. A node's outputs take the greatest among its operands. */
typedef enum { ON_CONSTANTS, ON_INPUTS, ON_UNSUPPORTED } Dependence;

typedef struct {
  Context *ctx;
  Map dependence; /* by name, for the nodes' outputs */
  Map inputs;     /* the names of the model's and the cuts' */
  Map listed;
  Text flags;
} Frontier;

static Dependence dependence_of(const Frontier *f, const char *name) {
  if (map_get_string(&f->inputs, name)) return ON_INPUTS;
  const Dependence *known = map_get_string(&f->dependence, name);
  return known ? *known : ON_CONSTANTS;
}

static void add_flag(Frontier *f, const char *flag, const char *name) {
  if (!*name || map_get_string(&f->listed, name)) return;
  map_put_string(f->ctx, &f->listed, name, name);
  text_printf(&f->flags, " %s %s", flag, shell_word(f->ctx, name));
}

/* Only what was computed from the inputs is worth having as an output. */
static void offer_as_outputs(Frontier *f, OnnxNames names) {
  for (int i = 0; i < names.count; i++)
    if (dependence_of(f, names.at[i]) == ON_INPUTS && !map_get_string(&f->inputs, names.at[i]))
      add_flag(f, "--cut-to", names.at[i]);
}

static void index_inputs(Frontier *f, const Lowering *l) {
  const OnnxGraph *graph = &l->model->graph;
  OnnxNames cuts = l->options->cut_from;
  for (int i = 0; i < graph->inputs.count; i++) map_put_string(f->ctx, &f->inputs, graph->inputs.at[i].name, f);
  for (int i = 0; i < graph->initializers.count; i++)
    map_put_string(f->ctx, &f->inputs, graph->initializers.at[i].name, NULL);
  for (int i = 0; i < cuts.count; i++) map_put_string(f->ctx, &f->inputs, cuts.at[i], f);
}

/* The last tensors that can be computed become the outputs. Where there are none, the unsupported nodes come first, and
 * their results can become inputs. */
static const char *advise_cut(Search *s) {
  const Lowering *l = s->lowering;
  Frontier f = {.ctx = l->ctx, .flags = {.ctx = l->ctx}};
  index_inputs(&f, l);
  Map unsupported_results = {0};
  OnnxNames results = {0}; /* those of them that supported nodes read */
  for (int k = 0; k < l->needed.count; k++) {
    const OnnxNode *node = l->needed.at[k];
    OnnxNames operands = operand_names(l->ctx, node);
    bool unsupported = search_node(s, node, NULL, 0);
    Dependence *dependence = NEW(l->ctx, Dependence);
    *dependence = unsupported ? ON_UNSUPPORTED : ON_CONSTANTS;
    for (int i = 0; i < operands.count; i++)
      if (dependence_of(&f, operands.at[i]) > *dependence) *dependence = dependence_of(&f, operands.at[i]);
    bool reads_only_a_shape = !strcmp(node->op, "Shape") || !strcmp(node->op, "Size");
    if (reads_only_a_shape && *dependence == ON_INPUTS) *dependence = ON_CONSTANTS;
    for (int i = 0; i < node->outputs.count; i++)
      if (*node->outputs.at[i]) map_put_string(l->ctx, &f.dependence, node->outputs.at[i], dependence);
    if (*dependence != ON_UNSUPPORTED) continue;
    offer_as_outputs(&f, operands);
    for (int i = 0; i < node->outputs.count && unsupported; i++)
      map_put_string(l->ctx, &unsupported_results, node->outputs.at[i], node);
    for (int i = 0; i < operands.count && !unsupported; i++)
      if (map_get_string(&unsupported_results, operands.at[i])) PUSH(l->ctx, results, operands.at[i]);
  }
  offer_as_outputs(&f, l->outputs);
  if (f.flags.length) return format(l->ctx, "\nTo compile the part before, use%s", text_string(&f.flags));
  for (int i = 0; i < results.count; i++) add_flag(&f, "--cut-from", results.at[i]);
  if (f.flags.length) return format(l->ctx, "\nTo compile the part after, add%s", text_string(&f.flags));
  return "\nNo --cut-to leaves anything to compile; export the model with other operators, from those of --list-ops";
}

void refuse_unsupported(const Lowering *l, const OnnxNode *met) {
  Search s = {.lowering = l};
  const char *advice = advise_cut(&s);
  (void)search_node(&s, met, NULL, 0);
  context_locate(l->ctx, NULL);
  fail(l->ctx, "%s%s", list_found(&s), advice);
}

bool holds_unsupported(const Lowering *l, const OnnxNode *node) {
  return search_node(&(Search){.lowering = l}, node, NULL, 0);
}
