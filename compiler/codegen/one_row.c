#include "codegen/one_row.h"

#include "ir/index.h"

static bool is_quotient(Expr e) { return e->op == OP_FLOORDIV || e->op == OP_SIZE_DIV; }
static bool is_remainder(Expr e) { return e->op == OP_FLOORMOD || e->op == OP_SIZE_MOD; }

/* Whether it divides consecutive lanes by the length of a row that holds several vectors. */
static bool divides_lanes(const Block *s, Expr e) {
  enum { FEWEST_VECTORS = 2 };
  if (!(is_quotient(e) || is_remainder(e)) || size_usual(e->arg[1]) < FEWEST_VECTORS * s->p->hook->lanes) return false;
  return counts_lanes(s, e->arg[0]);
}

static Expr find_division(const Block *s, Expr e) {
  Exprs nodes = ex_nodes(e);
  for (int i = 0; i < nodes.count; i++)
    if (divides_lanes(s, nodes.at[i])) return nodes.at[i];
  return NULL;
}

Expr within_one_row(const Block *s, Expr e, Expr *condition) {
  if (!s->p->plan->machine.cpu || lanes_of(s, e) == 1) return e;
  int lanes = s->p->hook->lanes;
  for (Expr division; (division = find_division(s, e));) {
    Expr length = division->arg[1], column = size_mod(at_lane(division->arg[0], 0), length);
    *condition = ex_and(*condition, ex_le(ix_add(column, lanes), length));
    Expr columns = ex_add(column, ex_var(e->graph, SLOT_LANE, lanes));
    e = ex_replace(e, division, is_quotient(division) ? at_lane(division, 0) : columns);
  }
  return e;
}
