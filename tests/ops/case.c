#include "case.h"

#include <fnmatch.h>
#include <glob.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "ir/eval.h"
#include "ir/verify.h"

static const char *read_text(Context *ctx, const char *path) {
  FILE *file = fopen(path, "rb");
  if (!file) fail(ctx, "cannot open %s", path);
  Text text = {.ctx = ctx};
  char block[4096];
  for (size_t length; (length = fread(block, 1, sizeof block, file));) text_append(&text, block, length);
  fclose(file);
  return text_string(&text);
}

static const char *until(Context *ctx, const char *text, const char *stops) {
  return copy_string(ctx, text, strcspn(text, stops));
}

static const char *next_line(const char *line) {
  line += strcspn(line, "\n");
  return line + (*line == '\n');
}

static OnnxTensor *initializer(const Case *c, const char *name) {
  for (int i = 0; i < c->model->graph.initializers.count; i++)
    if (!strcmp(c->model->graph.initializers.at[i].name, name)) return &c->model->graph.initializers.at[i];
  return NULL;
}

static OnnxTensor *stored_tensor(const Case *c, const char *kind, int index) {
  OnnxTensor *tensor = NEW(c->ctx, OnnxTensor);
  *tensor = onnx_read_tensor(c->ctx, format(c->ctx, "%s/test_data_set_0/%s_%d.pb", c->source, kind, index));
  return tensor;
}

static void load_folder(Case *c) {
  c->model = onnx_read_model(c->ctx, format(c->ctx, "%s/model.onnx", c->source));
  const OnnxGraph *graph = &c->model->graph;
  for (int i = 0; i < graph->inputs.count; i++)
    if (graph->inputs.at[i].kind != ONNX_VALUE_TENSOR) return;
  for (int i = 0; i < graph->inputs.count; i++) {
    const char *name = graph->inputs.at[i].name;
    if (initializer(c, name)) continue;
    const OnnxTensor *value = stored_tensor(c, "input", c->inputs.count);
    PUSH(c->ctx, c->inputs, (ConstBinding){name, *value});
    bool open = !graph->inputs.at[i].has_shape;
    for (int axis = 0; axis < graph->inputs.at[i].dims.count; axis++)
      open |= graph->inputs.at[i].dims.at[axis].size < 0;
    if (open) PUSH(c->ctx, c->options.shapes, (ShapeBinding){name, .shape = value->shape});
  }
  for (int i = 0; i < graph->outputs.count && !c->refusal; i++) {
    const OnnxTensor *value = graph->outputs.at[i].kind == ONNX_VALUE_TENSOR ? stored_tensor(c, "output", i) : NULL;
    PUSH(c->ctx, c->outputs, value);
  }
}

static const char *listed_refusal(Context *ctx, const char *list, const char *name) {
  for (const char *line = list; *line; line = next_line(line)) {
    const char *pattern = until(ctx, line, " \n"), *rest = line + strlen(pattern);
    if (*pattern != '#' && !fnmatch(pattern, name, 0)) return until(ctx, rest + strspn(rest, " "), "\n");
  }
  return NULL;
}

Cases read_case_folders(Context *ctx, const char *folder, const char *refusals_path) {
  const char *list = refusals_path ? read_text(ctx, refusals_path) : "";
  glob_t found;
  if (glob(format(ctx, "%s/*/model.onnx", folder), 0, NULL, &found)) fail(ctx, "%s holds no cases", folder);
  Cases cases = {0};
  for (size_t i = 0; i < found.gl_pathc; i++) {
    const char *path = copy_string(ctx, found.gl_pathv[i], strlen(found.gl_pathv[i]) - strlen("/model.onnx"));
    const char *name = strrchr(path, '/') + 1, *refusal = listed_refusal(ctx, list, name);
    if (refusal && !strcmp(refusal, "skip")) continue;
    PUSH(ctx, cases, (Case){.ctx = ctx, .name = name, .load = load_folder, .source = path, .refusal = refusal});
  }
  globfree(&found);
  return cases;
}

static const char *directive(Context *ctx, const char *text, const char *key) {
  const char *line = strstr(text, format(ctx, "\n# %s: ", key));
  return line ? until(ctx, strchr(line, ':') + 2, "\n") : NULL;
}

/* Floats from -1 to 1 and integers from 0 to 127, which follow from the input's name. */
static OnnxTensor random_input(Context *ctx, const OnnxValue *input) {
  OnnxTensor tensor = {.name = input->name, .type = input->type};
  Type type;
  CHECK(ctx, type_from_onnx_code(input->type, &type));
  for (int i = 0; i < input->dims.count; i++) shape_append(ctx, &tensor.shape, input->dims.at[i].size);
  tensor.bytes = shape_elements(&tensor.shape) * type_size(type);
  void *data = allocate(ctx, tensor.bytes, 1);
  uint64_t state = hash_bytes(input->name, strlen(input->name));
  for (int64_t i = 0; i < shape_elements(&tensor.shape); i++) {
    int64_t draw = (int64_t)((state = hash_mix(state, 1)) >> 52);
    Scalar value = type_is_float(type) ? (Scalar){.f = (double)draw / 2048 - 1}
                                       : (Scalar){.i = draw % (type == TYPE_BOOL ? 2 : 128)};
    element_set(type, data, i, value);
  }
  tensor.data = data;
  return tensor;
}

static void take_input(Case *c, const OnnxValue *input, const char *fixed) {
  OnnxTensor *given = initializer(c, input->name);
  bool is_fixed = fixed && strstr(format(c->ctx, " %s ", fixed), format(c->ctx, " %s ", input->name));
  if (c->refusal && !given) return;
  ConstBinding binding = {input->name, given ? *given : random_input(c->ctx, input)};
  PUSH(c->ctx, c->inputs, binding);
  if (is_fixed) PUSH(c->ctx, c->options.consts, binding);
  if (given) given->name = format(c->ctx, "given %s", input->name); /* so that the input is not a weight */
}

static void load_text(Case *c) {
  const char *opset = directive(c->ctx, c->source, "opset"), *text = c->source;
  if (!strstr(text, "opset_import"))
    text = format(c->ctx, "<opset_import: [\"\" : %s, \"com.microsoft\" : 1, \"ai.onnx.ml\" : 3]>%s",
                  opset ? opset : "23", text);
  c->model = onnx_parse_text(c->ctx, c->name, text, strlen(text));
  const OnnxGraph *graph = &c->model->graph;
  for (int i = 0; i < graph->inputs.count; i++) take_input(c, &graph->inputs.at[i], directive(c->ctx, text, "const"));
  for (int i = 0; i < graph->outputs.count; i++) {
    const OnnxTensor *want = initializer(c, format(c->ctx, "want_%s", graph->outputs.at[i].name));
    if (!want && !c->refusal && !c->launches) fail(c->ctx, "the case gives no want_%s", graph->outputs.at[i].name);
    PUSH(c->ctx, c->outputs, want);
  }
}

Cases read_case_file(Context *ctx, const char *path) {
  Cases cases = {0};
  for (const char *start = strstr(read_text(ctx, path), "\n## "), *end; start; start = end) {
    end = strstr(start + 1, "\n## ");
    const char *text = copy_string(ctx, start, end ? (size_t)(end - start) : strlen(start));
    const char *launches = directive(ctx, text, "launches"), *refusal = directive(ctx, text, "refused");
    Case c = {.ctx = ctx, .name = until(ctx, text + 4, "\n"), .load = load_text, .source = text, .refusal = refusal};
    c.launches = launches ? (int)strtol(launches, NULL, 10) : 0;
    PUSH(ctx, cases, c);
  }
  if (!cases.count) fail(ctx, "%s holds no cases", path);
  return cases;
}

const OnnxTensor *case_input(const Case *c, const char *name) {
  for (int i = 0; i < c->inputs.count; i++)
    if (!strcmp(c->inputs.at[i].input, name)) return &c->inputs.at[i].value;
  return NULL;
}

static void lower_once(Context *ctx, void *user) {
  Case *c = user;
  c->graph = lower_model(ctx, c->model, &c->options);
}

static void settle_counts(Case *c) {
  Map samples = {0};
  for (int i = 0; i < c->inputs.count; i++)
    map_put_string(c->ctx, &samples, c->inputs.at[i].input, c->inputs.at[i].value.data);
  LowerOptions options = c->options;
  options.samples = &samples;
  c->graph = lower_model(c->ctx, c->model, &options);
  c->counted = true;
}

void lower_case(Case *c) {
  if (!c->refusal) PUSH(c->ctx, c->options.bounds, (BoundBinding){"", CASE_BOUND});
  for (const char *failure; (failure = context_try(c->ctx, lower_once, c));) {
    const char *flag = strstr(failure, "with --const "), *name = flag ? until(c->ctx, flag + 13, "=") : "";
    const OnnxTensor *value = case_input(c, name);
    context_locate(c->ctx, NULL);
    if (!value) fail(c->ctx, "%s", failure);
    PUSH(c->ctx, c->options.consts, (ConstBinding){name, *value});
  }
  verify_graph(c->graph);
  if (c->graph->counts.count && !c->refusal) settle_counts(c);
  for (int i = 0; i < c->graph->inputs.count; i++) {
    const OnnxTensor *value = case_input(c, c->graph->inputs.at[i].name);
    c->graph->inputs.at[i].tensor->data = value ? value->data : NULL;
  }
}

static bool is_close(Type type, Scalar got, Scalar want) {
  if (!type_is_float(type)) return got.i == want.i;
  if (!isfinite(want.f)) return got.f == want.f || (isnan(got.f) && isnan(want.f));
  return fabs(got.f - want.f) <= (type == TYPE_F16 ? 2e-3 + 5e-3 * fabs(want.f) : 1e-5 + 1e-3 * fabs(want.f));
}

static const char *scalar_string(Context *ctx, Type type, Scalar value) {
  return type_is_float(type) ? format(ctx, "%g", value.f) : format(ctx, "%lld", (long long)value.i);
}

void expect_output(const Case *c, int index, const void *got) {
  Tensor *t = c->graph->outputs.at[index].tensor;
  const OnnxTensor *stored = c->outputs.at[index];
  if (stored && (stored->type != type_onnx_code(t->type) || !shape_equal(&stored->shape, &t->shape)))
    fail(c->ctx, "output %d is %s%s, not %s%s", index, type_name(t->type), shape_string(c->ctx, &t->shape),
         onnx_type_name(stored->type), shape_string(c->ctx, &stored->shape));
  const void *want = stored ? stored->data : evaluate(t);
  for (int64_t i = 0; i < tensor_elements(t); i++) {
    Scalar a = element_get(t->type, got, i), b = element_get(t->type, want, i);
    if (!is_close(t->type, a, b))
      fail(c->ctx, "element %lld of output %d is %s, not %s", (long long)i, index, scalar_string(c->ctx, t->type, a),
           scalar_string(c->ctx, t->type, b));
  }
}
