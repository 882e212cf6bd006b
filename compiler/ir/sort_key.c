#include "ir/sort_key.h"

Expr sort_key(Expr x) {
  if (x->type != TYPE_F32) return x;
  Expr bits = ex_bitcast(x, TYPE_I32), most = ex_highest(x->graph, TYPE_I32);
  Expr size = ex_and(bits, most);
  Expr ordered = ex_select(ex_lt(bits, ex_like(bits, 0)), ex_unary(OP_NEG, size), size);
  return ex_select(ex_ne(x, x), most, ordered);
}
