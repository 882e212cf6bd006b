/* Tensors in files: NumPy's .npy and ONNX's TensorProto (.pb), told apart by their contents. */
#ifndef TOOLKIT_TENSOR_FILE_H
#define TOOLKIT_TENSOR_FILE_H

#include <gpufuse/gpufuse.h>
#include <stdbool.h>
#include <stdio.h>

/* Dense, row-major and little-endian, whatever the file was. */
typedef struct {
  uint32_t type; /* a gfb_type, which is ONNX's number for it */
  uint32_t rank;
  int64_t dims[GFB_MAX_RANK];
  size_t size;
  void *data; /* the caller's to free; never NULL after success */
} TensorFile;

enum { TENSOR_MESSAGE_BYTES = 256 };

/* On failure these return false and leave the cause, without the file's name, in `message`. */
bool tensor_file_read(const char *path, TensorFile *tensor, char message[TENSOR_MESSAGE_BYTES]);
bool tensor_file_parse(const uint8_t *bytes, size_t size, TensorFile *tensor, char message[TENSOR_MESSAGE_BYTES]);

/* Returns false and leaves errno set when the stream fails. */
bool tensor_file_write_npy(FILE *file, const TensorFile *tensor);

#endif
