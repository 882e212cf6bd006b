/* The operator table, as an index and as text for the manual. */
#include "ops/table.h"

#include <string.h>

#include "ops/activation.h"
#include "ops/lower.h"
#include "ops/sequence.h"

static const Operator operators[] = {
#define OPERATOR(name, since, lowering, variant, types, inputs, attributes)                                            \
  {name, since, lowering, variant, types, inputs, attributes, NULL},
#define REFUSED(op, why) {.name = (op), .refusal = (why)},
#include "ops/operators.def"

};

void index_operators(Context *ctx, Map *by_name) {
  for (int i = 0; i < COUNT_OF(operators); i++) map_put_string(ctx, by_name, operators[i].name, &operators[i]);
}

static const char *types_string(Context *ctx, unsigned types) {
  static const struct {
    unsigned set;
    const char *name;
  } groups[] = {{ANY, "any type"},
                {FLOATS, "floats"},
                {INTEGERS, "integers"},
                {SIGNED, "signed integers"},
                {NARROW, "2- and 4-bit integers"}};
  Text list = {.ctx = ctx};
  for (int i = 0; i < COUNT_OF(groups); i++) {
    if ((types & groups[i].set) != groups[i].set) continue;
    text_printf(&list, "%s%s", list.length ? ", " : "", groups[i].name);
    types &= ~groups[i].set;
  }
  for (Type type = TYPE_BOOL; type != TYPE_INDEX; type++)
    if (types >> type & 1) text_printf(&list, "%s%s", list.length ? ", " : "", type_name(type));
  return text_string(&list);
}

static void list_refusals(Text *out) {
  text_printf(out, "| Refused | Because |\n| --- | --- |\n");
  for (int i = 0, in_row = 0; i < COUNT_OF(operators); i++) {
    if (!operators[i].refusal) continue;
    text_printf(out, "%s%s", in_row++ ? ", " : "| ", operators[i].name);
    if (i + 1 < COUNT_OF(operators) && !strcmp(operators[i + 1].refusal, operators[i].refusal)) continue;
    text_printf(out, " | %s |\n", operators[i].refusal);
    in_row = 0;
  }
}

void list_operators(Text *out) {
  text_printf(out, "| Operator | From opset | Types |\n| --- | --- | --- |\n");
  for (const Operator *op = operators; op < operators + COUNT_OF(operators); op++)
    if (op->lower) text_printf(out, "| %s | %d | %s |\n", op->name, op->since, types_string(out->ctx, op->types));
  text_printf(out, "\n");
  list_refusals(out);
}

/* One word of a row's inputs or attributes. */
typedef struct {
  const char *name;
  size_t length;
  bool optional, repeats;
} Word;

/* Reads the next word that the opset has. */
static bool next_word(const char **cursor, int opset, Word *word) {
  while (**cursor) {
    const char *p = *cursor;
    *word = (Word){.name = p, .length = strcspn(p, " ?+@<")};
    bool present = true;
    for (p += word->length; *p && *p != ' ';) {
      char mark = *p++;
      int version = 0;
      while (*p >= '0' && *p <= '9') version = version * 10 + *p++ - '0';
      word->optional |= mark == '?';
      word->repeats |= mark == '+';
      present &= !(mark == '@' && opset < version) && !(mark == '<' && opset >= version);
    }
    *cursor = p + (*p == ' ');
    if (present) return true;
  }
  return false;
}

static unsigned letter_types(const Operator *op, char letter) {
  switch (letter) {
  case 'T':
  case 'U':
  case 'V': return op->types;
  case 's': return SHORT_FLOATS;
  case 'b': return BOOLEAN;
  case 'f': return FLOATS;
  case 'i': return INDICES;
  case 'l': return ONLY(I64);
  case 'w': return ONLY(I32);
  case 'n': return NUMBERS;
  case 'q': return BYTES;
  case 'Q': return QUANTIZED;
  default: return ANY;
  }
}

static const char *input_name(const Node *n, int i) { return describe(n, n->in[i], format(n->ctx, "input %d", i + 1)); }

/* first_t is the first input that the row calls T, or -1. */
static void check_input(const Node *n, const Operator *op, const Word *word, int i, int *first_t) {
  REQUIRE(n, n->in[i] || word->optional, "input %d is missing", i + 1);
  if (!n->in[i]) return;
  const Sequence *sequence = sequence_behind(n->scope, n->in[i]);
  bool takes_sequence = *word->name == 'S';
  REQUIRE(n, *word->name == 'V' || (takes_sequence ? sequence && !sequence->is_none : !sequence),
          "%s is %s, where the operator takes %s", input_name(n, i), sequence ? sequence_kind(sequence) : "a tensor",
          takes_sequence ? "a sequence" : "a tensor");
  unsigned allowed = letter_types(op, *word->name);
  int code = onnx_type_of(n->narrow, n->in[i]);
  REQUIRE(n, allowed & (narrow_type(n->narrow, n->in[i]) ? NARROW : 1U << n->in[i]->type),
          "%s has type %s, where the operator takes %s", input_name(n, i), onnx_type_name(code),
          types_string(n->ctx, allowed));
  if (*word->name != 'T') return;
  if (*first_t < 0) *first_t = i;
  int first_code = onnx_type_of(n->narrow, n->in[*first_t]);
  REQUIRE(n, code == first_code, "%s has type %s, but %s has type %s", input_name(n, i), onnx_type_name(code),
          input_name(n, *first_t), onnx_type_name(first_code));
}

static void check_inputs(const Node *n, const Operator *op) {
  int i = 0, first_t = -1;
  Word word;
  for (const char *cursor = op->inputs; next_word(&cursor, n->opset, &word);) {
    do check_input(n, op, &word, i++, &first_t);
    while (word.repeats && i < n->inputs);
  }
  REQUIRE(n, n->inputs <= i, "there are %d inputs, but at opset %d the operator takes at most %d", n->inputs, n->opset,
          i);
}

static bool has_attribute(const Operator *op, int opset, const char *name) {
  Word word;
  for (const char *cursor = op->attributes; next_word(&cursor, opset, &word);)
    if (word.length == strlen(name) && !strncmp(word.name, name, word.length)) return true;
  return false;
}

static void check_attributes(const Node *n, const Operator *op) {
  for (int i = 0; i < n->attrs.count; i++) {
    const OnnxAttr *attr = &n->attrs.at[i];
    if (!strncmp(attr->name, "__", 2)) continue; /* ONNX leaves these to tools */
    REQUIRE(n, has_attribute(op, n->opset, attr->name), "the operator has no attribute '%s' at opset %d", attr->name,
            n->opset);
    REQUIRE(n, attr_find(n, attr->name, attr->kind) == attr, "attribute '%s' is given twice", attr->name);
  }
}

void check_signature(const Node *n, const Operator *op) {
  REQUIRE(n, n->opset >= op->since,
          "the operator is supported from opset %d on, but the model has opset %d; export it at a later one, or raise "
          "it with onnx.version_converter",
          op->since, n->opset);
  check_inputs(n, op);
  check_attributes(n, op);
}

/* A lowering that reads sizes through size_of() and dim_of() alone either takes a ranged one or refuses it. These take
 * the bounds for the sizes. */
static bool needs_fixed_shapes(const Operator *op) {
  static void (*const lowerings[])(Node *) = {lower_dequantize_packed, lower_tf_idf, lower_pack, lower_unpack};
  for (int i = 0; i < COUNT_OF(lowerings); i++)
    if (op->lower == lowerings[i]) return true;
  return false;
}

void check_ranges(const Node *n, const Operator *op) {
  for (int i = 0; i < n->inputs; i++) {
    if (!n->in[i] || !shape_is_ranged(&n->in[i]->shape) || !needs_fixed_shapes(op)) continue;
    Expr sizes = ex_index(n->graph, 0);
    for (int axis = 0; axis < rank_of(n->in[i]); axis++) sizes = ex_add(sizes, size_of(n->in[i], axis));
    fail(n->ctx, "%s has shape %s, but the operator takes only fixed sizes; %s", input_name(n, i),
         shape_text(n->graph, n->in[i]->shape), advice_on_range(sizes));
  }
}
