#include "ir/polynomial.h"

#include "ir/intern.h"
#include "ir/monomial.h"
#include "ir/narrowing.h"
#include "ir/region.h"
#include "ir/sizes.h"

/* ---- Products ---- */

static Expr raw_product(Expr a, Expr b) {
  if (ex_is(a, 1)) return b;
  return ex_is(b, 1) ? a : intern_binary(OP_MUL, TYPE_INDEX, a, b);
}

static Expr monomial_product(Expr a, Expr b) {
  if (ex_is(a, 1) || ex_is(b, 1)) return raw_product(a, b);
  if (last_factor(a)->id > last_factor(b)->id) return monomial_product(b, a);
  return raw_product(monomial_product(a, other_factors(b)), last_factor(b));
}

/* NULL unless b's factors are among a's. */
static Expr monomial_quotient(Expr a, Expr b) {
  if (ex_is(b, 1)) return a;
  if (ex_is(a, 1)) return NULL;
  if (last_factor(a) == last_factor(b)) return monomial_quotient(other_factors(a), other_factors(b));
  Expr rest = monomial_quotient(other_factors(a), b);
  return rest ? raw_product(rest, last_factor(a)) : NULL;
}

/* Its terms, with the constant as a last one whose atom is 1. */
static int count_terms(const Sum *sum) { return sum->count + (sum->constant != 0); }
static Term term_at(const Sum *sum, int i) {
  return i < sum->count ? sum->terms[i] : (Term){ex_index(sum->graph, 1), sum->constant};
}

Expr multiply_by_size(Expr x, Expr size) {
  Sum left, right, total = {.graph = x->graph};
  sum_of(&left, x);
  sum_of(&right, size);
  for (int i = 0; i < count_terms(&left); i++) {
    for (int j = 0; j < count_terms(&right); j++) {
      Term a = term_at(&left, i), b = term_at(&right, j);
      Product product = product_of(a.atom);
      Expr atom = raw_product(product.part, monomial_product(product.monomial, b.atom));
      sum_add(&total, atom, (int64_t)((uint64_t)a.factor * (uint64_t)b.factor));
    }
  }
  return sum_expr(&total);
}

/* The size by which the sum multiplies that part. */
static Expr coefficient_of(const Sum *sum, Expr part) {
  Sum coefficient = {.graph = sum->graph};
  for (int i = 0; i < count_terms(sum); i++) {
    Term term = term_at(sum, i);
    Product product = product_of(term.atom);
    if (product.part == part) sum_add(&coefficient, product.monomial, term.factor);
  }
  return sum_expr(&coefficient);
}

static bool is_first_with_its_part(const Sum *sum, int term) {
  for (int i = 0; i < term; i++)
    if (product_of(term_at(sum, i).atom).part == product_of(term_at(sum, term).atom).part) return false;
  return true;
}

bool read_linear_index(Expr index, LinearIndex *linear) {
  Sum sum;
  sum_of(&sum, index);
  linear->count = 0;
  linear->offset = coefficient_of(&sum, ex_index(index->graph, 1));
  for (int i = 0; i < sum.count; i++) {
    Expr part = product_of(sum.terms[i].atom).part;
    if (part->is_size || !is_first_with_its_part(&sum, i)) continue;
    if (part->op != OP_VAR) return false;
    linear->digits[linear->count++] = (Digit){part, coefficient_of(&sum, part)};
  }
  return true;
}

/* ---- Bounds ---- */

static Expr upper_bound(Expr index);

/* What stays below k * size has a quotient below k. */
static Expr upper_bound_of_quotient(Expr x, Expr size) {
  Expr bound = upper_bound(x), multiple = exact_quotient(ix_add(bound, 1), size);
  return multiple ? ix_add(multiple, -1) : size_div(bound, size);
}

static Expr upper_bound_of_part(Expr part) {
  if (part->limit) return ix_add(part->limit, -1);
  if (part->op == OP_TURN) return ix_add(part->region->count, -1);
  if (part->op == OP_SIZE_MOD) return ix_add(part->arg[1], -1);
  if (part->op == OP_FLOORDIV && part->ranged) return ix_div(upper_bound(part->arg[0]), part->arg[1]->lo);
  if (part->op == OP_SIZE_DIV) return upper_bound_of_quotient(part->arg[0], part->arg[1]);
  if (part->op == OP_MIN && part->arg[1]->is_size && part->arg[1]->ranged) return part->arg[1];
  return ex_index(part->graph, part->hi);
}

/* Whether the sum grows with the part of this term. The terms of one part go together, where their total has a sign. */
static bool grows_with(const Sum *sum, Term term) {
  Expr part = product_of(term.atom).part;
  if (term.atom->is_size || !has_opposed_products(sum)) return term.factor > 0;
  Expr coefficient = coefficient_of(sum, part);
  return coefficient->lo >= 0 || (coefficient->hi > 0 && term.factor > 0);
}

/* A size that the index never passes. */
static Expr upper_bound(Expr index) {
  Sum sum;
  sum_of(&sum, index);
  Expr bound = ex_index(index->graph, sum.constant);
  for (int i = 0; i < sum.count; i++) {
    Term term = sum.terms[i];
    Product product = product_of(term.atom);
    if (term.atom->op == OP_TURN) product = (Product){term.atom, product.part}; /* which varies as a variable does */
    if (!term.atom->is_size && product.monomial->lo < 0) return ex_index(index->graph, index->hi);
    Expr extreme =
        grows_with(&sum, term) ? upper_bound_of_part(product.part) : ex_index(index->graph, product.part->lo);
    bound = ex_add(bound, ix_mul(ex_mul(extreme, product.monomial), term.factor));
  }
  return bound;
}

bool always_negative(Expr index) {
  return index->hi < 0 || (index->ranged && is_moderate(index) && upper_bound(index)->hi < 0);
}
bool never_negative(Expr index) { return always_negative(ix_add(ix_mul(index, -1), -1)); }

/* ---- Quotients ---- */

static int degree_of(Expr monomial) { return ex_is(monomial, 1) ? 0 : 1 + degree_of(other_factors(monomial)); }

/* An order that products keep: by degree, and then by the factors from the last. */
static bool comes_after(Expr a, Expr b) {
  if (degree_of(a) != degree_of(b)) return degree_of(a) > degree_of(b);
  if (a == b) return false;
  if (last_factor(a) != last_factor(b)) return last_factor(a)->id > last_factor(b)->id;
  return comes_after(other_factors(a), other_factors(b));
}

static Term leading_term(Expr size) {
  Sum sum;
  sum_of(&sum, size);
  Term leading = term_at(&sum, 0);
  for (int i = 1; i < sum.count; i++)
    if (comes_after(sum.terms[i].atom, leading.atom)) leading = sum.terms[i];
  return leading;
}

/* Long division, for as long as the leading term divides. */
static Expr size_quotient(Expr size, Expr divisor, Expr *rest) {
  Expr quotient = ex_index(size->graph, 0);
  Term unit = leading_term(divisor);
  *rest = size;
  for (int turn = 0; turn < MAX_TERMS && !ex_is(*rest, 0) && unit.factor; turn++) {
    Term leading = leading_term(*rest);
    Expr monomial = monomial_quotient(leading.atom, unit.atom);
    if (!monomial || leading.factor % unit.factor) break;
    Expr digit = ix_mul(monomial, leading.factor / unit.factor);
    quotient = ex_add(quotient, digit);
    *rest = ex_sub(*rest, ex_mul(digit, divisor));
  }
  return quotient;
}

Expr exact_quotient(Expr size, Expr divisor) {
  Expr rest, quotient = size_quotient(size, divisor, &rest);
  return ex_is(rest, 0) ? quotient : NULL;
}

/* x = high * size + low */
typedef struct {
  Expr high, low;
} Split;

static Split split_by_size(Expr x, Expr size) {
  Sum sum;
  sum_of(&sum, x);
  Split split = {ex_index(x->graph, 0), ex_index(x->graph, 0)};
  for (int i = 0; i < count_terms(&sum); i++) {
    if (!is_first_with_its_part(&sum, i)) continue;
    Expr part = product_of(term_at(&sum, i).atom).part, rest;
    Expr quotient = size_quotient(coefficient_of(&sum, part), size, &rest);
    split.high = ex_add(split.high, ex_mul(part, quotient));
    split.low = ex_add(split.low, ex_mul(part, rest));
  }
  /* A kernel divides what is never negative much faster. */
  return x->lo >= 0 && !never_negative(split.low) ? (Split){ex_index(x->graph, 0), x} : split;
}

static bool is_digit(Expr low, Expr size) { return never_negative(low) && always_negative(ex_sub(low, size)); }

/* The largest constant that divides it. */
static int64_t content_of(Expr index) {
  Sum sum;
  sum_of(&sum, index);
  int64_t content = sum.constant;
  for (int i = 0; i < sum.count; i++) content = gcd(content, sum.terms[i].factor);
  return content;
}

/* A size as unit * base, with a constant base, and x as high * unit + low with low below the unit. So c * n + i, over
 * 8 * n, is c / 8. */
typedef struct {
  Split x;
  Expr unit;
  int64_t base;
} Cancelling;

/* False where low may reach the unit. The split still holds then, for what is left to divide. */
static bool cancels(Expr x, Expr size, Cancelling *c) {
  int64_t content = content_of(size);
  Split split = split_by_size(x, ix_div(size, content));
  int64_t shared = gcd(content, content_of(split.high));
  *c = (Cancelling){{ix_div(split.high, shared), split.low}, ix_div(size, content / shared), content / shared};
  return ex_is(split.low, 0) || is_digit(split.low, c->unit);
}

static Expr raw_quotient(Expr x, Expr size, int64_t most) {
  int64_t least_size = max_i64(size->lo, 1), greatest_size = max_i64(size->hi, 1);
  int64_t lo = floor_div(x->lo, x->lo < 0 ? least_size : greatest_size);
  int64_t hi = floor_div(x->hi, x->hi < 0 ? greatest_size : least_size);
  if (!x->is_size && is_moderate(x)) hi = min_i64(hi, upper_bound_of_quotient(x, size)->hi);
  hi = max_i64(min_i64(hi, most), lo);
  return intern(x->graph, OP_SIZE_DIV, TYPE_INDEX, (Scalar){0}, lo, hi, 2, (Expr[]){x, size});
}

/* Where nothing cancels, dividing by the size's content first keeps the lanes of a vector together. */
Expr divide_by_size(Expr x, Expr size, int64_t most) {
  CHECK(x->graph->ctx, size->is_size);
  if (ex_is_const(size)) return ix_div(x, max_i64(size->lo, 1));
  int64_t content = content_of(size);
  Expr multiple = x->is_size ? exact_quotient(x, ix_div(size, content)) : NULL;
  if (multiple) return ix_div(multiple, content);
  Cancelling c;
  if (cancels(x, size, &c)) return ix_div(c.x.high, c.base);
  if (content > 1) return divide_by_size(ix_div(x, content), ix_div(size, content), most);
  return ex_add(c.x.high, raw_quotient(c.x.low, size, c.x.high->lo >= 0 ? most : INT64_MAX));
}

Expr modulo_by_size(Expr x, Expr size) {
  CHECK(x->graph->ctx, size->is_size);
  if (ex_is_const(size)) return ix_mod(x, max_i64(size->lo, 1));
  Cancelling c;
  if (cancels(x, size, &c)) return ex_add(ex_mul(ix_mod(c.x.high, c.base), c.unit), c.x.low);
  int64_t content = content_of(size);
  if (content == 1) return intern_binary(OP_SIZE_MOD, TYPE_INDEX, c.x.low, size);
  Expr high = modulo_by_size(ix_div(x, content), ix_div(size, content));
  return ex_add(ix_mul(high, content), ix_mod(x, content));
}

/* ---- Joining digits ---- */

static void replace_parts(Sum *sum, Expr first, Expr second, Expr joined) {
  Sum rest = {.graph = sum->graph, .constant = sum->constant};
  for (int i = 0; i < sum->count; i++) {
    Expr part = product_of(sum->terms[i].atom).part;
    if (part != first && part != second) sum_add(&rest, sum->terms[i].atom, sum->terms[i].factor);
  }
  sum_add(&rest, joined, 1);
  *sum = rest;
}

/* high * divisor + low as one index, where low is a remainder by that divisor; or NULL. */
static Expr joined_digits(Expr high, Expr low) {
  Expr divisor = low->arg[1];
  if (low->op == OP_SIZE_MOD)
    return high->op == OP_SIZE_DIV && high->arg[0] == low->arg[0] && high->arg[1] == divisor ? low->arg[0] : NULL;
  if (high->op != OP_FLOORDIV && high->op != OP_FLOORMOD) return NULL;
  Expr joined = ex_add(ex_mul(high, divisor), low);
  Sum terms;
  sum_of(&terms, joined);
  for (int i = 0; i < terms.count; i++)
    if (terms.terms[i].atom == low) return NULL;
  return joined;
}

static bool join_with(Sum *sum, Expr low) {
  Expr coefficient = coefficient_of(sum, low);
  if (low->op == OP_FLOORMOD && ex_is_const(coefficient)) return false; /* which index.c has tried */
  Expr wanted = ex_mul(coefficient, low->arg[1]);
  for (int i = 0; i < sum->count; i++) {
    Expr high = product_of(sum->terms[i].atom).part;
    if (high == low || ex_is(high, 1) || coefficient_of(sum, high) != wanted) continue;
    Expr joined = joined_digits(high, low);
    if (!joined) continue;
    replace_parts(sum, high, low, ex_mul(joined, coefficient));
    return true;
  }
  return false;
}

bool join_sized_digit(Sum *sum) {
  for (int i = 0; i < sum->count && sum->count > 1; i++) {
    if (!sum->terms[i].atom->ranged) continue;
    Expr low = product_of(sum->terms[i].atom).part;
    if ((low->op == OP_SIZE_MOD || low->op == OP_FLOORMOD) && join_with(sum, low)) return true;
  }
  return false;
}
