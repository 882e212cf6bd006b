#include "driver/inputs.h"

#include "ir/size_search.h"
#include "target/samples.h"

static int count_files(const Compilation *c, const char *input) {
  int count = 0;
  for (int i = 0; i < c->samples.count; i++) count += !strcmp(c->samples.at[i].input, input);
  return count;
}

int count_samples(const Compilation *c) {
  int most = 0;
  for (int i = 0; i < c->samples.count; i++) most = (int)max_i64(most, count_files(c, c->samples.at[i].input));
  for (int i = 0; i < c->samples.count; i++) {
    const char *input = c->samples.at[i].input;
    int count = count_files(c, input);
    if (count != 1 && count != most)
      fail(c->ctx, "--input gives %d files for '%s' and %d for another input; give each as many, or just one", count,
           input, most);
  }
  return most;
}

/* An input's only file is its last, and so serves in every sample. */
static const OnnxTensor *file_for(const Compilation *c, const char *input, int sample) {
  const OnnxTensor *file = NULL;
  for (int i = 0, seen = 0; i < c->samples.count && seen <= sample; i++) {
    if (strcmp(c->samples.at[i].input, input) != 0) continue;
    file = &c->samples.at[i].value;
    seen++;
  }
  return file;
}

static void take_size(const Graph *graph, Expr size, int64_t value, int64_t *sizes) {
  for (int i = 0; i < graph->dimensions.count; i++) {
    SizeRange range = graph->dimensions.at[i].range;
    bool taken = value >= range.min && value <= range.max && (value - range.min) % range.step == 0;
    if (graph->dimensions.at[i].size == size && taken) sizes[i] = value;
  }
}

const int64_t *sample_sizes(const Compilation *c, const ShapeSet *set, int sample, const int64_t *otherwise) {
  const Graph *graph = set->ranged;
  if (!graph) return NULL;
  int64_t *sizes = NEW_ARRAY(c->ctx, int64_t, graph->dimensions.count);
  memcpy(sizes, otherwise ? otherwise : usual_dimension_values(graph), (size_t)graph->dimensions.count * sizeof *sizes);
  for (int i = 0; i < graph->inputs.count; i++) {
    const OnnxTensor *file = file_for(c, graph->inputs.at[i].name, sample);
    const Shape *shape = &graph->inputs.at[i].tensor->shape;
    for (int axis = 0; file && axis < min_i64(shape->rank, file->shape.rank); axis++)
      take_size(graph, shape->size[axis], file->shape.dim[axis], sizes);
  }
  return sizes;
}

static LowerOptions options_at_sizes(const ShapeSet *set, const int64_t *sizes) {
  LowerOptions options = set->options;
  options.blank_states = true;
  if (set->ranged) options.pinned = sizes ? sizes : usual_dimension_values(set->ranged);
  return options;
}

Graph *lower_at_sizes(const Compilation *c, const ShapeSet *set, const int64_t *sizes) {
  LowerOptions options = options_at_sizes(set, sizes);
  return lower_model(c->ctx, set->model, &options);
}

Graph *with_counts_settled(const Compilation *c, const ShapeSet *set, const int64_t *sizes, Graph *graph,
                           const void *const *inputs) {
  if (!graph->counts.count) return graph;
  Map samples = {0};
  for (int i = 0; i < graph->inputs.count; i++) map_put_string(c->ctx, &samples, graph->inputs.at[i].name, inputs[i]);
  LowerOptions options = options_at_sizes(set, sizes);
  options.samples = &samples;
  return lower_model(c->ctx, set->model, &options);
}

static const char *find_misfit(Context *ctx, Port port, const OnnxTensor *file) {
  const Tensor *t = port.tensor;
  if (file->type == type_onnx_code(t->type) && shape_equal(&file->shape, &t->shape)) return NULL;
  Type type;
  const char *held = type_from_onnx_code(file->type, &type) ? type_name(type) : onnx_type_name(file->type);
  return format(ctx, "input '%s' is %s%s, but its file holds %s%s", port.name, type_name(t->type),
                shape_string(ctx, &t->shape), held, shape_string(ctx, &file->shape));
}

const void **sample_inputs(const Compilation *c, const Graph *graph, int sample, const char **misfit) {
  const void **inputs = NEW_ARRAY(c->ctx, const void *, graph->inputs.count);
  int files_taken = 0;
  for (int i = 0; i < graph->inputs.count; i++) {
    Port port = graph->inputs.at[i];
    const OnnxTensor *file = file_for(c, port.name, sample);
    const char *fault = file ? find_misfit(c->ctx, port, file) : NULL;
    if (fault) {
      *misfit = fault;
      return NULL;
    }
    files_taken += count_files(c, port.name);
    inputs[i] =
        file ? file->data : random_elements(c->ctx, port.tensor->type, tensor_elements(port.tensor), (uint64_t)i);
  }
  if (files_taken == c->samples.count) return inputs;
  *misfit = "--input names an input that the bundle does not take";
  return NULL;
}

void feed_inputs(Graph *graph, const void *const *inputs) {
  for (int i = 0; i < graph->inputs.count; i++) graph->inputs.at[i].tensor->data = inputs[i];
}
