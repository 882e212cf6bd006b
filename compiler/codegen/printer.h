/* What the two halves of the hook printer share: hook.c prints values, and access.c loads and stores. */
#ifndef CODEGEN_PRINTER_H
#define CODEGEN_PRINTER_H

#include "ir/index.h"
#include "plan/plan.h"

typedef struct {
  Context *ctx;
  Plan *plan;
  const Step *step;
  const Hook *hook;
  Slots varying; /* those that differ among lanes */
  Map names;     /* the texts that are names of variables */
  Map shared;    /* the nodes that are used twice */
  int variables;
} Printer;

/* The hook's body, or a loop over the lanes inside it. `texts` has the nodes that it has printed. */
typedef struct Block {
  Printer *p;
  struct Block *outer;
  Text text;
  Map texts;
  const char *indent; /* of its statements */
} Block;

static inline bool varies(const Block *s, Expr e) { return e->vars & s->p->varying; }
static inline int lanes_of(const Block *s, Expr e) { return !s->outer && varies(s, e) ? s->p->hook->lanes : 1; }
static inline Expr at_lane(Expr e, int lane) { return ex_bind(e, SLOT_LANE, ex_index(e->graph, lane)); }

/* Whether the index rises by 1 from each lane to the next. */
static inline bool counts_lanes(const Block *s, Expr index) {
  int64_t stride;
  return index_stride(index, SLOT_LANE, &stride) && stride == 1 && !varies(s, at_lane(index, 0));
}

/* hook.c */

const char *expr_text(Block *s, Expr e);
const char *named(Block *s, Expr e);                     /* the same as a variable or a constant */
const char *declare(Block *s, Expr e, const char *text); /* a variable for that text of e */
const char *fresh_name(Printer *p);
const char *type_of(const Block *s, Expr e, int lanes);
const char *bare(Context *ctx, const char *text);                   /* without the parentheses around all of it */
const char *widened(Block *s, Expr e, const char *text, int lanes); /* a scalar's text as a vector */

bool is_sum(Expr e); /* of indices */
const char *sum_value(Block *s, Expr e, bool is_address);

/* A loop over the lanes, printed after `before`, whose last statement is `last`. */
Block begin_lanes(Block *s, const char *indent);
void end_lanes(Block *loop, const char *before, const char *last);
const char *lane_of(Block *loop, Expr e, const char *vector); /* which is e outside the loop */

/* Fills a new variable lane by lane, unless `whole`, a condition, lets `at_once` do it. */
const char *by_lanes(Block *s, Expr e, const char *whole, const char *at_once);

/* access.c */

const char *load_value(Block *s, Expr e);
void emit_store(Block *s, const Store *store);
void emit_prefetch(Block *s, Expr load);
void emit_staging(Block *s, Expr e);

#endif
