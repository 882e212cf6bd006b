#include "random_ranges.h"

#include "base/hash.h"
#include "base/text.h"

enum { STEPS = 7, RANK = 3, MOST_ELEMENTS = 8000 };

typedef struct {
  const char *name;
  int64_t bound[RANK];
} Value;

typedef struct {
  Context *ctx;
  uint64_t state;
  Text nodes;
  int names;
} Maker;

static int below(Maker *m, int count) { return (int)(((m->state = hash_mix(m->state, 1)) >> 16) % (uint64_t)count); }

static const char *node(Maker *m, const char *call) {
  const char *name = format(m->ctx, "t%d", m->names++);
  text_printf(&m->nodes, "%s = %s\n", name, call);
  return name;
}

#define NODE(m, ...) node(m, format((m)->ctx, __VA_ARGS__))

static const char *number(Maker *m, int value) { return NODE(m, "Constant <value_ints = [%d]> ()", value); }

static const char *size_of(Maker *m, Value x, int axis) {
  return NODE(m, "Shape <start = %d, end = %d> (%s)", axis, axis + 1, x.name);
}

static Value transpose(Maker *m, Value x) {
  int from[RANK] = {0, 1, 2}, a = below(m, RANK), b = (a + 1) % RANK;
  from[a] = b;
  from[b] = a;
  return (Value){NODE(m, "Transpose <perm = [%d, %d, %d]> (%s)", from[0], from[1], from[2], x.name),
                 {x.bound[from[0]], x.bound[from[1]], x.bound[from[2]]}};
}

/* The same sizes in another order, or with two of them merged. */
static Value reshape(Maker *m, Value x) {
  int a = below(m, RANK), b = (a + 1 + below(m, 2)) % RANK, c = RANK - a - b;
  const char *first = size_of(m, x, a), *second = size_of(m, x, b), *third = size_of(m, x, c);
  Value y = {.bound = {x.bound[a], x.bound[b], x.bound[c]}};
  if (below(m, 2)) {
    second = NODE(m, "Mul(%s, %s)", first, second);
    first = number(m, 1);
    y = (Value){.bound = {1, x.bound[a] * x.bound[b], x.bound[c]}};
  }
  const char *shape = NODE(m, "Concat <axis = 0> (%s, %s, %s)", first, second, third);
  y.name = NODE(m, "Reshape <allowzero = 1> (%s, %s)", x.name, shape);
  return y;
}

static Value slice(Maker *m, Value x, int axis) {
  static const int spans[][3] = {{1, 999, 1}, {0, -1, 1},     {-2, 999, 1}, {0, 999, 2},
                                 {1, 999, 3}, {-1, -999, -1}, {0, 3, 1}};
  const int *span = spans[below(m, COUNT_OF(spans))];
  const char *start = number(m, span[0]), *end = number(m, span[1]), *axes = number(m, axis),
             *step = number(m, span[2]);
  if (!below(m, 4)) end = NODE(m, "Div(%s, %s)", size_of(m, x, axis), number(m, 2));
  x.name = NODE(m, "Slice(%s, %s, %s, %s, %s)", x.name, start, end, axes, step);
  return x;
}

static Value pad(Maker *m, Value x, int axis) {
  int before = below(m, 3), after = below(m, 3);
  const char *pads = NODE(m, "Constant <value_ints = [%d, %d]> ()", before, after);
  x.name = NODE(m, "Pad(%s, %s, \"\", %s)", x.name, pads, number(m, axis));
  x.bound[axis] += before + after;
  return x;
}

static Value repeat(Maker *m, Value x, int axis) {
  if (below(m, 2))
    x.name = NODE(m, "Concat <axis = %d> (%s, %s)", axis, x.name, NODE(m, "Neg(%s)", x.name));
  else
    x.name =
        NODE(m, "Tile(%s, %s)", x.name,
             NODE(m, "Constant <value_ints = [%d, %d, %d]> ()", 1 + (axis == 0), 1 + (axis == 1), 1 + (axis == 2)));
  x.bound[axis] *= 2;
  return x;
}

static Value reduce(Maker *m, Value x, int axis) {
  const char *sum = NODE(m, "ReduceSum(%s, %s)", x.name, number(m, axis));
  if (below(m, 3)) {
    x.name = NODE(m, "Sub(%s, %s)", x.name, NODE(m, "Sin(%s)", sum));
  } else {
    x.name = sum;
    x.bound[axis] = 1;
  }
  return x;
}

/* Of x with its own transpose, and then perhaps on to an attention. */
static Value product(Maker *m, Value x) {
  const char *square = NODE(m, "MatMul(%s, %s)", x.name, NODE(m, "Transpose <perm = [0, 2, 1]> (%s)", x.name));
  if (x.bound[0] * x.bound[1] * x.bound[1] > MOST_ELEMENTS) return x;
  if (below(m, 2)) return (Value){NODE(m, "Softsign(%s)", square), {x.bound[0], x.bound[1], x.bound[1]}};
  x.name = NODE(m, "MatMul(%s, %s)", NODE(m, "Softmax(%s)", NODE(m, "Softsign(%s)", square)), x.name);
  return x;
}

static Value add_positions(Maker *m, Value x) {
  const char *length = NODE(m, "Cast <to = 1> (%s)", NODE(m, "Squeeze(%s)", size_of(m, x, RANK - 1)));
  const char *start = NODE(m, "Constant <value_float = 0.0> ()"), *step = NODE(m, "Constant <value_float = 1.0> ()");
  const char *positions = NODE(m, "Range(%s, %s, %s)", start, length, step);
  x.name = NODE(m, "Add(%s, %s)", x.name, NODE(m, "Div(%s, %s)", positions, length));
  return x;
}

static Value grow(Maker *m, Value x) {
  int axis = below(m, RANK);
  switch (below(m, 12)) {
  case 0:
  case 1: return transpose(m, x);
  case 2:
  case 3: return reshape(m, x);
  case 4: return slice(m, x, axis);
  case 5: return pad(m, x, axis);
  case 6: return repeat(m, x, axis);
  case 7: return reduce(m, x, axis);
  case 8: return product(m, x);
  case 9: return add_positions(m, x);
  case 10: x.name = NODE(m, "Softmax <axis = %d> (%s)", axis, x.name); return x;
  default:
    x.name = NODE(m, "Softsign(%s)", NODE(m, "CumSum(%s, %s)", x.name, NODE(m, "Constant <value_int = %d> ()", axis)));
    return x;
  }
}

static Value add_input(Maker *m, Text *inputs, int part) {
  static const struct {
    const char *name;
    int64_t bound;
  } axes[] = {{"a_0_5", 5}, {"b_1_19", 19}, {"c_0_12", 12}, {"d_4_20_4", 20}, {"3", 3}, {"8", 8}, {"16", 16}};
  Value x = {format(m->ctx, "x%d", part), {0}};
  text_printf(inputs, "%sfloat[", part ? ", " : "");
  for (int i = 0; i < RANK; i++) {
    int which = below(m, COUNT_OF(axes));
    text_printf(inputs, "%s%s", i ? ", " : "", axes[which].name);
    x.bound[i] = axes[which].bound;
  }
  text_printf(inputs, "] %s", x.name);
  return x;
}

OnnxModel *random_ranges(Context *ctx, uint64_t seed, int parts) {
  Maker m = {ctx, hash_mix(seed, 11), {.ctx = ctx}, 0};
  Text inputs = {.ctx = ctx}, outputs = {.ctx = ctx};
  for (int part = 0; part < parts; part++) {
    Value x = add_input(&m, &inputs, part);
    for (int step = 1; step <= STEPS; step++) {
      Value next = grow(&m, x);
      if (next.bound[0] * next.bound[1] * next.bound[2] <= MOST_ELEMENTS) x = next;
      if (step == STEPS || !below(&m, 5))
        text_printf(&outputs, "%sfloat[?, ?, ?] %s", outputs.length ? ", " : "", NODE(&m, "Identity(%s)", x.name));
    }
  }
  const char *text = format(ctx, "<opset_import: [\"\" : 21]> random (%s) => (%s) {\n%s}", text_string(&inputs),
                            text_string(&outputs), text_string(&m.nodes));
  return onnx_parse_text(ctx, "random", text, strlen(text));
}
