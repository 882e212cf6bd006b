#include "integer_products.h"

#include "base/hash.h"
#include "base/text.h"
#include "ir/eval.h"
#include <string.h>

typedef struct {
  Context *ctx;
  uint64_t state;
  Text inputs, outputs, nodes;
  int part;
} Maker;

static int up_to(Maker *m, int most) { return 1 + (int)((m->state = hash_mix(m->state, 1)) % (uint64_t)most); }

/* Half of all depths suit whole words and vectors. */
static int some_depth(Maker *m, int most) { return up_to(m, 2) == 1 ? up_to(m, most) : 16 * up_to(m, most / 16); }

/* Declares an operand and its zero point, which of every four parts are random, at either end, and twice at opposite
 * ends, for the largest sums. Gives their names, which start with w for the constants: most zero points, and most of
 * the operands that `may_be_weight`. */
static void add_operand(Maker *m, const char *letter, bool may_be_weight, const char *shape, int zeros,
                        const char *names[2]) {
  const char *type = up_to(m, 2) == 1 ? "uint8" : "int8", *kinds[] = {"any", "either", "high", "low"};
  int kind = m->part / 2 % 4 < 2 ? m->part / 2 % 4 : 1 + up_to(m, 2);
  names[0] = format(m->ctx, "%s_%s_%s%d", may_be_weight && up_to(m, 4) > 1 ? "w" : "", kinds[kind], letter, m->part);
  names[1] =
      format(m->ctx, "%s_%s_zero_%s%d", up_to(m, 4) > 1 ? "w" : "", kinds[kind < 2 ? kind : kind ^ 1], letter, m->part);
  text_printf(&m->inputs, "%s%s[%s] %s, %s%s %s", m->inputs.length ? ", " : "", type, shape, names[0], type,
              zeros ? format(m->ctx, "[%d]", zeros) : "", names[1]);
}

static void add_node(Maker *m, const char *op, const char *shape, const char *a[2], const char *b[2]) {
  text_printf(&m->outputs, "%sint32[%s] y%d", m->part ? ", " : "", shape, m->part);
  text_printf(&m->nodes, "y%d = %s (%s, %s, %s, %s)\n", m->part, op, a[0], b[0], a[1], b[1]);
}

static void add_product(Maker *m) {
  int rows = up_to(m, 40), columns = up_to(m, 90), depth = some_depth(m, 600);
  const char *a[2], *b[2];
  add_operand(m, "a", false, format(m->ctx, "%d, %d", rows, depth), 0, a);
  add_operand(m, "b", true, format(m->ctx, "%d, %d", depth, columns), up_to(m, 2) == 1 ? columns : 0, b);
  add_node(m, "MatMulInteger", format(m->ctx, "%d, %d", rows, columns), a, b);
}

/* Dense, in two groups or depthwise; most with their channels last, as inside a model. */
static void add_convolution(Maker *m) {
  int depth = some_depth(m, 48), each = up_to(m, 20), groups = up_to(m, 2), taps = up_to(m, 3), stride = up_to(m, 2);
  if (up_to(m, 5) == 1) groups = depth, depth = each = 1;
  int height = taps + up_to(m, 5), width = taps + up_to(m, 20), pad = up_to(m, 2) - 1;
  const char *x[2], *w[2];
  if (up_to(m, 3) == 1) {
    add_operand(m, "x", false, format(m->ctx, "1, %d, %d, %d", groups * depth, height, width), 0, x);
  } else {
    add_operand(m, "x", false, format(m->ctx, "1, %d, %d, %d", height, width, groups * depth), 0, x);
    text_printf(&m->nodes, "image%d = Transpose <perm = [0, 3, 1, 2]> (%s)\n", m->part, x[0]);
    x[0] = format(m->ctx, "image%d", m->part);
  }
  add_operand(m, "w", true, format(m->ctx, "%d, %d, %d, %d", groups * each, depth, taps, taps), 0, w);
  const char *op = format(m->ctx, "ConvInteger <group = %d, pads = [%d, %d, 0, %d], strides = [1, %d]>", groups, pad,
                          pad, pad, stride);
  int across = (width + 2 * pad - taps) / stride + 1;
  add_node(m, op, format(m->ctx, "1, %d, %d, %d", groups * each, height + pad - taps + 1, across), x, w);
}

const OnnxModel *integer_products(Context *ctx, uint64_t seed, int parts) {
  Maker m = {ctx, hash_mix(seed, 11), {.ctx = ctx}, {.ctx = ctx}, {.ctx = ctx}, 0};
  for (; m.part < parts; m.part++) (m.part % 2 ? add_convolution : add_product)(&m);
  const char *text = format(ctx, "<ir_version: 8, opset_import: [\"\" : 17]> integers (%s) => (%s) {\n%s}",
                            text_string(&m.inputs), text_string(&m.outputs), text_string(&m.nodes));
  return onnx_parse_text(ctx, "integers", text, strlen(text));
}

void push_to_extremes(const Tensor *input, void *data) {
  bool high = strstr(input->name, "_high_"), either = strstr(input->name, "_either_");
  if (!type_is_byte(input->type) || !(high || either || strstr(input->name, "_low_"))) return;
  for (int64_t i = 0; i < tensor_elements(input); i++) {
    bool up = either ? element_get(input->type, data, i).i & 1 : high;
    element_set(input->type, data, i, (Scalar){.i = (up ? 255 : 0) - (input->type == TYPE_I8 ? 128 : 0)});
  }
}
