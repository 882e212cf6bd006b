/* ONNX's element types, and the bytes of a tensor whichever way a file spells them. */
#include <string.h>

#include "base/mapping.h"
#include "onnx/reader.h"

static const struct {
  const char *name;
  int bits;
} TYPE_CODES[] = {
    {"unknown", 0},        {"float", 32},    {"uint8", 8},        {"int8", 8},           {"uint16", 16},
    {"int16", 16},         {"int32", 32},    {"int64", 64},       {"string", 0},         {"bool", 8},
    {"float16", 16},       {"double", 64},   {"uint32", 32},      {"uint64", 64},        {"complex64", 64},
    {"complex128", 128},   {"bfloat16", 16}, {"float8e4m3fn", 8}, {"float8e4m3fnuz", 8}, {"float8e5m2", 8},
    {"float8e5m2fnuz", 8}, {"uint4", 4},     {"int4", 4},         {"float4e2m1", 4},     {"float8e8m0", 8},
    {"uint2", 2},          {"int2", 2},      {"float6e2m3", 6},   {"float6e3m2", 6},
};

static int known(int code) { return code > 0 && code < COUNT_OF(TYPE_CODES) ? code : 0; }
const char *onnx_type_name(int code) { return TYPE_CODES[known(code)].name; }
int onnx_type_bits(int code) { return TYPE_CODES[known(code)].bits; }

int type_code_named(const char *name, size_t length) {
  for (int code = 1; code < COUNT_OF(TYPE_CODES); code++)
    if (strlen(TYPE_CODES[code].name) == length && !memcmp(TYPE_CODES[code].name, name, length)) return code;
  return 0;
}

OnnxTensor tensor_declare(const Reader *r, const char *at, const char *name, int type, const int64_t *dims,
                          size_t rank) {
  if (!known(type)) reader_fail(r, at, "tensor '%s' has the unknown element type %d", name, type);
  if (rank > MAX_MODEL_RANK)
    reader_fail(r, at, "tensor '%s' has %zu axes, and the limit is %d", name, rank, MAX_MODEL_RANK);
  OnnxTensor t = {.name = name, .type = type, .data = NEW(r->ctx, int64_t)};
  Shape nonzero = {0}; /* an empty tensor's other axes get multiplied too */
  for (size_t i = 0; i < rank; i++) {
    if (dims[i] < 0) reader_fail(r, at, "tensor '%s' has the negative dimension %lld", name, (long long)dims[i]);
    shape_append(r->ctx, &t.shape, dims[i]);
    shape_append(r->ctx, &nonzero, max_i64(dims[i], 1));
  }
  if (shape_elements(&nonzero) > MAX_ELEMENTS)
    reader_fail(r, at, "tensor '%s' of shape %s is past the limit of 2^40 elements", name,
                shape_string(r->ctx, &t.shape));
  t.bytes = ceil_div(shape_elements(&t.shape) * onnx_type_bits(type), 8);
  return t;
}

static int entry_bits(const OnnxTensor *t) {
  int bits = onnx_type_bits(t->type);
  if (t->type == CODE_COMPLEX64 || t->type == CODE_COMPLEX128) return bits / 2;
  return bits < 6 ? 8 : bits;
}

int64_t tensor_entries(const OnnxTensor *t) {
  return ceil_div(shape_elements(&t->shape) * onnx_type_bits(t->type), entry_bits(t));
}

/* The bits of a packed or floating entry may be given with or without a sign. */
bool tensor_entry_fits(const OnnxTensor *t, int64_t value) {
  Type type = TYPE_F32;
  (void)type_from_onnx_code(t->type, &type);
  if (entry_bits(t) == 64 || type == TYPE_BOOL) return true;
  int64_t half = (int64_t)1 << (entry_bits(t) - 1);
  return value >= (type_is_unsigned(type) ? 0 : -half) && value < (type_is_signed(type) ? half : 2 * half);
}

void tensor_set_entry(const OnnxTensor *t, void *data, int64_t position, uint64_t bits) {
  unsigned char *bytes = data;
  int64_t width = entry_bits(t), start = position * width;
  if (t->type == CODE_BOOL) bits = bits != 0;
  if (width % 8 == 0) {
    memcpy(bytes + start / 8, &bits, (size_t)width / 8);
    return;
  }
  for (int64_t i = 0; i < width; i++) bytes[(start + i) / 8] |= (unsigned char)((bits >> i & 1) << (start + i) % 8);
}

void tensor_adopt(OnnxTensor *t, void *data) {
  unsigned char *bytes = data;
  if (!t->bytes) return;
  if (t->type == CODE_BOOL)
    for (int64_t i = 0; i < t->bytes; i++) bytes[i] = bytes[i] != 0;
  t->data = data;
}

/* A bool may be any byte there. */
bool can_stay_in_file(const OnnxTensor *t) { return t->bytes >= WORTH_MAPPING && t->type != CODE_BOOL; }

static int64_t index_at(const OnnxTensor *indices, int64_t i) {
  int64_t index;
  memcpy(&index, (const char *)indices->data + i * (int64_t)sizeof index, sizeof index);
  return index;
}

/* An index is one row-major position, or one coordinate for each axis. The result is negative outside the shape. */
static int64_t sparse_position(const Shape *shape, const OnnxTensor *indices, int64_t i) {
  if (indices->shape.rank == 1) return index_at(indices, i) < shape_elements(shape) ? index_at(indices, i) : -1;
  int64_t position = 0;
  for (int axis = 0; axis < shape->rank; axis++) {
    int64_t coordinate = index_at(indices, i * shape->rank + axis);
    if (coordinate < 0 || coordinate >= shape->dim[axis]) return -1;
    position = position * shape->dim[axis] + coordinate;
  }
  return position;
}

OnnxTensor tensor_densify(const Reader *r, OnnxTensor dense, const OnnxTensor *values, const OnnxTensor *indices) {
  int64_t count = shape_elements(&values->shape), size = onnx_type_bits(dense.type) / 8;
  bool matched =
      shape_equal(&indices->shape, &SHAPE(count)) || shape_equal(&indices->shape, &SHAPE(count, dense.shape.rank));
  if (!size) reader_fail(r, NULL, "sparse tensor '%s' of %s is not supported", dense.name, onnx_type_name(dense.type));
  if (indices->type != CODE_INT64 || !matched)
    reader_fail(r, NULL, "sparse tensor '%s' needs one int64 index for each of its values", dense.name);
  if (dense.bytes > ONNX_MAX_FILE_BYTES)
    reader_fail(r, NULL, "sparse tensor '%s' is past the limit of 2 GB when dense", dense.name);
  char *data = allocate_block(r->ctx, dense.bytes);
  for (int64_t i = 0; i < count; i++) {
    int64_t position = sparse_position(&dense.shape, indices, i);
    if (position < 0) reader_fail(r, NULL, "sparse tensor '%s' has an index outside its shape", dense.name);
    memcpy(data + position * size, (const char *)values->data + i * size, (size_t)size);
  }
  dense.data = data;
  return dense;
}
