#include "toolkit/tensor_formats.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

bool tensor_add_dim(TensorFile *tensor, uint64_t dim, char *message) {
  if (tensor->rank == GFB_MAX_RANK) return REFUSE(message, "it has more than %d axes", GFB_MAX_RANK);
  if (dim > INT64_MAX) return REFUSE(message, "it has a negative dimension");
  tensor->dims[tensor->rank++] = (int64_t)dim;
  return true;
}

bool tensor_allocate(TensorFile *tensor, uint64_t elements, char *message) {
  uint64_t wanted = 1;
  for (uint32_t i = 0; i < tensor->rank; i++) {
    uint64_t dim = (uint64_t)tensor->dims[i];
    wanted = dim && wanted > UINT64_MAX / dim ? UINT64_MAX : wanted * dim;
  }
  if (wanted != elements)
    return REFUSE(message, "%sits shape has %" PRIu64 " elements, but it holds %" PRIu64,
                  elements < wanted ? "it is truncated: " : "", wanted, elements);
  tensor->size = (size_t)elements * gfb_type_size(tensor->type);
  tensor->data = malloc(tensor->size + 1);
  return tensor->data || REFUSE(message, "out of memory");
}

static bool starts_with(const uint8_t *bytes, size_t size, const char *magic) {
  return size >= strlen(magic) && !memcmp(bytes, magic, strlen(magic));
}

bool tensor_file_parse(const uint8_t *bytes, size_t size, TensorFile *tensor, char message[TENSOR_MESSAGE_BYTES]) {
  *tensor = (TensorFile){0};
  if (!size) return REFUSE(message, "it is empty");
  if (starts_with(bytes, size, "PK\3\4"))
    return REFUSE(message, "it is a zip archive, such as .npz or .pt; save the one array with numpy.save");
  if (!(starts_with(bytes, size, NPY_MAGIC) ? parse_npy : parse_tensor_proto)(bytes, size, tensor, message)) {
    free(tensor->data);
    tensor->data = NULL;
    return false;
  }
  uint8_t *data = tensor->data;
  for (size_t i = 0; tensor->type == GFB_BOOL && i < tensor->size; i++) data[i] = data[i] != 0;
  return true;
}

/* To its end and without seeking, so that a pipe works too. Returns NULL with errno set. */
static uint8_t *read_stream(FILE *file, size_t *size) {
  const uint64_t limit = (uint64_t)1 << 34; /* a stream may be endless */
  uint8_t *bytes = NULL;
  for (size_t capacity = 1 << 16; capacity <= limit && capacity < SIZE_MAX / 2; capacity *= 2) {
    uint8_t *larger = realloc(bytes, capacity);
    if (!larger) break;
    bytes = larger;
    *size += fread(bytes + *size, 1, capacity - *size, file);
    if (ferror(file)) break;
    if (*size < capacity || bytes[0] == 0) return bytes; /* neither format starts with a zero */
    errno = EFBIG;
  }
  free(bytes);
  return NULL;
}

bool tensor_file_read(const char *path, TensorFile *tensor, char message[TENSOR_MESSAGE_BYTES]) {
  *tensor = (TensorFile){0};
  FILE *file = fopen(path, "rb");
  size_t size = 0;
  uint8_t *bytes = file ? read_stream(file, &size) : NULL;
  bool ok = bytes ? tensor_file_parse(bytes, size, tensor, message) : REFUSE(message, "%s", strerror(errno));
  if (file) fclose(file);
  free(bytes);
  return ok;
}
