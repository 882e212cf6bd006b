/* Puts nodes in topological order, moving as few as it can, and checks that each name is defined exactly once. What a
 * subgraph reads from outside counts as an input of the node that holds it. */
#include "onnx/reader.h"

typedef enum { UNSEEN, OPEN, PLACED } Mark;

typedef struct Vertex {
  const OnnxNode *node; /* NULL for inputs and initializers */
  OnnxNames captured;
  int next; /* of its inputs, then its captured names */
  Mark mark;
  struct Vertex *reader; /* below it on the search's stack */
} Vertex;

typedef struct {
  Reader *r;
  bool in_function;
  OnnxNames *captured; /* collects the names from outside; NULL where there is no outside */
  Map definitions;
} Scope;

static void order_graph(Scope scope, OnnxGraph *graph);

static const char *spelled_at(const Scope *s, const char *name) { return map_get(&s->r->spelled_at, name); }

static const char *describe(const Scope *s, const OnnxNode *node) {
  const char *name = *node->name || !node->outputs.count ? node->name : node->outputs.at[0];
  return format(s->r->ctx, "node '%s' (%s)", name, node->op);
}

static void define(Scope *s, const char *name, const Vertex *vertex) {
  if (!*name) reader_fail(s->r, spelled_at(s, name), "an input or initializer has no name");
  if (map_get_string(&s->definitions, name))
    reader_fail(s->r, spelled_at(s, name), "tensor '%s' is defined twice", name);
  map_put_string(s->r->ctx, &s->definitions, name, vertex);
}

/* An initializer may also be listed as an input, once. */
static void define_sources(Scope *s, const OnnxGraph *graph) {
  Vertex *sources = NEW_ARRAY(s->r->ctx, Vertex, 2), *initializer = &sources[0], *input = &sources[1];
  initializer->mark = input->mark = PLACED;
  for (int i = 0; i < graph->initializers.count; i++) define(s, graph->initializers.at[i].name, initializer);
  for (int i = 0; i < graph->inputs.count; i++) {
    const char *name = graph->inputs.at[i].name;
    if (map_get_string(&s->definitions, name) == initializer)
      map_put_string(s->r->ctx, &s->definitions, name, input);
    else
      define(s, name, input);
  }
}

static void check_attributes(const Scope *s, const OnnxAttrs *attrs, OnnxNames *captured) {
  Map seen = {0};
  for (int i = 0; i < attrs->count; i++) {
    const OnnxAttr *attr = &attrs->at[i];
    const char *at = spelled_at(s, attr->name);
    if (map_get_string(&seen, attr->name)) reader_fail(s->r, at, "attribute '%s' is given twice", attr->name);
    map_put_string(s->r->ctx, &seen, attr->name, attr);
    if (*attr->ref && !s->in_function)
      reader_fail(s->r, at, "attribute '%s' refers to '%s' outside a function's body", attr->name, attr->ref);
    if (attr->graph) order_graph((Scope){.r = s->r, .in_function = s->in_function, .captured = captured}, attr->graph);
  }
  map_release(s->r->ctx, &seen);
}

static Vertex *look_up(const Scope *s, const char *name, const OnnxNode *user) {
  Vertex *found = map_get_string(&s->definitions, name);
  if (found) return found;
  if (!s->captured)
    reader_fail(s->r, spelled_at(s, name), "%s uses the undefined tensor '%s'",
                user ? describe(s, user) : "the list of outputs", name);
  PUSH(s->r->ctx, *s->captured, name);
  return NULL;
}

/* Depth first, without recursion: a node follows all that it reads. Returns the end of what was placed. */
static OnnxNode *place(const Scope *s, Vertex *top, OnnxNode *out) {
  while (top) {
    const OnnxNames *inputs = &top->node->inputs;
    top->mark = OPEN;
    if (top->next == inputs->count + top->captured.count) {
      *out++ = *top->node;
      top->mark = PLACED;
      top = top->reader;
      continue;
    }
    int i = top->next++;
    const char *name = i < inputs->count ? inputs->at[i] : top->captured.at[i - inputs->count];
    Vertex *writer = *name ? look_up(s, name, top->node) : NULL;
    if (!writer || writer->mark == PLACED) continue;
    if (writer->mark == OPEN)
      reader_fail(s->r, spelled_at(s, name), "the graph has a cycle: %s needs '%s', which depends on that node",
                  describe(s, top->node), name);
    writer->reader = top;
    top = writer;
  }
  return out;
}

static void order_graph(Scope scope, OnnxGraph *graph) {
  Context *ctx = scope.r->ctx;
  int count = graph->nodes.count;
  Vertex *vertices = allocate_block(ctx, count * (int64_t)sizeof *vertices);
  define_sources(&scope, graph);
  for (int i = 0; i < count; i++) {
    const OnnxNode *node = vertices[i].node = &graph->nodes.at[i];
    check_attributes(&scope, &node->attrs, &vertices[i].captured);
    for (int k = 0; k < node->outputs.count; k++)
      if (*node->outputs.at[k]) define(&scope, node->outputs.at[k], &vertices[i]);
  }
  OnnxNode *sorted = allocate_block(ctx, count * (int64_t)sizeof *sorted), *end = sorted;
  for (int i = 0; i < count; i++)
    if (vertices[i].mark == UNSEEN) end = place(&scope, &vertices[i], end);
  for (int i = 0; i < graph->outputs.count; i++) {
    const char *name = graph->outputs.at[i].name;
    if (!*name) reader_fail(scope.r, spelled_at(&scope, name), "an output of graph '%s' has no name", graph->name);
    (void)look_up(&scope, name, NULL);
  }
  for (int i = 0; i < count; i++) graph->nodes.at[i] = sorted[i];
  map_release(ctx, &scope.definitions);
  release_block(ctx, sorted);
  release_block(ctx, vertices);
}

void order_model(Reader *r) {
  order_graph((Scope){.r = r}, &r->model->graph);
  for (int i = 0; i < r->model->functions.count; i++) {
    OnnxFunction *function = &r->model->functions.at[i];
    check_attributes(&(Scope){.r = r}, &function->defaults, NULL);
    order_graph((Scope){.r = r, .in_function = true}, &function->body);
  }
  map_release(r->ctx, &r->spelled_at);
  map_release(r->ctx, &r->files);
}
