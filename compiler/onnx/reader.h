/* What the binary and the text reader share. Private to onnx/. */
#ifndef ONNX_READER_H
#define ONNX_READER_H

#include "base/text.h"
#include "onnx/model.h"

/* The TensorProto codes that the readers treat apart. */
enum {
  CODE_FLOAT = 1,
  CODE_INT64 = 7,
  CODE_STRING = 8,
  CODE_BOOL = 9,
  CODE_FLOAT16 = 10,
  CODE_DOUBLE = 11,
  CODE_UINT32 = 12,
  CODE_UINT64 = 13,
  CODE_COMPLEX64 = 14,
  CODE_COMPLEX128 = 15,
};

typedef struct {
  Context *ctx;
  const char *path;
  OnnxModel *model;
  int depth, nodes; /* of graphs now open, and nodes so far */
  Map files;        /* from the name of an external one to what is known of it */

  const char *bytes; /* of the file */
  size_t size;
  bool mapped; /* they outlive the reader, so tensors may stay where they are */

  const char *text, *text_end; /* of a text model; else NULL */
  Map spelled_at;              /* from the address of a name in the model to where the text spells it */
} Reader;

typedef Vec(OnnxProperty) Properties;

/* reader.c. `at` points into the text, which gives a line, a column and a caret, or is NULL. */
Reader reader_start(Context *ctx, const char *path, const void *bytes, size_t size);
_Noreturn void reader_fail(const Reader *r, const char *at, const char *pattern, ...) PRINTF_LIKE(3);
void reader_enter_graph(Reader *r, const char *at);
void reader_count_node(Reader *r, const char *at);
const char *plain_domain(const char *domain);

/* tensor.c. An entry is one number of a tensor that is written as a list: an element, half of a complex one, or a
 * byte of 2-bit or 4-bit ones. */
int type_code_named(const char *name, size_t length); /* 0 for none */
OnnxTensor tensor_declare(const Reader *r, const char *at, const char *name, int type, const int64_t *dims,
                          size_t rank);
int64_t tensor_entries(const OnnxTensor *t);
bool tensor_entry_fits(const OnnxTensor *t, int64_t value);
void tensor_set_entry(const OnnxTensor *t, void *data, int64_t position, uint64_t bits); /* into zeroed data */
void tensor_adopt(OnnxTensor *t, void *data);
bool can_stay_in_file(const OnnxTensor *t);
OnnxTensor tensor_densify(const Reader *r, OnnxTensor dense, const OnnxTensor *values, const OnnxTensor *indices);

/* foreign.c */
enum { SIGNATURE_BYTES = 512 }; /* of a file's start, which are enough to tell its format */
size_t read_signature(const char *path, char start[SIGNATURE_BYTES]); /* returns how many there are */
void refuse_foreign_format(Context *ctx, const char *path, const void *bytes, size_t size); /* returns if it is none */
const char *failed_download(const void *bytes, size_t size); /* what came in a file's place, and the cure; or NULL */

/* folder.c */
bool has_extension(const char *path, const char *extension);
const char *find_model(Context *ctx, const char *path); /* the path itself, unless it is a folder */

/* external.c */
void read_external(Reader *r, const char *at, OnnxTensor *t, const Properties *entries);

/* order.c: sorts each graph's nodes, and checks its names. */
void order_model(Reader *r);

/* outline.c */
Text outline_model(Context *ctx, const char *bytes, size_t size);

/* binary.c */
OnnxModel *parse_model_proto(Reader *r);
OnnxTensor parse_tensor_proto(Reader *r);

#endif
