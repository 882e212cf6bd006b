#include "ops/size_names.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/text.h"

enum { LONGEST_FORMULA = 200 }; /* characters, which bounds its depth and its terms */

typedef struct {
  Graph *graph;
  const char *at;
  int dimensions; /* that it has met */
} Parser;

static size_t word_length(const char *text) {
  size_t length = 0;
  while (isalnum((unsigned char)text[length]) || text[length] == '_') length++;
  return length;
}

bool is_one_word(const char *name) { return *name && !isdigit((unsigned char)*name) && !name[word_length(name)]; }

static bool take(Parser *p, const char *symbol) {
  p->at += strspn(p->at, " ");
  if (strncmp(p->at, symbol, strlen(symbol)) != 0) return false;
  p->at += strlen(symbol);
  return true;
}

/* NULL if an operand is, or is too large for any tensor. */
static Expr apply(Op op, Expr a, Expr b) {
  const int64_t largest = INT32_MAX;
  if (!a || !b || max_i64(a->hi, b->hi) > largest || min_i64(a->lo, b->lo) < -largest) return NULL;
  return op == OP_SIZE_DIV && b->lo < 1 ? NULL : ex_binary(op, a, b);
}

static Expr parse_sum(Parser *p);
static Expr parse_product(Parser *p);

static Expr parse_word(Parser *p) {
  const char *word = copy_string(p->graph->ctx, p->at, word_length(p->at));
  p->at += strlen(word);
  if (*word && !word[strspn(word, "0123456789")]) return ex_index(p->graph, strtoll(word, NULL, 10));
  const Dimension *dimension = find_dimension(p->graph, word);
  p->dimensions++;
  return dimension ? dimension->size : NULL;
}

static Expr parse_factor(Parser *p) {
  bool floors = take(p, "floor(");
  if (!floors && !take(p, "(")) return parse_word(p);
  Expr inner = floors ? parse_product(p) : parse_sum(p);
  if (floors && take(p, "/")) inner = apply(OP_SIZE_DIV, inner, parse_factor(p));
  return take(p, ")") ? inner : NULL;
}

static Expr parse_product(Parser *p) {
  Expr product = parse_factor(p);
  for (bool times; product && ((times = take(p, "*")) || take(p, "//"));)
    product = apply(times ? OP_MUL : OP_SIZE_DIV, product, parse_factor(p));
  return product;
}

static Expr parse_sum(Parser *p) {
  Expr sum = parse_product(p);
  for (bool plus; sum && ((plus = take(p, "+")) || take(p, "-"));)
    sum = apply(plus ? OP_ADD : OP_SUB, sum, parse_product(p));
  return sum;
}

Expr size_named(Graph *graph, const char *name) {
  const Dimension *dimension = find_dimension(graph, name);
  if (dimension) return dimension->size;
  if (strlen(name) > LONGEST_FORMULA) return NULL;
  Parser p = {graph, name, .dimensions = 0};
  Expr size = parse_sum(&p);
  return p.dimensions && !*p.at ? size : NULL;
}
