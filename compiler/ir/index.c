#include "ir/index.h"

#include "ir/graph.h"
#include "ir/intern.h"
#include "ir/narrowing.h"
#include "ir/polynomial.h"
#include <string.h>

/* Only an index that a false guard hides can overflow, so wrapping is harmless. */
static int64_t times(int64_t a, int64_t b) { return (int64_t)((uint64_t)a * (uint64_t)b); }
static int64_t plus(int64_t a, int64_t b) { return (int64_t)((uint64_t)a + (uint64_t)b); }

int64_t gcd(int64_t a, int64_t b) {
  while (b) {
    int64_t rest = a % b;
    a = b;
    b = rest;
  }
  return a < 0 ? times(a, -1) : a;
}

static void sum_clear(Sum *sum, Graph *graph) {
  sum->graph = graph;
  sum->count = 0;
  sum->constant = 0;
}

static void add_term(Sum *sum, Expr atom, int64_t factor) {
  int at = 0;
  while (at < sum->count && sum->terms[at].atom->id < atom->id) at++;
  Term *term = &sum->terms[at];
  size_t after = (size_t)(sum->count - at) * sizeof *term;
  if (at < sum->count && term->atom == atom) {
    if ((term->factor = plus(term->factor, factor))) return;
    memmove(term, term + 1, after - sizeof *term);
    sum->count--;
  } else if (factor) {
    if (sum->count == MAX_TERMS)
      fail(sum->graph->ctx, "an index has more than %d terms; fix some of the ranged dimensions", MAX_TERMS);
    memmove(term + 1, term, after);
    *term = (Term){atom, factor};
    sum->count++;
  }
}

static void add_scaled(Sum *sum, Expr e, int64_t factor) {
  for (; e->op == OP_ADD; e = e->arg[0]) add_scaled(sum, e->arg[1], factor);
  if (ex_is_const(e))
    sum->constant = plus(sum->constant, times(e->value.i, factor));
  else if (e->op == OP_MUL && ex_is_const(e->arg[1]))
    add_term(sum, e->arg[0], times(e->arg[1]->value.i, factor));
  else
    add_term(sum, e, factor);
}

void sum_of(Sum *sum, Expr index) {
  sum_clear(sum, index->graph);
  add_scaled(sum, index, 1);
}

void sum_add(Sum *sum, Expr index, int64_t factor) { add_scaled(sum, index, factor); }

static int64_t factor_of(const Sum *sum, Expr atom) {
  for (int i = 0; i < sum->count; i++)
    if (sum->terms[i].atom == atom) return sum->terms[i].factor;
  return 0;
}

static bool holds_once(Expr index, Expr atom) {
  Sum sum;
  sum_of(&sum, index);
  return factor_of(&sum, atom) == 1;
}

/* x / c * c + x % c is x, and x / c % d * c + x % c is x % (c * d). */
static bool join_digit(Sum *sum, Term low) {
  int64_t base = low.atom->arg[1]->value.i, factor = times(low.factor, base);
  Expr quotient = NULL;
  for (int i = 0; i < sum->count; i++) {
    Expr high = sum->terms[i].atom, joined = NULL;
    if (sum->terms[i].factor != factor || (high->op != OP_FLOORDIV && high->op != OP_FLOORMOD)) continue;
    if (!quotient) quotient = ix_div(low.atom->arg[0], base);
    if (high == quotient)
      joined = low.atom->arg[0];
    else if (high->op == OP_FLOORMOD && holds_once(high->arg[0], quotient))
      joined = ix_mod(ex_add(ix_mul(high->arg[0], base), low.atom), base * high->arg[1]->value.i);
    if (!joined) continue;
    add_term(sum, high, times(factor, -1));
    add_term(sum, low.atom, times(low.factor, -1));
    add_scaled(sum, joined, low.factor);
    return true;
  }
  return false;
}

static Expr plain_expr(const Sum *sum) {
  Expr e = NULL;
  for (int i = 0; i < sum->count; i++) {
    Term term = sum->terms[i];
    Expr part =
        term.factor == 1 ? term.atom : intern_binary(OP_MUL, TYPE_INDEX, term.atom, ex_index(sum->graph, term.factor));
    e = e ? intern_binary(OP_ADD, TYPE_INDEX, e, part) : part;
  }
  if (!e) return ex_index(sum->graph, sum->constant);
  if (sum->constant) e = intern_binary(OP_ADD, TYPE_INDEX, e, ex_index(sum->graph, sum->constant));
  return e->ranged ? with_narrowed_range(sum, e) : e;
}

static bool join_any_digit(Sum *sum) {
  for (int i = 0; i < sum->count; i++)
    if (sum->terms[i].atom->op == OP_FLOORMOD && join_digit(sum, sum->terms[i])) return true;
  return false;
}

Expr sum_expr(Sum *sum) {
  while (join_any_digit(sum) || join_sized_digit(sum)) continue;
  return plain_expr(sum);
}

static Expr linear(Expr a, int64_t a_factor, Expr b, int64_t b_factor) {
  Sum sum;
  sum_clear(&sum, a->graph);
  add_scaled(&sum, a, a_factor);
  add_scaled(&sum, b, b_factor);
  return sum_expr(&sum);
}

/* x = high * unit + low */
typedef struct {
  Expr high, low;
  int64_t unit;
} Split;

/* Puts the multiples of `unit` in high. Where low then stays between two multiples, it starts from 0. */
static Split split_by(Expr x, int64_t unit) {
  Sum sum, high, low;
  sum_of(&sum, x);
  sum_clear(&high, x->graph);
  sum_clear(&low, x->graph);
  for (int i = 0; i < sum.count; i++) {
    Term term = sum.terms[i];
    if (term.factor % unit)
      add_term(&low, term.atom, term.factor);
    else
      add_term(&high, term.atom, term.factor / unit);
  }
  high.constant = floor_div(sum.constant, unit);
  low.constant = floor_mod(sum.constant, unit);
  Expr rest = plain_expr(&low);
  int64_t carry = floor_div(rest->lo, unit);
  if (carry == floor_div(rest->hi, unit)) {
    high.constant += carry;
    low.constant -= carry * unit;
  }
  return (Split){sum_expr(&high), plain_expr(&low), unit};
}

static bool is_digit(Split split) { return split.low->lo >= 0 && split.low->hi < split.unit; }

/* The split by the largest divisor of `multiple` that leaves a digit in low; its unit is 1 where there is none. */
static Split split_digit(Expr x, int64_t multiple) {
  Sum sum;
  sum_of(&sum, x);
  Split best = {x, ex_index(x->graph, 0), 1};
  int64_t common = multiple;
  for (int i = 0; i <= sum.count; i++) {
    int64_t unit = i < sum.count ? gcd(sum.terms[i].factor, multiple) : common;
    common = gcd(common, unit);
    if (unit <= best.unit) continue;
    Split split = split_by(x, unit);
    if (is_digit(split)) best = split;
  }
  return best;
}

/* A size (x / a + b) / c is (x + a * b) / (a * c), so that each strided layer does not add a level. Else NULL. */
static Expr merged_quotient(Expr size, int64_t c) {
  if (!size->is_size || size->op != OP_ADD || size->arg[0]->op != OP_FLOORDIV || !ex_is_const(size->arg[1]))
    return NULL;
  int64_t a = size->arg[0]->arg[1]->lo;
  return a < MAX_ELEMENTS / c ? ix_div(ix_add(size->arg[0]->arg[0], a * size->arg[1]->lo), a * c) : NULL;
}

static Expr divide(Expr x, int64_t c) {
  Split whole = split_by(x, c);
  if (is_digit(whole)) return whole.high;
  Expr low = whole.low, quotient = merged_quotient(low, c);
  if (quotient) return ex_add(whole.high, quotient);
  Split digit = split_digit(low, c);
  int64_t inner = low->op == OP_FLOORDIV || low->op == OP_FLOORMOD ? low->arg[1]->value.i : 0;
  if (digit.unit > 1)
    quotient = ix_div(digit.high, c / digit.unit);
  else if (low->op == OP_FLOORDIV && inner < MAX_ELEMENTS / c)
    quotient = ix_div(low->arg[0], inner * c);
  else if (low->op == OP_FLOORMOD && inner % c == 0)
    quotient = ix_mod(ix_div(low->arg[0], c), inner / c);
  else
    quotient = intern_binary(OP_FLOORDIV, TYPE_INDEX, low, ex_index(x->graph, c));
  return ex_add(whole.high, quotient);
}

static Expr modulo(Expr x, int64_t c) {
  Split whole = split_by(x, c);
  if (is_digit(whole)) return whole.low;
  Expr low = whole.low;
  Split digit = split_digit(low, c);
  if (digit.unit > 1) return linear(ix_mod(digit.high, c / digit.unit), digit.unit, digit.low, 1);
  if (low->op == OP_FLOORMOD && low->arg[1]->value.i % c == 0) return ix_mod(low->arg[0], c);
  return intern_binary(OP_FLOORMOD, TYPE_INDEX, low, ex_index(x->graph, c));
}

/* difference < 0, as "terms < bound" or "bound <= terms". Terms too small to change the outcome are
 * dropped: with a lane from 0 to 3, 4 * vector + lane < 12 becomes vector < 3, which is the same in all lanes. */
static Expr negative(Expr difference) {
  Graph *graph = difference->graph;
  if (difference->hi < 0 || difference->lo >= 0) return ex_bool(graph, difference->hi < 0);
  if (difference->ranged && always_negative(difference)) return ex_bool(graph, true);
  if (difference->ranged && never_negative(difference)) return ex_bool(graph, false);
  Sum sum;
  sum_of(&sum, difference);
  int leading = sum.count - 1;
  while (leading && sum.terms[leading].atom->is_size) leading--;
  bool flipped = sum.terms[leading].factor < 0;
  int64_t bound = flipped ? plus(sum.constant, 1) : times(sum.constant, -1);
  sum.constant = 0;
  Expr terms = ix_mul(plain_expr(&sum), flipped ? -1 : 1);
  Split digit = split_digit(terms, bound);
  Expr limit = ex_index(graph, bound / digit.unit);
  return flipped ? intern_binary(OP_LE, TYPE_BOOL, limit, digit.high)
                 : intern_binary(OP_LT, TYPE_BOOL, digit.high, limit);
}

static bool never_above(Expr a, Expr b) {
  return a->hi <= b->lo || ((a->ranged || b->ranged) && never_negative(ex_sub(b, a)));
}

Expr index_binary(Op op, Expr a, Expr b) {
  bool truncates_down = a->lo >= 0 && ex_is_const(b) && b->lo > 0;
  switch (op) {
  case OP_ADD: return linear(a, 1, b, 1);
  case OP_SUB: return linear(a, 1, b, -1);
  case OP_MUL:
    if (ex_is_const(b)) return linear(a, b->lo, b, 0);
    if (ex_is_const(a)) return linear(b, a->lo, a, 0);
    return b->is_size ? multiply_by_size(a, b) : a->is_size ? multiply_by_size(b, a) : NULL;
  case OP_FLOORDIV: return divide(a, b->lo);
  case OP_FLOORMOD: return modulo(a, b->lo);
  case OP_DIV: return truncates_down ? divide(a, b->lo) : NULL;
  case OP_REM: return truncates_down ? modulo(a, b->lo) : NULL;
  case OP_LT: return negative(ex_sub(a, b));
  case OP_LE: return negative(ix_add(ex_sub(a, b), -1));
  case OP_MIN: return never_above(a, b) ? a : never_above(b, a) ? b : NULL;
  case OP_MAX: return never_above(a, b) ? b : never_above(b, a) ? a : NULL;
  case OP_EQ:
  case OP_NE:
    if (a->is_size && b->is_size && ex_is_const(ex_sub(a, b))) return ex_bool(a->graph, (a == b) == (op == OP_EQ));
    return a == b || a->hi < b->lo || b->hi < a->lo ? ex_bool(a->graph, (a == b) == (op == OP_EQ)) : NULL;
  default: return NULL;
  }
}

bool index_stride(Expr index, int slot, int64_t *stride) {
  Sum sum;
  sum_of(&sum, index);
  *stride = 0;
  for (int i = 0; i < sum.count; i++) {
    Term term = sum.terms[i];
    if (!has_slot(term.atom->vars, slot)) continue;
    if (term.atom->op != OP_VAR) return false;
    *stride += term.factor;
  }
  return true;
}

int64_t index_alignment(Expr index) {
  Sum sum;
  sum_of(&sum, index);
  int64_t bits = sum.constant | 1024;
  for (int i = 0; i < sum.count; i++) bits |= sum.terms[i].factor;
  return bits & -bits;
}
