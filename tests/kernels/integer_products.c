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
 * ends, for the largest sums. Gives their names. */
static void add_operand(Maker *m, const char *letter, const char *shape, int zeros, const char *names[2]) {
  const char *type = up_to(m, 2) == 1 ? "uint8" : "int8", *kinds[] = {"any", "either", "high", "low"};
  int kind = m->part / 2 % 4 < 2 ? m->part / 2 % 4 : 1 + up_to(m, 2);
  names[0] = format(m->ctx, "%s_%s%d", kinds[kind], letter, m->part);
  names[1] = format(m->ctx, "%s_zero_%s%d", kinds[kind < 2 ? kind : kind ^ 1], letter, m->part);
  text_printf(&m->inputs, "%s%s[%s] %s, %s%s %s", m->inputs.length ? ", " : "", type, shape, names[0], type,
              zeros ? format(m->ctx, "[%d]", zeros) : "", names[1]);
}

static void add_node(Maker *m, const char *op, const char *shape, const char *a[2], const char *b[2]) {
  text_printf(&m->outputs, "%sint32[%s] y%d", m->part ? ", " : "", shape, m->part);
  text_printf(&m->nodes, "y%d = %s (%s, %s, %s, %s)\n", m->part, op, a[0], b[0], a[1], b[1]);
}

static void add_product(Maker *m) {
  int rows = up_to(m, 40), columns = up_to(m, 40), depth = some_depth(m, 600);
  const char *a[2], *b[2];
  add_operand(m, "a", format(m->ctx, "%d, %d", rows, depth), 0, a);
  add_operand(m, "b", format(m->ctx, "%d, %d", depth, columns), up_to(m, 2) == 1 ? columns : 0, b);
  add_node(m, "MatMulInteger", format(m->ctx, "%d, %d", rows, columns), a, b);
}

static void add_convolution(Maker *m) {
  int channels = some_depth(m, 48), features = up_to(m, 20), taps = up_to(m, 3), stride = up_to(m, 2);
  int height = taps + up_to(m, 5), width = taps + up_to(m, 5), pad = up_to(m, 2) - 1;
  const char *x[2], *w[2];
  add_operand(m, "x", format(m->ctx, "1, %d, %d, %d", channels, height, width), 0, x);
  add_operand(m, "w", format(m->ctx, "%d, %d, %d, %d", features, channels, taps, taps), 0, w);
  add_node(m, format(m->ctx, "ConvInteger <pads = [%d, %d, 0, %d], strides = [%d, 1]>", pad, pad, pad, stride),
           format(m->ctx, "1, %d, %d, %d", features, (height + pad - taps) / stride + 1, width + 2 * pad - taps + 1), x,
           w);
}

const OnnxModel *integer_products(Context *ctx, uint64_t seed, int parts) {
  Maker m = {ctx, hash_mix(seed, 11), {.ctx = ctx}, {.ctx = ctx}, {.ctx = ctx}, 0};
  for (; m.part < parts; m.part++) (m.part % 2 ? add_convolution : add_product)(&m);
  const char *text = format(ctx, "<ir_version: 8, opset_import: [\"\" : 17]> integers (%s) => (%s) {\n%s}",
                            text_string(&m.inputs), text_string(&m.outputs), text_string(&m.nodes));
  return onnx_parse_text(ctx, "integers", text, strlen(text));
}

void push_to_extremes(const Tensor *input, void *data) {
  bool high = !strncmp(input->name, "high_", 5), either = !strncmp(input->name, "either_", 7);
  if (!type_is_byte(input->type) || !(high || either || !strncmp(input->name, "low_", 4))) return;
  for (int64_t i = 0; i < tensor_elements(input); i++) {
    bool up = either ? element_get(input->type, data, i).i & 1 : high;
    element_set(input->type, data, i, (Scalar){.i = (up ? 255 : 0) - (input->type == TYPE_I8 ? 128 : 0)});
  }
}
