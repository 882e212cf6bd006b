/* ONNX's text syntax, by recursive descent:
 *
 *     <ir_version: 8, opset_import: ["" : 17]>
 *     net (float[N, 4] x) => (float[N, 4] y) <float[4] bias = {1, 2, 3, 4}> {
 *       [shift] sum = Add(x, bias)
 *       y = Softmax <axis = -1> (sum)
 *     }
 *
 * Functions may follow the graph. */
#include "onnx/lexer.h"

static OnnxGraph parse_graph(Lexer *lex);

/* ---- Types and tensors ---- */

static int element_code(const Lexer *lex) { return type_code_named(lex->at, (size_t)(lex->end - lex->at)); }

static OnnxValueKind container_kind(const Lexer *lex) {
  if (lex_is(lex, "seq")) return ONNX_VALUE_SEQUENCE;
  if (lex_is(lex, "map")) return ONNX_VALUE_MAP;
  if (lex_is(lex, "optional")) return ONNX_VALUE_OPTIONAL;
  return lex_is(lex, "sparse_tensor") ? ONNX_VALUE_SPARSE : ONNX_VALUE_UNTYPED;
}

static bool at_type(const Lexer *lex) { return element_code(lex) || container_kind(lex) || lex_is(lex, "undefined"); }

static OnnxDim parse_dimension(Lexer *lex) {
  if (lex_accept(lex, "?")) return (OnnxDim){-1, ""};
  if (lex_is_name(lex)) return (OnnxDim){-1, lex_name(lex)};
  return (OnnxDim){max_i64(lex_integer(lex), -1), ""};
}

/* `float` is a scalar, and `float[]` has an unknown rank. */
static OnnxValue parse_type(Lexer *lex) {
  if (!at_type(lex)) lex_expected(lex, "a type such as float, float16, double, int64 or bool");
  OnnxValue value = {.name = "", .kind = container_kind(lex), .type = element_code(lex)};
  lex_advance(lex);
  if (value.kind) {
    reader_enter_graph(lex->r, lex->at);
    lex_expect(lex, "(");
    for (int i = 0; lex_item(lex, i, ")"); i++) (void)parse_type(lex);
    lex->r->depth--;
    return value;
  }
  value.kind = ONNX_VALUE_TENSOR;
  value.has_shape = !lex_accept(lex, "[");
  if (value.has_shape) return value;
  for (int i = 0; lex_item(lex, i, "]"); i++) PUSH(lex->r->ctx, value.dims, parse_dimension(lex));
  value.has_shape = value.dims.count > 0;
  return value;
}

/* The type may be left out, and a name may be that of a type. */
static OnnxValue parse_value(Lexer *lex) {
  Lexer next = lex_peek(lex);
  bool typed = lex_is_name(&next) || lex_is(&next, "[") || lex_is(&next, "(");
  OnnxValue value = typed ? parse_type(lex) : (OnnxValue){0};
  value.name = lex_name(lex);
  return value;
}

static Properties parse_properties(Lexer *lex) {
  Properties list = {0};
  lex_expect(lex, "[");
  for (int i = 0; lex_item(lex, i, "]"); i++) {
    const char *key = lex_string(lex);
    lex_expect(lex, ":");
    PUSH(lex->r->ctx, list, (OnnxProperty){key, lex_string(lex)});
  }
  return list;
}

/* Reads ahead to the end of a list of literals. */
static int64_t count_literals(Lexer lex, const char *close, bool *any_float) {
  int64_t count = 0;
  for (; lex_item(&lex, count, close); count++) {
    if (lex.kind == TOKEN_END || lex.kind == TOKEN_SIGN) lex_expected(&lex, "a value");
    *any_float |= lex_is_float(&lex);
    lex_advance(&lex);
  }
  return count;
}

/* ONNX writes a float16 as the integer of its bits. A list with any point or exponent in it is taken as values. */
static uint64_t parse_entry(Lexer *lex, const OnnxTensor *t, bool any_float) {
  union {
    float single;
    double wide;
    uint64_t bits;
  } entry = {.bits = 0};
  const char *at = lex->at;
  if (t->type == CODE_FLOAT || t->type == CODE_COMPLEX64) return entry.single = lex_float(lex), entry.bits;
  if (t->type == CODE_DOUBLE || t->type == CODE_COMPLEX128) return entry.wide = lex_double(lex), entry.bits;
  if (t->type == CODE_FLOAT16 && any_float) return half_from_float(lex_float(lex));
  if (t->type == CODE_UINT64) return lex_unsigned(lex);
  int64_t value = lex_integer(lex);
  if (!tensor_entry_fits(t, value)) reader_fail(lex->r, at, "this number is no %s", onnx_type_name(t->type));
  return (uint64_t)value;
}

static void parse_entries(Lexer *lex, OnnxTensor *t) {
  const char *at = lex->at;
  lex_expect(lex, "{");
  if (t->type == CODE_STRING) {
    for (int i = 0; lex_item(lex, i, "}"); i++) (void)lex_string(lex);
    return;
  }
  bool any_float = false;
  int64_t count = count_literals(*lex, "}", &any_float);
  if (count != tensor_entries(t))
    reader_fail(lex->r, at, "%s%s needs %lld values, but has %lld", onnx_type_name(t->type),
                shape_string(lex->r->ctx, &t->shape), (long long)tensor_entries(t), (long long)count);
  void *data = allocate(lex->r->ctx, t->bytes, 1);
  for (int64_t i = 0; lex_item(lex, i, "}"); i++) tensor_set_entry(t, data, i, parse_entry(lex, t, any_float));
  tensor_adopt(t, data);
}

static OnnxTensor parse_tensor(Lexer *lex, const char *at, const OnnxValue *value) {
  Vec(int64_t) dims = {0};
  bool fixed = value->has_shape;
  for (int i = 0; i < value->dims.count; i++) {
    fixed &= value->dims.at[i].size >= 0;
    PUSH(lex->r->ctx, dims, value->dims.at[i].size);
  }
  if (!fixed) reader_fail(lex->r, at, "a constant needs an element type and a shape in numbers");
  OnnxTensor t = tensor_declare(lex->r, at, value->name, value->type, dims.at, (size_t)dims.count);
  if (lex_is(lex, "[")) {
    Properties entries = parse_properties(lex);
    read_external(lex->r, at, &t, &entries);
  } else {
    parse_entries(lex, &t);
  }
  return t;
}

/* ---- Attributes ---- */

static OnnxAttrKind parse_attribute_kind(Lexer *lex) {
  static const char *const KINDS[] = {
      "float",   "int",     "string", "tensor",        "graph",          "floats",     "ints",
      "strings", "tensors", "graphs", "sparse_tensor", "sparse_tensors", "type_proto", "type_protos"};
  for (int i = 0; i < COUNT_OF(KINDS); i++)
    if (lex_accept(lex, KINDS[i])) return i < ONNX_ATTR_STRINGS ? (OnnxAttrKind)(i + 1) : ONNX_ATTR_OTHER;
  lex_expected(lex, "a kind of attribute such as int, floats or tensor");
}

/* A type that nothing follows is an attribute too, of a kind that no supported operator takes. */
static void parse_tensor_attribute(Lexer *lex, OnnxAttr *attr) {
  const char *at = lex->at;
  OnnxValue value = parse_type(lex);
  attr->kind = ONNX_ATTR_OTHER;
  if (lex_is(lex, ",") || lex_is(lex, ">") || lex_is(lex, "]")) return;
  if (lex_is_name(lex)) value.name = lex_name(lex);
  (void)lex_accept(lex, "=");
  OnnxTensor *t = NEW(lex->r->ctx, OnnxTensor);
  *t = parse_tensor(lex, at, &value);
  attr->tensor = t;
  attr->kind = ONNX_ATTR_TENSOR;
}

static void parse_single(Lexer *lex, OnnxAttr *attr) {
  Lexer next = lex_peek(lex);
  if (lex_is_name(lex) && lex_is(&next, "(") && !container_kind(lex)) {
    attr->kind = ONNX_ATTR_GRAPH;
    attr->graph = NEW(lex->r->ctx, OnnxGraph);
    *attr->graph = parse_graph(lex);
  } else if (at_type(lex)) {
    parse_tensor_attribute(lex, attr);
  } else if (lex_is_float(lex) || attr->kind == ONNX_ATTR_FLOAT) {
    attr->kind = ONNX_ATTR_FLOAT;
    attr->f = lex_float(lex);
  } else if (lex->kind == TOKEN_INTEGER) {
    attr->kind = ONNX_ATTR_INT;
    attr->i = lex_integer(lex);
  } else if (lex->kind == TOKEN_STRING) {
    attr->kind = ONNX_ATTR_STRING;
    attr->s = lex_string(lex);
  } else {
    lex_expected(lex, "a number, a string in double quotes, a list, a tensor or a graph");
  }
}

static OnnxAttrKind guess_list_kind(const Lexer *lex) {
  if (lex_is(lex, "]")) reader_fail(lex->r, lex->at, "an empty list needs its kind, as in 'axes: ints = []'");
  if (lex->kind == TOKEN_STRING) return ONNX_ATTR_STRINGS;
  if (lex->kind != TOKEN_INTEGER && !lex_is_float(lex)) return ONNX_ATTR_OTHER;
  bool any_float = false;
  (void)count_literals(*lex, "]", &any_float);
  return any_float ? ONNX_ATTR_FLOATS : ONNX_ATTR_INTS;
}

static void parse_list(Lexer *lex, OnnxAttr *attr, bool stated) {
  Context *ctx = lex->r->ctx;
  if (!stated) attr->kind = guess_list_kind(lex);
  for (int i = 0; lex_item(lex, i, "]"); i++) {
    switch (attr->kind) {
    case ONNX_ATTR_FLOATS: PUSH(ctx, attr->floats, lex_float(lex)); break;
    case ONNX_ATTR_INTS: PUSH(ctx, attr->ints, lex_integer(lex)); break;
    case ONNX_ATTR_STRINGS: PUSH(ctx, attr->strings, lex_string(lex)); break;
    default: parse_single(lex, &(OnnxAttr){0});
    }
  }
  if (attr->kind < ONNX_ATTR_FLOATS) attr->kind = ONNX_ATTR_OTHER;
}

static OnnxAttr parse_attribute(Lexer *lex, const char *name) {
  bool stated = lex_accept(lex, ":");
  OnnxAttrKind kind = stated ? parse_attribute_kind(lex) : ONNX_ATTR_OTHER;
  OnnxAttr attr = {.name = name, .ref = "", .s = "", .kind = kind};
  lex_expect(lex, "=");
  const char *at = lex->at;
  if (lex_accept(lex, "@")) {
    attr.ref = lex_name(lex);
    if (!*attr.ref) reader_fail(lex->r, at, "this reference has no name");
  } else if (lex_accept(lex, "[")) {
    parse_list(lex, &attr, stated);
  } else {
    parse_single(lex, &attr);
  }
  if (stated && attr.kind != kind) reader_fail(lex->r, at, "this value is not of the kind stated for '%s'", name);
  return attr;
}

/* A function's attribute may be a bare name, which declares it without a default. */
static void parse_attributes(Lexer *lex, OnnxAttrs *attrs, bool of_function) {
  if (!lex_accept(lex, "<")) return;
  for (int i = 0; lex_item(lex, i, ">"); i++) {
    const char *name = lex_name(lex);
    if (!of_function || lex_is(lex, ":") || lex_is(lex, "=")) PUSH(lex->r->ctx, *attrs, parse_attribute(lex, name));
  }
}

/* ---- Nodes and graphs ---- */

/* A gap between commas is an omitted operand. */
static OnnxNames parse_operands(Lexer *lex, const char *close) {
  OnnxNames names = {0};
  for (int i = 0; lex_item(lex, i, close); i++)
    PUSH(lex->r->ctx, names, lex_is(lex, ",") || lex_is(lex, close) ? "" : lex_name(lex));
  return names;
}

static void parse_operator(Lexer *lex, OnnxNode *node) {
  Text domain = {.ctx = lex->r->ctx};
  for (node->op = lex_name(lex); lex_accept(lex, "."); node->op = lex_name(lex))
    text_printf(&domain, "%s%s", domain.length ? "." : "", node->op);
  node->domain = plain_domain(text_string(&domain));
  node->overload = lex_accept(lex, ":") ? lex_name(lex) : "";
}

static OnnxNode parse_node(Lexer *lex) {
  reader_count_node(lex->r, lex->at);
  OnnxNode node = {.name = ""};
  if (lex_accept(lex, "[")) {
    if (!lex_is(lex, "]")) node.name = lex_name(lex);
    lex_expect(lex, "]");
  }
  if (!lex_is_name(lex) && !lex_is(lex, ",") && !lex_is(lex, "=")) lex_expected(lex, "a node or '}'");
  node.outputs = parse_operands(lex, "=");
  parse_operator(lex, &node);
  parse_attributes(lex, &node.attrs, false);
  lex_expect(lex, "(");
  node.inputs = parse_operands(lex, ")");
  parse_attributes(lex, &node.attrs, false);
  return node;
}

/* A value with data is an initializer. Among the inputs it is also still an input. */
static void parse_values(Lexer *lex, OnnxGraph *graph, OnnxValues *values, const char *close) {
  for (int i = 0; lex_item(lex, i, close); i++) {
    const char *at = lex->at;
    OnnxValue value = parse_value(lex);
    bool constant = values != &graph->outputs && lex_accept(lex, "=");
    if (constant) PUSH(lex->r->ctx, graph->initializers, parse_tensor(lex, at, &value));
    if (!constant || values == &graph->inputs) PUSH(lex->r->ctx, *values, value);
  }
}

static OnnxGraph parse_body(Lexer *lex, const char *name) {
  reader_enter_graph(lex->r, lex->at);
  OnnxGraph graph = {.name = name};
  lex_expect(lex, "(");
  parse_values(lex, &graph, &graph.inputs, ")");
  lex_expect(lex, "=>");
  lex_expect(lex, "(");
  parse_values(lex, &graph, &graph.outputs, ")");
  if (lex_accept(lex, "<")) parse_values(lex, &graph, &graph.value_infos, ">");
  lex_expect(lex, "{");
  while (!lex_accept(lex, "}")) PUSH(lex->r->ctx, graph.nodes, parse_node(lex));
  lex->r->depth--;
  return graph;
}

static OnnxGraph parse_graph(Lexer *lex) { return parse_body(lex, lex_name(lex)); }

/* ---- The model and its functions ---- */

typedef struct {
  int64_t ir_version;
  OnnxOpsets opsets;
  Properties metadata;
  const char *domain, *overload;
} Header;

static OnnxOpsets parse_opsets(Lexer *lex) {
  OnnxOpsets opsets = {0};
  lex_expect(lex, "[");
  for (int i = 0; lex_item(lex, i, "]"); i++) {
    const char *domain = plain_domain(lex_string(lex));
    lex_expect(lex, ":");
    PUSH(lex->r->ctx, opsets, (OnnxOpset){domain, lex_integer(lex)});
  }
  return opsets;
}

static bool accept_key(Lexer *lex, const char *key) {
  if (!lex_accept(lex, key)) return false;
  lex_expect(lex, ":");
  return true;
}

static Header parse_header(Lexer *lex) {
  Header header = {.domain = "", .overload = ""};
  if (!lex_accept(lex, "<")) return header;
  for (int i = 0; lex_item(lex, i, ">"); i++) {
    if (accept_key(lex, "ir_version"))
      header.ir_version = lex_integer(lex);
    else if (accept_key(lex, "opset_import"))
      header.opsets = parse_opsets(lex);
    else if (accept_key(lex, "metadata_props"))
      header.metadata = parse_properties(lex);
    else if (accept_key(lex, "domain"))
      header.domain = plain_domain(lex_string(lex));
    else if (accept_key(lex, "overload"))
      header.overload = lex_string(lex);
    else if (accept_key(lex, "model_version"))
      (void)lex_integer(lex);
    else if (accept_key(lex, "producer_name") || accept_key(lex, "producer_version") || accept_key(lex, "doc_string"))
      (void)lex_string(lex);
    else
      lex_expected(lex, "a key such as ir_version or opset_import");
  }
  return header;
}

static OnnxFunction parse_function(Lexer *lex) {
  Header header = parse_header(lex);
  if (!lex_is_name(lex)) lex_expected(lex, "a function or the end of the file");
  OnnxFunction function = {
      .name = lex_name(lex), .domain = header.domain, .overload = header.overload, .opsets = header.opsets};
  parse_attributes(lex, &function.defaults, true);
  function.body = parse_body(lex, function.name);
  return function;
}

OnnxModel *onnx_parse_text(Context *ctx, const char *path, const char *text, size_t length) {
  Reader r = reader_start(ctx, path, text, length);
  r.text = text;
  r.text_end = text + length;
  Lexer lex = lex_start(&r);
  const char *start = lex.at;
  Header header = parse_header(&lex);
  OnnxModel *model = r.model;
  model->ir_version = header.ir_version;
  model->opsets = header.opsets;
  for (int i = 0; i < header.metadata.count; i++) PUSH(ctx, model->metadata, header.metadata.at[i]);
  model->graph = parse_graph(&lex);
  while (lex.kind != TOKEN_END) PUSH(ctx, model->functions, parse_function(&lex));
  if (!model->opsets.count)
    reader_fail(&r, start, "the model imports no opset; start it with <opset_import: [\"\" : 17]>");
  order_model(&r);
  return model;
}
