/* The model's edges: its inputs with the shapes and values that the options give them, its outputs, and cuts. */
#include "ops/lower.h"

#include <string.h>

#include "ops/walk.h"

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

static const Shape *given_shape(const Edges *e, const char *name) {
  for (int i = 0; i < e->options->shapes.count; i++)
    if (!strcmp(e->options->shapes.at[i].input, name)) return &e->options->shapes.at[i].shape;
  return NULL;
}

static const OnnxTensor *given_value(const Edges *e, const char *name) {
  for (int i = 0; i < e->options->consts.count; i++)
    if (!strcmp(e->options->consts.at[i].input, name)) return &e->options->consts.at[i].value;
  return NULL;
}

/* -1 when neither the model nor --dim gives it. */
static int64_t size_of(const Edges *e, OnnxDim dim) {
  for (int i = 0; dim.size < 0 && i < e->options->dims.count; i++)
    if (!strcmp(e->options->dims.at[i].name, dim.name)) return e->options->dims.at[i].value;
  return dim.size;
}

static bool shape_is_known(const Edges *e, const OnnxValue *value) {
  bool known = value->has_shape;
  for (int i = 0; i < value->dims.count; i++) known &= size_of(e, value->dims.at[i]) >= 0;
  return known || given_shape(e, value->name);
}

static bool fits_declaration(const Edges *e, const OnnxValue *value, Shape shape) {
  bool fits = value->dims.count == shape.rank;
  for (int i = 0; fits && i < shape.rank; i++) {
    int64_t size = size_of(e, value->dims.at[i]);
    fits = size < 0 || size == shape.dim[i];
  }
  return fits || !value->has_shape;
}

static const char *declared_shape_string(const Edges *e, const OnnxValue *value) {
  Text list = {.ctx = e->ctx};
  for (int i = 0; i < value->dims.count; i++) {
    OnnxDim dim = value->dims.at[i];
    if (size_of(e, dim) >= 0)
      text_printf(&list, "%s%" PRId64, i ? "," : "", size_of(e, dim));
    else
      text_printf(&list, "%s%s", i ? "," : "", *dim.name ? dim.name : "?");
  }
  return format(e->ctx, "[%s]", text_string(&list));
}

/* Names every --dim that the model's inputs lack, so that one more try is enough. */
static const char *missing_dim_flags(const Edges *e) {
  Text flags = {.ctx = e->ctx};
  Map named = {0};
  for (const OnnxValue *in = e->source->inputs.at; in < e->source->inputs.at + e->source->inputs.count; in++)
    for (int i = 0; i < in->dims.count && !given_shape(e, in->name) && !given_value(e, in->name); i++) {
      OnnxDim dim = in->dims.at[i];
      if (size_of(e, dim) >= 0 || !*dim.name || map_get_string(&named, dim.name)) continue;
      map_put_string(e->ctx, &named, dim.name, e);
      text_printf(&flags, strchr(dim.name, ' ') ? " --dim '%s=N'" : " --dim %s=N", dim.name);
    }
  return text_string(&flags);
}

static _Noreturn void ask_for_shape(const Edges *e, const OnnxValue *input) {
  bool named = input->has_shape;
  for (int i = 0; i < input->dims.count; i++) named &= input->dims.at[i].size >= 0 || *input->dims.at[i].name;
  if (named)
    fail(e->ctx, "input '%s' has the symbolic shape %s; add%s", input->name, declared_shape_string(e, input),
         missing_dim_flags(e));
  fail(e->ctx, "input '%s' has sizes that the model leaves open%s%s; add --shape %s=AxBx... with all of them",
       input->name, input->has_shape ? ", " : "", input->has_shape ? declared_shape_string(e, input) : "", input->name);
}

static Shape input_shape(const Edges *e, const OnnxValue *input) {
  const Shape *given = given_shape(e, input->name);
  if (given && input->has_shape && given->rank != input->dims.count)
    fail(e->ctx, "--shape gives input '%s' %d axes, but the model declares %s", input->name, given->rank,
         declared_shape_string(e, input));
  if (given) return *given;
  if (!shape_is_known(e, input)) ask_for_shape(e, input);
  if (input->dims.count > MAX_MODEL_RANK)
    fail(e->ctx, "input '%s' has %d axes, over the limit of %d", input->name, input->dims.count, MAX_MODEL_RANK);
  Shape shape = {.rank = input->dims.count};
  for (int i = 0; i < shape.rank; i++) shape.dim[i] = size_of(e, input->dims.at[i]);
  return shape;
}

static void expect_tensor(const Edges *e, const OnnxValue *value, const char *side) {
  static const char *const kinds[] = {[ONNX_VALUE_SEQUENCE] = "a sequence",
                                      [ONNX_VALUE_MAP] = "a map",
                                      [ONNX_VALUE_OPTIONAL] = "an optional",
                                      [ONNX_VALUE_SPARSE] = "a sparse tensor"};
  if (kinds[value->kind])
    fail(e->ctx, "%s '%s' is %s, and only tensors are supported", side, value->name, kinds[value->kind]);
}

static void declare_input(Edges *e, const OnnxValue *input) {
  Type type;
  expect_tensor(e, input, "input");
  if (!input->type) fail(e->ctx, "input '%s' has no type", input->name);
  if (!type_from_onnx_code(input->type, &type))
    fail(e->ctx, "input '%s' has type %s, which is not supported", input->name, onnx_type_name(input->type));
  Shape shape = input_shape(e, input);
  const char *place = context_locate(e->ctx, format(e->ctx, "input '%s'", input->name));
  define_input(&e->scope, input->name, type, shape);
  context_locate(e->ctx, place);
}

static void fix_input(Edges *e, const OnnxValue *input, const OnnxTensor *value) {
  expect_tensor(e, input, "input");
  if (input->type && input->type != value->type)
    fail(e->ctx, "--const gives input '%s' type %s, but the model declares %s", input->name,
         onnx_type_name(value->type), onnx_type_name(input->type));
  if (!fits_declaration(e, input, value->shape))
    fail(e->ctx, "--const gives input '%s' shape %s, but the model declares %s", input->name,
         shape_string(e->ctx, &value->shape), declared_shape_string(e, input));
  scope_define(&e->scope, input->name, import_tensor(e->lowering.graph, &e->lowering.narrow, value));
}

/* An input that has an initializer is a weight. With cuts, one that nothing reads is left out. */
static void define_inputs(Edges *e, const Map *read) {
  bool cut = e->options->cut_from.count || e->options->cut_to.count;
  for (int i = 0; i < e->source->inputs.count; i++) {
    const OnnxValue *input = &e->source->inputs.at[i];
    const OnnxTensor *value = given_value(e, input->name);
    if (value)
      fix_input(e, input, value);
    else if (!map_get_string(&e->scope.values, input->name) && (!cut || map_get_string(read, input->name)))
      declare_input(e, input);
  }
}

/* The cuts whose type and shape are declared. The others are learnt by lowering the nodes before them. */
static Map declared_cuts(const Edges *e) {
  Map cuts = {0};
  for (int i = 0; i < e->options->cut_from.count; i++) {
    const OnnxValue *value = map_get_string(&e->declared, e->options->cut_from.at[i]);
    if (value && value->type && shape_is_known(e, value)) map_put_string(e->ctx, &cuts, value->name, value);
  }
  return cuts;
}

static void define_cuts(Edges *e, const Map *declared) {
  for (int i = 0; i < e->options->cut_from.count; i++) {
    const char *name = e->options->cut_from.at[i];
    const Value *known = map_get_string(&e->scope.values, name);
    const OnnxValue *value = map_get_string(declared, name);
    if (known && known->stored) {
      Tensor *weight = scope_tensor(&e->scope, name);
      define_input(&e->scope, name, weight->type, weight->shape);
    } else if (!known && value) {
      declare_input(e, value);
    } else if (!known && given_shape(e, name)) {
      fail(e->ctx, "--shape: the model does not declare the type of '%s', so its shape follows from the inputs", name);
    }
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
  int type = onnx_type_of(&e->lowering.narrow, t);
  if (narrow_type(&e->lowering.narrow, t))
    fail(e->ctx, "output '%s' has type %s, which is not supported", name, onnx_type_name(type));
  if (declared && declared->type && declared->type != type)
    fail(e->ctx, "output '%s' is declared with type %s, but has type %s", name, onnx_type_name(declared->type),
         onnx_type_name(type));
  if (declared && !e->options->shapes.count && !fits_declaration(e, declared, t->shape))
    warn(e->ctx, "output '%s' is declared with shape %s, but has shape %s", name, declared_shape_string(e, declared),
         shape_string(e->ctx, &t->shape));
  graph_output(e->lowering.graph, name, t);
}

/* Inputs that served only to find a cut's shape go. */
static void drop_inputs_before_cuts(Edges *e, OnnxNames outputs) {
  Graph *graph = e->lowering.graph;
  Map read = {0};
  index_names(e->ctx, &read, outputs);
  needed_nodes(e->ctx, e->source, &read, &e->lowering.cuts);
  for (int i = 0; i < e->options->cut_from.count; i++)
    if (!map_get_string(&read, e->options->cut_from.at[i]))
      fail(e->ctx, "--cut-from: no output depends on '%s'", e->options->cut_from.at[i]);
  int kept = 0;
  for (int i = 0; i < graph->inputs.count; i++)
    if (map_get_string(&read, graph->inputs.at[i].name)) graph->inputs.at[kept++] = graph->inputs.at[i];
  graph->inputs.count = kept;
}

static void check_kept_nodes(const Edges *e) {
  for (int i = 0; i < e->options->keep_fp32.count; i++) {
    const char *name = e->options->keep_fp32.at[i];
    if (!*(const bool *)map_get_string(&e->lowering.keep_fp32, name))
      fail(e->ctx, "--keep-fp32: the outputs depend on no node named '%s'", name);
  }
}

Graph *lower_model(Context *ctx, const OnnxModel *model, const LowerOptions *options) {
  Edges e = {.ctx = ctx, .source = &model->graph, .options = options};
  e.lowering = (Lowering){.ctx = ctx, .graph = graph_create(ctx), .model = model};
  e.scope = (Scope){.lowering = &e.lowering, .opsets = &model->opsets, .path = ""};
  index_model(&e);
  check_option_names(&e);

  OnnxNames outputs = output_names(&e);
  Map read = {0}, cuts = declared_cuts(&e);
  index_names(ctx, &read, outputs);
  NodeList nodes = needed_nodes(ctx, e.source, &read, &cuts);
  survey_nodes(&e.lowering, nodes);

  scope_define_initializers(&e.scope, e.source);
  define_inputs(&e, &read);
  define_cuts(&e, &cuts);
  map_release(ctx, &read);
  lower_nodes(&e.scope, nodes);
  for (int i = 0; i < outputs.count; i++) define_output(&e, outputs.at[i]);
  if (options->cut_from.count) drop_inputs_before_cuts(&e, outputs);
  check_kept_nodes(&e);
  map_release(ctx, &e.scope.values);
  return e.lowering.graph;
}
