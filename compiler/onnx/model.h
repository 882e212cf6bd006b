/* An ONNX model as plain data, the same from the binary and the text reader. It lives as long as the context.
 *
 * The readers check what can be checked without knowing an operator: limits, tensors' sizes, that each name is defined
 * once and before its use (they sort nodes, and refuse cycles). No string is NULL; an absent one is "". */
#ifndef ONNX_MODEL_H
#define ONNX_MODEL_H

#include "base/containers.h"
#include "base/shape.h"

#define ONNX_MAX_FILE_BYTES (((int64_t)1 << 31) - 1) /* protobuf's own limit; external data may be larger */
enum { ONNX_MAX_NODES = 2000000, ONNX_MAX_NESTING = 32 };

typedef Vec(const char *) OnnxNames;

typedef struct {
  const char *name;
  int type;    /* ONNX's TensorProto code, which may have no Type: see type_from_onnx_code(), onnx_type_name() */
  Shape shape; /* of at most MAX_MODEL_RANK axes and MAX_ELEMENTS */
  const void *
      data; /* row-major, little-endian, never NULL. A large one may lie in its file, unaligned. A bool is 0 or 1. Types
               of under 8 bits stay packed, first element lowest. Strings are dropped; a sparse tensor is made dense. */
  int64_t bytes;
} OnnxTensor;

typedef struct {
  int64_t size;     /* -1 when symbolic or unknown */
  const char *name; /* a symbolic one's, else "" */
} OnnxDim;

typedef enum {
  ONNX_VALUE_UNTYPED,
  ONNX_VALUE_TENSOR,
  ONNX_VALUE_SEQUENCE,
  ONNX_VALUE_MAP,
  ONNX_VALUE_OPTIONAL,
  ONNX_VALUE_SPARSE,
} OnnxValueKind;

/* A declared input, output or intermediate. */
typedef struct {
  const char *name;
  OnnxValueKind kind;
  int type;       /* a tensor's TensorProto code; 0 when not given */
  bool has_shape; /* false when even the rank is unknown */
  Vec(OnnxDim) dims;
} OnnxValue;

/* With AttributeProto's codes. A sparse tensor arrives as ONNX_ATTR_TENSOR; lists of tensors, graphs and types, which
 * no supported operator takes, as ONNX_ATTR_OTHER. */
typedef enum {
  ONNX_ATTR_OTHER = 0,
  ONNX_ATTR_FLOAT = 1,
  ONNX_ATTR_INT = 2,
  ONNX_ATTR_STRING = 3,
  ONNX_ATTR_TENSOR = 4,
  ONNX_ATTR_GRAPH = 5,
  ONNX_ATTR_FLOATS = 6,
  ONNX_ATTR_INTS = 7,
  ONNX_ATTR_STRINGS = 8,
} OnnxAttrKind;

typedef struct OnnxGraph OnnxGraph;

typedef struct {
  const char *name;
  const char *ref; /* in a function's body, the function's attribute that gives the value; else "" */
  OnnxAttrKind kind;
  float f;
  int64_t i;
  const char *s;
  const OnnxTensor *tensor; /* not NULL when kind says so and ref is "" */
  OnnxGraph *graph;         /* likewise */
  Vec(float) floats;
  Vec(int64_t) ints;
  OnnxNames strings;
} OnnxAttr;

typedef Vec(OnnxAttr) OnnxAttrs;

typedef struct {
  const char *name, *op, *overload;
  const char *domain;        /* "" for "ai.onnx" too, here and below */
  OnnxNames inputs, outputs; /* "" for an omitted one */
  OnnxAttrs attrs;
} OnnxNode;

typedef Vec(OnnxValue) OnnxValues;

struct OnnxGraph {
  const char *name;
  Vec(OnnxNode) nodes; /* in topological order, counting what subgraphs read from outside */
  Vec(OnnxTensor) initializers;
  OnnxValues inputs; /* as written, so an initializer may be listed here too */
  OnnxValues outputs, value_infos;
};

typedef struct {
  const char *domain;
  int64_t version;
} OnnxOpset;

typedef Vec(OnnxOpset) OnnxOpsets;

typedef struct {
  const char *name, *domain, *overload;
  OnnxOpsets opsets;
  OnnxAttrs defaults; /* its attributes that have a default value */
  OnnxGraph body;     /* inputs and outputs have names alone */
} OnnxFunction;

typedef struct {
  const char *key, *value;
} OnnxProperty;

typedef struct {
  int64_t ir_version;
  OnnxOpsets opsets;
  OnnxGraph graph;
  Vec(OnnxFunction) functions; /* not checked for recursion */
  Vec(OnnxProperty) metadata;
  OnnxNames files;      /* the model's path, then each file of external data once */
  uint64_t fingerprint; /* of the model's bytes and the external data that it uses */
} OnnxModel;

/* Text syntax when the path ends in .onnxtxt or .txt, otherwise binary. A folder stands for its one model. */
OnnxModel *onnx_read_model(Context *ctx, const char *path);

/* From memory, which is not kept. The path names the model in messages, and external data is found beside it. */
OnnxModel *onnx_parse_text(Context *ctx, const char *path, const char *text, size_t length);
OnnxModel *onnx_parse_binary(Context *ctx, const char *path, const void *bytes, size_t size);

/* A .npy file or a TensorProto, told apart by their contents. */
OnnxTensor onnx_read_tensor(Context *ctx, const char *path);

const char *onnx_type_name(int code); /* as the text syntax spells it, such as "bfloat16"; "unknown" for no type */
int onnx_type_bits(int code);         /* 0 for strings and unknown codes */

#endif
