/* --header: a bundle's inputs and outputs as C constants, such as NET_INPUT_IMAGE_SIZE. */
#include <ctype.h>
#include <string.h>

#include "driver/names.h"
#include "driver/reports.h"

static const char *upper_word(Context *ctx, const char *name) {
  char *word = plain_word(ctx, name);
  for (char *c = word; *c; c++) *c = (char)toupper((unsigned char)*c);
  return word;
}

static const char *prefix_of(Context *ctx, const char *path) {
  const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path, *dot = strrchr(name, '.');
  const char *word = upper_word(ctx, copy_string(ctx, name, dot ? (size_t)(dot - name) : strlen(name)));
  return isalpha((unsigned char)*word) ? word : format(ctx, "BUNDLE%s%s", *word ? "_" : "", word);
}

/* '?' is escaped for the sake of trigraphs. */
static const char *literal(Context *ctx, const char *string) {
  Text text = {.ctx = ctx};
  for (const unsigned char *c = (const unsigned char *)string; *c; c++) {
    if (*c < ' ' || *c > '~')
      text_printf(&text, "\\%03o", *c);
    else
      text_printf(&text, "%s%c", strchr("\"\\?", *c) ? "\\" : "", *c);
  }
  return format(ctx, "\"%s\"", text_string(&text));
}

/* Names that differ only in what an identifier cannot hold are told apart by their place. */
static const char *unique_stem(Context *ctx, const char *role, const char *name, int index, Map *taken) {
  const char *word = upper_word(ctx, name);
  const char *stem = *word ? format(ctx, "%s_%s", role, word) : format(ctx, "%s_%d", role, index);
  while (map_get_string(taken, stem)) stem = format(ctx, "%s_%d", stem, index);
  map_put_string(ctx, taken, stem, stem);
  return stem;
}

static void print_port(Text *out, const char *stem, const BundlePort *port) {
  long long elements = shape_elements(&port->shape);
  text_printf(out, "\n#define %s_NAME %s\n", stem, literal(out->ctx, port->name));
  text_printf(out, "#define %s_TYPE %d /* %s */\n", stem, type_onnx_code(port->type), type_name(port->type));
  text_printf(out, "#define %s_RANK %d\n#define %s_SHAPE {", stem, port->shape.rank, stem);
  for (int i = 0; i < port->shape.rank; i++) text_printf(out, "%s%lld", i ? ", " : "", (long long)port->shape.dim[i]);
  text_printf(out, "%s}\n#define %s_ELEMENTS %lld\n", port->shape.rank ? "" : "1", stem, elements);
  text_printf(out, "#define %s_SIZE %lld /* bytes */\n", stem, elements * type_size(port->type));
}

static void print_ports(Text *out, const char *prefix, const BundleShapeSet *set) {
  Map taken = {0};
  const char *input = format(out->ctx, "%s_INPUT", prefix), *output = format(out->ctx, "%s_OUTPUT", prefix);
  for (int i = 0; i < set->inputs.count; i++)
    print_port(out, unique_stem(out->ctx, input, set->inputs.at[i].name, i, &taken), &set->inputs.at[i]);
  for (int i = 0; i < set->outputs.count; i++)
    print_port(out, unique_stem(out->ctx, output, set->outputs.at[i].name, i, &taken), &set->outputs.at[i]);
}

/* The least and the greatest size that any shape set takes. */
static void print_dimensions(Text *out, const char *prefix, const Bundle *bundle) {
  const BundleShapeSet *sets = bundle->shape_sets.at;
  const char *role = format(out->ctx, "%s_DIMENSION", prefix);
  Map taken = {0};
  text_printf(out, "\n/* For gfb_set_sizes(). The shapes and sizes below are the largest. */\n");
  text_printf(out, "#define %s_COUNT %d\n", role, sets->dimensions.count);
  for (int i = 0; i < sets->dimensions.count; i++) {
    long long min = INT64_MAX, max = 0;
    for (int k = 0; k < bundle->shape_sets.count; k++) {
      min = min_i64(min, sets[k].dimensions.at[i].range.min);
      max = max_i64(max, sets[k].dimensions.at[i].range.max);
    }
    const char *name = sets->dimensions.at[i].name, *stem = unique_stem(out->ctx, role, name, i, &taken);
    text_printf(out, "#define %s_NAME %s\n", stem, literal(out->ctx, name));
    text_printf(out, "#define %s_MIN %lld\n#define %s_MAX %lld\n", stem, min, stem, max);
  }
}

static void keep_larger(BundlePort *port, const BundlePort *other) {
  if (shape_elements(&other->shape) > shape_elements(&port->shape)) *port = *other;
}

/* Each port of a graph with the shape at which it is largest, in any of its sets. */
static BundleShapeSet largest_ports(Context *ctx, const BundleShapeSet *sets, int count) {
  BundleShapeSet largest = {0};
  for (int i = 0; i < sets->inputs.count; i++) PUSH(ctx, largest.inputs, sets->inputs.at[i]);
  for (int i = 0; i < sets->outputs.count; i++) PUSH(ctx, largest.outputs, sets->outputs.at[i]);
  for (int k = 1; k < count; k++) {
    for (int i = 0; i < sets->inputs.count; i++) keep_larger(&largest.inputs.at[i], &sets[k].inputs.at[i]);
    for (int i = 0; i < sets->outputs.count; i++) keep_larger(&largest.outputs.at[i], &sets[k].outputs.at[i]);
  }
  return largest;
}

static void print_graphs(Text *out, const char *prefix, const Bundle *bundle) {
  const char *role = format(out->ctx, "%s_GRAPH", prefix);
  const BundleShapeSet *sets = bundle->shape_sets.at;
  Map taken = {0};
  for (int i = 0; i < bundle->graphs.count; i++) {
    BundleGraph graph = bundle->graphs.at[i];
    const char *stem = unique_stem(out->ctx, role, graph.name, i, &taken);
    text_printf(out, "\n/* For gfb_select_graph() */\n#define %s_NAME %s\n", stem, literal(out->ctx, graph.name));
    BundleShapeSet largest = largest_ports(out->ctx, sets, graph.shape_sets);
    print_ports(out, stem, &largest);
    sets += graph.shape_sets;
  }
}

void print_header(Text *out, const Bundle *bundle, const char *bundle_path) {
  const char *prefix = prefix_of(out->ctx, bundle_path);
  const BundleShapeSet *sets = bundle->shape_sets.at;
  text_printf(out, "/* A bundle's inputs and outputs, written by gpufusec. A TYPE is a gfb_type. */\n");
  text_printf(out, "#ifndef %s_GFB_H\n#define %s_GFB_H\n\n", prefix, prefix);
  text_printf(out, "#define %s_FINGERPRINT 0x%016llxULL\n", prefix, (unsigned long long)bundle->fingerprint);
  text_printf(out, "#define %s_INPUT_COUNT %d\n", prefix, sets->inputs.count);
  text_printf(out, "#define %s_OUTPUT_COUNT %d\n", prefix, sets->outputs.count);
  text_printf(out, "#define %s_SHAPE_COUNT %d\n", prefix, bundle->shape_sets.count);
  BundleShapeSet usual = *sets;
  if (bundle_has_ranges(bundle)) {
    print_dimensions(out, prefix, bundle);
    usual = largest_ports(out->ctx, sets,
                          bundle->graphs.count ? bundle->graphs.at[0].shape_sets : bundle->shape_sets.count);
  }
  print_ports(out, prefix, &usual);
  print_graphs(out, prefix, bundle);
  for (int i = 0; i < bundle->shape_sets.count && bundle->shape_sets.count > 1; i++) {
    const char *stem = format(out->ctx, "%s_SHAPE_%d", prefix, i);
    text_printf(out, "\n/* After gfb_select_shape(runtime, %d, &error) */\n", i);
    text_printf(out, "#define %s_LABEL %s\n", stem, literal(out->ctx, sets[i].label));
    print_ports(out, stem, &sets[i]);
  }
  text_printf(out, "\n#endif\n");
}
