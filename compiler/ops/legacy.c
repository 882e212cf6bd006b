/* Old models. A node from before opset 7 is rewritten as it would be written at 7, so that no lowering knows of the
 * older forms. The experimental operators that ONNX later dropped are here too. */
#include <ctype.h>

#include "ops/activation.h"
#include "ops/lower.h"
#include "ops/table.h"

static bool is_among(const Operator *op, const char *names) { return word_position(names, op->name) >= 0; }

static void drop_attr(Node *n, const char *name) {
  OnnxAttrs kept = {0};
  for (int i = 0; i < n->attrs.count; i++)
    if (strcmp(n->attrs.at[i].name, name) != 0) PUSH(n->ctx, kept, n->attrs.at[i]);
  n->attrs = kept;
}

static void set_attr(Node *n, OnnxAttr attr) {
  drop_attr(n, attr.name);
  PUSH(n->ctx, n->attrs, attr);
}

/* Gives the second operand axes of 1 at its end, so that its first meets that axis of the first operand. */
static void align_operand(Node *n, int axis) {
  Shape shape = n->in[1]->shape;
  while (axis + shape.rank < rank_of(n->in[0])) shape_append(n->ctx, &shape, 1);
  n->in[1] = reshaped(n->in[1], shape);
}

static void upgrade_broadcast(Node *n) {
  bool has_operands = n->in[0] && n->in[1];
  if (has_operands && attr_flag(n, "broadcast", false) && attr_find(n, "axis", ONNX_ATTR_INT) && rank_of(n->in[1]))
    align_operand(n, attr_axis(n, "axis", REQUIRED, rank_of(n->in[0])));
  drop_attr(n, "broadcast");
  drop_attr(n, "axis");
}

/* The type had a name, such as FLOAT. */
static void upgrade_cast(Node *n) {
  char *name = format(n->ctx, "%s", attr_string(n, "to"));
  for (char *c = name; *c; c++) *c = (char)tolower((unsigned char)*c);
  for (Type type = TYPE_BOOL; type != TYPE_INDEX; type++)
    if (!strcmp(name, onnx_type_name(type_onnx_code(type))))
      set_attr(n, (OnnxAttr){"to", .kind = ONNX_ATTR_INT, .i = type_onnx_code(type)});
}

static void upgrade_reshape(Node *n) {
  Ints shape = attr_ints(n, "shape");
  REQUIRE(n, shape.at, "attribute 'shape' is missing");
  n->in[1] = tensor_data(n->graph, TYPE_I64, SHAPE(shape.count), shape.at);
  n->inputs = (int)max_i64(n->inputs, 2);
  drop_attr(n, "shape");
}

static void upgrade_pad(Node *n) {
  const OnnxAttr *paddings = attr_find(n, "paddings", ONNX_ATTR_INTS);
  if (paddings) set_attr(n, (OnnxAttr){"pads", .kind = ONNX_ATTR_INTS, .ints = paddings->ints});
  drop_attr(n, "paddings");
}

static void upgrade_upsample(Node *n) {
  OnnxAttr scales = {"scales", .kind = ONNX_ATTR_FLOATS};
  double each[] = {1, 1, attr_float(n, "height_scale", 0), attr_float(n, "width_scale", 0)};
  for (int i = 0; i < COUNT_OF(each); i++) PUSH(n->ctx, scales.floats, (float)each[i]);
  if (attr_find(n, "height_scale", ONNX_ATTR_FLOAT)) set_attr(n, scales);
  if (attr_choice(n, "mode", "nearest bilinear linear"))
    set_attr(n, (OnnxAttr){"mode", .kind = ONNX_ATTR_STRING, .s = "linear"});
  drop_attr(n, "height_scale");
  drop_attr(n, "width_scale");
}

void upgrade_node(Node *n, const Operator *op) {
  if (n->opset >= OLDEST_OPSET || op->since > OLDEST_OPSET || strchr(op->name, '.')) return;
  drop_attr(n, "consumed_inputs");
  if (is_among(op, "Add Sub Mul Div Pow And Or Xor Equal Greater Less Gemm")) upgrade_broadcast(n);
  if (is_among(op, "BatchNormalization Dropout")) drop_attr(n, "is_test");
  if (is_among(op, "RNN GRU LSTM")) drop_attr(n, "output_sequence");
  if (is_among(op, "PRelu") && n->in[0] && n->in[1] && rank_of(n->in[1]) == 1) align_operand(n, 1); /* by channel */
  if (is_among(op, "Upsample")) upgrade_upsample(n);
  if (n->opset < op->since) {
    if (is_among(op, "Cast")) upgrade_cast(n);
    if (is_among(op, "Reshape")) upgrade_reshape(n);
    if (is_among(op, "Pad")) upgrade_pad(n);
    if (is_among(op, "Concat") && !attr_find(n, "axis", ONNX_ATTR_INT))
      set_attr(n, (OnnxAttr){"axis", .kind = ONNX_ATTR_INT, .i = 1});
  }
  n->opset = OLDEST_OPSET;
}

/* ---- Experimental operators ---- */

void lower_image_scaler(Node *n) {
  Tensor *x = n->in[0];
  expect_rank(n, x, "the input", 2, MAX_MODEL_RANK);
  Expr y = ex_times(load_each(x), attr_float(n, "scale", 1));
  const OnnxAttr *given = attr_find(n, "bias", ONNX_ATTR_FLOATS);
  if (given && given->floats.count) {
    Tensor *bias = tensor_data(n->graph, TYPE_F32, SHAPE(given->floats.count), given->floats.at);
    expect_shape(n, bias, "attribute 'bias'", SIZES(size_of(x, 1)));
    y = ex_add(y, ex_cast(ex_load(bias, COORDS(tensor_coords(x).at[1])), y->type));
  }
  set_elements(n, y);
}

void lower_scale(Node *n) { set_elements(n, ex_times(element(n, 0), attr_float(n, "scale", 1))); }

void lower_parametric_softplus(Node *n) {
  Expr y = activate(default_activation(ACT_SOFTPLUS), ex_times(element(n, 0), attr_float(n, "beta", 1)));
  set_elements(n, ex_times(y, attr_float(n, "alpha", 1)));
}

/* The border is left, top, right and bottom. `scale` is a height and a width, which replace the last two. */
void lower_crop(Node *n) {
  Tensor *x = n->in[0];
  Ints border = attr_ints(n, "border"), extent = attr_ints(n, "scale");
  expect_rank(n, x, "the input", 4, 4);
  expect_ints(n, border, "border", 4, 0, MAX_EXTENT);
  if (extent.count) expect_ints(n, extent, "scale", 2, 0, MAX_EXTENT);
  for (int i = 0; i < 2; i++) {
    int64_t before = border.at[1 - i], after = border.at[3 - i];
    Expr rest = ix_add(size_of(x, 2 + i), -before);
    Expr count = extent.count ? ex_index(n->graph, extent.at[i]) : ix_add(rest, -after);
    REQUIRE(n, demand_at_least(count, 0) && demand(ex_le(count, rest)), "the crop reaches outside shape %s",
            shape_text(n->graph, n->in[0]->shape));
    x = sliced_by_sizes(x, 2 + i, ex_index(n->graph, before), count);
  }
  n->out[0] = x;
}
