/* Tensors stored in the model, and the integers of 2 and 4 bits among them. */
#include "ops/bits.h"
#include "ops/node.h"

bool narrow_storage(int code, Type *type) {
  bool is_signed = code == ONNX_INT4 || code == ONNX_INT2;
  if (!is_signed && code != ONNX_UINT4 && code != ONNX_UINT2) return false;
  *type = is_signed ? TYPE_I8 : TYPE_U8;
  return true;
}

int narrow_type(const Map *narrow, const Tensor *t) {
  const int *code = map_get(narrow, t);
  return code ? *code : 0;
}

int onnx_type_of(const Map *narrow, const Tensor *t) {
  int code = narrow_type(narrow, t);
  return code ? code : type_onnx_code(t->type);
}

Tensor *mark_narrow(Map *narrow, Tensor *t, int code) {
  int *mark = NEW(t->graph->ctx, int);
  *mark = code;
  map_put(t->graph->ctx, narrow, t, mark);
  return t;
}

Expr unpack_field(Expr byte, Expr position, int bits) {
  if (bits == 8) return byte;
  Expr shifted = ex_binary(OP_SHR, byte, ex_cast(ix_mul(position, bits), TYPE_U8));
  return ex_and(shifted, ex_like(byte, (1 << bits) - 1));
}

static Tensor *unpacked(Graph *graph, const OnnxTensor *stored, Type type) {
  int bits = onnx_type_bits(stored->type), per_byte = 8 / bits;
  Tensor *bytes = tensor_data(graph, TYPE_U8, SHAPE(stored->bytes), stored->data);
  Expr position = coords_flatten(graph, coords_over(graph, stored->shape), &stored->shape);
  Expr byte = ex_load(bytes, COORDS(ix_div(position, per_byte)));
  Expr value = ex_cast(unpack_field(byte, ix_mod(position, per_byte), bits), type);
  if (type == TYPE_I8) {
    Expr sign = ex_like(value, 1 << (bits - 1));
    value = ex_sub(ex_binary(OP_XOR, value, sign), sign);
  }
  return tensor_map(type, stored->shape, value);
}

Tensor *import_tensor(Graph *graph, Map *narrow, const OnnxTensor *stored) {
  Type type;
  checked_shape(graph->ctx, stored->shape);
  if (narrow_storage(stored->type, &type)) return mark_narrow(narrow, unpacked(graph, stored, type), stored->type);
  if (stored->type == ONNX_BFLOAT16) {
    Tensor *bits = tensor_data(graph, TYPE_U16, stored->shape, stored->data);
    return tensor_map(TYPE_F32, stored->shape, bfloat_from_bits(load_each(bits)));
  }
  if (!type_from_onnx_code(stored->type, &type))
    fail(graph->ctx, "tensor '%s' has type %s, which is not supported" USE_ANOTHER_TYPE, stored->name,
         onnx_type_name(stored->type));
  return tensor_data(graph, type, stored->shape, stored->data);
}
