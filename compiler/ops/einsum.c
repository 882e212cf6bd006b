/* Einsum: operands are contracted in pairs from the left, each label summed as soon as nothing later needs it. */
#include <string.h>

#include "ops/node.h"

/* Labels 0 to 51 are the letters, in ASCII's order; the axes of an ellipsis follow, aligned at their end. */
enum { LETTERS = 52, LABELS = LETTERS + MAX_MODEL_RANK };
typedef uint64_t Labels;

typedef struct {
  Tensor *tensor;
  int rank, label[MAX_RANK];
} Term;

typedef struct {
  const Node *node;
  const char *equation;
  Expr size[LABELS];
  int uses[LABELS];
} Einsum;

static Labels one_label(int label) { return (Labels)1 << label; }

static _Noreturn void bad_equation(const Einsum *e, const char *why) {
  fail(e->node->ctx, "the equation '%s' %s", e->equation, why);
}

static void add_label(const Einsum *e, Term *term, int label) {
  if (term->rank == MAX_RANK) bad_equation(e, "needs too many axes");
  term->label[term->rank++] = label;
}

static Term parse_term(const Einsum *e, const char *text, size_t length, int ellipsis_axes) {
  Term term = {0};
  bool seen_ellipsis = false;
  for (const char *c = text; c < text + length; c++) {
    if (*c >= 'A' && *c <= 'Z')
      add_label(e, &term, *c - 'A');
    else if (*c >= 'a' && *c <= 'z')
      add_label(e, &term, *c - 'a' + LETTERS / 2);
    else if (seen_ellipsis || strncmp(c, "...", 3) != 0)
      bad_equation(e, "is malformed");
    else {
      for (int i = ellipsis_axes; i > 0; i--) add_label(e, &term, LABELS - i);
      seen_ellipsis = true, c += 2;
    }
  }
  return term;
}

static Term parse_operand(Einsum *e, const char *text, size_t length, Tensor *t) {
  Term term = parse_term(e, text, length, rank_of(t) - parse_term(e, text, length, 0).rank);
  if (term.rank != rank_of(t)) bad_equation(e, "does not match an operand's rank");
  for (int i = 0; i < term.rank; i++) {
    int label = term.label[i];
    Expr size = size_of(t, i), known = e->size[label];
    if (known && !ex_is(known, 1)) size = is_single(t, i) ? known : common_size(known, size);
    for (int j = 0; j < i && size; j++)
      if (term.label[j] == label && !demand_equal(size_of(t, j), size_of(t, i))) size = NULL;
    if (!size) bad_equation(e, "gives one label to axes of different sizes");
    e->size[label] = size;
    e->uses[label]++;
  }
  term.tensor = t;
  return term;
}

/* With no arrow, the result has the ellipsis and then the letters that occur once. */
static Term parse_result(const Einsum *e, const char *arrow) {
  int ellipsis_axes = 0;
  for (int label = LETTERS; label < LABELS; label++) ellipsis_axes += e->uses[label] > 0;
  const char *text = arrow ? arrow + 2 : "...";
  Term result = parse_term(e, text, strlen(text), ellipsis_axes);
  for (int label = 0; !arrow && label < LETTERS; label++)
    if (e->uses[label] == 1) add_label(e, &result, label);
  Labels seen = 0;
  for (int i = 0; i < result.rank; seen |= one_label(result.label[i++]))
    if (!e->uses[result.label[i]] || seen & one_label(result.label[i]))
      bad_equation(e, "has a result with a repeated or unknown label");
  return result;
}

/* Not those along which it is broadcast. */
static Labels labels_of(const Einsum *e, const Term *term) {
  Labels labels = 0;
  for (int i = 0; i < term->rank; i++)
    if (!term->tensor || !is_single(term->tensor, i) || ex_is(e->size[term->label[i]], 1))
      labels |= one_label(term->label[i]);
  return labels;
}

/* The labels of a and then b that are in the set, once each. */
static Term select_labels(const Einsum *e, const Term *a, const Term *b, Labels set) {
  Term term = {0};
  for (int i = 0; i < a->rank + b->rank; i++) {
    int label = i < a->rank ? a->label[i] : b->label[i - a->rank];
    if (set & one_label(label)) add_label(e, &term, label);
    set &= ~one_label(label);
  }
  return term;
}

static Shape bind_labels(const Einsum *e, const Term *term, int first_slot, Expr *variables) {
  Shape shape = {.rank = term->rank};
  for (int i = 0; i < term->rank; i++) {
    shape_set_size(&shape, i, e->size[term->label[i]]);
    variables[term->label[i]] = ex_var_below(first_slot + i, e->size[term->label[i]]);
  }
  return shape;
}

static Expr load_term(const Term *term, const Expr *variables) {
  Coords at = {.rank = term->rank};
  for (int i = 0; i < term->rank; i++) at.at[i] = variables[term->label[i]];
  return load_broadcast(term->tensor, at);
}

/* Sums a, or its product with b, over the labels that the result lacks. */
static Term sum_into(const Einsum *e, Term result, const Term *a, const Term *b, Type type) {
  Labels summed = (labels_of(e, a) | labels_of(e, b)) & ~labels_of(e, &result);
  Term inner_labels = select_labels(e, a, b, summed);
  Expr variables[LABELS] = {0};
  Shape shape = bind_labels(e, &result, 0, variables), inner = bind_labels(e, &inner_labels, shape.rank, variables);
  Expr lhs = load_term(a, variables), rhs = b->tensor ? load_term(b, variables) : NULL;
  if (!summed)
    result.tensor = tensor_map(type, shape, rhs ? ex_mul(lhs, rhs) : lhs);
  else if (rhs)
    result.tensor = tensor_contract(type, shape, inner, lhs, rhs);
  else
    result.tensor = tensor_reduce(type, shape, inner, OP_ADD, lhs);
  return result;
}

/* A factor loses its diagonals and the labels that only it has, so that the contraction is a plain product. */
static Term as_factor(const Einsum *e, Term term, Labels needed) {
  Term none = {0}, kept = select_labels(e, &term, &none, labels_of(e, &term) & needed);
  return kept.rank == term.rank ? term : sum_into(e, kept, &term, &none, value_type(term.tensor->type));
}

static const char *without_spaces(Context *ctx, const char *text) {
  char *packed = copy_string(ctx, text, strlen(text)), *end = packed;
  for (; *text; text++)
    if (*text != ' ') *end++ = *text;
  *end = 0;
  return packed;
}

void lower_einsum(Node *n) {
  Einsum e = {.node = n, .equation = attr_string(n, "equation")};
  const char *text = without_spaces(n->ctx, e.equation), *arrow = strstr(text, "->");
  const char *end = arrow ? arrow : text + strlen(text);
  Term *terms = NEW_ARRAY(n->ctx, Term, n->inputs);
  for (int i = 0; i < n->inputs; i++) {
    const char *comma = memchr(text, ',', (size_t)(end - text));
    if (!comma != (i == n->inputs - 1)) bad_equation(&e, "does not have one term for each operand");
    terms[i] = parse_operand(&e, text, (size_t)((comma ? comma : end) - text), n->in[i]);
    if (comma) text = comma + 1;
  }
  Term result = parse_result(&e, arrow), done = terms[0];
  Labels *later = NEW_ARRAY(n->ctx, Labels, n->inputs);
  later[n->inputs - 1] = labels_of(&e, &result);
  for (int i = n->inputs - 1; i > 0; i--) later[i - 1] = later[i] | labels_of(&e, &terms[i]);

  Type type = n->in[0]->type;
  if (n->inputs == 1) done = sum_into(&e, result, &done, &(Term){0}, type);
  for (int i = 1; i < n->inputs; i++) {
    Term a = as_factor(&e, done, later[i - 1]), b = as_factor(&e, terms[i], later[i] | labels_of(&e, &a));
    if (i == n->inputs - 1)
      done = sum_into(&e, result, &a, &b, type);
    else
      done = sum_into(&e, select_labels(&e, &a, &b, later[i]), &a, &b, value_type(type));
  }
  n->out[0] = done.tensor;
}
