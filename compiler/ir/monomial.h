/* The parts of an atom in a polynomial; see ir/polynomial.h. */
#ifndef IR_MONOMIAL_H
#define IR_MONOMIAL_H

#include "ir/expr.h"

/* An atom as part * monomial. Either is 1 where it has none. */
typedef struct {
  Expr part, monomial;
} Product;

static inline Product product_of(Expr atom) {
  Expr one = ex_index(atom->graph, 1);
  if (atom->is_size) return (Product){one, atom};
  if (atom->op == OP_MUL && atom->arg[1]->is_size) return (Product){atom->arg[0], atom->arg[1]};
  return (Product){atom, one};
}

/* A monomial is its last factor, times the rest. */
static inline Expr last_factor(Expr monomial) { return monomial->op == OP_MUL ? monomial->arg[1] : monomial; }
static inline Expr other_factors(Expr monomial) {
  return monomial->op == OP_MUL ? monomial->arg[0] : ex_index(monomial->graph, 1);
}

#endif
