/* Reading a node's attributes. */
#include <string.h>

#include "ops/node.h"

static const char *kind_name(OnnxAttrKind kind) {
  static const char *const names[] = {
      "of an unsupported kind", "a float",          "an integer", "a string", "a tensor", "a graph", "a list of floats",
      "a list of integers",     "a list of strings"};
  return names[kind];
}

const OnnxAttr *attr_find(const Node *n, const char *name, OnnxAttrKind kind) {
  for (int i = 0; i < n->attrs.count; i++) {
    const OnnxAttr *attr = &n->attrs.at[i];
    if (strcmp(attr->name, name) != 0) continue;
    REQUIRE(n, attr->kind == kind, "attribute '%s' is %s, but must be %s", name, kind_name(attr->kind),
            kind_name(kind));
    return attr;
  }
  return NULL;
}

int64_t attr_int(const Node *n, const char *name, int64_t fallback, int64_t lowest, int64_t highest) {
  const OnnxAttr *attr = attr_find(n, name, ONNX_ATTR_INT);
  REQUIRE(n, attr || fallback != REQUIRED, "attribute '%s' is missing", name);
  if (!attr) return fallback;
  REQUIRE(n, attr->i >= lowest && attr->i <= highest,
          "attribute '%s' is %" PRId64 ", but must be from %" PRId64 " to %" PRId64, name, attr->i, lowest, highest);
  return attr->i;
}

bool attr_flag(const Node *n, const char *name, bool fallback) { return attr_int(n, name, fallback, 0, 1); }

int attr_axis(const Node *n, const char *name, int64_t fallback, int rank) {
  return checked_axis(n, attr_int(n, name, fallback, INT64_MIN, INT64_MAX), rank);
}

double attr_float(const Node *n, const char *name, double fallback) {
  const OnnxAttr *attr = attr_find(n, name, ONNX_ATTR_FLOAT);
  return attr ? attr->f : fallback;
}

const char *attr_string(const Node *n, const char *name) {
  const OnnxAttr *attr = attr_find(n, name, ONNX_ATTR_STRING);
  REQUIRE(n, attr, "attribute '%s' is missing", name);
  return attr->s;
}

int word_position(const char *words, const char *word) {
  for (int position = 0; *words; position++) {
    size_t length = strcspn(words, " ");
    if (length == strlen(word) && !strncmp(words, word, length)) return position;
    words += length + (words[length] == ' ');
  }
  return -1;
}

int attr_choice(const Node *n, const char *name, const char *words) {
  const OnnxAttr *attr = attr_find(n, name, ONNX_ATTR_STRING);
  if (!attr) return 0;
  int choice = word_position(words, attr->s);
  REQUIRE(n, choice >= 0, "attribute '%s' is '%s', but must be one of: %s", name, attr->s, words);
  return choice;
}

Type attr_type(const Node *n, const char *name, int64_t fallback_code) {
  int code = (int)attr_int(n, name, fallback_code, 0, INT32_MAX);
  Type type;
  REQUIRE(n, type_from_onnx_code(code, &type),
          "attribute '%s' asks for type %s (%d), which is not supported" USE_ANOTHER_TYPE, name, onnx_type_name(code),
          code);
  return type;
}

Ints attr_ints(const Node *n, const char *name) {
  const OnnxAttr *attr = attr_find(n, name, ONNX_ATTR_INTS);
  if (!attr) return (Ints){0};
  return (Ints){attr->ints.count ? attr->ints.at : &attr->i, attr->ints.count};
}
