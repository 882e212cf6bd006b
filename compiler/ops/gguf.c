/* DequantizePacked: GGUF's block formats. Each is an expression for element j of a block, over the block's bytes. */
#include <math.h>
#include <string.h>

#include "ops/node.h"

typedef struct {
  Tensor *bytes;
  Expr start, j; /* the block's first byte, and the element's place in it */
} Block;

static Expr byte_at(const Block *b, int offset, Expr index) {
  return ex_load(b->bytes, COORDS(ix_add(index ? ex_add(b->start, index) : b->start, offset)));
}

/* Field i of a run in which `span` bytes hold their lowest fields first, then their next ones, and so on. */
static Expr field(const Block *b, int offset, int bits, int span, Expr i) {
  Expr byte = byte_at(b, offset, ex_add(ix_mul(ix_div(i, span * 8 / bits), span), ix_mod(i, span)));
  return ex_cast(unpack_field(byte, ix_mod(ix_div(i, span), 8 / bits), bits), TYPE_I32);
}

static Expr signed_byte(const Block *b, int offset, Expr i) { return ex_cast(byte_at(b, offset, i), TYPE_I8); }
static Expr joined(Expr low, int low_bits, Expr high) { return ex_add(low, ex_times(high, 1 << low_bits)); }
static Expr scaled(Expr scale, Expr integer) { return ex_mul(scale, ex_cast(integer, TYPE_F32)); }

static Expr float_at(const Block *b, int offset, Type type) {
  Expr bits = ex_number(b->bytes->graph, type == TYPE_F16 ? TYPE_U16 : TYPE_U32, 0);
  for (int i = type_size(type) - 1; i >= 0; i--)
    bits = joined(ex_cast(byte_at(b, offset + i, NULL), bits->type), 8, bits);
  return float_from_bits(bits, type);
}

static Expr half_at(const Block *b, int offset) { return float_at(b, offset, TYPE_F16); }

static Expr looked_up(const float *table, int count, Expr code) {
  Expr index = ix_clamp(ex_cast(code, TYPE_INDEX), 0, count - 1);
  return ex_load(tensor_data(code->graph, TYPE_F32, SHAPE(count), table), COORDS(index));
}

static Expr nonlinear(Expr code) {
  static const float levels[] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
  return looked_up(levels, COUNT_OF(levels), code);
}

static Expr twice_float4(Expr code) {
  static const float levels[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
  return looked_up(levels, COUNT_OF(levels), code);
}

static Expr nibble(const Block *b, int offset) { return field(b, offset, 4, 16, b->j); }
static Expr five_bits(const Block *b, int offset) {
  return joined(nibble(b, offset + 4), 4, field(b, offset, 1, 1, b->j));
}

static Expr q1_0(const Block *b) { return scaled(half_at(b, 0), ex_plus(ex_times(field(b, 2, 1, 1, b->j), 2), -1)); }
static Expr q2_0(const Block *b) { return scaled(half_at(b, 0), ex_plus(field(b, 2, 2, 1, b->j), -1)); }
static Expr q4_0(const Block *b) { return scaled(half_at(b, 0), ex_plus(nibble(b, 2), -8)); }
static Expr q4_1(const Block *b) { return ex_add(scaled(half_at(b, 0), nibble(b, 4)), half_at(b, 2)); }
static Expr q5_0(const Block *b) { return scaled(half_at(b, 0), ex_plus(five_bits(b, 2), -16)); }
static Expr q5_1(const Block *b) { return ex_add(scaled(half_at(b, 0), five_bits(b, 4)), half_at(b, 2)); }
static Expr q8_0(const Block *b) { return scaled(half_at(b, 0), signed_byte(b, 2, b->j)); }
static Expr q8_1(const Block *b) { return scaled(half_at(b, 0), signed_byte(b, 4, b->j)); }
static Expr q8_k(const Block *b) { return scaled(float_at(b, 0, TYPE_F32), signed_byte(b, 4, b->j)); }
static Expr tq2_0(const Block *b) { return scaled(half_at(b, 64), ex_plus(field(b, 0, 2, 32, b->j), -1)); }
static Expr iq4_nl(const Block *b) { return ex_mul(half_at(b, 0), nonlinear(nibble(b, 2))); }

static Expr q2_k(const Block *b) {
  Expr group = ix_div(b->j, 16), step = scaled(half_at(b, 80), field(b, 0, 4, 16, group));
  return ex_sub(scaled(step, field(b, 16, 2, 32, b->j)), scaled(half_at(b, 82), field(b, 0, 4, 16, ix_add(group, 16))));
}

static Expr q3_k(const Block *b) {
  Expr group = ix_div(b->j, 16), scale = ex_plus(joined(field(b, 96, 4, 8, group), 4, field(b, 104, 2, 4, group)), -32);
  return scaled(scaled(half_at(b, 108), scale),
                ex_plus(joined(field(b, 32, 2, 32, b->j), 2, field(b, 0, 1, 32, b->j)), -4));
}

/* Twelve bytes hold eight scales (which = 0) and eight minima (which = 1) of six bits. */
static Expr six_bit_factor(const Block *b, int which) {
  Expr group = ix_div(b->j, 32), column = ix_mod(group, 4);
  Expr own = ex_cast(byte_at(b, 4 + 4 * which, column), TYPE_I32);
  Expr later = joined(field(b, 12, 4, 4, ix_add(column, 4 * which)), 4, ex_binary(OP_SHR, own, ex_like(own, 6)));
  return scaled(half_at(b, 2 * which), ex_select(ix_below(group, 4), ex_and(own, ex_like(own, 63)), later));
}

static Expr with_six_bit_factors(const Block *b, Expr q) {
  return ex_sub(scaled(six_bit_factor(b, 0), q), six_bit_factor(b, 1));
}
static Expr q4_k(const Block *b) { return with_six_bit_factors(b, field(b, 16, 4, 32, b->j)); }
static Expr q5_k(const Block *b) {
  return with_six_bit_factors(b, joined(field(b, 48, 4, 32, b->j), 4, field(b, 16, 1, 32, b->j)));
}

static Expr q6_k(const Block *b) {
  Expr q = ex_plus(joined(field(b, 0, 4, 64, b->j), 4, field(b, 128, 2, 32, b->j)), -32);
  return scaled(scaled(half_at(b, 208), signed_byte(b, 192, ix_div(b->j, 16))), q);
}

static Expr iq4_xs(const Block *b) {
  Expr group = ix_div(b->j, 32), scale = ex_plus(joined(field(b, 4, 4, 1, group), 4, field(b, 2, 2, 1, group)), -32);
  return ex_mul(scaled(half_at(b, 0), scale), nonlinear(nibble(b, 8)));
}

/* A byte is a fraction in base 3; runs of 32, 16 and 4 bytes give their first digits, then their second ones. */
static Expr tq1_0(const Block *b) {
  static const float powers[] = {1, 3, 9, 27, 81};
  Expr first = ix_below(b->j, 160), second = ix_below(b->j, 240), j = b->j;
  Expr byte = ex_select(first, ix_mod(j, 32), ex_select(second, ix_add(ix_mod(j, 16), 32), ix_add(ix_mod(j, 4), 48)));
  Expr digit =
      ex_select(first, ix_div(j, 32), ex_select(second, ix_div(ix_add(j, -160), 16), ix_div(ix_add(j, -240), 4)));
  Expr rest =
      ex_cast(ex_mul(byte_at(b, 0, byte), ex_cast(looked_up(powers, COUNT_OF(powers), digit), TYPE_U8)), TYPE_I32);
  return scaled(half_at(b, 52), ex_plus(ex_over(ex_times(rest, 3), 256), -1));
}

static Expr mxfp4(const Block *b) {
  float *halved = NEW_ARRAY(b->bytes->graph->ctx, float, 256);
  for (int code = 0; code < 256; code++) halved[code] = ldexpf(1, code - 128);
  Expr scale = looked_up(halved, 256, byte_at(b, 0, NULL));
  return ex_mul(scale, twice_float4(nibble(b, 1)));
}

/* Each 16 elements have a float8 scale, whose sign is ignored and whose NaN is 0. */
static Expr nvfp4(const Block *b) {
  float *halved = NEW_ARRAY(b->bytes->graph->ctx, float, 256);
  for (int code = 0; code < 256; code++) {
    int exponent = code >> 3 & 15, mantissa = code & 7;
    halved[code] = code == 127 ? 0
                   : exponent  ? ldexpf((float)(8 + mantissa), exponent - 11)
                               : ldexpf((float)mantissa, -10);
  }
  Expr scale = looked_up(halved, 256, byte_at(b, 0, ix_div(b->j, 16)));
  return ex_mul(scale, twice_float4(field(b, 4, 4, 8, b->j)));
}

typedef struct {
  const char *name;
  int elements, bytes;
  Expr (*element)(const Block *b);
} Format;

static const Format *read_format(const Node *n) {
#define FORMAT(name, elements, bytes)                                                                                  \
  { "gguf:" #name, elements, bytes, name }
  static const Format formats[] = {
      FORMAT(q1_0, 128, 18),  FORMAT(q2_0, 64, 18),   FORMAT(q4_0, 32, 18),     FORMAT(q4_1, 32, 20),
      FORMAT(q5_0, 32, 22),   FORMAT(q5_1, 32, 24),   FORMAT(q8_0, 32, 34),     FORMAT(q8_1, 32, 36),
      FORMAT(q2_k, 256, 84),  FORMAT(q3_k, 256, 110), FORMAT(q4_k, 256, 144),   FORMAT(q5_k, 256, 176),
      FORMAT(q6_k, 256, 210), FORMAT(q8_k, 256, 292), FORMAT(tq1_0, 256, 54),   FORMAT(tq2_0, 256, 66),
      FORMAT(iq4_nl, 32, 18), FORMAT(mxfp4, 32, 17),  FORMAT(iq4_xs, 256, 136), FORMAT(nvfp4, 64, 36)};
#undef FORMAT
  const char *name = attr_string(n, "format");
  for (int i = 0; i < COUNT_OF(formats); i++)
    if (!strcmp(formats[i].name, name)) return &formats[i];
  fail(n->ctx, "the format '%s' is not supported", name);
}

void lower_dequantize_packed(Node *n) {
  const Format *f = read_format(n);
  Type type = attr_type(n, "output_dtype", type_onnx_code(TYPE_F32));
  REQUIRE(n, type_is_float(type), "attribute 'output_dtype' must name a float type");
  Ints sizes = attr_ints(n, "shape");
  expect_ints(n, sizes, "shape", (int)min_i64(max_i64(sizes.count, 1), MAX_MODEL_RANK), 0, MAX_ELEMENTS);
  Shape shape = {.rank = sizes.count};
  for (int i = 0; i < sizes.count; i++) shape.dim[i] = sizes.at[i];
  checked_shape(n->ctx, shape);
  REQUIRE(n, shape.dim[shape.rank - 1] % f->elements == 0, "rows must be whole blocks of %d elements", f->elements);
  expect_shape(n, n->in[0], "the input", SHAPE(shape_elements(&shape) / f->elements * f->bytes));
  Expr position = coords_flatten(n->graph, coords_over(n->graph, shape), &shape);
  Block block = {n->in[0], ix_mul(ix_div(position, f->elements), f->bytes), ix_mod(position, f->elements)};
  n->out[0] = filled(type, shape, f->element(&block));
}
