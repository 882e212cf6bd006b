/* Builds a hook. Its indices take the slots from 0, and `bindings` put the group's domain on them. */
#ifndef STEP_HOOK_H
#define STEP_HOOK_H

#include "step/planner.h"

typedef struct {
  Planner *planner;
  Hook *hook;
  Bindings bindings;
  Expr inside; /* false for lanes and indices past the end */
} HookBuilder;

/* What an index counts. The lanes of a hook run along the one index that counts vectors. */
typedef enum { BY_ELEMENT, BY_VECTOR } Counting;

static inline Counting by_vector_if(bool condition) { return condition ? BY_VECTOR : BY_ELEMENT; }

HookBuilder begin_hook(Planner *p, Step *step, const char *name, int lanes);

/* Each of these adds an input. */
Expr hook_index(HookBuilder *b, const char *name, Expr count);
Expr hook_position(HookBuilder *b, const char *name, Expr count, Counting counting);   /* of each lane's element */
void hook_axes(HookBuilder *b, const char *name, const Axes *axes, Counting counting); /* and binds those axes */
/* The template may go on to `padded`, which for ranged axes is a bound; or with 0, no further than they do. */
void hook_padded_axes(HookBuilder *b, const char *name, const Axes *axes, Counting counting, int64_t padded);
/* It counts vectors, each within one row of the last axis, as axes_in_vectors() does. */
void hook_rows_of_vectors(HookBuilder *b, const char *name, const Axes *axes);
Expr hook_scalar(HookBuilder *b, const char *name, int slot, Type type);
Expr hook_vector(HookBuilder *b, const char *name, int slot, Type type);
Expr hook_sum(HookBuilder *b, Type type); /* the next element of the array `sums` */

/* An expression of the domain on the hook's indices, with `outside` past the end. */
Expr hook_expr(const HookBuilder *b, Expr e, Expr outside);
Expr hook_guarded(const HookBuilder *b, Expr e, Expr outside); /* the guard alone, for an e that is on them already */

Hook *hook_returns(const HookBuilder *b, Expr e); /* that, with 0 past the end */

void hook_store(HookBuilder *b, Buffer *buffer, Expr position, Expr guard, Expr value);

typedef enum { STORE_ALL, STORE_ROWS, STORE_ELEMENTS } Stores;
void hook_stores(HookBuilder *b, const Group *group, Stores which);  /* of its stored members */
void hook_store_member(HookBuilder *b, const Tensor *t, Expr value); /* of one, with that for its value */

/* The least vector_alignment() of those stores, and at most `lanes`. */
int store_alignment(const Planner *p, const Group *group, const Axes *along, int lanes);

Axes axes_in_vectors(const Axes *axes, int lanes, Graph *graph); /* with the last one counting vectors */
int widest_vector(const Machine *machine, const Group *group);   /* in lanes */
int vector_lanes(const Machine *machine, const Axes *axes, int most);

/* A CPU's step is cut into so many tiles a core. With ranged sizes a tile also has a limit, so that the step can be in
 * a chain at any of them. */
enum { PIECES_A_CORE = 8, MOST_RANGED_VECTORS = 1 << 14 };

#endif
