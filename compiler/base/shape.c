#include "base/shape.h"

#include <math.h>
#include <string.h>

#include "base/text.h"

static const struct {
  const char *name, *opencl;
  int bytes, onnx;
} type_table[] = {
#define X(id, name, bytes, opencl, onnx) {name, opencl, bytes, onnx},
    TYPES(X)
#undef X
};

const char *type_name(Type type) { return type_table[type].name; }
const char *type_opencl_name(Type type) { return type_table[type].opencl; }
int type_size(Type type) { return type_table[type].bytes; }
int type_onnx_code(Type type) { return type_table[type].onnx; }

bool type_from_onnx_code(int code, Type *type) {
  for (*type = TYPE_BOOL; *type != TYPE_INDEX; (*type)++)
    if (type_table[*type].onnx == code) return true;
  return false;
}

float half_to_float(uint16_t half) {
  uint32_t bits = (uint32_t)(half & 0x7fff) << 13;
  float value;
  memcpy(&value, &bits, sizeof value);
  value *= 0x1p112F; /* moves the exponent's bias, subnormals included */
  if (value >= 65536.0F) value = half & 0x3ff ? NAN : INFINITY;
  return half & 0x8000 ? -value : value;
}

uint16_t half_from_float(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  uint32_t sign = bits >> 16 & 0x8000, magnitude = bits & 0x7fffffff;
  if (isnan(value)) return (uint16_t)(sign | 0x7e00);
  if (fabsf(value) >= 65520.0F) return (uint16_t)(sign | 0x7c00);
  if (fabsf(value) < 0x1p-14F) return (uint16_t)(sign | (uint32_t)lrintf(fabsf(value) * 0x1p24F));
  return (uint16_t)(sign | (magnitude - (112U << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13);
}

int64_t shape_elements(const Shape *shape) {
  int64_t count = 1;
  for (int i = 0; i < shape->rank; i++)
    if (__builtin_mul_overflow(count, shape->dim[i], &count)) count = INT64_MAX;
  return count;
}

bool shape_equal(const Shape *a, const Shape *b) {
  bool equal = a->rank == b->rank;
  for (int i = 0; equal && i < a->rank; i++) equal = a->dim[i] == b->dim[i] && a->size[i] == b->size[i];
  return equal;
}

bool shape_is_ranged(const Shape *shape) {
  for (int i = 0; i < shape->rank; i++)
    if (shape->size[i]) return true;
  return false;
}

Shape shape_bounds(const Shape *shape) {
  Shape bounds = *shape;
  for (int i = 0; i < shape->rank; i++) bounds.size[i] = NULL;
  return bounds;
}

void shape_append(Context *ctx, Shape *shape, int64_t dim) {
  if (shape->rank == MAX_RANK) fail(ctx, "more than %d axes are needed", MAX_RANK);
  shape->size[shape->rank] = NULL;
  shape->dim[shape->rank++] = dim;
}

void shape_append_axis(Context *ctx, Shape *shape, const Shape *from, int axis) {
  shape_append(ctx, shape, 0);
  shape_copy_axis(shape, shape->rank - 1, from, axis);
}

const char *shape_string(Context *ctx, const Shape *shape) {
  const char *list = "";
  for (int i = 0; i < shape->rank; i++)
    list = format(ctx, "%s%s%s%lld", list, i ? "," : "", shape->size[i] ? "<=" : "", (long long)shape->dim[i]);
  return format(ctx, "[%s]", list);
}
