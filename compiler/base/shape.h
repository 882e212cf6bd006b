/* Element types and shapes. */
#ifndef BASE_SHAPE_H
#define BASE_SHAPE_H

#include "base/context.h"

/* X(enum, name, bytes, OpenCL type in memory, ONNX TensorProto code). TYPE_INDEX is the compiler's own: an integer that
 * never wraps, whose division floors. No tensor holds it. */
#define TYPES(X)                                                                                                       \
  X(BOOL, "bool", 1, "uchar", 9)                                                                                       \
  X(I8, "int8", 1, "char", 3)                                                                                          \
  X(I16, "int16", 2, "short", 5)                                                                                       \
  X(I32, "int32", 4, "int", 6)                                                                                         \
  X(I64, "int64", 8, "long", 7)                                                                                        \
  X(U8, "uint8", 1, "uchar", 2)                                                                                        \
  X(U16, "uint16", 2, "ushort", 4)                                                                                     \
  X(U32, "uint32", 4, "uint", 12)                                                                                      \
  X(U64, "uint64", 8, "ulong", 13)                                                                                     \
  X(F16, "float16", 2, "half", 10)                                                                                     \
  X(F32, "float32", 4, "float", 1)                                                                                     \
  X(F64, "float64", 8, "double", 11)                                                                                   \
  X(INDEX, "index", 8, "long", -1)

typedef enum {
#define X(id, name, bytes, opencl, onnx) TYPE_##id,
  TYPES(X)
#undef X
} Type;

const char *type_name(Type type);
const char *type_opencl_name(Type type);
int type_size(Type type);
int type_onnx_code(Type type);
bool type_from_onnx_code(int code, Type *type);

static inline bool type_is_float(Type type) { return type >= TYPE_F16 && type <= TYPE_F64; }
static inline bool type_is_signed(Type type) { return type >= TYPE_I8 && type <= TYPE_I64; }
static inline bool type_is_unsigned(Type type) { return type >= TYPE_U8 && type <= TYPE_U64; }
static inline bool type_is_byte(Type type) { return type == TYPE_I8 || type == TYPE_U8; }
static inline bool type_is_integer(Type type) { return type_is_signed(type) || type_is_unsigned(type); }

float half_to_float(uint16_t half);
uint16_t half_from_float(float value); /* ties to even */

/* As many as a bundle's tensors may have. A lowering that splits an axis of such a tensor fails in shape_append(). */
enum { MAX_RANK = 12, MAX_MODEL_RANK = MAX_RANK };
#define MAX_ELEMENTS ((int64_t)1 << 40)

/* An axis is fixed, or ranged: its size is then a formula of the dimensions that are set at run time, and `dim` is a
 * bound on that. See ir/sizes.h. */
typedef struct {
  int rank;
  int64_t dim[MAX_RANK];
  const struct ExprNode *size[MAX_RANK]; /* NULL where the axis is fixed */
} Shape;

/* The values that a dimension may take: min, min + step, ... max. */
typedef struct {
  int64_t min, max, step;
} SizeRange;

#define SHAPE(...) ((Shape){COUNT_OF(((int64_t[]){__VA_ARGS__})), .dim = {__VA_ARGS__}})

int64_t shape_elements(const Shape *shape); /* at most; saturates at INT64_MAX */
bool shape_is_ranged(const Shape *shape);
bool shape_equal(const Shape *a, const Shape *b);
void shape_append(Context *ctx, Shape *shape, int64_t dim); /* fails past MAX_RANK */
const char *shape_string(Context *ctx, const Shape *shape); /* "[1,3,224,224]", or "[<=32,384]" */

static inline void shape_copy_axis(Shape *to, int axis, const Shape *from, int from_axis) {
  to->dim[axis] = from->dim[from_axis];
  to->size[axis] = from->size[from_axis];
}

void shape_append_axis(Context *ctx, Shape *shape, const Shape *from, int axis);
Shape shape_bounds(const Shape *shape); /* each axis fixed at its bound */

static inline int64_t min_i64(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t max_i64(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t floor_div(int64_t a, int64_t positive) { return a / positive - (a % positive < 0); }
static inline int64_t floor_mod(int64_t a, int64_t positive) { return a % positive + (a % positive < 0) * positive; }
static inline int64_t ceil_div(int64_t a, int64_t positive) { return a / positive + (a % positive > 0); }
static inline int64_t round_up(int64_t a, int64_t positive) { return ceil_div(a, positive) * positive; }

#endif
