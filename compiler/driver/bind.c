/* What the command line's names mean in the model, and the sets of shapes that --dim asks for. */
#include <string.h>
#include <unistd.h>

#include "driver/compilation.h"
#include "driver/literal.h"
#include "driver/names.h"
#include "ops/declared.h"

static OnnxNames input_names(const Compilation *c) {
  OnnxNames names = {0};
  const OnnxValues *inputs = &c->model->graph.inputs;
  for (int i = 0; i < inputs->count; i++) PUSH(c->ctx, names, inputs->at[i].name);
  for (int i = 0; i < c->options->lower.cut_from.count; i++) PUSH(c->ctx, names, c->options->lower.cut_from.at[i]);
  return names;
}

static void add_dimension_names(Context *ctx, const OnnxValues *values, OnnxNames *names, Map *seen) {
  for (int i = 0; i < values->count; i++) {
    for (int k = 0; k < values->at[i].dims.count; k++) {
      const char *name = values->at[i].dims.at[k].name;
      if (*name && !map_get_string(seen, name)) PUSH(ctx, *names, name);
      map_put_string(ctx, seen, name, name);
    }
  }
}

static OnnxNames dimension_names(const Compilation *c) {
  OnnxNames names = {0};
  Map seen = {0};
  add_dimension_names(c->ctx, &c->model->graph.inputs, &names, &seen);
  if (c->options->lower.cut_from.count) add_dimension_names(c->ctx, &c->model->graph.value_infos, &names, &seen);
  return names;
}

static OnnxNames tensor_names(const Compilation *c) {
  OnnxNames names = {0};
  const OnnxGraph *graph = &c->model->graph;
  for (int i = 0; i < graph->inputs.count; i++) PUSH(c->ctx, names, graph->inputs.at[i].name);
  for (int i = 0; i < graph->nodes.count; i++)
    for (int k = 0; k < graph->nodes.at[i].outputs.count; k++) PUSH(c->ctx, names, graph->nodes.at[i].outputs.at[k]);
  for (int i = 0; i < graph->initializers.count; i++) PUSH(c->ctx, names, graph->initializers.at[i].name);
  return names;
}

static void expect_name(Context *ctx, const char *flag, const char *what, const char *name, OnnxNames known) {
  if (!names_hold(known, name))
    fail(ctx, "%s: the model has no %s '%s'%s", flag, what, name, suggestion_or_list(ctx, name, known));
}

/* Lowering refuses these too, but cannot say what was meant. */
static void check_spelling(const Compilation *c) {
  const Options *o = c->options;
  OnnxNames from = o->lower.cut_from, to = o->lower.cut_to, tensors = from.count + to.count ? tensor_names(c) : from;
  for (int i = 0; i < from.count; i++) expect_name(c->ctx, "--cut-from", "tensor", from.at[i], tensors);
  for (int i = 0; i < to.count; i++) expect_name(c->ctx, "--cut-to", "tensor", to.at[i], tensors);
  for (int i = 0; i < o->lower.shapes.count; i++)
    expect_name(c->ctx, "--shape", "input", o->lower.shapes.at[i].input, input_names(c));
  for (int i = 0; i < o->dims.count; i++)
    expect_name(c->ctx, "--dim", "symbolic dimension", o->dims.at[i].name, dimension_names(c));
}

static const OnnxValue *declaration_of(const Compilation *c, const char *name) {
  const OnnxValues lists[] = {c->model->graph.inputs, c->model->graph.value_infos};
  for (int k = 0; k < COUNT_OF(lists); k++)
    for (int i = 0; i < lists[k].count; i++)
      if (!strcmp(lists[k].at[i].name, name)) return &lists[k].at[i];
  return NEW(c->ctx, OnnxValue);
}

static OnnxTensor read_literal(const Compilation *c, const char *flag, const char *name, const char *text) {
  const char *place = context_locate(c->ctx, format(c->ctx, "%s %s=%.60s", flag, name, text));
  OnnxTensor value = parse_literal(c->ctx, text, declaration_of(c, name));
  context_locate(c->ctx, place);
  return value;
}

/* INPUT=VALUE, split after the longest name of an input that it starts with. */
static ConstBinding read_binding(Compilation *c, const char *flag, const char *text) {
  OnnxNames inputs = input_names(c);
  const char *name = "";
  for (int i = 0; i < inputs.count; i++) {
    size_t length = strlen(inputs.at[i]);
    if (length > strlen(name) && !strncmp(text, inputs.at[i], length) && text[length] == '=') name = inputs.at[i];
  }
  if (!*name) expect_name(c->ctx, flag, "input", copy_string(c->ctx, text, 1 + strcspn(text + 1, "=")), inputs);
  const char *path = text + strlen(name) + 1;
  if (access(path, F_OK) && looks_like_literal(path)) return (ConstBinding){name, read_literal(c, flag, name, path)};
  PUSH(c->ctx, c->files_read, path);
  return (ConstBinding){name, onnx_read_tensor(c->ctx, path)};
}

static void check_distinct(Context *ctx, const char *flag, const ConstBinding *bindings, int count) {
  for (int i = 0; i < count; i++)
    for (int k = 0; k < i; k++)
      if (bindings[i].input == bindings[k].input) fail(ctx, "%s names '%s' twice", flag, bindings[i].input);
}

static void add_to_label(Text *label, const char *name, SizeRange range) {
  text_printf(label, "%s%s=%lld", label->length ? "," : "", name, (long long)range.min);
  if (range.min < range.max) text_printf(label, "..%lld", (long long)range.max);
  if (range.step > 1) text_printf(label, "/%lld", (long long)range.step);
}

/* The last --dim varies fastest. */
static ShapeSet shape_set(const Compilation *c, LowerOptions lower, int number, int count) {
  Text label = {.ctx = c->ctx};
  for (int i = 0; i < c->options->dims.count; i++) {
    const DimValues *dim = &c->options->dims.at[i];
    count /= dim->values.count;
    PUSH(c->ctx, lower.dims, (DimBinding){dim->name, dim->values.at[number / count % dim->values.count]});
  }
  Graph *graph = graph_create(c->ctx);
  add_dimensions(graph, &lower);
  for (int i = 0; i < graph->dimensions.count; i++)
    add_to_label(&label, graph->dimensions.at[i].name, graph->dimensions.at[i].range);
  return (ShapeSet){.model = c->model, .label = text_string(&label), .options = lower};
}

void bind_options(Compilation *c) {
  Context *ctx = c->ctx;
  const Options *o = c->options;
  LowerOptions lower = o->lower;
  for (int i = 0; i < c->model->files.count; i++) PUSH(ctx, c->files_read, c->model->files.at[i]);
  check_spelling(c);
  for (int i = 0; i < o->consts.count; i++) PUSH(ctx, lower.consts, read_binding(c, "--const", o->consts.at[i]));
  for (int i = 0; i < o->inputs.count; i++) PUSH(ctx, c->samples, read_binding(c, "--input", o->inputs.at[i]));
  check_distinct(ctx, "--const", lower.consts.at, lower.consts.count);

  int count = 1;
  for (int i = 0; i < o->dims.count; i++) count *= o->dims.at[i].values.count;
  for (int i = 0; i < count; i++) PUSH(ctx, c->sets, shape_set(c, lower, i, count));
}
