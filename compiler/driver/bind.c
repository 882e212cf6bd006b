/* What the command line's names mean in the model, and the sets of shapes that --dim asks for. */
#include <ctype.h>
#include <string.h>
#include <unistd.h>

#include "driver/compilation.h"
#include "driver/literal.h"
#include "driver/names.h"
#include "ops/declared.h"

static OnnxNames input_names(const Compilation *c) {
  OnnxNames names = {0};
  for (int k = 0; k < c->models.count; k++) {
    const OnnxValues *inputs = &c->models.at[k]->graph.inputs;
    for (int i = 0; i < inputs->count; i++)
      if (!k || !names_hold(names, inputs->at[i].name)) PUSH(c->ctx, names, inputs->at[i].name);
  }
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
  for (int i = 0; i < c->models.count; i++) add_dimension_names(c->ctx, &c->models.at[i]->graph.inputs, &names, &seen);
  if (c->options->lower.cut_from.count) add_dimension_names(c->ctx, &c->models.at[0]->graph.value_infos, &names, &seen);
  return names;
}

static OnnxNames tensor_names(const Compilation *c) {
  OnnxNames names = {0};
  const OnnxGraph *graph = &c->models.at[0]->graph; /* cuts allow no other */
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
  for (int model = 0; model < c->models.count; model++) {
    const OnnxGraph *graph = &c->models.at[model]->graph;
    const OnnxValues lists[] = {graph->inputs, graph->value_infos};
    for (int k = 0; k < COUNT_OF(lists); k++)
      for (int i = 0; i < lists[k].count; i++)
        if (!strcmp(lists[k].at[i].name, name)) return &lists[k].at[i];
  }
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
      if (!strcmp(bindings[i].input, bindings[k].input)) fail(ctx, "%s names '%s' twice", flag, bindings[i].input);
}

static void add_to_label(Text *label, const char *name, SizeRange range) {
  text_printf(label, "%s%s=%lld", label->length ? "," : "", name, (long long)range.min);
  if (range.min < range.max) text_printf(label, "..%lld", (long long)range.max);
  if (range.step > 1) text_printf(label, "/%lld", (long long)range.step);
}

static bool is_word_character(char c) { return isalnum((unsigned char)c) || c == '_'; }

static bool has_word(const char *text, const char *word) {
  for (const char *at = text; (at = strstr(at, word)); at++)
    if ((at == text || !is_word_character(at[-1])) && !is_word_character(at[strlen(word)])) return true;
  return false;
}

/* It may be a word of a formula. */
static bool has_dimension(const Compilation *c, const OnnxModel *model, const char *name) {
  OnnxNames names = {0};
  add_dimension_names(c->ctx, &model->graph.inputs, &names, &(Map){0});
  bool found = c->models.count == 1;
  for (int i = 0; i < names.count; i++) found |= has_word(names.at[i], name);
  return found;
}

/* Every graph lists every dimension. One that it lacks may be anything that another takes. */
static DimValues values_in(const Compilation *c, const OnnxModel *model, const DimValues *dim) {
  if (dim->values.count == 1 || has_dimension(c, model, dim->name)) return *dim;
  SizeRange any = {INT64_MAX, 0, 1};
  for (int i = 0; i < dim->values.count; i++) {
    any.min = min_i64(any.min, dim->values.at[i].min);
    any.max = max_i64(any.max, dim->values.at[i].max);
  }
  DimValues values = {.name = dim->name};
  PUSH(c->ctx, values.values, any);
  return values;
}

static const char *label_of(const Compilation *c, int graph, const LowerOptions *lower) {
  Text label = {.ctx = c->ctx};
  if (c->options->has_named_graphs) text_printf(&label, "graph=%s", c->options->graphs.at[graph].name);
  Graph *sizes = graph_create(c->ctx);
  add_dimensions(sizes, lower, NULL);
  for (int i = 0; i < sizes->dimensions.count; i++) {
    const Dimension *d = &sizes->dimensions.at[i];
    if (i >= lower->dims.count || has_dimension(c, c->models.at[graph], d->name))
      add_to_label(&label, d->name, d->range);
  }
  return text_string(&label);
}

/* The last --dim varies fastest. */
static void add_shape_sets(Compilation *c, int graph, const LowerOptions *common) {
  const OnnxModel *model = c->models.at[graph];
  DimValues *dims = NEW_ARRAY(c->ctx, DimValues, c->options->dims.count);
  int count = 1;
  for (int i = 0; i < c->options->dims.count; i++) {
    dims[i] = values_in(c, model, &c->options->dims.at[i]);
    count *= dims[i].values.count;
  }
  for (int number = 0; number < count; number++) {
    LowerOptions lower = *common;
    for (int i = 0, period = count; i < c->options->dims.count; i++) {
      period /= dims[i].values.count;
      PUSH(c->ctx, lower.dims, (DimBinding){dims[i].name, dims[i].values.at[number / period % dims[i].values.count]});
    }
    PUSH(c->ctx, c->sets, (ShapeSet){.model = model, .label = label_of(c, graph, &lower), .options = lower});
  }
}

static bool keeps_node(const Graph *graph, const char *node) {
  for (int i = 0; i < graph->tensors.count; i++)
    if (graph->tensors.at[i]->origin->keep_fp32 && !strncmp(graph->tensors.at[i]->origin->node, node, strlen(node)))
      return true;
  return false;
}

/* Lowering checks this where there is one graph. */
void check_kept_nodes(const Compilation *c) {
  const OnnxNames *nodes = &c->options->lower.keep_fp32;
  for (int i = 0; i < nodes->count && c->models.count > 1; i++) {
    bool found = false;
    for (int k = 0; k < c->sets.count; k++) found |= keeps_node(c->sets.at[k].unplanned, nodes->at[i]);
    if (!found) fail(c->ctx, "--keep-fp32: no graph's outputs depend on a node named '%s'", nodes->at[i]);
  }
}

void bind_options(Compilation *c) {
  Context *ctx = c->ctx;
  const Options *o = c->options;
  LowerOptions lower = o->lower;
  lower.shared = c->models.count > 1;
  for (int k = 0; k < c->models.count; k++)
    for (int i = 0; i < c->models.at[k]->files.count; i++) PUSH(ctx, c->files_read, c->models.at[k]->files.at[i]);
  check_spelling(c);
  for (int i = 0; i < o->consts.count; i++) PUSH(ctx, lower.consts, read_binding(c, "--const", o->consts.at[i]));
  for (int i = 0; i < o->inputs.count; i++) PUSH(ctx, c->samples, read_binding(c, "--input", o->inputs.at[i]));
  check_distinct(ctx, "--const", lower.consts.at, lower.consts.count);
  for (int graph = 0; graph < c->models.count; graph++) add_shape_sets(c, graph, &lower);
}
