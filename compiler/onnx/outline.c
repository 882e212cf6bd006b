/* protobuf-c copies every field that it unpacks, weights included. So it gets an outline of the file: the same
 * messages, in which the bytes of each large tensor are replaced by their place (see schema.proto). This is all that
 * the compiler itself knows of the wire format. Whatever is not understood here stays as it is, for protobuf-c to
 * judge. */
#include "base/mapping.h"
#include "onnx/reader.h"

typedef enum { OTHER, MODEL, GRAPH, NODE, ATTRIBUTE, TENSOR } Message;

/* The fields that lead to tensors. */
static const struct {
  Message outer;
  unsigned number;
  Message inner;
} PATHS[] = {{MODEL, 7, GRAPH},    {GRAPH, 1, NODE},       {GRAPH, 5, TENSOR},
             {NODE, 5, ATTRIBUTE}, {ATTRIBUTE, 5, TENSOR}, {ATTRIBUTE, 6, GRAPH}};

enum { TENSOR_TYPE = 2, TENSOR_FLOATS = 4, TENSOR_RAW = 9, TENSOR_START = 1000, TENSOR_LENGTH = 1001 };
enum { WIRE_VARINT = 0, WIRE_8_BYTES = 1, WIRE_BYTES = 2, WIRE_4_BYTES = 5, WIRE_BITS = 3 };
enum { MESSAGES_A_GRAPH = 3 }; /* from one graph to the next within it */

typedef struct {
  const char *at, *end;
} Span;

typedef struct {
  uint64_t number, wire;
  uint64_t value; /* a varint's, or the length of the contents */
  Span whole, contents;
} Field;

static bool read_varint(Span *in, uint64_t *value) {
  *value = 0;
  for (int shift = 0; shift < 64 && in->at < in->end; shift += 7) {
    unsigned char byte = (unsigned char)*in->at++;
    *value |= (uint64_t)(byte & 0x7f) << shift;
    if (byte < 0x80) return true;
  }
  return false;
}

static void write_varint(Text *out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) text_append(out, &(char){(char)(value | 0x80)}, 1);
  text_append(out, &(char){(char)value}, 1);
}

static void write_field(Text *out, uint64_t number, uint64_t wire, uint64_t value) {
  write_varint(out, number << WIRE_BITS | wire);
  write_varint(out, value);
}

static void copy(Text *out, Span span) { text_append(out, span.at, (size_t)(span.end - span.at)); }

/* Takes the first field off `message`. Returns false at its end, and at damage. */
static bool next_field(Span *message, Field *field) {
  Span in = *message;
  uint64_t key, length = 0;
  if (!read_varint(&in, &key)) return false;
  *field = (Field){.number = key >> WIRE_BITS, .wire = key & ((1 << WIRE_BITS) - 1)};
  if (field->wire == WIRE_8_BYTES || field->wire == WIRE_4_BYTES)
    length = field->wire == WIRE_8_BYTES ? 8 : 4;
  else if ((field->wire != WIRE_VARINT && field->wire != WIRE_BYTES) || !read_varint(&in, &field->value))
    return false;
  if (field->wire == WIRE_BYTES) length = field->value;
  if (length > (uint64_t)(in.end - in.at)) return false;
  field->contents = (Span){in.at, in.at + length};
  field->whole = (Span){message->at, field->contents.end};
  message->at = field->whole.end;
  return true;
}

static bool is_large(const Field *field) { return field->wire == WIRE_BYTES && field->value >= WORTH_MAPPING; }

/* The field that alone holds all of a large tensor's bytes. A packed list of floats is their bytes too. */
static bool find_elements(Span tensor, Field *elements) {
  int count = 0;
  uint64_t type = 0;
  for (Field field; next_field(&tensor, &field);) {
    if (field.number == TENSOR_TYPE) type = field.value;
    if (field.number != TENSOR_RAW && field.number != TENSOR_FLOATS) continue;
    *elements = field;
    count++;
  }
  return count == 1 && is_large(elements) && (elements->number == TENSOR_RAW || type == CODE_FLOAT);
}

static void outline_tensor(Text *out, const char *file, Span tensor) {
  Field elements;
  if (!find_elements(tensor, &elements)) {
    copy(out, tensor);
    return;
  }
  copy(out, (Span){tensor.at, elements.whole.at});
  write_field(out, TENSOR_START, WIRE_VARINT, (uint64_t)(elements.contents.at - file));
  write_field(out, TENSOR_LENGTH, WIRE_VARINT, elements.value);
  copy(out, (Span){elements.whole.end, tensor.end});
}

static Message message_in(Message outer, const Field *field) {
  for (int i = 0; i < COUNT_OF(PATHS) && is_large(field); i++)
    if (PATHS[i].outer == outer && PATHS[i].number == field->number) return PATHS[i].inner;
  return OTHER;
}

static void outline_message(Text *out, const char *file, Message kind, Span message, int depth) {
  for (Field field; depth <= MESSAGES_A_GRAPH * ONNX_MAX_NESTING && next_field(&message, &field);) {
    Message inner = message_in(kind, &field);
    if (inner == OTHER) {
      copy(out, field.whole);
      continue;
    }
    Text contents = {.ctx = out->ctx};
    if (inner == TENSOR)
      outline_tensor(&contents, file, field.contents);
    else
      outline_message(&contents, file, inner, field.contents, depth + 1);
    write_field(out, field.number, WIRE_BYTES, contents.length);
    text_append(out, text_string(&contents), contents.length);
    text_release(&contents);
    note_bytes_read(out->ctx, (int64_t)field.value);
  }
  copy(out, message);
}

Text outline_model(Context *ctx, const char *bytes, size_t size) {
  Text out = {.ctx = ctx};
  outline_message(&out, bytes, MODEL, (Span){bytes, bytes + size}, 0);
  return out;
}
