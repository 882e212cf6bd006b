/* What the two halves of the hook printer share: hook.c prints values, and access.c loads and stores. */
#ifndef CODEGEN_PRINTER_H
#define CODEGEN_PRINTER_H

#include "plan/step.h"

typedef struct {
  Context *ctx;
  Plan *plan;
  const Step *step;
  const Hook *hook;
  uint32_t varying; /* the slots that differ among lanes */
  Map shared;       /* the nodes that are used twice */
  int variables;
} Printer;

/* The hook's body, or a loop over the lanes inside it. `names` is its variable table. */
typedef struct Scope {
  Printer *p;
  struct Scope *outer;
  Text text;
  Map names;
} Scope;

static inline bool varies(const Scope *s, Expr e) { return e->vars & s->p->varying; }
static inline int lanes_of(const Scope *s, Expr e) { return !s->outer && varies(s, e) ? s->p->hook->lanes : 1; }
static inline Expr at_lane(Expr e, int lane) { return ex_bind(e, SLOT_LANE, ex_index(e->graph, lane)); }

/* hook.c */

const char *expr_text(Scope *s, Expr e);
const char *fresh_name(Printer *p);
const char *type_of(const Scope *s, Expr e, int lanes);
/* Without the parentheses around all of it. */
const char *bare(Context *ctx, const char *text);
const char *declare(Scope *s, Expr e, const char *text);
const char *named(Scope *s, Expr e);
const char *widened(Scope *s, Expr e, const char *text, int lanes);
bool is_sum(Expr e);
const char *sum_value(Scope *s, Expr e, bool is_address);
bool fits_vector(Expr e);
Scope begin_lanes(Scope *s);
void end_lanes(Scope *loop, const char *before, const char *last);
/* Fills a new variable lane by lane, unless `whole`, a condition, lets `at_once` do it. */
const char *by_lanes(Scope *s, Expr e, const char *whole, const char *at_once);

/* access.c */

const char *load_value(Scope *s, Expr e);
void emit_store(Scope *s, const Store *store);
void emit_staging(Scope *s, Expr e);

#endif
