/* Binary ONNX. protobuf-c unpacks into blocks of the context, so a tensor's one copy is taken over instead of made
 * again, and an error needs no cleaning up. It never sees a large tensor's bytes; see outline.c. */
#include <string.h>

#include "onnx/reader.h"
#include "schema.pb-c.h"

enum { KIND_SPARSE_TENSOR = 11, LOCATION_EXTERNAL = 1 };

/* Fills a Vec, at its exact size, with `item` for each i below n. */
#define FILL(r, vec, n, item)                                                                                          \
  do {                                                                                                                 \
    (vec).count = (vec).capacity = (int)(n);                                                                           \
    (vec).at = allocate((r)->ctx, (int64_t)(n), sizeof *(vec).at);                                                     \
    for (size_t i = 0; i < (n); i++) (vec).at[i] = (item);                                                             \
  } while (0)

/* Two bytes of a file can unpack to two hundred, so there is a budget. */
typedef struct {
  const Reader *r;
  int64_t left;
} Budget;

static void *take(void *user, size_t size) {
  Budget *budget = user;
  budget->left -= (int64_t)size;
  if (budget->left < 0) reader_fail(budget->r, NULL, "the file has more fields than the limits on nodes allow for");
  return allocate_block(budget->r->ctx, (int64_t)size);
}

static void give_back(void *user, void *block) { release_block(((Budget *)user)->r->ctx, block); }

static void *unpack(const Reader *r, const ProtobufCMessageDescriptor *type, const void *bytes, size_t size) {
  Budget budget = {r, 8 * (int64_t)size + (int64_t)ONNX_MAX_NODES * 1024};
  return protobuf_c_message_unpack(type, &(ProtobufCAllocator){take, give_back, &budget}, size, bytes);
}

static void discard(const Reader *r, ProtobufCMessage *message) {
  protobuf_c_message_free_unpacked(message, &(ProtobufCAllocator){take, give_back, &(Budget){r, 0}});
}

static void *steal(ProtobufCBinaryData *field) {
  void *data = field->data;
  *field = (ProtobufCBinaryData){0};
  return data;
}

static const char *string(const Reader *r, ProtobufCBinaryData field) {
  return field.len ? copy_string(r->ctx, (const char *)field.data, field.len) : "";
}

static const char *name(const Reader *r, ProtobufCBinaryData field) {
  const char *text = string(r, field);
  if (strlen(text) != field.len) reader_fail(r, NULL, "the name that starts '%s' holds a zero byte", text);
  return text;
}

static OnnxProperty property(const Reader *r, const Pb__Entry *in) {
  return (OnnxProperty){string(r, in->key), string(r, in->value)};
}

static OnnxOpset opset(const Reader *r, const Pb__Opset *in) {
  return (OnnxOpset){plain_domain(name(r, in->domain)), in->version};
}

static void check_entries(const Reader *r, const OnnxTensor *t, size_t count) {
  if ((int64_t)count != tensor_entries(t))
    reader_fail(r, NULL, "tensor '%s' is %s%s and needs %lld values, but has %zu", t->name, onnx_type_name(t->type),
                shape_string(r->ctx, &t->shape), (long long)tensor_entries(t), count);
}

/* Types that are narrower than the list that carries them. */
static void *narrow_entries(const Reader *r, const OnnxTensor *t, const Pb__Tensor *in) {
  size_t count = t->type == CODE_UINT32 ? in->n_uint64s : in->n_int32s;
  check_entries(r, t, count);
  void *data = allocate_block(r->ctx, t->bytes);
  for (size_t i = 0; i < count; i++) {
    int64_t value = t->type == CODE_UINT32 ? (int64_t)in->uint64s[i] : in->int32s[i];
    if (!tensor_entry_fits(t, value))
      reader_fail(r, NULL, "tensor '%s' holds %lld, which is no %s", t->name, (long long)value,
                  onnx_type_name(t->type));
    tensor_set_entry(t, data, (int64_t)i, (uint64_t)value);
  }
  return data;
}

#define STEAL_LIST(list) (check_entries(r, t, in->n_##list), data = in->list, in->list = NULL, in->n_##list = 0, data)

static void *listed_entries(const Reader *r, const OnnxTensor *t, Pb__Tensor *in) {
  void *data;
  switch (t->type) {
  case CODE_FLOAT:
  case CODE_COMPLEX64: return STEAL_LIST(floats);
  case CODE_DOUBLE:
  case CODE_COMPLEX128: return STEAL_LIST(doubles);
  case CODE_INT64: return STEAL_LIST(int64s);
  case CODE_UINT64: return STEAL_LIST(uint64s);
  default: return narrow_entries(r, t, in);
  }
}

static void check_bytes(const Reader *r, const OnnxTensor *t, uint64_t length) {
  if (length != (uint64_t)t->bytes)
    reader_fail(r, NULL, "tensor '%s' is %s%s and needs %lld bytes, but has %llu", t->name, onnx_type_name(t->type),
                shape_string(r->ctx, &t->shape), (long long)t->bytes, (unsigned long long)length);
}

/* The place comes from the outline, unless the file itself has such fields. */
static void take_from_file(const Reader *r, OnnxTensor *t, uint64_t start, uint64_t length) {
  if (start > r->size || length > r->size - start) reader_fail(r, NULL, "tensor '%s' is damaged", t->name);
  check_bytes(r, t, length);
  if (r->mapped && can_stay_in_file(t))
    t->data = r->bytes + start;
  else
    tensor_adopt(t, memcpy(allocate_block(r->ctx, t->bytes), r->bytes + start, length));
}

static OnnxTensor tensor(Reader *r, Pb__Tensor *in) {
  OnnxTensor t = tensor_declare(r, NULL, name(r, in->name), in->type, in->dims, in->n_dims);
  if (in->has_segment) reader_fail(r, NULL, "tensor '%s' is stored in segments, which are not supported", t.name);
  if (t.type == CODE_STRING) return t;
  if (in->location == LOCATION_EXTERNAL) {
    Properties entries;
    FILL(r, entries, in->n_external, property(r, in->external[i]));
    read_external(r, NULL, &t, &entries);
  } else if (in->has_start) {
    take_from_file(r, &t, in->start, in->length);
  } else if (in->raw.len) {
    check_bytes(r, &t, in->raw.len);
    tensor_adopt(&t, steal(&in->raw));
  } else {
    tensor_adopt(&t, listed_entries(r, &t, in));
  }
  return t;
}

static OnnxTensor sparse_tensor(Reader *r, Pb__Sparse *in) {
  if (!in->values || !in->indices) reader_fail(r, NULL, "a sparse tensor lacks its values or its indices");
  OnnxTensor values = tensor(r, in->values), indices = tensor(r, in->indices);
  return tensor_densify(r, tensor_declare(r, NULL, values.name, values.type, in->dims, in->n_dims), &values, &indices);
}

static OnnxDim dimension(const Reader *r, const Pb__Dim *in) {
  bool fixed = in->has_size && in->size >= 0; /* some exporters write -1 for an unknown size */
  return fixed ? (OnnxDim){in->size, ""} : (OnnxDim){-1, name(r, in->name)};
}

static OnnxValueKind value_kind(const Pb__Type *in) {
  if (in->tensor) return ONNX_VALUE_TENSOR;
  if (in->has_sequence) return ONNX_VALUE_SEQUENCE;
  if (in->has_map) return ONNX_VALUE_MAP;
  if (in->has_maybe) return ONNX_VALUE_OPTIONAL;
  return in->has_sparse ? ONNX_VALUE_SPARSE : ONNX_VALUE_UNTYPED;
}

static OnnxValue value(const Reader *r, const Pb__Value *in) {
  OnnxValue out = {.name = name(r, in->name), .kind = in->type ? value_kind(in->type) : ONNX_VALUE_UNTYPED};
  if (!in->type || !in->type->tensor) return out;
  const Pb__Shape *shape = in->type->tensor->shape;
  out.type = in->type->tensor->type;
  out.has_shape = shape != NULL;
  if (shape) FILL(r, out.dims, shape->n_dims, dimension(r, shape->dims[i]));
  return out;
}

static OnnxGraph graph(Reader *r, Pb__Graph *in);

static OnnxGraph *nested_graph(Reader *r, ProtobufCBinaryData *bytes) {
  Pb__Graph *in = unpack(r, &pb__graph__descriptor, bytes->len ? (void *)bytes->data : "", bytes->len);
  if (!in) reader_fail(r, NULL, "a subgraph is damaged");
  release_block(r->ctx, steal(bytes));
  OnnxGraph *out = NEW(r->ctx, OnnxGraph);
  *out = graph(r, in);
  discard(r, &in->base);
  return out;
}

/* Early files do not state an attribute's kind. */
static OnnxAttrKind attribute_kind(const Pb__Attribute *in) {
  if (in->kind == KIND_SPARSE_TENSOR) return ONNX_ATTR_TENSOR;
  if (in->kind) return in->kind > 0 && in->kind <= ONNX_ATTR_STRINGS ? (OnnxAttrKind)in->kind : ONNX_ATTR_OTHER;
  bool present[] = {false,         in->has_f,    in->has_i,  in->has_s,    in->tensor,
                    in->has_graph, in->n_floats, in->n_ints, in->n_strings};
  for (int kind = 0; kind < COUNT_OF(present); kind++)
    if (present[kind]) return (OnnxAttrKind)kind;
  return ONNX_ATTR_OTHER;
}

static OnnxAttr attribute(Reader *r, Pb__Attribute *in) {
  OnnxAttr out = {.name = name(r, in->name),
                  .ref = name(r, in->ref),
                  .kind = attribute_kind(in),
                  .f = in->f,
                  .i = in->i,
                  .s = string(r, in->s)};
  FILL(r, out.floats, in->n_floats, in->floats[i]);
  FILL(r, out.ints, in->n_ints, in->ints[i]);
  FILL(r, out.strings, in->n_strings, string(r, in->strings[i]));
  if (*out.ref) return out;
  if (out.kind == ONNX_ATTR_GRAPH) out.graph = nested_graph(r, &in->graph);
  if (out.kind == ONNX_ATTR_TENSOR) {
    if (!in->tensor && !in->sparse) reader_fail(r, NULL, "attribute '%s' lacks its tensor", out.name);
    OnnxTensor *t = NEW(r->ctx, OnnxTensor);
    *t = in->tensor ? tensor(r, in->tensor) : sparse_tensor(r, in->sparse);
    out.tensor = t;
  }
  return out;
}

static OnnxNode node(Reader *r, Pb__Node *in) {
  reader_count_node(r, NULL);
  OnnxNode out = {.name = name(r, in->name),
                  .op = name(r, in->op),
                  .overload = name(r, in->overload),
                  .domain = plain_domain(name(r, in->domain))};
  if (!*out.op) reader_fail(r, NULL, "node '%s' names no operator", out.name);
  FILL(r, out.inputs, in->n_inputs, name(r, in->inputs[i]));
  FILL(r, out.outputs, in->n_outputs, name(r, in->outputs[i]));
  FILL(r, out.attrs, in->n_attributes, attribute(r, in->attributes[i]));
  return out;
}

static OnnxGraph graph(Reader *r, Pb__Graph *in) {
  reader_enter_graph(r, NULL);
  OnnxGraph out = {.name = name(r, in->name)};
  FILL(r, out.nodes, in->n_nodes, node(r, in->nodes[i]));
  FILL(r, out.initializers, in->n_initializers, tensor(r, in->initializers[i]));
  for (size_t i = 0; i < in->n_sparse_initializers; i++)
    PUSH(r->ctx, out.initializers, sparse_tensor(r, in->sparse_initializers[i]));
  FILL(r, out.inputs, in->n_inputs, value(r, in->inputs[i]));
  FILL(r, out.outputs, in->n_outputs, value(r, in->outputs[i]));
  FILL(r, out.value_infos, in->n_value_infos, value(r, in->value_infos[i]));
  r->depth--;
  return out;
}

static OnnxFunction function(Reader *r, Pb__Function *in) {
  OnnxFunction out = {
      .name = name(r, in->name), .domain = plain_domain(name(r, in->domain)), .overload = name(r, in->overload)};
  out.body.name = out.name;
  FILL(r, out.opsets, in->n_opsets, opset(r, in->opsets[i]));
  FILL(r, out.defaults, in->n_defaults, attribute(r, in->defaults[i]));
  FILL(r, out.body.nodes, in->n_nodes, node(r, in->nodes[i]));
  FILL(r, out.body.inputs, in->n_inputs, (OnnxValue){.name = name(r, in->inputs[i])});
  FILL(r, out.body.outputs, in->n_outputs, (OnnxValue){.name = name(r, in->outputs[i])});
  return out;
}

/* A model's first field is its IR version. */
static const char *diagnose(const char *path, const char *bytes) {
  if (has_extension(path, ".pb"))
    return "this is not a whole ONNX model; if it is TensorFlow's, convert it with 'python -m tf2onnx.convert'";
  if (bytes[0] == '\x08') return "the ONNX model is truncated or damaged; download or export it again";
  return "this is not an ONNX model (for ONNX's text syntax, the name must end in .onnxtxt)";
}

OnnxModel *parse_model_proto(Reader *r) {
  Text outline = outline_model(r->ctx, r->bytes, r->size);
  Pb__Model *in = unpack(r, &pb__model__descriptor, text_string(&outline), outline.length);
  text_release(&outline);
  if (!in || !in->graph || !in->n_opsets) refuse_foreign_format(r->ctx, r->path, r->bytes, r->size);
  if (!in) reader_fail(r, NULL, "%s", diagnose(r->path, r->bytes));
  if (!in->graph) reader_fail(r, NULL, "the file holds no graph: it is truncated, or not an ONNX model");
  if (!in->n_opsets) reader_fail(r, NULL, "the model imports no opset: it is truncated, or older than opset 1");
  OnnxModel *model = r->model;
  model->ir_version = in->ir_version;
  model->graph = graph(r, in->graph);
  FILL(r, model->opsets, in->n_opsets, opset(r, in->opsets[i]));
  FILL(r, model->metadata, in->n_metadata, property(r, in->metadata[i]));
  FILL(r, model->functions, in->n_functions, function(r, in->functions[i]));
  discard(r, &in->base);
  order_model(r);
  return model;
}

OnnxModel *onnx_parse_binary(Context *ctx, const char *path, const void *bytes, size_t size) {
  Reader reader = reader_start(ctx, path, bytes, size);
  return parse_model_proto(&reader);
}

OnnxTensor parse_tensor_proto(Reader *r) {
  Pb__Tensor *in = unpack(r, &pb__tensor__descriptor, r->bytes, r->size);
  if (!in || !in->has_type) reader_fail(r, NULL, "this is neither a .npy file nor an ONNX tensor, or it is truncated");
  OnnxTensor t = tensor(r, in);
  discard(r, &in->base);
  return t;
}
