/* Runs the cases with sizes that are set at run time. */
#include "base/hash.h"
#include "case.h"
#include "ir/size_search.h"

enum { BELOW = 2, ABOVE = 5, TRIES = 24 };

static const OnnxTensor *run_time_input(const Case *c, const char *name) {
  for (int i = 0; i < c->graph->inputs.count; i++)
    if (!strcmp(c->graph->inputs.at[i].name, name)) return case_input(c, name);
  return NULL;
}

/* The model's own declarations are rewritten, and options.dims gets each size as the middle of a range. */
static void name_axes(Case *c) {
  OnnxValues *inputs = &c->model->graph.inputs;
  c->options.shapes.count = 0;
  for (int i = 0; i < inputs->count; i++) {
    const OnnxTensor *value = run_time_input(c, inputs->at[i].name);
    if (!value) continue;
    inputs->at[i].has_shape = true;
    inputs->at[i].dims.count = 0;
    for (int axis = 0; axis < value->shape.rank; axis++) {
      int64_t size = value->shape.dim[axis];
      const char *name = format(c->ctx, "%s %d.%d", c->name, i, axis);
      PUSH(c->ctx, inputs->at[i].dims, size > 1 ? (OnnxDim){-1, name} : (OnnxDim){size, ""});
      if (size > 1) PUSH(c->ctx, c->options.dims, (DimBinding){name, {size - BELOW, size + ABOVE, 1}});
    }
  }
}

static int64_t own_size(SizeRange range) { return range.min == range.max ? range.min : range.min + BELOW; }

static void lower_ranged(Context *ctx, void *user) {
  Case *c = user;
  c->ranged = lower_model(ctx, c->model, &c->options);
}

static int fix_named_dimensions(Case *c, const char *failure) {
  const char *advice = strstr(failure, "; give ");
  int fixed = 0;
  for (int i = 0; advice && i < c->options.dims.count; i++) {
    DimBinding *dim = &c->options.dims.at[i];
    if (!strstr(advice, format(c->ctx, "'%s'", dim->name))) continue;
    dim->range.min = dim->range.max = own_size(dim->range);
    fixed++;
  }
  if (!fixed) fail(c->ctx, "%s", failure);
  return fixed;
}

/* The elements repeat, so that they stay such as the operator takes. */
static OnnxTensor refilled(Context *ctx, const OnnxTensor *value, const Tensor *input) {
  OnnxTensor other = {value->name, value->type, input->shape, .bytes = tensor_bytes(input)};
  char *data = allocate(ctx, other.bytes, 1);
  for (int64_t i = 0; i < other.bytes; i++) data[i] = ((const char *)value->data)[i % value->bytes];
  other.data = data;
  return other;
}

static Case *at_sizes(const Case *c, const int64_t *sizes) {
  Case *other = KEEP(c->ctx, Case, c->ctx, c->name, .model = c->model, .options = c->options, .sizes = sizes);
  other->options.pinned = sizes;
  other->graph = lower_model(c->ctx, c->model, &other->options);
  for (int i = 0; i < other->graph->inputs.count; i++) {
    Port port = other->graph->inputs.at[i];
    PUSH(c->ctx, other->inputs, (ConstBinding){port.name, refilled(c->ctx, case_input(c, port.name), port.tensor)});
    port.tensor->data = other->inputs.at[i].value.data;
  }
  for (int i = 0; i < other->graph->outputs.count; i++) PUSH(c->ctx, other->outputs, NULL);
  return other;
}

/* Equal sizes stay equal. Whatever meets the demands must also be right for the model with fixed shapes. */
static Case *at_other_sizes(const Case *c) {
  int64_t *sizes = NEW_ARRAY(c->ctx, int64_t, c->options.dims.count);
  for (uint64_t try = 0; try < TRIES; try++) {
    for (int i = 0; i < c->options.dims.count; i++) {
      SizeRange range = c->options.dims.at[i].range;
      uint64_t draw = hash_mix(hash_mix(hash_bytes(c->name, strlen(c->name)), try), (uint64_t)range.max) >> 16;
      sizes[i] = range.min + (int64_t)(draw % (uint64_t)(range.max - range.min + 1));
    }
    if (!first_unmet_demand(c->ranged, sizes)) return at_sizes(c, sizes);
  }
  return NULL;
}

/* Updates that repeat would collide, which ONNX forbids. */
static bool needs_distinct_inputs(const Case *c) {
  for (int i = 0; i < c->graph->tensors.count; i++)
    if (c->graph->tensors.at[i]->kind == TENSOR_SCATTER) return true;
  return false;
}

int open_ranges(Case *c) {
  name_axes(c);
  int fixed = 0;
  for (const char *failure; (failure = context_try(c->ctx, lower_ranged, c));) {
    context_locate(c->ctx, NULL);
    fixed += fix_named_dimensions(c, failure);
  }
  int64_t *sizes = NEW_ARRAY(c->ctx, int64_t, c->options.dims.count);
  for (int i = 0; i < c->options.dims.count; i++) sizes[i] = own_size(c->options.dims.at[i].range);
  c->sizes = sizes;
  const Demand *unmet = first_unmet_demand(c->ranged, sizes);
  if (unmet) fail(c->ctx, "at the case's own sizes, %s", demand_string(unmet));
  if (!needs_distinct_inputs(c) && !c->counted) c->resized = at_other_sizes(c);
  return fixed;
}
