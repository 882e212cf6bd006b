/* Weights of a few bits each. They stay bytes, and a map unpacks them wherever they are loaded. */
#include "ops/quantize.h"

static int read_bits(const Node *n) {
  int bits = (int)attr_int(n, "bits", 4, 2, 8);
  REQUIRE(n, 8 % bits == 0, "attribute 'bits' is %d, but must be 2, 4 or 8", bits);
  return bits;
}

static int64_t read_block_size(const Node *n, int64_t fallback) {
  int64_t block = attr_int(n, "block_size", fallback, 16, MAX_EXTENT);
  REQUIRE(n, !(block & (block - 1)), "attribute 'block_size' is %" PRId64 ", but must be a power of 2", block);
  return block;
}

/* `at` counts fields along the last axis, where the tensor counts bytes. */
static Expr load_field(Tensor *bytes, Coords at, int bits) {
  Expr position = at.at[at.rank - 1], byte = ex_load(bytes, coords_with(at, at.rank - 1, ix_div(position, 8 / bits)));
  return ex_cast(unpack_field(byte, ix_mod(position, 8 / bits), bits), TYPE_I32);
}

/* Files give these either their full shape or a flat one. */
static Tensor *as_rows(const Node *n, Tensor *t, const char *role, int64_t rows, int64_t columns) {
  if (shape_is_ranged(&t->shape) || tensor_elements(t) != rows * columns || (rank_of(t) > 1 && dim_of(t, 0) != rows))
    expect_shape(n, t, role, SHAPE(rows, columns));
  return reshaped(t, SHAPE(rows, columns));
}

/* The value less its zero point, which is packed like it, or a float, or by default the middle of the range. */
static Expr centred_weight(const Node *n, Expr q, int bits, int64_t rows, int64_t blocks, Coords block) {
  Tensor *zero = n->in[3];
  if (!zero) return ex_cast(ex_plus(q, -(1 << (bits - 1))), TYPE_F32);
  if (zero->type == TYPE_U8)
    return ex_cast(
        ex_sub(q, load_field(as_rows(n, zero, "zero_points", rows, ceil_div(blocks * bits, 8)), block, bits)),
        TYPE_F32);
  expect_type(n, zero, "zero_points", n->in[0]->type);
  return ex_sub(ex_cast(q, TYPE_F32), ex_load(as_rows(n, zero, "zero_points", rows, blocks), block));
}

void lower_matmul_nbits(Node *n) {
  enum { BYTES_LEVEL = 4 };
  Tensor *a = n->in[0], *groups = n->in[4], *bias = n->in[5];
  int bits = read_bits(n);
  int64_t depth = attr_int(n, "K", REQUIRED, 1, MAX_EXTENT), rows = attr_int(n, "N", REQUIRED, 1, MAX_EXTENT);
  int64_t size = read_block_size(n, REQUIRED), blocks = ceil_div(depth, size);
  bool allows_bytes = attr_int(n, "accuracy_level", 0, 0, BYTES_LEVEL) == BYTES_LEVEL;
  attr_int(n, "weight_prepacked", 0, 0, 0);
  expect_type(n, n->in[1], "B", TYPE_U8);
  expect_shape(n, groups, "g_idx", SHAPE(depth));
  expect_indices(n, groups, "g_idx", 0, blocks);
  expect_shape(n, bias, "the bias", SHAPE(rows));
  expect_scales(n, n->in[2], SCALE_FINITE);
  Tensor *bytes = as_rows(n, n->in[1], "B", rows, blocks * size * bits / 8),
         *scales = as_rows(n, n->in[2], "scales", rows, blocks);

  Coords at = coords_over(n->graph, SHAPE(rows, depth)), block = COORDS(at.at[0], ix_div(at.at[1], size));
  if (groups) block.at[1] = ix_clamp(ex_cast(ex_load(groups, COORDS(at.at[1])), TYPE_INDEX), 0, blocks - 1);
  Expr weight =
      ex_mul(centred_weight(n, load_field(bytes, at, bits), bits, rows, blocks, block), ex_load(scales, block));
  Tensor *b = tensor_map(a->type, SHAPE(rows, depth), weight);
  Tensor *y = matrix_product(bias ? TYPE_F32 : a->type, a, false, b, true);
  int byte_block = (int)min_i64(size, MOST_BYTE_BLOCK);
  bool has_whole_blocks = !groups && depth % byte_block == 0;
  if (allows_bytes && has_whole_blocks && b->constant && !a->constant && !y->origin->keep_fp32)
    y->byte_block = byte_block;
  n->out[0] = bias ? tensor_map(a->type, y->shape, ex_add(load_each(y), load_broadcast(bias, tensor_coords(y)))) : y;
}

static Tensor *unpacked_rows(Tensor *bytes, Shape shape, int bits) {
  return filled(TYPE_U8, shape, load_field(bytes, coords_over(bytes->graph, shape), bits));
}

/* Data of a 4-bit type is centred on 0. In uint8 it is packed along the last axis, and centred like MatMulNBits. */
void lower_gather_block_quantized(Node *n) {
  Tensor *data = n->in[0];
  int bits = read_bits(n), last = rank_of(data) - 1;
  Quantization p = {n->in[2], n->in[3], attr_axis(n, "quantize_axis", 1, rank_of(data)), read_block_size(n, 128)};
  int axis = attr_axis(n, "gather_axis", 0, rank_of(data));
  if (!narrow_type(n->narrow, data)) {
    expect_type(n, data, "data", TYPE_U8);
    expect_type(n, p.zero, "zero_points", TYPE_U8);
    expect_rank(n, p.scale, "scales", last + 1, last + 1);
    Shape blocks = p.scale->shape;
    expect_shape(n, p.zero, "zero_points", shape_with(blocks, last, ceil_div(dim_of(p.scale, last) * bits, 8)));
    data = unpacked_rows(data, shape_with(data->shape, last, dim_of(data, last) * 8 / bits), bits);
    p.zero =
        p.zero ? unpacked_rows(p.zero, blocks, bits) : filled(TYPE_U8, blocks, ex_index(n->graph, 1 << (bits - 1)));
  }
  n->out[0] = gathered(n, dequantized(n, data, p, p.scale->type), n->in[1], axis);
}

/* Pack and Unpack: `digits` codes make a number in base `radix`, and the numbers, `width` bits each, a bit stream. */
typedef struct {
  int64_t radix, digits, width, word;
  Tensor *powers; /* of the radix, as uint64 */
} Packing;

static Packing read_packing(const Node *n, Type word) {
  REQUIRE(n, word == TYPE_U8 || word == TYPE_U32, "words must be uint8 or uint32");
  int64_t bits = attr_int(n, "bits", 0, 1, 8);
  Packing p = {attr_int(n, "radix", 0, 2, 256), attr_int(n, "group_size", 0, 1, 63), 0, 8 * type_size(word), NULL};
  REQUIRE(n, bits ? !p.radix && !p.digits : p.radix && p.digits,
          "either bits, or both radix and group_size, must be given");
  if (bits) p.radix = 1 << bits, p.digits = 1;
  int64_t *powers = NEW_ARRAY(n->ctx, int64_t, p.digits), range = 1;
  for (int i = 0; i < p.digits; i++) {
    powers[i] = range;
    REQUIRE(n, !__builtin_mul_overflow(range, p.radix, &range),
            "radix to the power of group_size must fit in an int64");
  }
  while ((range - 1) >> p.width) p.width++;
  p.powers = tensor_data(n->graph, TYPE_U64, SHAPE(p.digits), powers);
  return p;
}

static int64_t packed_words(const Packing *p, int64_t codes) {
  return ceil_div(ceil_div(codes, p->digits) * p->width, p->word);
}

/* Cuts a stream of pieces of `from` bits into pieces of `to` bits. Each sums the disjoint bits of those it overlaps. */
static Tensor *recut(Tensor *x, int axis, int64_t from, int64_t to, int64_t count) {
  Shape shape = shape_with(x->shape, axis, count), inner = SHAPE(ceil_div(to - 1, from) + 1);
  Coords at = coords_over(x->graph, shape);
  Expr start = ix_mul(at.at[axis], to), piece = ex_add(ix_div(start, from), coords_inner(x->graph, shape, inner).at[0]);
  Expr value = ex_cast(ex_load_if(ix_below(piece, dim_of(x, axis)), x, coords_with(at, axis, piece)), TYPE_U64);
  Expr shift = ex_sub(ix_mul(piece, from), start);
  value = ex_binary(OP_SHL, value, ex_cast(ix_clamp(shift, 0, 64), TYPE_U64));
  value = ex_binary(OP_SHR, value, ex_cast(ix_clamp(ix_mul(shift, -1), 0, 64), TYPE_U64));
  Expr mask = ex_scalar(x->graph, TYPE_U64, (Scalar){.i = (int64_t)(((uint64_t)1 << to) - 1)});
  return tensor_reduce(TYPE_U64, shape, inner, OP_ADD, ex_and(value, mask));
}

void lower_pack(Node *n) {
  Tensor *x = n->in[0];
  Type word = attr_type(n, "output_type", type_onnx_code(TYPE_U8));
  Packing p = read_packing(n, word);
  int axis = attr_axis(n, "axis", -1, rank_of(x));
  Shape shape = shape_with(x->shape, axis, ceil_div(dim_of(x, axis), p.digits));
  Coords at = coords_over(n->graph, shape), digit = coords_inner(n->graph, shape, p.powers->shape);
  Expr position = ex_add(ix_mul(at.at[axis], p.digits), digit.at[0]);
  Expr code = ex_cast(ex_load_if(ix_below(position, dim_of(x, axis)), x, coords_with(at, axis, position)), TYPE_U64);
  Tensor *numbers = tensor_reduce(TYPE_U64, shape, p.powers->shape, OP_ADD, ex_mul(code, ex_load(p.powers, digit)));
  n->out[0] = converted(recut(numbers, axis, p.width, p.word, packed_words(&p, dim_of(x, axis))), word);
}

void lower_unpack(Node *n) {
  Tensor *x = n->in[0];
  Packing p = read_packing(n, x->type);
  int axis = attr_axis(n, "axis", -1, rank_of(x));
  Shape shape = checked_shape(n->ctx, shape_with(x->shape, axis, constant_int(n, n->in[1], "the count")));
  expect_shape(n, x, "the input", shape_with(shape, axis, packed_words(&p, shape.dim[axis])));
  Tensor *numbers = recut(x, axis, p.word, p.width, ceil_div(shape.dim[axis], p.digits));
  Coords at = coords_over(n->graph, shape);
  Expr number = ex_load(numbers, coords_with(at, axis, ix_div(at.at[axis], p.digits)));
  Expr shifted = ex_div(number, ex_load(p.powers, COORDS(ix_mod(at.at[axis], p.digits))));
  n->out[0] = filled(TYPE_U8, shape, ex_binary(OP_REM, shifted, ex_like(shifted, (double)p.radix)));
}
