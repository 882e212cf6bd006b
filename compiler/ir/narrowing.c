#include "ir/narrowing.h"

#include "ir/intern.h"
#include "ir/monomial.h"
#include <math.h>

static bool has_both_signs(const Sum *sum) {
  for (int i = 1; i < sum->count; i++)
    if ((sum->terms[i].factor < 0) != (sum->terms[0].factor < 0)) return true;
  return false;
}

static Range overlap_of(Range a, Range b) { return (Range){max_i64(a.lo, b.lo), min_i64(a.hi, b.hi)}; }

/* ---- Products ----
 *
 * i * (n - 1) is kept as i * n - i, which term by term seems to reach below 0. But a sum that is linear in each of its
 * sizes has its extremes where each is at one end of its range, so it is enough to try those corners. */

enum { MOST_CORNER_SIZES = 6 };

typedef struct {
  int count;
  Expr at[MOST_CORNER_SIZES];
} CornerSizes;

static int place_among(const CornerSizes *sizes, Expr size) {
  int i = 0;
  while (i < sizes->count && sizes->at[i] != size) i++;
  return i;
}

/* False if there are too many, or if one is squared. */
static bool list_corner_sizes(const Sum *sum, CornerSizes *sizes) {
  for (int i = 0; i < sum->count; i++) {
    for (Expr rest = product_of(sum->terms[i].atom).monomial; !ex_is(rest, 1); rest = other_factors(rest)) {
      Expr size = last_factor(rest);
      if (size == last_factor(other_factors(rest))) return false;
      if (place_among(sizes, size) < sizes->count) continue;
      if (sizes->count == MOST_CORNER_SIZES) return false;
      sizes->at[sizes->count++] = size;
    }
  }
  return true;
}

/* A corner has a bit for each size, which is set where that is at its greatest. */
static int64_t monomial_at(Expr monomial, const CornerSizes *sizes, int corner) {
  if (ex_is(monomial, 1)) return 1;
  Expr size = last_factor(monomial);
  int64_t value = corner >> place_among(sizes, size) & 1 ? size->hi : size->lo;
  return value * monomial_at(other_factors(monomial), sizes, corner);
}

static Range range_at(const Sum *sum, const CornerSizes *sizes, int corner) {
  Range range = {sum->constant, sum->constant};
  bool counted[MAX_TERMS] = {0};
  for (int i = 0; i < sum->count; i++) {
    if (counted[i]) continue;
    Expr part = product_of(sum->terms[i].atom).part;
    int64_t coefficient = 0;
    for (int j = i; j < sum->count; j++) {
      Product product = product_of(sum->terms[j].atom);
      if (product.part != part) continue;
      coefficient += sum->terms[j].factor * monomial_at(product.monomial, sizes, corner);
      counted[j] = true;
    }
    range.lo += coefficient * (coefficient < 0 ? part->hi : part->lo);
    range.hi += coefficient * (coefficient < 0 ? part->lo : part->hi);
  }
  return range;
}

bool has_opposed_products(const Sum *sum) {
  for (int i = 0; i < sum->count; i++)
    if (sum->terms[i].atom->op == OP_MUL && sum->terms[i].atom->ranged) return has_both_signs(sum);
  return false;
}

static Range narrowed_by_corners(const Sum *sum, Range known) {
  CornerSizes sizes = {0};
  if (!has_opposed_products(sum) || !list_corner_sizes(sum, &sizes)) return known;
  Range range = range_at(sum, &sizes, 0);
  for (int corner = 1; corner < 1 << sizes.count; corner++) {
    Range here = range_at(sum, &sizes, corner);
    range = (Range){min_i64(range.lo, here.lo), max_i64(range.hi, here.hi)};
  }
  return range;
}

/* ---- Quotients ----
 *
 * Exporters pad by such sizes as (n + 1) / 2 * 2 - n, which is 0 or 1. That shows once each quotient is taken as a
 * fraction less what its rounding drops, since n then cancels. */

enum { MOST_LEAVES = 16 };

typedef struct {
  int count;
  Expr leaves[MOST_LEAVES];
  double weights[MOST_LEAVES];
  double lo, hi; /* of all else */
} Fractions;

/* False if there are too many leaves, or ones so large that doubles would round them. */
static bool add_fraction(Fractions *f, Expr e, double weight) {
  if (e->lo < INT32_MIN || e->hi > INT32_MAX) return false;
  if (ex_is_const(e)) {
    f->lo += weight * (double)e->lo;
    f->hi += weight * (double)e->lo;
    return true;
  }
  if (e->op == OP_ADD) return add_fraction(f, e->arg[0], weight) && add_fraction(f, e->arg[1], weight);
  if (e->op == OP_MUL && ex_is_const(e->arg[1])) return add_fraction(f, e->arg[0], weight * (double)e->arg[1]->lo);
  if (e->op == OP_FLOORDIV) {
    double divisor = (double)e->arg[1]->lo, dropped = weight * (divisor - 1) / divisor;
    f->lo -= fmax(dropped, 0);
    f->hi -= fmin(dropped, 0);
    return add_fraction(f, e->arg[0], weight / divisor);
  }
  int i = 0;
  while (i < f->count && f->leaves[i] != e) i++;
  if (i == MOST_LEAVES) return false;
  if (i == f->count) f->leaves[f->count++] = e;
  f->weights[i] += weight;
  return true;
}

static Range narrowed_by_fractions(Expr size, Range known) {
  const double rounding = 1e-3; /* far more than doubles lose here */
  Fractions f = {0};
  if (!add_fraction(&f, size, 1)) return known;
  for (int i = 0; i < f.count; i++) {
    double at_least = f.weights[i] * (double)f.leaves[i]->lo, at_most = f.weights[i] * (double)f.leaves[i]->hi;
    f.lo += fmin(at_least, at_most);
    f.hi += fmax(at_least, at_most);
  }
  return overlap_of(known, (Range){(int64_t)ceil(f.lo - rounding), (int64_t)floor(f.hi + rounding)});
}

Expr with_narrowed_range(const Sum *sum, Expr e) {
  if (sum->count < 2 || !is_moderate(e)) return e;
  Range range = narrowed_by_corners(sum, (Range){e->lo, e->hi});
  if (e->is_size) range = narrowed_by_fractions(e, range);
  if (range.lo == e->lo && range.hi == e->hi) return e;
  return intern(e->graph, e->op, e->type, e->value, range.lo, range.hi, e->count, e->arg);
}
