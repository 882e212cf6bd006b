#include "driver/literal.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "ir/eval.h"
#include "ir/scalar.h"

typedef struct {
  Context *ctx;
  const char *at;
  Type type;
  Vec(Scalar) values;
  Shape shape; /* the lists' length at each depth; -1 until one has ended there */
} Literal;

static size_t word_length(const char *text) { return strcspn(text, ",[] \t"); }

static bool word_is(const char *text, const char *word) {
  return word_length(text) == strlen(word) && !strncasecmp(text, word, strlen(word));
}

/* Reads one word. Returns false unless all of it is a number. */
static bool read_real(const char *text, double *value) {
  *value = word_is(text, "true");
  if (word_is(text, "true") || word_is(text, "false")) return true;
  char *end;
  *value = strtod(text, &end);
  return end > text && end == text + word_length(text);
}

bool looks_like_literal(const char *text) {
  text += strspn(text, " \t");
  return *text == '[' || read_real(text, &(double){0});
}

/* Digits are read as an integer, since a double would round those past 2^53. "1e3" and "2.0" are whole too. */
static bool read_integer(const char *word, double real, Type type, Scalar *value) {
  char *end;
  errno = 0;
  value->i = real < 0 ? strtoll(word, &end, 10) : (int64_t)strtoull(word, &end, 10);
  if (*end) {
    if (real != floor(real) || fabs(real) > 0x1p53) return false;
    value->i = (int64_t)real;
  } else if (errno) {
    return false;
  }
  if (type == TYPE_BOOL) return real == 0 || real == 1;
  if (type_is_unsigned(type) ? real < 0 : (value->i < 0) != (real < 0)) return false;
  return scalar_fit(type, *value).i == value->i;
}

static void parse_number(Literal *l) {
  const char *word = copy_string(l->ctx, l->at, word_length(l->at));
  double real;
  if (!*word) fail(l->ctx, "a number is missing");
  errno = 0;
  if (!read_real(word, &real)) fail(l->ctx, "'%s' is not a number", word);
  Scalar value;
  bool fits;
  if (type_is_float(l->type)) {
    bool infinite = isinf(real) && errno != ERANGE;
    value = scalar_fit(l->type, (Scalar){.f = real});
    fits = infinite || !isinf(value.f);
  } else {
    fits = read_integer(word, real, l->type, &value);
  }
  if (!fits) fail(l->ctx, "the input is %s, which cannot hold %s", type_name(l->type), word);
  PUSH(l->ctx, l->values, value);
  l->at += strlen(word);
}

static bool next_is(Literal *l, char c) {
  l->at += strspn(l->at, " \t");
  return *l->at == c;
}

static bool accept(Literal *l, char c) {
  if (!next_is(l, c)) return false;
  l->at++;
  return true;
}

/* The items of a list, up to `end`. The first list to hold a number, or nothing, fixes the rank. */
static void parse_items(Literal *l, int depth, char end) {
  if (depth == MAX_MODEL_RANK) fail(l->ctx, "the lists nest deeper than the limit of %d", MAX_MODEL_RANK);
  int64_t count = 0;
  do {
    bool nested = accept(l, '[');
    if (!nested && !l->shape.rank) l->shape.rank = depth + 1;
    if (l->shape.rank && nested != (depth + 1 < l->shape.rank)) fail(l->ctx, "the lists differ in depth");
    if (nested)
      parse_items(l, depth + 1, ']');
    else if (!count && next_is(l, ']'))
      break;
    else
      parse_number(l);
    count++;
  } while (accept(l, ','));
  if (!accept(l, end)) fail(l->ctx, "expected %s", end ? "',' or ']'" : "',' between the numbers");
  if (l->shape.dim[depth] >= 0 && l->shape.dim[depth] != count) fail(l->ctx, "the lists differ in length");
  l->shape.dim[depth] = count;
}

static Shape declared_shape_for(Context *ctx, const OnnxValue *input, int64_t count) {
  Shape shape = {0};
  int open = 0, open_axis = 0;
  for (int i = 0; i < input->dims.count; i++) {
    int64_t size = input->dims.at[i].size;
    shape_append(ctx, &shape, size < 0 ? 1 : size);
    if (size >= 0) continue;
    open++;
    open_axis = i;
  }
  int64_t fixed = shape_elements(&shape);
  if (count == fixed) return shape;
  if (open > 1) fail(ctx, "the input has %d open sizes; show its shape with brackets, as in [[1,2],[3,4]]", open);
  if (!open || !fixed || count % fixed)
    fail(ctx, "the input needs %s%lld value%s, not %lld", open ? "a multiple of " : "", (long long)fixed,
         fixed == 1 ? "" : "s", (long long)count);
  shape.dim[open_axis] = count / fixed;
  return shape;
}

OnnxTensor parse_literal(Context *ctx, const char *text, const OnnxValue *input) {
  Literal l = {.ctx = ctx, .at = text};
  if (!type_from_onnx_code(input->type, &l.type))
    fail(ctx, "numbers can be given only for a tensor of a declared, ordinary type; give a .npy or .pb file");
  for (int i = 0; i < MAX_RANK; i++) l.shape.dim[i] = -1;
  bool bracketed = accept(&l, '[');
  parse_items(&l, 0, bracketed ? ']' : '\0');
  if (bracketed && !next_is(&l, '\0')) fail(ctx, "there is text after the last ']'");

  Shape shape = {.rank = l.shape.rank};
  memcpy(shape.dim, l.shape.dim, (size_t)shape.rank * sizeof *shape.dim);
  if (shape.rank == 1 && input->has_shape)
    shape = declared_shape_for(ctx, input, l.values.count);
  else if (!bracketed && l.values.count == 1)
    shape = (Shape){0};
  void *data = allocate(ctx, l.values.count, (size_t)type_size(l.type));
  for (int i = 0; i < l.values.count; i++) element_set(l.type, data, i, l.values.at[i]);
  return (OnnxTensor){"", input->type, shape, data, (int64_t)l.values.count * type_size(l.type)};
}
