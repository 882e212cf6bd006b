/* Lowers nodes in order, with names resolved in scopes. Functions and subgraphs are inlined. */
#include "ops/walk.h"

#include <string.h>

#include "ops/cuts.h"
#include "ops/sequence.h"
#include "ops/shape_values.h"

static void define_value(Scope *scope, const char *name, Value value) {
  Value *kept = NEW(scope->lowering->ctx, Value);
  *kept = value;
  map_put_string(scope->lowering->ctx, &scope->values, name, kept);
}

void scope_define(Scope *scope, const char *name, Tensor *tensor) {
  if (tensor && !tensor->name) tensor->name = name;
  define_value(scope, name, (Value){.tensor = tensor});
}

void scope_define_initializers(Scope *scope, const OnnxGraph *graph) {
  for (int i = 0; i < graph->initializers.count; i++)
    define_value(scope, graph->initializers.at[i].name, (Value){.stored = &graph->initializers.at[i]});
}

Tensor *scope_tensor(Scope *scope, const char *name) {
  Lowering *l = scope->lowering;
  if (!*name) return NULL;
  Value *value = NULL;
  for (; scope && !value; scope = scope->outer) value = map_get_string(&scope->values, name);
  if (!value) fail(l->ctx, "tensor '%s' is not defined", name);
  if (value->stored && !value->tensor) {
    value->tensor = import_tensor(l->graph, &l->narrow, value->stored);
    value->tensor->name = name;
  }
  return value->tensor;
}

Tensor *define_input(Scope *scope, const char *name, Type type, Shape shape) {
  Tensor *input = tensor_input(scope->lowering->graph, name, type, checked_shape(scope->lowering->ctx, shape));
  scope_define(scope, name, input);
  return input;
}

void define_cut(Scope *scope, const char *name, const Tensor *replaced) {
  const Sequence *sequence = sequence_behind(scope, replaced);
  if (sequence)
    fail(scope->lowering->ctx, "--cut-from: '%s' is %s, and only tensors are supported", name, sequence_kind(sequence));
  const ShapeBinding *given = given_shape(scope->lowering->options, name);
  define_input(scope, name, replaced->type, given ? bound_shape(scope->lowering->graph, given) : replaced->shape);
}

static const OnnxAttr *attr_named(OnnxAttrs attrs, const char *name) {
  for (int i = 0; i < attrs.count; i++)
    if (!strcmp(attrs.at[i].name, name)) return &attrs.at[i];
  return NULL;
}

/* A reference takes the caller's value, else the function's default, else leaves the attribute out. */
static OnnxAttrs resolve_attributes(const Scope *scope, OnnxAttrs written) {
  Context *ctx = scope->lowering->ctx;
  OnnxAttrs attrs = {0};
  for (int i = 0; i < written.count; i++) {
    const OnnxAttr *own = &written.at[i], *given = own;
    if (*own->ref) {
      if (!scope->function) fail(ctx, "attribute '%s' refers to '%s' outside a function", own->name, own->ref);
      given = attr_named(scope->arguments, own->ref);
      if (!given) given = attr_named(scope->function->defaults, own->ref);
      if (!given) continue;
      if (*given->ref) fail(ctx, "the default of attribute '%s' is a reference", given->name);
    }
    if (!scope->function) continue;
    PUSH(ctx, attrs, *given);
    attrs.at[attrs.count - 1].name = own->name;
  }
  return scope->function ? attrs : written;
}

static int64_t find_opset(const OnnxOpsets *opsets, const char *domain) {
  for (int i = 0; i < opsets->count; i++)
    if (!strcmp(opsets->at[i].domain, domain)) return opsets->at[i].version;
  return 0;
}

static int opset_of(const Scope *scope, const char *domain) {
  Context *ctx = scope->lowering->ctx;
  int64_t version = find_opset(scope->opsets, domain);
  if (!version) version = find_opset(&scope->lowering->model->opsets, domain);
  if (version < 1) fail(ctx, "the model imports no opset for the domain '%s'", *domain ? domain : "ai.onnx");
  if (version > NEWEST_OPSET)
    fail(ctx,
         "the model has opset %" PRId64 ", and the newest that is supported is %d; export it at an earlier one, or "
         "lower it with onnx.version_converter",
         version, NEWEST_OPSET);
  return (int)version;
}

/* Lowers a function's body or a branch, whose outputs become the node's. */
static void lower_body(Node *n, Scope *inner, const OnnxGraph *body, NodeList nodes) {
  inner->depth = n->scope->depth + 1;
  REQUIRE(n, inner->depth <= ONNX_MAX_NESTING, "functions and branches nest deeper than the limit of %d",
          ONNX_MAX_NESTING);
  inner->keep_fp32 = n->graph->origin->keep_fp32;
  scope_define_initializers(inner, body);
  lower_nodes(inner, nodes);
  for (int i = 0; i < n->outputs && i < body->outputs.count; i++)
    n->out[i] = scope_tensor(inner, body->outputs.at[i].name);
  map_release(n->ctx, &inner->values);
}

static void inline_function(Node *n, const OnnxFunction *function) {
  const OnnxGraph *body = &function->body;
  REQUIRE(n, n->inputs <= body->inputs.count, "there are %d inputs, but the function takes %d", n->inputs,
          body->inputs.count);
  Scope inner = {.lowering = n->scope->lowering,
                 .opsets = &function->opsets,
                 .function = function,
                 .arguments = n->attrs,
                 .path = format(n->ctx, "%s/", n->graph->origin->node)};
  for (int i = 0; i < body->inputs.count; i++)
    scope_define(&inner, body->inputs.at[i].name, i < n->inputs ? n->in[i] : NULL);
  lower_body(n, &inner, body, output_nodes(n->ctx, body));
}

void lower_subgraph(Node *n, const OnnxGraph *graph) {
  Scope inner = *n->scope;
  inner.outer = n->scope;
  inner.values = (Map){0};
  for (int i = 0; i < graph->inputs.count; i++) scope_define(&inner, graph->inputs.at[i].name, n->in[i]);
  NodeList nodes = output_nodes(n->ctx, graph);
  survey_nodes(inner.lowering, nodes);
  lower_body(n, &inner, graph, nodes);
}

Tensor *through_subgraph(Node *n, const char *name, Tensor *x) {
  const OnnxAttr *attr = attr_find(n, name, ONNX_ATTR_GRAPH);
  if (!attr) return x;
  REQUIRE(n, attr->graph->inputs.count == 1 && attr->graph->outputs.count == 1,
          "'%s' must have one input and one output", name);
  Node call = node_on(n, x, NULL, NULL);
  lower_subgraph(&call, attr->graph);
  REQUIRE(n, call.out[0] && !sequence_behind(n->scope, call.out[0]), "'%s' gives no tensor", name);
  expect_type(n, call.out[0], name, x->type);
  expect_shape(n, call.out[0], name, x->shape);
  return call.out[0];
}

static void apply_operator(Node *n, const OnnxNode *node, const Operator *op) {
  n->opset = opset_of(n->scope, node->domain);
  n->variant = op->variant;
  upgrade_node(n, op);
  check_signature(n, op);
  check_ranges(n, op);
  op->lower(n);
  /* An operator that takes every type only moves elements, so narrow integers stay narrow. */
  int narrow = op->types == (ANY | NARROW) && *op->inputs == 'T' ? narrow_type(n->narrow, n->in[0]) : 0;
  if (narrow) mark_narrow(n->narrow, n->out[0], narrow);
}

static const Origin *origin_of(const Scope *scope, const OnnxNode *node, const Operator *op) {
  Lowering *l = scope->lowering;
  Origin *origin = NEW(l->ctx, Origin);
  origin->node = *scope->path ? format(l->ctx, "%s%s", scope->path, node_name(node)) : node_name(node);
  origin->op = !op ? "Function" : *node->domain ? strrchr(op->name, '.') + 1 : op->name;
  bool *kept = map_get_string(&l->keep_fp32, origin->node);
  if (kept) *kept = true;
  origin->branch = l->graph->origin->branch;
  origin->keep_fp32 = kept || scope->keep_fp32;
  return origin;
}

static void define_outputs(const Node *n, const OnnxNode *node) {
  Scope *scope = n->scope;
  for (int i = 0; i < node->outputs.count; i++) {
    const char *name = node->outputs.at[i];
    if (!*name) continue;
    REQUIRE(n, n->out[i], "the operator has no output %d ('%s')", i + 1, name);
    checked_shape(n->ctx, n->out[i]->shape);
    if (!narrow_type(n->narrow, n->out[i]) && !sequence_behind(scope, n->out[i]))
      n->out[i] = with_sizes_folded(n->out[i]);
    if (scope->depth || !map_get_string(&scope->lowering->cuts, name))
      scope_define(scope, name, n->out[i]);
    else if (!map_get_string(&scope->values, name))
      define_cut(scope, name, n->out[i]);
  }
}

static int named_count(OnnxNames names) {
  while (names.count && !*names.at[names.count - 1]) names.count--;
  return names.count;
}

static void lower_node(Scope *scope, const OnnxNode *node) {
  Lowering *l = scope->lowering;
  const OnnxFunction *function = find_function(l, node);
  const Operator *op = function ? NULL : find_operator(l, node);
  const Origin *outer_origin = l->graph->origin;
  l->graph->origin = origin_of(scope, node, op);
  const char *outer_place = context_locate(l->ctx, format(l->ctx, "node '%s' (%s)", l->graph->origin->node, node->op));

  Tensor *in[NODE_PORTS] = {0}, *out[NODE_PORTS] = {0};
  Node n = {.ctx = l->ctx,
            .graph = l->graph,
            .inputs = named_count(node->inputs),
            .outputs = node->outputs.count,
            .attrs = resolve_attributes(scope, node->attrs),
            .narrow = &l->narrow,
            .scope = scope};
  n.in = n.inputs <= NODE_PORTS ? in : NEW_ARRAY(l->ctx, Tensor *, n.inputs);
  n.out = n.outputs <= NODE_PORTS ? out : NEW_ARRAY(l->ctx, Tensor *, n.outputs);
  for (int i = 0; i < n.inputs; i++) n.in[i] = scope_tensor(scope, node->inputs.at[i]);
  if (function)
    inline_function(&n, function);
  else
    apply_operator(&n, node, op); /* the survey lets only those through that have a lowering */
  define_outputs(&n, node);
  REQUIRE(&n, l->graph->tensors.count <= MAX_TENSORS, "the model unrolls to more tensors than the limit of %d",
          MAX_TENSORS);

  context_locate(l->ctx, outer_place);
  l->graph->origin = outer_origin;
}

void lower_nodes(Scope *scope, NodeList nodes) {
  for (int i = 0; i < nodes.count; i++) lower_node(scope, nodes.at[i]);
}
