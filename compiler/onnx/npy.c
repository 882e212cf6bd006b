/* NumPy's .npy, versions 1 to 3, in either byte order and either order of axes. */
#include <stdlib.h>
#include <string.h>

#include "onnx/reader.h"

bool is_npy(const void *bytes, size_t size) { return size >= 6 && !memcmp(bytes, "\x93NUMPY", 6); }

/* The header is a Python dictionary. Returns the start of a key's value. */
static const char *field(const Reader *r, const char *header, const char *key) {
  const char *at = strstr(header, key);
  if (!at || !(at = strchr(at, ':'))) reader_fail(r, NULL, "the .npy header lacks '%s'", key);
  return at + 1 + strspn(at + 1, " ");
}

static int element_type(const Reader *r, const char *descr) {
  if (strlen(descr) > 4 && strchr("<>|=", descr[1]) && descr[4] == descr[0])
    for (Type type = TYPE_BOOL; type < TYPE_INDEX; type++)
      if (descr[2] == type_name(type)[0] && descr[3] == '0' + type_size(type)) return type_onnx_code(type);
  reader_fail(r, NULL, "the .npy type %.*s is not bool, an integer or a float", (int)strcspn(descr, ",\n"), descr);
}

static OnnxTensor declared(const Reader *r, const char *header) {
  Vec(int64_t) dims = {0};
  const char *at = field(r, header, "shape");
  if (*at++ != '(') reader_fail(r, NULL, "the .npy header has a damaged shape");
  for (char *end; *(at += strspn(at, " ,L")) != ')'; at = end) {
    PUSH(r->ctx, dims, strtoll(at, &end, 10));
    if (end == at) reader_fail(r, NULL, "the .npy header has a damaged shape");
  }
  return tensor_declare(r, NULL, "", element_type(r, field(r, header, "descr")), dims.at, (size_t)dims.count);
}

static int64_t column_major(const Shape *shape, int64_t row_major) {
  int64_t position = 0;
  for (int axis = shape->rank - 1; axis >= 0; axis--) {
    position = position * shape->dim[axis] + row_major % shape->dim[axis];
    row_major /= shape->dim[axis];
  }
  return position;
}

OnnxTensor parse_npy(const Reader *r, const unsigned char *bytes, size_t size) {
  if (size < 12) reader_fail(r, NULL, "the .npy file is truncated");
  if (bytes[6] < 1 || bytes[6] > 3) reader_fail(r, NULL, "the .npy file has version %d, not 1 to 3", bytes[6]);
  size_t start = bytes[6] == 1 ? 10 : 12, length = 0;
  memcpy(&length, bytes + 8, start - 8);
  if (length > size - start) reader_fail(r, NULL, "the .npy file is truncated");
  const char *header = copy_string(r->ctx, (const char *)bytes + start, length);
  OnnxTensor t = declared(r, header);
  start += length;
  if ((int64_t)(size - start) != t.bytes)
    reader_fail(r, NULL, "the .npy file is %s%s and needs %lld bytes of data, but has %zu", onnx_type_name(t.type),
                shape_string(r->ctx, &t.shape), (long long)t.bytes, size - start);

  bool swapped = field(r, header, "descr")[1] == '>', transposed = *field(r, header, "fortran_order") == 'T';
  int64_t width = onnx_type_bits(t.type) / 8;
  unsigned char *data = allocate_block(r->ctx, t.bytes);
  for (int64_t i = 0; i * width < t.bytes; i++) {
    const unsigned char *from = bytes + start + (transposed ? column_major(&t.shape, i) : i) * width;
    for (int64_t k = 0; k < width; k++) data[i * width + k] = from[swapped ? width - 1 - k : k];
  }
  tensor_adopt(&t, data);
  return t;
}
