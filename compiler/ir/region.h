/* A region is a part of the graph that runs some number of turns: a loop's body, or a branch, which has one or none.
 *
 * Its tensors are ordinary ones. They may read whatever lies outside, and the turn's number. Values leave it only
 * through a store, which is written by maps that have their home there, its parts:
 *
 *   stacked rows      store[turns, ...]   each turn writes a row
 *   a carried value   store[2, ...]       turn i reads row i % 2 and writes the other, so nothing is ever copied
 *
 * A turn reads a carried value as a TENSOR_CARRIED, which depends only on the first value. So the graph has no cycle,
 * and a tensor that neither reads one nor uses the turn lies outside the loop, and is computed once. */
#ifndef IR_REGION_H
#define IR_REGION_H

#include "ir/graph.h"

/* A kernel counts turns in an int. */
enum { MAX_TURNS = 1 << 30, MAX_REGION_DEPTH = 16 };

struct Region {
  Region *outer; /* or NULL */
  const Origin *origin;
  Expr count; /* of its turns, as a size */
  Expr turns; /* the same, or where that has a count in it, its bound: so a size that the loader knows */
  Expr turn;  /* from 0 */

  /* Unless NULL, a store of an int32. Turns from that number on do nothing, so data can end the loop. */
  Tensor *limit;
  bool carries_limit; /* else it has one row */

  bool is_branch;    /* so that even a tensor that reads nothing of it lies in it */
  bool takes_counts; /* it will never run as it is; see ops/ragged.c */
  Tensors stores;
  Tensors entries;   /* the parts that are written before the first turn */
  Tensors essential; /* the parts that every store needs: carried values, and the limit */
  int64_t now;       /* the evaluator's turn */
};

/* Regions nest as these calls do. A loop that reads only constants leaves constants in its stores. */
Region *begin_region(Graph *graph, Expr count); /* a counted one needs a limit too */
void end_region(Region *region);

typedef struct {
  Tensor *store;
  Tensor *value; /* when a turn starts */
} Carried;

Carried carry(Region *region, Tensor *first);
void carry_on(Region *region, Carried carried, Tensor *next); /* of the first one's shape and type */
Tensor *carried_after(Carried carried, Expr turns);           /* once the region has ended */

Tensor *row_of(Tensor *rows, Expr place); /* a view, without the first axis */

/* A store of a row for each turn. Each turn's goes to row number `place`. */
Tensor *stack_rows(Region *region, Tensor *row, Expr place);

/* Both take an index without variables. A turn may lower a carried limit as far as the next turn's number. */
void limit_turns(Region *region, Expr limit);
Carried carry_limit(Region *region, Expr first);

/* NULL stands for the whole graph. A region encloses itself. */
bool region_encloses(const Region *outer, const Region *inner);
Region *inner_region(Region *a, Region *b);                    /* of two, one of which encloses the other */
Region *region_below(const Region *outer, Region *descendant); /* the child on the way there; NULL if it is `outer` */
int region_depth(const Region *region);                        /* 0 for NULL */

/* What each turn adds to a size; NULL unless that is the same in all. */
Expr step_along_turn(Expr size, Expr turn);

/* How often a run passes through it, at most. */
Expr total_turns(Graph *graph, const Region *region);

static inline bool is_store_part(const Tensor *t) { return t->home.is_part && t->home.whole->kind == TENSOR_STORE; }

#endif
