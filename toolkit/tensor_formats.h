/* What tensor_file.c and the readers of the two formats share. */
#ifndef TOOLKIT_TENSOR_FORMATS_H
#define TOOLKIT_TENSOR_FORMATS_H

#include "toolkit/tensor_file.h"

#define NPY_MAGIC "\x93NUMPY"

bool parse_npy(const uint8_t *bytes, size_t size, TensorFile *tensor, char *message);
bool parse_tensor_proto(const uint8_t *bytes, size_t size, TensorFile *tensor, char *message);

#define REFUSE(message, ...) (snprintf(message, TENSOR_MESSAGE_BYTES, __VA_ARGS__), false)

bool tensor_add_dim(TensorFile *tensor, uint64_t dim, char *message);

/* Sets the size from the type and shape, and allocates the data if the file's `elements` are as many as the shape's. */
bool tensor_allocate(TensorFile *tensor, uint64_t elements, char *message);

#endif
