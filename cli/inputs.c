#include "inputs.h"

#include "sizes.h"
#include "toolkit/suggest.h"

#include <string.h>

static _Noreturn void refuse_name(const gfb_bundle *bundle, uint32_t shape, const char *argument) {
  Phrase typed = {""}, names = {""};
  extend(&typed, "%.*s", (int)strcspn(argument, "="), argument);
  Suggestion suggestion = {.typed = typed.text};
  const gfb_tensor *port;
  for (uint32_t i = 0; (port = gfb_bundle_input(bundle, shape, i)); i++) {
    suggest(&suggestion, port->name);
    extend(&names, "%s'%s'", i ? ", " : "", port->name);
  }
  if (suggestion.best) die("the model has no input '%s'; did you mean '%s'?", typed.text, suggestion.best);
  die("the model has no input '%s'; it takes %s", typed.text, *names.text ? names.text : "none");
}

/* Both a name and a path may hold '=', so the longest name that fits decides where NAME=FILE splits. */
static const gfb_tensor *find_input(const gfb_bundle *bundle, uint32_t shape, const char *argument) {
  const gfb_tensor *port, *best = NULL;
  for (uint32_t i = 0; (port = gfb_bundle_input(bundle, shape, i)); i++) {
    size_t length = strlen(port->name);
    if (!strncmp(argument, port->name, length) && argument[length] == '=' && (!best || length > strlen(best->name)))
      best = port;
  }
  if (!best) refuse_name(bundle, shape, argument);
  return best;
}

const gfb_graph *choose_graph(const Options *options, const gfb_bundle *bundle) {
  Phrase names = {""};
  const gfb_graph *graph;
  for (uint32_t i = 0; (graph = gfb_bundle_graph(bundle, i)); i++) {
    if (!options->graph || !strcmp(graph->name, options->graph)) return graph;
    extend(&names, "%s'%s'", i ? ", " : "", graph->name);
  }
  die("the bundle has no graph '%s'; it has %s", options->graph, names.text);
}

TensorFile *read_inputs(const Options *options, const gfb_bundle *bundle) {
  const gfb_graph *graph = choose_graph(options, bundle);
  TensorFile *inputs = allocate(graph->input_count, sizeof *inputs);
  for (int i = 0; i < options->input_count; i++) {
    const gfb_tensor *port = find_input(bundle, graph->first_shape, options->inputs[i]);
    const char *path = options->inputs[i] + strlen(port->name) + 1;
    TensorFile *input = &inputs[port->index];
    char message[TENSOR_MESSAGE_BYTES];
    if (input->data) die_of_usage("the input '%s' is given twice", port->name);
    if (!tensor_file_read(path, input, message)) die("cannot read %s: %s", path, message);
    if (input->type != port->type)
      die("%s holds %s, but the input '%s' is %s", path, gfb_type_name(input->type), port->name,
          gfb_type_name(port->type));
  }
  return inputs;
}

static bool has_shape_of(const TensorFile *input, const gfb_tensor *port) {
  return input->rank == port->rank && !memcmp(input->dims, port->dims, port->rank * sizeof *port->dims);
}

static bool fits(const gfb_bundle *bundle, uint32_t shape, const TensorFile *inputs) {
  const gfb_tensor *port;
  for (uint32_t i = 0; (port = gfb_bundle_input(bundle, shape, i)); i++)
    if (inputs[i].data && !has_shape_of(&inputs[i], port)) return false;
  return true;
}

void check_input_shapes(const gfb_runtime *runtime, const TensorFile *inputs) {
  const gfb_tensor *port;
  for (uint32_t i = 0; (port = gfb_runtime_input(runtime, i)); i++) {
    if (!inputs[i].data || has_shape_of(&inputs[i], port)) continue;
    die("the input '%s' is %s, which makes %s, but its file holds %s", port->name, tensor_phrase(port).text,
        type_phrase(port->type, port->rank, port->dims).text,
        type_phrase(port->type, inputs[i].rank, inputs[i].dims).text);
  }
}

/* The given inputs as they are, or as a shape set wants them. */
static Phrase describe(const gfb_bundle *bundle, uint32_t shape, const TensorFile *inputs, bool as_given) {
  Phrase phrase = {""};
  const gfb_tensor *port;
  for (uint32_t i = 0; (port = gfb_bundle_input(bundle, shape, i)); i++) {
    if (!inputs[i].data) continue;
    Phrase type = as_given ? type_phrase(port->type, inputs[i].rank, inputs[i].dims) : tensor_phrase(port);
    extend(&phrase, "%s'%s' %s", *phrase.text ? ", " : "", port->name, type.text);
  }
  return phrase;
}

uint32_t choose_shape(const Options *options, const gfb_bundle *bundle, const TensorFile *inputs, int64_t **sizes) {
  const gfb_graph *graph = choose_graph(options, bundle);
  uint32_t first = graph->first_shape, end = first + graph->shape_count;
  *sizes = gfb_bundle_model(bundle)->dimension_count ? sizes_of_flags(options, bundle) : NULL;
  if (*sizes && !first) {
    shape_for_sizes(bundle, *sizes); /* which refuses a --dim that is out of range */
  } else if (!*sizes && *options->dims.text) {
    Phrase label = {""};
    if (gfb_bundle_model(bundle)->graph_count > 1) extend(&label, "graph=%s,", graph->name);
    extend(&label, "%s", options->dims.text);
    MUST(gfb_bundle_find_shape(bundle, label.text, &first, &error));
    end = first + 1;
  }
  Phrase compiled = {""};
  for (uint32_t shape = first; shape < end; shape++) {
    if (*sizes && take_sizes_of_files(bundle, shape, inputs, *sizes)) return shape;
    if (!*sizes && fits(bundle, shape, inputs)) return shape;
    const char *label = gfb_bundle_shape_label(bundle, shape);
    extend(&compiled, "%s%s", shape > first ? "; or " : "", describe(bundle, shape, inputs, false).text);
    if (*label) extend(&compiled, " (%s)", label);
  }
  die("no compiled shape fits %s%s%s; the bundle takes %s", describe(bundle, first, inputs, true).text,
      *sizes && *options->dims.text ? " with " : "", *sizes ? options->dims.text : "", compiled.text);
}

static bool is_read(const gfb_workload *workload, const gfb_tensor *port) {
  const gfb_tensor *tensor;
  for (uint32_t id = 0; port->size && (tensor = gfb_workload_tensor(workload, id)); id++)
    if (tensor->place == GFB_PLACE_INPUT && tensor->index == port->index)
      return gfb_workload_tensor_units(workload, id, NULL, 0) > 0;
  return false;
}

void require_inputs(const gfb_bundle *bundle, uint32_t shape, const TensorFile *inputs) {
  Phrase missing = {""};
  const gfb_tensor *port;
  for (uint32_t i = 0; (port = gfb_bundle_input(bundle, shape, i)); i++)
    if (!inputs[i].data && is_read(gfb_bundle_workload(bundle, 0, shape), port))
      extend(&missing, " --input %s=FILE (%s)", port->name, tensor_phrase(port).text);
  if (*missing.text) die("an input is missing; add%s", missing.text);
}

TensorFile tensor_like(const gfb_tensor *port) {
  TensorFile tensor = {.type = port->type, .rank = port->rank, .size = (size_t)port->size};
  memcpy(tensor.dims, port->dims, sizeof tensor.dims);
  tensor.data = allocate(tensor.size, 1);
  return tensor;
}

static void invent_element(TensorFile *tensor, size_t i, uint32_t random) {
  double unit = (double)(random >> 8) / (1 << 23) - 1;
  switch (tensor->type) {
  case GFB_FLOAT32: ((float *)tensor->data)[i] = (float)unit; break;
  case GFB_FLOAT64: ((double *)tensor->data)[i] = unit; break;
  case GFB_FLOAT16: ((uint16_t *)tensor->data)[i] = (uint16_t)(0x3000 | (random >> 16 & 0x8bff)); break; /* below 1 */
  case GFB_UINT8:
  case GFB_INT8: ((uint8_t *)tensor->data)[i] = (uint8_t)(random >> 24); break;
  default: ((uint8_t *)tensor->data)[i * gfb_type_size(tensor->type)] = 1;
  }
}

void invent_inputs(const gfb_runtime *runtime, TensorFile *inputs) {
  const gfb_tensor *port;
  uint32_t random = 1;
  for (uint32_t i = 0; (port = gfb_runtime_input(runtime, i)); i++) {
    if (inputs[i].data) continue;
    TensorFile made = tensor_like(port);
    for (size_t at = 0, count = made.size / gfb_type_size(port->type); at < count; at++) {
      random = random * 1664525U + 1013904223U;
      invent_element(&made, at, random);
    }
    inputs[i] = made;
  }
}
