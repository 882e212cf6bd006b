/* The model's edges: its inputs with the shapes and values that the options give them, its outputs, and cuts. */
#include "ops/lower.h"
#include "ir/size_search.h"

#include <string.h>

#include "ops/bits.h"
#include "ops/counted.h"
#include "ops/cuts.h"
#include "ops/sequence.h"
#include "ops/state.h"

typedef struct {
  Context *ctx;
  const OnnxGraph *source;
  const LowerOptions *options;
  Lowering lowering;
  Scope scope;
  Map declared; /* the OnnxValue of each name that has one */
  Map defined;  /* every name of the main graph */
} Edges;

static void index_values(Context *ctx, Map *by_name, OnnxValues values) {
  for (int i = 0; i < values.count; i++) map_put_string(ctx, by_name, values.at[i].name, &values.at[i]);
}

static void index_names(Context *ctx, Map *set, OnnxNames names) {
  for (int i = 0; i < names.count; i++)
    if (*names.at[i]) map_put_string(ctx, set, names.at[i], names.at[i]);
}

static void index_model(Edges *e) {
  Lowering *l = &e->lowering;
  index_operators(e->ctx, &l->operators);
  for (int i = 0; i < l->model->functions.count; i++) {
    const OnnxFunction *f = &l->model->functions.at[i];
    map_put_string(e->ctx, &l->functions, function_key(e->ctx, f->domain, f->name, f->overload), f);
  }
  for (int i = 0; i < e->options->keep_fp32.count; i++)
    map_put_string(e->ctx, &l->keep_fp32, e->options->keep_fp32.at[i], NEW(e->ctx, bool));
  index_names(e->ctx, &l->cuts, e->options->cut_from);
  index_values(e->ctx, &e->declared, e->source->value_infos);
  index_values(e->ctx, &e->declared, e->source->outputs);
  index_values(e->ctx, &e->declared, e->source->inputs);
  if (!e->options->cut_from.count && !e->options->cut_to.count) return;
  index_values(e->ctx, &e->defined, e->source->inputs);
  for (int i = 0; i < e->source->initializers.count; i++)
    map_put_string(e->ctx, &e->defined, e->source->initializers.at[i].name, e);
  for (int i = 0; i < e->source->nodes.count; i++) index_names(e->ctx, &e->defined, e->source->nodes.at[i].outputs);
}

static bool is_input(const Edges *e, const char *name) {
  for (int i = 0; i < e->source->inputs.count; i++)
    if (!strcmp(e->source->inputs.at[i].name, name)) return true;
  return false;
}

static bool has_dim(const OnnxValue *value, const char *name) {
  for (int i = 0; value && i < value->dims.count; i++)
    if (value->dims.at[i].size < 0 && !strcmp(value->dims.at[i].name, name)) return true;
  return false;
}

static bool any_input_has_dim(const Edges *e, const char *name) {
  for (int i = 0; i < e->source->inputs.count; i++)
    if (has_dim(&e->source->inputs.at[i], name)) return true;
  for (int i = 0; i < e->options->cut_from.count; i++)
    if (has_dim(map_get_string(&e->declared, e->options->cut_from.at[i]), name)) return true;
  return false;
}

static void check_tensor_names(const Edges *e, OnnxNames names, const char *flag) {
  for (int i = 0; i < names.count; i++)
    if (!map_get_string(&e->defined, names.at[i])) fail(e->ctx, "%s: the model has no tensor '%s'", flag, names.at[i]);
}

static void check_option_names(const Edges *e) {
  const LowerOptions *o = e->options;
  check_tensor_names(e, o->cut_from, "--cut-from");
  check_tensor_names(e, o->cut_to, "--cut-to");
  for (int i = 0; i < o->dims.count; i++)
    if (!any_input_has_dim(e, o->dims.at[i].name))
      fail(e->ctx, "--dim: no input has a dimension named '%s'", o->dims.at[i].name);
  for (int i = 0; i < o->shapes.count; i++)
    if (!is_input(e, o->shapes.at[i].input) && !map_get_string(&e->lowering.cuts, o->shapes.at[i].input))
      fail(e->ctx, "--shape: the model has no input '%s'", o->shapes.at[i].input);
  for (int i = 0; i < o->consts.count; i++)
    if (!is_input(e, o->consts.at[i].input))
      fail(e->ctx, "--const: the model has no input '%s'", o->consts.at[i].input);
}

static const OnnxTensor *given_value(const Edges *e, const char *name) {
  for (int i = 0; i < e->options->consts.count; i++)
    if (!strcmp(e->options->consts.at[i].input, name)) return &e->options->consts.at[i].value;
  return NULL;
}

static void expect_tensor(const Edges *e, const OnnxValue *value, const char *side) {
  static const char *const kinds[] = {[ONNX_VALUE_SEQUENCE] = "a sequence",
                                      [ONNX_VALUE_MAP] = "a map",
                                      [ONNX_VALUE_OPTIONAL] = "an optional",
                                      [ONNX_VALUE_SPARSE] = "a sparse tensor"};
  if (kinds[value->kind])
    fail(e->ctx, "%s '%s' is %s, and only tensors are supported", side, value->name, kinds[value->kind]);
}

static Type input_type(const Edges *e, const OnnxValue *input) {
  Type type;
  expect_tensor(e, input, "input");
  if (!input->type) fail(e->ctx, "input '%s' has no type", input->name);
  if (!type_from_onnx_code(input->type, &type))
    fail(e->ctx, "input '%s' has type %s, which is not supported" USE_ANOTHER_TYPE, input->name,
         onnx_type_name(input->type));
  return type;
}

static void declare_input(Edges *e, const OnnxValue *input) {
  Type type = input_type(e, input);
  Shape shape = input_shape(e->lowering.graph, e->options, input);
  const char *place = context_locate(e->ctx, format(e->ctx, "input '%s'", input->name));
  define_input(&e->scope, input->name, type, shape);
  context_locate(e->ctx, place);
}

static void fix_input(Edges *e, const OnnxValue *input, const OnnxTensor *value) {
  expect_tensor(e, input, "input");
  if (input->type && input->type != value->type)
    fail(e->ctx, "--const gives input '%s' type %s, but the model declares %s", input->name,
         onnx_type_name(value->type), onnx_type_name(input->type));
  if (!fits_declaration(e->lowering.graph, input, value->shape))
    fail(e->ctx, "--const gives input '%s' shape %s, but the model declares %s", input->name,
         shape_string(e->ctx, &value->shape), declared_shape_string(e->lowering.graph, input));
  scope_define(&e->scope, input->name, import_tensor(e->lowering.graph, &e->lowering.narrow, value));
}

/* An input that has an initializer is a weight. With cuts, one that nothing reads is left out. */
static ValueList fed_inputs(const Edges *e, const Map *read) {
  bool cut = e->options->cut_from.count || e->options->cut_to.count;
  ValueList inputs = {0};
  for (int i = 0; i < e->source->inputs.count; i++) {
    const char *name = e->source->inputs.at[i].name;
    if (given_value(e, name) || map_get_string(&e->scope.values, name)) continue;
    if (!cut || map_get_string(read, name)) PUSH(e->ctx, inputs, &e->source->inputs.at[i]);
  }
  return inputs;
}

/* `cuts` are those that need nothing before them. The others become inputs when their nodes are lowered. */
static void define_inputs(Edges *e, const Map *read, const Map *cuts) {
  OnnxNames cut_from = e->options->cut_from;
  ValueList inputs = fed_inputs(e, read);
  int own = inputs.count;
  for (int i = 0; i < cut_from.count; i++)
    if (map_get_string(cuts, cut_from.at[i])) PUSH(e->ctx, inputs, map_get_string(cuts, cut_from.at[i]));
  for (int i = 0; i < inputs.count; i++) (void)input_type(e, inputs.at[i]); /* no flag mends these, so they go first */
  require_shapes(e->lowering.graph, e->options, inputs);

  for (int i = 0; i < e->source->inputs.count; i++) {
    const OnnxTensor *value = given_value(e, e->source->inputs.at[i].name);
    if (value) fix_input(e, &e->source->inputs.at[i], value);
  }
  for (int i = 0; i < own; i++) declare_input(e, inputs.at[i]);
  for (int i = 0; i < cut_from.count; i++) {
    const char *name = cut_from.at[i];
    const Value *known = map_get_string(&e->scope.values, name);
    if (known && known->stored)
      define_cut(&e->scope, name, scope_tensor(&e->scope, name));
    else if (map_get_string(cuts, name))
      declare_input(e, map_get_string(cuts, name));
  }
}

static OnnxNames output_names(const Edges *e) {
  OnnxNames names = e->options->cut_to;
  for (int i = 0; !e->options->cut_to.count && i < e->source->outputs.count; i++)
    PUSH(e->ctx, names, e->source->outputs.at[i].name);
  if (!names.count) fail(e->ctx, "the model has no outputs");
  return names;
}

/* A stale declared shape is common in edited models and changes no result, so it is only worth a warning. */
static void define_output(Edges *e, const char *name) {
  Tensor *t = scope_tensor(&e->scope, name);
  if (!t) fail(e->ctx, "an output of the model has no name");
  const OnnxValue *declared = map_get_string(&e->declared, name);
  if (declared) expect_tensor(e, declared, "output");
  const Sequence *sequence = sequence_behind(&e->scope, t);
  if (sequence) fail(e->ctx, "output '%s' is %s, and only tensors are supported", name, sequence_kind(sequence));
  int type = onnx_type_of(&e->lowering.narrow, t);
  if (narrow_type(&e->lowering.narrow, t))
    fail(e->ctx, "output '%s' has type %s, which is not supported" USE_ANOTHER_TYPE, name, onnx_type_name(type));
  if (declared && declared->type == ONNX_BFLOAT16)
    fail(e->ctx, "output '%s' has type bfloat16, which is not supported" USE_ANOTHER_TYPE, name);
  if (declared && declared->type && declared->type != type)
    fail(e->ctx, "output '%s' is declared with type %s, but has type %s", name, onnx_type_name(declared->type),
         onnx_type_name(type));
  if (declared && !e->options->shapes.count && !e->options->pinned &&
      !fits_declaration(e->lowering.graph, declared, t->shape) &&
      first_mention(e->ctx, format(e->ctx, "shape of output %s", name)))
    warn(e->ctx, "output '%s' is declared with shape %s, but has shape %s", name,
         declared_shape_string(e->lowering.graph, declared), shape_text(t->graph, t->shape));
  graph_output(e->lowering.graph, name, t);
}

/* Inputs that served only to find a cut's shape go. */
static void drop_inputs_before_cuts(Edges *e, const Map *read) {
  Graph *graph = e->lowering.graph;
  for (int i = 0; i < e->options->cut_from.count; i++)
    if (!map_get_string(read, e->options->cut_from.at[i]))
      fail(e->ctx, "--cut-from: no output depends on '%s'", e->options->cut_from.at[i]);
  int kept = 0;
  for (int i = 0; i < graph->inputs.count; i++)
    if (map_get_string(read, graph->inputs.at[i].name)) graph->inputs.at[kept++] = graph->inputs.at[i];
  graph->inputs.count = kept;
}

static void check_kept_nodes(const Edges *e) {
  for (int i = 0; i < e->options->keep_fp32.count; i++) {
    const char *name = e->options->keep_fp32.at[i];
    if (!*(const bool *)map_get_string(&e->lowering.keep_fp32, name))
      fail(e->ctx, "--keep-fp32: the outputs depend on no node named '%s'", name);
  }
}

/* The nodes that the outputs need, not looking behind `cuts`. `read` receives every name that they read. */
static NodeList nodes_up_to(const Edges *e, const Map *cuts, Map *read) {
  index_names(e->ctx, read, e->lowering.outputs);
  return needed_nodes(e->ctx, e->source, read, cuts);
}

typedef struct {
  const OnnxModel *model;
  const LowerOptions *options;
  TypeGuess guess;
  const LeastSize *least; /* of each dimension; or NULL */
  Graph *graph;
} Attempt;

static void lower_once(Context *ctx, void *user) {
  Attempt *attempt = user;
  const OnnxModel *model = attempt->model;
  Edges e = {.ctx = ctx, .source = &model->graph, .options = attempt->options};
  Lowering *l = &e.lowering;
  *l = (Lowering){.ctx = ctx, .graph = graph_create(ctx), .model = model, .options = e.options};
  e.scope = (Scope){.lowering = l, .opsets = &model->opsets, .path = ""};
  index_model(&e);
  if (!e.options->shared) check_option_names(&e);
  add_dimensions(l->graph, e.options, attempt->least);

  l->outputs = output_names(&e);
  Map read = {0}, read_after_cuts = {0}, cuts = describe_cuts(l, &e.declared, &attempt->guess);
  NodeList nodes = nodes_up_to(&e, &cuts, &read);
  l->needed = l->cuts.count ? nodes_up_to(&e, &l->cuts, &read_after_cuts) : nodes;
  survey_nodes(l, nodes);

  scope_define_initializers(&e.scope, e.source);
  define_inputs(&e, &read, &cuts);
  map_release(ctx, &read);
  lower_nodes(&e.scope, nodes);
  for (int i = 0; i < l->outputs.count; i++) define_output(&e, l->outputs.at[i]);
  if (l->cuts.count) drop_inputs_before_cuts(&e, &read_after_cuts);
  if (!e.options->shared) check_kept_nodes(&e);
  keep_states(l->graph, model, e.options);
  if (e.options->samples) forget_sample_values(l->graph);
  map_release(ctx, &e.scope.values);
  attempt->graph = l->graph;
}

static bool may_have_negative_sizes(const Graph *graph) {
  for (int i = 0; i < graph->tensors.count; i++) {
    const Shape *shape = &graph->tensors.at[i]->shape;
    for (int axis = 0; axis < shape->rank; axis++)
      if (shape->size[axis] && shape->size[axis]->lo < 0) return true;
  }
  return false;
}

/* A range may start below what the model takes, as 1..160000 does for windows of 400 samples. Index algebra can prove
 * little of sizes that may be negative, so the model is lowered again, from the least ones that it takes. */
static Graph *lower_from_least_sizes(Context *ctx, const Attempt *first, int number) {
  const Graph *wide = first->graph;
  LeastSize *least = NEW_ARRAY(ctx, LeastSize, wide->dimensions.count);
  for (int i = 0; i < wide->dimensions.count; i++) least[i] = find_least_size(wide, i);
  Attempt again = {first->model, first->options, {.attempt = number, .attempts = 1}, .least = least};
  lower_once(ctx, &again);
  return again.graph;
}

/* Without a cut of unknown type there is one attempt. If all fail, the first has the likeliest types, so it speaks. */
Graph *lower_model(Context *ctx, const OnnxModel *model, const LowerOptions *options) {
  const char *first_failure = NULL;
  for (int number = 0, attempts = 1; number < attempts; number++) {
    Attempt attempt = {model, options, .guess = {.attempt = number, .attempts = 1}};
    const char *failure = context_try(ctx, lower_once, &attempt);
    if (!failure) {
      report_guess(ctx, &attempt.guess);
      return may_have_negative_sizes(attempt.graph) ? lower_from_least_sizes(ctx, &attempt, number) : attempt.graph;
    }
    if (!first_failure) first_failure = format(ctx, "%s", failure);
    attempts = attempt.guess.attempts;
  }
  fail(ctx, "%s", first_failure);
}
