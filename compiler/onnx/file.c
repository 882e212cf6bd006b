/* Opens a model or a tensor file. A large binary model is mapped; other bytes are given back once they are parsed. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/mapping.h"
#include "onnx/reader.h"
#include "toolkit/tensor_file.h"

typedef struct {
  char *bytes; /* a block */
  size_t size;
} Contents;

/* One byte more than is expected, so that the end is seen at once. A pipe has no size, and its buffer grows. */
static size_t first_capacity(Context *ctx, const char *path) {
  struct stat status;
  if (stat(path, &status)) fail(ctx, "cannot open '%s': %s", path, strerror(errno));
  if (S_ISDIR(status.st_mode)) fail(ctx, "'%s' is a folder, not a file", path);
  if (status.st_size > ONNX_MAX_FILE_BYTES)
    fail(ctx, "'%s' has %lld bytes and ONNX allows under 2 GB; keep the weights as external data", path,
         (long long)status.st_size);
  return (size_t)status.st_size + 1;
}

static Contents read_whole(Context *ctx, const char *path) {
  size_t capacity = first_capacity(ctx, path);
  Contents in = {allocate_block(ctx, (int64_t)capacity), 0};
  FILE *file = fopen(path, "rb");
  if (!file) fail(ctx, "cannot open '%s': %s", path, strerror(errno));
  while ((in.size += fread(in.bytes + in.size, 1, capacity - in.size, file)) == capacity &&
         in.size <= (size_t)ONNX_MAX_FILE_BYTES) {
    capacity *= 2;
    char *grown = memcpy(allocate_block(ctx, (int64_t)capacity), in.bytes, in.size);
    release_block(ctx, in.bytes);
    in.bytes = grown;
  }
  int error = ferror(file) ? errno : 0;
  (void)fclose(file);
  if (error) fail(ctx, "cannot read '%s': %s", path, strerror(error));
  return in;
}

/* Other formats' files are often past ONNX's limit, and the advice for a large ONNX file would not help with them. */
static void refuse_large_foreign_file(Context *ctx, const char *path) {
  struct stat status;
  if (stat(path, &status) || status.st_size <= ONNX_MAX_FILE_BYTES) return;
  char start[SIGNATURE_BYTES];
  refuse_foreign_format(ctx, path, start, read_signature(path, start));
}

/* NULL for a file that is better read, or must be. */
static OnnxModel *read_in_place(Context *ctx, const char *path) {
  size_t size = first_capacity(ctx, path) - 1;
  const void *bytes = size < WORTH_MAPPING ? NULL : map_file(ctx, path, (int64_t)size);
  if (!bytes) return NULL;
  Reader reader = reader_start(ctx, path, bytes, size);
  reader.mapped = true;
  return parse_model_proto(&reader);
}

OnnxModel *onnx_read_model(Context *ctx, const char *path) {
  path = find_model(ctx, path);
  refuse_large_foreign_file(ctx, path);
  bool text = has_extension(path, ".onnxtxt") || has_extension(path, ".onnxtext") || has_extension(path, ".txt");
  OnnxModel *model = text ? NULL : read_in_place(ctx, path);
  if (model) return model;
  Contents in = read_whole(ctx, path);
  if (text) refuse_foreign_format(ctx, path, in.bytes, in.size);
  model = text ? onnx_parse_text(ctx, path, in.bytes, in.size) : onnx_parse_binary(ctx, path, in.bytes, in.size);
  release_block(ctx, in.bytes);
  return model;
}

static OnnxTensor parse_npy(const Reader *r, Contents in) {
  TensorFile npy;
  char message[TENSOR_MESSAGE_BYTES];
  if (!tensor_file_parse((uint8_t *)in.bytes, in.size, &npy, message)) reader_fail(r, NULL, "%s", message);
  context_defer(r->ctx, free, npy.data);
  OnnxTensor t = tensor_declare(r, NULL, "", (int)npy.type, npy.dims, npy.rank);
  tensor_adopt(&t, npy.data);
  return t;
}

/* A TensorProto goes through the model's reader, which also takes the types that only a constant can have. */
OnnxTensor onnx_read_tensor(Context *ctx, const char *path) {
  Contents in = read_whole(ctx, path);
  Reader r = reader_start(ctx, path, in.bytes, in.size);
  bool npy = in.size >= 6 && !memcmp(in.bytes, "\x93NUMPY", 6);
  OnnxTensor t = npy ? parse_npy(&r, in) : parse_tensor_proto(&r);
  release_block(ctx, in.bytes);
  return t;
}
