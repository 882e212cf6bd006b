/* Walking and rebuilding expressions. A change of layout, and fusion itself, are substitutions. */
#ifndef IR_REWRITE_H
#define IR_REWRITE_H

#include "ir/graph.h"

typedef Vec(Expr) Exprs;

/* What to put for each variable; NULL leaves it. */
typedef struct {
  Expr of[MAX_SLOTS];
} Bindings;

static inline void bind_coords(Bindings *bindings, int first_slot, Coords at) {
  for (int i = 0; i < at.rank; i++) bindings->of[first_slot + i] = at.at[i];
}

/* Gets a load whose operands are already rewritten, and gives what replaces it. */
typedef Expr (*LoadRule)(void *user, Expr load);

Expr ex_substitute(Expr e, const Bindings *bindings);
Expr ex_bind(Expr e, int slot, Expr value);
Expr ex_map_loads(Expr e, LoadRule rule, void *user);
Expr ex_replace(Expr e, Expr old, Expr fresh);

/* `otherwise` where the guard fails, and nothing read there. */
Expr ex_guarded(Expr guard, Expr e, Expr otherwise);

/* A load of a map, as the map's body at those coordinates. */
Expr ex_inline(Expr load);

/* Appends the nodes of e that `seen` lacks, operands first, and adds them to it. */
void ex_collect(Expr e, Map *seen, Exprs *nodes);
Exprs ex_nodes(Expr e);
Exprs ex_loads(Expr e);

enum { TENSOR_EXPRS = 4 };

/* The places of a tensor's expressions; returns how many. */
int tensor_exprs(Tensor *t, Expr *places[TENSOR_EXPRS]);
Exprs tensor_loads(Tensor *t);

typedef bool (*LeafTest)(const void *user, const Tensor *t);

/* The tensors that the roots need, each after its operands. Those that `is_leaf` accepts are listed but not entered. */
Tensors tensors_needed(Graph *graph, Tensor *const *roots, int count, LeafTest is_leaf, const void *user);
Tensors graph_needed(Graph *graph, LeafTest is_leaf, const void *user);

#endif
