/* A formula of one dimension with sums, and with products, quotients and remainders by constants, repeats its steps
 * with some period. So it equals a staircase everywhere if it does over one period. */
#include "ir/staircase.h"

#include "ir/index.h"
#include "ir/scalar.h"

enum { MOST_PERIOD = 1 << 12, MOST_NODES = 200 };

typedef struct {
  Expr dimension;
  int mentions; /* of it */
  int nodes;
} Survey;

/* 0 where the size has another form, or is too large to try. */
static int64_t period_of(Survey *s, Expr e) {
  if (++s->nodes > MOST_NODES || e->lo < INT32_MIN || e->hi > INT32_MAX) return 0;
  if (ex_is_const(e)) return 1;
  if (e->op == OP_DIM) {
    if (!s->mentions++) s->dimension = e;
    return e == s->dimension ? 1 : 0;
  }
  bool divides = e->op == OP_FLOORDIV || e->op == OP_FLOORMOD, scales = e->op == OP_MUL && ex_is_const(e->arg[1]);
  if (e->op != OP_ADD && !divides && !scales) return 0;
  int64_t left = period_of(s, e->arg[0]), right = period_of(s, e->arg[1]);
  if (!left || !right) return 0;
  int64_t period = divides ? left * e->arg[1]->lo : left / gcd(left, right) * right;
  return period <= MOST_PERIOD ? period : 0;
}

static int64_t value_at(Expr e, int64_t dimension) {
  if (!e->count) return ex_is_const(e) ? e->lo : dimension;
  Scalar left = {.i = value_at(e->arg[0], dimension)}, right = {.i = value_at(e->arg[1], dimension)};
  return scalar_apply(e->op, TYPE_INDEX, left, right).i;
}

/* The least value of the dimension after `from` at which the size differs; or one that is over a period away. */
static int64_t next_step(Expr size, int64_t from, int64_t period) {
  int64_t to = from + 1;
  while (to <= from + period && value_at(size, to) == value_at(size, from)) to++;
  return to;
}

Expr as_staircase(Expr size) {
  Survey s = {0};
  int64_t period = size->type == TYPE_INDEX ? period_of(&s, size) : 0;
  if (!period || s.mentions < 2) return size; /* with one, index algebra has done all there is */

  int64_t first = next_step(size, 0, period), base = value_at(size, 0);
  if (first > period) return ex_index(size->graph, base);
  int64_t run = next_step(size, first, period) - first, rise = value_at(size, first) - base, shift = run - first;
  if (period % run) return size;
  for (int64_t n = 0; n <= period; n++)
    if (value_at(size, n) != floor_div(n + shift, run) * rise + base) return size;
  return ix_add(ix_mul(ix_div(ix_add(s.dimension, shift), run), rise), base);
}
