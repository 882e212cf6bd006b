#include "ops/declared.h"
#include "ir/print.h"
#include "ir/sizes.h"
#include "ops/size_names.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

enum { INPUTS_SHOWN = 8 };

const char *axis_name(Context *ctx, const ShapeBinding *given, int axis) {
  return format(ctx, "%s.%d", given->input, axis);
}

static void add_or_pin(Graph *graph, const LowerOptions *options, const LeastSize *least, const char *name,
                       SizeRange range) {
  if (find_dimension(graph, name)) fail(graph->ctx, "--dim and --shape both give a dimension the name '%s'", name);
  if (options->pinned) range.min = range.max = options->pinned[graph->dimensions.count];
  add_dimension_from(graph, name, range, least ? least[graph->dimensions.count] : (LeastSize){.value = range.min});
}

void add_dimensions(Graph *graph, const LowerOptions *options, const LeastSize *least) {
  for (int i = 0; i < options->dims.count; i++)
    add_or_pin(graph, options, least, options->dims.at[i].name, options->dims.at[i].range);
  for (int i = 0; i < options->shapes.count; i++) {
    const ShapeBinding *given = &options->shapes.at[i];
    for (int axis = 0; axis < given->shape.rank; axis++)
      if (given->ranges[axis].step)
        add_or_pin(graph, options, least, axis_name(graph->ctx, given, axis), given->ranges[axis]);
  }
}

const ShapeBinding *given_shape(const LowerOptions *options, const char *name) {
  for (int i = 0; i < options->shapes.count; i++)
    if (!strcmp(options->shapes.at[i].input, name)) return &options->shapes.at[i];
  return NULL;
}

Shape bound_shape(Graph *graph, const ShapeBinding *given) {
  Shape shape = given->shape;
  for (int i = 0; i < shape.rank; i++)
    if (given->ranges[i].step) shape_set_size(&shape, i, find_dimension(graph, axis_name(graph->ctx, given, i))->size);
  return shape;
}

/* NULL when neither the model nor --dim gives it. */
static Expr declared_size(Graph *graph, OnnxDim dim) {
  return dim.size >= 0 ? ex_index(graph, dim.size) : size_named(graph, dim.name);
}

bool shape_is_known(Graph *graph, const LowerOptions *options, const OnnxValue *value) {
  bool known = value->has_shape;
  for (int i = 0; i < value->dims.count; i++) known &= declared_size(graph, value->dims.at[i]) != NULL;
  return known || given_shape(options, value->name);
}

/* Two formulas may agree though they differ, so only fixed sizes are compared. */
bool fits_declaration(Graph *graph, const OnnxValue *value, Shape shape) {
  bool fits = value->dims.count == shape.rank;
  for (int i = 0; fits && i < shape.rank; i++) {
    OnnxDim dim = value->dims.at[i];
    Expr size = dim.size >= 0 || find_dimension(graph, dim.name) ? declared_size(graph, dim) : NULL;
    fits = !size || size->ranged || shape.size[i] || size->lo == shape.dim[i];
  }
  return fits || !value->has_shape;
}

const char *declared_shape_string(Graph *graph, const OnnxValue *value) {
  Text list = {.ctx = graph->ctx};
  for (int i = 0; i < value->dims.count; i++) {
    OnnxDim dim = value->dims.at[i];
    Expr size = declared_size(graph, dim);
    text_printf(&list, "%s%s", i ? "," : "", size ? expr_string(size) : *dim.name ? dim.name : "?");
  }
  return format(graph->ctx, "[%s]", text_string(&list));
}

/* Exporters write "?", "-1" or "None" for any size that they do not know, and --dim would make all of those equal. */
static bool is_real_name(const char *name) {
  if (!strcasecmp(name, "None") || !strcasecmp(name, "unknown") || !strcasecmp(name, "dynamic")) return false;
  for (const unsigned char *c = (const unsigned char *)name; *c; c++)
    if (isalpha(*c) || *c >= 0x80) return true;
  return false;
}

static bool open_sizes_have_names(Graph *graph, const OnnxValue *input) {
  for (int i = 0; i < input->dims.count; i++)
    if (!declared_size(graph, input->dims.at[i]) && !is_real_name(input->dims.at[i].name)) return false;
  return input->has_shape;
}

/* With 1 for each size that is open or 0. */
static const char *shape_flag(Graph *graph, const OnnxValue *input) {
  Text word = {.ctx = graph->ctx};
  text_printf(&word, "%s=%s", input->name, input->has_shape ? "" : "AxBx...");
  for (int i = 0; i < input->dims.count; i++) {
    Expr size = declared_size(graph, input->dims.at[i]);
    text_printf(&word, "%s%" PRId64, i ? "x" : "", size ? max_i64(size->hi, 1) : 1);
  }
  return format(graph->ctx, "--shape %s", shell_word(graph->ctx, text_string(&word)));
}

/* A graph in which each name that is one word has a size, and so each formula of those. */
static Graph *with_words_known(Context *ctx, ValueList inputs) {
  Graph *graph = graph_create(ctx);
  for (int i = 0; i < inputs.count; i++) {
    for (int k = 0; k < inputs.at[i]->dims.count; k++) {
      const char *name = inputs.at[i]->dims.at[k].name;
      if (is_one_word(name) && !find_dimension(graph, name)) add_dimension(graph, name, (SizeRange){1, 1, 1});
    }
  }
  return graph;
}

static void add_dim_flags(Text *flags, Graph *graph, Graph *words, const OnnxValue *input, Map *named) {
  for (int i = 0; i < input->dims.count; i++) {
    OnnxDim dim = input->dims.at[i];
    if (declared_size(graph, dim) || map_get_string(named, dim.name)) continue;
    if (!is_one_word(dim.name) && size_named(words, dim.name)) continue;
    map_put_string(flags->ctx, named, dim.name, input);
    text_printf(flags, " --dim %s", shell_word(flags->ctx, format(flags->ctx, "%s=1", dim.name)));
  }
}

void require_shapes(Graph *graph, const LowerOptions *options, ValueList inputs) {
  Context *ctx = graph->ctx;
  Graph *words = with_words_known(ctx, inputs);
  Text list = {.ctx = ctx}, flags = {.ctx = ctx};
  Map named = {0};
  int open = 0;
  for (int i = 0; i < inputs.count; i++) {
    const OnnxValue *input = inputs.at[i];
    if (shape_is_known(graph, options, input)) continue;
    const char *shape = input->has_shape ? declared_shape_string(graph, input) : "of any rank";
    if (++open <= INPUTS_SHOWN) text_printf(&list, "\n  input '%s' is %s", input->name, shape);
    if (open_sizes_have_names(graph, input))
      add_dim_flags(&flags, graph, words, input, &named);
    else
      text_printf(&flags, " %s", shape_flag(graph, input));
  }
  if (open > INPUTS_SHOWN) text_printf(&list, "\n  and %d more", open - INPUTS_SHOWN);
  if (open)
    fail(ctx, "the model leaves sizes open:%s\nWith your own sizes for the open ones, add%s", text_string(&list),
         text_string(&flags));
}

Shape input_shape(Graph *graph, const LowerOptions *options, const OnnxValue *input) {
  Context *ctx = graph->ctx;
  const ShapeBinding *given = given_shape(options, input->name);
  const char *declared = declared_shape_string(graph, input);
  if (given && input->has_shape && given->shape.rank != input->dims.count)
    fail(ctx, "--shape gives input '%s' %d axes, but the model declares %s", input->name, given->shape.rank, declared);
  if (given) return bound_shape(graph, given);
  if (input->dims.count > MAX_MODEL_RANK)
    fail(ctx, "input '%s' has %d axes, over the limit of %d", input->name, input->dims.count, MAX_MODEL_RANK);
  Shape shape = {.rank = input->dims.count};
  for (int i = 0; i < shape.rank; i++) shape_set_size(&shape, i, declared_size(graph, input->dims.at[i]));
  bool declared_empty = false;
  for (int i = 0; i < shape.rank; i++) declared_empty |= !input->dims.at[i].size;
  if (declared_empty && first_mention(ctx, format(ctx, "empty input %s", input->name)))
    warn(ctx, "input '%s' is declared with shape %s, so it is always empty; if 0 stands for any size, add %s",
         input->name, declared, shape_flag(graph, input));
  return shape;
}
