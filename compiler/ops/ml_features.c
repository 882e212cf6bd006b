/* The operators of ai.onnx.ml that prepare a model's features. */
#include "ops/ml.h"

/* A parameter that has one value, or one for each feature. */
static Expr per_feature(const Node *n, const char *name, Type type, const Tensor *x) {
  Tensor *values = attr_numbers(n, name, type);
  REQUIRE(n, values, "attribute '%s' is missing", name);
  expect_broadcast(n, values, format(n->ctx, "attribute '%s'", name), x->shape);
  return load_broadcast(values, tensor_coords(x));
}

void lower_scaler(Node *n) {
  Tensor *x = converted(n->in[0], n->in[0]->type == TYPE_F64 ? TYPE_F64 : TYPE_F32);
  Expr centred = ex_sub(load_each(x), per_feature(n, "offset", x->type, x));
  n->out[0] = filled(TYPE_F32, x->shape, ex_mul(centred, per_feature(n, "scale", x->type, x)));
}

/* A row whose norm is 0 stays as it is. The norm MAX is the greatest element, not the greatest magnitude. */
void lower_normalizer(Node *n) {
  enum { MAX, L1, L2 };
  Tensor *x = read_samples(n, TYPE_F32);
  int kind = attr_choice(n, "norm", "MAX L1 L2");
  Reduction r = reduction_over(n->graph, x->shape, one_axis(1), true);
  Expr term = ex_load(x, r.at);
  if (kind != MAX) term = kind == L1 ? ex_abs(term) : ex_square(term);
  Expr norm = load_broadcast(reduce(&r, kind == MAX ? OP_MAX : OP_ADD, term), tensor_coords(x));
  if (kind == L2) norm = ex_sqrt(norm);
  Expr y = ex_select(ex_equals(norm, 0), load_each(x), ex_div(load_each(x), norm));
  n->out[0] = reshaped(tensor_map(TYPE_F32, x->shape, y), n->in[0]->shape);
}

void lower_binarizer(Node *n) {
  Expr x = element(n, 0), real = x->type == TYPE_F64 ? x : ex_cast(x, TYPE_F32);
  set_elements(n, ex_cast(ex_lt(ex_like(real, attr_float(n, "threshold", 0)), real), x->type));
}

static Expr is_same(Expr a, Expr b) {
  return type_is_float(a->type) ? ex_or(ex_eq(a, b), ex_and(ex_is_nan(a), ex_is_nan(b))) : ex_eq(a, b);
}

static Expr attr_scalar(const Node *n, const char *name, Type type, int64_t fallback) {
  if (type_is_float(type)) return ex_number(n->graph, type, attr_float(n, name, (double)fallback));
  return ex_cast(ex_scalar(n->graph, TYPE_I64, (Scalar){.i = attr_int(n, name, fallback, INT64_MIN, INT64_MAX)}), type);
}

void lower_imputer(Node *n) {
  Expr x = element(n, 0);
  bool real = type_is_float(x->type);
  Expr missing = attr_scalar(n, real ? "replaced_value_float" : "replaced_value_int64", x->type, 0);
  Expr imputed = per_feature(n, real ? "imputed_value_floats" : "imputed_value_int64s", x->type, n->in[0]);
  set_elements(n, ex_select(is_same(x, missing), imputed, x));
}

void lower_array_feature_extractor(Node *n) {
  Tensor *x = n->in[0], *indices = n->in[1];
  expect_rank(n, x, "the input", 1, MAX_MODEL_RANK);
  if (rank_of(x) == 1) x = read_samples(n, x->type);
  n->out[0] = gathered(n, x, reshaped(indices, SIZES(shape_count(n->graph, &indices->shape))), rank_of(x) - 1);
}

/* Each input is cut short or filled up with zeros to its stated width. */
void lower_feature_vectorizer(Node *n) {
  Ints widths = attr_ints(n, "inputdimensions");
  expect_ints(n, widths, "inputdimensions", n->inputs, 0, MAX_EXTENT);
  Tensor **parts = NEW_ARRAY(n->ctx, Tensor *, n->inputs);
  Expr zero = ex_index(n->graph, 0);
  for (int i = 0; i < n->inputs; i++) {
    Node one = node_on(n, n->in[i], NULL, NULL);
    Tensor *x = read_samples(&one, TYPE_F32);
    Expr before[] = {zero, zero}, after[] = {zero, ix_from(widths.at[i], size_of(x, 1))};
    parts[i] = padded(x, before, after, ex_number(n->graph, TYPE_F32, 0));
    expect_shape(n, parts[i], "an operand", shape_with(parts[0]->shape, 1, widths.at[i]));
  }
  n->out[0] = concatenated(parts, n->inputs, 1);
}

/* An unknown category gives zeros, whatever `zeros` says, since a run cannot fail. */
void lower_one_hot_encoder(Node *n) {
  Tensor *x = n->in[0], *categories = attr_numbers(n, "cats_int64s", TYPE_I64);
  REQUIRE(n, categories, "attribute 'cats_int64s' is missing, and strings are not supported");
  attr_flag(n, "zeros", true);
  Shape shape = shape_join(n->ctx, x->shape, categories->shape);
  Coords at = coords_over(n->graph, shape);
  Expr category = ex_cast(ex_load(x, coords_part(at, 0, rank_of(x))), TYPE_I64);
  n->out[0] = filled(TYPE_F32, shape, ex_eq(category, load_broadcast(categories, at)));
}

/* `side` is "keys" or "values". */
static Tensor *encoder_list(const Node *n, const char *side) {
  const OnnxAttr *stored = attr_find(n, format(n->ctx, "%s_tensor", side), ONNX_ATTR_TENSOR);
  Tensor *list = stored ? import_tensor(n->graph, n->narrow, stored->tensor) : NULL;
  if (!list) list = attr_numbers(n, format(n->ctx, "%s_int64s", side), TYPE_I64);
  if (!list) list = attr_numbers(n, format(n->ctx, "%s_floats", side), TYPE_F32);
  REQUIRE(n, list, "the %s must be numbers, as strings are not supported", side);
  expect_rank(n, list, side, 1, 1);
  return list;
}

static Expr encoder_default(const Node *n, Type type) {
  Tensor *stored = attr_numbers(n, "default_tensor", type);
  expect_scalar(n, stored, "default_tensor");
  if (stored) return load_scalar(stored);
  return type_is_float(type) ? attr_scalar(n, "default_float", value_type(type), 0)
                             : attr_scalar(n, "default_int64", type, -1);
}

/* Of equal keys the last counts. */
void lower_label_encoder(Node *n) {
  Tensor *x = n->in[0], *keys = encoder_list(n, "keys"), *values = encoder_list(n, "values");
  expect_type(n, x, "the input", keys->type);
  expect_shape(n, values, "the list of values", keys->shape);
  Reduction r = reduction_over(n->graph, shape_join(n->ctx, x->shape, keys->shape), one_axis(rank_of(x)), false);
  Expr place = r.at.at[rank_of(x)];
  Expr found = is_same(ex_load(x, coords_part(r.at, 0, rank_of(x))), ex_load(keys, COORDS(place)));
  Tensor *last = reduce(&r, OP_MAX, ex_cast(ex_select(found, place, ex_index(n->graph, -1)), TYPE_I32));
  place = ex_cast(load_each(last), TYPE_INDEX);
  Expr value = load_or(ix_inside(place, size_of(values, 0)), values, COORDS(place), encoder_default(n, values->type));
  n->out[0] = tensor_map(values->type, x->shape, value);
}
