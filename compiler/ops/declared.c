#include "ops/declared.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

enum { INPUTS_SHOWN = 8 };

const Shape *given_shape(const LowerOptions *options, const char *name) {
  for (int i = 0; i < options->shapes.count; i++)
    if (!strcmp(options->shapes.at[i].input, name)) return &options->shapes.at[i].shape;
  return NULL;
}

/* -1 when neither the model nor --dim gives it. */
static int64_t size_of(const LowerOptions *options, OnnxDim dim) {
  for (int i = 0; dim.size < 0 && i < options->dims.count; i++)
    if (!strcmp(options->dims.at[i].name, dim.name)) return options->dims.at[i].value;
  return dim.size;
}

bool shape_is_known(const LowerOptions *options, const OnnxValue *value) {
  bool known = value->has_shape;
  for (int i = 0; i < value->dims.count; i++) known &= size_of(options, value->dims.at[i]) >= 0;
  return known || given_shape(options, value->name);
}

bool fits_declaration(const LowerOptions *options, const OnnxValue *value, Shape shape) {
  bool fits = value->dims.count == shape.rank;
  for (int i = 0; fits && i < shape.rank; i++) {
    int64_t size = size_of(options, value->dims.at[i]);
    fits = size < 0 || size == shape.dim[i];
  }
  return fits || !value->has_shape;
}

const char *declared_shape_string(Context *ctx, const LowerOptions *options, const OnnxValue *value) {
  Text list = {.ctx = ctx};
  for (int i = 0; i < value->dims.count; i++) {
    OnnxDim dim = value->dims.at[i];
    if (i) text_printf(&list, ",");
    if (size_of(options, dim) >= 0)
      text_printf(&list, "%" PRId64, size_of(options, dim));
    else
      text_printf(&list, "%s", *dim.name ? dim.name : "?");
  }
  return format(ctx, "[%s]", text_string(&list));
}

/* Exporters write "?", "-1" or "None" for any size that they do not know, and --dim would make all of those equal. */
static bool is_real_name(const char *name) {
  if (!strcasecmp(name, "None") || !strcasecmp(name, "unknown") || !strcasecmp(name, "dynamic")) return false;
  for (const unsigned char *c = (const unsigned char *)name; *c; c++)
    if (isalpha(*c) || *c >= 0x80) return true;
  return false;
}

static bool open_sizes_have_names(const LowerOptions *options, const OnnxValue *input) {
  for (int i = 0; i < input->dims.count; i++)
    if (size_of(options, input->dims.at[i]) < 0 && !is_real_name(input->dims.at[i].name)) return false;
  return input->has_shape;
}

/* With 1 for each size that is open or 0. */
static const char *shape_flag(Context *ctx, const LowerOptions *options, const OnnxValue *input) {
  Text word = {.ctx = ctx};
  text_printf(&word, "%s=%s", input->name, input->has_shape ? "" : "AxBx...");
  for (int i = 0; i < input->dims.count; i++)
    text_printf(&word, "%s%" PRId64, i ? "x" : "", max_i64(size_of(options, input->dims.at[i]), 1));
  return format(ctx, "--shape %s", shell_word(ctx, text_string(&word)));
}

static void add_dim_flags(Text *flags, const LowerOptions *options, const OnnxValue *input, Map *named) {
  for (int i = 0; i < input->dims.count; i++) {
    OnnxDim dim = input->dims.at[i];
    if (size_of(options, dim) >= 0 || map_get_string(named, dim.name)) continue;
    map_put_string(flags->ctx, named, dim.name, input);
    text_printf(flags, " --dim %s", shell_word(flags->ctx, format(flags->ctx, "%s=1", dim.name)));
  }
}

void require_shapes(Context *ctx, const LowerOptions *options, ValueList inputs) {
  Text list = {.ctx = ctx}, flags = {.ctx = ctx};
  Map named = {0};
  int open = 0;
  for (int i = 0; i < inputs.count; i++) {
    const OnnxValue *input = inputs.at[i];
    if (shape_is_known(options, input)) continue;
    const char *shape = input->has_shape ? declared_shape_string(ctx, options, input) : "of any rank";
    if (++open <= INPUTS_SHOWN) text_printf(&list, "\n  input '%s' is %s", input->name, shape);
    if (open_sizes_have_names(options, input))
      add_dim_flags(&flags, options, input, &named);
    else
      text_printf(&flags, " %s", shape_flag(ctx, options, input));
  }
  if (open > INPUTS_SHOWN) text_printf(&list, "\n  and %d more", open - INPUTS_SHOWN);
  if (open)
    fail(ctx, "the model leaves sizes open:%s\nWith your own sizes for the open ones, add%s", text_string(&list),
         text_string(&flags));
}

Shape input_shape(Context *ctx, const LowerOptions *options, const OnnxValue *input) {
  const Shape *given = given_shape(options, input->name);
  const char *declared = declared_shape_string(ctx, options, input);
  if (given && input->has_shape && given->rank != input->dims.count)
    fail(ctx, "--shape gives input '%s' %d axes, but the model declares %s", input->name, given->rank, declared);
  if (given) return *given;
  if (input->dims.count > MAX_MODEL_RANK)
    fail(ctx, "input '%s' has %d axes, over the limit of %d", input->name, input->dims.count, MAX_MODEL_RANK);
  Shape shape = {.rank = input->dims.count};
  for (int i = 0; i < shape.rank; i++) shape.dim[i] = size_of(options, input->dims.at[i]);
  if (!shape_elements(&shape) && first_mention(ctx, format(ctx, "empty input %s", input->name)))
    warn(ctx, "input '%s' is declared with shape %s, so it is always empty; if 0 stands for any size, add %s",
         input->name, declared, shape_flag(ctx, options, input));
  return shape;
}
