/* ONNX's TensorProto, from the wire. A first pass finds the type and shape and counts the values; a second stores them,
 * unless they came as raw bytes. */
#include "toolkit/tensor_formats.h"

#include <inttypes.h>
#include <string.h>

enum {
  DIMS = 1,
  DATA_TYPE = 2,
  FLOATS = 4,
  INT32S = 5,
  INT64S = 7,
  RAW = 9,
  DOUBLES = 10,
  UINT64S = 11,
  LOCATION = 14
};
enum { VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5 };

typedef struct {
  const uint8_t *at, *end;
} Span;

typedef struct {
  TensorFile *tensor;
  char *message;
  uint64_t type, location;
  uint64_t counts[UINT64S + 1]; /* of the values in each field */
  Span raw;
  uint8_t *out; /* in the second pass, where the next value goes */
} Parser;

static uint64_t field_of_type(uint32_t type) {
  switch (type) {
  case GFB_FLOAT32: return FLOATS;
  case GFB_FLOAT64: return DOUBLES;
  case GFB_INT64: return INT64S;
  case GFB_UINT32:
  case GFB_UINT64: return UINT64S;
  default: return INT32S; /* float16 too, as its bits */
  }
}

static bool read_number(Span *in, uint64_t wire, uint64_t *value) {
  *value = 0;
  if (wire == FIXED32 || wire == FIXED64) {
    size_t size = wire == FIXED32 ? 4 : 8;
    if ((size_t)(in->end - in->at) < size) return false;
    memcpy(value, in->at, size);
    in->at += size;
    return true;
  }
  for (int shift = 0; wire == VARINT && shift < 64 && in->at < in->end; shift += 7) {
    *value |= (uint64_t)(*in->at & 0x7f) << shift;
    if (!(*in->at++ & 0x80)) return true;
  }
  return false;
}

static bool take_number(Parser *p, uint64_t field, uint64_t value) {
  if (p->out) {
    size_t width = field == field_of_type(p->tensor->type) ? gfb_type_size(p->tensor->type) : 0;
    memcpy(p->out, &value, width);
    p->out += width;
    return true;
  }
  if (field == DATA_TYPE) p->type = value;
  if (field == LOCATION) p->location = value;
  if (field <= UINT64S) p->counts[field]++;
  return field != DIMS || tensor_add_dim(p->tensor, value, p->message);
}

static uint64_t wire_of_field(uint64_t field) {
  return field == FLOATS ? FIXED32 : field == DOUBLES ? FIXED64 : VARINT;
}

static bool is_repeated_number(uint64_t field) {
  return field == DIMS || field == FLOATS || field == INT32S || field == INT64S || field == DOUBLES || field == UINT64S;
}

static bool read_field(Parser *p, Span *in) {
  uint64_t key, value;
  if (!read_number(in, VARINT, &key) || key < 8) return false;
  uint64_t field = key >> 3, wire = key & 7;
  if (!read_number(in, wire == DELIMITED ? VARINT : wire, &value)) return false;
  if (wire != DELIMITED)
    return (!is_repeated_number(field) || wire == wire_of_field(field)) && take_number(p, field, value);
  if (value > (uint64_t)(in->end - in->at)) return false;
  Span inner = {in->at, in->at + value};
  in->at = inner.end;
  if (field == RAW) p->raw = inner;
  while (is_repeated_number(field) && inner.at < inner.end)
    if (!read_number(&inner, wire_of_field(field), &value) || !take_number(p, field, value)) return false;
  return true;
}

static bool read_fields(Parser *p, Span in) {
  while (in.at < in.end)
    if (!read_field(p, &in)) return false;
  return true;
}

bool parse_tensor_proto(const uint8_t *bytes, size_t size, TensorFile *tensor, char *message) {
  Parser p = {.tensor = tensor, .message = message};
  Span all = {bytes, bytes + size};
  (void)REFUSE(message, "it is neither a .npy file nor a whole ONNX tensor (.pb)"); /* unless a field knows better */
  if (!read_fields(&p, all) || !p.type) return false;
  size_t width = p.type > UINT32_MAX ? 0 : gfb_type_size((uint32_t)p.type);
  if (!width) return REFUSE(message, "its ONNX type %" PRIu64 " is not one that a bundle takes", p.type);
  if (p.location) return REFUSE(message, "its data is in another file");
  tensor->type = (uint32_t)p.type;
  if (p.raw.at == p.raw.end) {
    if (!tensor_allocate(tensor, p.counts[field_of_type(tensor->type)], message)) return false;
    p.out = tensor->data;
    return read_fields(&p, all);
  }
  size_t available = (size_t)(p.raw.end - p.raw.at);
  if (!tensor_allocate(tensor, available / width, message)) return false;
  memcpy(tensor->data, p.raw.at, tensor->size);
  return available == tensor->size || REFUSE(message, "it has stray bytes after its data");
}
