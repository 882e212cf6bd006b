/* NumPy's .npy, versions 1 to 3: a magic, a Python dictionary that gives the type, order and shape, then the data. */
#include "toolkit/tensor_formats.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

enum { WORD_BYTES = 32, HEADER_ALIGNMENT = 64 };

typedef struct {
  const uint8_t *at, *end;
} Cursor;

typedef struct {
  bool has_type, has_order, has_shape;
  bool fortran_order, big_endian;
} Header;

/* The letter of a descr such as "<f4". Type names begin with the same one. */
static char type_letter(uint32_t type) { return gfb_type_name(type)[0]; }

static int peek(Cursor *c) {
  while (c->at < c->end && isspace(*c->at)) c->at++;
  return c->at < c->end ? *c->at : -1;
}

static bool accept(Cursor *c, const char *token) {
  size_t length = strlen(token);
  if (peek(c) < 0 || (size_t)(c->end - c->at) < length || memcmp(c->at, token, length) != 0) return false;
  c->at += length;
  return true;
}

static bool read_quoted(Cursor *c, char word[WORD_BYTES]) {
  int quote = peek(c), length = 0;
  if (quote != '\'' && quote != '"') return false;
  for (c->at++; c->at < c->end && *c->at != quote && isprint(*c->at) && length < WORD_BYTES - 1; c->at++)
    word[length++] = (char)*c->at;
  word[length] = 0;
  return c->at < c->end && *c->at++ == quote;
}

static bool read_type(Cursor *c, Header *header, TensorFile *tensor, char *message) {
  char descr[WORD_BYTES] = "";
  if (!read_quoted(c, descr)) return REFUSE(message, "its type is a record, not a number");
  const char *code = descr + (descr[0] && strchr("<>|=", descr[0]));
  header->big_endian = descr[0] == '>';
  for (uint32_t type = 1; type <= GFB_UINT64; type++) {
    const char own[] = {type_letter(type), (char)('0' + gfb_type_size(type)), 0};
    if (!gfb_type_size(type) || strcmp(code, own) != 0) continue;
    tensor->type = type;
    return header->has_type = true;
  }
  return REFUSE(message, "its type '%s' is not a bool, an integer or a float of at most 64 bits", descr);
}

static bool read_shape(Cursor *c, Header *header, TensorFile *tensor, char *message) {
  if (!accept(c, "(")) return false;
  tensor->rank = 0;
  while (peek(c) >= '0' && peek(c) <= '9') {
    uint64_t dim = 0;
    for (; c->at < c->end && isdigit(*c->at) && dim <= INT64_MAX / 10; c->at++)
      dim = dim * 10 + (uint64_t)(*c->at - '0');
    if (!tensor_add_dim(tensor, dim, message)) return false;
    accept(c, "L"); /* Python 2 */
    if (!accept(c, ",")) break;
  }
  return header->has_shape = accept(c, ")");
}

static bool read_entry(Cursor *c, Header *header, TensorFile *tensor, char *message) {
  char key[WORD_BYTES];
  if (!read_quoted(c, key) || !accept(c, ":")) return false;
  if (!strcmp(key, "descr")) return read_type(c, header, tensor, message);
  if (!strcmp(key, "shape")) return read_shape(c, header, tensor, message);
  if (strcmp(key, "fortran_order") != 0) return false;
  header->fortran_order = accept(c, "True");
  return header->has_order = header->fortran_order || accept(c, "False");
}

static bool read_header(Cursor c, Header *header, TensorFile *tensor, char *message) {
  (void)REFUSE(message, "its .npy header is malformed"); /* unless an entry knows better */
  if (!accept(&c, "{")) return false;
  while (peek(&c) != '}') {
    if (!read_entry(&c, header, tensor, message)) return false;
    if (!accept(&c, ",")) break;
  }
  return accept(&c, "}") && peek(&c) < 0 && header->has_type && header->has_order && header->has_shape;
}

/* Walks the file's elements in its order, first axis fastest, and keeps their row-major place. */
static void copy_transposed(TensorFile *tensor, const uint8_t *source) {
  size_t width = gfb_type_size(tensor->type), strides[GFB_MAX_RANK], stride = width, place = 0;
  int64_t index[GFB_MAX_RANK] = {0};
  for (uint32_t i = tensor->rank; i-- > 0; stride *= (size_t)tensor->dims[i]) strides[i] = stride;
  for (size_t from = 0; from < tensor->size; from += width) {
    memcpy((uint8_t *)tensor->data + place, source + from, width);
    for (uint32_t i = 0; i < tensor->rank; i++) {
      place += strides[i];
      if (++index[i] < tensor->dims[i]) break;
      place -= strides[i] * (size_t)index[i];
      index[i] = 0;
    }
  }
}

static void swap_bytes(TensorFile *tensor) {
  size_t width = gfb_type_size(tensor->type);
  for (uint8_t *element = tensor->data, *end = element + tensor->size; element < end; element += width) {
    for (size_t i = 0; i < width / 2; i++) {
      uint8_t byte = element[i];
      element[i] = element[width - 1 - i];
      element[width - 1 - i] = byte;
    }
  }
}

bool parse_npy(const uint8_t *bytes, size_t size, TensorFile *tensor, char *message) {
  if (size < 12) return REFUSE(message, "it is truncated");
  int version = bytes[6];
  if (version < 1 || version > 3) return REFUSE(message, "it has .npy version %d, and 1 to 3 are known", version);
  size_t start = version == 1 ? 10 : 12;
  uint32_t length = 0;
  memcpy(&length, bytes + 8, start - 8);
  if (length > size - start) return REFUSE(message, "it is truncated");
  const uint8_t *data = bytes + start + length;
  Header header = {0};
  if (!read_header((Cursor){bytes + start, data}, &header, tensor, message)) return false;
  size_t available = size - start - length;
  if (!tensor_allocate(tensor, available / gfb_type_size(tensor->type), message)) return false;
  if (available != tensor->size) return REFUSE(message, "it has stray bytes after its data");
  if (header.fortran_order)
    copy_transposed(tensor, data);
  else
    memcpy(tensor->data, data, tensor->size);
  if (header.big_endian) swap_bytes(tensor);
  return true;
}

bool tensor_file_write_npy(FILE *file, const TensorFile *tensor) {
  char text[512];
  size_t width = gfb_type_size(tensor->type);
  int length = sprintf(text, "{'descr': '%c%c%zu', 'fortran_order': False, 'shape': (", width == 1 ? '|' : '<',
                       type_letter(tensor->type), width);
  for (uint32_t i = 0; i < tensor->rank; i++)
    length += sprintf(text + length, "%s%" PRId64, i ? ", " : "", tensor->dims[i]);
  length += sprintf(text + length, "%s), }", tensor->rank == 1 ? "," : "");
  int padded = (10 + length + HEADER_ALIGNMENT) / HEADER_ALIGNMENT * HEADER_ALIGNMENT - 10;
  return fprintf(file, "%s\1%c%c%c%-*s\n", NPY_MAGIC, 0, padded & 0xff, padded >> 8, padded - 1, text) > 0 &&
         fwrite(tensor->data, 1, tensor->size, file) == tensor->size;
}
